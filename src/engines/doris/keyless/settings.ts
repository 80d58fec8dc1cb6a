// An overwrite puts new partitions in the place of the old ones, and gives them the table's settings.
import { TidemarkError } from "../../../errors.js";
import type { Layout } from "../../sql/layout.js";
import type { DorisTable } from "../catalog.js";
import { id, tableId } from "../dialect.js";
import { immutableError } from "../immutable.js";
import type { TargetPartition } from "./partitions.js";

function sortedTags(allocation: string): string {
  return allocation.replaceAll(" ", "").split(",").sort().join();
}

/** Refuses to overwrite a partition that would lose a setting which guards its rows. No restore could survive a crash. */
export function checkSettingsKept(layout: Layout, { ddl }: DorisTable, partitions: readonly TargetPartition[]): void {
  const removing = `removing rows from "${layout.name}" would overwrite`;
  const immutable = partitions.filter(({ isImmutable }) => isImmutable).map(({ name }) => name);
  if (immutable.length > 0)
    throw immutableError(layout, immutable, `${removing} the immutable partition ${immutable.join(", ")}`);

  const [, usual] = /^"replication_allocation" = "(.*)"/m.exec(ddl) ?? [];
  const unusual = partitions
    .filter(({ replicas }) => usual && replicas && sortedTags(replicas) !== sortedTags(usual))
    .map(({ name }) => name);
  if (unusual.length === 0) return;
  throw new TidemarkError(
    "FAILED",
    `${removing} the partition ${unusual.join(", ")}, which would lose its own replicas`,
    {
      hint:
        `To give it the table's, run: ALTER TABLE ${tableId(layout.table)} MODIFY PARTITION (${unusual.map(id).join(", ")}) ` +
        `SET ("replication_allocation" = "${usual}"); Or set the table's "default.replication_allocation" to the partition's.`,
    },
  );
}
