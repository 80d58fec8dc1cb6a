import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** The exact number of distinct values. */
export function countDistinct(column: Column, options?: MeasureOptions): Measure<number> {
  return { type: "countDistinct", column, options };
}

/** The final value is the size of a set. An engine stores the set in one of these forms, or not at all. */
export const COUNT_DISTINCT = {
  state: { __sha: "union", __bitmap: "union" },
  final: "count",
  viewAddsState: true,
  queueAlternative: "Use approxCountDistinct(), or make its column a dimension.",
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    countDistinct: typeof COUNT_DISTINCT;
  }
}
