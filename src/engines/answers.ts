import type { NamedMeasure } from "../define/job.js";
import type { Level } from "../plan/level.js";
import type { Progress } from "../plan/progress.js";
import type { Calendar } from "../time/calendar.js";
import type { Span } from "../time/span.js";
import type { Probe, Row } from "./reader.js";

/** A dimension or a measure that a query can ask for. */
export interface Output {
  readonly name: string;
  /** How its text is read. A `sketch` has no value of its own, and is probed. */
  readonly kind: "number" | "boolean" | "json" | "instant" | "text" | "sketch";
  /** Unset for a dimension, and for a column of a `query`. */
  readonly measure?: NamedMeasure | undefined;
}

/** Some time, and the table that is read for it. A level's spans are whole buckets. */
export interface Part {
  readonly table: Level | "source";
  readonly spans: readonly Span[];
}

/** Measures for each bucket of `step`, and where their rows come from. No two parts overlap. */
export interface Selection {
  readonly step: Calendar;
  readonly measures: readonly string[];
  readonly parts: readonly Part[];
  /** Otherwise one part gives each bucket whole, and a level has exactly one row for each row of the answer. */
  readonly isMerged: boolean;
}

export interface Filter {
  readonly dimension: string;
  readonly values: readonly (string | null)[];
}

/** A planned query. Its names are those of `Output`s. */
export interface Question extends Selection {
  readonly groupBy: readonly string[];
  readonly where: readonly Filter[];
  /** By sketch: the values to ask it about. */
  readonly probes: ReadonlyMap<string, readonly string[]>;
  /** Keeps only the groups that have the most of this selection's one measure. */
  readonly top?: (Selection & { readonly limit: number }) | undefined;
  readonly limit: number;
}

/** What a query is planned from. */
export interface Look {
  readonly progress: Progress | undefined;
  readonly clock: number;
  /** The answers to the probes, none older than `progress`. */
  readonly found: readonly (number | undefined)[];
  /** Row-level security hides some of the levels' rows from this user. */
  readonly hidesRows: boolean;
}

/** How a rollup's tables answer queries. Nothing here takes the job's lock, or needs more than SELECT. */
export interface Answers {
  readonly dimensions: readonly Output[];
  readonly measures: readonly Output[];
  /** The source is in another database, so no statement can read both. */
  readonly isSourceElsewhere: boolean;
  /** The source's time is a date, so its rows cannot be told apart within a day. */
  readonly isSourceByDay: boolean;
  /** Whether a table gives this measure in a form that can be merged. */
  merges(table: Level | "source", measure: string): boolean;
  /** The name of the job's plain `count()`, if this level has one. */
  countIn(level: Level): string | undefined;
  look(probes: readonly Probe[], timeoutMs: number): Promise<Look>;
  /** For a job with `track`: spans that hold every row that has come since the last tick, which looked back to `since`. */
  newRows(since: number, timeoutMs: number): Promise<Span[]>;
  /** As `Reader.rowCounts`, of the source. */
  sourceRows(
    days: Calendar,
    spans: readonly Span[],
    isFiltered: boolean,
    timeoutMs: number,
  ): Promise<Map<number, number>>;
  /** Throws `SourceChanged` if a table that the job reads has been altered. */
  checkSource(): Promise<void>;
  /**
   * One SELECT. A row has its bucket's start in epoch milliseconds as `bucket_at`, its group's place in order as
   * `group_at`, each of `groupBy` as `k0`, `k1`…, and each measure as `m0`, `m1`…, or as `m0_0`, `m0_1`… for its probes.
   */
  statement(question: Question, isOrdered?: boolean): string;
  /** The rows in any order, and the job's progress as of their snapshot or later. */
  ask(question: Question, timeoutMs: number): Promise<{ rows: Row[]; progress: Progress | undefined }>;
  /** Set where one round trip can give the rows, and then a look. Its `progress` is the last one seen, or unset if that has changed. */
  askAndLook?(question: Question, probes: readonly Probe[], timeoutMs: number): Promise<{ rows: Row[]; look: Look }>;
}
