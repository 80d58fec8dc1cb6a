import type { Probe } from "../engines/engine.js";
import { probe } from "../engines/probe.js";
import { type Level, readersOf } from "../plan/level.js";
import { stateOf, widenAll } from "../plan/owed.js";
import { union } from "../time/span.js";
import { past, type Scene } from "./survey.js";

/** Notes the first bucket of each level that others read, where it is not known. */
export async function rememberFirsts({ bound, reader, progress, now }: Scene): Promise<void> {
  for (const level of bound.levels.filter((each) => readersOf(bound, each).length > 0)) {
    const state = stateOf(progress, level);
    const first = state.first ?? (await probe(reader, level, "first", past(level, now)));
    if (first !== undefined) Object.assign(state, { first, firstEnd: level.calendar.next(first) });
  }
}

export function pruningProbe(level: Level, first: number): Probe {
  return [level, "first", level.calendar.widen({ from: first, to: first + 1 })];
}

/**
 * A first bucket that has gone, and not by our hand, was pruned. What lies before the new one counts as lost, so that
 * the levels above are not recomputed from the remainder. It is not owed, since its owner wanted it gone.
 */
export async function noticePruning(scene: Scene): Promise<void> {
  const { bound, reader, progress, now } = scene;
  for (const level of bound.levels) {
    const state = stateOf(progress, level);
    const known = state.first;
    if (known === undefined) continue;
    if ((await probe(reader, ...pruningProbe(level, known))) !== undefined) continue;
    delete state.first;
    const next = await probe(reader, level, "first", { from: level.calendar.next(known), to: past(level, now).to });
    // A level with nothing left is a lost target, which its anchor shows.
    if (next === undefined) continue;
    state.lost = union([...(state.lost ?? []), ...widenAll(level, [{ from: known, to: next }])]);
  }
  await rememberFirsts(scene);
}
