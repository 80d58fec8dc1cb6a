import type { Slice } from "../../engine.js";
import { type BoundTables, type Layout, layoutOf, slotsOf } from "../../sql/layout.js";
import { expectedRows, indent, select, storedColumns, storedFilter } from "../../sql/select.js";
import { id, tableId } from "../dialect.js";

/** A column of the target that the job does not fill, and its value in the rows that the source gives. */
export interface Passenger {
  readonly name: string;
  readonly alias: string;
  readonly given: string;
}

/** Conditions on `matchedCopies`. */
export const IS_MISSING = "is_expected = 1 AND copy_number > n_stored";
export const IS_SURPLUS = "is_expected = 0 AND copy_number > n_expected";
export const IS_KEPT = "is_expected = 0 AND copy_number <= n_expected";

export function aliasesOf(layout: Layout, passengers: readonly Passenger[] = []): string {
  return [...slotsOf(layout), ...passengers].map(({ alias }) => alias).join(", ");
}

export function namesOf(layout: Layout, passengers: readonly Passenger[] = []): string {
  return [...slotsOf(layout), ...passengers].map(({ name }) => id(name)).join(", ");
}

/**
 * Every row of the slice's two sides. Rows that are alike get a `copy_number` on each side, and the number of copies on
 * both, as `n_expected` and `n_stored`. `more` are further items of the SELECT list.
 */
export function matchedCopies(
  bound: BoundTables,
  slice: Slice,
  passengers: readonly Passenger[] = [],
  more: readonly string[] = [],
): string {
  const layout = layoutOf(bound, slice.level);
  const row = aliasesOf(layout);
  const expected = [row, ...passengers.map(({ given, alias }) => `${given} AS ${alias}`), "1 AS is_expected"];
  const stored = [
    ...storedColumns(bound, layout),
    ...passengers.map(({ name, alias }) => `${id(name)} AS ${alias}`),
    "0 AS is_expected",
  ];
  const sides = [
    select([expected.join(", ")], `(\n${indent(expectedRows(bound, slice))}\n) expected_rows`, []),
    select([stored.join(", ")], tableId(layout.table), storedFilter(bound, slice)),
  ];
  const columns = [
    `${aliasesOf(layout, passengers)}, is_expected`,
    `row_number() OVER (PARTITION BY ${row}, is_expected ORDER BY is_expected) AS copy_number`,
    `sum(is_expected) OVER (PARTITION BY ${row}) AS n_expected`,
    `sum(1 - is_expected) OVER (PARTITION BY ${row}) AS n_stored`,
    ...more,
  ];
  return select(columns, `(\n${indent(sides.join("\nUNION ALL\n"))}\n) both_sides`, []);
}
