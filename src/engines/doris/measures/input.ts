import { NUMBERS, wrongInput } from "../../sql/aggregates.js";
import type { ColumnType, Family, MeasureInput } from "../../sql/dialect.js";

export const SCALARS: readonly Family[] = [...NUMBERS, "text", "wall", "date"];

/** The input's type. Throws unless its family is `allowed`. */
export function inputType(measure: MeasureInput, allowed: readonly Family[]): ColumnType {
  const { valueType } = measure;
  if (valueType && allowed.includes(valueType.family)) return { type: valueType.type, family: valueType.family };
  throw wrongInput(measure, allowed === NUMBERS ? "Give it a number." : "Give it a number, text or a time.");
}

export function text(value: string): string {
  return `CAST(${value} AS STRING)`;
}
