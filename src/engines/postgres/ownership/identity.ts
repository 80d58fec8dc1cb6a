import { formatTableName, type TableName } from "../../../define/job.js";
import type { Identity, NewIdentity } from "../../ownership.js";
import type { Query } from "../../sql/reader.js";
import { literal } from "../dialect.js";
import { hasState } from "../errors.js";
import { NO_STATE } from "../state.js";
import type { StateSchema } from "../state-schema.js";

/*
 * The state schema's `owned_tables` says which table each name meant when a job took it. Its column `relation` is a regclass,
 * which pg_dump writes as a name, so it is still right after a restore.
 */

/** The tables that have these names now, as `c`. Unlike `to_regclass`, it reads the same snapshot as the records. */
function tablesNamed(tables: readonly TableName[]): string {
  const names = tables.map(({ schema = "", name }) => `(${literal(schema)}::name, ${literal(name)}::name)`);
  return `(VALUES ${names.join(", ")}) named (schema_name, table_name)
    JOIN pg_namespace n ON n.nspname = schema_name JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = table_name`;
}

function records(state: StateSchema): string {
  return `${state.sql}.owned_tables USING (schema_name, table_name)`;
}

export async function identify(
  query: Query,
  state: StateSchema,
  tables: readonly TableName[],
): Promise<Map<string, Identity>> {
  const select = "SELECT schema_name, table_name";
  const rows = await query(
    `${select}, CASE WHEN relation = c.oid THEN 'same' WHEN relation <> c.oid THEN 'other' END AS identity
    FROM ${tablesNamed(tables)} LEFT JOIN ${records(state)}`,
  ).catch((error: unknown) => {
    if (!hasState(error, ...NO_STATE)) throw error;
    return query(`${select} FROM ${tablesNamed(tables)}`);
  });
  return new Map(
    rows.map((row) => [
      formatTableName({ schema: row.schema_name ?? "", name: row.table_name ?? "" }),
      (row.identity ?? "unrecorded") as Identity,
    ]),
  );
}

function upsert(state: StateSchema, table: TableName, isCreated: boolean, onConflict: string): string {
  return `INSERT INTO ${state.sql}.owned_tables AS owned SELECT schema_name, table_name, c.oid, ${isCreated} FROM ${tablesNamed([table])}
    ON CONFLICT (schema_name, table_name) DO UPDATE SET relation = excluded.relation${onConflict}`;
}

export async function recordIdentities(
  query: Query,
  state: StateSchema,
  identities: readonly NewIdentity[],
): Promise<void> {
  const ifOther = ", is_created = excluded.is_created WHERE owned.relation <> excluded.relation";
  await query(identities.map(({ table, isCreated }) => upsert(state, table, isCreated, ifOther)).join(";\n"));
}

/** The new table has the old one's constraints, so it keeps its `is_created` too. */
export function recordSwap(state: StateSchema, target: TableName): string {
  return upsert(state, target, false, "");
}

/** False for a table that was adopted, or that format 1 wrote: an application may rely on its constraints. */
export async function isCreatedByTidemark(query: Query, state: StateSchema, table: TableName): Promise<boolean> {
  const rows = await query(
    `SELECT FROM ${tablesNamed([table])} JOIN ${records(state)} WHERE relation = c.oid AND is_created`,
  );
  return rows.length > 0;
}

/** For `enforce`: gives a row if another table has taken one of these names. */
export function checkIdentities(state: StateSchema, tables: readonly TableName[]): string {
  return `SELECT format('another table has taken the place of %I', table_name)
    FROM ${tablesNamed(tables)} JOIN ${records(state)} WHERE relation <> c.oid`;
}
