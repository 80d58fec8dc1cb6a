import type { TidemarkError } from "../../../errors.js";
import type { Slice } from "../../engine.js";
import type { PairedColumn } from "../../sql/dialect.js";
import { asCompared, keyOf, type Layout, layoutOf, slotsOf } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { expectedRows, indent, storedFilter, within } from "../../sql/select.js";
import { MAX_MOVES } from "../../transfer/repeated-keys.js";
import type { Bound, DorisColumn, DorisTable } from "../catalog.js";
import { EPOCH_COLUMN } from "../ddl.js";
import { id, quote, tableId } from "../dialect.js";
import type { Permit } from "../lease/lease.js";
import { pairs } from "../pairs.js";
import { hasEpochColumn, otherColumns } from "../schema/changes.js";
import { BITMAP } from "../types.js";
import { firstFailure, rowChecks } from "./row-checks.js";

/** The other columns whose values a write copies. One that defaults to the current time is left out, and so is renewed. */
function carriedBy(layout: Layout<DorisTable>): (DorisColumn & PairedColumn)[] {
  return otherColumns(layout)
    .filter((column) => !layout.dropped.includes(column))
    .filter((column) => !/^current_(timestamp|date)/i.test(column.default ?? ""))
    .map((column, index) => ({ ...column, alias: `x${index}` }));
}

function storedWhere(bound: Bound, slice: Slice, ...more: string[]): string {
  const conditions = [...storedFilter(bound, slice), ...more];
  const from = `FROM ${tableId(layoutOf(bound, slice.level).table)}`;
  return conditions.length > 0 ? `${from}\nWHERE ${conditions.join("\n  AND ")}` : from;
}

function paired(bound: Bound, slice: Slice): string {
  const layout = layoutOf(bound, slice.level);
  const carried = carriedBy(layout);
  const columns = [...slotsOf(layout), ...carried].map(({ name, alias }) => `${id(name)} AS ${alias}`);
  const stored = `SELECT ${columns.join(", ")}\n${storedWhere(bound, slice)}`;
  return `(\n${indent(pairs(expectedRows(bound, slice), stored, keyOf(layout), layout.values.map(asCompared), carried))}\n) paired`;
}

/** One load that writes each key that differs: a live row if the query has it, and otherwise a tombstone. */
export function replaceStatement(bound: Bound, slice: Slice, { label, epoch, guard }: Permit): string {
  const layout = layoutOf(bound, slice.level);
  const columns = [
    ...keyOf(layout).map(({ name, alias, nullable }) => ({ name, nullable, value: alias })),
    // A tombstone too needs a value in each NOT NULL column.
    ...layout.values.map((slot) => {
      const { name, alias, nullable, type } = slot;
      const given = slot.isLossy ? bound.dialect.cast(`e_${alias}`, slot) : `e_${alias}`;
      return {
        name,
        nullable: true,
        value: nullable || type === BITMAP.type ? given : `coalesce(${given}, s_${alias})`,
      };
    }),
    ...carriedBy(layout).map(({ name, alias, type, default: fallback }) => ({
      name,
      nullable: true,
      value:
        fallback === null || type === BITMAP.type
          ? `s_${alias}`
          : `CASE WHEN in_stored = 1 THEN s_${alias} ELSE CAST(${quote(fallback)} AS ${type}) END`,
    })),
    ...layout.dropped.map(({ name }) => ({ name, nullable: true, value: "NULL" })),
    ...(hasEpochColumn(layout) ? [{ name: EPOCH_COLUMN, nullable: false, value: String(epoch) }] : []),
    { name: "__DORIS_DELETE_SIGN__", nullable: false, value: "1 - in_expected" },
  ];
  // Doris 2.1 has no function that raises an error, but a NULL in a NOT NULL column fails a strict load whole.
  const nullIfUnfit = columns.filter(({ nullable }) => !nullable).slice(-2);
  const values = columns.map((column, index) => {
    const value = nullIfUnfit.includes(column) ? `CASE WHEN is_unfit = 0 THEN ${column.value} END` : column.value;
    return `${value} AS c${index}`;
  });
  const checks = rowChecks(bound, layout).map(({ when }) => when);
  const checked = [
    `SELECT *, CASE WHEN ${checks.join("\n  OR ")} THEN 1 ELSE 0 END AS is_unfit`,
    `FROM ${paired(bound, slice)}`,
    "WHERE differs = 1",
  ].join("\n");
  return [
    `INSERT INTO ${tableId(layout.table)} WITH LABEL ${label} (${columns.map(({ name }) => id(name)).join(", ")})`,
    `SELECT ${values.join(", ")}`,
    `FROM (\n${indent(checked)}\n) checked`,
    `WHERE ${guard}`,
  ].join("\n");
}

/** For `checkMoves`: the times outside the slice at which the target has one of the slice's keys. */
export async function movedFrom(bound: Bound, slice: Slice, query: Query): Promise<number[]> {
  const { table, time, keys } = layoutOf(bound, slice.level);
  if (!time) return [];
  const column = `kept.${id(time.name)}`;
  const on = keys.map(({ name, alias, field }) => `kept.${id(name)} ${field.nullable ? "<=>" : "="} given.${alias}`);
  const rows = await query(
    `SELECT DISTINCT ${bound.dialect.position(time.axis, column)} AS found FROM ${tableId(table)} kept\n` +
      `JOIN (\n${indent(expectedRows(bound, slice))}\n) given ON ${on.join(" AND ")}\n` +
      `WHERE NOT (${within(bound.dialect, column, time.axis, slice.spans)}) LIMIT ${MAX_MOVES + 1}`,
  );
  return rows.map(({ found }) => Number(found));
}

/** Finds out why a load's rows were refused, which Doris tells only behind a URL. */
export function diagnose(bound: Bound, slice: Slice, query: Query): Promise<TidemarkError | undefined> {
  return firstFailure(
    rowChecks(bound, layoutOf(bound, slice.level)),
    `${paired(bound, slice)}\nWHERE differs = 1`,
    query,
  );
}

/** For a load whose reply was lost. Tombstones cannot be counted, so it never says that nothing changed. */
export async function estimateWritten(bound: Bound, slice: Slice, { epoch }: Permit, query: Query): Promise<number> {
  if (!hasEpochColumn(layoutOf(bound, slice.level))) return 1;
  const [row] = await query(
    `SELECT count(*) AS written ${storedWhere(bound, slice, `${id(EPOCH_COLUMN)} = ${epoch}`)}`,
  );
  return Math.max(Number(row?.written), 1);
}
