import { LIMITS } from "../define/limits.js";
import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits, Scalar } from "./measure.js";

/** The `k` most frequent values with their counts, as JSON. */
export function topK<Value = Scalar>(
  column: Column,
  k: number,
  options?: MeasureOptions,
): Measure<{ value: NoInfer<Value>; count: number }[] | null> {
  return { type: "topK", column, parameter: k, options };
}

/** `__counts` has every value, because the top values of a day need not be among those of any of its hours. */
export const TOP_K = {
  state: { __counts: "sparse" },
  final: "json",
  fault: ({ parameter: k = 0 }) =>
    Number.isInteger(k) && k >= 1 && k <= LIMITS.topK ? undefined : `needs a whole k from 1 to ${LIMITS.topK}.`,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    topK: typeof TOP_K;
  }
}
