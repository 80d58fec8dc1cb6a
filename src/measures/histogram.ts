import { LIMITS } from "../define/limits.js";
import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** A JSON array of counts: below the first bound, between each two, and from the last on. A bound is in the bin above it. */
export function histogram(column: Column, bounds: readonly number[], options?: MeasureOptions): Measure<number[]> {
  return { type: "histogram", column, bounds, options };
}

export const HISTOGRAM = {
  state: { "": "count" },
  final: "json",
  needsRawInput: true,
  fault({ bounds = [] }) {
    if (bounds.length < 1 || bounds.length > LIMITS.histogramBounds) {
      return `needs from 1 to ${LIMITS.histogramBounds} bounds, such as [10, 100, 1000].`;
    }
    const misplaced = bounds.find((bound, index) => bound <= (bounds[index - 1] ?? -Infinity));
    return misplaced === undefined ? undefined : `needs bounds that rise, but ${misplaced} does not. Sort them.`;
  },
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    histogram: typeof HISTOGRAM;
  }
}
