import { cannotTrack } from "../define/compile.js";
import type { Turn, Tables } from "../engines/engine.js";
import { horizonOf } from "../plan/horizon.js";
import { isTimeless, readersOf } from "../plan/level.js";
import { oweChanges } from "../plan/open.js";
import { blankIn, noteWrite, owe, stateOf, widenAll } from "../plan/owed.js";
import { countersOf } from "../plan/record.js";
import { hull } from "../time/span.js";
import { guardUpperLevels } from "./history.js";
import type { PassState } from "./pass.js";
import { followWrite, type Scene } from "./survey.js";

/** Whether a job tracked by xid must start a new cursor, and so be rebuilt. Throws where it cannot be tracked. */
export function lacksCursor({ job, cursor }: Tables): boolean {
  if (job.track?.by !== "xid") return false;
  if (cursor) return !cursor.isValid;
  throw cannotTrack("only Postgres has transaction ids");
}

/**
 * A tick of a job tracked by xid has no window. It merges a batch of new rows, and owes the buckets that were changed
 * in other ways. Returns true when more new rows are waiting.
 */
export async function advanceCursor(
  scene: Scene,
  advance: NonNullable<Turn["advance"]>,
  pass: PassState,
): Promise<boolean> {
  const { bound, progress, now } = scene;
  const [base] = bound.levels;
  const readers = readersOf(bound, base);
  const first = stateOf(progress, base).first;
  const { rows, merged, newest, touched, isBehind } = await advance(blankIn(progress, base));
  oweChanges(bound, progress, now, touched);
  // A late row may land where this level has been pruned, and would be all that the levels above were recomputed from.
  const wholeFrom = Math.max(first ?? -Infinity, horizonOf(bound.job, progress, scene.clock) ?? -Infinity);
  if (first !== undefined && merged.some(({ from }) => from < wholeFrom))
    await guardUpperLevels(scene, [[base, first]]);
  for (const reader of readers) owe(progress, reader, "tick", widenAll(reader, merged));
  pass.rowsWritten += rows;
  countersOf(progress, "tick").rowsWritten += rows;
  const whole = hull(widenAll(base, [...merged, ...touched, ...(pass.span ? [pass.span] : [])]));
  if (!isTimeless(base)) pass.span = whole;
  noteWrite(progress, base, merged);
  if (newest !== undefined) await followWrite(scene, base, newest);
  return isBehind;
}
