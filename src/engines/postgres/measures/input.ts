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

export function whereNotNull({ value, where }: MeasureInput): string {
  return filter(`${value} IS NOT NULL`, where);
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

/** Whether the collation treats different texts as equal. A set or a sketch would count each of them. */
export function folds({ valueType }: MeasureInput): boolean {
  return valueType?.collation?.folds === true;
}

/** The value as a member of a set: equal `citext` values get one spelling. */
export function member({ value, valueType }: MeasureInput): string {
  return valueType?.type === "citext" ? `lower(${value}::text)` : value;
}
