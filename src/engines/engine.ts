import type { JobDefinition } from "../define/definition.js";
import type { Job, TableName } from "../define/job.js";
import type { QueueJob } from "../define/queue-job.js";
import type { Widening } from "../plan/inputs.js";
import type { BoundJob, Level } from "../plan/level.js";
import type { FormerLevel, Progress } from "../plan/progress.js";
import type { Replay } from "../plan/standby.js";
import type { Span } from "../time/span.js";
import type { Answers } from "./answers.js";
import type { Erasure } from "./erasure.js";
import type { Checked, Verdict } from "./findings.js";
import type { Adoption, Claiming, Owners } from "./ownership.js";
import type { QueueOptions, QueueTables } from "./queue.js";
import type { KeyValues, Probe, Reader, Row, Slice, TimeChecks } from "./reader.js";
import type { Removal } from "./removal.js";
import type { SourceOf } from "./source.js";
import type { BoundTables } from "./sql/layout.js";
import type { Param, QueryResult } from "./statement.js";

export type * from "./reader.js";
export type { QueryResult };

/** What `doctor --deep` gives an engine, so that it can try things on scratch tables. */
export interface Trial {
  /** Does all that is due for a job, re-runs its last day, and throws unless it then verifies. */
  rollUp(target: Target, job: JobDefinition): Promise<void>;
  shouldStop(): boolean;
}

export interface Examinable {
  /** The doctor's checks. They write nothing unless `trial` is given. */
  examine?(trial?: Trial): Promise<Checked[]>;
}

export type Source = SourceOf<BoundTables>;

/**
 * One database. Every failure is a `TidemarkError`, whose code says whether to retry, split or stop, and whose
 * message never holds a password.
 */
export interface Database extends Examinable {
  /** The database's clock. */
  now(): Promise<number>;
  /** Runs one statement of the user's. */
  sql(text: string, params?: readonly Param[]): Promise<QueryResult>;
  /** This database as the source of jobs whose targets are in another. */
  source(): Promise<Source>;
  /** Unset for a database that is only ever read. */
  readonly target?: Target;
  /** A turn may keep everything else in this database waiting. */
  readonly hasOneConnection?: boolean;
  close(): Promise<void>;
}

/** A database as the home of jobs' targets, progress and locks. */
export interface Target {
  /** The database's clock. */
  now(): Promise<number>;
  readonly state: StateStore;
  /** Whether this user could create the table of progress. Undefined once that exists, and for a user that only reads. */
  checkStateCreation(): Promise<Verdict | undefined>;
  readonly owners: Owners;
  readonly removal: Removal;
  /** Looks at the job's tables, refuses a source that it cannot read, and writes nothing. */
  bind(job: Job, options?: BindOptions): Promise<Tables>;
  /** Like `bind`, for a queue rollup. Unset where rows cannot be deleted and merged in one transaction. */
  readonly queues?: { bind(job: QueueJob, options?: QueueOptions): Promise<QueueTables> };
}

/** Jobs' progress, outside their turns. */
export interface StateStore {
  /** Takes no lock, and creates nothing. */
  read(job: string): Promise<Progress | undefined>;
  /**
   * Changes stored progress, if there is any, under the job's lock. It works when the job's tables do not.
   * With `creates`, a job that has none gets progress with no levels.
   */
  amend(
    job: string,
    change: (progress: Progress) => void,
    waitMs: number,
    creates?: boolean,
  ): Promise<Progress | undefined>;
}

export interface BindOptions {
  /** Where the source is, when that is another database. */
  readonly remote?: Source;
  /** Measures whose columns `SchemaPlan.changes` may add to existing targets; `*` stands for the columns of a `query`. */
  readonly adding?: readonly string[];
  /** For a rebuild: write to tables named as the targets plus this suffix. Levels keep their own names. */
  readonly suffix?: string;
  /** The levels that `suffix` applies to. Default: all. */
  readonly levels?: readonly string[];
  /** By breakdown: the level that it has read so far. */
  readonly inputs?: ReadonlyMap<string, string | undefined> | undefined;
  /** By level: the tables that may be its `origin`, best first. */
  readonly formers?: ReadonlyMap<string, readonly FormerLevel[]> | undefined;
  /** From `knownColumns`. Those that the job no longer fills become NULL in each row that is written again. */
  readonly dropped?: readonly string[] | undefined;
  /** The job's progress is as format 1 left it, so `SchemaPlan.changes` also mends the labels that it got wrong. */
  readonly mendsLabels?: boolean;
  /** By level: the columns whose types `SchemaPlan.changes` changes. */
  readonly widened?: ReadonlyMap<string, Widening> | undefined;
}

/** How far a job that is tracked by xid has read. Its target equals its query over the source rows behind the cursor. */
export interface Cursor {
  /** False until `SchemaPlan.changes` has first run, and whenever the cursor cannot be trusted. */
  readonly isValid: boolean;
  /** The DDL that `install` would run on the source. */
  readonly sourceChanges: readonly string[];
  readonly notes: readonly string[];
  /** Whether a cursor can start or go on without the source being altered. */
  isInstalled(): Promise<boolean>;
  /** Alters the source, outside any turn. */
  install(): Promise<void>;
  /** An example of what `Turn.advance` would send. Null when nothing can be merged. */
  explain(now: number): string | null;
}

export interface Replaced {
  /** The rows that differed. */
  readonly rows: number;
  /** The newest bucket that a row was written to, if the engine can tell without another query. */
  readonly newest?: number | undefined;
  /** Covers the keys of the rows that differed. */
  readonly keys?: KeyValues;
}

/** What moving a cursor did. */
export interface Advanced {
  readonly rows: number;
  /** Where the finest level has gained rows. */
  readonly merged: readonly Span[];
  /** The newest bucket in `merged`. */
  readonly newest?: number;
  /** Covers the keys of the rows that were merged. */
  readonly keys?: KeyValues;
  /** Where the source has changed in ways that were not merged. */
  readonly touched: readonly Span[];
  /** More new rows are waiting. */
  readonly isBehind: boolean;
}

/** What a tick asks of `Turn.advanceAtOnce`. */
export interface AtOnce {
  readonly blankBefore: Readonly<Record<string, number>>;
  /** Whole buckets, in which new rows may be merged. */
  readonly spans: readonly Span[];
  /** Nothing is merged unless each of these finds a row. */
  readonly required: readonly Probe[];
  readonly others: readonly Probe[];
}

export interface AdvancedAtOnce {
  /** To `required` and then `others`, from before the merge. */
  readonly answers: (number | undefined)[];
  /** Unset if nothing was done. */
  readonly advanced?: Advanced;
}

/** What a level's table lacks, and a rolling view must not show as whole. */
export interface Lacks {
  /** As in `Slice`. */
  readonly blankBefore: Readonly<Record<string, number>>;
  /** Whole buckets that lack rows. */
  readonly missing: readonly Span[];
  /** Times at which the meaning of its keys changes, so that no window may reach across them. */
  readonly seams: readonly number[];
}

/** What it takes to make a job's tables and views match its definition. */
export interface SchemaPlan {
  /** The levels whose tables do not exist. */
  readonly missing: readonly Level[];
  /** What `plan` should tell, such as why a level reads the source. */
  readonly notes: readonly string[];
  /** The DDL that makes the targets fit, each statement safe to repeat. Throws for one that cannot be made to. */
  changes(): string[];
  /** Those `changes` that add state which an earlier format lacked. They run first, and the job is then bound again. */
  readonly upgrades?: readonly string[];
  /** The DDL that creates or replaces each rolling view, by name. */
  views(lacksOf: (level: Level) => Lacks): Record<string, string[]>;
}

/** A job matched to its tables. */
export interface Tables extends BoundJob, Examinable {
  /** Reads without the job's lock. */
  readonly read: Reader;
  /** For `query`. Not for a sync. */
  answers(): Answers;
  readonly schema: SchemaPlan;
  /** Set for a job that is tracked by xid. */
  readonly cursor?: Cursor | undefined;
  readonly adoption?: Adoption;
  /** Says who can read a sync's copy, if the engine cannot keep it from users who may not read its source. */
  exposure?(): Promise<string | undefined>;
  readonly timeChecks?: TimeChecks;
  /** Set when the source is a standby. */
  readonly replay?: (() => Promise<Replay>) | undefined;
  /** As the source's database resolves it. */
  readonly sourceTable: TableName;
  /** The names of the key columns beside time. */
  readonly keyColumns: readonly string[];
  /** How long a chunk should take: long enough to outweigh a turn's fixed cost. */
  readonly chunkGoalMs: number;
  /** Any read of the source reads all of it, because it has no index on time. */
  readonly scansSource?: boolean;
  erasure(keys: Readonly<Row>): Promise<Erasure>;
  /** The statement that `Turn.replace` would send. */
  explain(slice: Slice): string;
  /**
   * Runs `work` while holding the job's lock, creating the state tables if need be. Throws `BUSY` after `waitMs`.
   * An engine that takes the lock with the first save may run `work` again from the start.
   * A set-up has just checked its tables, and may write to one that progress does not record yet.
   */
  turn<T>(work: (turn: Turn) => Promise<T>, waitMs: number, purpose?: "set-up"): Promise<T>;
}

/** Calls become durable in order, possibly together. A turn saves at most twice: before its writes and after. */
export interface Turn extends Reader, Claiming {
  /** Read under the lock, as is `progress`. */
  readonly clock: number;
  readonly progress: Progress | undefined;
  /**
   * Saves what is owed, before the writes. If any write takes effect, other runners must see this progress. Unset where
   * the writes and `save` commit together.
   */
  begin?(progress: Progress): Promise<void>;
  /** The turn's last call. */
  save(progress: Progress): Promise<void>;
  /** Makes the slice equal to its query, atomically, writing only rows that differ. */
  replace(slice: Slice): Promise<Replaced>;
  /** Deletes the rows of a slice with one span, which stored progress marks as removed. Returns how many there were. */
  remove(slice: Slice): Promise<number>;
  /**
   * For a job tracked by xid: merges a batch of new rows and moves the cursor, durably with the turn's last save. New
   * rows in `skipped`, or where the source has changed in other ways, are not merged, and come back as `touched`.
   */
  readonly advance?: (blankBefore: Readonly<Record<string, number>>, skipped: readonly Span[]) => Promise<Advanced>;
  /** `advance` and some probes in one round trip, if the source has only gained rows in `spans`. It may decline. */
  readonly advanceAtOnce?: (asked: AtOnce) => Promise<AdvancedAtOnce | undefined>;
  /** Runs statements from the `SchemaPlan`, or from an `Erasure`. */
  alter(statements: readonly string[]): Promise<void>;
  /** After a changed definition's `alter`: tries the swap and the views that will follow, undoes them, and throws if they fail. */
  readonly rehearse?: () => Promise<void>;
  /** Puts the tables written under a suffix in their targets' places. Returns the names the old ones now have. */
  swap(keptSuffix: string): Promise<TableName[]>;
}
