import { type Axis, fromInteger, holdsIntegers, toPosition } from "../../../time/axis.js";
import type { Span } from "../../../time/span.js";
import type { Layout } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { tableId } from "../dialect.js";
import { RANGE } from "../reader.js";
import { parseDateTime } from "../types.js";

interface TargetPartition {
  readonly name: string;
  /** It changes when the partition is overwritten. */
  readonly id: string;
  /** True too where that cannot be told, as for a table that is partitioned by another column. */
  readonly mayHold: (span: Span) => boolean;
}

/** NaN for what cannot be read, such as MAXVALUE. */
function positionOf(axis: Axis, key: string): number {
  return holdsIntegers(axis) ? fromInteger(axis, key) : parseDateTime(key.length > 10 ? key : `${key} 00:00:00`);
}

export async function listPartitions({ table, time }: Layout, query: Query): Promise<TargetPartition[]> {
  return (await query(`SHOW PARTITIONS FROM ${tableId(table)}`)).map((row) => {
    const partition = { name: row.PartitionName ?? "", id: row.PartitionId ?? "" };
    const ends = RANGE.exec(row.Range ?? "")?.slice(1);
    if (!time || !ends || row.PartitionKey?.toLowerCase() !== time.name.toLowerCase())
      return { ...partition, mayHold: () => true };
    const [lower = NaN, upper = NaN] = ends.map((key) => positionOf(time.axis, key));
    const isApart = ({ from, to }: Span): boolean =>
      toPosition(time.axis, to) <= lower || toPosition(time.axis, from) >= upper;
    return { ...partition, mayHold: (span) => !isApart(span) };
  });
}
