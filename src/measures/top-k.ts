import { LIMITS } from "../define/limits.js";
import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** The `k` most frequent values with their counts, as JSON. */
export function topK(column: Column, k: number, options?: MeasureOptions): Measure {
  return { type: "topK", column, parameter: k, options };
}

/** It has no state, because the top values of a day need not be among those of any of its hours. */
export const TOP_K = {
  state: {},
  final: "json",
  queueAlternative: "Make its column a dimension, and count().",
  parameterFault: (k = 0) =>
    Number.isInteger(k) && k >= 1 && k <= LIMITS.topK ? undefined : `needs a whole k from 1 to ${LIMITS.topK}.`,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    topK: typeof TOP_K;
  }
}
