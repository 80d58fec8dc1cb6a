import { clip, intersect, type Span, subtract } from "../time/span.js";
import type { Coverage } from "./coverage.js";
import { lostForGood } from "./guard.js";
import { settleRemoved } from "./keep.js";
import type { BoundJob, Level } from "./level.js";
import { watermarkOf } from "./open.js";
import { mark, marked, markedAnywhere, unmark, widenAll } from "./owed.js";
import type { Progress } from "./progress.js";

/** Before a tick moves its watermark: marks the time since the last one as unread. */
export function markUnread(bound: BoundJob, progress: Progress, coverage: Coverage, now: number): void {
  // An adopted table counts as whole up to the horizon that it was given.
  const adopted = progress.pending?.includes("tick") ? progress.horizon : undefined;
  // `--now` may have moved the watermark back into closed time, which has been read.
  const from = Math.max(watermarkOf(progress, "tick", now), adopted ?? -Infinity, progress.closedThrough ?? -Infinity);
  const passed = clip([{ from, to: now }], { from: bound.since ?? -Infinity });
  for (const level of bound.levels.filter(({ input }) => !input)) {
    // A cursor finds every new row, unless that has expired first.
    mark(progress, level, "unread", bound.cursor ? intersect(passed, coverage.protected(level)) : passed);
  }
}

/** A level that takes expired buckets from a finer one lacks what that one lacks. */
function carriedGaps({ levels }: BoundJob, progress: Progress, coverage: Coverage, level: Level): Span[] {
  const carry = progress.levels[level.name]?.carry;
  const finer = levels.find(({ name }) => name === level.origin?.name);
  if (!carry || carry.from || !finer) return [];
  return intersect(widenAll(level, coverage.gaps(finer)), subtract(carry.spans, carry.released));
}

/** Follows the horizon: what has expired is no longer held, and is a gap if it was never read. */
export function expire(bound: BoundJob, progress: Progress, coverage: Coverage): void {
  const { levels } = bound;
  for (const level of levels) {
    const expired = level.input ? coverage.expired(level) : coverage.protected(level);
    const released = intersect(marked(progress, level, "held"), expired);
    unmark(progress, level, "held", released);
    // This level is now the only copy, so it must not be computed from its input again.
    if (level.input) mark(progress, level.input, "lost", released);
    mark(progress, level, "gaps", widenAll(level, intersect(marked(progress, level, "unread"), expired)));
    unmark(progress, level, "unread", expired);
    mark(progress, level, "gaps", carriedGaps(bound, progress, coverage, level));
  }
  settleRemoved(bound, progress);
  if (markedAnywhere(progress, "held").length > 0) return;
  delete progress.watched;
  if (coverage.writable(levels[0], lostForGood(progress, levels[0])).length === 0) delete progress.vanishedFrom;
}
