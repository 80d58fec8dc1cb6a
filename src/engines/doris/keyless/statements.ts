// The loads into a DUPLICATE KEY target.
import type { Slice } from "../../engine.js";
import { type BoundTables, type Layout, layoutOf, slotsOf } from "../../sql/layout.js";
import { expectedRows, indent, storedFilter } from "../../sql/select.js";
import type { DorisColumn } from "../catalog.js";
import { id, quote, tableId } from "../dialect.js";
import type { Permit } from "../lease/lease.js";
import { BITMAP } from "../types.js";
import { aliasesOf, IS_KEPT, IS_MISSING, matchedCopies, namesOf, type Passenger } from "./copies.js";

/** A slice, and the partitions that hold it. */
export interface Rewrite {
  readonly slice: Slice;
  /** Empty for the whole table. */
  readonly partitions: readonly string[];
}

/** One load that adds the copies of each row that the target lacks. */
export function appendStatement(bound: BoundTables, slice: Slice, { label, guard }: Permit): string {
  const layout = layoutOf(bound, slice.level);
  return [
    `INSERT INTO ${tableId(layout.table)} WITH LABEL ${label} (${namesOf(layout)})`,
    `SELECT ${aliasesOf(layout)}`,
    `FROM (\n${indent(slice.isVacant ? expectedRows(bound, slice) : matchedCopies(bound, slice))}\n) new_rows`,
    `WHERE ${slice.isVacant ? "" : `${IS_MISSING} AND `}${guard}`,
  ].join("\n");
}

function partitionsOf({ table }: Layout, { partitions }: Rewrite): string {
  return tableId(table) + (partitions.length > 0 ? ` PARTITION (${partitions.map(id).join(", ")})` : "");
}

/** The FROM and WHERE of the rows that a rewrite only copies. NOT would leave out those whose time is NULL. */
export function untouchedRows(bound: BoundTables, rewrite: Rewrite): string {
  const isInSlice = storedFilter(bound, rewrite.slice).join(" AND ") || "TRUE";
  const from = partitionsOf(layoutOf(bound, rewrite.slice.level), rewrite);
  return `FROM ${from}\nWHERE CASE WHEN ${isInSlice} THEN 1 ELSE 0 END = 0`;
}

/** What an INSERT that leaves the column out would store. */
function defaultOf({ type, default: text }: DorisColumn): string {
  if (type === BITMAP.type) return "bitmap_empty()";
  if (text === null) return "NULL";
  return `CAST(${/^current_(timestamp|date)/i.test(text) ? "now(6)" : quote(text)} AS ${type})`;
}

/**
 * A SELECT of no rows, which fails unless `guard` holds: its subquery then gives two. An overwrite that a guard merely
 * filtered would empty its partitions. So would one that the planner knows to be empty, and that even under a used
 * label, but the planner cannot know that of numbers().
 */
function failUnless(guard: string, width: number): string {
  const oneRow = 'numbers("number" = "1")';
  return [
    `SELECT ${Array.from({ length: width }, (_, index) => `NULL AS c${index}`).join(", ")} FROM ${oneRow} one_row`,
    "WHERE one_row.number < (SELECT n FROM (",
    `  SELECT number AS n FROM ${oneRow} UNION ALL SELECT number AS n FROM ${oneRow} WHERE NOT (${guard})`,
    ") one_if_held)",
  ].join("\n");
}

/** Writes the partitions anew. Each row that stays keeps all of `columns`, which must be every column of the table. */
export function overwriteStatement(
  bound: BoundTables,
  rewrite: Rewrite,
  columns: readonly DorisColumn[],
  { label, guard }: Permit,
): string {
  const layout = layoutOf(bound, rewrite.slice.level);
  const slots = slotsOf(layout);
  const others = columns
    .filter(({ name }) => !slots.some((slot) => slot.name.toLowerCase() === name.toLowerCase()))
    .map((column, index): Passenger => ({ name: column.name, alias: `x${index}`, given: defaultOf(column) }));
  const names = namesOf(layout, others);
  const copies = matchedCopies(bound, rewrite.slice, others);
  const parts = [
    `SELECT ${aliasesOf(layout, others)}\nFROM (\n${indent(copies)}\n) copies\nWHERE ${IS_KEPT} OR ${IS_MISSING}`,
    `SELECT ${names} ${untouchedRows(bound, rewrite)}`,
    failUnless(guard, slots.length + others.length),
  ];
  return [
    `INSERT OVERWRITE TABLE ${partitionsOf(layout, rewrite)} WITH LABEL ${label} (${names})`,
    `SELECT * FROM (\n${indent(parts.join("\nUNION ALL\n"))}\n) new_rows`,
  ].join("\n");
}
