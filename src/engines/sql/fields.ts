import type { Job, NamedMeasure, Shape } from "../../define/job.js";
import type { Column } from "../../define/sql.js";
import { badJob, hasCode } from "../../errors.js";
import type { Merge } from "../../measures/measure.js";
import { traitsOf } from "../../measures/traits.js";
import type { Aggregate, ColumnInfo, ColumnType } from "./dialect.js";
import { render } from "./render.js";
import type { BoundSource } from "./source.js";

/** A target column other than time, and how to compute it. */
export interface Field extends ColumnInfo, Pick<Aggregate, "fromRows" | "fromBuckets" | "fromPair"> {
  /** Unset for a key, and for a column of a `query`. */
  readonly measure?: NamedMeasure;
  /** How it merges, if it is state or a final value that is its own state. */
  readonly merge?: Merge | undefined;
  /** It is kept only for merging, and is not the measure's final value. */
  readonly isState?: boolean;
  /** Its type at the source, when that is another database. */
  readonly origin?: ColumnType;
  /** The source sets no limit on its values, so an existing column's type is as good as this one. */
  readonly isGuess?: boolean;
}

export interface Fields {
  readonly keys: readonly Field[];
  readonly values: readonly Field[];
}

/** A table needs a key, so one with neither time nor dimensions gets this column, which always holds 1. */
export const SINGLETON: Field = { name: "singleton", type: "int", family: "integer", nullable: false, fromRows: "1" };

/** The types that these expressions have over the source's rows, with its joins and filter. */
export async function typesOf(source: BoundSource, expressions: readonly string[], tail = ""): Promise<ColumnInfo[]> {
  if (expressions.length === 0) return [];
  const list = expressions.map((expression, index) => `${expression} AS c${index}`).join(", ");
  const where = source.where ? ` WHERE ${source.where}` : "";
  return source.catalog.describe(`SELECT ${list} FROM ${source.from}${where}${tail}`, source.zone);
}

/** Works out the columns of a job that has dimensions and measures. */
export async function measuredFields(
  job: Job,
  { dimensions, measures }: Extract<Shape, { type: "measures" }>,
  source: BoundSource,
): Promise<Fields> {
  const keys = dimensions.map(({ name, column }) => {
    const { sql, info } = resolveGroupable(source, column);
    const named = name ?? info?.name ?? (column as string).replace(/^.*\./, "");
    // An outer join can make any column NULL.
    return { name: named, fromRows: sql, nullable: job.source.join !== undefined || (info?.nullable ?? true) };
  });
  const aggregates = await aggregatesOf(job, measures, source);
  const asked = aggregates.filter(({ stored }) => !stored);
  const groupBy = keys.length > 0 ? ` GROUP BY ${keys.map((_, index) => index + 1).join(", ")}` : "";
  // The count makes the database refuse a `sql` measure that is no aggregate, even with no dimensions.
  const describeGrouped = (parts: readonly { fromRows: string }[]): Promise<ColumnInfo[]> =>
    typesOf(source, [...[...keys, ...parts].map(({ fromRows }) => fromRows), "count(*)"], groupBy);
  const types = await describeGrouped(asked).catch(async (error: unknown) => {
    if (!hasCode(error, "BAD_JOB")) throw error;
    // The database does not say which part it refused, so each is tried alone.
    await typesOf(source, ["count(*)"]);
    for (const key of keys) await blame(`the dimension ${key.name}`, typesOf(source, [key.fromRows], " GROUP BY 1"));
    for (const part of asked) await blame(`the measure ${part.measure.name}`, describeGrouped([part]));
    throw error;
  });
  return {
    keys: keys.map((key, index) => ({ ...(types[index] as ColumnInfo), ...key })),
    values: aggregates.map((aggregate) => {
      const { suffix, stored, ...field } = aggregate;
      const { type, family, collation } = stored ?? (types[keys.length + asked.indexOf(aggregate)] as ColumnInfo);
      return {
        ...field,
        name: field.measure.name + suffix,
        type,
        family,
        collation,
        nullable: true,
        merge: traitsOf(field.measure).state[suffix],
        isState: suffix !== "",
      };
    }),
  };
}

function resolveGroupable(source: BoundSource, column: Column): ReturnType<BoundSource["resolve"]> {
  const { sql, info } = source.resolve(column);
  return { sql: (info && source.dialect.groupable?.(sql, info)) ?? sql, info };
}

function inputOf(source: BoundSource, measure: NamedMeasure): string {
  const { column } = measure;
  if (!column) return "*";
  return (traitsOf(measure).needsRawInput ? source.resolve(column) : resolveGroupable(source, column)).sql;
}

/** Puts the name of the dimension or measure in front of the database's refusal. */
async function blame(part: string, attempt: Promise<unknown>): Promise<void> {
  await attempt.catch((error: unknown) => {
    throw hasCode(error, "BAD_JOB") ? badJob(`${part}: ${error.privateMessage}`, error.hint ?? "") : error;
  });
}

async function aggregatesOf(
  job: Job,
  measures: readonly NamedMeasure[],
  source: BoundSource,
): Promise<(Aggregate & { measure: NamedMeasure })[]> {
  const { dialect, zone, time } = source;
  const inputs = measures.map((measure) => ({ measure, sql: inputOf(source, measure) }));
  const typed = inputs.filter(({ measure }) => measure.column && measure.type !== "sql");
  const types = await typesOf(
    source,
    typed.map(({ sql }) => sql),
  );
  return inputs.flatMap((input) => {
    const { measure, sql: value } = input;
    if (measure.type === "sql") return [{ suffix: "", fromRows: value, measure }];
    const where = measure.where && `(${render(dialect, zone, measure.where)})`;
    const valueType = types[typed.indexOf(input)];
    const mustMerge = job.rollingViews.length > 0;
    return dialect
      .aggregates({ ...measure, type: measure.type, value, valueType, where, time, mustMerge })
      .map((aggregate) => ({ ...aggregate, measure }));
  });
}
