import {
  binsOf,
  type Builders,
  finalValue,
  type Formula,
  type MergingFormula,
  needNumber,
} from "../../sql/aggregates.js";
import type { MeasureInput } from "../../sql/dialect.js";
import { add, filter, isPresent, refuseArrays, whereNotNull } from "./input.js";

export const count: Builders["count"] = ({ value, where }) => ({
  value: {
    fromRows: `count(${value})${filter(where)}`,
    fromBuckets: (of) => `coalesce(sum(${of("")}), 0)::bigint`,
    fromPair: (a, b) => `coalesce(${a} + ${b}, ${a}, ${b}, 0)`,
  },
});

export function total({ value, valueType, where }: MeasureInput, suffix: string): MergingFormula {
  if (valueType?.family !== "float") {
    return { fromRows: `sum(${value})${filter(where)}`, fromBuckets: (of) => `sum(${of(suffix)})`, fromPair: add };
  }
  // Floats are summed as decimals, so that the order of rows cannot change the result.
  const sum = (floats: string, tail: string = ""): string => `(sum(${floats}::float8::numeric)${tail})::float8`;
  return { fromRows: sum(value, filter(where)), fromBuckets: (of) => sum(of(suffix)) };
}

export const avg: Builders["avg"] = (measure) => {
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

export function extreme(type: "min" | "max", { value, valueType, where }: MeasureInput): Formula {
  const name = valueType?.type === "boolean" ? EXTREMES[type].boolean : type;
  return {
    fromRows: `${name}(${value})${filter(where)}`,
    fromBuckets: (of) => `${name}(${of("")})`,
    fromPair: name === type ? (a, b) => `${EXTREMES[type].pair}(${a}, ${b})` : undefined,
  };
}

/** The sums are decimals of any length, so the subtraction is exact. */
export const variance: Builders["variance" | "stddev"] = (measure: MeasureInput) => {
  needNumber(measure);
  const { value, valueType, where, type } = measure;
  // A float's text has all its digits. A direct cast keeps only 15.
  const number = valueType?.family === "float" ? `${value}::text::numeric` : `${value}::numeric`;
  const sum = (suffix: string, aggregate: string): MergingFormula => ({
    fromRows: `${aggregate}${filter(where)}`,
    fromBuckets: (of) => `sum(${of(suffix)})`,
    fromPair: add,
  });
  const state = {
    __count: sum("__count", `count(${value})`),
    __sum: sum("__sum", `sum(${number})`),
    __squares: sum("__squares", `sum(${number} * ${number})`),
  };
  const spread = (n: string, total: string, squares: string): string => {
    const result = `(${n} * ${squares} - ${total} * ${total}) / nullif(${n}::numeric * (${n} - 1), 0)`;
    return type === "stddev" ? `sqrt(${result})` : result;
  };
  return { value: finalValue(spread, state.__count, state.__sum, state.__squares), state };
};

export const pick: Builders["first" | "last"] = (measure: MeasureInput) => {
  const order = measure.order as NonNullable<MeasureInput["order"]>;
  for (const valueType of [measure.valueType, order]) refuseArrays({ ...measure, valueType });
  const [direction, { pair }, end] =
    measure.type === "last" ? [" DESC", EXTREMES.max, "max"] : ["", EXTREMES.min, "min"];
  const top = (picked: string, keys: readonly string[], tail: string): string =>
    `(array_agg(${picked} ORDER BY ${keys.map((key) => key + direction).join(", ")})${tail})[1]`;
  const counted = filter(isPresent(measure.value), isPresent(order.sql), measure.where);
  const known = (column: string): string => filter(isPresent(column));
  // Equal texts may be spelt differently, and each pass must pick the same one.
  const isFolding = measure.valueType?.type === "citext" || measure.valueType?.collation?.folds;
  const ties = (value: string): string[] => (isFolding ? [value, `${value}::text COLLATE "C"`] : [value]);
  const { suffix } = order;
  // `min` and `max` are quicker, but take fewer types than ORDER BY.
  const hasExtremes = order.family !== "other";
  const edge: Formula = {
    fromRows: hasExtremes ? `${end}(${order.sql})${whereNotNull(measure)}` : top(order.sql, [order.sql], counted),
    fromBuckets: (of) => (hasExtremes ? `${end}(${of(suffix)})` : top(of(suffix), [of(suffix)], known(of(suffix)))),
    fromPair: (a, b) => `${pair}(${a}, ${b})`,
  };
  return {
    value: {
      fromRows: top(measure.value, [order.sql, ...ties(measure.value)], counted),
      fromBuckets: (of) => top(of(""), [of(suffix), ...ties(of(""))], known(of(""))),
    },
    state: { [suffix]: edge },
  };
};

export const histogram: Builders["histogram"] = (measure) => {
  needNumber(measure);
  const bins = binsOf(measure);
  const list = (counts: readonly string[]): string => `to_jsonb(ARRAY[${counts.join(", ")}])`;
  return {
    value: {
      fromRows: list(bins.map((bin) => `count(*)${filter(bin, measure.where)}`)),
      // From another kind of database, the column is text.
      fromBuckets: (of) => list(bins.map((_, index) => `coalesce(sum((${of("")}::jsonb ->> ${index})::bigint), 0)`)),
    },
  };
};
