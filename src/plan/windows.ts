// Which time a rolling view's level lacks. A window that reaches into it would hold only a part of its rows.
import { fitsWindow } from "../define/compile.js";
import type { RollingView } from "../define/job.js";
import { ALL_TIME, clip, coarsen, type Span } from "../time/span.js";
import { lacksFor, lacksIn, spanOf } from "./lacks.js";
import type { BoundJob, Level } from "./level.js";
import { marked, owedBy, widenAll } from "./owed.js";
import type { Progress } from "./progress.js";
import { unkeyedIn } from "./unkeyed.js";

const MAX_OMITTED_SPANS = 20;

/** A view has the buckets of the coarsest level that has all the dimensions, and fits its window at least twice. */
export function levelOfView<Own extends Level>(levels: readonly Own[], { window }: RollingView): Own {
  return levels.findLast(({ calendar, dimensions }) => !dimensions && fitsWindow(calendar.grain, window)) as Own;
}

export function viewedLevels({ job, levels }: BoundJob): Level[] {
  return [...new Set(job.rollingViews.map((view) => levelOfView(levels, view)))];
}

/** Records that the source had rows in this span, which lies before all that the job's tables hold. */
export function noteOmitted(progress: Progress, span: Span): void {
  progress.omitted = coarsen([...(progress.omitted ?? []), span], MAX_OMITTED_SPANS);
}

function firstOf(progress: Progress, level: Level): number {
  return progress.levels[level.name]?.first ?? Infinity;
}

function gapsIn(progress: Progress, level: Level): Span[] {
  return [...marked(progress, level, "gaps"), ...(level.input ? gapsIn(progress, level.input) : [])];
}

/** The time before a level's first row in which there have been rows. */
function missingAtStart({ levels: [base] }: BoundJob, progress: Progress, level: Level): Span[] {
  const [own, finest] = [firstOf(progress, level), firstOf(progress, base)];
  if (own === Infinity) return progress.omitted ?? [];
  const omitted = clip(progress.omitted ?? [], { to: Math.min(finest, level.calendar.next(own)) });
  if (level === base) return omitted;
  // A level may have been pruned before it had a view, and so before its `first` was watched.
  const counted = marked(progress, base, "lost").length > 0 ? progress.countedFrom : undefined;
  return [...omitted, { from: Math.min(finest, counted ?? Infinity), to: own }];
}

/** The buckets of a level that lack rows, and that no routine pass is about to write. */
export function missingIn(bound: BoundJob, progress: Progress, level: Level): Span[] {
  // A refill shrinks these with each chunk. The view waits for its end, so that the ticks in between do not replace it.
  const hidden = owedBy(progress, "backfill").length > 0 ? progress.levels[level.name]?.hidden : undefined;
  const spans = [
    ...marked(progress, level, "removed"),
    ...marked(progress, level, "lost"),
    ...gapsIn(progress, level),
    ...(progress.following?.waits ?? []).filter(({ reason }) => reason === "gap"),
    // With no end to a dimension's lack, any window may reach across a seam.
    ...lacksIn(progress)
      .filter(({ isWhole, dimensions, to }) => isWhole || (dimensions.length > 0 && to >= ALL_TIME.to))
      .map(spanOf),
    ...missingAtStart(bound, progress, level),
    ...(hidden ?? []),
  ];
  return widenAll(level, clip(spans, ALL_TIME));
}

/** The times at which carried rows, from before a dimension was added or edited, meet other rows. */
export function seamsIn(progress: Progress, level: Level): number[] {
  const dimensions = Object.keys(level.signature.parts?.keys ?? {});
  const first = progress.levels[level.name]?.first;
  // Carried time may start anywhere in the first bucket, and nothing lies before it.
  const start = first === undefined ? ALL_TIME.from : level.calendar.next(first);
  const own = dimensions.flatMap((dimension) =>
    unkeyedIn(progress, dimension).flatMap(({ from, to }) => (from < start ? [to] : [from, to])),
  );
  return [...own, ...lacksFor(progress, [], dimensions).flatMap(({ seams, to }) => [...seams, to])];
}
