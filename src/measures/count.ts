import { type Column, isSql } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** Counts rows or, given a column, its values that are not NULL. */
export function count(options?: MeasureOptions): Measure<number>;
export function count(column: Column, options?: MeasureOptions): Measure<number>;
export function count(first?: Column | MeasureOptions, options?: MeasureOptions): Measure<number> {
  if (typeof first === "string" && first.trim() === "*") return { type: "count", options };
  if (typeof first === "string" || isSql(first)) return { type: "count", column: first, options };
  return { type: "count", options: first ?? options };
}

export const COUNT = {
  state: { "": "count" },
  final: "count",
  columnIsOptional: true,
  isSqlAggregate: true,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    count: typeof COUNT;
  }
}
