// Which time each table can give a query. `plan/coverage.ts` says what is right; this adds what a reader must know.
import { coverage, type Coverage, hasHorizon } from "../plan/coverage.js";
import { vanishedSpans } from "../plan/guard.js";
import { removedBefore } from "../plan/keep.js";
import { lacksFor, lacksIn, spanOf } from "../plan/lacks.js";
import type { BoundJob, Level } from "../plan/level.js";
import { sweepsOf, waitsForSweeps, windowOf } from "../plan/open.js";
import { marked, widenAll } from "../plan/owed.js";
import type { LevelProgress, Progress } from "../plan/progress.js";
import { unkeyedIn } from "../plan/unkeyed.js";
import { upstreamThrough } from "../plan/upstream.js";
import { DAY, HOUR } from "../time/duration.js";
import { isTimeless } from "../time/grain.js";
import { ALL_TIME, clip, coarsen, intersect, type Span, subtract, union } from "../time/span.js";

const MAX_NEW_SPANS = 200;
/** As far as a tick may reach back beyond its lookback, to its anchor. */
const ANCHOR_REACH = 6 * HOUR;
/** Later than any real row, and early enough for every calendar to have an edge after it. */
const END_OF_TIME = ALL_TIME.to - 800 * DAY;

/** What was seen of a job's tables, beside its progress. */
export interface Sighting {
  readonly clock: number;
  readonly isLive: boolean;
  /** Those that the query groups or filters by. */
  readonly dimensions: readonly string[];
  /** Each level's first bucket. Unset if this user cannot see every row. */
  readonly firsts: ReadonlyMap<Level, number | undefined> | undefined;
  /** The levels whose tables do not exist. */
  readonly missing: readonly Level[];
  /** The source's oldest row, or Infinity if it is empty. Unset if that was not looked for. */
  readonly firstRow: number | undefined;
  /** Where tracking has found rows that no tick has counted. */
  readonly newRows: readonly Span[];
  /** Row-level security shows this user other rows of the source than the job counts. */
  readonly isSourceHidden: boolean;
}

export interface Supply {
  readonly progress: Progress;
  readonly sighting: Sighting;
  readonly coverage: Coverage;
  /** Where a level has all that the job has counted of these measures. */
  level(level: Level, measures: readonly string[]): Span[];
  /** Where the source may be read. */
  readonly source: readonly Span[];
  /** Where no table has these measures, nor the source, because an upstream added or edited a column later. */
  lacking(measures: readonly string[]): Span[];
  /** Where the source may have rows that the tables lack. No level may answer for this time. */
  readonly fresh: readonly Span[];
  /** The next tick's window, and all later time. */
  readonly tail: Span;
  /** Where the job has counted nothing, so that no table need be read. */
  readonly blank: readonly Span[];
  /** Holds, and what the guard has yet to hold. */
  readonly held: readonly Span[];
  readonly gaps: readonly Span[];
  readonly closed: readonly Span[];
  /** Rows that came later are not counted. */
  readonly asOf: number;
}

function before(to: number): Span {
  return { from: -Infinity, to };
}

function after(from: number): Span {
  return { from, to: Infinity };
}

/** A tick that is under way has moved its watermark, but has perhaps not yet read the time since the last one. */
function countedThrough({ levels: [base] }: BoundJob, progress: Progress): number {
  const unread = marked(progress, base, "unread").at(-1);
  return unread && unread.to >= progress.watermarks.tick ? unread.from : progress.watermarks.tick;
}

/**
 * Progress without the debts that leave a bucket as whole as it was. A sweep only looks for changes, and a protected
 * bucket will be spared. Without `live`, the same holds for a tick's lookback.
 */
function settle(bound: BoundJob, progress: Progress, actual: Coverage, isLive: boolean): Progress {
  const [base] = bound.levels;
  const levels = { ...progress.levels };
  for (const level of bound.levels.filter(({ input }) => !input)) {
    const state = levels[level.name];
    if (!state || state.carry) continue;
    const owed: LevelProgress["owed"] = { ...state.owed };
    let { unread = [] } = state;
    if (level === base) [owed.hourly, owed.daily] = [[], []];
    if (level === base && !isLive && !bound.cursor) {
      const through = countedThrough(bound, progress);
      owed.tick = [];
      unread = subtract(unread, [{ from: through, to: base.calendar.ceil(through) }]);
    }
    const spared = actual.protected(level);
    const left = Object.entries(owed).map(([kind, spans]) => [kind, subtract(spans, spared)] as const);
    levels[level.name] = { ...state, owed: Object.fromEntries(left), unread, held: actual.held(level) };
  }
  const following = progress.following && {
    ...progress.following,
    links: isLive ? progress.following.links : [],
    waits: (progress.following.waits ?? []).filter(({ isRoutine }) => !isRoutine),
  };
  // Without `live`, the buckets that are still growing are wanted as they stand.
  return {
    ...progress,
    levels,
    following,
    watermarks: { ...progress.watermarks, ...(!isLive && { tick: END_OF_TIME }) },
  };
}

/** Where ticks may have counted rows that a level which `waitsForSweeps` has not yet read. */
function behindTicks(bound: BoundJob, progress: Progress, level: Level, clock: number): Span[] {
  if (!waitsForSweeps(bound, level)) return [];
  const { job } = bound;
  const since = sweepsOf(job).flatMap(([kind]) => (progress.watermarks[kind] < progress.watermarks.tick ? [kind] : []));
  if (job.track) return since.map((kind) => after(windowOf(bound, progress, kind, clock).from));
  if (since.length < sweepsOf(job).length) return [];
  const sweptAt = Math.max(...since.map((kind) => progress.watermarks[kind]));
  return [after(sweptAt - job.rhythms.tick.lookback - ANCHOR_REACH)];
}

/** Where a level has lost its oldest rows, though no pass has noticed: progress or another level knows of older ones. */
function pruned({ job, levels }: BoundJob, progress: Progress, { firsts }: Sighting, level: Level): Span[] {
  if (!firsts) return [];
  const { first: recorded, anchor } = progress.levels[level.name] ?? {};
  const own = firsts.get(level) ?? Infinity;
  if (own === Infinity && anchor !== undefined) return [before(level.calendar.next(anchor))];
  // A `query` may rightly give rows at one grain and none at another, so only what has expired is in doubt.
  const witnesses = job.shape.type === "query" ? levels.slice(0, 1) : levels;
  const older = witnesses.flatMap((other) => {
    const first = Math.min(firsts.get(other) ?? Infinity, progress.levels[other.name]?.first ?? Infinity);
    return first < Infinity && !isTimeless(other.calendar.grain) && other.calendar.next(first) <= own ? [first] : [];
  });
  // A row from removed time does not show that any came after it.
  const kept = [recorded ?? Infinity, ...older].filter((first) => first >= removedBefore(progress, level));
  return union([{ from: Math.min(...kept), to: own }]);
}

/** Where the source's oldest rows have gone. The guard holds the buckets at its next look. */
function vanished({ job, levels: [base] }: BoundJob, progress: Progress, { firstRow }: Sighting): Span[] {
  if (!hasHorizon(job)) return [];
  const to = Math.min(firstRow ?? -Infinity, base.calendar.floor(progress.watermarks.tick));
  return [...vanishedSpans(progress, base), ...widenAll(base, [{ from: progress.firstRow ?? Infinity, to }])];
}

export function supplyOf(bound: BoundJob, progress: Progress, sighting: Sighting): Supply {
  const { job, levels, since } = bound;
  const { clock, isLive, firsts } = sighting;
  const [base] = levels;
  const isTimed = !isTimeless(base.calendar.grain);
  const actual = coverage(bound, progress, { now: clock }, clock);
  const settled = coverage(bound, settle(bound, progress, actual, isLive), { now: END_OF_TIME }, clock);
  // Where the finest level is removed, the levels above carry its holds and gaps.
  const ofAny = (own: (level: Level) => Span[]): Span[] => intersect(levels.flatMap(own), actual.removed(base));
  // A level is held when the one below has lost rows, so no table is trusted there. One that reads the source is alone.
  const linked = levels.filter((level) => level === base || level.input);
  const held = union([...linked.flatMap((level) => actual.held(level)), ...ofAny((level) => actual.held(level))]);
  const unread = [...marked(progress, base, "unread"), after(progress.watermarks.tick)];
  const gaps = union([
    ...[...actual.gaps(base), ...ofAny((level) => actual.gaps(level))],
    ...intersect(intersect(unread, actual.expired(base)), actual.protected(base)),
  ]);
  const closed = progress.closedThrough === undefined ? [] : [before(progress.closedThrough)];
  const gone = vanished(bound, progress, sighting);
  const through = isLive ? clock : countedThrough(bound, progress);
  const newest = Math.max(through, progress.levels[base.name]?.anchor ?? through);
  // A tick that is under way may be writing the newest buckets.
  const isTicking = through < progress.watermarks.tick;
  const uncounted =
    isLive || !isTimed ? [] : [after(bound.cursor ? END_OF_TIME : base.calendar.next(isTicking ? through : newest))];
  const partlyBlank = new Set(Object.values(progress.levels).flatMap(({ blank }) => Object.keys(blank ?? {})));
  for (const measure of lacksIn(progress).flatMap(({ measures }) => measures)) partlyBlank.add(measure);
  const lacking: Supply["lacking"] = (measures) => lacksFor(progress, measures, sighting.dimensions).map(spanOf);

  const level: Supply["level"] = (each, measures) => {
    if (sighting.missing.includes(each)) return [];
    const isBlank = measures.filter((measure) => partlyBlank.has(measure));
    const complete = isBlank.reduce(
      (left, measure) => intersect(left, settled.complete(each, measure)),
      settled.complete(each),
    );
    const lost = pruned(bound, progress, sighting, each);
    const doubted = [
      ...held,
      ...sighting.dimensions.flatMap((dimension) => unkeyedIn(progress, dimension)),
      ...lacking(measures),
      ...behindTicks(bound, progress, each, clock),
      ...(job.shape.type === "query" && each !== base ? intersect(lost, actual.expired(each)) : lost),
    ];
    if (isTimeless(each.calendar.grain)) return doubted.length > 0 || (isLive && isTimed) ? [] : complete;
    return subtract(complete, doubted);
  };

  const unreadable = [
    ...[...actual.protected(base), ...gaps, ...held, ...gone, ...closed, ...settled.awaited(base)],
    ...(progress.levels[base.name]?.carry?.spans ?? []),
    ...(since === undefined || !isTimed ? [] : [before(since)]),
  ];
  const readable = isLive ? subtract([ALL_TIME], unreadable) : [];
  const source = sighting.isSourceHidden ? [] : readable;
  const tail = isTimed ? { from: windowOf(bound, progress, "tick", clock).from, to: END_OF_TIME } : ALL_TIME;
  const late = sighting.isSourceHidden && job.track ? [ALL_TIME] : coarsen(sighting.newRows, MAX_NEW_SPANS);
  const fresh = intersect(widenAll(base, [tail, ...late]), readable);

  const starts = levels
    .filter(({ calendar }) => !isTimeless(calendar.grain))
    .map((each) => firsts?.get(each) ?? Infinity);
  const known = firsts && isTimed && sighting.missing.length === 0 ? levels : [];
  const empty = clip(
    known.flatMap((each) => level(each, [])),
    { to: Math.min(...starts) },
  );
  const isStarted = !progress.pending?.length && !progress.rebuilding;
  return {
    ...{ progress, sighting, coverage: actual, level, source, lacking, fresh, tail, gaps, closed },
    blank: subtract([...empty, ...(isStarted ? uncounted : [])], [...fresh, ...settled.awaited(base)]),
    held: subtract([...held, ...gone], actual.protected(base)),
    asOf: Math.min(through, upstreamThrough(progress)),
  };
}
