import type { QueueLevel, QueueTables, QueueTurn } from "../../engines/queue.js";
import { widenAll } from "../../plan/owed.js";
import type { LevelProgress, Progress } from "../../plan/progress.js";
import { hull, type Span } from "../../time/span.js";

/** What `plan` says of a rollup whose table is about to be created, in a job that has run. */
export function describeStart({ name, origin }: QueueLevel): string {
  return origin
    ? `${name} is filled from ${origin.name}.`
    : `${name} counts only the rows that are drained from now on. The buckets that lack earlier rows are named as a gap.`;
}

/** The buckets of a new table that lack rows which the queue has already given up. */
async function gapsOf(turn: QueueTurn, tables: QueueTables, level: QueueLevel, stored: Progress): Promise<Span[]> {
  const counted = stored.queue?.counted ?? 0;
  if (counted === 0) return [];
  // A table with no time, or one that the job drops, does not tell when its rows are from.
  const known: Span[] = [];
  for (const other of tables.levels.filter(({ exists, calendar }) => exists && calendar.grain.unit !== "all"))
    known.push(...[(await turn.contents(other)).extent ?? []].flat());
  const drained = hull(known) ?? { from: Math.min(stored.createdAt, turn.clock), to: turn.clock + 1 };
  const { extent, count } = await turn.contents(level);
  if (!level.origin || !extent) return widenAll(level, [drained]);
  if (count !== undefined && count >= counted) return [];
  const inherited = stored.levels[level.origin.name]?.gaps ?? [];
  // The origin's oldest rows may have been deleted by hand.
  const isPruned = count === undefined ? drained.from < extent.from : inherited.length === 0;
  const start = { from: Math.min(drained.from, extent.from), to: extent.from + 1 };
  return widenAll(level, [...inherited, ...(isPruned ? [start] : [])]);
}

/** The progress of a rollup, once the job's tables have been altered. A new table is filled here, if it can be. */
export async function startLevel(
  turn: QueueTurn,
  tables: QueueTables,
  level: QueueLevel,
  stored: Progress | undefined,
): Promise<LevelProgress> {
  const { name, signature, exists } = level;
  const before = stored?.levels[name];
  if (!exists) {
    await turn.fill(level);
    const gaps = stored ? await gapsOf(turn, tables, level, stored) : [];
    return { signature, owed: {}, ...(gaps.length > 0 && { gaps }) };
  }
  const known = [...(before?.dropped ?? []), ...Object.keys(before?.signature.measures ?? {})];
  const dropped = known.filter((measure) => !Object.hasOwn(signature.measures, measure));
  return {
    ...before,
    signature,
    owed: {},
    blank: await turn.blanks(level),
    dropped: dropped.length > 0 ? dropped : undefined,
  };
}
