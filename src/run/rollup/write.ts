import type { Replaced } from "../../engines/engine.js";
import { probe } from "../../engines/probe.js";
import type { BucketComparison, Slice } from "../../engines/reader.js";
import { MAX_SLICE_SPANS, type Pace } from "../../plan/chunk.js";
import { spansOf } from "../../plan/level.js";
import { blankBefore, levelProgress, noteWrite } from "../../plan/owed.js";
import type { Write } from "../../plan/writes.js";
import { HOUR } from "../../time/duration.js";
import { coarsen, hull, intersect, type Span, subtract, totalLength } from "../../time/span.js";
import { moveAnchorAfterWrite } from "./anchors.js";
import { markDone, passCoverage, spare } from "./backlog.js";
import type { PassContext } from "./context.js";
import { countRepairs, countRows } from "./counts.js";

/** A shorter comparison is not worth splitting across connections. */
const LONG_SWEEP_MS = 6 * HOUR;

interface Written extends Replaced {
  readonly spared: Span[];
  /** The buckets that were found to differ. Empty if there was no comparison. */
  readonly differing: readonly BucketComparison[];
}

/** Replaces what `coverage` allows of one level's chunk, and takes the chunk off the backlog. */
export async function writeChunk(context: PassContext, write: Write, pace: Pace, isHistory: boolean): Promise<void> {
  const { tables, progress, request, pass } = context;
  const { level } = write;
  const guarded = level.input ? passCoverage(context).protected(level) : [];
  spare(context, level, intersect([...write.spans, ...write.skipped], guarded));
  const [spans, skipped] = [subtract(write.spans, guarded), subtract(write.skipped, guarded)];
  if (spans.length === 0) return markDone(context, level, skipped, skipped);

  const startedAt = performance.now();
  const slice = { level, spans, keys: request.keys, blankBefore: blankBefore(progress, level), isHistory };
  const written = await replaceSlice(context, slice);
  pace.took(totalLength(spans), performance.now() - startedAt);
  countRows(context, written.rows);
  if (!level.input && !request.keys) pass.doneMs += totalLength(spans);
  if (written.rows > 0) {
    noteWrite(progress, level, spans);
    const newest = level.calendar.floor((hull(spans) as Span).to - 1);
    const { anchor = -Infinity } = levelProgress(progress, level);
    if (anchor < newest) await moveAnchorAfterWrite(context, level, written.newest);
    if (level === tables.levels[0]) countRepairs(context, spans, written);
  }
  spare(context, level, written.spared);
  markDone(context, level, subtract([...spans, ...skipped], written.spared), skipped);
}

/** Compares first in a sweep, which mostly finds nothing, and wherever an old bucket must not be emptied. */
async function replaceSlice(context: PassContext, slice: Slice): Promise<Written> {
  const { turn, reader, progress, request } = context;
  const { level } = slice;
  const whole = hull(slice.spans) as Span;
  const keepBefore = passCoverage(context).keepBefore(level);
  const isSweep = !level.input && (request.kind === "hourly" || request.kind === "daily");
  const isVacant = request.kind === "backfill" && (await probe(context.reader, level, "last", whole)) === undefined;
  if (!isSweep && (isVacant || whole.from >= keepBefore)) {
    return { ...(await turn.replace({ ...slice, isVacant })), spared: [], differing: [] };
  }
  const isHistory = isSweep && totalLength(slice.spans) > LONG_SWEEP_MS;
  // Whether a bucket would be emptied depends on all its keys.
  const { buckets } = await reader.compare({ ...slice, keys: undefined, isHistory });
  const emptied = buckets.filter(
    ({ bucket, compared, extra }) => extra === compared && level.calendar.next(bucket) <= keepBefore,
  );
  // A new filter may rightly empty a bucket for which the source still has rows.
  const kept = new Set(progress.isRefiltered ? await withoutSourceRows(context, slice, emptied) : emptied);
  const spared = spansOf(level, [...kept]);
  const differing = buckets.filter((bucket) => !kept.has(bucket));
  const joined = coarsen(spansOf(level, differing), MAX_SLICE_SPANS);
  const spans = subtract(joined, [...spared, ...subtract([whole], slice.spans)]);
  let rows = 0;
  for (let at = 0; at < spans.length; at += MAX_SLICE_SPANS) {
    rows += (await turn.replace({ ...slice, spans: spans.slice(at, at + MAX_SLICE_SPANS) })).rows;
  }
  return { rows, spared, differing };
}

/** `buckets` must be sorted, oldest first. */
async function withoutSourceRows(
  context: PassContext,
  slice: Slice,
  buckets: BucketComparison[],
): Promise<BucketComparison[]> {
  const { to } = hull(slice.spans) as Span;
  const found: BucketComparison[] = [];
  let nextRow = -Infinity;
  for (const each of buckets) {
    if (nextRow < each.bucket)
      nextRow = (await probe(context.reader, "source", "first", { from: each.bucket, to })) ?? Infinity;
    if (nextRow >= slice.level.calendar.next(each.bucket)) found.push(each);
  }
  return found;
}
