import { badJob } from "../../errors.js";
import { type Builders, columnsOf, finalValue, type Formula, type MergingFormula, NUMBERS } from "../sql/aggregates.js";
import type { Aggregate, ColumnType, MeasureInput } from "../sql/dialect.js";
import { canonicalJson, memberDigest } from "./digest.js";

/** The extensions that the database has, or that this user may create in it. */
export interface Sketches {
  readonly hll: boolean;
  readonly tdigest: boolean;
}

const BIGINT: ColumnType = { type: "bigint", family: "integer" };
const JSONB: ColumnType = { type: "jsonb", family: "other" };
/** 2^16 registers: a standard error of 0.4%, in 40 kB at most. */
const HLL_SHAPE = "16, 5";
const TDIGEST_COMPRESSION = 200;

type Builder<Type extends keyof Builders> = Builders<Sketches>[Type];

function filter(...conditions: (string | undefined)[]): string {
  const all = conditions.filter(Boolean);
  return all.length > 0 ? ` FILTER (WHERE ${all.join(" AND ")})` : "";
}

function whereNotNull({ value, where }: MeasureInput): string {
  return filter(`${value} IS NOT NULL`, where);
}

/** NULL only when both are NULL, as with `sum`. */
function add(a: string, b: string): string {
  return `coalesce(${a} + ${b}, ${a}, ${b})`;
}

const count: Builder<"count"> = ({ value, where }) => ({
  value: {
    fromRows: `count(${value})${filter(where)}`,
    fromBuckets: (of) => `coalesce(sum(${of("")}), 0)::bigint`,
    fromPair: (a, b) => `coalesce(${a} + ${b}, ${a}, ${b}, 0)`,
  },
});

function total({ value, valueType, where }: MeasureInput, suffix: string): MergingFormula {
  if (valueType?.family !== "float") {
    return { fromRows: `sum(${value})${filter(where)}`, fromBuckets: (of) => `sum(${of(suffix)})`, fromPair: add };
  }
  // Floats are summed as decimals, so that the order of rows cannot change the result.
  const sum = (floats: string, tail: string = ""): string => `(sum(${floats}::float8::numeric)${tail})::float8`;
  return { fromRows: sum(value, filter(where)), fromBuckets: (of) => sum(of(suffix)) };
}

const avg: Builder<"avg"> = (measure) => {
  const sum = total(measure, "__sum");
  const rows: MergingFormula = {
    fromRows: `count(${measure.value})${filter(measure.where)}`,
    fromBuckets: (of) => `sum(${of("__count")})`,
    fromPair: add,
  };
  const divisor: MergingFormula = { ...rows, fromBuckets: (of) => `${rows.fromBuckets(of)}::bigint` };
  const cast = measure.valueType?.family === "integer" ? "::numeric" : "";
  return {
    value: finalValue((top, bottom) => `(${top})${cast} / nullif(${bottom}, 0)`, sum, divisor),
    state: { __sum: sum, __count: rows },
  };
};

const EXTREMES = { min: { boolean: "bool_and", pair: "least" }, max: { boolean: "bool_or", pair: "greatest" } };

function extreme(type: "min" | "max", { value, valueType, where }: MeasureInput): Formula {
  const name = valueType?.type === "boolean" ? EXTREMES[type].boolean : type;
  return {
    fromRows: `${name}(${value})${filter(where)}`,
    fromBuckets: (of) => `${name}(${of("")})`,
    fromPair: name === type ? (a, b) => `${EXTREMES[type].pair}(${a}, ${b})` : undefined,
  };
}

/** `array_agg` would join arrays into one array of more dimensions. */
function refuseArrays({ name, type, valueType }: MeasureInput): void {
  if (!valueType?.type.endsWith("[]")) return;
  throw badJob(`the measure ${name} applies ${type} to an array`, "Wrap the column in to_jsonb().");
}

const last: Builder<"last"> = (measure) => {
  refuseArrays(measure);
  const newest = (value: string, time: string, tail: string): string =>
    `(array_agg(${value} ORDER BY ${time} DESC, ${value} DESC)${tail})[1]`;
  const time = measure.time?.sql ?? "";
  const hasValue = `${measure.value} IS NOT NULL`;
  return {
    value: {
      fromRows: newest(measure.value, time, filter(hasValue, `${time} IS NOT NULL`, measure.where)),
      fromBuckets: (of) => newest(of(""), of("__at"), filter(`${of("")} IS NOT NULL`)),
    },
    state: {
      __at: {
        fromRows: `max(${time})${whereNotNull(measure)}`,
        fromBuckets: (of) => `max(${of("__at")})`,
        fromPair: (a, b) => `greatest(${a}, ${b})`,
      },
    },
  };
};

/** Whether the collation treats different texts as equal. A set or a sketch would count each of them. */
function folds({ valueType }: MeasureInput): boolean {
  return valueType?.collation?.folds === true;
}

/** The value as a member of a set: equal `citext` values get one spelling. */
function member({ value, valueType }: MeasureInput): string {
  return valueType?.type === "citext" ? `lower(${value}::text)` : value;
}

const countDistinct: Builder<"countDistinct"> = (measure) => {
  const value = { fromRows: `count(DISTINCT ${measure.value})${filter(measure.where)}` };
  if (!measure.mustMerge || folds(measure)) return { value };
  const over = (aggregate: string, sets: string): string =>
    `(SELECT ${aggregate} FROM jsonb_path_query(jsonb_agg(${sets})${filter(`${sets} IS NOT NULL`)}, 'strict $[*][*]') member)`;
  const json = `to_jsonb(${member(measure)})`;
  // Texts and integers have one spelling in JSON already.
  const text = ["text", "integer"].includes(measure.valueType?.family ?? "") ? `${json}::text` : canonicalJson(json);
  const set: Formula = {
    fromRows: `jsonb_agg(DISTINCT ${memberDigest(text)})${whereNotNull(measure)}`,
    fromBuckets: (of) => over(`jsonb_agg(DISTINCT (member #>> '{}') COLLATE "C")`, of("__sha")),
    stored: JSONB,
  };
  return {
    value: { ...value, fromBuckets: (of) => over("count(DISTINCT member)", of("__sha")) },
    state: { __sha: set },
  };
};

/** Equal values hash alike however they are spelt, and so do integers of every width. */
function hashOf(measure: MeasureInput): string {
  const { value, valueType } = measure;
  if (valueType?.family === "integer") return `hll_hash_bigint(${value})`;
  if (valueType?.family === "decimal") return `hll_hash_text(trim_scale(${value})::text)`;
  if (valueType?.family === "float") return `hll_hash_text((${value}::float8 + 0)::text)`;
  if (valueType?.type === "jsonb") return `hll_hash_bigint(jsonb_hash_extended(${value}, 0))`;
  if (valueType?.type === "interval") return `hll_hash_bigint(interval_hash_extended(${value}, 0))`;
  return `hll_hash_text(${member(measure)}::text)`;
}

const approxCountDistinct: Builder<"approxCountDistinct"> = (measure, sketches) => {
  if (!sketches.hll || folds(measure)) return countDistinct(measure, sketches);
  const sketch: MergingFormula = {
    fromRows: `hll_add_agg(${hashOf(measure)}, ${HLL_SHAPE})${whereNotNull(measure)}`,
    fromBuckets: (of) => `hll_union_agg(${of("__hll")})`,
    stored: { type: "hll", family: "other" },
  };
  const size = finalValue((hll) => `coalesce(round(hll_cardinality(${hll})), 0)::bigint`, sketch);
  return { value: { ...size, stored: BIGINT }, state: { __hll: sketch } };
};

const quantile: Builder<"quantile"> = (measure, sketches) => {
  const { name, value, valueType, parameter: q } = measure;
  if (!NUMBERS.includes(valueType?.family ?? "other")) {
    throw badJob(`the measure ${name} takes a quantile of ${valueType?.type}`, "Give it a number.");
  }
  const number = `${value}::float8`;
  // tdigest never returns from a NaN, and nothing can be interpolated from an infinity.
  const finite = filter(`abs(${number}) < 'Infinity'`, measure.where);
  const exact = `percentile_cont(${q}) WITHIN GROUP (ORDER BY ${number})${finite}`;
  if (!sketches.tdigest) return { value: { fromRows: exact } };
  // A digest depends on the order of its input, so that order is fixed, or every sweep would see drift.
  const inOrder = (digest: string, extra: string = ""): string =>
    `(${digest}${extra} ORDER BY ${digest}::text COLLATE "C")${filter(`${digest} IS NOT NULL`)}`;
  const digest: Formula = {
    fromRows: `tdigest(${number}, ${TDIGEST_COMPRESSION} ORDER BY ${number})${finite}`,
    fromBuckets: (of) => `tdigest${inOrder(of("__digest"))}`,
    stored: { type: "tdigest", family: "other" },
  };
  return {
    value: { fromRows: exact, fromBuckets: (of) => `tdigest_percentile${inOrder(of("__digest"), `, ${q}::float8`)}` },
    state: { __digest: digest },
  };
};

const topK: Builder<"topK"> = (measure) => {
  refuseArrays(measure);
  const counted = `SELECT item, count(*) AS n FROM unnest(array_agg(${measure.value})${whereNotNull(measure)}) item GROUP BY 1`;
  const list = "jsonb_agg(jsonb_build_object('value', item, 'count', n) ORDER BY n DESC, item)";
  return {
    value: { fromRows: `(SELECT ${list} FROM (${counted} ORDER BY 2 DESC, 1 LIMIT ${measure.parameter}) top)` },
  };
};

const BUILDERS: Builders<Sketches> = {
  count,
  sum: (measure) => ({ value: total(measure, "") }),
  min: (measure) => ({ value: extreme("min", measure) }),
  max: (measure) => ({ value: extreme("max", measure) }),
  avg,
  last,
  countDistinct,
  approxCountDistinct,
  quantile,
  topK,
};

export function aggregates(measure: MeasureInput, sketches: Sketches): Aggregate[] {
  return columnsOf(BUILDERS[measure.type](measure, sketches));
}
