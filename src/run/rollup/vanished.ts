// Notices when the source's oldest rows vanish, and when rows come back to held time.
import { probe } from "../../engines/probe.js";
import type { Probe } from "../../engines/reader.js";
import { hasHorizon } from "../../plan/coverage.js";
import { changesStoredRows, losesRows, lostForGood, vanishedSpans } from "../../plan/guard.js";
import { type LevelSpans, witnesses } from "../../plan/keep.js";
import { type Level, spansOf } from "../../plan/level.js";
import { levelProgress, mark, marked, owe, widenAll } from "../../plan/owed.js";
import type { Kind } from "../../plan/progress.js";
import { DAY } from "../../time/duration.js";
import { isTimeless } from "../../time/grain.js";
import { ALL_TIME, clip, coarsen, intersect, type Span, subtract, union } from "../../time/span.js";
import { coverageOf, type JobContext } from "./context.js";
import { hasLostRows } from "./day-counts.js";

const MAX_WATCHED_HOLDS = 8;

/** Asks whether the source's oldest row is still there, and whether any watched span has rows again. */
export function sourceProbes({ tables: { job, levels }, progress }: JobContext, kind: Kind): Probe[] {
  const [base] = levels;
  const isAudit = kind === "daily" && job.audit !== undefined;
  if (isTimeless(base.calendar.grain) || !(hasHorizon(job) || isAudit)) return [];
  const to = progress.firstRow === undefined ? ALL_TIME.to : base.calendar.next(progress.firstRow);
  return [{ from: ALL_TIME.from, to }, ...(progress.watched ?? [])].map((span) => ["source", "first", span]);
}

/**
 * Marks as held the buckets that the source's oldest rows have left. It owes them to `kind`, as it does holds whose
 * rows may be back, so that a comparison confirms or ends each. `answers` are those of `sourceProbes`, if sent.
 */
export async function lookForVanishedRows(
  context: JobContext,
  kind: Kind,
  answers?: readonly (number | undefined)[],
): Promise<void> {
  const { tables, reader, progress } = context;
  const probes = sourceProbes(context, kind);
  if (!probes[0]) return;
  const [early, ...returned] = answers ?? (await reader.bounds(probes));
  const first = early ?? (await probe(reader, "source", "first", { from: probes[0][2].to, to: ALL_TIME.to }));
  const last = progress.firstRow;
  if (first === undefined) delete progress.firstRow;
  else progress.firstRow = first;

  const filled = (progress.watched ?? []).filter((_, index) => returned[index] !== undefined);
  if (first !== undefined && first < (last ?? Infinity)) filled.push({ from: first, to: last ?? ALL_TIME.to });
  const counting = witnesses(tables, progress);
  for (const { level } of counting) {
    const retried = marked(progress, level, "held").filter((span) => intersect([span], filled).length > 0);
    owe(progress, level, kind, retried);
  }
  if (filled.length > 0) delete progress.watched;
  if ((first ?? Infinity) <= (progress.vanishedFrom ?? -Infinity)) delete progress.vanishedFrom;
  if (last === undefined || (first ?? Infinity) > last)
    for (const witness of counting) await holdVanished(context, witness, kind, last, first ?? ALL_TIME.to);
  await releaseLost(context, kind);
}

/**
 * Where the finest level is lost, it is held up to the source's oldest row, to protect the levels above. That ends
 * once the oldest row that vanished has expired, unless a refill could still change a stored bucket.
 */
async function releaseLost(context: JobContext, kind: Kind): Promise<void> {
  const { tables, reader, progress } = context;
  const [base] = tables.levels;
  const coverage = coverageOf(context);
  const lost = coverage.writable(base, lostForGood(progress, base));
  const vanished = vanishedSpans(progress, base);
  if (lost.length === 0 || intersect(vanished, coverage.protected(base)).length === 0) return;
  const probes = tables.levels.flatMap((level) => {
    const { input } = level;
    const spans = widenAll(level, input ? intersect(lost, marked(progress, input, "lost")) : vanished);
    const exposed = input ? subtract(spans, coverage.permanent(level, spans)) : coverage.writable(level, spans);
    return exposed.map((span): Probe => [level, "first", span]);
  });
  if ((await reader.bounds(probes)).some((bucket) => bucket !== undefined)) return;
  delete progress.vanishedFrom;
  owe(progress, base, kind, lost);
}

/** `last` was the source's oldest row at the last look, if that is known, and `first` is now. */
async function holdVanished(
  context: JobContext,
  { level, spans }: LevelSpans,
  kind: Kind,
  last: number | undefined,
  first: number,
): Promise<void> {
  const { tables, reader, progress } = context;
  const { calendar } = level;
  const from = Math.max(last === undefined ? ALL_TIME.from : calendar.floor(last), tables.since ?? -Infinity);
  // With "forever", only what the audit covers is guarded.
  const end = hasHorizon(tables.job) ? calendar.next(context.now) : (progress.audit?.before ?? -Infinity);
  const to = Math.min(first, end);
  const span = coverageOf(context).writable(level, clip(spans, { from, to })).at(-1);
  if (!span) return;
  const wasKept = last !== undefined && last >= span.from;
  const noteVanished = (time: number): void => {
    progress.vanishedFrom = Math.min(time, progress.vanishedFrom ?? time);
  };
  if (wasKept && intersect([span], marked(progress, level, "lost")).length > 0) noteVanished(last);
  if (levelProgress(progress, level).anchor === undefined) return;
  const whole = { from: span.from, to: calendar.ceil(span.to) };
  const [oldest, newest] = await reader.bounds([
    [level, "first", whole],
    [level, "last", whole],
  ]);
  if (oldest === undefined || newest === undefined) return;
  // A bucket that still has rows in the source is suspect only if it, or an earlier one, is known to have lost some.
  const isKnown = wasKept && last >= oldest;
  const isEdge = calendar.next(oldest) > first;
  if (isEdge && !isKnown && (last === undefined || !(await hasShrunk(context, level, oldest, first)))) return;
  const suspect = [calendar.widen({ from: oldest, to: newest + 1 })];
  // An empty source is looked at in every turn, and its holds need confirming only once.
  if (last === undefined && intersect(suspect, marked(progress, level, "held")).length > 0) return;
  // Where the time of the oldest row is not known, any row in its bucket counts as its return.
  noteVanished(isKnown ? last : Math.min(calendar.next(oldest), first) - 1);
  mark(progress, level, "held", suspect);
  owe(progress, level, kind, suspect);
  delete progress.watched;
}

/** Whether a purge of expired or uncounted rows went on into this bucket. The time of its own first row was never recorded. */
async function hasShrunk(context: JobContext, level: Level, bucket: number, first: number): Promise<boolean> {
  const { tables, reader, progress } = context;
  // Rows that another definition counted say nothing about the source.
  if (progress.isRefiltered || marked(progress, level, "adopted").length > 0) return false;
  const [found] = (await reader.compare({ level, spans: spansOf(level, [{ bucket }]) })).buckets;
  if (!found || !changesStoredRows(found)) return false;
  const { counts, extra } = found;
  if (counts?.stored ? counts.expected < counts.stored : extra > 0) return true;
  if (tables.job.shape.type === "sync" || (counts?.stored && level.calendar.grain.ms <= DAY)) return false;
  // With no count, a loss looks like a late row. In a week or a month, new rows may also have made up for it.
  return (await hasLostRows(context, { from: bucket, to: first + 1 })) ?? losesRows(found);
}

/** Finds the ends of each hold in which the source has no rows, where they are not known. */
export async function watchHolds({ tables, reader, progress, now }: JobContext): Promise<void> {
  const held = witnesses(tables, progress).flatMap(({ level }) => marked(progress, level, "held"));
  if (progress.watched || held.length === 0) return;
  // New rows arrive inside the lookback all the time, and ticks read that anyway.
  const spans = coarsen(clip(held, { to: now - tables.job.rhythms.tick.lookback }), MAX_WATCHED_HOLDS);
  const ends = await reader.bounds(
    spans.flatMap((span) => (["first", "last"] as const).map((end): Probe => ["source", end, span])),
  );
  const { calendar } = tables.levels[0];
  progress.watched = union(
    spans.flatMap((span, index): Span[] => {
      const [first, last] = ends.slice(2 * index);
      if (first === undefined || last === undefined) return [span];
      return [
        { from: span.from, to: calendar.floor(first) },
        { from: calendar.next(last), to: span.to },
      ];
    }),
  );
}
