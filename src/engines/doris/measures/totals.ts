import {
  type Builders,
  filtered,
  finalValue,
  histogramText,
  jsonList,
  type MergingFormula,
  NUMBERS,
} from "../../sql/aggregates.js";
import type { MeasureInput } from "../../sql/dialect.js";
import { BIGINT, columnType, DOUBLE, LARGEINT, overflowMark, STRING, scaleOf, wholeDigits } from "../types.js";
import { inputType, SCALARS, text } from "./input.js";

export function rowCount(measure: MeasureInput, suffix: string): MergingFormula {
  return {
    fromRows: `count(${filtered(measure)})`,
    fromBuckets: (of) => `coalesce(sum(${of(suffix)}), 0)`,
    stored: BIGINT,
  };
}

/** Sums in 128-bit fixed point when the values fit, so that the order of rows cannot change the result. */
function floatSum(value: string): string {
  const number = `CAST(${value} AS DOUBLE)`;
  const fixed = `CAST(CASE WHEN abs(${number}) < 1e18 THEN ${number} * pow(2, 64) END AS LARGEINT)`;
  return `CASE WHEN sum(abs(${number})) BETWEEN 1e-3 AND 1e17 THEN CAST(sum(${fixed}) AS DOUBLE) / pow(2, 64) ELSE sum(${number}) END`;
}

export function total(measure: MeasureInput, suffix: string): MergingFormula {
  const input = inputType(measure, NUMBERS);
  // A LARGEINT would reach clients as text, which Grafana does not plot.
  const stored = input.family === "float" ? DOUBLE : columnType(`DECIMAL(38, ${scaleOf(input)})`);
  const sum = (value: string): string => {
    if (input.family === "float") return floatSum(value);
    const exact = `sum(CAST(${value} AS ${stored.type}))`;
    if (wholeDigits(stored) - wholeDigits(input) >= 15) return exact;
    // Even 38 digits can wrap when the input is nearly as wide.
    const size = `sum(abs(CAST(${value} AS DOUBLE)))`;
    return `CASE WHEN ${size} >= 1e${wholeDigits(stored)} THEN ${overflowMark(stored)} ELSE ${exact} END`;
  };
  return { fromRows: sum(filtered(measure)), fromBuckets: (of) => sum(of(suffix)), stored };
}

export const avg: Builders["avg"] = (measure) => {
  const [sum, rows] = [total(measure, "__sum"), rowCount(measure, "__count")];
  const mean = finalValue((top, bottom) => `CAST(${top} AS DOUBLE) / nullif(${bottom}, 0)`, sum, rows);
  return { value: { ...mean, stored: DOUBLE }, state: { __sum: sum, __count: rows } };
};

export const extreme: Builders["min" | "max"] = (measure: MeasureInput) => ({
  value: {
    fromRows: `${measure.type}(${filtered(measure)})`,
    fromBuckets: (of) => `${measure.type}(${of("")})`,
    stored: inputType(measure, SCALARS),
  },
});

/** The most digits of a decimal whose square, without its point, fits a LARGEINT. */
const MAX_SQUARED_DIGITS = 18;
const WORD = 2n ** 64n;
/** The `__scale` of sums whose inputs had their point in different places, because the source's column was altered. */
const MIXED = -1;

/** Integers and short decimals are summed exactly, without their point. A sum of squares takes two LARGEINT columns. */
export const variance: Builders["variance" | "stddev"] = (measure: MeasureInput) => {
  const input = inputType(measure, NUMBERS);
  const [value, scale] = [filtered(measure), scaleOf(input)];
  const finish = (spread: string): string => (measure.type === "stddev" ? `sqrt(${spread})` : spread);
  const isExact =
    input.family === "integer"
      ? input.type !== LARGEINT.type
      : input.family === "decimal" && wholeDigits(input) + scale <= MAX_SQUARED_DIGITS;
  if (!isExact) {
    const spread = `CASE WHEN count(${value}) > 1 THEN var_samp(CAST(${value} AS DOUBLE)) END`;
    return { value: { fromRows: finish(spread), stored: DOUBLE } };
  }
  const wide = (number: string | bigint): string => `CAST(${number} AS LARGEINT)`;
  const [low, high] = ["%", "DIV"].map((operator) => (x: string) => `((${x} * ${x}) ${operator} ${wide(WORD)})`) as [
    (x: string) => string,
    (x: string) => string,
  ];
  const whole = wide(scale > 0 ? `${value} * ${10n ** BigInt(scale)}` : value);
  const sum = (suffix: string, term: string): MergingFormula => ({
    fromRows: `sum(${term})`,
    fromBuckets: (of) => `sum(${wide(of(suffix))})`,
    stored: LARGEINT,
  });
  const state = {
    __count: rowCount(measure, "__count"),
    __sum: sum("__sum", whole),
    __squares: sum("__squares", low(whole)),
    __carry: sum("__carry", high(whole)),
    __scale: {
      fromRows: `max(CASE WHEN ${value} IS NOT NULL THEN ${scale} END)`,
      fromBuckets: (of) =>
        `CASE WHEN min(${of("__scale")}) < max(${of("__scale")}) THEN ${MIXED} ELSE max(${of("__scale")}) END`,
      stored: BIGINT,
    } satisfies MergingFormula,
  };
  const spread = (count: string, all: string, squares: string, carry: string, places: string): string => {
    const float = (number: string): string => `CAST(${number} AS DOUBLE)`;
    const n = wide(`nullif(${count}, 0)`);
    const [mean, rest] = [`(${all} DIV ${n})`, `(${all} % ${n})`];
    // The squared distances from the mean's whole part add up to upper * 2^64 + lower.
    const upper = `(${carry} - ${n} * ${high(mean)})`;
    const lower = `(${squares} - ${n} * ${low(mean)} - 2 * ${mean} * ${rest})`;
    const distances =
      `CASE WHEN abs(${float(upper)}) < 1e18 THEN ${float(`${upper} * ${wide(WORD)} + ${lower}`)}` +
      ` ELSE ${float(upper)} * pow(2, 64) + ${float(lower)} END`;
    const unit = `pow(10, 2 * nullif(${places}, ${MIXED}))`;
    return finish(`(${distances} - pow(${float(rest)}, 2) / ${float(n)}) / nullif(${count} - 1, 0) / ${unit}`);
  };
  return { value: { ...finalValue(spread, ...Object.values(state)), stored: DOUBLE }, state };
};

export const histogram: Builders["histogram"] = (measure) => {
  inputType(measure, NUMBERS);
  const bins = Array.from({ length: (measure.bounds?.length ?? 0) + 1 }, (_, index) => index);
  // The list is read as text, because JSON paths differ by release: `get_json_bigint` of 2.1 gives NULL for '$[0]'.
  const countIn = (list: string, bin: number): string =>
    `CAST(split_part(replace(replace(${list}, '[', ''), ']', ''), ', ', ${bin + 1}) AS BIGINT)`;
  return {
    value: {
      fromRows: histogramText(measure, text),
      fromBuckets: (of) => jsonList(bins.map((bin) => text(`coalesce(sum(${countIn(of(""), bin)}), 0)`))),
      stored: STRING,
    },
  };
};
