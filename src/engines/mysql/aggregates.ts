import { badJob } from "../../errors.js";
import { type Builders, columnsOf, filtered, NUMBERS, wrongInput } from "../sql/aggregates.js";
import type { Aggregate, MeasureInput } from "../sql/dialect.js";

function sumOf(measure: MeasureInput, input: string): string {
  if (!NUMBERS.includes(measure.valueType?.family ?? "other")) throw wrongInput(measure, "Give it a number.");
  return `sum(${input})`;
}

function unsupported({ name, type }: MeasureInput): never {
  throw badJob(
    `the measure ${name} is ${type}(), which MySQL cannot compute`,
    "Copy the rows with defineSync, and roll up the copy.",
  );
}

/** Buckets are merged at the target, so only `fromRows` is needed. */
const BUILDERS: Builders<string> = {
  count: (_, input) => ({ value: { fromRows: `count(${input})` } }),
  sum: (measure, input) => ({ value: { fromRows: sumOf(measure, input) } }),
  min: (_, input) => ({ value: { fromRows: `min(${input})` } }),
  max: (_, input) => ({ value: { fromRows: `max(${input})` } }),
  avg: (measure, input) => ({
    // A decimal quotient would keep only four more digits than its input.
    value: { fromRows: `${sumOf(measure, input)} * 1e0 / nullif(count(${input}), 0)` },
    state: { __sum: { fromRows: sumOf(measure, input) }, __count: { fromRows: `count(${input})` } },
  }),
  last: unsupported,
  countDistinct: (_, input) => ({ value: { fromRows: `count(DISTINCT ${input})` } }),
  approxCountDistinct: (measure, input) => BUILDERS.countDistinct(measure, input),
  quantile: unsupported,
  topK: unsupported,
};

export function aggregates(measure: MeasureInput, verbatim: (expression: string) => string): Aggregate[] {
  const value = measure.valueType?.family === "text" ? verbatim(measure.value) : measure.value;
  return columnsOf(BUILDERS[measure.type](measure, filtered({ ...measure, value })));
}
