import type { TableName } from "../define/job.js";
import type { Widening } from "../plan/inputs.js";
import type { Level } from "../plan/level.js";
import type { Inputs, Progress } from "../plan/progress.js";
import type { Span } from "../time/span.js";
import type { Zone } from "../time/zone.js";
import type { Erasure } from "./erasure.js";
import type { Claim, Claiming } from "./ownership.js";
import type { Reader, Row, Slice, TimeChecks } from "./reader.js";

export interface QueueOptions {
  readonly stored?: Progress | undefined;
  /** As `BindOptions.widened`. */
  readonly widened?: ReadonlyMap<string, Widening> | undefined;
}

export interface QueueLevel extends Level {
  readonly exists: boolean;
  /** The measures whose columns its existing table has. */
  readonly held: readonly string[];
  /** What `signature.key` may have been while the time column had the type that is in `former`. */
  keysByTimeType(former: Inputs | undefined): string[];
}

/** A queue job matched to its tables. */
export interface QueueTables {
  readonly zone: Zone;
  readonly levels: readonly QueueLevel[];
  /** The names of the queue and of its dead-letter table. */
  readonly table: string;
  readonly deadLetters: string;
  readonly sourceTable: TableName;
  readonly timeChecks: TimeChecks;
  /** Its targets, its queue and its dead-letter table. */
  readonly claims: readonly Claim[];
  /** The DDL that makes the tables fit, each statement safe to repeat. Throws for one that cannot be made to. */
  changes(): string[];
  /** As in `SchemaPlan`. */
  readonly upgrades: readonly string[];
  erasure(keys: Readonly<Row>): Promise<Erasure>;
  /** For a slice with `via`, since a queue's rows are gone. */
  readonly compare: Reader["compare"];
  /** The statement for a batch of rows from around this time. */
  explain(now: number): string;
  /** Runs `work` in one transaction that holds the job's lock. Throws `BUSY` after `waitMs`. */
  turn<T>(work: (turn: QueueTurn) => Promise<T>, waitMs: number): Promise<T>;
}

/** What a batch did. */
export interface Batch {
  readonly counted: number;
  readonly deadLetters: number;
  /** Why the last of those was moved there, with no value of the row. */
  readonly lastError: string | undefined;
  readonly rowsWritten: number;
  /** They hold the time of every row that was counted. */
  readonly spans: readonly Span[];
  /** Where the next batch starts, for the engine alone to read. Unset once the queue has been found drained. */
  readonly next: unknown;
}

export interface QueueTurn extends Claiming {
  readonly clock: number;
  readonly progress: Progress | undefined;
  /** Both are for a slice with `via`. */
  readonly compare: Reader["compare"];
  readonly replace: (slice: Slice) => Promise<unknown>;
  /** Runs statements from `changes`, or from an `Erasure`. */
  alter(statements: readonly string[]): Promise<void>;
  /** Refuses a target whose rows have a measure's value without the state that merging needs. */
  checkAdopted(level: Level): Promise<void>;
  /** Fills a table that was just created from its level's `origin`, if that has one. */
  fill(level: Level): Promise<void>;
  /** From a table's first bucket to the end of its last. For a new table, also the sum of its plain `count()`. */
  contents(level: Level): Promise<{ extent: Span | undefined; count: number | undefined }>;
  /** By measure that was added later: the time up to the end of the last bucket that lacks it. */
  blanks(level: Level): Promise<Record<string, Span[]>>;
  /** Deletes some rows and merges them into every level. A row that is at fault goes to the dead letters. */
  drain(from: unknown): Promise<Batch>;
  /** A level's newest bucket that is not in the future. */
  anchor(level: Level, now: number): Promise<number | undefined>;
  /** What the dead-letter table holds of this job. */
  deadLetters(): Promise<number>;
  /** Stored as the turn commits. */
  save(progress: Progress): void;
}
