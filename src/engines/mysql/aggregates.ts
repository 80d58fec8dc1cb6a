import { badJob } from "../../errors.js";
import { type Builders, columnsOf, filtered, histogramText, needNumber } from "../sql/aggregates.js";
import { type Aggregate, type ColumnType, type MeasureInput, scaleOf } from "../sql/dialect.js";

function sumOf(measure: MeasureInput, input: string): string {
  needNumber(measure);
  return `sum(${input})`;
}

function unsupported({ name, type }: MeasureInput): never {
  throw badJob(
    `the measure ${name} is ${type}(), which MySQL cannot compute`,
    "Copy the rows with defineSync, and roll up the copy.",
  );
}

/** A decimal with more digits after its point has a square that MySQL would round. */
const MAX_SQUARED_SCALE = 15;

const variance: Builders<string>["variance" | "stddev"] = (measure: MeasureInput, input: string) => {
  needNumber(measure);
  const finish = (spread: string): string => (measure.type === "stddev" ? `sqrt(${spread})` : spread);
  const type = measure.valueType as ColumnType;
  if (type.family === "float" || scaleOf(type) > MAX_SQUARED_SCALE)
    return { value: { fromRows: finish(`var_samp(${input})`) } };
  // The square of a BIGINT would overflow, and that of a decimal does not.
  const number = measure.valueType?.family === "integer" ? `CAST(${input} AS DECIMAL(20, 0))` : input;
  const [n, sum, squares] = [`count(${input})`, `sum(${number})`, `sum(${number} * ${number})`];
  return {
    value: { fromRows: finish(`(${n} * ${squares} - ${sum} * ${sum}) / nullif(${n} * 1e0 * (${n} - 1), 0)`) },
    state: { __count: { fromRows: n }, __sum: { fromRows: sum }, __squares: { fromRows: squares } },
  };
};

/** Buckets are merged at the target, so only `fromRows` is needed. */
const BUILDERS: Builders<string> = {
  count: (_, input) => ({ value: { fromRows: `count(${input})` } }),
  sum: (measure, input) => ({ value: { fromRows: sumOf(measure, input) } }),
  min: (_, input) => ({ value: { fromRows: `min(${input})` } }),
  max: (_, input) => ({ value: { fromRows: `max(${input})` } }),
  avg: (measure, input) => ({
    // A decimal quotient would keep only four more digits than its input.
    value: { fromRows: `${sumOf(measure, input)} * 1e0 / nullif(count(${input}), 0)` },
    state: { __sum: { fromRows: sumOf(measure, input) }, __count: { fromRows: `count(${input})` } },
  }),
  variance,
  stddev: variance,
  first: unsupported,
  last: unsupported,
  countDistinct: (_, input) => ({ value: { fromRows: `count(DISTINCT ${input})` } }),
  approxCountDistinct: (measure, input) => BUILDERS.countDistinct(measure, input),
  quantile: unsupported,
  approxQuantile: unsupported,
  histogram(measure) {
    needNumber(measure);
    return { value: { fromRows: histogramText(measure, (count) => count) } };
  },
  topK: unsupported,
  countBy: unsupported,
  bloom: unsupported,
  countMin: unsupported,
};

export function aggregates(measure: MeasureInput, verbatim: (expression: string) => string): Aggregate[] {
  const value = measure.valueType?.family === "text" ? verbatim(measure.value) : measure.value;
  return columnsOf(BUILDERS[measure.type](measure, filtered({ ...measure, value })));
}
