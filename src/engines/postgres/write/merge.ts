import type { Dialect } from "../../sql/dialect.js";
import { type Layout, type Slot, slotsOf } from "../../sql/layout.js";
import { merged } from "../../sql/select.js";
import { columnList, id, tableId } from "../dialect.js";
import { conflictTarget } from "../schema/long-keys.js";

/**
 * Adds the aggregates of new rows to a target. `rows` is a SELECT of the layout's slots, in order, with each key once.
 * Unlike a replace it must run exactly once, so it belongs in the transaction that marks those rows as counted.
 */
export function mergeStatement(dialect: Dialect, layout: Layout, rows: string): string {
  const assignments = layout.values.flatMap(({ name, field: { fromPair } }) =>
    fromPair ? [`${id(name)} = ${fromPair(`stored.${id(name)}`, `excluded.${id(name)}`)}`] : [],
  );
  const others = layout.values.filter(({ field }) => !field.fromPair);
  if (others.length > 0) assignments.push(aggregateMerge(dialect, layout, others));
  assignments.push(...layout.dropped.map(({ name }) => `${id(name)} = NULL`));
  return [
    `INSERT INTO ${tableId(layout.table)} AS stored (${columnList(slotsOf(layout))})`,
    rows,
    `ON CONFLICT (${conflictTarget(layout)}) DO UPDATE SET`,
    `  ${assignments.join(",\n  ")}`,
  ].join("\n");
}

/** Merges the stored row and the new one as a coarser level would merge two buckets. */
function aggregateMerge(dialect: Dialect, layout: Layout, slots: readonly Slot[]): string {
  const names = layout.values.map(({ name }) => id(name));
  const side = (table: string): string => `(${names.map((name) => `${table}.${name}`).join(", ")})`;
  return [
    `(${columnList(slots)}) = (`,
    `    SELECT ${slots.map((slot) => merged(dialect, layout, slot)).join(",\n      ")}`,
    `    FROM (VALUES ${side("stored")}, ${side("excluded")}) finer (${names.join(", ")})`,
    "  )",
  ].join("\n");
}
