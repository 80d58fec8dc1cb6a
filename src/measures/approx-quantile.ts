import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";
import { quantileFault } from "./quantile.js";

/** A value within 1% of `percentile_disc(q)`, at every level. Those of one column share one sketch. */
export function approxQuantile(column: Column, q: number, options?: MeasureOptions): Measure<number | null> {
  return { type: "approxQuantile", column, parameter: q, options };
}

/** `__bins` counts the values by their logarithm. */
export const APPROX_QUANTILE = {
  state: { __bins: "sparse" },
  sharedAs: "approxQuantile",
  final: "fraction",
  needsRawInput: true,
  fault: quantileFault,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    approxQuantile: typeof APPROX_QUANTILE;
  }
}
