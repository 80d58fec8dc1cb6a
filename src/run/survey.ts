import type { Probe, Reader } from "../engines/engine.js";
import { probe } from "../engines/probe.js";
import type { BoundJob, Level } from "../plan/level.js";
import { stateOf } from "../plan/owed.js";
import type { Progress } from "../plan/progress.js";
import { ALL_TIME, type Span } from "../time/span.js";

/** A job's tables and its progress at one moment. The functions that take one update that progress. */
export interface Scene {
  readonly bound: BoundJob;
  readonly reader: Reader;
  readonly progress: Progress;
  /** The moment being planned for. */
  readonly now: number;
  /** The database's real clock. */
  readonly clock: number;
}

/** All time up to the end of a level's current bucket. */
export function past(level: Level, now: number): Span {
  return { from: level.calendar.floor(ALL_TIME.from), to: level.calendar.next(now) };
}

export function anchorProbe({ progress, now }: Scene, level: Level): Probe {
  const { anchor } = stateOf(progress, level);
  const { from, to } = past(level, now);
  return [level, "last", { from: anchor === undefined ? from : level.calendar.floor(anchor), to }];
}

/** Moves a level's anchor forward. Returns true, and forgets the anchor, if the target had one and is now empty. */
export async function readAnchor(scene: Scene, level: Level): Promise<boolean> {
  const { reader, progress, now } = scene;
  const state = stateOf(progress, level);
  const newest = await probe(reader, ...anchorProbe(scene, level));
  if (newest !== undefined) state.anchor = Math.max(newest, state.anchor ?? newest);
  if (newest !== undefined || state.anchor === undefined) return false;
  if ((await probe(reader, level, "first", { ...past(level, now), to: ALL_TIME.to })) !== undefined) return false;
  delete state.anchor;
  return true;
}

/** After a write, whose newest bucket may be known, in a turn that has read the anchor. */
export async function followWrite(scene: Scene, level: Level, newest: number | undefined): Promise<void> {
  const state = stateOf(scene.progress, level);
  // A bucket in the future is no anchor, and may hide one that is.
  if (newest === undefined || newest >= past(level, scene.now).to) await readAnchor(scene, level);
  else state.anchor = Math.max(newest, state.anchor ?? newest);
}

export function raiseHorizon(progress: Progress, time: number): void {
  progress.horizon = Math.max(time, progress.horizon ?? time);
}
