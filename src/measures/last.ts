import type { Column } from "../define/sql.js";
import type { Measure, MeasureOptions, MeasureTraits } from "./measure.js";

/** The newest value that is not NULL, by event time. Of several at one time, the greatest. */
export function last(column: Column, options?: MeasureOptions): Measure {
  return { type: "last", column, options };
}

/** `__at` is the event time of the value. */
export const LAST = {
  state: { "": "latest", __at: "max" },
  final: "input",
  needsTime: true,
} as const satisfies MeasureTraits;

declare module "./measure.js" {
  interface BuiltInMeasures {
    last: typeof LAST;
  }
}
