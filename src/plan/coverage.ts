import type { Job } from "../define/job.js";
import { isTimeless } from "../time/grain.js";
import { resolveMoment } from "../time/moment.js";
import { ALL_TIME, intersect, type Span, subtract, union } from "../time/span.js";
import { UTC, Zone } from "../time/zone.js";
import { closedSpans } from "./close.js";
import { bypassedSpans } from "./keep.js";
import { lacksIn } from "./lacks.js";
import { type BoundJob, fromSource, hasKeys, type Level, timeUpTo } from "./level.js";
import { blankBefore, marked, owedAt, owedBy, widenAll } from "./owed.js";
import type { Progress } from "./progress.js";
import { awaitedSpans, upstreamThrough } from "./upstream.js";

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

/** Which spans of which level are right, and which may be written. Each answer is from progress as it is at the call. */
export interface Coverage {
  /** The buckets that start before the horizon. */
  expired(level: Level): Span[];
  /** The buckets that `close` has closed. A level that reads another follows that one there too. */
  closed(level: Level): Span[];
  /** The buckets that must stay as they are, because they are closed, or their input no longer has all their rows. */
  protected(level: Level): Span[];
  /** Those of these spans that are not protected. The guard may still hold them. */
  writable(level: Level, spans: readonly Span[]): Span[];
  /** Those of these protected spans that stay so. The others are owed again as the level's input is refilled. */
  permanent(level: Level, spans: readonly Span[]): Span[];
  /** The buckets that the guard has refused to replace. */
  held(level: Level): Span[];
  /** The buckets that lack rows for good, in this level or in one that it reads. */
  gaps(level: Level): Span[];
  /** The buckets that `keep` has given up. */
  removed(level: Level): Span[];
  /** The buckets that the level computes from the source, because its input is removed there. */
  bypassed(level: Level): Span[];
  /** The whole buckets that hold all that the job has counted, up to its last tick. Expired ones count too. */
  complete(level: Level, measure?: string): Span[];
  /** The buckets that may rightly differ from their input, so that `verify` neither compares nor repairs them. */
  unverifiable(level: Level): Span[];
  /** The buckets whose source rows another job has still to write, or lacks. Not even the source has them right. */
  awaited(level: Level): Span[];
  /** The time that `--force` or an upstream job vouches for. A `--force` is open at an end that reaches `since` or the present. */
  readonly forced: readonly Span[];
  /** Whether the tables of a rebuild have all their history, and so may replace the targets. */
  canSwap(): boolean;
}

export function hasHorizon({ source, targets }: Job): boolean {
  return source.retention !== "forever" && !isTimeless(targets[0].grain);
}

function declaredHorizon({ source: { retention } }: Job, zone: Zone, clock: number): number | undefined {
  if (retention === undefined || retention === "forever") return undefined;
  return typeof retention === "number" ? clock - retention : resolveMoment(retention, zone, clock);
}

/** The time before which the source's rows are gone. `clock` is the real time, since `--now` brings no rows back. */
export function horizonOf(job: Job, progress: Progress, clock: number, zone?: Zone): number | undefined {
  const removed = progress.following?.horizon;
  if (!hasHorizon(job)) return removed;
  const own = zone ?? job.timeZone ?? job.source.timeZone ?? (progress.zone ? Zone.named(progress.zone) : UTC);
  const declared = declaredHorizon(job, own, clock);
  const known = [declared, progress.horizon, removed].filter((time) => time !== undefined);
  return known.length > 0 ? Math.max(...known) : undefined;
}

function before(to: number): Span {
  return { from: ALL_TIME.from, to };
}

export function coverage(bound: BoundJob, progress: Progress, bounds: Bounds, clock: number): Coverage {
  const { job, zone, since = ALL_TIME.from } = bound;
  const { now, firsts } = bounds;
  const horizon = (): number => horizonOf(job, progress, clock, zone) ?? -Infinity;
  const forced = (bounds.forced ? [bounds.forced] : []).map(({ from, to }) => ({
    from: from <= since ? -Infinity : from,
    to: to > now ? Infinity : to,
  }));
  const forcedAt = (level: Level): Span[] => (hasKeys(level, bounds.forcedKeys) ? forced : []);

  const closed = (level: Level): Span[] => closedSpans(bound, progress, level);

  /** What ticks and sweeps owe in closed time will change nothing. */
  function changingAt(level: Level): Span[] {
    const { rerun = [], backfill = [] } = progress.levels[level.name]?.owed ?? {};
    return [...subtract(owedAt(progress, level), closed(level)), ...(level.input ? [...rerun, ...backfill] : [])];
  }

  function missingInput(level: Level): Span[] {
    if (!level.input) return [...subtract([before(horizon())], marked(progress, level, "unfilled")), ...closed(level)];
    const awaited = progress.levels[level.name]?.awaits ?? [];
    const blank = Object.entries(blankBefore(progress, level)).filter(([measure]) => awaited.includes(measure));
    return [...marked(progress, level.input, "lost"), ...blank.map(([, to]) => before(to))];
  }

  function protectedSpans(level: Level): Span[] {
    // `--force` applies only inside its span, so a coarse bucket that also lacks input outside it stays protected.
    const own = widenAll(level, subtract(missingInput(level), forcedAt(level)));
    // Rows from before `since` may have reached it through its input, and the source is never read there.
    if (level.bypassed) return union([...own, ...widenAll(level, [before(level.calendar.floor(since))])]);
    return level.input ? withBypassed(level, own, protectedSpans) : own;
  }

  /** `own` where a level reads its input, and what `direct` gives where it reads the source. */
  function withBypassed(level: Level, own: Span[], direct: (level: Level) => Span[]): Span[] {
    const bypassed = bypassedSpans(progress, level);
    if (bypassed.length === 0) return own;
    return union([...subtract(own, bypassed), ...intersect(bypassed, direct(fromSource(level)))]);
  }

  /** Where a level cannot be rebuilt, by itself or after the levels that it reads. */
  function unrefillable(level: Level): Span[] {
    // A `--force` of some keys leaves the other keys missing.
    if (!level.input) return bounds.forcedKeys ? widenAll(level, missingInput(level)) : protectedSpans(level);
    const lost = intersect(marked(progress, level.input, "lost"), unrefillable(level.input));
    return withBypassed(level, widenAll(level, lost), unrefillable);
  }

  /** The buckets that keep a measure's values from an earlier definition. */
  function superseded(level: Level): Span[] {
    const followed = lacksIn(progress).flatMap(({ measures }) => measures);
    return Object.entries(blankBefore(progress, level))
      .filter(([measure]) => Object.hasOwn(progress.formerMeasures ?? {}, measure) || followed.includes(measure))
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

  /** What `own` gives for this level and for those that it reads, as this level's buckets. */
  function withInputs(level: Level, own: (each: Level) => Span[]): Span[] {
    return widenAll(level, [...own(level), ...(level.input ? withInputs(level.input, own) : [])]);
  }

  /** Rows that vanish from the source's start were purged, unless the upstream rewrote the very oldest of them. */
  function vouched(): Span[] {
    const [base] = bound.levels;
    const { vanishedFrom: from, firstRow = ALL_TIME.to } = progress;
    const spans = marked(progress, base, "vouched");
    const isPurged = from !== undefined && !spans.some((span) => span.from <= from && from < span.to);
    return subtract(widenAll(base, spans), isPurged ? widenAll(base, [{ from, to: firstRow }]) : []);
  }

  function complete(level: Level, measure?: string): Span[] {
    if (!progress.levels[level.name] || progress.pending?.length || progress.rebuilding) return [];
    const lacking = withInputs(level, (each) => [
      ...changingAt(each),
      ...marked(progress, each, "unread"),
      ...marked(progress, each, "gaps"),
    ]);
    // A level keeps what its input has lost, so only its own loss counts.
    const lost = [...marked(progress, level, "lost"), ...marked(progress, level, "removed")];
    const holes = Object.entries(progress.levels[level.name]?.blank ?? {}).find(([name]) => name === measure)?.[1];
    const cutoff = Object.entries(blankBefore(progress, level)).find(([name]) => name === measure)?.[1];
    const blank = [...(holes ?? []), ...(cutoff === undefined ? [] : [before(cutoff)])];
    const { from, to } = timeUpTo(level, now);
    const counted = {
      from,
      to: isTimeless(level.calendar.grain)
        ? to
        : level.calendar.floor(Math.min(progress.watermarks.tick, upstreamThrough(progress))),
    };
    return subtract([counted], widenAll(level, [...lacking, ...lost, ...blank, ...awaitedSpans(progress)]));
  }

  return {
    expired: (level) => widenAll(level, [before(horizon())]),
    closed,
    protected: protectedSpans,
    writable: (level, spans) => subtract(spans, protectedSpans(level)),
    permanent(level, spans) {
      const { input } = level;
      if (!input) return [...spans];
      const lost = marked(progress, input, "lost");
      // The input lacks a measure's state, which backfill may yet bring.
      if (lost.length === 0) return owedBy(progress, "backfill").length > 0 ? [] : [...spans];
      return intersect(spans, widenAll(level, intersect(lost, unrefillable(input))));
    },
    held: (level) => subtract(marked(progress, level, "held"), level.input ? [] : protectedSpans(level)),
    gaps: (level) => withInputs(level, (each) => marked(progress, each, "gaps")),
    removed: (level) => marked(progress, level, "removed"),
    bypassed: (level) => bypassedSpans(progress, level),
    complete,
    unverifiable(level) {
      if (isTimeless(level.calendar.grain))
        return level.input && protectedSpans(level).length > 0 ? [timeUpTo(level, now)] : [];
      const doubtful = subtract([...superseded(level), ...purgedBelow(level)], bypassedSpans(progress, level));
      return [...protectedSpans(level), ...doubtful, ...marked(progress, level, "removed")];
    },
    awaited: (level) => widenAll(level, awaitedSpans(progress)),
    get forced() {
      return [...forced, ...vouched()];
    },
    canSwap: () => progress.rebuilding !== undefined && owedBy(progress, "backfill").length === 0,
  };
}
