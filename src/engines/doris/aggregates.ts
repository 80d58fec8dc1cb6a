import {
  type Builders,
  columnsOf,
  filtered,
  finalValue,
  type Formula,
  type MeasureSql,
  type MergingFormula,
  NUMBERS,
  wrongInput,
} from "../sql/aggregates.js";
import type { Aggregate, ColumnType, Family, MeasureInput } from "../sql/dialect.js";
import { BIGINT, BITMAP, columnType, DOUBLE, LARGEINT, overflowMark, STRING, scaleOf, wholeDigits } from "./types.js";

const SCALARS: readonly Family[] = [...NUMBERS, "text", "wall", "date"];
/** With this many candidates `topn` drops none, so its result is exact. */
const ALL_CANDIDATES = 2 ** 31 - 1;

/** The input's type. Throws unless its family is `allowed`. */
function inputType(measure: MeasureInput, allowed: readonly Family[]): ColumnType {
  const { valueType } = measure;
  if (valueType && allowed.includes(valueType.family)) return { type: valueType.type, family: valueType.family };
  throw wrongInput(measure, allowed === NUMBERS ? "Give it a number." : "Give it a number, text or a time.");
}

function text(value: string): string {
  return `CAST(${value} AS STRING)`;
}

function rowCount(measure: MeasureInput, suffix: string): MergingFormula {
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

function total(measure: MeasureInput, suffix: string): MergingFormula {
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

const avg: Builders["avg"] = (measure) => {
  const [sum, rows] = [total(measure, "__sum"), rowCount(measure, "__count")];
  const mean = finalValue((top, bottom) => `CAST(${top} AS DOUBLE) / nullif(${bottom}, 0)`, sum, rows);
  return { value: { ...mean, stored: DOUBLE }, state: { __sum: sum, __count: rows } };
};

const extreme: Builders["min" | "max"] = (measure: MeasureInput) => ({
  value: {
    fromRows: `${measure.type}(${filtered(measure)})`,
    fromBuckets: (of) => `${measure.type}(${of("")})`,
    stored: inputType(measure, SCALARS),
  },
});

/** Text that sorts as the value does. It has a fixed length, unless the value is text itself. */
function sortable(value: string, of: ColumnType): string {
  if (!NUMBERS.includes(of.family)) return text(value);
  if (of.family === "float") {
    const size = `abs(CAST(${value} AS DOUBLE))`;
    const exponent = `floor(log2(${size}))`;
    const digits = `CAST(${size} / pow(2, ${exponent}) * pow(2, 54) AS BIGINT)`;
    // Zero and infinity have no exponent, and the sign tells them apart.
    const rank = `coalesce(CAST(${exponent} + 1100 AS LARGEINT) * ${2n ** 56n} + ${digits}, ${10n ** 21n})`;
    return text(`CAST(sign(${value}) AS LARGEINT) * ${rank} + ${2n * 10n ** 21n}`);
  }
  if (of.family === "integer" && of.type !== LARGEINT.type) {
    return text(`CAST(${value} AS LARGEINT) + ${2n * 10n ** 19n}`);
  }
  // Some 4.x releases cast strictly in every INSERT, and then fail on a NULL text.
  const digits = `replace(coalesce(${text(value)}, '0'), '.', '')`;
  const whole = of.family === "decimal" ? `CAST(${digits} AS LARGEINT)` : value;
  const padded = (number: string): string => `lpad(${text(number)}, 39, '0')`;
  return `CASE WHEN ${value} < 0 THEN concat('0', ${padded(`${whole} + ${2n ** 127n - 1n} + 1`)}) WHEN ${value} >= 0 THEN concat('1', ${padded(whole)}) END`;
}

const last: Builders["last"] = (measure) => {
  const stored = inputType(measure, SCALARS);
  const { sql: time, type, family } = measure.time as NonNullable<MeasureInput["time"]>;
  const value = filtered(measure);
  // max_by picks any of several rows that tie, so the value is part of what it ranks by.
  const newest = (picked: string, at: string): string =>
    `max_by(${picked}, concat(${sortable(at, { type, family })}, ${sortable(picked, stored)}))`;
  const at: Formula = {
    fromRows: `max(CASE WHEN ${value} IS NOT NULL THEN ${time} END)`,
    fromBuckets: (of) => `max(${of("__at")})`,
    stored: { type, family },
  };
  return {
    value: { fromRows: newest(value, time), fromBuckets: (of) => newest(of(""), of("__at")), stored },
    state: { __at: at },
  };
};

function bitmapOf(member: string): MeasureSql<"countDistinct"> {
  const over = (aggregate: string, stored: ColumnType): Formula => ({
    fromRows: `${aggregate}(${member})`,
    fromBuckets: (of) => `${aggregate}(${of("__bitmap")})`,
    stored,
  });
  return { value: over("bitmap_union_count", BIGINT), state: { __bitmap: over("bitmap_union", BITMAP) } };
}

const distinct: Builders["countDistinct"] = (measure) => {
  const { type, family } = inputType(measure, SCALARS);
  const value = filtered(measure);
  if (family === "integer" && type !== LARGEINT.type) {
    // A bitmap holds unsigned 64-bit numbers, and skips negative ones in silence.
    return bitmapOf(`to_bitmap(${text(`(CAST(${value} AS LARGEINT) + ${2n ** 64n}) % ${2n ** 64n}`)})`);
  }
  if (measure.type === "approxCountDistinct") return bitmapOf(`bitmap_hash(${text(value)})`);
  if (measure.mustMerge) return bitmapOf(`bitmap_hash64(${text(value)})`);
  return { value: { fromRows: `count(DISTINCT ${value})`, stored: BIGINT } };
};

/** Interpolates by hand, because the `percentile` of Doris 2.1 drops its input's fractions. */
const quantile: Builders["quantile"] = (measure) => {
  inputType(measure, NUMBERS);
  const number = `CAST(${filtered(measure)} AS DOUBLE)`;
  const place = `(nullif(count(${number}), 0) - 1) * CAST(${measure.parameter} AS DOUBLE)`;
  const [below, above] = ["floor", "ceil"].map(
    (round) => `element_at(array_sort(collect_list(${number})), CAST(${round}(${place}) AS BIGINT) + 1)`,
  );
  return { value: { fromRows: `${below} + (${place} - floor(${place})) * (${above} - ${below})`, stored: DOUBLE } };
};

/** Rewrites the {"a":2} of `topn` as [{"value":"a","count":2}]. */
const topK: Builders["topK"] = (measure) => {
  const isNumber = NUMBERS.includes(inputType(measure, SCALARS).family);
  const counts = `nullif(topn(${text(filtered(measure))}, ${measure.parameter}, ${ALL_CANDIDATES}), '{}')`;
  const entry = isNumber ? '"([^"]*)"' : String.raw`("(?:[^"\\\\]|\\\\.)*")`;
  const list = String.raw`regexp_replace(${counts}, '[{]?${entry}:([0-9]+)[}]?', '{"value":\\1,"count":\\2}')`;
  return { value: { fromRows: `concat('[', ${list}, ']')`, stored: STRING } };
};

const BUILDERS: Builders = {
  count: (measure) => ({ value: rowCount(measure, "") }),
  sum: (measure) => ({ value: total(measure, "") }),
  min: extreme,
  max: extreme,
  avg,
  last,
  countDistinct: distinct,
  approxCountDistinct: distinct,
  quantile,
  topK,
};

export function aggregates(measure: MeasureInput): Aggregate[] {
  return columnsOf(BUILDERS[measure.type](measure));
}
