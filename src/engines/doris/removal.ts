import { TidemarkError } from "../../errors.js";
import { hasSameTables, isStoredJob } from "../../plan/ownership.js";
import { newProgress, parseProgress } from "../../plan/progress.js";
import type { Removal } from "../removal.js";
import type { Cluster } from "./access.js";
import { DorisCatalog } from "./catalog.js";
import { dropTable } from "./ddl.js";
import { tableId } from "./dialect.js";
import { fallbackOn, NO_TABLE } from "./errors.js";
import { pendingTableOf } from "./keyless/pending.js";
import { awaitLoadsInto, targetsOf } from "./ownership/handover.js";

export function dorisRemoval({ client, state, turns }: Cluster): Removal {
  const catalog = new DorisCatalog(client);
  return {
    async list() {
      const from = tableId({ schema: state.database, name: "jobs" });
      const rows = await client
        .rows(`SELECT job_name, progress FROM ${from} WHERE progress IS NOT NULL ORDER BY job_name`)
        .catch(fallbackOn(NO_TABLE, []));
      const all = rows.map((row) => [row.job_name as string, parseProgress(row.progress as string)] as const);
      return new Map(all.filter(([, progress]) => isStoredJob(progress)));
    },
    tablesIn: async (schema) =>
      (await catalog.tablesIn(schema).catch(fallbackOn(NO_TABLE, []))).map(({ name }) => name),
    columnsOf: async (table) => (await catalog.exactly(table))?.columns.map(({ name }) => name) ?? [],
    remove: (job, { progress, views, tables }, waitMs) =>
      turns.take({ job, levels: [] }, waitMs, async (lease) => {
        if (!hasSameTables(lease.progress, progress))
          throw new TidemarkError("TRANSIENT", "its progress was changed by another command");
        await awaitLoadsInto(client, lease, targetsOf(progress));
        const isCopy = Object.values(progress.levels).some(({ signature }) => signature.parts?.shape === "sync");
        const statements = [
          ...views.map((view) => `DROP VIEW IF EXISTS ${tableId(view)}`),
          ...(isCopy ? tables.map((table) => dropTable(pendingTableOf(table))) : []),
          // With no FORCE, a table waits in the recycle bin, from which RECOVER can bring it back.
          ...tables.map((table) => `DROP TABLE IF EXISTS ${tableId(table)}`),
        ];
        for (const statement of statements) {
          await lease.confirm();
          await client.send(statement);
        }
        // The row stays, with no levels, since its epoch must never go down.
        await lease.save(newProgress(lease.clock));
      }),
  };
}
