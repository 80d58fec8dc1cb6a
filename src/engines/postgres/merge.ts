import { type Dialect, quoteTable, scaleOf } from "../sql/dialect.js";
import { type BoundTables, type Layout, type Slot, slotsOf } from "../sql/layout.js";
import { merged } from "../sql/select.js";
import { id } from "./dialect.js";
import { conflictTarget } from "./long-keys.js";

/**
 * Adds the aggregates of new rows to a target. `rows` is a SELECT of the layout's slots, in order, with each key once.
 * Unlike a replace it must run exactly once, so it belongs in the transaction that marks those rows as counted.
 */
export function mergeStatement(dialect: Dialect, layout: Layout, rows: string): string {
  const plain = layout.values.flatMap((slot) => plainMerge(dialect, layout, slot) ?? []);
  const others = layout.values.filter((slot) => !plainMerge(dialect, layout, slot));
  const assignments = [...plain, ...(others.length > 0 ? [aggregateMerge(dialect, layout, others)] : [])];
  return [
    `INSERT INTO ${quoteTable(dialect, layout.table)} AS stored (${slotsOf(layout)
      .map(({ name }) => id(name))
      .join(", ")})`,
    rows,
    `ON CONFLICT (${conflictTarget(layout)}) DO UPDATE SET`,
    `  ${assignments.join(",\n  ")}`,
  ].join("\n");
}

/** The aggregates of one column that two values can do without, which saves running a subquery for each row. */
function plainMerge(dialect: Dialect, layout: Layout, slot: Slot): string | undefined {
  const name = id(slot.name);
  const both = `stored.${name}, excluded.${name}`;
  const total = `stored.${name} + excluded.${name}, ${both}`;
  const value = new Map([
    [`coalesce(sum(finer.${name}), 0)::bigint`, `coalesce(${total}, 0)`],
    [`sum(finer.${name})`, `coalesce(${total})`],
    [`min(finer.${name})`, `least(${both})`],
    [`max(finer.${name})`, `greatest(${both})`],
  ]).get(merged(dialect, layout, slot));
  return value && `${name} = ${value}`;
}

/** Merges the stored row and the new one as a coarser level would merge two buckets. */
function aggregateMerge(dialect: Dialect, layout: Layout, slots: readonly Slot[]): string {
  const names = layout.values.map(({ name }) => id(name));
  const side = (table: string): string => `(${names.map((name) => `${table}.${name}`).join(", ")})`;
  return [
    `(${slots.map(({ name }) => id(name)).join(", ")}) = (`,
    `    SELECT ${slots.map((slot) => merged(dialect, layout, slot)).join(",\n      ")}`,
    `    FROM (VALUES ${side("stored")}, ${side("excluded")}) finer (${names.join(", ")})`,
    "  )",
  ].join("\n");
}

/** A column that rounds a sum would do so at every merge, and the errors would add up. */
export function rounds({ source }: BoundTables, slot: Slot): boolean {
  const { measure, name, type } = slot.field;
  const isSum = measure?.type === "sum" || (measure?.type === "avg" && name === `${measure.name}__sum`);
  if (!isSum || !measure.column || slot.type === type) return false;
  const input = source.resolve(measure.column).info ?? slot.field;
  return slot.family === "float" ? slot.type === "real" || input.family !== "float" : scaleOf(slot) < scaleOf(input);
}
