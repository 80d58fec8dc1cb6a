import type { Column } from "../define/sql.js";
import type { Measure, MeasureTraits, OrderOptions, Scalar } from "./measure.js";

/** The oldest value that is not NULL, or the one with the least `by`. Of several that tie, the least. */
export function first<Value = Scalar>(column: Column, options?: OrderOptions): Measure<NoInfer<Value> | null> {
  return { type: "first", column, options };
}

/** `__at` is the event time of the value. With the option `by`, `__by` takes its place. */
export const FIRST = {
  state: { "": "pick", __at: "min", __by: "min" },
  final: "input",
  isOrdered: true,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    first: typeof FIRST;
  }
}
