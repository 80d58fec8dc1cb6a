import type { Measure } from "../measures/measure.js";
import type { GrainName, Weekday } from "../time/grain.js";
import type { Duration, NamedColumns, SourceOptions, TargetOptions } from "./rollup.js";
import type { Column, Sql } from "./sql.js";

interface QueueSourceOptions extends Pick<SourceOptions, "connection" | "table" | "timeUnit" | "timeZone"> {
  /** The event time. A row without a usable one becomes a dead letter. Only the grain `"all"` can do without. */
  readonly timeColumn?: string;
  /** Only rows for which this holds are taken. The others stay in the queue, untouched. */
  readonly where?: Sql;
}

interface QueueTargetOptions {
  readonly target: string | Omit<TargetOptions, "connection">;
  /** Default: `"1m"`. */
  readonly grain?: GrainName;
  /** Column names, or `{ name: column or sql }`. NULL is a group like any other. */
  readonly dimensions?: readonly (string | NamedColumns)[] | NamedColumns;
  /** Any measure that merges: not `countDistinct`, and `sql` only around other measures. */
  readonly measures: Readonly<Record<string, Measure | Sql>>;
}

interface NotifyOptions {
  /** The name that clients LISTEN on. */
  readonly channel: string;
  /** Rows for which this holds are announced, if their batch commits. */
  readonly where: Sql;
  /**
   * Sent for each row, and under 8,000 bytes as text. Any role that can connect to the database can read it.
   * Default: one `{"job":"…","count":3}` per batch.
   */
  readonly payload?: Column;
}

export interface QueueRollupOptions {
  /** Names the job in progress, metrics and commands: letters, digits, `_`, `-` and `.`. */
  readonly name: string;
  /** The queue. Its rows are deleted as they are counted. */
  readonly source: QueueSourceOptions;
  /** Every row is counted in all of them, or in none. */
  readonly rollups: readonly QueueTargetOptions[];
  readonly notify?: readonly NotifyOptions[];
  /** Rows per transaction. Default: 50,000. */
  readonly batchSize?: number;
  /** The table for rows that cannot be processed. Default: beside the queue, its name plus `_dead_letters`. */
  readonly deadLetters?: string;
  /** A cron expression, seconds optional. Default: every minute. */
  readonly schedule?: string;
  /** The zone of buckets and of `schedule`. Default: the source's. */
  readonly timeZone?: string;
  /** The first day of a `"1w"` bucket. Default: `"monday"`. */
  readonly weekStart?: Weekday;
  /** For one statement, which is then cancelled on the server. Default: `"10m"`. */
  readonly timeout?: Duration;
}

export interface QueueRollupDefinition {
  readonly type: "queue";
  readonly options: QueueRollupOptions;
}

/** Describes a Postgres table whose rows are deleted and merged into rollups. It is checked when it is loaded. */
export function defineQueueRollup(options: QueueRollupOptions): QueueRollupDefinition {
  return { type: "queue", options };
}
