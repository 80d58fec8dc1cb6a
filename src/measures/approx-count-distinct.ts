import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** The number of distinct values, from a sketch that coarser levels can merge. */
export function approxCountDistinct(column: Column, options?: MeasureOptions): Measure<number> {
  return { type: "approxCountDistinct", column, options };
}

/** The final value is the size of a sketch. An engine that has no sketch stores what `countDistinct` does. */
export const APPROX_COUNT_DISTINCT = {
  state: { __hll: "union", __sha: "union", __bitmap: "union", __registers: "sparse" },
  hasForms: true,
  final: "count",
  viewAddsState: true,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    approxCountDistinct: typeof APPROX_COUNT_DISTINCT;
  }
}
