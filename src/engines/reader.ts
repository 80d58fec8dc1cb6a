import type { BucketComparison } from "../plan/guard.js";
import type { Level } from "../plan/level.js";
import type { Partition } from "../plan/open.js";
import type { Calendar } from "../time/calendar.js";
import type { Span } from "../time/span.js";

export type { BucketComparison };

/** Values travel as text, so that no digit or microsecond is lost. */
export type Row = Record<string, string | null>;

/** By dimension: some of its values. A dimension that is left out may have any value. */
export type KeyValues = Readonly<Record<string, readonly (string | null)[]>>;

/** Part of a level's rows. */
export interface Slice {
  readonly level: Level;
  /** Sorted, disjoint, and aligned with the level's buckets. Only the last may end early, inside the current bucket. */
  readonly spans: readonly Span[];
  /** Only rows with these values in these key columns. */
  readonly keys?: Readonly<Row> | undefined;
  /** For a level that reads another: the keys that changed there. Rows with other keys need not be recomputed. */
  readonly among?: KeyValues;
  /** A replace should give `Replaced.keys`, if the engine can. */
  readonly listsKeys?: boolean;
  /** By measure: it is NULL in buckets that start before this time. */
  readonly blankBefore?: Readonly<Record<string, number>>;
  /** By measure: it is NULL in these buckets too. */
  readonly blankAt?: Readonly<Record<string, readonly Span[]>>;
  /** Its rows come from the level's `origin`, and not from its input. */
  readonly isCarried?: boolean;
  /** For `erase`: its rows are merged from this level, and not from its input. */
  readonly via?: Level | undefined;
  /** For `erase`: rows with these values are left out, of the level and of the level that it is merged from. */
  readonly without?: Readonly<Row> | undefined;
  /** A tick writes it, so the same work may come again at every tick. */
  readonly isTick?: boolean;
  /** The target was just seen to hold nothing here. */
  readonly isVacant?: boolean;
  /**
   * It needs no uncommitted write of this turn, so the engine may split it across connections. For a replace, an
   * earlier turn must have saved the spans as owed. Each bucket is still written atomically.
   */
  readonly isHistory?: boolean;
  /** A comparison gives every bucket that has rows, and not only those that differ. */
  readonly listsAll?: boolean;
  /** For `Reader.totals`: the level's input is read as if this slice of it had been replaced. */
  readonly assumed?: Slice | undefined;
}

export interface Totals {
  readonly rows: number;
  /** The sum of the job's plain `count()`, if it has one. */
  readonly count?: number | undefined;
}

export interface Difference {
  readonly key: Row;
  readonly stored: Row | null;
  readonly expected: Row | null;
}

/** Asks for the first or last time in a target, or among all the source's rows whatever the job's filter. */
export type Probe = readonly [table: Level | "source", end: "first" | "last", within: Span];

/** What can be asked of a job's tables. All bounds reach the database as constants on the bare column. */
export interface Reader {
  /** Answers the probes in order, in one round trip where the tables allow it. Undefined means no row. */
  bounds(probes: readonly Probe[]): Promise<(number | undefined)[]>;
  /** The time of the source's row that has `count` newer ones in this span, if any. Set where an index can find it. */
  readonly rowFromEnd?: (span: Span, count: number) => Promise<number | undefined>;
  /** Compares as `Turn.replace` does, but writes nothing. Gives the buckets that differ, in order. */
  compare(slice: Slice): Promise<{ compared: number; buckets: BucketComparison[] }>;
  differences(slice: Slice, limit: number): Promise<Difference[]>;
  /** What a slice holds, or what it would hold after a replace. */
  totals(slice: Slice, side: "stored" | "expected"): Promise<Totals>;
  /** How many of the source's rows pass the job's filter, and have no usable time or one at or after `future`. */
  uncounted(future: number): Promise<number>;
  /**
   * The rows in each of a calendar's buckets that has any. In a table that has a plain `count()`, it adds that up. In
   * the source it counts all rows, or with `isFiltered` those that the job's `dedupe`, join and filter give.
   */
  rowCounts(
    table: Level | "source",
    calendar: Calendar,
    spans: readonly Span[],
    isFiltered?: boolean,
  ): Promise<Map<number, number>>;
  /** Whether two of the slice's expected rows have the same key. */
  repeatsKey(slice: Slice): Promise<boolean>;
  /** For a job tracked by arrival: spans that hold every row that arrived at or after `since`. */
  arrivals(since: number): Promise<Span[]>;
  /** Empty where the engine cannot tell what has changed. */
  partitions(): Promise<Partition[]>;
}

/** An integer time column with no value after this has most likely been read in the wrong unit. */
export const EARLIEST_USUAL_TIME: number = Date.UTC(1980, 0);

/** Each looks at the source's rows, outside a turn, and throws if the job seems to misread their times. */
export interface TimeChecks {
  /** Reads nothing once it has seen a row. */
  unit(): Promise<void>;
  /** For a zoneless column whose zone the job leaves to the database. */
  zone(): Promise<void>;
}
