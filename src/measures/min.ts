import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** The least value. */
export function min(column: Column, options?: MeasureOptions): Measure {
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
