import { DateTime } from "luxon";
import { toPosition } from "../../../time/axis.js";
import type { Span } from "../../../time/span.js";
import type { Slice } from "../../engine.js";
import { type Layout, layoutOf } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { expectedRows, indent } from "../../sql/select.js";
import type { JobAccess } from "../access.js";
import type { DorisTable } from "../catalog.js";
import { quote, tableId } from "../dialect.js";
import { endsOf, positionOf } from "../reader.js";

export interface TargetPartition {
  readonly name: string;
  /** It changes when the partition is overwritten. */
  readonly id: string;
  readonly isImmutable: boolean;
  /** Its `replication_allocation`, if the server tells it. */
  readonly replicas: string | undefined;
  /** Its ends, as positions. Unset unless the table is range-partitioned on the time column. */
  readonly ends?: readonly [lower: number, upper: number];
  /** True too where that cannot be told, as for a table that is partitioned by another column. */
  readonly mayHold: (span: Span) => boolean;
}

export async function listPartitions({ table, time }: Layout, query: Query): Promise<TargetPartition[]> {
  return (await query(`SHOW PARTITIONS FROM ${tableId(table)}`)).map((row) => {
    const partition = {
      name: row.PartitionName ?? "",
      id: row.PartitionId ?? "",
      isImmutable: row.IsMutable === "false",
      replicas: row.ReplicaAllocation ?? undefined,
    };
    const ends = time && endsOf(row, time);
    if (!ends) return { ...partition, mayHold: () => true };
    const [lower, upper] = ends;
    const isApart = ({ from, to }: Span): boolean =>
      toPosition(time.axis, to) <= lower || toPosition(time.axis, from) >= upper;
    return { ...partition, ends, mayHold: (span) => !isApart(span) };
  });
}

/** The unit of the table's automatic range partitions, if they are on the time column. */
export function automaticUnit({ time }: Layout, { ddl }: DorisTable): string | undefined {
  const [, column, unit] = /^AUTO PARTITION BY RANGE \(date_trunc\(`(.+)`, '(\w+)'\)\)/m.exec(ddl) ?? [];
  return column?.toLowerCase() === time?.name.toLowerCase() ? unit?.toLowerCase() : undefined;
}

/** Statements that add the automatic partitions which the slice's rows lack, named as a load would name them. */
export async function addMissingPartitions({ bound, query }: JobAccess, slice: Slice, unit: string): Promise<string[]> {
  const layout = layoutOf(bound, slice.level);
  if (!layout.time) return [];
  const { alias, axis } = layout.time;
  const partitions = await listPartitions(layout, query);
  const isPlaced = (time: string | null | undefined): boolean => {
    const position = positionOf(axis, time ?? "");
    // An end that cannot be read is NaN, and keeps nothing out.
    return partitions.some(({ ends }) => ends && !(position < ends[0] || position >= ends[1]));
  };
  const groups = await query(
    `SELECT date_trunc(${alias}, ${quote(unit)}) AS starts_at, min(${alias}) AS earliest, max(${alias}) AS latest\n` +
      `FROM (\n${indent(expectedRows(bound, slice))}\n) new_rows\nGROUP BY 1`,
  );
  const format = axis.type === "date" ? "yyyy-MM-dd" : "yyyy-MM-dd HH:mm:ss";
  return groups
    .filter(({ earliest, latest }) => !isPlaced(earliest) || !isPlaced(latest))
    .map((group) => {
      const start = DateTime.fromSQL(group.starts_at ?? "", { zone: "UTC", locale: "en-US" });
      const [lower, upper] = [start, start.plus({ [unit]: 1 })].map((end) => quote(end.toFormat(format)));
      const name = `p${start.toFormat("yyyyMMddHHmmss")}`;
      return `ALTER TABLE ${tableId(layout.table)} ADD PARTITION IF NOT EXISTS ${name} VALUES [(${lower}), (${upper}))`;
    });
}
