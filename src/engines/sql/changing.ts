import type { TableName } from "../../define/job.js";
import { quoteTable } from "./dialect.js";
import { type BoundTables, keyOf, layoutOf, slotsOf } from "./layout.js";
import type { StagedSlice } from "./scratch.js";
import { indent, pairedRows, storedFilter } from "./select.js";
import { comparable, countedRows, isKeyless } from "./sync-compare.js";

/**
 * The stored rows that a replace of the slice would change or delete, with all their columns. They are matched to the
 * comparison by a window, because a join on keys that may be NULL is slow on Postgres and can miss rows on Doris.
 */
function changingRows(bound: BoundTables, slice: StagedSlice): string {
  const { dialect } = bound;
  const layout = layoutOf(bound, slice.level);
  const columns = (layout.existing?.columns ?? []).map(({ name }) => dialect.id(name));
  const filter = storedFilter(bound, slice);
  const from = `FROM ${quoteTable(dialect, layout.table)}${filter.length > 0 ? ` WHERE ${filter.join(" AND ")}` : ""}`;
  // Every row changes when it gains a column.
  if (slotsOf(layout).some(({ exists }) => !exists)) return `SELECT ${columns.join(", ")} ${from}`;
  const key = isKeyless(layout) ? slotsOf(layout) : keyOf(layout);
  const aliases = key.map(({ alias }) => alias).join(", ");
  const storedKey = key.map((slot) => {
    const column = dialect.id(slot.name);
    return `${isKeyless(layout) ? comparable(bound, layout, slot, column) : column} AS ${slot.alias}`;
  });
  const differing = isKeyless(layout)
    ? `FROM (\n${indent(countedRows(bound, slice))}\n) counted WHERE n_stored > n_expected`
    : `FROM (\n${indent(pairedRows(bound, slice))}\n) paired WHERE in_stored = 1 AND differs = 1`;
  const both = [
    `SELECT ${columns.map((column, index) => `${column} AS c${index}`).join(", ")}, ${storedKey.join(", ")}, 0 AS is_mark`,
    from,
    "UNION ALL",
    `SELECT ${columns.map((_, index) => `NULL AS c${index}`).join(", ")}, ${aliases}, 1 AS is_mark`,
    differing,
  ];
  const marked = `SELECT *, max(is_mark) OVER (PARTITION BY ${aliases}) AS is_marked\nFROM (\n${indent(both.join("\n"))}\n) both_kinds`;
  return `SELECT ${columns.map((_, index) => `c${index}`).join(", ")}\nFROM (\n${indent(marked)}\n) marked WHERE is_marked = 1 AND is_mark = 0`;
}

export function countChanging(bound: BoundTables, slice: StagedSlice): string {
  return `SELECT count(*) AS n FROM (\n${indent(changingRows(bound, slice))}\n) changing`;
}

export function copyChanging(bound: BoundTables, slice: StagedSlice, copy: TableName): string {
  const { dialect } = bound;
  const columns = (layoutOf(bound, slice.level).existing?.columns ?? []).map(({ name }) => dialect.id(name));
  return `INSERT INTO ${quoteTable(dialect, copy)} (${columns.join(", ")})\n${changingRows(bound, slice)}`;
}
