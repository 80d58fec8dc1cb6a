import { badJob } from "../../errors.js";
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

type Builder = (measure: MeasureInput, sketches: Sketches) => Aggregate[];

function filter(...conditions: (string | undefined)[]): string {
  const all = conditions.filter(Boolean);
  return all.length > 0 ? ` FILTER (WHERE ${all.join(" AND ")})` : "";
}

function whereNotNull({ value, where }: MeasureInput): string {
  return filter(`${value} IS NOT NULL`, where);
}

const count: Builder = ({ value, where }) => [
  {
    suffix: "",
    fromRows: `count(${value})${filter(where)}`,
    fromBuckets: (of) => `coalesce(sum(${of("")}), 0)::bigint`,
  },
];

/** Floats are summed as decimals, so that the order of rows cannot change the result. */
function exactSum(value: string, isFloat: boolean, tail: string = ""): string {
  return isFloat ? `(sum(${value}::float8::numeric)${tail})::float8` : `sum(${value})${tail}`;
}

function total({ value, valueType, where }: MeasureInput, suffix: string): Required<Omit<Aggregate, "stored">> {
  const isFloat = valueType?.family === "float";
  return {
    suffix,
    fromRows: exactSum(value, isFloat, filter(where)),
    fromBuckets: (of) => exactSum(of(suffix), isFloat),
  };
}

const avg: Builder = (measure) => {
  const sum = total(measure, "__sum");
  const rows = `count(${measure.value})${filter(measure.where)}`;
  const divide = (top: string, bottom: string): string =>
    `(${top})${measure.valueType?.family === "integer" ? "::numeric" : ""} / nullif(${bottom}, 0)`;
  return [
    {
      suffix: "",
      fromRows: divide(sum.fromRows, rows),
      fromBuckets: (of) => divide(sum.fromBuckets(of), `sum(${of("__count")})::bigint`),
    },
    sum,
    { suffix: "__count", fromRows: rows, fromBuckets: (of) => `sum(${of("__count")})` },
  ];
};

const extreme: Builder = ({ type, value, valueType, where }) => {
  const name = valueType?.type === "boolean" ? (type === "min" ? "bool_and" : "bool_or") : type;
  return [{ suffix: "", fromRows: `${name}(${value})${filter(where)}`, fromBuckets: (of) => `${name}(${of("")})` }];
};

/** `array_agg` would run arrays together. */
function refuseArrays({ name, type, valueType }: MeasureInput): void {
  if (!valueType?.type.endsWith("[]")) return;
  throw badJob(`the measure ${name} applies ${type} to an array`, "Wrap the column in to_jsonb().");
}

const last: Builder = (measure) => {
  refuseArrays(measure);
  const newest = (value: string, time: string, tail: string): string =>
    `(array_agg(${value} ORDER BY ${time} DESC, ${value} DESC)${tail})[1]`;
  const time = measure.time?.sql ?? "";
  return [
    {
      suffix: "",
      fromRows: newest(
        measure.value,
        time,
        filter(`${measure.value} IS NOT NULL`, `${time} IS NOT NULL`, measure.where),
      ),
      fromBuckets: (of) => newest(of(""), of("__at"), filter(`${of("")} IS NOT NULL`)),
    },
    { suffix: "__at", fromRows: `max(${time})${whereNotNull(measure)}`, fromBuckets: (of) => `max(${of("__at")})` },
  ];
};

/** A set or a sketch would hold each spelling of a text, where the collation sees one. */
function folds({ valueType }: MeasureInput): boolean {
  return valueType?.collation?.folds === true;
}

/** One spelling for all that are equal. */
function member({ value, valueType }: MeasureInput): string {
  return valueType?.type === "citext" ? `lower(${value}::text)` : value;
}

const countDistinct: Builder = (measure) => {
  const value = { suffix: "", fromRows: `count(DISTINCT ${measure.value})${filter(measure.where)}` };
  if (!measure.mustMerge || folds(measure)) return [value];
  const over = (aggregate: string, sets: string): string =>
    `(SELECT ${aggregate} FROM jsonb_path_query(jsonb_agg(${sets})${filter(`${sets} IS NOT NULL`)}, 'strict $[*][*]') member)`;
  const json = `to_jsonb(${member(measure)})`;
  // Texts and integers have one spelling in JSON already.
  const text = ["text", "integer"].includes(measure.valueType?.family ?? "") ? `${json}::text` : canonicalJson(json);
  return [
    { ...value, fromBuckets: (of) => over("count(DISTINCT member)", of("__sha")) },
    {
      suffix: "__sha",
      fromRows: `jsonb_agg(DISTINCT ${memberDigest(text)})${whereNotNull(measure)}`,
      fromBuckets: (of) => over(`jsonb_agg(DISTINCT (member #>> '{}') COLLATE "C")`, of("__sha")),
      stored: JSONB,
    },
  ];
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

const approxCountDistinct: Builder = (measure, sketches) => {
  if (!sketches.hll || folds(measure)) return countDistinct(measure, sketches);
  const sketch = `hll_add_agg(${hashOf(measure)}, ${HLL_SHAPE})${whereNotNull(measure)}`;
  const size = (hll: string): string => `coalesce(round(hll_cardinality(${hll})), 0)::bigint`;
  return [
    { suffix: "", fromRows: size(sketch), fromBuckets: (of) => size(`hll_union_agg(${of("__hll")})`), stored: BIGINT },
    {
      suffix: "__hll",
      fromRows: sketch,
      fromBuckets: (of) => `hll_union_agg(${of("__hll")})`,
      stored: { type: "hll", family: "other" },
    },
  ];
};

const quantile: Builder = (measure, sketches) => {
  const { name, value, valueType, parameter: q } = measure;
  if (!["integer", "decimal", "float"].includes(valueType?.family ?? "")) {
    throw badJob(`the measure ${name} takes a quantile of ${valueType?.type}`, "Give it a number.");
  }
  const number = `${value}::float8`;
  // tdigest never returns from a NaN, and nothing can be interpolated from an infinity.
  const finite = filter(`abs(${number}) < 'Infinity'`, measure.where);
  const exact = `percentile_cont(${q}) WITHIN GROUP (ORDER BY ${number})${finite}`;
  if (!sketches.tdigest) return [{ suffix: "", fromRows: exact }];
  // A digest depends on the order of its input, so that order is fixed, or every sweep would see drift.
  const inOrder = (digest: string, extra: string = ""): string =>
    `(${digest}${extra} ORDER BY ${digest}::text COLLATE "C")${filter(`${digest} IS NOT NULL`)}`;
  return [
    {
      suffix: "",
      fromRows: exact,
      fromBuckets: (of) => `tdigest_percentile${inOrder(of("__digest"), `, ${q}::float8`)}`,
    },
    {
      suffix: "__digest",
      fromRows: `tdigest(${number}, ${TDIGEST_COMPRESSION} ORDER BY ${number})${finite}`,
      fromBuckets: (of) => `tdigest${inOrder(of("__digest"))}`,
      stored: { type: "tdigest", family: "other" },
    },
  ];
};

const topK: Builder = (measure) => {
  refuseArrays(measure);
  const counted = `SELECT item, count(*) AS n FROM unnest(array_agg(${measure.value})${whereNotNull(measure)}) item GROUP BY 1`;
  const list = "jsonb_agg(jsonb_build_object('value', item, 'count', n) ORDER BY n DESC, item)";
  return [
    { suffix: "", fromRows: `(SELECT ${list} FROM (${counted} ORDER BY 2 DESC, 1 LIMIT ${measure.parameter}) top)` },
  ];
};

const BUILDERS: Record<MeasureInput["type"], Builder> = {
  count,
  sum: (measure) => [total(measure, "")],
  min: extreme,
  max: extreme,
  avg,
  last,
  countDistinct,
  approxCountDistinct,
  quantile,
  topK,
};

export function aggregates(measure: MeasureInput, sketches: Sketches): Aggregate[] {
  return BUILDERS[measure.type](measure, sketches);
}
