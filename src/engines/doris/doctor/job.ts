import { formatTableName } from "../../../define/job.js";
import { type Checked, type Checks, ok, runChecks, type Verdict, warning } from "../../findings.js";
import { CHECK_MS, checkQuery, checkTimes, checkZone, eventTime, type CheckContext, recentRead } from "../../sql/doctor.js";
import type { BoundTables } from "../../sql/layout.js";
import type { TimeColumn } from "../../sql/source.js";
import { checkEpochTargets } from "../ownership/adoption.js";
import type { DorisTable } from "../catalog.js";
import type { Client } from "../session/client.js";
import { id, tableId } from "../dialect.js";
import { judgeExpiry } from "../ownership/expiry.js";
import type { Cluster } from "../tables.js";
import { checkGrants, needsOf } from "./grants.js";
import { checkOldJobs } from "../ownership/old-jobs.js";

interface DorisPatient extends CheckContext<DorisTable> {
  readonly client: Client;
  readonly stateDatabase: string;
}

/** For each scan in a plan. One that is pruned to nothing is not in it. */
export async function partitionsRead(
  query: CheckContext["query"],
  select: string,
): Promise<{ read: number; total: number }[]> {
  const plan = (await query(`EXPLAIN ${select}`)).flatMap((row) => Object.values(row)).join("\n");
  return [...plan.matchAll(/partitions=(\d+)\/(\d+)/g)].map(([, read, total]) => ({
    read: Number(read),
    total: Number(total),
  }));
}

async function checkPruning(context: CheckContext<DorisTable>, column: TimeColumn): Promise<Verdict | Verdict[]> {
  const { table } = context.bound.source;
  const { ddl } = table;
  // Each kind of catalog prints its scans in its own way.
  if (table.name.catalog !== undefined) return [];
  const scans = await partitionsRead(context.query, recentRead(context, column));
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

async function checkExpiry(context: CheckContext<DorisTable>): Promise<Verdict[]> {
  return eventTime(context.bound) ? judgeExpiry(context.bound.source.table.ddl, context.bound.job.source) : [];
}

const TARGET_CHECKS: Checks<DorisPatient> = {
  grants: ({ client, bound, stateDatabase }) =>
    checkGrants(
      client,
      needsOf(bound, stateDatabase, client.database ?? ""),
      `${bound.remote ? "" : "read the source and "}write the targets`,
    ),
  query: async (context) => (context.bound.remote ? [] : checkQuery(context)),
  "target-zone": ({ client, bound, query }) => checkEpochTargets(client, bound, query),
  "create-job": ({ client, bound }) => checkOldJobs(client, bound),
};

const SOURCE_CHECKS: Checks<CheckContext<DorisTable>> = {
  async index(context) {
    const time = eventTime(context.bound);
    return time ? checkPruning(context, time) : [];
  },
  async "arrival-index"(context) {
    const { arrival } = context.bound.source;
    return arrival ? checkPruning(context, arrival) : [];
  },
  // Each segment's least and greatest values answer these without a scan.
  times: (context) => checkTimes(context),
  zone: (context) => checkZone(context),
  expiry: checkExpiry,
};

function patientOf(client: Client, bound: BoundTables<DorisTable>, now: number): CheckContext<DorisTable> {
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
