import { TidemarkError } from "../../../errors.js";
import type { Client } from "../session/client.js";
import { id, quote } from "../dialect.js";
import { DENIED, LABEL_USED, says } from "../errors.js";

/** Names one transaction. Of all the statements in a database that bear a label, at most one commits. */
export interface Label {
  readonly database: string;
  readonly label: string;
}

/**
 * - open: a load has the label, and is running or not visible yet.
 * - visible: a load has committed under it, and readers see its rows.
 * - spent: no load had committed under it, and now none can.
 */
export type LabelState = "open" | "visible" | "spent";

/** The status in a load's reply. The text starts with a stray byte, so the pattern has no anchor. */
export function statusIn(info: string): string | undefined {
  return /'status':'(\w+)'/i.exec(info)?.[1];
}

/**
 * Tries to use up a label with a load of no rows into `table`, which may be any table in the label's database.
 * This needs no ADMIN_PRIV, as SHOW TRANSACTION does. It also shuts out a load that is still on its way.
 */
export async function spendLabel(client: Client, label: Label, table: string): Promise<LabelState> {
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
