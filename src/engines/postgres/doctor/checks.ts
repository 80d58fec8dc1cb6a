import { formatTableName } from "../../../define/job.js";
import { type Checked, type Checks, fault, ok, runChecks, warning } from "../../findings.js";
import { quoteTable } from "../../sql/dialect.js";
import {
  CHECK_MS,
  checkQuery,
  checkTimes,
  checkZone,
  eventTime,
  type CheckContext,
  SAMPLE_ROWS,
} from "../../sql/doctor.js";
import type { BoundTables } from "../../sql/layout.js";
import { type Query, sqlReader } from "../../sql/reader.js";
import type { PostgresTable } from "../catalog.js";
import { literal } from "../dialect.js";
import { checkJobGrants, checkStateGrants } from "./grants.js";
import { type Access, accessBy, judgeAccess } from "./access.js";
import { ask, type Driver } from "../session/driver.js";
import { foreignReader } from "../foreign/reader.js";
import { checkPushdown } from "./pushdown.js";
import { CLOCK, settings } from "../session/settings.js";
import { OLDEST_VERSION } from "../tables.js";
import { checkTracking } from "../xid/doctor.js";

interface PostgresPatient extends CheckContext<PostgresTable> {
  /** How a tick finds its rows. Unset when the job has no time, or the source cannot be read. */
  readonly access: Access | undefined;
}

const SERVER_CHECKS: Checks<Query> = {
  async version(query) {
    const [row] = await query(
      "SELECT current_setting('server_version') AS name, current_setting('server_version_num') AS number",
    );
    return Number(row?.number) >= OLDEST_VERSION
      ? ok(`PostgreSQL ${row?.name}`)
      : fault(`PostgreSQL ${row?.name} is older than 15`, "Upgrade it.");
  },
  grants: checkStateGrants,
};

/** For a job whose source is beside its targets. */
const LOCAL_CHECKS: Checks<CheckContext<PostgresTable>> = {
  // Until a job has its cursor, its query cannot run.
  query: async (patient) => (patient.bound.job.track?.by === "xid" ? [] : checkQuery(patient)),
  tracking: checkTracking,
};

const SOURCE_CHECKS: Checks<PostgresPatient> = {
  async "row-security"({ bound: { dialect, source }, query }) {
    const [row] = await query(
      `SELECT row_security_active(${literal(quoteTable(dialect, source.table.name))}) AS hides`,
    );
    if (row?.hides !== "t") return [];
    return warning(
      `row-level security on ${formatTableName(source.table.name)} decides which rows are counted`,
      "Give this user a policy that shows every row, or the BYPASSRLS attribute.",
    );
  },
  pushdown: checkPushdown,
  async index(patient) {
    const time = eventTime(patient.bound);
    return time && !isForeign(patient)
      ? judgeAccess(patient, time, patient.access ?? (await accessBy(patient, time)))
      : [];
  },
  async "arrival-index"(patient) {
    const { arrival } = patient.bound.source;
    return arrival ? judgeAccess(patient, arrival, await accessBy(patient, arrival)) : [];
  },
  times: async (patient) =>
    // Rows with no usable time lie outside all bounds, so a foreign source is not asked for them.
    patient.access && !isForeign(patient)
      ? checkTimes(patient, patient.access.type === "index" ? undefined : SAMPLE_ROWS)
      : [],
  zone: ({ access, bound, query, now }) =>
    checkZone(
      { bound, query, now },
      access !== undefined && access.type !== "scan",
      foreignReader(bound, query, sqlReader(bound, query)),
    ),
};

function isForeign({ bound }: PostgresPatient): boolean {
  return bound.source.table.wrappers.length > 0;
}

export function examineServer(driver: Driver): Promise<Checked[]> {
  return runChecks(SERVER_CHECKS, (sql) => ask(driver, sql));
}

async function patientOf(driver: Driver, bound: BoundTables<PostgresTable>): Promise<CheckContext<PostgresTable>> {
  // The planner rightly scans a small table. What matters is whether it could do otherwise once the table is large.
  const configure = `${settings(bound.zone, CHECK_MS)} SET LOCAL enable_seqscan = off;`;
  const query: Query = (sql) => ask(driver, `${configure} ${sql}`, CHECK_MS);
  return { bound, query, now: Number((await query(`SELECT ${CLOCK} AS clock`))[0]?.clock) };
}

export async function examineSource(driver: Driver, bound: BoundTables<PostgresTable>): Promise<Checked[]> {
  const patient = await patientOf(driver, bound);
  const time = eventTime(bound);
  // The index check asks again, and reports the failure.
  const access = time && (await accessBy(patient, time).catch(() => undefined));
  return runChecks(SOURCE_CHECKS, { ...patient, access });
}

export async function examineJob(driver: Driver, bound: BoundTables<PostgresTable>): Promise<Checked[]> {
  const { remote } = bound;
  return [
    ...(await runChecks({ grants: checkJobGrants, ...(!remote && LOCAL_CHECKS) }, await patientOf(driver, bound))),
    ...(await (remote ? remote.examine(bound) : examineSource(driver, bound))),
  ];
}
