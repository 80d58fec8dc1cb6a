import type { Advanced, AdvancedAtOnce, Probe } from "../../engines/engine.js";
import { MAX_SLICE_SPANS } from "../../plan/chunk.js";
import { readersOf } from "../../plan/level.js";
import { oweChanges } from "../../plan/open.js";
import { blankIn, levelProgress, marked, noteWrite, owe, owedAt, widenAll } from "../../plan/owed.js";
import { noteRewrite } from "../../plan/rewrites.js";
import { DAY } from "../../time/duration.js";
import { isTimeless } from "../../time/grain.js";
import { clip, hull, type Span, subtract } from "../../time/span.js";
import { moveAnchorAfterWrite } from "./anchors.js";
import type { ChangedKeys } from "./changed-keys.js";
import { coverageOf, type PassContext } from "./context.js";
import { countRows } from "./counts.js";
import { markLostHistory } from "./history.js";

/** A merge that looks only this far from now needs few bucket edges, in any zone. */
const RECENT = { beforeMs: 35 * DAY, afterMs: DAY };

/** A merge adds to what a bucket holds, so that must be right. */
function unfitForMerge(context: PassContext): Span[] {
  const { tables, progress } = context;
  const [base] = tables.levels;
  return [
    ...coverageOf(context).protected(base),
    ...owedAt(progress, base),
    ...marked(progress, base, "lost"),
    ...marked(progress, base, "removed"),
  ];
}

/** Tries to send a tick's first probes and its merge together. The answers are those of `required`, then `others`. */
export async function advanceAtOnce(
  context: PassContext,
  required: readonly Probe[],
  others: readonly Probe[],
): Promise<AdvancedAtOnce | undefined> {
  const { tables, turn, progress, now, request } = context;
  const [base] = tables.levels;
  // A turn that carries history over ends before it would hear of the merge.
  const isCarrying = tables.levels.some((level) => levelProgress(progress, level).carry);
  // Pruned time is told by the level's first bucket, which must be read before a late row can take its place.
  const lacksFirst = levelProgress(progress, base).first === undefined;
  if (!turn.advanceAtOnce || request.kind !== "tick" || isCarrying || lacksFirst) return undefined;
  const recent = clip([{ from: now - RECENT.beforeMs, to: now + RECENT.afterMs }], { from: tables.since ?? -Infinity });
  const spans = subtract(widenAll(base, recent), widenAll(base, unfitForMerge(context)));
  if (spans.length === 0 || spans.length > MAX_SLICE_SPANS) return undefined;
  return turn.advanceAtOnce({ blankBefore: blankIn(progress, base), spans, required, others });
}

/**
 * A tick of a job with a cursor has no window. It merges a batch of new rows, and owes the buckets that were changed
 * in other ways. `done` is what `advanceAtOnce` did in its place. Returns true when more new rows are waiting.
 */
export async function advanceCursor(
  context: PassContext,
  changed: ChangedKeys,
  done: Advanced | undefined,
): Promise<boolean> {
  const { tables, turn, progress, now, pass } = context;
  if (!turn.advance) return false;
  const [base] = tables.levels;
  const first = levelProgress(progress, base).first;
  const advanced = done ?? (await turn.advance(blankIn(progress, base), unfitForMerge(context)));
  const { rows, merged, newest, touched, isBehind } = advanced;
  changed.note(base, advanced);
  oweChanges(tables, progress, now, touched);
  // A late row may land where this level has been pruned. The levels above must not be recomputed from it alone.
  if (first !== undefined && readersOf(tables, base).length > 0 && merged.some(({ from }) => from < first))
    await markLostHistory(context, new Map([[base, first]]));
  for (const reader of readersOf(tables, base)) owe(progress, reader, "tick", widenAll(reader, merged));
  countRows(context, rows);
  const whole = hull(widenAll(base, [...merged, ...touched, ...(pass.span ? [pass.span] : [])]));
  if (!isTimeless(base.calendar.grain)) pass.span = whole;
  noteWrite(progress, base, merged);
  noteRewrite(progress, base.name, "routine", widenAll(base, merged));
  if (newest !== undefined) await moveAnchorAfterWrite(context, base, newest);
  return isBehind;
}
