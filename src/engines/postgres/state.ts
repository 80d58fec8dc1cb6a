import { TidemarkError } from "../../errors.js";
import { hash } from "../../hash.js";
import { parseProgress, type Progress } from "../../plan/progress.js";
import type { Row } from "../engine.js";
import { literal } from "./dialect.js";
import { fallbackOn } from "./errors.js";
import { ask, type Driver, queryOn, QUICK_MS } from "./session/driver.js";

/** Numbered from 1. A released one never changes. */
const MIGRATIONS: readonly string[] = [
  "CREATE TABLE tidemark.progress (job text PRIMARY KEY, document json NOT NULL, saved_at timestamptz NOT NULL)",
  `CREATE TABLE tidemark.cursors (job text PRIMARY KEY, source oid NOT NULL, column_number smallint NOT NULL,
    stream text NOT NULL, snapshot pg_snapshot NOT NULL, saved_by xid8 NOT NULL);
  CREATE TABLE tidemark.touched (stream text NOT NULL, xid xid8 NOT NULL, minutes int8multirange);
  CREATE INDEX ON tidemark.touched (stream, xid);
  ALTER TABLE tidemark.touched REPLICA IDENTITY FULL`,
  // Roles that share the state get the rights that they have on progress.
  `CREATE TABLE tidemark.owned_tables (schema_name name, table_name name, relation regclass NOT NULL,
    is_created boolean NOT NULL, PRIMARY KEY (schema_name, table_name));
  DO $$ DECLARE held record; BEGIN
    FOR held IN SELECT grantee, privilege_type FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
      WHERE oid = 'tidemark.progress'::regclass
    LOOP EXECUTE format('GRANT %s ON tidemark.owned_tables TO %s', held.privilege_type,
      CASE held.grantee WHEN 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END); END LOOP;
  END $$`,
];

/** The key of an advisory lock. */
export function lockKey(...name: string[]): string {
  return `'${BigInt.asIntN(64, BigInt(`0x${hash(["tidemark", ...name])}`))}'::bigint`;
}

/** The SQLSTATEs of a missing table or schema, as before the first migration. */
export const NO_STATE: readonly string[] = ["42P01", "3F000"];

/** Brings the `tidemark` schema up to date. It needs the right to create only when something is missing. */
export function migrate(driver: Driver): Promise<void> {
  return driver.connect(async (connection) => {
    const first = async (sql: string): Promise<Row> => (await queryOn(connection, QUICK_MS)(sql))[0] ?? {};
    const found = await first(
      `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = ${QUICK_MS};
      SELECT pg_advisory_xact_lock(${lockKey("migrations")});
      SELECT count(*) AS schemas, string_agg(c.relname, ' ') AS tables
      FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relkind = 'r' WHERE n.nspname = 'tidemark'`,
    );
    const tables = found.tables?.split(" ") ?? [];
    if (found.schemas === "0") await first("CREATE SCHEMA tidemark");
    if (!tables.includes("migrations")) await first("CREATE TABLE tidemark.migrations (version int PRIMARY KEY)");
    const version = Number((await first("SELECT max(version) AS version FROM tidemark.migrations")).version);
    if (version > MIGRATIONS.length) {
      throw new TidemarkError("FAILED", `the tidemark schema is at version ${version}, from a newer Tidemark`, {
        hint: "Upgrade this runner.",
      });
    }
    if (version > 0 && !tables.includes("progress")) {
      throw new TidemarkError("FAILED", "the table tidemark.progress is gone", {
        hint: `Restore it. Or create it empty, and have every job adopt its targets again: ${MIGRATIONS[0]};`,
      });
    }
    const steps = MIGRATIONS.map((step, index) => `${step}; INSERT INTO tidemark.migrations VALUES (${index + 1});`);
    await first(`${steps.slice(version).join(" ")} COMMIT`);
  });
}

export function selectDocument(job: string): string {
  return `(SELECT document FROM tidemark.progress WHERE job = ${literal(job)})`;
}

export async function readProgress(driver: Driver, job: string): Promise<Progress | undefined> {
  const [row] = await ask(driver, `SELECT ${selectDocument(job)} AS document`).catch(fallbackOn(NO_STATE, []));
  return row?.document ? parseProgress(row.document) : undefined;
}
