import { TidemarkError } from "../errors.js";
import type { Grain } from "../time/grain.js";
import type { Span } from "../time/span.js";
import type { Following, Rewrites } from "./dependency-state.js";
import type { Outbox } from "./outbox.js";

/** In the order that `run` takes them. */
export const KINDS = ["tick", "hourly", "daily", "rerun", "backfill"] as const;
export type Kind = (typeof KINDS)[number];

export const SCHEDULED_KINDS = ["tick", "hourly", "daily"] as const;
export type ScheduledKind = (typeof SCHEDULED_KINDS)[number];

export function isScheduled(kind: Kind): kind is ScheduledKind {
  return kind !== "rerun" && kind !== "backfill";
}

export function isSweep(kind: Kind): kind is "hourly" | "daily" {
  return kind === "hourly" || kind === "daily";
}

/** What it takes to read a level's table after the job's file has changed. Names are in lower case. */
export interface TableParts {
  readonly shape: "measures" | "query" | "sync";
  /** Unset for the grain "all". */
  readonly grain?: Grain | undefined;
  readonly timeColumn?: string | undefined;
  /** The zone of its buckets, and the one that a zoneless source is written in. */
  readonly zone: string;
  readonly columnZone?: string | undefined;
  /** By the name of each key column beside time: a hash of what it is computed from, where that is known. */
  readonly keys: Readonly<Record<string, string | null>>;
  /** A hash of each thing that goes into `Signature.rows`, by the name that a message gives it. */
  readonly rows?: Readonly<Record<string, string>>;
  /** For a `query`: its other columns. */
  readonly outputs?: readonly string[];
}

/** A type as the source's database spells it, with any collation. */
export interface InputType {
  readonly type: string;
  readonly family: string;
}

/** What the database, and not the job's file, decides about a job's rows. */
export interface Inputs {
  /** Of its time column, its dimensions and its measures' inputs, each by the name that a message gives it. */
  readonly types: Readonly<Record<string, InputType>>;
  /** The time column's key in `types`. */
  readonly time?: string | undefined;
  /** The zone that a zoneless time column is read in. */
  readonly zone?: string | undefined;
  /** By table: a hash of the policies that hide rows from the job's user. It is empty if they let no row through. */
  readonly policies?: Readonly<Record<string, string>> | undefined;
}

/** Hashes of what decides a level's rows. */
export interface Signature {
  /** Buckets and dimensions. */
  readonly key: string;
  /** The source, its filter and joins, `since`, and a `query`. */
  readonly rows: string;
  /** By name: its type, a colon, and a hash. */
  readonly measures: Readonly<Record<string, string>>;
  /** The zone that fragments and `since` are read in, if the job has any. */
  readonly zone?: string;
  /** By measure: the types of its value and state. A difference here alone is no change. */
  readonly columns?: Readonly<Record<string, string>>;
  /** For a breakdown: the name of the level that it reads. A difference here alone is no change. */
  readonly input?: string;
  /** The level's `keep`. Only a new or a shorter one is a change. */
  readonly keep?: number | undefined;
  /** Unset in what format 1 stored, until the job is next set up. */
  readonly reads?: Inputs;
  /** Unset in what format 1 stored, until the job's next pass. A difference here alone is no change. */
  readonly parts?: TableParts | undefined;
}

/** A table that a level wrote under an earlier definition. */
export interface FormerLevel {
  readonly name: string;
  readonly signature: Signature;
}

/** History that a level takes from its `origin`, because its input cannot give it. */
export interface Carry {
  /** Unset when the origin is a finer level of the job. */
  readonly from?: FormerLevel | undefined;
  spans: Span[];
  /** Those of `spans` that have been carried and have not expired. They are now the guard's to hold or replace. */
  released: Span[];
  /** What the origin itself lacks, as in `LevelProgress`. */
  readonly lost: readonly Span[];
  readonly blank: Readonly<Record<string, readonly Span[]>>;
  /** `--drop-history` was given. */
  readonly mayDrop?: boolean;
  /** `--trust-history` was given, so the old values of an edited dimension or measure stand for the new. */
  readonly isTrusted?: boolean;
}

export interface LevelProgress {
  signature: Signature;
  owed: Partial<Record<Kind, Span[]>>;
  anchor?: number;
  /** For the finest level, and one that a level or a rolling view reads: its first bucket at the last look, unless a write may have changed it. */
  first?: number;
  /** Owed, but refused by the guard. A pass that is to look at them again owes them to its own kind too. */
  held?: Span[];
  /** Time that ticks have passed, and that this level has not read from the source since. */
  unread?: Span[];
  /** Buckets whose input expired before it was counted. In a level that reads the source, only `--force` clears them. */
  gaps?: Span[];
  /** What a new job's first backfill has still to read. It does so even where that has expired. */
  unfilled?: Span[];
  /** Rows that were adopted, and that no pass has replaced yet. */
  adopted?: Span[];
  /** A finer level was lost here and has been rebuilt, perhaps from a purged source. So the guard checks this one. */
  refilled?: Span[];
  /** Rows that were lost and are not rebuilt. The levels above must not be computed from them. */
  lost?: Span[];
  /** What `keep` has given up. It is marked before its rows are deleted, so some of them may still be there. */
  removed?: Span[];
  /** The missing time that its rolling views were last created with. */
  hidden?: Span[];
  /** By measure: the spans in which it has no values by its present definition. */
  blank?: Record<string, Span[]>;
  /** Measures that this level once computed from the source. It is protected where its input lacks their state. */
  awaits?: string[];
  /** Owed because the job that writes the source has rewritten it. Its own guard has judged that, so this one does not. */
  vouched?: Span[];
  carry?: Carry;
  /** For a queue's rollup: the measures that it once had. */
  dropped?: string[] | undefined;
}

/** Levels with a new key are built beside their targets, and swapped in once their history is whole. */
export interface Rebuild {
  readonly suffix: string;
  readonly levels: readonly string[];
  /** What to go back to if the definition changes again first. */
  readonly previous: Record<string, LevelProgress>;
}

/** A measure whose column holds values from an earlier definition. */
export interface FormerMeasure {
  /** Its entry in the signature, while it is dropped. */
  readonly hash?: string;
  /** While it is dropped: the earliest time that has been written without it. */
  staleFrom?: number;
  /** While it is dropped: a table has been built without it. */
  readonly isMissed?: true;
}

export interface PassRecord {
  readonly kind: Kind;
  readonly outcome: "success" | "failure";
  readonly at: number;
  readonly span?: Span | undefined;
  readonly rowsWritten: number;
  readonly durationMs: number;
  readonly repaired?: readonly Span[];
  readonly error?: string;
  /** It stands for this many failures in a row. Its rows and spans are those of them all. */
  readonly repeated?: { readonly attempts: number; readonly firstAt: number };
}

export interface Counters {
  success: number;
  failure: number;
  rowsWritten: number;
  repairedRows: number;
  lastSuccessAt?: number;
  /** `isHeld`: it failed only because of a hold. */
  last?: Pick<PassRecord, "outcome" | "at" | "durationMs"> & { isHeld?: true };
}

/** The audit's work after one daily sweep. */
export interface AuditShift {
  /** What expires before the next sweep or soon after, and so goes first. */
  expiring: Span[];
  /** The shift ends when it has used up its time, and has also read this much event time. */
  timeLeft: number;
  lengthLeft: number;
}

/** How far a round has come through the source's partitions that sweeps skip. */
export interface Recheck {
  readonly from: number;
  readonly sweepsLeft: number;
}

export interface Audit {
  /** What is left of this round. */
  todo: Span[];
  /** Where the daily sweep's own window started. The audit covers the time before. */
  before: number;
  shift?: AuditShift;
  /** When its first round began. */
  startedAt: number;
  /** When it last finished a round. */
  finishedAt?: number;
  /** By the start of each old partition of the source: its stamp before it was last read. */
  stamps?: Record<string, string>;
  recheck?: Recheck;
}

/** By the start of a day: the most rows that it has had, and how far they were counted if the day had not ended. */
export type DayPeaks = Record<string, readonly [rows: number, through?: number]>;

export interface Unclosed extends Span {
  readonly reason: "held" | "gap" | "owed" | "waiting";
}

/** What it takes to tell a job's state without its file. */
export interface Schedule {
  readonly kinds: readonly Kind[];
  readonly intervalMs: number;
}

export interface QueueProgress {
  readonly table: string;
  readonly deadLetterTable: string;
  /** Raised whenever the job is set up, so that other runners read its schema again. */
  readonly revision: number;
  /** Targets that were dropped from the job, and so have missed rows. */
  readonly retired: readonly string[];
  /** Rows ever counted, and ever moved to the dead letters. */
  counted: number;
  buried: number;
  /** Rows that the dead-letter table held at the last tick. */
  deadLetters: number;
  lastError?: string | undefined;
}

/**
 * All that is remembered about a job, stored with its target as JSON. Every later release must open it:
 * add only optional fields, or raise `format` and migrate in `parseProgress`.
 */
export interface Progress {
  readonly format: 2;
  readonly createdAt: number;
  /**
   * What the job owns, as `schema.table`, by the name that the job gives it. Unset in what format 1 stored, until the
   * job is next set up: it then owns what `levels`, `views` and `queue` name.
   */
  tables?: Record<string, string>;
  /** What it owned under an earlier definition, and may take back without `--adopt`. */
  formerTables?: string[];
  /** By `schema.table`: the id that each table had when the job took it, on an engine that keeps no other record. */
  tableIds?: Record<string, string>;
  /** Its source, as `schema.table` in the source's database. */
  source?: string;
  /** The tables and views in its targets' database that it reads. */
  reads?: string[];
  /** Tables that it is about to take, on an engine that cannot lock them. With no `levels`, it is not set up yet. */
  claiming?: string[];
  /** The key that this progress is being moved to. */
  successor?: string;
  /** When `pause` stopped its scheduled passes. */
  pausedAt?: number;
  watermarks: Record<ScheduledKind, number>;
  /** For a source that is a standby: how far it had replayed when each kind last opened, and its lag at the last pass. */
  standby?: { readonly replayed: Partial<Record<ScheduledKind, number>>; readonly lagMs: number };
  /** By target name. */
  levels: Record<string, LevelProgress>;
  /** Older buckets count as expired: format 1 inferred a purge there, or they were adopted without their source rows. */
  horizon?: number;
  /** The job's zone, for `status` to read a `retention` that is a date with no offset. */
  zone?: string;
  /** The time of the source's oldest row at the last look. Unset if it had none. */
  firstRow?: number;
  /** While there are holds: the source has lost its rows from this time to `firstRow`. */
  vanishedFrom?: number;
  /** Held time in which the source has no rows. Each turn probes it, to notice rows that come back. */
  watched?: Span[];
  /** For the guard, by the `Scope` of plan/day-counts.ts. */
  dayPeaks?: { all?: DayPeaks; own?: DayPeaks };
  audit?: Audit;
  /** The end of the history that `--trust-history` took as right. The audit leaves it alone. */
  trustedBefore?: number;
  /** When it last adopted a table after its first set-up. */
  retakenAt?: number;
  /** The end of the last period that `close` has closed. */
  closedThrough?: number | undefined;
  /** What kept a period open at the last sweep, although it was due. */
  unclosed?: Unclosed;
  /** The closed buckets in which sweeps have found that the source has changed. */
  afterClose?: Span[];
  /** Closed buckets before this time are as an earlier definition left them. */
  redefinedBefore?: number;
  /** For a job with a cursor: when a tick last left no new rows waiting. */
  caughtUpAt?: number;
  /** As of its last turn. */
  schedule?: Schedule;
  /** The start of the oldest bucket that the finest level has held. */
  countedFrom?: number;
  /** For rolling views: source rows from before the tables' first, which `since` or `--drop-history` left out. */
  omitted?: Span[];
  /** The source's rows that had no usable time, or one in the future, at the last sweep. */
  uncounted?: number;
  /** Kinds whose first pass is due whatever the schedule says. */
  pending?: Kind[];
  /** How often `rerun --cancel` has forgotten something. A `rerun` that is under way watches it. */
  cancels?: number;
  rebuilding?: Rebuild;
  formerMeasures?: Record<string, FormerMeasure>;
  /** The last change's edits whose old values `--trust-history` can still take in. Each measure has its old signature. */
  setApart?: { readonly measures: Signature["measures"]; readonly dimensions: readonly string[] };
  /** For its followers, by the name of a column in lower case. See plan/editions.ts. */
  editions?: Record<string, number>;
  /** Carried time in which a dimension, named in lower case, lacks its values, because it was added or edited later. */
  unkeyed?: (Span & { readonly dimension: string })[];
  /** Levels that were dropped, whose tables have not been written since. */
  formerLevels?: string[];
  /** The history that is owed follows a new filter or query, which may leave whole buckets empty. */
  isRefiltered?: true;
  /** Stamps of the source partitions that a sweep has covered whole. */
  covered?: string[];
  /** The rolling views as last created: a hash of each one's SQL, by name. */
  views?: Record<string, string>;
  /** Set once a runner with a webhook has seen the job fail. */
  outbox?: Outbox;
  rewrites?: Rewrites;
  /** Unset until the job has looked for other jobs that write its source. */
  following?: Following;
  /** Set for a queue rollup. */
  queue?: QueueProgress;
  counters: Partial<Record<Kind, Counters>>;
  /** Rows that sweeps repaired, by the duration within which they were found. */
  lateness?: Record<string, number>;
  /** Newest first. */
  passes: readonly PassRecord[];
}

export function newProgress(now: number): Progress {
  const watermarks = { tick: now, hourly: now, daily: now };
  return { format: 2, createdAt: now, watermarks, pending: ["tick", "backfill"], levels: {}, counters: {}, passes: [] };
}

/** A copy to change. Records of passes are most of its size, and are only ever replaced, so they are shared. */
export function copyProgress(progress: Progress): Progress {
  return { ...structuredClone({ ...progress, passes: [] }), passes: progress.passes };
}

const REMOVED = "an earlier release stored this error, and its text was removed because it may quote a row";

/** Format 1 stored errors as the database gave them, and any of them may hold values of rows. */
function withoutStoredErrors(progress: Progress): Progress {
  const { passes, queue } = progress;
  return {
    ...progress,
    passes: passes.map((pass) => (pass.error === undefined ? pass : { ...pass, error: REMOVED })),
    ...(queue?.lastError !== undefined && { queue: { ...queue, lastError: REMOVED } }),
  };
}

export function parseProgress(json: string): Progress {
  const { summary: _, ...progress } = JSON.parse(json) as Omit<Progress, "format"> & {
    format: number;
    summary?: unknown;
  };
  // Format 2 only adds fields. Its number keeps out runners that would ignore them.
  if (progress.format === 1) return withoutStoredErrors({ ...progress, format: 2 });
  if (progress.format === 2) return { ...progress, format: 2 };
  throw new TidemarkError("FAILED", `its progress has format ${String(progress.format)}, from a newer Tidemark`, {
    hint: "Upgrade this runner.",
  });
}
