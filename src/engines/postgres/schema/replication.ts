import type { TableName } from "../../../define/job.js";
import { type BoundTables, keyOf, type Layout, slotsOf } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { isKeyless } from "../../sql/sync-compare.js";
import { block, literal, tableId } from "../dialect.js";
import { COVERS_SCHEMA } from "./relation.js";

/** A subscriber cannot find a row by all of its values when one is of such a type. */
const NO_EQUALITY = /^(json|xml|tdigest|point|polygon|box|circle|line|lseg|path)(\[\])?$/;

/**
 * Whether a new table's key is NOT NULL, and serves as its replica identity. Other tables are identified by whole rows,
 * since their keys must take NULL.
 */
export function isIdentifiedByKey({ job }: BoundTables, layout: Layout): boolean {
  const keyIsRequired = keyOf(layout).every(
    (slot) => slot === layout.time || (job.shape.type === "sync" && !slot.field.nullable),
  );
  return keyIsRequired && !isKeyless(layout) && slotsOf(layout).some(({ type }) => NO_EQUALITY.test(type));
}

/** A published table takes no UPDATE or DELETE without a replica identity, and a publication can come at any time. */
export function setReplicaIdentity(bound: BoundTables, layout: Layout): string {
  const table = tableId(layout.table);
  if (!isIdentifiedByKey(bound, layout)) return `ALTER TABLE ${table} REPLICA IDENTITY FULL`;
  const key = `SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = ${literal(table)}::regclass AND indisunique ORDER BY oid LIMIT 1`;
  return block(`BEGIN EXECUTE format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', ${literal(table)}, (${key}));`);
}

/** Gives a replica identity to those of these tables, and of their partitions, that are published without one. */
export async function missingIdentities(query: Query, tables: readonly TableName[]): Promise<string[]> {
  if (tables.length === 0) return [];
  const roots = tables.map((table) => `to_regclass(${literal(tableId(table))})`);
  const rows = await query(
    `WITH RECURSIVE part (oid, path) AS (
      SELECT root::oid, ARRAY[root::oid] FROM unnest(ARRAY[${roots.join(", ")}]) root WHERE EXISTS (SELECT FROM pg_publication)
      UNION ALL SELECT inhrelid, path || inhrelid FROM part JOIN pg_inherits ON inhparent = part.oid
    )
    SELECT DISTINCT format('%s.%I', c.relnamespace::regnamespace, c.relname) AS name FROM part JOIN pg_class c USING (oid)
    WHERE c.relkind = 'r' AND c.relpersistence = 'p' AND c.relreplident IN ('d', 'i')
      AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid
        AND CASE c.relreplident WHEN 'd' THEN indisprimary AND indimmediate ELSE indisreplident END)
      AND EXISTS (SELECT FROM pg_publication p WHERE (p.pubupdate OR p.pubdelete) AND (${COVERS_SCHEMA}
        OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = ANY (path))))
    ORDER BY 1`,
  );
  return rows.map(({ name }) => `ALTER TABLE ${name} REPLICA IDENTITY FULL`);
}
