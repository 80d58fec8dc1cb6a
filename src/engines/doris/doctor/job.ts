import { formatTableName } from "../../../define/job.js";
import { DAY, formatDuration, HOUR, WEEK } from "../../../time/duration.js";
import { ALL_TIME } from "../../../time/span.js";
import { Zone } from "../../../time/zone.js";
import { type Checked, type Checks, fault, ok, runChecks, type Verdict, warning } from "../../findings.js";
import { CHECK_MS, checkQuery, checkTimes, checkZone, eventTime, type Patient, recentRead } from "../../sql/doctor.js";
import type { BoundTables } from "../../sql/layout.js";
import type { TimeColumn } from "../../sql/source.js";
import { DorisCatalog, type DorisTable } from "../catalog.js";
import type { Client } from "../client.js";
import { id, tableId } from "../dialect.js";
import { dorisReader } from "../reader.js";
import { isFenced } from "../replace.js";
import type { Cluster } from "../writer.js";
import { checkGrants, needsOf } from "./grants.js";
import { checkOldJobs } from "./old-jobs.js";

interface DorisPatient extends Patient<DorisTable> {
  readonly client: Client;
  readonly stateDatabase: string;
}

/** The least time that so many whole partitions of each unit cover. */
const KEPT: Readonly<Record<string, (count: number) => number>> = {
  HOUR: (count) => count * HOUR,
  DAY: (count) => count * DAY,
  WEEK: (count) => count * WEEK,
  MONTH: (count) => (count * 30 - 2) * DAY,
  YEAR: (count) => count * 365 * DAY,
};

/** For each scan in a plan. One that is pruned to nothing is not in it. */
export async function partitionsRead(
  query: Patient["query"],
  select: string,
): Promise<{ read: number; total: number }[]> {
  const plan = (await query(`EXPLAIN ${select}`)).flatMap((row) => Object.values(row)).join("\n");
  return [...plan.matchAll(/partitions=(\d+)\/(\d+)/g)].map(([, read, total]) => ({
    read: Number(read),
    total: Number(total),
  }));
}

async function checkPruning(patient: Patient<DorisTable>, column: TimeColumn): Promise<Verdict | Verdict[]> {
  const { table } = patient.bound.source;
  const { ddl } = table;
  // Each kind of catalog prints its scans in its own way.
  if (table.name.catalog !== undefined) return [];
  const scans = await partitionsRead(patient.query, recentRead(patient, column));
  const pruned = scans.find(({ read, total }) => read < total);
  const [, partitioning = ""] = /PARTITION BY (?:RANGE\s*)?\((?:date_trunc\()?(`[^`]+`)/i.exec(ddl) ?? [];
  const isPartitioned = partitioning === id(column.name);
  // Empty partitions are always pruned, so for a table the plan alone proves nothing.
  if ((isPartitioned || !table.model) && (pruned || scans.length === 0)) {
    return ok(`"${column.name}" prunes a tick to ${pruned ? `${pruned.read} of ${pruned.total}` : "no"} partitions`);
  }
  // Any tick may straddle two.
  if (isPartitioned && scans.every(({ total }) => total <= 2)) return ok(`it is partitioned on "${column.name}"`);
  if (table.key[0] === column.name)
    return ok(`"${column.name}" leads the key, so the prefix index finds a tick's rows`);
  if (ddl.includes(`(${id(column.name)}) USING INVERTED`)) return ok(`"${column.name}" has an inverted index`);
  const [name, index] = [tableId(table.name), id(`${column.name}_index`)];
  return warning(
    `every tick opens all of ${formatTableName(table.name)}: "${column.name}" prunes no partition and leads no index`,
    table.model
      ? `Partition it by range on that column, or run: CREATE INDEX ${index} ON ${name} (${id(column.name)}) USING INVERTED; BUILD INDEX ${index} ON ${name};`
      : `Partition the table behind it on that column, and have the view pass the column on unchanged.`,
  );
}

/** Doris may drop the source's old partitions by itself, and sooner than the job believes. */
async function checkExpiry(patient: Patient<DorisTable>): Promise<Verdict | Verdict[]> {
  const { retention, table } = patient.bound.job.source;
  if (!eventTime(patient.bound)) return [];
  const { ddl } = patient.bound.source.table;
  const property = (name: string): string => ddl.split(`"${name}" = "`)[1]?.split('"')[0] ?? "";
  const count = property("dynamic_partition.enable") === "true" ? -Number(property("dynamic_partition.start")) : 0;
  // The lowest INT stands for no limit.
  const kept = count > 0 && count < 2 ** 31 ? KEPT[property("dynamic_partition.time_unit").toUpperCase()]?.(count) : 0;
  const newest = Number(property("partition.retention_count"));
  const name = formatTableName(table);
  if (!kept) {
    if (!(newest > 0 && retention === "forever")) return [];
    const message = `source.retention is "forever", but Doris keeps only ${newest} past partitions of ${name}`;
    return fault(message, "Set source.retention to the time that they cover.");
  }
  const message = `Doris drops the partitions of ${name} after ${formatDuration(kept)}`;
  if (typeof retention === "number" && retention <= kept) return ok(message);
  return (retention === "forever" ? fault : warning)(
    `${message}, and the job does not know, so it could erase buckets whose rows are gone`,
    `Set source.retention to "${formatDuration(kept)}".`,
  );
}

/** A hand-written job's from_unixtime() follows the server's zone. */
async function checkEpochTarget({ bound, client, query, now }: DorisPatient): Promise<Verdict[]> {
  if (bound.source.time?.axis.type !== "epoch") return [];
  const adopted = bound.levels.filter((level) => !isFenced(level) && level.time?.axis.type === "wall");
  if (adopted.length === 0) return [];
  const zone = Zone.named(await new DorisCatalog(client).zone());
  if ([now, now - 182 * DAY].every((time) => zone.offset(time) === 0)) return [];
  const verdicts: Verdict[] = [];
  for (const level of adopted) {
    if ((await dorisReader(bound, query).probe(level, "last", ALL_TIME)) === undefined) continue;
    verdicts.push(
      warning(
        `an earlier job probably wrote the buckets of ${level.name} in ${zone.name}, and those of an epoch source are written in UTC`,
        "Unless that job and the table's readers used UTC, name a new target: the two would be mixed in this one.",
      ),
    );
  }
  return verdicts;
}

const TARGET_CHECKS: Checks<DorisPatient> = {
  grants: ({ client, bound, stateDatabase }) =>
    checkGrants(
      client,
      needsOf(bound, stateDatabase, client.database ?? ""),
      `${bound.remote ? "" : "read the source and "}write the targets`,
    ),
  query: async (patient) => (patient.bound.remote ? [] : checkQuery(patient)),
  "target-zone": checkEpochTarget,
  "create-job": ({ client, bound }) => checkOldJobs(client, bound),
};

const SOURCE_CHECKS: Checks<Patient<DorisTable>> = {
  async index(patient) {
    const time = eventTime(patient.bound);
    return time ? checkPruning(patient, time) : [];
  },
  async "arrival-index"(patient) {
    const { arrival } = patient.bound.source;
    return arrival ? checkPruning(patient, arrival) : [];
  },
  // Each segment's least and greatest values answer these without a scan.
  times: (patient) => checkTimes(patient),
  zone: (patient) => checkZone(patient),
  expiry: checkExpiry,
};

function patientOf(client: Client, bound: BoundTables<DorisTable>, now: number): Patient<DorisTable> {
  return { bound, now, query: (sql) => client.rows(sql, { zone: bound.zone.name, timeout: CHECK_MS }) };
}

export function examineSource(client: Client, bound: BoundTables<DorisTable>, now: number): Promise<Checked[]> {
  return runChecks(SOURCE_CHECKS, patientOf(client, bound, now));
}

export async function examineJob({ client, state }: Cluster, bound: BoundTables<DorisTable>): Promise<Checked[]> {
  const now = await state.now();
  return [
    ...(await runChecks(TARGET_CHECKS, { ...patientOf(client, bound, now), client, stateDatabase: state.database })),
    ...(await (bound.remote?.examine(bound) ?? examineSource(client, bound, now))),
  ];
}
