import { formatTableName } from "../../define/job.js";
import { noteReset } from "../../plan/rewrites.js";
import { formatTime } from "../../time/moment.js";
import { finishCarrying } from "./carry/fill.js";
import { coverageOf, type TurnContext } from "./context.js";
import { detectEmptiedTargets } from "./history.js";
import { joinCarriedKeys, noteDroppedHistory } from "./omitted.js";
import { createViews } from "./views.js";

/** Puts rebuilt tables in their targets' places, and returns what to tell the user. */
export async function swapIn(context: TurnContext): Promise<string[]> {
  const { turn, progress } = context;
  // After an interrupted swap the new tables are empty again, and must be filled first.
  const notes = await detectEmptiedTargets(context);
  if (!coverageOf(context).canSwap()) {
    await turn.save(progress);
    return notes;
  }
  await turn.begin?.(progress);
  const kept = await turn.swap(`__old_${formatTime(turn.clock).replace(/\D/g, "").slice(0, 14)}`);
  noteDroppedHistory(context);
  joinCarriedKeys(context);
  delete progress.rebuilding;
  finishCarrying(context);
  noteReset(progress);
  // On Postgres a view follows its table to the new name, so each is made again, before any reader sees the swap.
  delete progress.views;
  await createViews(context, false);
  return kept.length > 0 ? [`The old rows are kept in ${kept.map(formatTableName).join(", ")}.`] : [];
}
