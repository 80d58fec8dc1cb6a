import type { TableName } from "../../../define/job.js";
import { TidemarkError } from "../../../errors.js";
import { fault, ok, type Verdict } from "../../findings.js";
import type { CheckContext } from "../../sql/doctor.js";
import type { Query } from "../../sql/reader.js";
import { id, literal, tableId } from "../dialect.js";
import { ask, type Driver } from "../session/driver.js";
import type { StateSchema } from "../state-schema.js";

interface Need {
  readonly right: string;
  /** As GRANT spells it. */
  readonly on: string;
  /** A condition. */
  readonly isHeld: string;
}

function onSchema(schema: string, right: string): Need {
  const isHeld = `(SELECT has_schema_privilege(oid, '${right}') FROM pg_namespace WHERE nspname = ${literal(schema)})`;
  return { right, on: `SCHEMA ${id(schema)}`, isHeld };
}

/** By oid, since naming a table takes the use of its schema. */
function onTable({ schema = "", name }: TableName, rights: readonly string[]): Need[] {
  const table = `pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = ${literal(schema)} AND c.relname = ${literal(name)}`;
  const needs = rights.map((right) => ({
    right,
    on: tableId({ schema, name }),
    isHeld: `(SELECT has_${right === "DELETE" ? "table" : "any_column"}_privilege(c.oid, '${right}') FROM ${table})`,
  }));
  return [onSchema(schema, "USAGE"), ...needs];
}

async function checkNeeds(query: Query, needs: readonly Need[], purpose: string): Promise<Verdict> {
  const columns = needs.map(({ isHeld }, index) => `${isHeld} AS c${index}`);
  const [row = {}] = await query(`SELECT current_user AS name, ${columns.join(", ")}`);
  const absent = needs.find(({ right }, index) => right === "CREATE" && row[`c${index}`] === null);
  const user = id(row.name ?? "");
  if (absent)
    return fault(
      `there is no ${absent.on.replace("SCHEMA", "schema")}`,
      `Run: CREATE ${absent.on} AUTHORIZATION ${user};`,
    );
  const lacking = needs.filter((_, index) => row[`c${index}`] === "f");
  if (lacking.length === 0) return ok(`${user} may ${purpose}`);
  const grants = [...new Set(lacking.map(({ on }) => on))].map((on) => {
    const rights = new Set(lacking.filter((need) => need.on === on).map(({ right }) => right));
    return `${[...rights].join(", ")} ON ${on}`;
  });
  return fault(
    `${user} lacks ${grants.join(" and ")}`,
    `Run: ${grants.map((grant) => `GRANT ${grant} TO ${user};`).join(" ")}`,
  );
}

export async function checkStateGrants(query: Query, state: StateSchema): Promise<Verdict> {
  const [row] = await query(
    `SELECT pg_is_in_recovery() AS standby, current_setting('transaction_read_only') AS read_only,
      current_database() AS name, count(n.oid) AS schemas, count(c.oid) AS tables
    FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'progress'
    WHERE n.nspname = ${literal(state.name)}`,
  );
  if (row?.standby === "t") {
    return fault(
      "this server is a standby",
      "Point the URL at the primary. If it lists several hosts, add target_session_attrs=read-write.",
    );
  }
  if (row?.read_only === "on") {
    return fault("this user's transactions are read-only", "Turn default_transaction_read_only off for it.");
  }
  const create = {
    right: "CREATE",
    on: `DATABASE ${id(row?.name ?? "")}`,
    isHeld: "has_database_privilege(current_database(), 'CREATE')",
  };
  const needs = [
    ...(row?.schemas === "0" ? [create] : row?.tables === "0" ? [onSchema(state.name, "CREATE")] : []),
    ...["progress", "owned_tables"].flatMap((name) =>
      onTable({ schema: state.name, name }, ["SELECT", "INSERT", "UPDATE"]),
    ),
    ...onTable({ schema: state.name, name: "migrations" }, ["SELECT"]),
  ];
  return checkNeeds(query, needs, `keep progress in the schema ${state.name}`);
}

export async function checkStateCreation(driver: Driver): Promise<Verdict | undefined> {
  const { state } = driver;
  const query: Query = (sql) => ask(driver, sql);
  // A runner has been given a schema for its targets. What every role may do says nothing about this one.
  const runners = await query(
    `SELECT 1 FROM pg_namespace
    WHERE nspname !~ '^pg_' AND has_schema_privilege(oid, 'CREATE') AND NOT has_schema_privilege('public', oid, 'CREATE')
      AND current_setting('transaction_read_only') = 'off'
      AND NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = ${literal(state.name)} AND tablename = 'progress')`,
  );
  return runners.length > 0 ? checkStateGrants(query, state) : undefined;
}

/** Gives a refusal the GRANT as its hint, if the source is what this user may not read. */
export async function withSourceGrant(query: Query, source: TableName, error: unknown): Promise<unknown> {
  const { remedy } = await checkNeeds(query, onTable(source, ["SELECT"]), "read the source");
  if (!remedy || !(error instanceof TidemarkError)) return error;
  return new TidemarkError(error.code, error.message, { hint: remedy, cause: error.cause, quotes: error });
}

export async function checkJobGrants({ bound, query }: CheckContext): Promise<Verdict> {
  const { source, remote, levels, stages = [] } = bound;
  const targets = levels.flatMap(({ existing, table }) =>
    existing
      ? onTable(table, ["SELECT", "INSERT", "UPDATE", "DELETE"])
      : ["USAGE", "CREATE"].map((right) => onSchema(table.schema ?? "", right)),
  );
  const [database] = remote || stages.length > 0 ? await query("SELECT current_database() AS name") : [];
  const isHeld = "has_database_privilege(current_database(), 'TEMPORARY')";
  const scratch = database ? [{ right: "TEMPORARY", on: `DATABASE ${id(database.name ?? "")}`, isHeld }] : [];
  return checkNeeds(
    query,
    [...(remote ? [] : onTable(source.table.name, ["SELECT"])), ...targets, ...scratch],
    remote ? "write the targets" : "read the source and write the targets",
  );
}
