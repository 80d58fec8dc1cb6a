import { probe } from "../../engines/probe.js";
import type { Slice } from "../../engines/reader.js";
import { cutChunk } from "../../plan/chunk.js";
import type { Level } from "../../plan/level.js";
import { longestLookback } from "../../plan/open.js";
import { levelProgress, widenAll } from "../../plan/owed.js";
import { isTimeless } from "../../time/grain.js";
import { ALL_TIME, clip, hull, type Span, subtract } from "../../time/span.js";
import type { RowsAtRisk } from "../ownership/adopt.js";
import { newPace, tryChunk } from "./chunks.js";
import { coverageOf, type JobContext } from "./context.js";

/** The spans of an adopted level that passes may rewrite. With `isTrusted`, only those that sweeps reach. */
async function spansAtRisk(context: JobContext, level: Level, isTrusted: boolean): Promise<Span[]> {
  const { tables, reader, progress, now } = context;
  if (isTimeless(level.calendar.grain)) return widenAll(level, [{ from: now, to: now + 1 }]);
  const first = await probe(reader, level, "first", ALL_TIME);
  if (first === undefined) return [];
  const swept = Math.min(levelProgress(progress, level).anchor ?? now, now) - longestLookback(tables.job);
  const from = Math.max(first, tables.since ?? -Infinity, isTrusted ? swept : -Infinity);
  const last = (await probe(reader, level, "last", ALL_TIME)) ?? first;
  return subtract(widenAll(level, [{ from, to: last + 1 }]), coverageOf(context).protected(level));
}

/** Adds up `work` over the rows at risk, a chunk at a time, so that no statement reads a whole history. */
async function sumChunks(
  context: JobContext,
  level: Level,
  isTrusted: boolean,
  work: (slice: Slice) => Promise<number>,
): Promise<number> {
  const { tables, progress } = context;
  // A rebuild keeps the old table whole.
  if (progress.rebuilding?.levels.includes(level.name)) return 0;
  const pace = newPace(tables, level);
  let sum = 0;
  for (let left = await spansAtRisk(context, level, isTrusted && level === tables.levels[0]); left.length > 0; ) {
    const last = await probe(tables.read, level, "last", hull(left) as Span);
    if (last === undefined) break;
    if (!isTimeless(level.calendar.grain)) left = clip(left, { to: level.calendar.next(last) });
    const spans = isTimeless(level.calendar.grain) ? left : cutChunk(level.calendar, left, pace.size);
    if (spans.length === 0) break;
    const rows = await tryChunk(pace, spans, () => work({ level, spans }));
    if (rows !== undefined) [sum, left] = [sum + rows, subtract(left, spans)];
  }
  return sum;
}

/** Undefined for a level that reads another, since it cannot be compared before that one is filled. */
export function rowsAtRisk(context: JobContext, target: string, isTrusted: boolean): RowsAtRisk | undefined {
  const { levels, adoption } = context.tables;
  const level = levels.find(({ name }) => name === target);
  if (!adoption || !level || level.input) return undefined;
  return {
    count: () => sumChunks(context, level, isTrusted, (slice) => adoption.countChanging(slice)),
    async copyTo(table) {
      await sumChunks(context, level, isTrusted, (slice) => adoption.copyChanging(slice, table).then(() => 0));
    },
  };
}
