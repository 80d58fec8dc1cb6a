import type { NamedMeasure } from "../../define/job.js";
import type { BuiltIn, Merge } from "../../measures/measure.js";
import { intersect, type Span } from "../../time/span.js";
import type { Aggregate, ColumnInfo, ColumnType, MeasureInput } from "./dialect.js";
import type { BoundSource } from "./source.js";

/** Gives a column of the rows that a formula reads, by the name of its field. */
export type Columns = (name: string) => string;

/** The type of what a field is computed from. `name` is set for a column of the source. */
export type Input = ColumnType & { readonly name?: string };

/** What a built-in measure reads of each row. */
export interface Read {
  /** Its key in `Inputs.types`. */
  readonly key: string;
  readonly type: Input;
  /** It puts the rows in order, for `first` or `last`. */
  readonly isOrder: boolean;
}

/** A built-in measure as one of a job's measures uses it: it is that measure, or is nested in it. */
export interface Use {
  readonly builtIn: BuiltIn;
  readonly input: MeasureInput;
  readonly reads: readonly Read[];
  /** The value first. */
  readonly aggregates: readonly Aggregate[];
  /** The type of its value, once the database has been asked. */
  readonly type?: ColumnType | undefined;
  /** The name of the field that has a suffix. */
  readonly nameOf: (suffix: string) => string;
}

/** A target column other than time, and how to compute it. */
export interface Field extends ColumnInfo, Pick<Aggregate, "fromRows" | "fromPair"> {
  /** As in `Aggregate`, but these name columns in full, and not by suffix. */
  readonly fromBuckets?: ((column: Columns) => string) | undefined;
  readonly fromState?: ((column: Columns) => string) | undefined;
  /** Unset for a key, for a column of a `query`, and for shared state. */
  readonly measure?: NamedMeasure | undefined;
  /** For shared state: every measure that is merged from it. */
  readonly sharedBy?: readonly NamedMeasure[] | undefined;
  /** What it is the value or the state of. Unset for the value of a `sql` measure or a `ratio`. */
  readonly builtIn?: BuiltIn | undefined;
  /** Set for a measure's final value. */
  readonly uses?: readonly Use[] | undefined;
  /** How it merges, if it is state or a final value that is its own state. */
  readonly merge?: Merge | undefined;
  /** It is kept only for merging, and is not the measure's final value. */
  readonly isState?: boolean;
  /** The type of what it is made of, if that is not its own. */
  readonly input?: Input | undefined;
  /** For a field of a measure: all that its built-in measures read. */
  readonly reads?: readonly Read[];
  /** Its type at the source, when that is another database. */
  readonly origin?: ColumnType;
  /** The source sets no limit on its values, so an existing column's type is as good as this one. */
  readonly isGuess?: boolean;
}

/** The measures that a field is the value or the state of. */
export function measuresOf({ measure, sharedBy }: Field): readonly NamedMeasure[] {
  return sharedBy ?? (measure ? [measure] : []);
}

/** Whether the field is the value or the state of this measure. With no measure: whether it belongs to none. */
export function belongsTo(field: Field, measure: NamedMeasure | undefined): boolean {
  return field.sharedBy ? field.sharedBy.some((each) => each === measure) : field.measure === measure;
}

/** Whether its column may be added. A measure that already has values would be merged from state that lacks them. */
export function isAdded(field: Field, adding: readonly string[]): boolean {
  const names = measuresOf(field).map(({ name }) => name);
  return (names.length > 0 ? names : ["*"]).every((name) => adding.includes(name));
}

/** The time before which a field must be NULL, given that time for each late measure. State is whole where any of its measures is. */
export function cutoffOf(field: Field, cutoffs: Readonly<Record<string, number>> = {}): number | undefined {
  const names = measuresOf(field).map(({ name }) => name);
  if (names.length === 0 || !names.every((name) => Object.hasOwn(cutoffs, name))) return undefined;
  return Math.min(...names.map((name) => cutoffs[name] as number));
}

/** The buckets in which a field must be NULL, given those of each measure. */
export function blankSpansOf(field: Field, blank: Readonly<Record<string, readonly Span[]>> = {}): readonly Span[] {
  const [first = [], ...others] = measuresOf(field).map(
    ({ name }) => (Object.hasOwn(blank, name) && blank[name]) || [],
  );
  return others.reduce(intersect, first);
}

export interface Fields {
  readonly keys: readonly Field[];
  readonly values: readonly Field[];
}

/** A table needs a key, so one with neither time nor dimensions gets this column, which always holds 1. */
export const SINGLETON: Field = { name: "singleton", type: "int", family: "integer", nullable: false, fromRows: "1" };

/** The types that these expressions have over the source's rows, with its joins and filter. */
export async function typesOf(
  source: BoundSource,
  expressions: readonly string[],
  tail = "",
  storedOnly: readonly string[] = [],
): Promise<ColumnInfo[]> {
  if (expressions.length === 0) return [];
  const list = expressions.map((expression, index) => `${expression} AS c${index}`).join(", ");
  const where = source.where ? ` WHERE ${source.where}` : "";
  const stored = expressions.flatMap((expression, index) => (storedOnly.includes(expression) ? `c${index}` : []));
  return source.catalog.describe(`SELECT ${list} FROM ${source.from}${where}${tail}`, source.zone, (name) =>
    stored.includes(name),
  );
}

/** A Doris bitmap that the job's own SQL gives. It is stored and compared, but has no text and cannot be NULL. */
export function isOwnBitmap({ type, builtIn }: Field): boolean {
  return type === "BITMAP" && !builtIn;
}
