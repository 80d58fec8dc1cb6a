import type { Column, Sql, Typed } from "../define/sql.js";

/** The traits of each measure, by type. Each measure's file adds its own, so the compiler names a table that lacks it. */
export interface BuiltInMeasures {}

export type MeasureType = keyof BuiltInMeasures;

export interface MeasureOptions {
  /** Only rows for which this holds feed the measure. */
  readonly where?: Sql;
}

export interface OrderOptions extends MeasureOptions {
  /** What puts the rows in order. Rows where it is NULL are left out. Default: the event time. */
  readonly by?: Column;
}

/** What `min`, `max`, `first` and `last` give, unless they are told: `max<number>("price")`. */
export type Scalar = number | string | boolean;

/** Build one with `count`, `sum` or another measure function. `Result` is the type of its value in JavaScript. */
export interface Measure<Result = unknown> extends Typed<Result> {
  readonly type: MeasureType | "ratio";
  readonly column?: Column | undefined;
  /** The `q` of a quantile, or the `k` of `topK`. */
  readonly parameter?: number | undefined;
  /** Those of a `histogram`. */
  readonly bounds?: readonly number[] | undefined;
  readonly options?: (OrderOptions & { readonly capacity?: number }) | undefined;
}

/** A measure other than `ratio` and `sql`, once it has been checked. */
export interface BuiltIn extends Pick<Measure, "column" | "parameter" | "bounds"> {
  readonly type: MeasureType;
  readonly where?: Sql | undefined;
  readonly by?: Column | undefined;
  readonly capacity?: number | undefined;
}

/**
 * How one column of state is merged over buckets. A `count` and a `sum` are added, but only a sum can lose digits.
 * `pick` takes the value of the first or last row, `union` joins sets or their sketches, and `digest` joins t-digests.
 * `sparse` joins lists of keys, each with a count or some bits.
 */
export type Merge = "count" | "sum" | "min" | "max" | "pick" | "union" | "digest" | "sparse";

/** What is true of a measure on every engine. Each engine's `aggregates.ts` lists its SQL. */
export interface MeasureTraits {
  /**
   * What it may store for merging: each column's suffix, and how that column merges. The suffix "" means that the final
   * value is itself state. With no state, the measure never merges. The suffixes are a stored format.
   */
  readonly state: Readonly<Record<string, Merge>>;
  /** Measures with the same `sharedAs` and the same input store their state once, in columns named after that input. */
  readonly sharedAs?: string;
  /**
   * What its final value is. `input` is one of the input's own values, unchanged. A `fraction` may be rounded. A `sketch`
   * is probed for a value, which only the kind of database that made it can do.
   */
  readonly final: "count" | "sum" | "input" | "fraction" | "json" | "sketch" | "unknown";
  /** It sorts or adds its input, so `Dialect.groupable` must not change that input's type. */
  readonly needsRawInput?: boolean;
  /** SQL has an aggregate of the same name and meaning, so `import` turns a call of that into this measure. */
  readonly isSqlAggregate?: boolean;
  /** It takes the option `by`, and needs the event time without it. */
  readonly isOrdered?: boolean;
  /** Its state has several forms, and a target keeps the one that it was made with. */
  readonly hasForms?: boolean;
  readonly columnIsOptional?: boolean;
  /** A rolling view may give it state that it would not store otherwise. This is part of its stored signature. */
  readonly viewAddsState?: boolean;
  /** Set when a queue refuses it: what to use instead. */
  readonly queueAlternative?: string;
  /** Says what is wrong with its arguments, if anything. */
  readonly fault?: (measure: BuiltIn) => string | undefined;
}
