import { levelProgress } from "../../plan/owed.js";
import { SCHEDULED_KINDS } from "../../plan/progress.js";
import { ALL_TIME } from "../../time/span.js";
import { readAnchor } from "./anchors.js";
import type { JobContext } from "./context.js";
import { markLostHistory, oweHistory } from "./history.js";

/** Fills in new progress. A target that already holds rows is adopted. Returns what to tell the user. */
export async function fillFirstProgress(context: JobContext, trustHistory: boolean): Promise<string[]> {
  const { tables, progress } = context;
  const [base] = tables.levels;
  for (const level of tables.levels) await readAnchor(context, level);
  const { anchor } = levelProgress(progress, base);
  const isTrusted = trustHistory && anchor !== undefined;
  for (const level of tables.levels) if (level !== base || !isTrusted) await oweHistory(context, level);
  await markLostHistory(context);
  if (anchor === undefined) return [];
  // The old job may have stopped long ago, and every kind must cover what came since.
  if (anchor > ALL_TIME.from) {
    for (const kind of SCHEDULED_KINDS) progress.watermarks[kind] = Math.min(anchor, context.now);
  }
  if (isTrusted) progress.pending = ["tick"];
  return [
    `${base.name} already holds rows and is adopted. Its history ${isTrusted ? "is trusted" : "will be checked against the source"}.`,
  ];
}
