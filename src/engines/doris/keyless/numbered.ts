// The target that Tidemark creates for a sync with no key. A number tells apart the rows that have the same time.
import type { Slice } from "../../engine.js";
import { type BoundTables, type Layout, layoutOf } from "../../sql/layout.js";
import { expectedRows, indent } from "../../sql/select.js";
import { isKeyless } from "../../sql/sync-compare.js";
import type { DorisTable } from "../catalog.js";
import { columnDefinition, createUniqueTable, EPOCH_COLUMN, partitioning, type Placement } from "../ddl.js";
import { id, tableId } from "../dialect.js";
import type { Permit } from "../lease/lease.js";
import { aliasesOf, IS_MISSING, IS_SURPLUS, matchedCopies, namesOf } from "./copies.js";

export const ROW_COLUMN = "tidemark_row";

function keyNames({ time }: Layout): string[] {
  return [...(time ? [time.name] : []), ROW_COLUMN];
}

/** Whether the target is such a table, or will be created as one. */
export function isNumbered(layout: Layout<DorisTable>): boolean {
  const { existing } = layout;
  if (!isKeyless(layout)) return false;
  return !existing || (existing.sequence === EPOCH_COLUMN && existing.key.join() === keyNames(layout).join());
}

export function createNumberedTable(layout: Layout, placement: Placement): string {
  const { time, values } = layout;
  const columns = [
    ...(time ? [columnDefinition(time)] : []),
    `${id(ROW_COLUMN)} BIGINT NOT NULL`,
    ...values.filter((slot) => slot !== time).map(columnDefinition),
    `${id(EPOCH_COLUMN)} BIGINT NOT NULL`,
  ];
  const key = keyNames(layout);
  const shape = { columns, key, hashed: key, partitioning: partitioning(layout), sequence: EPOCH_COLUMN };
  return createUniqueTable(layout.table, shape, placement);
}

/**
 * One load that adds each missing copy, and writes a tombstone for each surplus one. New rows are numbered from above
 * the highest stored number of their time, so none takes the key of a row that stays, or of a tombstone in this load.
 */
export function numberedStatement(bound: BoundTables, slice: Slice, { label, epoch, guard }: Permit): string {
  const layout = layoutOf(bound, slice.level);
  const byTime = layout.time ? "PARTITION BY t" : "";
  const load = (number: string, sign: string, rows: string, filter: string): string =>
    [
      `INSERT INTO ${tableId(layout.table)} WITH LABEL ${label} ` +
        `(${namesOf(layout)}, ${id(ROW_COLUMN)}, ${id(EPOCH_COLUMN)}, ${id("__DORIS_DELETE_SIGN__")})`,
      `SELECT ${aliasesOf(layout)}, ${number} AS new_number, ${epoch} AS new_epoch, ${sign} AS is_deleted`,
      `FROM (\n${indent(rows)}\n) copies`,
      `WHERE ${filter}`,
    ].join("\n");
  const position = `row_number() OVER (${byTime})`;
  if (slice.isVacant) return load(position, "0", expectedRows(bound, slice), guard);
  const number = { name: ROW_COLUMN, alias: "stored_number", given: "0" };
  return load(
    `CASE WHEN is_expected = 1 THEN highest + ${position} ELSE stored_number END`,
    "1 - is_expected",
    matchedCopies(bound, slice, [number], [`max(stored_number) OVER (${byTime}) AS highest`]),
    `(${IS_MISSING} OR ${IS_SURPLUS}) AND ${guard}`,
  );
}
