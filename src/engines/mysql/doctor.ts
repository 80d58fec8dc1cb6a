import { formatTableName } from "../../define/job.js";
import { type Checked, type Checks, ok, runChecks, type Verdict, warning } from "../findings.js";
import { quoteTable } from "../sql/dialect.js";
import { CHECK_MS, checkTimes, checkZone, eventTime, type Patient, recentRead, SAMPLE_ROWS } from "../sql/doctor.js";
import type { BoundTables } from "../sql/layout.js";
import type { TimeColumn } from "../sql/source.js";
import type { Client } from "./client.js";
import { id } from "./dialect.js";
import { mysqlReader } from "./reader.js";

/**
 * The server rightly scans a small table, so this asks what it could use. A step with no `type` reads nothing.
 * Undefined for a view that this user may read, but whose plan the server hides.
 */
async function isIndexed(patient: Patient, column: TimeColumn): Promise<boolean | undefined> {
  try {
    // MySQL 9 gives a tree unless it is asked for the table.
    const steps = await patient.query(`EXPLAIN FORMAT=TRADITIONAL ${recentRead(patient, column)}`);
    return steps.some((step) => step.possible_keys !== null || step.type === null);
  } catch (error) {
    if (/lacking privileges for underlying table/.test(String(error))) return undefined;
    throw error;
  }
}

async function checkIndex(patient: Patient, column: TimeColumn | undefined): Promise<Verdict | Verdict[]> {
  if (!column) return [];
  const hasIndex = await isIndexed(patient, column);
  if (hasIndex === undefined) return [];
  if (hasIndex) return ok(`a tick finds its rows by "${column.name}" through an index`);
  const { dialect, table } = patient.bound.source;
  return warning(
    `every tick reads all of ${formatTableName(table.name)}, or whole partitions, since no index leads with "${column.name}"`,
    `Run: ALTER TABLE ${quoteTable(dialect, table.name)} ADD INDEX (${id(column.name)});`,
  );
}

async function maySeek(patient: Patient): Promise<boolean> {
  const time = eventTime(patient.bound);
  return time !== undefined && (await isIndexed(patient, time)) === true;
}

const CHECKS: Checks<Patient> = {
  index: (patient) => checkIndex(patient, eventTime(patient.bound)),
  "arrival-index": (patient) => checkIndex(patient, patient.bound.source.arrival),
  times: async (patient) => checkTimes(patient, (await maySeek(patient)) ? undefined : SAMPLE_ROWS),
  zone: async (patient) => checkZone(patient, await maySeek(patient), mysqlReader(patient.bound, patient.query)),
};

export function examineSource(client: Client, bound: BoundTables, now: number): Promise<Checked[]> {
  return runChecks(CHECKS, { bound, now, query: async (sql) => (await client.read(sql, CHECK_MS)).rows });
}
