import { formatTableName, type TableName } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import type { Progress } from "../../../plan/progress.js";
import type { Identity } from "../../ownership.js";
import { quote } from "../dialect.js";
import type { Client } from "../session/client.js";

/** A table keeps its id through loads, TRUNCATE, ALTER and a rename. Any user who may see the table can read it. */
async function readIds(client: Client, tables: readonly TableName[]): Promise<[name: string, id: string][]> {
  const names = [...new Set(tables.map(({ name }) => quote(name)))].join(", ");
  const rows = await client.rows(
    `SELECT DATABASE_NAME, TABLE_NAME, TABLE_ID FROM information_schema.metadata_name_ids WHERE TABLE_NAME IN (${names})`,
  );
  const ids = new Map(rows.map((row) => [`${row.DATABASE_NAME}.${row.TABLE_NAME}`, row.TABLE_ID]));
  return tables.map(formatTableName).flatMap((name) => (ids.get(name) ? [[name, ids.get(name) as string]] : []));
}

/** A swap is not atomic with a save, so it records nothing: a target may also have the id of its rebuilt table. */
export async function identify(
  client: Client,
  tables: readonly TableName[],
  stored: Progress | undefined,
): Promise<Map<string, Identity>> {
  const recorded = Object.entries(stored?.tableIds ?? {});
  const identityOf = (name: string, id: string): Identity => {
    const own = recorded.filter(([each]) => each === name || each.startsWith(`${name}__new_`));
    if (own.some(([, known]) => known === id)) return "same";
    return own.length > 0 ? "other" : "unrecorded";
  };
  return new Map((await readIds(client, tables)).map(([name, id]) => [name, identityOf(name, id)]));
}

/** The set-up that follows takes the other table if it is empty, and otherwise says how to adopt it. */
export async function refuseReplaced(
  client: Client,
  tables: readonly TableName[],
  stored: Progress | undefined,
): Promise<void> {
  if (!stored?.tableIds) return;
  for (const [name, identity] of await identify(client, tables, stored)) {
    if (identity === "other") throw badJob(`another table has taken the place of ${name}`, "Run it again.");
  }
}

/** `tables` must include every target, since a new rebuilt table can replace the record that a target is known by. */
export async function recordIds(client: Client, tables: readonly TableName[], progress: Progress): Promise<void> {
  progress.tableIds = { ...progress.tableIds, ...Object.fromEntries(await readIds(client, tables)) };
}
