// The guard's rules: which stored buckets must not be replaced, because the source seems to have been purged there.
import { Calendar } from "../time/calendar.js";
import { DAY } from "../time/duration.js";
import { parseGrain } from "../time/grain.js";
import { ALL_TIME, clip, hull, intersect, type Span, subtract, union } from "../time/span.js";
import { type Level, spansOf } from "./level.js";
import { marked, widenAll } from "./owed.js";
import type { Progress } from "./progress.js";

/** One bucket's target rows against its query's. */
export interface BucketComparison {
  readonly bucket: number;
  /** The keys that are stored, expected or both. */
  readonly compared: number;
  readonly missing: number;
  readonly extra: number;
  readonly different: number;
  /** The sums of the job's plain `count()`, if it has one. NULL counts as 0. */
  readonly counts?: { readonly stored: number; readonly expected: number };
}

/** Fewer buckets than this whose count has halved are taken as corrections, unless each is longer than a day. */
const MIN_THINNED_BUCKETS = 3;

export function storedRows({ compared, missing }: BucketComparison): number {
  return compared - missing;
}

export function differs({ missing, extra, different }: BucketComparison): boolean {
  return missing + extra + different > 0;
}

export function changesStoredRows({ extra, different }: BucketComparison): boolean {
  return extra + different > 0;
}

/** Whether a replace may take rows away. With no count to go by, any change to a stored row may. */
export function losesRows(bucket: BucketComparison): boolean {
  const { counts } = bucket;
  return counts?.stored ? counts.expected < counts.stored : changesStoredRows(bucket);
}

/** Whether the source has a bucket's stored rows, or has as many under other keys, as it does for carried rows. */
export function keepsRows(bucket: BucketComparison): boolean {
  const { missing, extra } = bucket;
  return !changesStoredRows(bucket) || (extra === storedRows(bucket) && missing >= extra);
}

function isThinned({ counts }: BucketComparison): boolean {
  return counts !== undefined && 2 * counts.expected < counts.stored;
}

function rowsKept(bucket: BucketComparison, countsThinning: boolean): number {
  const expected = bucket.compared - bucket.extra;
  // Rows that only merge, as when a lookup gives two keys one name, are not lost.
  if (!losesRows(bucket)) return Math.max(storedRows(bucket), expected);
  return countsThinning && isThinned(bucket) ? 0 : expected;
}

/** Whether these buckets would keep under half of their stored rows. */
export function isHalved(buckets: readonly BucketComparison[], countsThinning: boolean = true): boolean {
  return buckets.reduce((sum, bucket) => sum + 2 * rowsKept(bucket, countsThinning) - storedRows(bucket), 0) < 0;
}

/** The calendar of what the guard judges as a whole: a day, or a bucket if that is longer. */
export function daysOf({ calendar }: Level): Calendar {
  return calendar.grain.ms >= DAY ? calendar : new Calendar(parseGrain("1d"), calendar.zone);
}

/** These spans as whole days, with the day before and the day after each. */
export function withDaysAround(level: Level, spans: readonly Span[]): Span[] {
  const days = daysOf(level);
  const around = spans.map((span) => days.widen(span)).map(({ from, to }) => ({ from: from - 1, to: to + 1 }));
  return widenAll(
    level,
    clip(around, ALL_TIME).map((span) => days.widen(span)),
  );
}

/**
 * The days that would keep under half of their rows, and what the days beside them would lose, since a purge seldom ends
 * at midnight. `buckets` are all those of some whole days. `purged` is other time that is known to have been purged.
 * A level that `standsIn` for a finer one has fewer rows to lose, so a day whose count would halve is among them too.
 */
export function halvedSpans(
  level: Level,
  buckets: readonly BucketComparison[],
  purged: readonly Span[],
  now: number,
  standsIn: boolean = false,
): Span[] {
  const days = daysOf(level);
  const byDay = new Map<number, BucketComparison[]>();
  for (const bucket of buckets) {
    const from = days.floor(bucket.bucket);
    if (!byDay.has(from)) byDay.set(from, []);
    byDay.get(from)?.push(bucket);
  }
  const countsThinning = days.grain.ms > DAY || buckets.filter(isThinned).length >= MIN_THINNED_BUCKETS;
  const losses = [...byDay].flatMap(([from, own]) => {
    const loss = hull(spansOf(level, own.filter(losesRows)));
    const surplus = own.reduce((sum, { counts }) => sum + (counts ? 2 * counts.expected - counts.stored : 0), 0);
    const isLost = isHalved(own, countsThinning) || (standsIn && surplus < 0);
    return loss ? [{ day: { from, to: days.next(from) }, loss, isHalved: isLost }] : [];
  });
  const gone = union([...purged, ...losses.filter((each) => each.isHalved).map(({ day }) => day)]);
  const isGone = (time: number): boolean => gone.some(({ from, to }) => from <= time && time < to);
  const held = losses.flatMap(({ day, loss, isHalved: isWhole }) => {
    const [joinsEarlier, joinsLater] = [isWhole || isGone(day.from - 1), isWhole || isGone(day.to)];
    // The rest of today must stay open for new rows.
    const span = { from: joinsEarlier ? day.from : loss.from, to: joinsLater && day.to <= now ? day.to : loss.to };
    return joinsEarlier || joinsLater ? [span] : [];
  });
  // A bucket whose count has not fallen may still have swapped purged rows for late ones.
  const gaining = buckets.filter((bucket) => differs(bucket) && !changesStoredRows(bucket));
  return subtract(widenAll(level, held), spansOf(level, gaining));
}

/** A level's buckets from the oldest row that has vanished to the source's oldest row now. */
export function vanishedSpans({ vanishedFrom, firstRow = ALL_TIME.to }: Progress, level: Level): Span[] {
  return vanishedFrom === undefined ? [] : widenAll(level, [{ from: vanishedFrom, to: firstRow }]);
}

/**
 * Those of `spans` that were marked as held when the source's oldest rows vanished, and that a replace would change.
 * `buckets` are those that differ.
 */
export function confirmedVanished(
  progress: Progress,
  level: Level,
  spans: readonly Span[],
  buckets: readonly BucketComparison[],
): Span[] {
  const [held, vanished] = [marked(progress, level, "held"), vanishedSpans(progress, level)];
  // `vanishedFrom` may name only a bucket. If the grain has become finer since, the hold starts before it.
  const earlier = vanished.flatMap(({ from }) => clip(held, { to: from }).filter(({ to }) => to === from));
  const suspect = intersect(intersect(spans, held), union([...earlier, ...vanished]));
  // The bucket of the source's oldest row is judged by itself, since it may have lost nothing, and only have gained.
  const edge = progress.firstRow === undefined ? Infinity : level.calendar.floor(progress.firstRow);
  const changing = spansOf(
    level,
    buckets.filter((each) => (each.bucket < edge ? storedRows(each) > 0 : changesStoredRows(each))),
  );
  return union(
    [clip(suspect, { to: edge }), clip(suspect, { from: edge })].flatMap((part) =>
      intersect(part, changing).length > 0 ? part : [],
    ),
  );
}

/** Where the finest level has been lost, and the source no longer has the rows to rebuild it. */
export function lostForGood(progress: Progress, base: Level): Span[] {
  return intersect(marked(progress, base, "lost"), vanishedSpans(progress, base));
}
