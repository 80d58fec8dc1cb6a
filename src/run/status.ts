import { formatTableName, type Job } from "../define/job.js";
import type { Wait } from "../plan/dependency-state.js";
import { horizonOf } from "../plan/coverage.js";
import { lacksIn, spanOf } from "../plan/lacks.js";
import { staleAfter, watermarkOf } from "../plan/open.js";
import { markedAnywhere, owedBy } from "../plan/owed.js";
import { isOnlyPause, uncountedExpireAt } from "../plan/pause.js";
import {
  type Kind,
  KINDS,
  type LevelProgress,
  type PassRecord,
  type Progress,
  type QueueProgress,
  SCHEDULED_KINDS,
  type ScheduledKind,
} from "../plan/progress.js";
import { latenessOf, suggestedLookback } from "../plan/record.js";
import { scheduleOf, summaryOf } from "../plan/summary.js";
import { nameOfKey } from "../plan/upstream.js";
import { formatDuration, SECOND } from "../time/duration.js";
import { formatTime } from "../time/moment.js";
import { ALL_TIME, clip, type Span, totalLength, union } from "../time/span.js";
import { alertsOf, type JobAlert } from "./alerts.js";
import { heldSpans, reportGaps, type TargetSpan, withRemedy } from "./holds.js";
import { reportSpan, reportTime, reportUnclosed, type SpanReport, type UnclosedReport } from "./report.js";

interface QueueStatus {
  readonly counted: number;
  readonly deadLetters: number;
  readonly deadLetterTable: string;
  readonly lastError: string | null;
}

export interface JobStatus {
  readonly job: string;
  /** `failing`: a hold stands, or the last pass of some kind failed. `stale`: two ticks in a row are overdue. `catching up`: it owes. */
  readonly state: "new" | "ok" | "catching up" | "stale" | "failing" | "paused";
  /** What would fire a shipped alert rule now, however briefly it has been so. */
  readonly alerts: readonly JobAlert[];
  /** Set while it is paused. `state` is then `paused`, whatever else is true. */
  readonly pausedAt: string | null;
  /** If no tick runs before this time, rows expire uncounted and leave a gap. Null unless `retention` is a duration. */
  readonly uncountedExpireAt: string | null;
  /** The jobs whose tables it reads. */
  readonly dependsOn: readonly string[];
  /** Time that is not right here yet because of a job that it depends on. `from` or `to` is null where it has no end. */
  readonly waitingFor: readonly {
    readonly job: string;
    /** `changed`: that job added or edited `column` later. No pass mends that, so it does not count for `state`. */
    readonly reason: Wait["reason"] | "changed";
    readonly column?: string;
    readonly from: string | null;
    readonly to: string | null;
  }[];
  readonly lastSuccess: string | null;
  readonly watermarks: Partial<Record<ScheduledKind, string>>;
  readonly horizon: string | null;
  /** The start of the oldest bucket in the finest target. */
  readonly countedFrom: string | null;
  /** The end of the last period that is closed. */
  readonly closedThrough: string | null;
  /** What keeps a period open that is due to close. */
  readonly unclosed?: UnclosedReport;
  /** The closed buckets in which sweeps have found that the source has changed. */
  readonly afterClose?: readonly SpanReport[];
  /** When the audit last finished a round of the whole history. */
  readonly auditedAt: string | null;
  /** Buckets that are kept as they are, because the source seems to have lost their rows. They are owed too. */
  readonly held: readonly TargetSpan[];
  /** Buckets that lack rows which expired before they were counted. The levels that read them lack those too. */
  readonly gaps: readonly TargetSpan[];
  /** The source's rows that had no usable time, or one in the future, at the last sweep. */
  readonly uncounted: number;
  readonly owedSeconds: number;
  /** For a source that is a standby: how far its replay was behind at the last pass. */
  readonly sourceLagSeconds?: number;
  readonly levels: readonly {
    readonly target: string;
    readonly anchor: string | null;
    /** Its `keep`, if it has one. */
    readonly keep?: string;
    /** Its rows from before this time are removed, or are about to be deleted. */
    readonly removedBefore?: string;
    readonly owed: readonly (SpanReport & { readonly kind: Kind })[];
  }[];
  /** Target rows that sweeps repaired, by how old their bucket was when the sweep found them. */
  readonly lateness: readonly { readonly within: string; readonly rows: number }[];
  readonly suggestedLookback: string | null;
  /** For a queue rollup that has been set up: rows ever counted, and dead letters as of the last tick. */
  readonly queue?: QueueStatus;
  /** The last 20, newest first. */
  readonly passes: readonly {
    readonly kind: Kind;
    readonly outcome: PassRecord["outcome"];
    readonly at: string;
    readonly from: string | null;
    readonly to: string | null;
    readonly rowsWritten: number;
    readonly durationMs: number;
    readonly error?: string;
    /** Set when it stands for several failures in a row, of one kind and with one error. `at` is the last of them. */
    readonly attempts?: number;
    readonly firstAt?: string;
  }[];
}

/** How much event time these spans cover. The one bucket of a level with no time counts as the job's age. */
export function secondsIn(progress: Progress, spans: readonly Span[], clock: number): number {
  const owed = spans.map((span) =>
    span.from === ALL_TIME.from && span.to >= ALL_TIME.to ? { ...span, from: progress.createdAt } : span,
  );
  return Math.ceil(totalLength(clip(owed, { to: clock })) / SECOND);
}

/** Whether two ticks in a row are overdue, when the last one reached this far back. */
export function isBehind(job: Job, behindMs: number): boolean {
  return behindMs > staleAfter(scheduleOf(job));
}

function stateOf(job: Job, progress: Progress | undefined, clock: number): JobStatus["state"] {
  if (!progress) return "new";
  const { state, staleAt = Infinity } = summaryOf(scheduleOf(job), progress);
  return clock > staleAt ? "stale" : state;
}

function gapSpans(progress: Progress): TargetSpan[] {
  const levels = Object.entries(progress.levels).map(([name, { gaps = [] }]) => ({ name, gaps }));
  return reportGaps(progress, levels, ({ gaps }) => gaps);
}

function queueStatus({ counted, deadLetters, deadLetterTable, lastError }: QueueProgress): QueueStatus {
  return { counted, deadLetters, deadLetterTable, lastError: lastError ?? null };
}

export function statusOf(job: Job, stored: Progress | undefined, clock: number): JobStatus {
  const progress = stored && isOnlyPause(stored) ? undefined : stored;
  const levels: [string, Partial<LevelProgress>][] = progress
    ? Object.entries(progress.levels)
    : job.targets.map(({ table }) => [formatTableName(table), {}]);
  const kinds = progress ? SCHEDULED_KINDS.filter((kind) => job.rhythms[kind]) : [];
  const held = progress ? heldSpans(progress) : [];
  const gaps = progress ? gapSpans(progress) : [];
  const { links = [], waits = [] } = progress?.following ?? {};
  const lacks = (progress ? lacksIn(progress) : []).map((lack) => ({
    ...{ job: lack.job, reason: "changed" as const, column: lack.column },
    ...spanOf(lack),
  }));
  return {
    job: job.name,
    state: stateOf(job, stored, clock),
    alerts: progress ? alertsOf(job, progress, { held, gaps }, clock) : [],
    pausedAt: reportTime(stored?.pausedAt),
    uncountedExpireAt: reportTime(progress && uncountedExpireAt(job, progress)),
    dependsOn: [...new Set([...(job.dependsOn ?? []), ...links.map((link) => nameOfKey(link.job))])],
    waitingFor: [...waits, ...lacks].map(({ job: key, reason, from, to, ...rest }) => ({
      job: nameOfKey(key),
      reason,
      ...("column" in rest && { column: rest.column }),
      from: reportTime(from > ALL_TIME.from ? from : undefined),
      to: reportTime(to < ALL_TIME.to ? to : undefined),
    })),
    lastSuccess: reportTime(progress?.counters.tick?.lastSuccessAt),
    watermarks: Object.fromEntries(
      kinds.map((kind) => [kind, reportTime(progress && watermarkOf(progress, kind, Infinity))]),
    ),
    horizon: reportTime(progress && horizonOf(job, progress, clock)),
    countedFrom: reportTime(progress?.countedFrom),
    closedThrough: reportTime(progress?.closedThrough),
    ...(progress?.unclosed && { unclosed: reportUnclosed(progress.unclosed) }),
    ...(progress?.afterClose && { afterClose: progress.afterClose.map(reportSpan) }),
    auditedAt: reportTime(progress?.audit?.finishedAt),
    held,
    gaps,
    uncounted: progress?.uncounted ?? 0,
    owedSeconds: progress ? secondsIn(progress, [...owedBy(progress), ...markedAnywhere(progress, "held")], clock) : 0,
    ...(progress?.standby && { sourceLagSeconds: Math.round(progress.standby.lagMs / SECOND) }),
    levels: levels.map(([target, { anchor, owed, held: own = [], signature, removed }]) => ({
      target,
      anchor: reportTime(anchor === ALL_TIME.from ? undefined : anchor),
      ...(signature?.keep !== undefined && { keep: formatDuration(signature.keep) }),
      ...(removed?.[0] && { removedBefore: formatTime(removed[0].to) }),
      owed: KINDS.flatMap((kind) =>
        // Each daily sweep tries the holds again.
        union([...(owed?.[kind] ?? []), ...(kind === "daily" ? own : [])]).map((span) => ({
          kind,
          ...reportSpan(span),
        })),
      ),
    })),
    lateness: progress ? latenessOf(progress) : [],
    suggestedLookback: (progress && suggestedLookback(progress, job.rhythms.tick.lookback)) ?? null,
    ...(progress?.queue && { queue: queueStatus(progress.queue) }),
    passes: (progress?.passes ?? []).map(({ kind, outcome, at, span, rowsWritten, durationMs, error, repeated }) => ({
      kind,
      outcome,
      at: formatTime(at),
      from: reportTime(span?.from),
      to: reportTime(span?.to),
      rowsWritten,
      durationMs,
      ...(error !== undefined && { error: withRemedy(job.name, held, error) }),
      ...(repeated && { attempts: repeated.attempts, firstAt: formatTime(repeated.firstAt) }),
    })),
  };
}
