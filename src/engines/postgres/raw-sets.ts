import type { Job, TableName } from "../../define/job.js";
import type { Catalog } from "../sql/dialect.js";
import type { BoundTables } from "../sql/layout.js";
import type { Query } from "../sql/reader.js";
import { block } from "./block.js";
import type { PostgresTable } from "./catalog.js";
import { id, literal, tableId } from "./dialect.js";
import { canonicalJson, memberDigest } from "./digest.js";

/** Format 1 kept the values of a distinct count in `RAW`. The column's name says which form it holds. */
const RAW = "__set";
const HASHED = "__sha";

export interface RawSet {
  readonly table: TableName;
  readonly measure: string;
}

/** Shows each raw set of the job under the name that `hashRawSet` will give it too, so that its measure still merges. */
export function withHashedSets(catalog: Catalog<PostgresTable>, { shape }: Job): Catalog<PostgresTable> {
  if (shape.type !== "measures") return catalog;
  const raw = new Set(shape.measures.map(({ name }) => (name + RAW).toLowerCase()));
  return {
    place: catalog.place,
    zone: () => catalog.zone(),
    defaultSchema: () => catalog.defaultSchema(),
    describe: (select, zone) => catalog.describe(select, zone),
    async table(name) {
      const table = await catalog.table(name);
      if (!table) return undefined;
      const hashed = table.columns
        .filter((column) => raw.has(column.name.toLowerCase()) && column.type === "jsonb")
        .map((column) => ({ ...column, name: column.name.slice(0, -RAW.length) + HASHED }))
        .filter((column) => !table.columns.some((other) => other.name === column.name));
      return { ...table, columns: [...table.columns, ...hashed] };
    },
  };
}

/** The raw sets in a job's targets, those of dropped measures too, and in the tables that its rebuilds have left. */
export async function findRawSets(query: Query, { job, levels, fields }: BoundTables): Promise<RawSet[]> {
  if (job.shape.type !== "measures") return [];
  const names = levels.map(
    ({ target, table }) => `(${[target.schema ?? "", target.name, table.name].map(literal).join(", ")})`,
  );
  const column = (name: string): string => `SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = ${name}`;
  const rows = await query(
    `SELECT DISTINCT n.nspname AS schema, c.relname AS name, measure
    FROM (VALUES ${names.join(", ")}) level (schema, target, written)
    JOIN pg_namespace n ON n.nspname = schema JOIN pg_class c ON c.relnamespace = n.oid AND c.relkind IN ('r', 'p')
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.atttypid = 'jsonb'::regtype AND right(a.attname, ${RAW.length}) = '${RAW}',
    left(a.attname, -${RAW.length}) measure
    WHERE (c.relname IN (target, written) OR pg_has_role(c.relowner, 'USAGE') AND (
        c.relname ~ '__old_[0-9]{14}$' AND left(c.relname, -20) = left(target, 43)
        OR c.relname ~ '__new_[0-9a-f]{6}$' AND left(c.relname, -12) = target))
      AND EXISTS (${column("measure")} AND atttypid IN ('int4'::regtype, 'int8'::regtype, 'numeric'::regtype))
      AND NOT EXISTS (${column(`measure || '${HASHED}'`)})
    ORDER BY 1, 2, 3`,
  );
  return (rows as Record<"schema" | "name" | "measure", string>[])
    .filter(({ measure }) => ![...fields, ...levels[0].keys].some(({ name }) => name === measure + RAW))
    .map(({ schema, name, measure }) => ({ table: { schema, name }, measure }));
}

/** The rows and the column's name change in one transaction, so no value is ever hashed twice, or mixed with hashes. */
export function hashRawSet({ table, measure }: RawSet): string {
  const [name, column] = [tableId(table), id(measure + RAW)];
  const hashes = `SELECT jsonb_agg(DISTINCT ${memberDigest(canonicalJson("member"))}) FROM jsonb_array_elements(${column}) member`;
  // With row_security off, a policy that would hide a row from the UPDATE fails it instead.
  return block(`DECLARE row_security_ text := current_setting('row_security'); BEGIN
  IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = ${literal(name)}::regclass AND attname = ${literal(measure + RAW)})
    THEN RETURN; END IF;
  LOCK TABLE ${name} IN SHARE ROW EXCLUSIVE MODE;
  SET LOCAL row_security = off;
  UPDATE ${name} SET ${column} = (${hashes}) WHERE ${column} IS NOT NULL;
  PERFORM set_config('row_security', row_security_, true);
  ALTER TABLE ${name} RENAME ${column} TO ${id(measure + HASHED)};`);
}
