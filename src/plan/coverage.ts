import type { Job } from "../define/job.js";
import { isTimeless } from "../time/grain.js";
import { ALL_TIME, intersect, type Span, subtract } from "../time/span.js";
import { type BoundJob, hasKeys, type Level, timeUpTo } from "./level.js";
import { longestLookback } from "./open.js";
import { blankBefore, owedBy, widenAll } from "./owed.js";
import type { Progress } from "./progress.js";

/** The times that a command knows beyond what progress stores. */
export interface Bounds {
  /** The moment that is planned for, which `--now` may set. */
  readonly now: number;
  /** The span of a `--force`. */
  readonly forced?: Span | undefined;
  /** The keys that `--force` is limited to. It does not apply to a breakdown that mixes them with others. */
  readonly forcedKeys?: object | undefined;
  /** The first time in each table that was probed and has rows. Only `unverifiable` needs it. */
  readonly firsts?: ReadonlyMap<Level | "source", number | undefined>;
}

/** What may be overwritten. Each answer comes from progress as it is at the time of the call. */
export interface Coverage {
  /** The buckets that must stay as they are, because the level's input no longer has all their rows. */
  protected(level: Level): Span[];
  /** Those of these protected spans that stay so. The others are owed again as backfill refills the level's input. */
  permanent(level: Level, spans: readonly Span[]): Span[];
  /** A replace must not empty a bucket that ends by this time. */
  keepBefore(level: Level): number;
  /** The buckets that may rightly differ from their input, so that `verify` neither compares nor repairs them. */
  unverifiable(level: Level): Span[];
  /** Whether the tables of a rebuild have all their history, and so may replace the targets. */
  canSwap(): boolean;
}

export function hasHorizon({ source, targets }: Job): boolean {
  return source.retention !== "forever" && !isTimeless(targets[0].grain);
}

/** The time before which the source's rows are gone. `clock` is the real time, since `--now` brings no rows back. */
export function horizonOf(job: Job, progress: Progress, clock: number): number | undefined {
  if (!hasHorizon(job)) return undefined;
  const { retention } = job.source;
  if (typeof retention !== "number") return progress.horizon;
  return Math.max(clock - retention, progress.horizon ?? -Infinity);
}

function before(to: number): Span {
  return { from: ALL_TIME.from, to };
}

export function coverage(bound: BoundJob, progress: Progress, bounds: Bounds, clock: number): Coverage {
  const { job, since = ALL_TIME.from } = bound;
  const { now, firsts } = bounds;
  const forcedAt = (level: Level): Span | undefined => (hasKeys(level, bounds.forcedKeys) ? bounds.forced : undefined);
  const horizon = (): number => horizonOf(job, progress, clock) ?? -Infinity;

  function missingInput(level: Level): Span[] {
    if (!level.input) return horizon() === -Infinity ? [] : [before(horizon())];
    const awaited = progress.levels[level.name]?.awaits ?? [];
    const blank = Object.entries(blankBefore(progress, level)).filter(([measure]) => awaited.includes(measure));
    return [...(progress.levels[level.input.name]?.lost ?? []), ...blank.map(([, to]) => before(to))];
  }

  function protectedSpans(level: Level): Span[] {
    const forced = forcedAt(level);
    if (!forced) return widenAll(level, missingInput(level));
    // `--force` applies only inside its span, so a coarse bucket that also lacks input outside it stays protected.
    const from = forced.from <= since ? -Infinity : forced.from;
    return widenAll(level, subtract(missingInput(level), [{ from, to: forced.to }]));
  }

  /** The buckets that keep a measure's values from an earlier definition. */
  function superseded(level: Level): Span[] {
    return Object.entries(blankBefore(progress, level))
      .filter(([measure]) => Object.hasOwn(progress.formerMeasures ?? {}, measure))
      .map(([, cutoff]) => ({ from: level.calendar.floor(ALL_TIME.from), to: level.calendar.floor(cutoff) }));
  }

  /** Before the horizon, a finer level may have been purged with the source. A repair must not copy that upward. */
  function purgedBelow(level: Level): Span[] {
    if (!level.input) return [];
    const all = timeUpTo(level, now);
    const inputFirst = firsts?.get(level.input);
    if ((firsts?.get(level) ?? Infinity) >= level.calendar.floor(inputFirst ?? all.to)) return [];
    return widenAll(level, [{ from: all.from, to: Math.min(horizon(), inputFirst ?? Infinity) }]);
  }

  return {
    protected: protectedSpans,
    permanent(level, spans) {
      const { input } = level;
      const state = input && progress.levels[input.name];
      if (!input || !state?.owed.backfill) return [...spans];
      return input.input ? [] : intersect(spans, widenAll(level, intersect(state.lost ?? [], protectedSpans(input))));
    },
    keepBefore(level) {
      // With no declared retention, an old bucket whose rows have all gone was more likely purged than corrected.
      const isGuessing = hasHorizon(job) && job.source.retention === undefined && !level.input;
      return isGuessing && !forcedAt(level) ? now - longestLookback(job) : -Infinity;
    },
    unverifiable(level) {
      if (isTimeless(level.calendar.grain))
        return level.input && protectedSpans(level).length > 0 ? [timeUpTo(level, now)] : [];
      return [...protectedSpans(level), ...superseded(level), ...purgedBelow(level)];
    },
    canSwap: () => progress.rebuilding !== undefined && owedBy(progress, "backfill").length === 0,
  };
}
