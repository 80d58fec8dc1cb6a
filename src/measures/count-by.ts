import { LIMITS } from "../define/limits.js";
import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** How many rows have each value, as JSON: `{ "DE": 3, "FR": 1 }`. A bucket with too many values fails the pass. */
export function countBy(column: Column, options?: MeasureOptions): Measure<Record<string, number>> {
  return { type: "countBy", column, options };
}

export const COUNT_BY = {
  state: { "": "sparse" },
  final: "json",
} as const satisfies MeasureTraits;

/** What a database that cannot raise an error gives for a bucket that is past the limit. It is never stored. */
export const TOO_MANY_VALUES = "too many values";

export function tooManyValues(measure: string): { message: string; hint: string } {
  return {
    message: `the measure ${measure} has over ${LIMITS.countByValues.toLocaleString("en-US")} values in one bucket`,
    hint: "Use topK() or countMin() in its place, or make its column a dimension.",
  };
}

declare module "./measure.js" {
  interface BuiltInMeasures {
    countBy: typeof COUNT_BY;
  }
}
