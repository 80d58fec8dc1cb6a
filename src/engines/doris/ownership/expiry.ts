import { formatTableName, type Source } from "../../../define/job.js";
import { DAY, formatDuration, HOUR, WEEK } from "../../../time/duration.js";
import { fault, ok, type Verdict } from "../../findings.js";

/** By unit: the least time that `count` whole partitions cover. */
const KEPT: Readonly<Record<string, (count: number) => number>> = {
  HOUR: (count) => count * HOUR,
  DAY: (count) => count * DAY,
  WEEK: (count) => count * WEEK,
  MONTH: (count) => (count * 30 - 2) * DAY,
  YEAR: (count) => count * 365 * DAY,
};

/** Doris may drop the source's old partitions by itself, and sooner than the job believes. `ddl` is the table's. */
export function checkExpiry(ddl: string, { retention, table }: Pick<Source, "retention" | "table">): Verdict[] {
  const property = (name: string): string => ddl.split(`"${name}" = "`)[1]?.split('"')[0] ?? "";
  const count = property("dynamic_partition.enable") === "true" ? -Number(property("dynamic_partition.start")) : 0;
  // The lowest INT stands for no limit.
  const kept = count > 0 && count < 2 ** 31 ? KEPT[property("dynamic_partition.time_unit").toUpperCase()]?.(count) : 0;
  const newest = Number(property("partition.retention_count"));
  const name = formatTableName(table);
  if (!kept) {
    if (!(newest > 0) || typeof retention === "number") return [];
    const message = `source.retention is ${retention ? "not a duration" : "unset"}, but Doris keeps only ${newest} past partitions of ${name}`;
    return [fault(message, "Set source.retention to the time that they cover.")];
  }
  const message = `Doris drops the partitions of ${name} after ${formatDuration(kept)}`;
  if (typeof retention === "number" && retention <= kept) return [ok(message)];
  const danger = `${message}, and the job does not know, so it could erase buckets whose rows are gone`;
  return [fault(danger, `Set source.retention to "${formatDuration(kept)}".`)];
}
