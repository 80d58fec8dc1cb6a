import { describeError, TidemarkError } from "../errors.js";
import type { Progress } from "../plan/progress.js";
import { Calendar } from "../time/calendar.js";
import { DAY } from "../time/duration.js";
import { formatTime } from "../time/moment.js";
import { ALL_TIME, hull, intersect, type Span, subtract, union } from "../time/span.js";
import { Zone } from "../time/zone.js";

/** Some of one table's buckets, in ISO 8601. */
export interface TargetSpan {
  readonly target: string;
  readonly from: string;
  readonly to: string;
}

function parse({ from, to }: TargetSpan): Span {
  return { from: Date.parse(from), to: Date.parse(to) };
}

function listed(target: string, spans: readonly Span[]): TargetSpan[] {
  return spans
    .toSorted((a, b) => a.from - b.from)
    .map(({ from, to }) => ({ target, from: formatTime(from), to: formatTime(to) }));
}

/**
 * Lists the holds of these levels, finest first. A coarser hold is cut where it stops following from the finest ones,
 * so that `spanToForce` covers the rest.
 */
export function reportHeld<Level extends { readonly name: string; readonly calendar: Calendar | undefined }>(
  progress: Progress,
  levels: readonly Level[],
  spansOf: (level: Level) => readonly Span[],
): TargetSpan[] {
  const finest = levels.map(spansOf).find((spans) => spans.length > 0) ?? [];
  const removed = (levels[0] && progress.levels[levels[0].name]?.removed) ?? [];
  return levels.flatMap((level) => {
    const widen = (some: readonly Span[]): Span[] => some.map((span) => level.calendar?.widen(span) ?? span);
    // Where `keep` has removed the finest level, a bucket is judged by its own rows until all of it is forced.
    const alone = intersect(progress.levels[level.name]?.held ?? [], widen(removed));
    const following = [...finest, ...subtract(widen(finest), alone)];
    const spans = spansOf(level);
    return listed(level.name, [...intersect(spans, following), ...subtract(spans, following)]);
  });
}

/** Where the finest level is held and also has lost its rows, the coarser ones cannot be computed, and wait with it. */
export function heldSpans(progress: Progress): TargetSpan[] {
  const levels = Object.entries(progress.levels).map(([name, { held = [], lost = [], signature }], index) => {
    const { parts } = signature;
    const calendar = index > 0 && parts?.grain ? new Calendar(parts.grain, Zone.named(parts.zone)) : undefined;
    return { name, calendar, held, lost };
  });
  const waiting = intersect(levels[0]?.held ?? [], levels[0]?.lost ?? []);
  return reportHeld(progress, levels, ({ calendar, held }) =>
    union([...held, ...waiting.map((span) => calendar?.widen(span) ?? span)]),
  );
}

/**
 * Lists the gaps of these levels, finest first. A level's own gap ends only when all of it is forced, so what the finer
 * levels lack of it is listed apart, where `forceCommand` covers it.
 */
export function reportGaps<Level extends { readonly name: string }>(
  progress: Progress,
  levels: readonly Level[],
  spansOf: (level: Level) => readonly Span[],
): TargetSpan[] {
  const finer: Span[] = [];
  return levels.flatMap((level) => {
    const spans = spansOf(level);
    const own = subtract(intersect(spans, progress.levels[level.name]?.gaps ?? []), finer);
    finer.push(...own);
    return listed(level.name, [...own, ...subtract(spans, own)]);
  });
}

/** The time whose re-run ends all of these holds. The finest level must come first. */
function spanToForce(held: readonly TargetSpan[]): Span {
  const finest = held.filter(({ target }) => target === held[0]?.target).map(parse);
  // A coarser bucket is replaced along with the finer ones in it, and forcing all of it could erase more.
  const others = held.map(parse).filter((span) => intersect([span], finest).length === 0);
  return hull([...finest, ...others]) as Span;
}

function rerunCommand(job: string, { from, to }: Span): string {
  return `tidemark rerun ${job} --from ${formatTime(from)} --to ${formatTime(Math.min(to, ALL_TIME.to - DAY))} --force`;
}

/**
 * What ends these gaps, to be put in double quotes. Each has a re-run of its own, since the history between two gaps has
 * expired, and forcing it would erase it.
 */
export function forceCommand(job: string, gaps: readonly TargetSpan[]): string {
  const forced: Span[] = [];
  // A gap that only follows from a finer one ends with it.
  for (const span of gaps.map(parse)) if (intersect([span], forced).length === 0) forced.push(span);
  return union(forced)
    .map((span) => rerunCommand(job, span))
    .join('", then "');
}

export function holdError(job: string, held: readonly TargetSpan[]): TidemarkError {
  const own = held.filter(({ target }) => target === held[0]?.target);
  const where = `${own.length > 1 ? `in ${own.length} spans ` : ""}from ${own[0]?.from} to ${own.at(-1)?.to}`;
  const message = `${own[0]?.target} is held ${where}, because the source has lost rows that were counted there`;
  return new TidemarkError("HELD", message, {
    hint:
      "If they were purged, declare source.retention. If they were wrong, erase them here too with " +
      `"${rerunCommand(job, spanToForce(held))}". If they come back, the hold ends by itself.`,
  });
}

/**
 * A stored pass's error, with the ways out if it tells of the hold that stands now. Progress never stores those, since
 * their `--force` would erase history once `retention` has ended the hold.
 */
export function withRemedy(job: string, held: readonly TargetSpan[], error: string): string {
  const standing = held.length > 0 ? holdError(job, held) : undefined;
  return error === standing?.message ? describeError(standing) : error;
}
