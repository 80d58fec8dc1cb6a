import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** The mean. Its sum and count are stored beside it, so coarser levels are weighted rightly. */
export function avg(column: Column, options?: MeasureOptions): Measure<number | null> {
  return { type: "avg", column, options };
}

/** The final value is `__sum / __count`, or NULL when there are no values. */
export const AVG = {
  state: { __sum: "sum", __count: "count" },
  final: "fraction",
  needsRawInput: true,
  isSqlAggregate: true,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    avg: typeof AVG;
  }
}
