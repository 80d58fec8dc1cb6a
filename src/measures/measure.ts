import type { Column, Sql } from "../define/sql.js";

/** The traits of each measure, by type. Each measure's file adds its own, so the compiler names a table that lacks it. */
export interface BuiltInMeasures {}

export type MeasureType = keyof BuiltInMeasures;

export interface MeasureOptions {
  /** Only rows for which this holds feed the measure. */
  readonly where?: Sql;
}

/** Build one with `count`, `sum` or another measure function. */
export interface Measure {
  readonly type: MeasureType;
  readonly column?: Column | undefined;
  /** The `q` of `quantile`, or the `k` of `topK`. */
  readonly parameter?: number | undefined;
  readonly options?: MeasureOptions | undefined;
}

/**
 * How one column of state is merged over buckets. A `count` and a `sum` are added, but only a sum can lose digits.
 * `latest` takes the value with the greatest `__at`, `union` joins sets or their sketches, and `digest` joins t-digests.
 */
export type Merge = "count" | "sum" | "min" | "max" | "latest" | "union" | "digest";

/** What is true of a measure on every engine. Its SQL is in each engine's `aggregates.ts`. */
export interface MeasureTraits {
  /**
   * What it may store for merging: each column's suffix, and how that column merges. The suffix "" means that the final
   * value is itself state. With no state, the measure never merges. The suffixes are a stored format.
   */
  readonly state: Readonly<Record<string, Merge>>;
  /** What its final value is. `input` is one of the input's own values, unchanged. A `fraction` may be rounded. */
  readonly final: "count" | "sum" | "input" | "fraction" | "json" | "unknown";
  /** It sorts or adds its input, so `Dialect.groupable` must not change that input's type. */
  readonly needsRawInput?: boolean;
  /** SQL has an aggregate of the same name and meaning, so `import` turns a call of that into this measure. */
  readonly isSqlAggregate?: boolean;
  readonly needsTime?: boolean;
  readonly columnIsOptional?: boolean;
  /** A rolling view may give it state that it would not store otherwise. This is part of its stored signature. */
  readonly viewAddsState?: boolean;
  /** Set when a queue refuses it: what to use instead. */
  readonly queueAlternative?: string;
  /** Says what is wrong with `Measure.parameter`, if anything. */
  readonly parameterFault?: (parameter: number | undefined) => string | undefined;
}
