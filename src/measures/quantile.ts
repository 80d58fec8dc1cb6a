import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** The value below which the fraction `q` of values lie: 0.95 for the 95th percentile. */
export function quantile(column: Column, q: number, options?: MeasureOptions): Measure {
  return { type: "quantile", column, parameter: q, options };
}

/** The final value is exact when it is computed from rows, and an estimate when it is computed from `__digest`. */
export const QUANTILE = {
  state: { __digest: "digest" },
  final: "fraction",
  needsRawInput: true,
  parameterFault: (q = -1) =>
    q >= 0 && q <= 1 ? undefined : "needs a q from 0 to 1. Write 0.95 for the 95th percentile.",
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    quantile: typeof QUANTILE;
  }
}
