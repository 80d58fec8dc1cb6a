import { type Builders, columnsOf } from "../sql/aggregates.js";
import type { Aggregate, MeasureInput } from "../sql/dialect.js";
import { approxCountDistinct, countDistinct } from "./measures/distinct.js";
import { countBy, topK } from "./measures/frequencies.js";
import type { Sketches } from "./measures/input.js";
import { approxQuantile, quantile } from "./measures/quantiles.js";
import { bloom, countMin } from "./measures/sparse.js";
import { avg, count, extreme, histogram, pick, total, variance } from "./measures/totals.js";

export type { Sketches };

const BUILDERS: Builders<Sketches> = {
  count,
  sum: (measure) => ({ value: total(measure, "") }),
  min: (measure) => ({ value: extreme("min", measure) }),
  max: (measure) => ({ value: extreme("max", measure) }),
  avg,
  variance,
  stddev: variance,
  first: pick,
  last: pick,
  countDistinct,
  approxCountDistinct,
  quantile,
  approxQuantile,
  histogram,
  topK,
  countBy,
  bloom,
  countMin,
};

export function aggregates(measure: MeasureInput, sketches: Sketches): Aggregate[] {
  return columnsOf(BUILDERS[measure.type](measure, sketches));
}
