import { badJob } from "../../errors.js";
import type { BuiltInMeasures, MeasureType } from "../../measures/measure.js";
import type { Aggregate, Family, MeasureInput } from "./dialect.js";

/** How to compute one column of a measure. */
export type Formula = Omit<Aggregate, "suffix">;

export type MergingFormula = Formula & Required<Pick<Formula, "fromBuckets">>;

/** One engine's SQL for a measure. `state` may have only the suffixes that the measure's own file declares. */
export interface MeasureSql<Type extends MeasureType> {
  readonly value: Formula;
  readonly state?: { readonly [Suffix in Exclude<keyof BuiltInMeasures[Type]["state"], "">]?: Formula };
}

/** An engine has one entry for each measure. An entry throws if the engine cannot compute that measure. */
export type Builders<Context = never> = {
  readonly [Type in MeasureType]: (
    measure: MeasureInput,
    ...context: [Context] extends [never] ? [] : [Context]
  ) => MeasureSql<Type>;
};

/** A measure's columns in their stored order: the final value, then the state. */
export function columnsOf({ value, state }: { value: Formula; state?: Record<string, Formula> }): Aggregate[] {
  return Object.entries({ "": value, ...state }).map(([suffix, formula]) => ({ ...formula, suffix }));
}

/** A final value that is a function of state alone, whether that state comes from rows or from finer buckets. */
export function finalValue(compute: (...state: string[]) => string, ...state: MergingFormula[]): MergingFormula {
  return {
    fromRows: compute(...state.map(({ fromRows }) => fromRows)),
    fromBuckets: (of) => compute(...state.map(({ fromBuckets }) => fromBuckets(of))),
  };
}

/** For a database with no FILTER clause. Its aggregates skip the NULL that other rows give. */
export function filtered({ value, where }: Pick<MeasureInput, "value" | "where">): string {
  return where ? `CASE WHEN ${where} THEN ${value === "*" ? "1" : value} END` : value;
}

/** The condition of each bin of a `histogram`. */
export function binsOf({ value, bounds = [] }: MeasureInput): string[] {
  return [undefined, ...bounds].map((low, index) =>
    [low !== undefined && `${value} >= ${low}`, index < bounds.length && `${value} < ${bounds[index]}`]
      .filter(Boolean)
      .join(" AND "),
  );
}

/** A JSON array as text, spelt as PostgreSQL spells one, for a database whose `concat` takes numbers. */
export function jsonList(items: readonly string[]): string {
  return `concat('[', ${items.join(", ', ', ")}, ']')`;
}

/** The JSON text of a `histogram`, for a database with no FILTER clause. */
export function histogramText(measure: MeasureInput, text: (count: string) => string): string {
  const input = { ...measure, value: filtered(measure) };
  return jsonList(binsOf(input).map((bin) => text(`count(CASE WHEN ${bin} THEN 1 END)`)));
}

export function needNumber(measure: MeasureInput): void {
  if (!NUMBERS.includes(measure.valueType?.family ?? "other")) throw wrongInput(measure, "Give it a number.");
}

export const NUMBERS: readonly Family[] = ["integer", "decimal", "float"];

export function wrongInput({ name, type, valueType }: MeasureInput, hint: string): Error {
  return badJob(`the measure ${name} applies ${type} to ${valueType?.type}`, hint);
}
