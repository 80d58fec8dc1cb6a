import { probe } from "../../engines/probe.js";
import type { Probe } from "../../engines/reader.js";
import { type Level, readersOf } from "../../plan/level.js";
import { levelProgress, mark, owe, widenAll } from "../../plan/owed.js";
import { viewedLevels } from "../../plan/windows.js";
import { isTimeless } from "../../time/grain.js";
import { union } from "../../time/span.js";
import { firstIn, type JobContext } from "./context.js";

/** Records the first bucket of each level that a level or a view reads, where it is not known. `query` needs the finest level's too. */
export async function rememberFirsts(context: JobContext): Promise<void> {
  const { tables, progress } = context;
  const [base] = tables.levels;
  const isQueried = (level: Level): boolean =>
    level === base && tables.job.shape.type !== "sync" && !isTimeless(base.calendar.grain);
  const isRead = (level: Level): boolean => readersOf(tables, level).length > 0 || viewedLevels(tables).includes(level);
  for (const level of tables.levels.filter((each) => isQueried(each) || isRead(each))) {
    const state = levelProgress(progress, level);
    const first = state.first ?? (await firstIn(context, level));
    if (first !== undefined) state.first = first;
  }
}

/** Records `countedFrom`, where it is not known. */
export async function rememberCountedFrom(context: JobContext): Promise<void> {
  const { tables, progress } = context;
  const [base] = tables.levels;
  const { first, anchor } = levelProgress(progress, base);
  if (progress.countedFrom !== undefined || anchor === undefined || isTimeless(base.calendar.grain)) return;
  const from = first ?? (await firstIn(context, base));
  if (from !== undefined) progress.countedFrom = from;
}

function knownFirsts({ tables, progress }: JobContext): { level: Level; first: number }[] {
  return tables.levels.flatMap((level) => {
    const { first } = levelProgress(progress, level);
    return first === undefined ? [] : [{ level, first }];
  });
}

/** Ask whether each recorded first bucket is still there. */
export function pruningProbes(context: JobContext): Probe[] {
  return knownFirsts(context).map(({ level, first }) => [
    level,
    "first",
    level.calendar.widen({ from: first, to: first + 1 }),
  ]);
}

/** `detectEmptiedTargets` owes what the input still has. A rolling view must also know of the rows before that. */
function markEmptied({ tables, progress, now }: JobContext, level: Level, first: number): void {
  if (!viewedLevels(tables).includes(level)) return;
  const history = widenAll(level, [{ from: first, to: now + 1 }]);
  owe(progress, level, "backfill", history);
  mark(progress, level, "lost", history);
}

/**
 * If a level's first bucket has gone, the user has pruned that table. The time before its new first bucket is marked as
 * lost, so that the levels above are not recomputed from what is left. It is refilled by the audit, or when a
 * level above needs it.
 * `answers` are those of `pruningProbes`, if they have been sent.
 */
export async function detectPruning(context: JobContext, answers?: readonly (number | undefined)[]): Promise<void> {
  const found = answers ?? (await context.reader.bounds(pruningProbes(context)));
  for (const { level, first } of knownFirsts(context).filter((_, index) => found[index] === undefined)) {
    const { calendar } = level;
    const state = levelProgress(context.progress, level);
    delete state.first;
    const next = await probe(context.reader, level, "first", {
      from: calendar.next(first),
      to: calendar.next(context.now),
    });
    if (next === undefined) {
      markEmptied(context, level, first);
      continue;
    }
    state.lost = union([...(state.lost ?? []), ...widenAll(level, [{ from: first, to: next }])]);
  }
  await rememberFirsts(context);
}
