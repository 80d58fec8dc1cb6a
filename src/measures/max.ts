import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits, Scalar } from "./measure.js";

/** The greatest value. */
export function max<Value = Scalar>(column: Column, options?: MeasureOptions): Measure<NoInfer<Value> | null> {
  return { type: "max", column, options };
}

export const MAX = {
  state: { "": "max" },
  final: "input",
  needsRawInput: true,
  isSqlAggregate: true,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    max: typeof MAX;
  }
}
