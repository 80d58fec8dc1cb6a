import type { Slice, Tables } from "../../engines/engine.js";
import { probe } from "../../engines/probe.js";
import { hasCode } from "../../errors.js";
import { cutChunk } from "../../plan/chunk.js";
import { isTimeless, type Level } from "../../plan/level.js";
import { longestLookback } from "../../plan/open.js";
import { levelProgress, widenAll } from "../../plan/owed.js";
import { ALL_TIME, clip, hull, type Span, subtract, totalLength } from "../../time/span.js";
import type { AtRisk } from "../ownership/adopt.js";
import { Paces } from "./chunks.js";
import { coverageOf, type JobContext } from "./context.js";

/** The spans of an adopted level that passes may rewrite. With `isTrusted`, only those that sweeps reach. */
async function spansAtRisk(context: JobContext, level: Level, isTrusted: boolean): Promise<Span[]> {
  const { tables, reader, progress, now } = context;
  if (isTimeless(level)) return widenAll(level, [{ from: now, to: now + 1 }]);
  const first = await probe(reader, level, "first", ALL_TIME);
  if (first === undefined) return [];
  const swept = Math.min(levelProgress(progress, level).anchor ?? now, now) - longestLookback(tables.job);
  const from = Math.max(first, tables.since ?? -Infinity, isTrusted ? swept : -Infinity);
  const last = (await probe(reader, level, "last", ALL_TIME)) ?? first;
  return subtract(widenAll(level, [{ from, to: last + 1 }]), coverageOf(context).protected(level));
}

/** Works through the stored rows in some spans a chunk at a time, so that no statement reads a whole history. */
async function eachChunk(
  tables: Tables,
  level: Level,
  spans: readonly Span[],
  work: (slice: Slice) => Promise<void>,
): Promise<void> {
  const pace = new Paces().of(tables, level);
  for (let left = spans; left.length > 0; ) {
    const last = await probe(tables.read, level, "last", hull(left) as Span);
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
export function atRiskIn(context: JobContext, isTrusted: boolean): AtRisk {
  const { tables } = context;
  return ({ name }) => {
    const level = tables.levels.find((each) => each.name === name);
    if (!level || level.input) return undefined;
    return async (work) => {
      if (context.progress.rebuilding?.levels.includes(name)) return;
      await eachChunk(tables, level, await spansAtRisk(context, level, isTrusted && level === tables.levels[0]), work);
    };
  };
}
