import type { TableName } from "../../define/job.js";
import type { Literal } from "../../define/sql.js";
import type { BuiltIn } from "../../measures/measure.js";
import type { Replay } from "../../plan/standby.js";
import type { Axis } from "../../time/axis.js";
import type { Stride } from "../../time/stride.js";
import type { Zone } from "../../time/zone.js";

export type Family = "integer" | "decimal" | "float" | "text" | "instant" | "wall" | "date" | "other";

export interface ColumnType {
  /** As DDL spells it. */
  readonly type: string;
  readonly family: Family;
  /** For text that is not compared by the database's default rules. `folds` says that different texts can be equal. */
  readonly collation?: { readonly sql: string; readonly folds: boolean } | undefined;
  /** For a described type whose equal values can be spelt differently: gives them one spelling. Null if nothing can. */
  readonly canonical?: ((value: string) => string) | null | undefined;
}

/** The digits that a number's type keeps after the point. */
export function scaleOf({ type, family }: ColumnType): number {
  return family === "integer" ? 0 : Number(/,\s*(-?\d+)\)$/.exec(type)?.[1] ?? Infinity);
}

export interface ColumnInfo extends ColumnType {
  readonly name: string;
  readonly nullable: boolean;
}

export interface TableInfo {
  /** As the catalog spells it, always with its schema. */
  readonly name: TableName;
  readonly columns: readonly ColumnInfo[];
  /** The sets of columns in which its database lets no two rows be the same. */
  readonly enforcedKeys?: readonly (readonly string[])[];
  /** The first column of each index. `isOrdered`: it is a btree of all the rows. */
  readonly indexed?: readonly { readonly column: string; readonly isOrdered: boolean }[];
  /** For a foreign table: the clause that ends a subquery of it, so that no sorting or grouping is pushed down. */
  readonly fence?: string | undefined;
  /** Its rows come from a server that compares by other rules, so even the job's filter stays outside the `fence`. */
  readonly hasOwnRules?: boolean;
}

/** What a job reads, for a database that may hand a part of that work to another server. */
export interface ForeignReads {
  /** The source, and the names in the job's SQL, some of which may be no table. */
  readonly tables: readonly TableName[];
  /** The job's zone. */
  readonly zone: Zone;
  /** That is also the zone of the source's zoneless values. */
  readonly isInSourceZone: boolean;
  selects(): string[];
}

/** What a database knows about its tables. `Table` carries whatever else the engine needs to judge a target. */
export interface Catalog<Table extends TableInfo> {
  /** Catalogs with the same `place` hold the same tables, whichever user each was opened as. */
  readonly place?: string | undefined;
  /** Whether a table's name may start with a catalog. */
  readonly hasCatalogs?: boolean;
  /** The zone of a zoneless column, unless the job says otherwise. */
  zone(): Promise<string>;
  /** Where an unqualified table would be created. */
  defaultSchema(): Promise<string>;
  /** Takes a name that differs only by letter case, if it is the only such one. */
  table(name: TableName): Promise<Table | undefined>;
  /** For a table that was not found, the statement that would let this user see it, if that is the cause. */
  missingGrant?(name: TableName): Promise<string | undefined>;
  /**
   * The columns of a SELECT, without running it, in types that hold its values whole. An engine may refuse a type that
   * it can only store, except in a column that `isStoredOnly`.
   */
  describe(select: string, zone: Zone, isStoredOnly?: (column: string) => boolean): Promise<ColumnInfo[]>;
  /** Some of `lookups` may name no table. */
  watch(source: Table, lookups: readonly TableName[]): Promise<Watch>;
  /** Throws if a foreign table would give other results than a local one. Unset if there is no such table. */
  readonly checkForeignReads?: ((reads: ForeignReads) => Promise<void>) | undefined;
}

/** Notices that the tables which a job reads are no longer as they were when it was bound. */
export interface Watch {
  /** As `Inputs.policies`. */
  readonly policies: Readonly<Record<string, string>>;
  /** Throws a `BAD_JOB`, after which the job is bound again. It costs a round trip or more. */
  check(): Promise<void>;
  /** The same for `policies`, where `check` does not cover them. */
  readonly checkPolicies?: () => Promise<void>;
  /** Gives a row in the same case that `check` throws, and can be sent along with another statement. */
  readonly select?: string;
  /** The tables as they were, where there is no `select`. */
  readonly tables?: readonly TableInfo[];
  /** Set on a standby. */
  readonly replay?: (() => Promise<Replay>) | undefined;
}

/** One target column of a measure: its value, or state that merging needs. */
export interface Aggregate {
  /** Empty for the value, and otherwise what follows the measure's name, such as `__sum`. */
  readonly suffix: string;
  readonly fromRows: string;
  /** The same from finer buckets, given a way to name their columns by suffix. Unset when it cannot be merged. */
  readonly fromBuckets?: (column: (suffix: string) => string) => string;
  /** The same from this column of just two rows, if that needs no aggregate. An upsert then needs no subquery. */
  readonly fromPair?: ((a: string, b: string) => string) | undefined;
  /** A value from the state in its own row. It is set where that state is too costly to compute a second time. */
  readonly fromState?: ((column: (suffix: string) => string) => string) | undefined;
  /** A better `fromRows` for a value whose state is not stored. */
  readonly withoutState?: string | undefined;
  /** Set when the database cannot be asked, or would answer with too narrow a type. */
  readonly stored?: ColumnType;
}

/** A measure with its parts as SQL. */
export interface MeasureInput extends Pick<BuiltIn, "type" | "parameter" | "bounds" | "capacity"> {
  /** For messages. A nested measure has the name of the one that it is in. */
  readonly name: string;
  readonly isNested: boolean;
  /** `*` for a count of rows. */
  readonly value: string;
  /** Unset for a count of rows. */
  readonly valueType: ColumnType | undefined;
  readonly where: string | undefined;
  /** What orders the rows for `first` and `last`: the option `by`, or else the source's time column. */
  readonly order: (ColumnType & { readonly sql: string; readonly suffix: "__at" | "__by" }) | undefined;
  /** For a measure that `hasForms`, the suffixes of the columns that its target has. "" is left out if it may gain more. */
  readonly held: readonly string[];
  /** A rolling view will merge it, which is worth more state than a level would keep. */
  readonly mustMerge: boolean;
}

/** A column of the relations that `pairs` joins. */
export interface PairedColumn extends ColumnType {
  readonly alias: string;
  readonly nullable: boolean;
  /** Its last digits may depend on the order of rows, so a difference there is none. */
  readonly inexact?: boolean;
  /** More than its last digits may, as when it comes from subtracting large floats. */
  readonly isNoisy?: boolean;
  /** It is a copy, so even equal values differ if they are spelt differently. */
  readonly verbatim?: boolean;
}

/** How a database spells the SQL that reads a source. */
export interface SourceDialect {
  /** Sticky. Matches one string, quoted name or comment, whole. A line comment stops before its newline. */
  readonly opaque: RegExp;
  /** Sticky. Matches where one of those starts, so that an unclosed one is noticed. */
  readonly opaqueStart: RegExp;
  /** The longest column or table name, in bytes. */
  readonly maxNameBytes: number;
  /** Its planner may drop constant keys, which would turn the one bucket of an empty span into a row of zeros. */
  readonly mayMakeEmptyGroup?: boolean;
  id(name: string): string;
  /** A date is written for a session in `zone`. */
  literal(value: Literal, zone: Zone): string;
  /** A value in a form that equals no other, whatever its type or collation folds together. */
  readonly verbatim?: (expression: string) => string;
  /** A value of no `Family` as text that can be sorted, or undefined if it has no such form. Default: `verbatim`. */
  readonly sortable?: (expression: string, type: ColumnType) => string | undefined;
  /** The constant that a column on this axis holds at a position. */
  constant(axis: Axis, position: number): string;
  /** A value on this axis as its position, in whole milliseconds, rounded down. */
  position(axis: Axis, expression: string): string;
  /** The label of the bucket that holds `column`, for a stride of several buckets. */
  bucket(column: string, stride: Stride & { readonly step: number }, input: Axis, output: Axis): string;
  /** A column as it is grouped and counted, if that differs from how it is stored. */
  readonly groupable?: (expression: string, type: ColumnType) => string;
  /** The target's time column: like the source's, a date, or whatever holds an epoch source's buckets. */
  timeColumn(axis: Axis): ColumnType & { readonly axis: Axis };
  /** The value first. Throws for a column of a type that the measure cannot take. */
  aggregates(measure: MeasureInput): Aggregate[];
  /** It has several forms of state for one measure, and picks one by `MeasureInput.held`. */
  readonly hasStateForms?: boolean;
  /** A value in a type whose sum cannot wrap around. Undefined if it has such a type already. */
  readonly wideInteger?: (expression: string, type: ColumnType) => string | undefined;
  /** A number as a float of 64 bits. */
  float(expression: string): string;
  /** For a database where merging widens a type: gives a merged value the type that it has when it comes from rows. */
  readonly narrowed?: (expression: string, to: ColumnType) => string;
}

/** What a database that holds targets must spell too. */
export interface Dialect extends SourceDialect {
  /** A set-up can change the type of a value column, and have that take effect at once. */
  readonly altersTypes?: boolean;
  /** Converts to a column's type for comparing. It must not shorten a value, or turn it to NULL, in silence. */
  cast(expression: string, to: ColumnType): string;
  /** A stored time, some whole seconds earlier. */
  earlier(axis: Axis, expression: string, seconds: number): string;
  /** An array of a table's distinct times that meet `where`, found by one step through its index for each. */
  readonly distinctTimes?: ((table: string, column: string, where: string) => string) | undefined;
  /** For a database that has LATERAL. A SELECT of a table's distinct times as `t`, newest first. */
  readonly lateralTimes?: ((table: string, column: string) => string) | undefined;
  /**
   * For a database that joins quickly only on equality. Gives a FROM clause's tables: each distinct time of `table` as
   * `ends.t`, joined to its rows, as `finer`, that are 0, 1 … `count` - 1 steps earlier.
   */
  readonly windowJoin?: (table: string, column: string, stepSeconds: number, count: number) => string;
  /**
   * Lines up two SELECTs that have the aliases of `keys` and `values`. Gives a row per key, NULLs being equal, with
   * the keys; `e_<alias>` and `s_<alias>` for each value; and `in_expected`, `in_stored` and `differs`, each 0 or 1.
   */
  pairs(expected: string, stored: string, keys: readonly PairedColumn[], values: readonly PairedColumn[]): string;
}

export function quoteTable(dialect: Pick<Dialect, "id">, { catalog, schema, name }: TableName): string {
  return [catalog, schema, name].flatMap((part) => (part === undefined ? [] : [dialect.id(part)])).join(".");
}

/** A dialect with no `verbatim` already compares values exactly. */
export function verbatim(dialect: SourceDialect, expression: string): string {
  return dialect.verbatim?.(expression) ?? expression;
}
