// What progress stores for dependencies: `Rewrites` in the job that writes a table, and `Following` in one that reads it.
import type { TableName } from "../define/job.js";
import type { Uses } from "../define/named-columns.js";
import type { Span } from "../time/span.js";

/** The writes numbered `first` to `last`. */
export interface Entry {
  readonly first: number;
  readonly last: number;
  readonly spans: readonly Span[];
  /** Set when `spans` also cover time that was not written: some of the time that was. */
  readonly exact?: readonly Span[];
}

/** `routine` writes are those of ticks and sweeps. A backfill, a re-run or an erase is a `revision`. */
export type RewriteKind = "routine" | "revision";

export interface Rewrites {
  /** The number of the last write. A write gets its number only once it is durable. */
  count: number;
  /** By level, oldest first. */
  levels: Record<string, Partial<Record<RewriteKind, Entry[]>>>;
  /** The number of the last change that may have touched any row, such as a swap. */
  resetAt?: number;
  /** The same for the rolling views alone. */
  viewsResetAt?: number;
  /** By level: what a turn that has not ended may be writing. */
  writing?: { readonly kind: RewriteKind; readonly levels: Readonly<Record<string, readonly Span[]>> };
  /** By the name of each rolling view, in lower case and with no schema: its window. */
  windows?: Record<string, number>;
}

/** One table of an upstream job that a job's source is, or reads. */
export interface Link {
  /** The key of the upstream's progress. */
  readonly job: string;
  readonly table: TableName;
  /** The table's name in that progress. */
  readonly level: string;
  /** That progress is in another state schema. */
  readonly isElsewhere?: true;
  /** The window of the rolling view that the table is read through, or 0. */
  readonly window: number;
  /** The upstream's columns that a view between the two jobs computes with, in lower case. */
  readonly viewed?: readonly string[];
}

export interface FollowedLink extends Link {
  /** The upstream's `createdAt`. Progress that was made anew numbers its writes anew. */
  readonly createdAt: number;
  /** The number of the last write that has been owed here. */
  readonly seen: number;
  /** The upstream has counted up to this time. */
  readonly through: number;
  /** By each of its columns that the job reads: its edition. */
  readonly columns?: Readonly<Record<string, number>> | undefined;
}

/** Before `to`, the job has no values of a column by its upstream's present definition. No pass is about to bring them. */
export interface Lack extends Uses {
  /** As in `Link`. */
  readonly job: string;
  readonly level: string;
  readonly column: string;
  /** The later of `kept` and the last seam. */
  readonly to: number;
  /** The times at which the upstream's rows change from one definition to the next, oldest first. */
  readonly seams: readonly number[];
  /** The job's own buckets before this time were protected when the upstream's rows changed. */
  readonly kept?: number;
  /** The edition of the old values. If the column returns to it, they have been trusted. */
  readonly edition: number;
  /** An upstream's `--trust-history` can still end it. */
  readonly isSetApart?: true;
}

/** Time in which a job's source is not right yet, or never will be, because of the job that writes it or one before that. */
export interface Wait extends Span {
  readonly job: string;
  /** `rewritten`: the source is right again, and this job has not owed it yet. That is never stored. */
  readonly reason: "owed" | "held" | "gap" | "paused" | "stale" | "rewritten";
  /** It is owed to a tick or a sweep, which leave a bucket as whole as it was. */
  readonly isRoutine?: true;
}

export interface Following {
  /** The `Progress.source` that `links` were found for. */
  readonly source: string | undefined;
  readonly links: readonly FollowedLink[];
  readonly waits?: readonly Wait[];
  readonly lacks?: readonly Lack[];
  /** Older buckets count as expired, since an upstream's `keep` removes their rows. */
  readonly horizon?: number;
  /** The `identityOf` each job that this one depends on, at any distance. */
  readonly lineage?: readonly string[];
  /** The job has been waiting for an upstream's backfill ever since it was made. */
  readonly isFirstFill?: true;
}
