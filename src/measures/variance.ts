import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** The variance of a sample. It is NULL for fewer than two values. */
export function variance(column: Column, options?: MeasureOptions): Measure<number | null> {
  return { type: "variance", column, options };
}

/** The standard deviation of a sample. It is NULL for fewer than two values. */
export function stddev(column: Column, options?: MeasureOptions): Measure<number | null> {
  return { type: "stddev", column, options };
}

/**
 * The state is exact, so large values with a small spread lose nothing. Where one column is too narrow for the sum of
 * squares, `__carry` holds its upper digits. Where decimals are summed without their point, `__scale` says where it was.
 */
export const VARIANCE = {
  state: { __count: "count", __sum: "sum", __squares: "sum", __carry: "sum", __scale: "max" },
  sharedAs: "variance",
  final: "fraction",
  needsRawInput: true,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    variance: typeof VARIANCE;
    stddev: typeof VARIANCE;
  }
}
