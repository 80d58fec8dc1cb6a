import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** A count-min sketch. Asked about a value, it gives a count that is never too low. Its result is that count for each value. */
export function countMin(column: Column, options?: MeasureOptions): Measure<Record<string, number>> {
  return { type: "countMin", column, options };
}

export const COUNT_MIN = {
  state: { "": "sparse" },
  final: "sketch",
} as const satisfies MeasureTraits;

/** A value is counted once in each row, in the column that `bits` bits of its hash pick. This is a stored format. */
export const COUNT_MIN_SHAPE = { rows: 4, bits: 12 } as const;

declare module "./measure.js" {
  interface BuiltInMeasures {
    countMin: typeof COUNT_MIN;
  }
}
