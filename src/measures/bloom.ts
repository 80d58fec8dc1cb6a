import { LIMITS } from "../define/limits.js";
import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

interface BloomOptions extends MeasureOptions {
  /** The most distinct values that any one bucket, at any level, is expected to have. Default: a million. */
  readonly capacity?: number;
}

/** A Bloom filter. Asked about a value, it never misses one that it has seen. Its result is the answer for each value. */
export function bloom(column: Column, options?: BloomOptions): Measure<Record<string, boolean>> {
  return { type: "bloom", column, options: { ...options, capacity: options?.capacity ?? 1_000_000 } };
}

export const BLOOM = {
  state: { "": "sparse" },
  final: "sketch",
  fault: ({ capacity = 0 }) =>
    Number.isInteger(capacity) && capacity >= 1 && capacity <= LIMITS.bloomCapacity
      ? undefined
      : `needs a whole capacity from 1 to ${LIMITS.bloomCapacity.toLocaleString("en-US")}.`,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    bloom: typeof BLOOM;
  }
}
