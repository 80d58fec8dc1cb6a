// Finds a purge that no pass has noticed yet, in old time that a query has read from the source.
import type { Filter, Part, Question } from "../engines/answers.js";
import { hasHorizon } from "../plan/coverage.js";
import {
  calendarDays,
  type DayCount,
  hasKeptRows,
  lostRows,
  purgedDays,
  type Scope,
  scopeOf,
} from "../plan/day-counts.js";
import { daysOf, withDaysAround } from "../plan/guard.js";
import type { Level } from "../plan/level.js";
import { widenAll } from "../plan/owed.js";
import { DAY } from "../time/duration.js";
import { isTimeless } from "../time/grain.js";
import { intersect, type Span, subtract, union } from "../time/span.js";
import { hasDimensions, type Setting } from "./choose.js";
import { narrowAll } from "./edges.js";

/** More days than any range has. */
const MAX_DAYS = 4_000_000;

/**
 * The guard's other rules have no minimum, and may hold a day of three rows that has lost two. So a query refuses any
 * halved day that a level has yet to follow.
 */
const MIN_UNFOLLOWED_ROWS = 1;

interface Limits {
  /** The measures that the tables do not hold yet. */
  readonly unapplied: readonly string[];
  readonly timeLeft: () => number;
}

/** Compares each day's rows. With no plain `count()`, it sees only the days that have lost all of them. */
async function lossesIn(
  { answers, supply }: Setting,
  level: Level,
  given: readonly Span[],
  where: readonly Filter[],
  { unapplied, timeLeft }: Limits,
): Promise<DayCount[]> {
  const step = daysOf(level);
  const spans = narrowAll(level.calendar, intersect(widenAll(level, given), supply.source));
  const name = answers.countIn(level);
  const count = name !== undefined && !unapplied.includes(name) ? name : undefined;
  const totalsIn = async (table: Part["table"]): Promise<Map<number, number>> => {
    const selection = { step, measures: count ? [count] : [], parts: [{ table, spans }], isMerged: true };
    const { rows } = await answers.ask(
      { ...selection, groupBy: [], where, probes: new Map(), limit: MAX_DAYS },
      timeLeft(),
    );
    return new Map(rows.map((row) => [Number(row.bucket_at), count ? Number(row.m0) : 1]));
  };
  const stored = spans.length > 0 ? await totalsIn(level) : new Map<number, number>();
  if (stored.size === 0) return [];
  const found = await totalsIn("source");
  return [...stored]
    .map(([from, peak]) => ({ day: { from, to: step.next(from) }, rows: found.get(from) ?? 0, peak }))
    .filter((each) => lostRows(each) > 0);
}

/** Losses that a level has already followed add up, as they do for the guard. */
function withEarlierLosses({ bound, supply }: Setting, level: Level, losses: readonly DayCount[]): DayCount[] {
  const peaks = level.calendar.grain.ms <= DAY ? supply.progress.dayPeaks?.[scopeOf(bound.job)] : undefined;
  return losses.map((each) => {
    const [earlier = 0] = subtract([each.day], supply.source).length > 0 ? [] : (peaks?.[each.day.from] ?? []);
    return { ...each, peak: Math.max(each.peak, earlier) };
  });
}

/** Those of these days on which the finest level has over twice as many rows as the source. */
async function unfollowedDays(
  { bound, answers }: Setting,
  counts: readonly DayCount[],
  { timeLeft }: Limits,
): Promise<DayCount[]> {
  const [base] = bound.levels;
  if (counts.length === 0 || base.calendar.grain.ms > DAY) return [];
  const parts = [{ table: base, spans: union(counts.map(({ day }) => day)) }];
  const selection = { step: base.calendar, measures: [], parts, isMerged: true };
  const groupBy = answers.dimensions.map(({ name }) => name);
  const { rows } = await answers.ask(
    { ...selection, groupBy, where: [], probes: new Map(), limit: MAX_DAYS },
    timeLeft(),
  );
  const days = rows.map((row) => calendarDays(base).floor(Number(row.bucket_at)));
  return counts.filter((each) => days.filter((from) => from === each.day.from).length > 2 * each.rows);
}

/** What a question reads from the source, apart from the live tail. */
export function oldSourceSpans({ bound, supply }: Setting, { parts, top }: Question): Span[] {
  const read = [...parts, ...(top?.parts ?? [])].flatMap(({ table, spans }) => (table === "source" ? spans : []));
  return subtract(read, widenAll(bound.levels[0], [supply.tail]));
}

/** Where no level counts each day's rows, the source is compared with what the guard has counted. */
async function purgedByPeaks(setting: Setting, spans: readonly Span[], limits: Limits): Promise<Span[]> {
  const { bound, answers, supply } = setting;
  const [base] = bound.levels;
  const days = calendarDays(base);
  const readable = narrowAll(days, intersect(withDaysAround(base, spans), supply.source));
  const count = async (scope: Scope, within: readonly Span[]): Promise<DayCount[]> => {
    const known = Object.entries(supply.progress.dayPeaks?.[scope] ?? {})
      .map(([from, [peak]]) => ({ day: { from: Number(from), to: days.next(Number(from)) }, peak }))
      .filter(({ day }) => intersect([day], within).length > 0);
    if (known.length === 0) return [];
    const found = await answers.sourceRows(
      days,
      union(known.map(({ day }) => day)),
      scope === "own",
      limits.timeLeft(),
    );
    return known.map((each) => ({ ...each, rows: found.get(each.day.from) ?? 0 }));
  };
  const scope = scopeOf(bound.job);
  const own = await count(scope, readable);
  // A peak outlasts a correction, so the finest level must show that so small a loss has not been followed.
  const small = own.filter((each) => purgedDays([each], MIN_UNFOLLOWED_ROWS).length > purgedDays([each]).length);
  const unfollowed = await unfollowedDays(setting, small, limits);
  const purged = intersect(union([...purgedDays(own), ...unfollowed.map(({ day }) => day)]), spans);
  if (scope === "all" || purged.length === 0) return purged;
  // Rows that have only left the filter are no purge.
  const all = await count("all", purged);
  const on = (counts: readonly DayCount[], from: number): DayCount[] => counts.filter(({ day }) => day.from === from);
  const intact = all.filter(({ day }) => hasKeptRows(on(all, day.from), on(own, day.from)));
  return subtract(purged, union(intact.map(({ day }) => day)));
}

/**
 * As for the guard, that is a day that has lost over half of its rows, or has lost any beside such a day. Smaller
 * losses are corrections. The probe of the source's oldest row misses a purge that leaves an older row behind.
 */
export async function purgedIn(setting: Setting, question: Question, limits: Limits): Promise<Span[]> {
  const { bound, supply } = setting;
  if (!hasHorizon(bound.job)) return [];
  let left = oldSourceSpans(setting, question);
  const [base] = bound.levels;
  const hasDayCounts = setting.answers.countIn(base) !== undefined && base.calendar.grain.ms <= DAY;
  const purged = hasDayCounts || left.length === 0 ? [] : await purgedByPeaks(setting, left, limits);
  for (const level of bound.levels) {
    if (left.length === 0) break;
    if (isTimeless(level.calendar.grain) || supply.sighting.missing.includes(level)) continue;
    const own = subtract(left, supply.coverage.removed(level));
    left = subtract(left, own);
    // The query's filter may have an index, so the whole source is counted only if some of those rows are gone.
    const where = hasDimensions(setting, level) ? question.where : [];
    const losing = (await lossesIn(setting, level, own, where, limits)).map(({ day }) => day);
    const suspect = intersect(losing, own);
    if (suspect.length === 0) continue;
    const losses = await lossesIn(setting, level, withDaysAround(level, suspect), [], limits);
    const days = purgedDays(withEarlierLosses(setting, level, losses), MIN_UNFOLLOWED_ROWS);
    // Late rows of other keys may make up the count of a day beside those.
    purged.push(...intersect(suspect, withDaysAround(level, days)));
  }
  return union(purged);
}
