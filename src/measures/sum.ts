import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** The total, in a type that is wide enough never to wrap. */
export function sum(column: Column, options?: MeasureOptions): Measure<number | null> {
  return { type: "sum", column, options };
}

export const SUM = {
  state: { "": "sum" },
  final: "sum",
  needsRawInput: true,
  isSqlAggregate: true,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    sum: typeof SUM;
  }
}
