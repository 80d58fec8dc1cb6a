import type { Tables } from "../../engines/engine.js";
import { hash } from "../../hash.js";
import { blankIn, levelProgress } from "../../plan/owed.js";
import type { Progress } from "../../plan/progress.js";
import { noteReset, settleRewrites } from "../../plan/rewrites.js";
import { missingIn, seamsIn, viewedLevels } from "../../plan/windows.js";
import type { TurnContext } from "./context.js";

export type View = [name: string, statements: string[]];

/** The rolling views whose SQL is not what was last created, or all of them. */
export function staleViews(tables: Tables, progress: Progress, all: boolean): View[] {
  if (progress.rebuilding) return [];
  const views = Object.entries(
    tables.schema.views((level) => ({
      blankBefore: blankIn(progress, level),
      missing: missingIn(tables, progress, level),
      seams: seamsIn(progress, level),
    })),
  );
  return views.filter(([name, statements]) => all || progress.views?.[name] !== hash(statements));
}

/** A changed view waits for the upper levels' backfill, since it may read one that is empty. */
export function dueViews(tables: Tables, progress: Progress, all: boolean): View[] {
  const isFilling = tables.levels.slice(1).some(({ name }) => progress.levels[name]?.owed.backfill);
  return staleViews(tables, progress, all).filter(
    ([name, statements]) => !isFilling || [undefined, hash(statements)].includes(progress.views?.[name]),
  );
}

export async function alterViews({ turn, tables, progress }: TurnContext, all: boolean): Promise<void> {
  settleRewrites(progress, tables.job);
  for (const [name, statements] of dueViews(tables, progress, all)) {
    await turn.alter(statements);
    if (progress.views?.[name] !== hash(statements)) noteReset(progress, "views");
    progress.views = { ...progress.views, [name]: hash(statements) };
  }
  for (const level of viewedLevels(tables)) {
    const [state, missing] = [levelProgress(progress, level), missingIn(tables, progress, level)];
    if (missing.length > 0) state.hidden = missing;
    else delete state.hidden;
  }
}

export async function createViews(context: TurnContext, all: boolean): Promise<void> {
  await alterViews(context, all);
  await context.turn.save(context.progress);
}
