import { badJob } from "../../../errors.js";
import type { ColumnType, MeasureInput } from "../../sql/dialect.js";

/** The extensions that the database has, or that this user may create in it. */
export interface Sketches {
  readonly hll: boolean;
  readonly tdigest: boolean;
}

export const BIGINT: ColumnType = { type: "bigint", family: "integer" };
export const JSONB: ColumnType = { type: "jsonb", family: "other" };

export function filter(...conditions: (string | undefined)[]): string {
  const all = conditions.filter(Boolean);
  return all.length > 0 ? ` FILTER (WHERE ${all.join(" AND ")})` : "";
}

/** `IS NOT NULL` is false for a row value that has a NULL field, and `count` does count such a value. */
export function isPresent(value: string): string {
  return `${value} IS DISTINCT FROM NULL`;
}

export function whereNotNull({ value, where }: MeasureInput): string {
  return filter(isPresent(value), where);
}

/** NULL only when both are NULL, as with `sum`. */
export function add(a: string, b: string): string {
  return `coalesce(${a} + ${b}, ${a}, ${b})`;
}

/** `array_agg` would join arrays into one array of more dimensions. */
export function refuseArrays({ name, type, valueType }: MeasureInput): void {
  if (!valueType?.type.endsWith("[]")) return;
  throw badJob(`the measure ${name} applies ${type} to an array`, "Wrap the column in to_jsonb().");
}

/** Whether equal values can be spelt in ways that cannot be made one. A set or a sketch would count each of them. */
export function folds({ valueType }: MeasureInput): boolean {
  return valueType?.canonical === null;
}

/** The value as a member of a set: equal values get one spelling, or for jsonb, one that `canonicalJson` makes one. */
export function member({ value, valueType }: MeasureInput): string {
  return (valueType?.type !== "jsonb" && valueType?.canonical?.(value)) || value;
}
