import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits, Scalar } from "./measure.js";

/** The least value. */
export function min<Value = Scalar>(column: Column, options?: MeasureOptions): Measure<NoInfer<Value> | null> {
  return { type: "min", column, options };
}

export const MIN = {
  state: { "": "min" },
  final: "input",
  needsRawInput: true,
  isSqlAggregate: true,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    min: typeof MIN;
  }
}
