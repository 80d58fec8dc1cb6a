import type { Slice, Tables } from "../../engines/engine.js";
import { probe } from "../../engines/probe.js";
import { hasCode } from "../../errors.js";
import { cutChunk } from "../../plan/chunk.js";
import { protectedSpans } from "../../plan/horizon.js";
import { isTimeless, type Level } from "../../plan/level.js";
import { longestLookback } from "../../plan/open.js";
import { stateOf, widenAll } from "../../plan/owed.js";
import { ALL_TIME, clip, hull, type Span, subtract, totalLength } from "../../time/span.js";
import { Paces } from "../chunks.js";
import type { Scene } from "../survey.js";
import type { AtRisk } from "./adopt.js";

/** The spans of an adopted level that passes may rewrite. Trusted history is only looked at as far as sweeps go. */
async function spansAtRisk(scene: Scene, level: Level, isTrusted: boolean): Promise<Span[]> {
  const { bound, reader, progress, now, clock } = scene;
  if (isTimeless(level)) return widenAll(level, [{ from: now, to: now + 1 }]);
  const first = await probe(reader, level, "first", ALL_TIME);
  if (first === undefined) return [];
  const swept = Math.min(stateOf(progress, level).anchor ?? now, now) - longestLookback(bound.job);
  const from = Math.max(first, bound.since ?? -Infinity, isTrusted ? swept : -Infinity);
  const last = (await probe(reader, level, "last", ALL_TIME)) ?? first;
  return subtract(widenAll(level, [{ from, to: last + 1 }]), protectedSpans(bound, progress, level, clock));
}

/** Works through the stored rows in some spans a chunk at a time, so that no statement reads a whole history. */
async function eachChunk(
  writer: Tables,
  level: Level,
  spans: readonly Span[],
  work: (slice: Slice) => Promise<void>,
): Promise<void> {
  const pace = new Paces().of(writer, level);
  for (let left = spans; left.length > 0; ) {
    const last = await probe(writer.read, level, "last", hull(left) as Span);
    if (last === undefined) return;
    if (!isTimeless(level)) left = clip(left, { to: level.calendar.next(last) });
    const chunk = isTimeless(level) ? left : cutChunk(level.calendar, left, pace.size);
    if (chunk.length === 0) return;
    const startedAt = performance.now();
    try {
      await work({ level, spans: chunk });
      pace.took(totalLength(chunk), performance.now() - startedAt);
      left = subtract(left, chunk);
    } catch (error) {
      if (!hasCode(error, "TOO_BIG") || !pace.split(totalLength(chunk))) throw error;
    }
  }
}

/** A level that reads another cannot be compared before that one is filled. A rebuilt table is kept whole. */
export function atRiskIn(writer: Tables, scene: Scene, isTrusted: boolean): AtRisk {
  return ({ name }) => {
    const level = writer.levels.find((each) => each.name === name);
    if (!level || level.input) return undefined;
    return async (work) => {
      if (scene.progress.rebuilding?.levels.includes(name)) return;
      await eachChunk(writer, level, await spansAtRisk(scene, level, isTrusted && level === writer.levels[0]), work);
    };
  };
}
