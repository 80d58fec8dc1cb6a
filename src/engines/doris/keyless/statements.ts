import type { TableName } from "../../../define/job.js";
import { type Axis, formatPosition, holdsIntegers, toInteger, toPosition } from "../../../time/axis.js";
import type { Span } from "../../../time/span.js";
import type { Slice } from "../../engine.js";
import { type BoundTables, type Layout, slotsOf } from "../../sql/layout.js";
import { expectedRows, indent } from "../../sql/select.js";
import { bothSides } from "../../sql/sync-compare.js";
import {
  columnDefinition,
  createTable,
  createUnsortedTable,
  distribution,
  partitioning,
  type Placement,
  replication,
} from "../ddl.js";
import { id, quote, tableId } from "../dialect.js";
import type { Permit } from "../lease/lease.js";

/** A keyless sync's target, or a table beside it with the same columns. Its key only sorts the rows. */
export function createDuplicateTable(layout: Layout, name: TableName, placement: Placement): string {
  const { time } = layout;
  const isTarget = name === layout.table;
  // A pending table that already exists holds rows that must not be mixed with new ones.
  const head = `${isTarget ? "IF NOT EXISTS " : ""}${tableId(name)}`;
  if (!time) return createUnsortedTable(head, slotsOf(layout).map(columnDefinition), placement);
  const columns = [time, ...slotsOf(layout).filter((slot) => slot !== time)].map(columnDefinition);
  const clauses = [`DUPLICATE KEY (${id(time.name)})`, isTarget ? partitioning(layout) : undefined];
  return createTable(
    head,
    columns,
    [...clauses, distribution([time.name], placement.buckets)],
    replication(placement.replicas),
  );
}

/** One load that adds the copies of each row that the target lacks. */
export function appendStatement(bound: BoundTables, slice: Slice, permit: Permit): string {
  const [layout] = bound.levels;
  if (slice.isVacant) return insertRows(layout, layout.table, expectedRows(bound, slice), permit);
  const aliases = slotsOf(layout)
    .map(({ alias }) => alias)
    .join(", ");
  const numbered = [
    `SELECT ${aliases}, is_expected,`,
    `  row_number() OVER (PARTITION BY ${aliases}, is_expected ORDER BY is_expected) AS copy_number,`,
    `  sum(1 - is_expected) OVER (PARTITION BY ${aliases}) AS n_stored`,
    `FROM (\n${indent(bothSides(bound, slice))}\n) both_sides`,
  ].join("\n");
  return insertRows(layout, layout.table, numbered, permit, "is_expected = 1 AND copy_number > n_stored AND ");
}

export function insertRows(
  layout: Layout,
  table: TableName,
  rows: string,
  { label, guard }: Permit,
  filter: string = "",
): string {
  const slots = slotsOf(layout);
  return [
    `INSERT INTO ${tableId(table)} WITH LABEL ${label} (${slots.map(({ name }) => id(name)).join(", ")})`,
    `SELECT ${slots.map(({ alias }) => alias).join(", ")}`,
    `FROM (\n${indent(rows)}\n) new_rows`,
    `WHERE ${filter}${guard}`,
  ].join("\n");
}

/** A DUPLICATE KEY table's DELETE takes only plain literals. */
function plainLiteral(axis: Axis, time: number): string {
  const position = toPosition(axis, time);
  if (holdsIntegers(axis)) return String(toInteger(axis, position));
  return quote(formatPosition(position).slice(0, axis.type === "date" ? 10 : undefined));
}

export function deleteSpan({ table, time }: Layout, { from, to }: Span): string {
  if (!time) return `TRUNCATE TABLE ${tableId(table)}`;
  const [column, start, end] = [id(time.name), plainLiteral(time.axis, from), plainLiteral(time.axis, to)];
  return `DELETE FROM ${tableId(table)} WHERE ${column} >= ${start} AND ${column} < ${end}`;
}
