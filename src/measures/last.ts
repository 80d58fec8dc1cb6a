import type { Column } from "../define/sql.js";
import type { Measure, MeasureTraits, OrderOptions, Scalar } from "./measure.js";

/** The newest value that is not NULL, or the one with the greatest `by`. Of several that tie, the greatest. */
export function last<Value = Scalar>(column: Column, options?: OrderOptions): Measure<NoInfer<Value> | null> {
  return { type: "last", column, options };
}

/** `__at` is the event time of the value. With the option `by`, `__by` takes its place. */
export const LAST = {
  state: { "": "pick", __at: "max", __by: "max" },
  final: "input",
  isOrdered: true,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    last: typeof LAST;
  }
}
