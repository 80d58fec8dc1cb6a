import type { Progress } from "../../../plan/progress.js";
import { DorisCatalog } from "../catalog.js";
import type { Client } from "../session/client.js";
import type { Lease } from "./lease.js";

/** A job's targets, as `database.table`. Format 1 has only the job's own spelling, which may leave the database out. */
export function targetsOf({ levels, tables }: Progress): string[] {
  return Object.keys(levels).flatMap((level) => (tables ? (tables[level] ?? []) : level));
}

/** Before a job gives up `targets`: waits until none of its loads can still land in one, or in its rebuilt table. */
export function awaitLoadsInto(client: Client, lease: Lease, targets: readonly string[]): Promise<void> {
  const catalog = new DorisCatalog(client);
  const suffix = lease.progress?.rebuilding?.suffix;
  const names = [...targets, ...(suffix ? targets.map((target) => target + suffix) : [])];
  return lease.awaitLoads(async (database) => {
    for (const path of names) {
      const [name = "", schema = database] = path.split(".").reverse();
      const table =
        schema.toLowerCase() === database.toLowerCase() && (await catalog.table({ schema: database, name }));
      if (table) return table.name;
    }
    return undefined;
  });
}
