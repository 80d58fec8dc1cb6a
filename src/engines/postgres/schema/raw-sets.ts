import { formatTableName, type TableName } from "../../../define/job.js";
import { levelsOfFormat1 } from "../../../plan/ownership.js";
import type { Progress } from "../../../plan/progress.js";
import { formatTime } from "../../../time/moment.js";
import type { Catalog } from "../../sql/dialect.js";
import type { Query } from "../../sql/reader.js";
import type { PostgresTable } from "../catalog.js";
import { block, id, literal, tableId } from "../dialect.js";
import { canonicalJson, memberDigest } from "../digest.js";

/** Format 1 kept the values of a distinct count in `RAW`. The column's name says which form it holds. */
const RAW = "__set";
const HASHED = "__sha";

export interface RawSet {
  readonly table: TableName;
  readonly measure: string;
}

/** Shows each raw set under the name that `hashRawSet` will give it too, so that its measure still merges. */
export function withHashedSets(catalog: Catalog<PostgresTable>, sets: readonly RawSet[]): Catalog<PostgresTable> {
  if (sets.length === 0) return catalog;
  return {
    ...catalog,
    async table(name) {
      const table = await catalog.table(name);
      if (!table) return undefined;
      const hashed = sets
        .filter((set) => formatTableName(set.table) === formatTableName(table.name))
        .flatMap(({ measure }) =>
          table.columns
            .filter((column) => column.name === measure + RAW)
            .map((column) => ({ ...column, name: measure + HASHED })),
        );
      return { ...table, columns: [...table.columns, ...hashed] };
    },
  };
}

/** The distinct counts that format 1 kept sets for, in lower case. Of a dropped one, only the type is known. */
function measuresWithSets({ levels, rebuilding, formerMeasures = {} }: Progress): string[] {
  const isDistinct = (hash = ""): boolean => /countDistinct/i.test(hash);
  const current = [...Object.values(levels), ...Object.values(rebuilding?.previous ?? {})].flatMap(
    ({ signature: { measures, columns } }) =>
      Object.keys(measures).filter((name) => isDistinct(measures[name]) && columns?.[name]?.includes("jsonb")),
  );
  const dropped = Object.keys(formerMeasures).filter((name) => isDistinct(formerMeasures[name]?.hash));
  return [...new Set([...current, ...dropped].map((name) => name.toLowerCase()))];
}

/**
 * The raw sets that format 1 wrote, by the evidence of the job's progress: in its levels, the table of an unfinished
 * rebuild, and the tables that its swaps set aside. A hash cannot be undone, so any other column is left alone.
 */
export async function findRawSets(
  query: Query,
  catalog: Catalog<PostgresTable>,
  progress: Progress | undefined,
): Promise<RawSet[]> {
  const measures = progress ? measuresWithSets(progress) : [];
  if (!progress || measures.length === 0) return [];
  const levels: string[] = [];
  for (const level of levelsOfFormat1(progress)) {
    const found = (await catalog.table(level))?.name;
    if (found) levels.push(`(${literal(found.schema ?? "")}, ${literal(found.name)})`);
  }
  if (levels.length === 0) return [];
  const createdAt = formatTime(progress.createdAt).replace(/\D/g, "").slice(0, 14);
  // A swap renamed the table but not its key. A copy has no key, or one that is named after the copy.
  const wasSetAside = `c.relname ~ '__old_[0-9]{14}$' AND left(c.relname, -20) = left(target, 43)
    AND right(c.relname, 14) >= '${createdAt}' AND pg_has_role(c.relowner, 'USAGE')
    AND EXISTS (SELECT FROM pg_index JOIN pg_class i ON i.oid = indexrelid
      WHERE indrelid = c.oid AND indisunique AND strpos(i.relname, '__old_') = 0)`;
  const rows = await query(
    `SELECT DISTINCT n.nspname AS schema, c.relname AS name, measure
    FROM (VALUES ${levels.join(", ")}) level (schema, target)
    JOIN pg_namespace n ON n.nspname = schema JOIN pg_class c ON c.relnamespace = n.oid AND c.relkind IN ('r', 'p')
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.atttypid = 'jsonb'::regtype AND right(a.attname, ${RAW.length}) = '${RAW}',
    left(a.attname, -${RAW.length}) measure
    WHERE (c.relname IN (target, target || ${literal(progress.rebuilding?.suffix ?? "")}) OR ${wasSetAside})
      AND lower(measure) IN (${measures.map(literal).join(", ")})
      AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = measure || '${HASHED}')
    ORDER BY 1, 2, 3`,
  );
  return (rows as Record<"schema" | "name" | "measure", string>[]).map(({ schema, name, measure }) => ({
    table: { schema, name },
    measure,
  }));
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
