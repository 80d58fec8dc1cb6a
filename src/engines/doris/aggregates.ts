import { type Builders, columnsOf } from "../sql/aggregates.js";
import type { Aggregate, MeasureInput } from "../sql/dialect.js";
import { approxQuantile, countBy, countMin, quantile, topK } from "./measures/from-rows.js";
import { pick } from "./measures/pick.js";
import { bloom, distinct } from "./measures/sets.js";
import { avg, extreme, histogram, rowCount, total, variance } from "./measures/totals.js";

const BUILDERS: Builders = {
  count: (measure) => ({ value: rowCount(measure, "") }),
  sum: (measure) => ({ value: total(measure, "") }),
  min: extreme,
  max: extreme,
  avg,
  variance,
  stddev: variance,
  first: pick,
  last: pick,
  countDistinct: distinct,
  approxCountDistinct: distinct,
  quantile,
  approxQuantile,
  histogram,
  topK,
  countBy,
  bloom,
  countMin,
};

export function aggregates(measure: MeasureInput): Aggregate[] {
  return columnsOf(BUILDERS[measure.type](measure));
}
