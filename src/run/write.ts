import type { BucketComparison, Replaced, Slice, Turn } from "../engines/engine.js";
import { probe } from "../engines/probe.js";
import { MOST_SPANS_IN_A_SLICE } from "../plan/chunk.js";
import { spansOf } from "../plan/level.js";
import { HOUR } from "../time/duration.js";
import { coarsen, hull, type Span, subtract, totalLength } from "../time/span.js";

/** A shorter comparison is not worth sharing out. */
const LONG_SWEEP_MS = 6 * HOUR;

export interface WriteOptions {
  /** Look first, and write only buckets that differ. Most of a sweep finds nothing. */
  readonly compareFirst: boolean;
  /** Buckets that end by this time are not emptied. */
  readonly keepBefore: number;
  /** Unless the source has rows there, which a new filter leaves out. */
  readonly isRefiltered: boolean;
  /** Worth a probe to learn that the target holds nothing here. */
  readonly mayBeVacant: boolean;
}

export interface Written extends Replaced {
  readonly spared: Span[];
  /** The buckets found to differ, where that was looked at. */
  readonly differing: readonly BucketComparison[];
}

/** Replaces a slice, sparing old buckets that would be emptied. */
export async function writeSlice(turn: Turn, slice: Slice, options: WriteOptions): Promise<Written> {
  const { level } = slice;
  const whole = hull(slice.spans) as Span;
  const isVacant = options.mayBeVacant && (await probe(turn, level, "last", whole)) === undefined;
  if (!options.compareFirst && (isVacant || whole.from >= options.keepBefore)) {
    return { ...(await turn.replace({ ...slice, isVacant })), spared: [], differing: [] };
  }
  // Whether a bucket would be emptied is a matter of all its keys.
  const isHistory = options.compareFirst && totalLength(slice.spans) > LONG_SWEEP_MS;
  const { buckets } = await turn.compare({ ...slice, keys: undefined, isHistory });
  const emptied = buckets.filter(
    ({ bucket, compared, extra }) => extra === compared && level.calendar.next(bucket) <= options.keepBefore,
  );
  const kept = new Set(options.isRefiltered ? await withoutRows(turn, slice, emptied) : emptied);
  const spared = spansOf(level, [...kept]);
  const differing = buckets.filter((bucket) => !kept.has(bucket));
  const joined = coarsen(spansOf(level, differing), MOST_SPANS_IN_A_SLICE);
  const spans = subtract(joined, [...spared, ...subtract([whole], slice.spans)]);
  let rows = 0;
  for (let at = 0; at < spans.length; at += MOST_SPANS_IN_A_SLICE) {
    rows += (await turn.replace({ ...slice, spans: spans.slice(at, at + MOST_SPANS_IN_A_SLICE) })).rows;
  }
  return { rows, spared, differing };
}

/** Those of some buckets, oldest first, in which the source has no row at all. */
async function withoutRows(turn: Turn, slice: Slice, buckets: BucketComparison[]): Promise<BucketComparison[]> {
  const { to } = hull(slice.spans) as Span;
  const vacant: BucketComparison[] = [];
  let nextRow = -Infinity;
  for (const each of buckets) {
    if (nextRow < each.bucket) nextRow = (await probe(turn, "source", "first", { from: each.bucket, to })) ?? Infinity;
    if (nextRow >= slice.level.calendar.next(each.bucket)) vacant.push(each);
  }
  return vacant;
}
