// Counts the source's rows by day, and judges them against what plan/day-counts.ts remembers.
import { lookupsOf } from "../../define/named-tables.js";
import { type Coverage, hasHorizon } from "../../plan/coverage.js";
import {
  calendarDays,
  currentPeaks,
  type DayCount,
  hasKeptRows,
  lostRows,
  purgedDays,
  type Scope,
  scopeOf,
  scopesAhead,
  unkeptDays,
  wholeDays,
} from "../../plan/day-counts.js";
import { daysOf } from "../../plan/guard.js";
import { marked, widenAll } from "../../plan/owed.js";
import type { DayPeaks } from "../../plan/progress.js";
import { DAY } from "../../time/duration.js";
import { clip, intersect, type Span, subtract, union } from "../../time/span.js";
import { coverageOf, type JobContext, type PassContext } from "./context.js";

function isIn(spans: readonly Span[], time: number): boolean {
  return spans.some(({ from, to }) => from <= time && time < to);
}

function peaksOf({ progress }: JobContext, scope: Scope): DayPeaks {
  return progress.dayPeaks?.[scope] ?? {};
}

/** Where counting stops: at the end of the current bucket, or of today if that comes first. */
function endOf({ tables: { levels }, now }: JobContext): number {
  return (levels[0].calendar.grain.ms < DAY ? levels[0].calendar : calendarDays(levels[0])).next(now);
}

/** The days that have a peak, and the parts of them that came after it was counted. */
function countedDays(context: JobContext, scope: Scope): { known: Span[]; since: Span[]; ahead: Span[] } {
  const days = calendarDays(context.tables.levels[0]);
  const entries = Object.entries(peaksOf(context, scope)).map(([key, [, through]]) => {
    const day = { from: Number(key), to: days.next(Number(key)) };
    return { day, through: through ?? day.to };
  });
  const end = endOf(context);
  return {
    known: union(entries.map(({ day }) => day)),
    since: union(entries.map(({ day, through }) => ({ from: through, to: day.to }))),
    // After `--now`, a peak may reach further than this count does.
    ahead: union(entries.filter(({ through }) => through > end).map(({ day }) => day)),
  };
}

/**
 * Counts `spans`: whole days, or only the parts that came after their last count. In `attested`, a day has had at
 * least the rows that the finest level counts.
 */
async function countDays(
  context: JobContext,
  scope: Scope,
  spans: readonly Span[],
  attested: readonly Span[] = [],
): Promise<DayCount[]> {
  const { tables, reader } = context;
  const [base] = tables.levels;
  const [days, peaks] = [calendarDays(base), peaksOf(context, scope)];
  const { since, ahead } = countedDays(context, scope);
  const asked = clip(subtract(spans, ahead), { to: endOf(context) });
  const read = async (table: typeof base | "source", part: readonly Span[]): Promise<Map<number, number>> =>
    part.length > 0 ? reader.rowCounts(table, days, part, scope === "own") : new Map();
  const [before, after] = [subtract(asked, since), intersect(asked, since)];
  const [rowsBefore, rowsAfter] = [await read("source", before), await read("source", after)];
  const storedBefore = await read(base, intersect(before, attested));
  const storedAfter = await read(base, intersect(after, attested));
  const whole = wholeDays(base, asked);
  const starts = [rowsBefore, rowsAfter, storedBefore].flatMap((counts) => [...counts.keys()]);
  return [...new Set([...starts, ...Object.keys(peaks).map(Number), days.floor(context.now)])]
    .filter((from) => isIn(whole, from) && days.floor(from) === from)
    .map((from) => {
      const of = (counts: Map<number, number>): number => counts.get(from) ?? 0;
      const [earlier = 0] = peaks[from] ?? [];
      const peak = Math.max(earlier, of(rowsBefore), of(storedBefore)) + Math.max(of(rowsAfter), of(storedAfter));
      return { day: { from, to: days.next(from) }, rows: of(rowsBefore) + of(rowsAfter), peak };
    });
}

function remember(context: JobContext, scope: Scope, counts: readonly DayCount[]): void {
  if (counts.length === 0) return;
  const { tables, progress } = context;
  const [[base], end] = [tables.levels, endOf(context)];
  const peaks = { ...peaksOf(context, scope) };
  for (const { day, peak } of counts) peaks[day.from] = end < day.to ? [peak, end] : [peak];
  const from = coverageOf(context).expired(base)[0]?.to ?? -Infinity;
  progress.dayPeaks = { ...progress.dayPeaks, [scope]: currentPeaks(base, peaks, from) };
}

/** Forgets what these days had, because a person has vouched for what they have now. */
export function forgetDays({ tables, progress }: JobContext, spans: readonly Span[]): void {
  const days = wholeDays(tables.levels[0], spans);
  for (const peaks of Object.values(progress.dayPeaks ?? {}))
    for (const day of Object.keys(peaks)) if (isIn(days, Number(day))) delete peaks[day];
}

/** Those of these days that have no peak yet, would keep one, and have rows in the finest level. */
async function uncountedDays(context: JobContext, scope: Scope, days: readonly Span[]): Promise<Span[]> {
  const [base] = context.tables.levels;
  const spans = subtract(days, [...countedDays(context, scope).known, ...unkeptDays(peaksOf(context, scope))]);
  if (spans.length === 0) return [];
  const firsts = await context.reader.bounds(spans.map((span) => [base, "first", base.calendar.widen(span)]));
  return spans.filter((_, index) => firsts[index] !== undefined);
}

/** Which of the days that a write has `finished` are counted whole. The more often a pass runs, the fewer they are. */
async function daysToCount(
  context: PassContext,
  scope: Scope,
  finished: readonly Span[],
  changed: readonly Span[],
): Promise<Span[]> {
  const { tables, request, pass, now } = context;
  const [base] = tables.levels;
  const { known } = countedDays(context, scope);
  if (request.kind === "tick") return clip(finished, { from: known.at(-1)?.to ?? -Infinity });
  // In a long bucket, today is counted whole each time, since no part of it is final.
  const growing = base.calendar.grain.ms > DAY ? wholeDays(base, [{ from: now - DAY, to: now + 1 }]) : [];
  if (request.kind === "hourly") return subtract(finished, subtract(known, growing));
  // The audit has just read these days, and must not read them all again.
  return pass.isAuditing ? [...(await uncountedDays(context, scope, finished)), ...changed] : [...finished];
}

/** After a write to the finest level: counts the days that it has finished, for the jobs that need it ahead of a loss. */
export async function countAhead(
  context: PassContext,
  written: readonly Span[],
  changed: readonly Span[],
): Promise<void> {
  const { tables, progress, request } = context;
  const [base] = tables.levels;
  if (!hasHorizon(tables.job)) return;
  const days = calendarDays(base);
  // What a held day has now is no measure of what it had.
  const held = wholeDays(base, marked(progress, base, "held"));
  if (request.force) forgetDays(context, request.keys ? subtract(wholeDays(base, written), held) : written);
  if (request.keys || (request.kind === "tick" && !(changed.length > 0 && base.calendar.grain.ms > DAY))) return;
  // Chunks go newest first, so the one that has a day's start is its last.
  const finished = union(written.map(({ from, to }) => ({ from: days.ceil(from), to: days.ceil(to) })));
  for (const scope of scopesAhead(tables.job, base)) {
    const { since } = countedDays(context, scope);
    const whole = await daysToCount(context, scope, finished, wholeDays(base, changed));
    const spans = union([...whole, ...intersect(since, wholeDays(base, written))]);
    remember(context, scope, await countDays(context, scope, subtract(spans, held)));
  }
}

/** Where the finest level's rows tell how many the source had. Adopted counts, and those of an earlier measure, do not. */
export function attestedIn({ tables, progress }: JobContext, spans: readonly Span[]): Span[] {
  const [base] = tables.levels;
  const { shape } = tables.job;
  if (shape.type === "query" || base.calendar.grain.ms > DAY) return [];
  const counts = (shape.type === "measures" ? shape.measures : []).filter(({ type }) => type === "count");
  const blank = Object.entries(progress.levels[base.name]?.blank ?? {});
  const redefined = blank.flatMap(([measure, holes]) => (counts.some(({ name }) => name === measure) ? holes : []));
  return subtract(spans, [...redefined, ...marked(progress, base, "adopted")]);
}

/** Whether no day of these whole buckets has lost a row since it was counted. If so, it remembers what they have now. */
export async function hasEveryRow(context: JobContext, spans: readonly Span[]): Promise<boolean> {
  const { job } = context.tables;
  const scope = scopeOf(job);
  // A query's other tables are not counted. A bucket is counted whole, so one known day stands for all of its days.
  const { known } = countedDays(context, scope);
  const base = context.tables.levels[0];
  if (job.shape.type === "query" || subtract(spans, widenAll(base, known)).length > 0) return false;
  const counts = await countDays(context, scope, spans);
  if (counts.some((each) => lostRows(each) > 0)) return false;
  remember(context, scope, counts);
  return true;
}

/** Whether the days of this span have lost any row since they were counted. Undefined if they never were. */
export async function hasLostRows(context: JobContext, span: Span): Promise<boolean | undefined> {
  const { job, levels } = context.tables;
  const scope = scopeOf(job);
  const known = intersect(wholeDays(levels[0], [span]), countedDays(context, scope).known);
  return known.length > 0 ? (await countDays(context, scope, known)).some((each) => lostRows(each) > 0) : undefined;
}

export interface DayVerdict {
  /** The days that have lost too many rows, whatever a comparison shows. */
  readonly purged: Span[];
  /** The days, or longer buckets, whose rows have only left the job's filter. */
  readonly intact: Span[];
}

/** Judges those of these whole days that have not expired and are not forced. */
export async function judgeDays(context: JobContext, coverage: Coverage, spans: readonly Span[]): Promise<DayVerdict> {
  const { tables, progress } = context;
  const { job, levels } = tables;
  const [base] = levels;
  const forced = intersect(coverage.forced, spans);
  const days = hasHorizon(job) ? subtract(spans, wholeDays(base, [...coverage.protected(base), ...forced])) : [];
  if (days.length === 0) return { purged: [], intact: [] };
  const attested = attestedIn(context, days);
  const { known } = countedDays(context, "all");
  // Only all of the source's rows can be compared from one definition to the next.
  const purgedOfAll = async (some: readonly Span[]): Promise<Span[]> =>
    purgedDays(await countDays(context, "all", some, subtract(attested, known)));
  if (progress.isRefiltered) return { purged: await purgedOfAll(days), intact: [] };

  const scope = scopeOf(job);
  const own = await countDays(context, scope, days, attested);
  remember(context, scope, own);
  if (scope === "all") return { purged: purgedDays(own), intact: [] };
  // A hold that began under another filter goes on.
  const standing = await purgedOfAll(intersect(days, wholeDays(base, marked(progress, base, "held"))));
  // Rows that leave a join may have been purged from its other table.
  if (!job.source.where || job.source.join || lookupsOf(job).length > 0)
    return { purged: union([...standing, ...purgedDays(own)]), intact: [] };

  const all = await countDays(context, "all", days, attested);
  const isIntact = (span: Span): boolean => {
    const wasCounted = intersect(known, [span]).length > 0 || span.from >= (known.at(-1)?.to ?? Infinity);
    const inside = (counts: readonly DayCount[]): DayCount[] => counts.filter(({ day }) => isIn([span], day.from));
    return wasCounted && hasKeptRows(inside(all), inside(own));
  };
  const purged = union([...standing, ...purgedDays(own.filter(({ day }) => !isIntact(day)))]);
  const units = all.map(({ day }) => daysOf(base).widen(day)).filter(isIntact);
  return { purged, intact: subtract(union(units), purged) };
}

/** For a rebuild: those of these days, if they start at or after `from`, that have lost too many of their peak's rows. */
export async function purgedSinceCounted(
  context: JobContext,
  scope: Scope,
  days: readonly Span[],
  from: number,
): Promise<Span[]> {
  const { known } = countedDays(context, scope);
  const whole = clip(intersect(days, known), { from: calendarDays(context.tables.levels[0]).ceil(from) });
  return purgedDays(await countDays(context, scope, whole));
}
