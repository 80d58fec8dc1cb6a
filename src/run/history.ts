import { probe } from "../engines/probe.js";
import { hasHorizon } from "../plan/horizon.js";
import { type BoundJob, isByXid, isTimeless, type Level, readersOf } from "../plan/level.js";
import { bucketsOf, owe, stateOf, widenAll } from "../plan/owed.js";
import { ALL_TIME, type Span, subtract, union } from "../time/span.js";
import { past, raiseHorizon, readAnchor, type Scene } from "./survey.js";

export function firstOf({ bound, reader, now }: Scene, table: Level | undefined): Promise<number | undefined> {
  return probe(reader, table ?? "source", "first", past(table ?? bound.levels[0], now));
}

function earliest(...times: (number | undefined)[]): number {
  return Math.min(...times.map((time) => time ?? Infinity));
}

export function levelsAbove(bound: BoundJob, level: Level): Level[] {
  return readersOf(bound, level).flatMap((reader) => [reader, ...levelsAbove(bound, reader)]);
}

/** Owes all that a level's input has, and returns that span. */
export async function oweHistory(scene: Scene, level: Level): Promise<Span[]> {
  const { bound, progress, now } = scene;
  const supplied = await firstOf(scene, level.input);
  // A level that reads another is never cut down to that one's history, which may be the shorter.
  const from = level.input ? earliest(supplied) : earliest(supplied, await firstOf(scene, level));
  const lasts = isByXid(bound)
    ? [
        await probe(scene.reader, level.input ?? "source", "last", ALL_TIME),
        await probe(scene.reader, level, "last", ALL_TIME),
      ]
    : [];
  const to = Math.max(now, ...lasts.map((last) => last ?? now)) + 1;
  const spans = [{ from: isTimeless(level) || (from === Infinity && to > now + 1) ? now : from, to }];
  // Adopted rows from before `since` still belong in the levels above.
  const history = level.input ? widenAll(level, spans) : bucketsOf(bound, level, spans, now);
  owe(progress, level, "backfill", history);
  return history;
}

/**
 * Finds history that only the upper levels still hold, marks it as lost below so that they are not recomputed from
 * nothing, and owes it in case it can be rebuilt. `trusted` gives the first bucket to go by, if any, where that is
 * not simply the level's first.
 */
export async function guardUpperLevels(
  scene: Scene,
  trusted: readonly (readonly [Level, number | undefined])[] = [],
): Promise<void> {
  const { bound, progress, now } = scene;
  const firsts = new Map<Level, number | undefined>();
  for (const level of bound.levels) firsts.set(level, await firstOf(scene, level));
  for (const [level, first] of trusted) firsts.set(level, first);
  for (const level of bound.levels) {
    const above = levelsAbove(bound, level).flatMap((reader) => {
      const from = firsts.get(reader);
      return from === undefined ? [] : [{ from, to: reader.calendar.next(from) }];
    });
    const own = firsts.get(level);
    const firstEnd = earliest(...above.map(({ to }) => to));
    if (above.length === 0 || (own !== undefined && own < firstEnd)) continue;
    const hole = widenAll(level, [{ from: earliest(...above.map(({ from }) => from)), to: own ?? now + 1 }]);
    const state = stateOf(progress, level);
    owe(progress, level, "backfill", subtract(hole, state.lost ?? []));
    state.lost = union([...(state.lost ?? []), ...hole]);
    if (level.input || !hasHorizon(bound.job)) continue;
    const firstRow = await firstOf(scene, undefined);
    if (firstEnd <= (firstRow ?? Infinity)) raiseHorizon(progress, level.calendar.next(firstRow ?? now));
  }
}

/** A finest level that is new or empty has no buckets to prove a purge by, so progress speaks for those it had. */
export async function noticePurge(scene: Scene): Promise<void> {
  const { bound, progress, now } = scene;
  const states = Object.values(progress.levels);
  const firstEnd = earliest(
    progress.firstEnd,
    ...states.map(({ first, firstEnd: end }) => (first === undefined ? undefined : end)),
  );
  const horizon = progress.horizon ?? -Infinity;
  if (!hasHorizon(bound.job) || firstEnd === Infinity) return;
  if (states.every(({ anchor }) => anchor !== undefined && anchor < horizon)) return;
  const firstRow = (await firstOf(scene, undefined)) ?? now;
  if (firstRow < Math.max(firstEnd, horizon, (progress.firstRow ?? -Infinity) + 1)) return;
  // No later row has been counted, so none can be missed.
  const counted = Math.max(...Object.values(progress.watermarks));
  raiseHorizon(progress, bound.levels[0].calendar.next(Math.min(firstRow, counted)));
}

/** Reads every anchor. A target that has been emptied owes its history again. Returns what to tell the user. */
export async function readAnchors(scene: Scene): Promise<string[]> {
  const lost: Level[] = [];
  for (const level of scene.bound.levels) if (await readAnchor(scene, level)) lost.push(level);
  if (lost.length === 0) return [];
  const [base, ...above] = scene.bound.levels;
  if (lost.includes(base) && above.some((level) => !lost.includes(level))) await noticePurge(scene);
  for (const level of lost) await oweHistory(scene, level);
  await guardUpperLevels(scene);
  return lost.map(({ name }) => `${name} has lost its rows, so its history is owed again, back to the horizon.`);
}
