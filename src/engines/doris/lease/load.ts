import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, TidemarkError } from "../../../errors.js";
import { MINUTE } from "../../../time/duration.js";
import { id, quote } from "../dialect.js";
import { DENIED, dorisError, fallbackOn, LABEL_USED, NO_MASTER, NO_TABLE, says, TIMED_OUT } from "../errors.js";
import { type Client, isReplyLost, replyTimeout, type Settings } from "../session/client.js";

/** Names one transaction. Of all the statements in a database that bear a label, at most one commits. */
export interface Label {
  readonly database: string;
  readonly label: string;
  /** The quoted name of a table, if the label was given to an overwrite of it. */
  readonly overwrites?: string | undefined;
}

/** A label, and the quoted name of a table in its database. */
export type TableLabel = Label & { readonly table: string };

/**
 * - open: a load has the label, and is running or not visible yet.
 * - visible: a load has committed under it, and readers see its rows.
 * - spent: no load had committed under it, and now none can.
 */
export type LabelState = "open" | "visible" | "spent";

/** The status in a load's reply. The text starts with a stray byte, so the pattern has no anchor. */
function statusIn(info: string): string | undefined {
  return /'status':'(\w+)'/i.exec(info)?.[1];
}

/**
 * Tries to use up a label with a load of no rows into `table`, which need not be the table of its load.
 * This needs no ADMIN_PRIV, as SHOW TRANSACTION does. It also shuts out a load that is still on its way.
 */
export async function spendLabel(client: Client, { table, ...label }: TableLabel): Promise<LabelState> {
  // Doris takes no label if its planner can prove that there are no rows, and it cannot prove that of numbers().
  const sql = [
    `INSERT INTO ${table} WITH LABEL ${label.label}`,
    `SELECT no_rows.* FROM numbers("number" = "1") one_row`,
    `LEFT JOIN (SELECT * FROM ${table} LIMIT 0) no_rows ON TRUE WHERE one_row.number < 0`,
  ].join("\n");
  let info: string;
  try {
    ({ info } = await client.send(sql));
  } catch (error) {
    if (!says(error, LABEL_USED)) throw error;
    const [, told] = /, status\W+(?:TXN_STATUS_)?(\w+)/.exec(String(error)) ?? [];
    const status = told ?? (await showStatus(client, label));
    return status === "VISIBLE" ? "visible" : "open";
  }
  if (statusIn(info)) return "spent";
  throw new TidemarkError("FAILED", `Doris took no label for an empty load, so ${label.label} may still be running`, {
    hint: 'Please report this, with the output of "tidemark doctor --deep".',
  });
}

/**
 * An INSERT OVERWRITE loads temporary partitions, and swaps them in only after its label has become visible. While the
 * overwrite of a visible label has some, this gives the error for whoever can wait no longer.
 */
export async function unfinishedSwap(client: Client, { overwrites }: Label): Promise<TidemarkError | undefined> {
  if (!overwrites) return undefined;
  const rows = await client.rows(`SHOW TEMPORARY PARTITIONS FROM ${overwrites}`).catch(fallbackOn(NO_TABLE, []));
  const names = rows.map((row) => row.PartitionName ?? "").filter((name) => name.startsWith("iot_temp_"));
  if (names.length === 0) return undefined;
  const drops = names.map((name) => `ALTER TABLE ${overwrites} DROP TEMPORARY PARTITION ${id(name)};`);
  return new TidemarkError(
    "TRANSIENT",
    `an overwrite of ${overwrites} has not swapped in its temporary partition ${names.join(", ")}`,
    { hint: `If SHOW PROCESSLIST shows no overwrite of that table, it is left over. Run: ${drops.join(" ")}` },
  );
}

/** For servers whose refusal of a used label does not give its status, as in storage-compute mode. */
async function showStatus(client: Client, { database, label }: Label): Promise<string | undefined> {
  try {
    const [row] = await client.rows(`SHOW TRANSACTION FROM ${id(database)} WHERE label = ${quote(label)}`);
    return row?.TransactionStatus ?? undefined;
  } catch (error) {
    if (says(error, /transaction with (label|id) .* does not exist/i)) return undefined;
    if (!says(error, DENIED)) throw error;
    throw new TidemarkError("FAILED", `this server tells whether the load ${label} is over only by SHOW TRANSACTION`, {
      hint: `Grant LOAD_PRIV on the database ${database}. If it is still refused, grant ADMIN_PRIV.`,
      cause: error,
    });
  }
}

export const VISIBILITY_WAIT_MS: number = MINUTE;

/** Sleeps between two polls, for longer as the wait since `since` grows. */
export function backOff(since: number): Promise<void> {
  return sleep(Math.min(Math.max((performance.now() - since) / 4, 20), 500));
}

/** Whether the load may have committed, or may still commit, in spite of this error. */
function mayHaveCommitted(error: unknown): boolean {
  const patterns = [LABEL_USED, NO_MASTER, TIMED_OUT, /transaction commit successfully/i];
  return isReplyLost(error) || (!hasCode(error, "BAD_JOB") && patterns.some((pattern) => says(error, pattern)));
}

/** Waits until no load under the label is open. `wasOpen` says that there was one to wait for. */
async function awaitLabel(
  client: Client,
  label: TableLabel,
  deadline: number,
): Promise<[LabelState, wasOpen: boolean]> {
  const start = performance.now();
  for (let wasOpen = false; ; wasOpen = true) {
    const state = await spendLabel(client, label);
    const unfinished = state === "visible" ? await unfinishedSwap(client, label) : undefined;
    if (state !== "open" && !unfinished) return [state, wasOpen];
    if (performance.now() >= deadline) {
      if (unfinished) throw unfinished;
      throw new TidemarkError("TRANSIENT", `the load ${label.label} is still running, or is not visible yet`, {
        hint: "Check the back ends' health.",
      });
    }
    await backOff(start);
  }
}

/**
 * Sends a labelled INSERT into `label.table` once, and returns when a load of that label is visible. It gives the rows
 * written, or nothing when the reply did not tell. If it throws, the load will never land, unless `onUnknown` was called.
 */
export async function load(
  client: Client,
  label: TableLabel,
  sql: string,
  settings: Settings,
  onUnknown: () => void = () => {},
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
    if (!mayHaveCommitted(error)) throw error;
    failure = error;
  }
  const deadline = sentAt + replyTimeout(settings) + VISIBILITY_WAIT_MS;
  const [state, wasOpen] = await awaitLabel(client, label, deadline).catch((error: unknown) => {
    onUnknown();
    throw error;
  });
  // Doris forgets the label of a committed load only after the load is visible.
  if (state === "visible" || committedRows !== undefined) return committedRows;
  const ranOutOfTime = wasOpen && isReplyLost(failure) && performance.now() - sentAt >= settings.timeout;
  throw ranOutOfTime ? dorisError(`the load ${label.label} timed out`) : failure;
}
