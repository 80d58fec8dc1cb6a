// The inference of purges: every change to `progress.horizon` is made in this file.
import { probe } from "../../engines/probe.js";
import type { Probe } from "../../engines/reader.js";
import { hasHorizon } from "../../plan/coverage.js";
import { type Level, timeUpTo } from "../../plan/level.js";
import type { Progress } from "../../plan/progress.js";
import { isTimeless } from "../../time/grain.js";
import type { Span } from "../../time/span.js";
import { firstIn, type JobContext } from "./context.js";

/** One of `purgeProbes` that was sent with other probes, and its answer. */
export interface PurgeAnswer {
  readonly asked: Probe;
  readonly first: number | undefined;
}

function raiseHorizon(progress: Progress, time: number): void {
  progress.horizon = Math.max(time, progress.horizon ?? time);
}

/**
 * There has been no purge if the source still has a row in the first bucket, before the horizon, or at `firstRow`.
 * Without that last case, a source that was emptied and is filling again would have its open bucket protected.
 */
function purgeProbe({ tables, progress, now }: JobContext, firstEnd: number): Probe {
  const [base] = tables.levels;
  const edge = base.calendar.ceil(Math.max(firstEnd, progress.horizon ?? -Infinity));
  const to = Math.max(edge, (progress.firstRow ?? -Infinity) + 1);
  return ["source", "first", { from: timeUpTo(base, now).from, to }];
}

/** The probe that `inferHorizon` starts with, if that is known in advance. */
export function purgeProbes(context: JobContext): Probe[] {
  const { firstEnd } = context.progress;
  return hasHorizon(context.tables.job) && firstEnd !== undefined ? [purgeProbe(context, firstEnd)] : [];
}

/**
 * A target bucket that ends before the source's first row proves a purge. The newest bucket that starts by that row
 * may have lost part of its rows too, so the horizon is its end. Returns true if it found a purge.
 */
export async function inferHorizon(context: JobContext, known?: PurgeAnswer): Promise<boolean> {
  const { tables, progress, now } = context;
  if (!hasHorizon(tables.job)) return false;
  const [base] = tables.levels;
  const { calendar } = base;
  const all = timeUpTo(base, now);
  const firstEnd = progress.firstEnd ?? (await readFirstEnd(context));
  if (firstEnd === Infinity) return false;
  const asked = purgeProbe(context, firstEnd);
  const [, , seen] = asked;
  const early = known?.asked[2].to === seen.to ? known.first : await probe(context.reader, ...asked);
  if (early !== undefined) {
    if (progress.firstRow !== undefined) progress.firstRow = early;
    return false;
  }
  delete progress.firstRow;
  const firstRow = (await probe(context.reader, "source", "first", { from: seen.to, to: all.to })) ?? all.to;
  if ((await readFirstEnd(context)) > firstRow) return false;
  if (firstRow < all.to) progress.firstRow = firstRow;
  const damaged = await probe(context.reader, base, "last", {
    from: all.from,
    to: Math.min(calendar.next(firstRow), all.to),
  });
  if (damaged !== undefined) raiseHorizon(progress, calendar.next(damaged));
  return true;
}

async function readFirstEnd(context: JobContext): Promise<number> {
  const { tables, progress } = context;
  let end = Infinity;
  for (const level of tables.levels.filter((each) => !isTimeless(each.calendar.grain))) {
    const first = await firstIn(context, level);
    if (first !== undefined) end = Math.min(end, level.calendar.next(first));
  }
  if (end < Infinity) progress.firstEnd = end;
  else delete progress.firstEnd;
  return end;
}

/** For a level that lacks history which the levels above it have. Their first bucket ends at `firstEnd`. */
export async function inferHorizonFromAbove(context: JobContext, level: Level, firstEnd: number): Promise<void> {
  if (level.input || !hasHorizon(context.tables.job)) return;
  const firstRow = await firstIn(context, "source");
  if (firstEnd <= (firstRow ?? Infinity)) raiseHorizon(context.progress, level.calendar.next(firstRow ?? context.now));
}

/** For a finest level that is new or empty: progress still tells where its buckets started. */
export async function inferHorizonFromProgress(context: JobContext): Promise<void> {
  const { tables, progress, now } = context;
  const states = Object.values(progress.levels);
  const ends = [progress.firstEnd, ...states.map((state) => (state.first === undefined ? undefined : state.firstEnd))];
  const firstEnd = Math.min(...ends.map((end) => end ?? Infinity));
  const horizon = progress.horizon ?? -Infinity;
  if (!hasHorizon(tables.job) || firstEnd === Infinity) return;
  if (states.every(({ anchor }) => anchor !== undefined && anchor < horizon)) return;
  const firstRow = (await firstIn(context, "source")) ?? now;
  if (firstRow < Math.max(firstEnd, horizon, (progress.firstRow ?? -Infinity) + 1)) return;
  // No row after the watermarks has been counted, so nothing there needs protection.
  const counted = Math.max(...Object.values(progress.watermarks));
  raiseHorizon(progress, tables.levels[0].calendar.next(Math.min(firstRow, counted)));
}

/** After a `--force`. A span that stops short of the horizon says nothing about the time in between. */
export function lowerHorizon(progress: Progress, forced: Span): void {
  if (forced.to >= (progress.horizon ?? Infinity)) progress.horizon = Math.min(progress.horizon as number, forced.from);
}
