import type { Replaced } from "../../engines/engine.js";
import { probe } from "../../engines/probe.js";
import type { BucketComparison, Slice } from "../../engines/reader.js";
import { MAX_SLICE_SPANS } from "../../plan/chunk.js";
import { standInSpans } from "../../plan/keep.js";
import { readersOf, spansOf } from "../../plan/level.js";
import { blanksOf, levelProgress, marked, noteWrite, widenAll } from "../../plan/owed.js";
import { isSweep } from "../../plan/progress.js";
import { noteRewrite, rewriteKind } from "../../plan/rewrites.js";
import type { Write } from "../../plan/writes.js";
import { HOUR } from "../../time/duration.js";
import { coarsen, hull, intersect, type Span, subtract, totalLength } from "../../time/span.js";
import { moveAnchorAfterWrite } from "./anchors.js";
import { backlogOf, markDone, passOn, remove, spare } from "./backlog.js";
import type { ChangedKeys } from "./changed-keys.js";
import { type PassContext, upToNow } from "./context.js";
import { countRepairs, countRows } from "./counts.js";
import { countAhead, forgetDays } from "./day-counts.js";
import { type Guard, guardedSpans, holdAtOnce, holdLosses, isClearedByCount } from "./guard.js";

/** A shorter comparison is not worth splitting across connections. */
const LONG_SWEEP_MS = 6 * HOUR;

interface Written extends Replaced {
  readonly held: Span[];
  /** What was replaced. */
  readonly spans: readonly Span[];
  /** The spans in which rows were written, as closely as that is known. */
  readonly changed: readonly Span[];
  /** The buckets that were found to differ. Empty if there was no comparison. */
  readonly differing: readonly BucketComparison[];
}

/**
 * Replaces what `coverage` and the guard allow of one level's chunk, and takes the chunk off the backlog. Adds to
 * `changedSpans`, which tells by level where this turn has changed rows.
 */
export async function writeChunk(
  context: PassContext,
  guard: Guard,
  write: Write,
  isHistory: boolean,
  changed: ChangedKeys | undefined,
  changedSpans: Map<string, Span[]>,
): Promise<void> {
  const { tables, progress, request, pass } = context;
  const { level } = write;
  const chunk = [...write.spans, ...write.skipped];
  passOn(context, level, write.passed);
  const spared = level.input || level.bypassed ? intersect(chunk, guard.coverage.protected(level)) : [];
  const below = (level.input && changedSpans.get(level.input.name)) ?? [];
  spare(context, level, spared, below);
  const held = holdAtOnce(guard, level, chunk);
  remove(context, level, held);
  const left = [...spared, ...held];
  const [spans, skipped] = [subtract(write.spans, left), subtract(write.skipped, left)];
  changed?.needsAllKeys(level, skipped);
  const among = changed ? changed.toRecompute(level, spans) : {};
  const listsKeys = changed !== undefined && readersOf(tables, level).length > 0;
  const slice = {
    level,
    spans: upToNow(context, level, spans),
    keys: request.keys,
    ...(among && { among }),
    listsKeys,
    isHistory,
    isTick: request.kind === "tick",
  };
  if (slice.spans.length === 0 || !among) return markDone(context, level, [...spans, ...skipped], skipped);

  const startedAt = performance.now();
  const written = await replaceSlice(context, guard, { ...slice, ...blanksOf(progress, level) }, spans);
  guard.paceOf(level).took(totalLength(spans), performance.now() - startedAt);
  countRows(context, written.rows);
  changed?.note(level, written);
  if (!level.input && !request.keys) pass.doneMs += totalLength(spans);
  // History may have been written by a turn that then died, and left no record.
  if (written.rows > 0 || isHistory)
    noteRewrite(progress, level.name, rewriteKind(request.kind), widenAll(level, written.spans));
  if (written.rows > 0) {
    noteWrite(progress, level, spans);
    const newest = level.calendar.floor((hull(spans) as Span).to - 1);
    const { anchor = -Infinity } = levelProgress(progress, level);
    if (anchor < newest) await moveAnchorAfterWrite(context, level, written.newest);
    if (level === tables.levels[0]) countRepairs(context, spans, written);
  }
  // A refill brings back rows that the levels above have counted.
  const own = subtract(written.changed, marked(progress, level, "lost"));
  const news = level.input ? intersect(own, widenAll(level, below)) : own;
  changedSpans.set(level.name, [...(changedSpans.get(level.name) ?? []), ...news]);
  // The rows that a keyed copy seemed to lose may just have been written at a new time, so the next turn looks again.
  const { shape } = tables.job;
  if (written.rows > 0 && shape.type === "sync" && shape.keyColumns.length > 0) delete pass.verdicts[level.name];
  else remove(context, level, written.held);
  markDone(context, level, subtract([...spans, ...skipped], written.held), skipped);
  if (level === tables.levels[0])
    await countAhead(context, subtract([...spans, ...skipped], written.held), written.changed);
  else if (request.force && !request.keys && !level.input)
    forgetDays(context, intersect(intersect(spans, guard.coverage.forced), standInSpans(tables, progress, level)));
}

/** Compares first in a sweep, which mostly finds nothing, and wherever the guard must judge. `spans` are whole buckets. */
async function replaceSlice(context: PassContext, guard: Guard, slice: Slice, spans: Span[]): Promise<Written> {
  const { turn, reader, request } = context;
  const { level } = slice;
  const whole = hull(spans) as Span;
  const guarded = guardedSpans(guard, level, spans, backlogOf(context, level)[0]?.from ?? whole.from);
  const isSwept = !level.input && isSweep(request.kind);
  const isVacant = request.kind === "backfill" && (await probe(reader, level, "last", whole)) === undefined;
  if (!isSwept && (isVacant || guarded.length === 0 || (await isClearedByCount(guard, level, guarded)))) {
    const replaced = await turn.replace({ ...slice, isVacant });
    return { ...replaced, held: [], differing: [], spans, changed: replaced.rows > 0 ? spans : [] };
  }
  const isHistory = isSwept && totalLength(spans) > LONG_SWEEP_MS;
  // What a bucket would lose depends on all its keys.
  const { buckets } = await reader.compare({ ...slice, keys: undefined, isHistory });
  const held = await holdLosses(guard, level, guarded, buckets);
  const differing = buckets.filter(({ bucket }) => !held.some(({ from, to }) => from <= bucket && bucket < to));
  const changed = subtract(intersect(coarsen(spansOf(level, differing), MAX_SLICE_SPANS), slice.spans), held);
  let rows = 0;
  for (let at = 0; at < changed.length; at += MAX_SLICE_SPANS) {
    rows += (await turn.replace({ ...slice, spans: changed.slice(at, at + MAX_SLICE_SPANS) })).rows;
  }
  return { rows, held, differing, spans: changed, changed: rows > 0 ? spansOf(level, differing) : [] };
}
