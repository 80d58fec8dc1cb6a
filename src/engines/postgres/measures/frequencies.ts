import { LIMITS } from "../../../define/limits.js";
import { TidemarkError } from "../../../errors.js";
import { tooManyValues } from "../../../measures/count-by.js";
import type { Builders, MergingFormula } from "../../sql/aggregates.js";
import type { ColumnType, MeasureInput } from "../../sql/dialect.js";
import { folds, JSONB, refuseArrays, whereNotNull } from "./input.js";
import { elementsOf, readFrom } from "./sparse.js";

/** False if equal values can be written differently, as 1.0 and 1.00 are. Their least spelling then stands for them. */
function hasOneSpelling(measure: MeasureInput): boolean {
  const { type, family } = measure.valueType as ColumnType;
  if (family === "text") return !folds(measure) && !["citext", "bpchar"].includes(type);
  return ["integer", "instant", "wall", "date"].includes(family) || ["uuid", "boolean"].includes(type);
}

function collated(expression: string, { valueType }: MeasureInput): string {
  return valueType?.collation ? `${expression} COLLATE ${valueType.collation.sql}` : expression;
}

function valuesOf(measure: MeasureInput): string {
  refuseArrays(measure);
  return elementsOf(`array_agg(${measure.value})${whereNotNull(measure)}`);
}

/** The state is the whole list, of which the value is the start. */
export const topK: Builders["topK"] = (measure) => {
  const json = hasOneSpelling(measure) ? "to_jsonb(entry)" : `min(to_jsonb(entry)::text COLLATE "C")::jsonb`;
  const list = (count: string, from: string): string =>
    `(SELECT jsonb_agg(jsonb_build_object('value', spelling, 'count', n) ORDER BY n DESC, ${collated("entry", measure)} NULLS FIRST)` +
    ` FROM (SELECT entry, ${json} AS spelling, ${count} AS n FROM ${from} GROUP BY entry) counted)`;
  const items = (lists: string): string =>
    `(SELECT ${collated("value", measure)} AS entry, count FROM unnest(array_agg(${lists})) lists (list),` +
    ` jsonb_to_recordset(list) items (value ${measure.valueType?.type}, count bigint)) entries`;
  const counts: MergingFormula = {
    fromRows: list("count(*)", valuesOf(measure)),
    fromBuckets: (of) => list("sum(count)", items(of("__counts"))),
  };
  const top = (state: string): string =>
    `jsonb_path_query_array(${state}, '$[0 to ${(measure.parameter as number) - 1}]')`;
  return { value: readFrom("__counts", counts, top), state: { __counts: { ...counts, stored: JSONB } } };
};

/** Plain SQL cannot raise an error, but it can fail to read this text as a number. */
const TOO_MANY = "tidemark_too_many_values_";

export const countBy: Builders["countBy"] = (measure) => {
  const { type, family } = measure.valueType as ColumnType;
  // The text of a time depends on DateStyle, and its JSON does not.
  const text = ["instant", "wall", "date"].includes(family) ? "(to_jsonb(entry) #>> '{}')" : "entry::text";
  const failure = `to_jsonb(('${TOO_MANY}${Buffer.from(measure.name).toString("hex")}_' || count(*))::int)`;
  const object = (key: string, count: string, from: string, group: string): string =>
    `(SELECT CASE WHEN count(*) > ${LIMITS.countByValues} THEN ${failure} ELSE coalesce(jsonb_object_agg(spelling, n), '{}') END` +
    ` FROM (SELECT min(${key} COLLATE "C") AS spelling, ${count} AS n FROM ${from} GROUP BY ${group}) counted)`;
  const typed = hasOneSpelling(measure) ? "key" : collated(`key::${type}`, measure);
  return {
    value: {
      fromRows: object(text, "count(*)", valuesOf(measure), "entry"),
      fromBuckets: (of) =>
        object("key", "sum(value::bigint)", `unnest(array_agg(${of("")})) lists (list), jsonb_each_text(list)`, typed),
    },
  };
};

/** The error of a `countBy` that is past its limit, if that is what the server's message means. */
export function tooManyValuesError(serverMessage: string): TidemarkError | undefined {
  const [, name] = new RegExp(`${TOO_MANY}([0-9a-f]+)_`).exec(serverMessage) ?? [];
  if (name === undefined) return undefined;
  const { message, hint } = tooManyValues(Buffer.from(name, "hex").toString());
  return new TidemarkError("FAILED", message, { hint });
}
