import { formatTableName } from "../define/job.js";
import type { Turn, Tables } from "../engines/engine.js";
import { hash } from "../hash.js";
import { blankIn, owedBy } from "../plan/owed.js";
import type { Progress } from "../plan/progress.js";
import { formatTime } from "../time/moment.js";
import { readAnchors } from "./history.js";
import type { Scene } from "./survey.js";

export function isReadyToSwap(progress: Progress): boolean {
  return progress.rebuilding !== undefined && owedBy(progress, "backfill").length === 0;
}

/** Swaps rebuilt tables in, and returns what to tell the user. */
export async function swapIn(turn: Turn, scene: Scene & { bound: Tables }): Promise<string[]> {
  const { progress } = scene;
  // A swap that was cut short leaves new tables that are empty again, and those must be filled first.
  const losses = await readAnchors(scene);
  if (!isReadyToSwap(progress)) {
    await turn.save(progress);
    return losses;
  }
  await turn.begin(progress);
  const kept = await turn.swap(`__old_${formatTime(turn.clock).replace(/\D/g, "").slice(0, 14)}`);
  delete progress.rebuilding;
  // On Postgres a view follows its table to the new name, so each is made again, before any reader sees the swap.
  delete progress.views;
  await createViews(turn, scene.bound, progress, false);
  return kept.length > 0 ? [`The old rows are kept in ${kept.map(formatTableName).join(", ")}.`] : [];
}

/** The rolling views whose SQL is not what was last created, or all of them. */
export function staleViews(writer: Tables, progress: Progress, all: boolean): [name: string, statements: string[]][] {
  if (progress.rebuilding) return [];
  const views = Object.entries(writer.schema.views((level) => blankIn(progress, level)));
  return views.filter(([name, statements]) => all || progress.views?.[name] !== hash(statements));
}

/** Those to create now. A changed one waits for the upper levels' history, since it may move to one that is empty. */
export function dueViews(writer: Tables, progress: Progress, all: boolean): ReturnType<typeof staleViews> {
  const isFilling = writer.levels.slice(1).some(({ name }) => progress.levels[name]?.owed.backfill);
  return staleViews(writer, progress, all).filter(
    ([name, statements]) => !isFilling || [undefined, hash(statements)].includes(progress.views?.[name]),
  );
}

export async function createViews(turn: Turn, writer: Tables, progress: Progress, all: boolean): Promise<void> {
  for (const [name, statements] of dueViews(writer, progress, all)) {
    await turn.alter(statements);
    progress.views = { ...progress.views, [name]: hash(statements) };
  }
  await turn.save(progress);
}
