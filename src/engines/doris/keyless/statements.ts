import type { TableName } from "../../../define/job.js";
import { misfit } from "../../sql/fit.js";
import { type Layout, type Slot, slotsOf } from "../../sql/layout.js";
import type { DorisTable } from "../catalog.js";
import { DEFAULT_BUCKETS, NO_KEY, partitioning, type Placement, replication } from "../ddl.js";
import { id, tableId } from "../dialect.js";

/** A keyless sync's target, or a table beside it with the same columns. Its key only sorts the rows. */
export function createDuplicateTable(layout: Layout, name: TableName, { replicas, buckets }: Placement): string {
  const { time } = layout;
  const isTarget = name === layout.table;
  const slots: Slot[] = [...(time ? [time] : []), ...slotsOf(layout).filter((slot) => slot !== time)];
  const columns = slots.map((slot) => `${id(slot.name)} ${slot.type} ${slot.nullable ? "NULL" : "NOT NULL"}`);
  const properties = [...(time ? [] : [NO_KEY]), ...replication(replicas)];
  return [
    // A pending table that already exists holds rows that must not be mixed with new ones.
    `CREATE TABLE ${isTarget ? "IF NOT EXISTS " : ""}${tableId(name)} (\n  ${columns.join(",\n  ")}\n)`,
    time && `DUPLICATE KEY (${id(time.name)})`,
    isTarget && partitioning(layout),
    `DISTRIBUTED BY ${time ? `HASH (${id(time.name)})` : "RANDOM"} BUCKETS ${buckets ?? DEFAULT_BUCKETS}`,
    properties.length > 0 && `PROPERTIES (${properties.join(", ")})`,
  ]
    .filter(Boolean)
    .join("\n");
}

export function checkDuplicateModel(layout: Layout, { model, key }: DorisTable, recreate: string): void {
  if (model === undefined || model === "DUPLICATE") return;
  const remedy = model === "UNIQUE" ? `Set keyColumns to ${JSON.stringify(key)}. ${recreate}` : recreate;
  throw misfit(layout, `has the ${model} KEY (${key.join(", ")}), which would merge rows`, remedy);
}
