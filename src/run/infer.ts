import type { Probe } from "../engines/engine.js";
import { probe } from "../engines/probe.js";
import { hasHorizon } from "../plan/horizon.js";
import { isTimeless } from "../plan/level.js";
import { guardUpperLevels } from "./history.js";
import { past, raiseHorizon, type Scene } from "./survey.js";

/**
 * Nearly always this one cheap look settles it: the source still has a row in the first bucket, or behind the horizon.
 * So does the row that was first at the last look, or a source that starts again would have its open bucket closed.
 */
export function purgeProbe({ bound, progress, now }: Scene, firstEnd: number): Probe {
  const [base] = bound.levels;
  const settled = base.calendar.ceil(Math.max(firstEnd, progress.horizon ?? -Infinity));
  const to = Math.max(settled, (progress.firstRow ?? -Infinity) + 1);
  return ["source", "first", { from: past(base, now).from, to }];
}

/**
 * A target bucket that ends before the source's first row proves a purge. The newest bucket that starts by that row
 * may have lost part of its rows too, so the horizon is its end.
 */
export async function inferHorizon(scene: Scene): Promise<void> {
  const { bound, reader, progress, now } = scene;
  if (!hasHorizon(bound.job)) return;
  const [base] = bound.levels;
  const { calendar } = base;
  const all = past(base, now);
  const firstEnd = progress.firstEnd ?? (await readFirstEnd(scene));
  if (firstEnd === Infinity) return;
  const asked = purgeProbe(scene, firstEnd);
  const early = await probe(reader, ...asked);
  if (early !== undefined) {
    if (progress.firstRow !== undefined) progress.firstRow = early;
    return;
  }
  delete progress.firstRow;
  const [, , seen] = asked;
  const firstRow = (await probe(reader, "source", "first", { from: seen.to, to: all.to })) ?? all.to;
  if ((await readFirstEnd(scene)) > firstRow) return;
  if (firstRow < all.to) progress.firstRow = firstRow;
  const damaged = await probe(reader, base, "last", { from: all.from, to: Math.min(calendar.next(firstRow), all.to) });
  if (damaged !== undefined) raiseHorizon(progress, calendar.next(damaged));
  // The finest level may have been purged along with the source.
  if (bound.levels.length > 1) await guardUpperLevels(scene);
}

async function readFirstEnd({ bound, reader, progress, now }: Scene): Promise<number> {
  let end = Infinity;
  for (const level of bound.levels.filter((each) => !isTimeless(each))) {
    const first = await probe(reader, level, "first", past(level, now));
    if (first !== undefined) end = Math.min(end, level.calendar.next(first));
  }
  if (end < Infinity) progress.firstEnd = end;
  else delete progress.firstEnd;
  return end;
}
