import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, TidemarkError } from "../../../errors.js";
import { MINUTE } from "../../../time/duration.js";
import { type Client, isLost, patience, type Settings } from "../session/client.js";
import { dorisError, LABEL_USED, NO_MASTER, says, TIMED_OUT } from "../errors.js";
import { type Label, type LabelState, spendLabel, statusIn } from "./label.js";

export const VISIBILITY_WAIT: number = MINUTE;

/** Waits a small part of the time waited so far. */
export function pause(since: number): Promise<void> {
  return sleep(Math.min(Math.max((performance.now() - since) / 4, 20), 500));
}

/** Whether the load may have committed, or may still commit, in spite of this error. */
function leavesDoubt(error: unknown): boolean {
  const patterns = [LABEL_USED, NO_MASTER, TIMED_OUT, /transaction commit successfully/i];
  return isLost(error) || (!hasCode(error, "BAD_JOB") && patterns.some((pattern) => says(error, pattern)));
}

/** Waits until no load under the label is open. `wasOpen` says that there was one to wait for. */
async function awaitLabel(
  client: Client,
  label: Label & { readonly table: string },
  deadline: number,
): Promise<{ state: LabelState; wasOpen: boolean }> {
  const start = performance.now();
  for (let wasOpen = false; ; wasOpen = true) {
    const state = await spendLabel(client, label, label.table);
    if (state !== "open") return { state, wasOpen };
    if (performance.now() >= deadline) {
      throw new TidemarkError("TRANSIENT", `the load ${label.label} is still running, or is not visible yet`, {
        hint: "Check the back ends' health.",
      });
    }
    await pause(start);
  }
}

/**
 * Sends a labelled INSERT into `label.table` once, and returns when a load of that label is visible. It gives the rows
 * written, or nothing when the reply did not tell. If it throws, the load will never land, unless `onDoubt` was called.
 */
export async function load(
  client: Client,
  label: Label & { readonly table: string },
  sql: string,
  settings: Settings,
  onDoubt: () => void = () => {},
): Promise<number | undefined> {
  const sentAt = performance.now();
  let committedRows: number | undefined;
  let failure: unknown;
  try {
    const { affectedRows, info } = await client.send(sql, settings);
    // The status is missing when the planner saw that there are no rows.
    if ((statusIn(info) ?? "VISIBLE") === "VISIBLE") return affectedRows;
    committedRows = affectedRows;
  } catch (error) {
    if (!leavesDoubt(error)) throw error;
    failure = error;
  }
  const deadline = sentAt + patience(settings) + VISIBILITY_WAIT;
  const { state, wasOpen } = await awaitLabel(client, label, deadline).catch((error: unknown) => {
    onDoubt();
    throw error;
  });
  // Doris forgets the label of a committed load only after the load is visible.
  if (state === "visible" || committedRows !== undefined) return committedRows;
  const ranOutOfTime = wasOpen && isLost(failure) && performance.now() - sentAt >= settings.timeout;
  throw ranOutOfTime ? dorisError(`the load ${label.label} timed out`) : failure;
}
