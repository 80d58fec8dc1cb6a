import { formatTableName } from "../../../define/job.js";
import { type Checked, type Checks, ok, runChecks, type Verdict, warning } from "../../findings.js";
import {
  CHECK_MS,
  type CheckContext,
  checkQuery,
  checkTimes,
  checkZone,
  eventTime,
  recentRead,
} from "../../sql/doctor.js";
import type { Query } from "../../sql/reader.js";
import type { TimeColumn } from "../../sql/source.js";
import type { Cluster } from "../access.js";
import type { Bound, DorisTable } from "../catalog.js";
import { id, tableId } from "../dialect.js";
import { checkEpochTargets } from "../ownership/adoption.js";
import { checkExpiry } from "../ownership/expiry.js";
import { checkOldJobs } from "../ownership/old-jobs.js";
import type { Client } from "../session/client.js";
import { checkGrants, needsOf } from "./grants.js";

interface TargetContext extends CheckContext<DorisTable> {
  readonly client: Client;
  readonly stateDatabase: string;
}

/** The partitions of each scan in a SELECT's plan. A scan that is pruned to nothing is not in the plan. */
export async function partitionsRead(query: Query, select: string): Promise<{ read: number; total: number }[]> {
  const plan = (await query(`EXPLAIN ${select}`)).flatMap((row) => Object.values(row)).join("\n");
  const scans = [...plan.matchAll(/partitions=(\d+)\/(\d+)/g)];
  return scans.map(([, read, total]) => ({ read: Number(read), total: Number(total) }));
}

async function checkPruning(context: CheckContext<DorisTable>, column?: TimeColumn): Promise<Verdict | Verdict[]> {
  const { table } = context.bound.source;
  const { ddl } = table;
  // Each kind of catalog prints its scans in its own way.
  if (!column || table.name.catalog !== undefined) return [];
  const scans = await partitionsRead(context.query, recentRead(context, column));
  const pruned = scans.find(({ read, total }) => read < total);
  const [, partitioning = ""] = /PARTITION BY (?:RANGE\s*)?\((?:date_trunc\()?(`[^`]+`)/i.exec(ddl) ?? [];
  const isPartitioned = partitioning === id(column.name);
  // Empty partitions are always pruned, so for a table the plan alone proves nothing.
  if ((isPartitioned || !table.model) && (pruned || scans.length === 0)) {
    return ok(`"${column.name}" prunes a tick to ${pruned ? `${pruned.read} of ${pruned.total}` : "no"} partitions`);
  }
  // Any tick may span two partitions.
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

const TARGET_CHECKS: Checks<TargetContext> = {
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
  index: (context) => checkPruning(context, eventTime(context.bound)),
  "arrival-index": (context) => checkPruning(context, context.bound.source.arrival),
  // Each segment's least and greatest values answer these without a scan.
  times: checkTimes,
  zone: checkZone,
  expiry: async ({ bound }) => (eventTime(bound) ? checkExpiry(bound.source.table.ddl, bound.job.source) : []),
};

function contextOf(client: Client, bound: Bound, now: number): CheckContext<DorisTable> {
  return { bound, now, query: (sql) => client.rows(sql, { zone: bound.zone.name, timeout: CHECK_MS }) };
}

export function examineSource(client: Client, bound: Bound, now: number): Promise<Checked[]> {
  return runChecks(SOURCE_CHECKS, contextOf(client, bound, now));
}

export async function examineJob({ client, state }: Cluster, bound: Bound): Promise<Checked[]> {
  const now = await state.now();
  return [
    ...(await runChecks(TARGET_CHECKS, { ...contextOf(client, bound, now), client, stateDatabase: state.database })),
    ...(await (bound.remote?.examine(bound) ?? examineSource(client, bound, now))),
  ];
}
