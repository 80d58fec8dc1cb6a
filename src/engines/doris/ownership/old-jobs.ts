import { hasCode } from "../../../errors.js";
import { SECOND } from "../../../time/duration.js";
import { formatTime } from "../../../time/moment.js";
import type { Row } from "../../engine.js";
import { fault, ok, type Verdict, warning } from "../../findings.js";
import type { Layout } from "../../sql/layout.js";
import type { Bound } from "../catalog.js";
import { dorisDialect, id, quote, tableId } from "../dialect.js";
import { DENIED, fallbackOn } from "../errors.js";
import { hasEpochColumn } from "../schema/changes.js";
import type { Client } from "../session/client.js";
import { parseDateTime } from "../types.js";

export const JOBS_UNSEEN = "this user may not see whether a CREATE JOB still writes to";

const LIST = 'SELECT Name, Status, ExecuteSql FROM jobs("type" = "insert") ORDER BY Name';
const PART = String.raw`\x60[^\x60]+\x60|[\p{L}\p{N}_$]+`;
const INSERT = new RegExp(
  String.raw`\binsert\s+(?:into|overwrite\s+table)\b\s*((?:${PART})(?:\s*\.\s*(?:${PART}))*)`,
  "iu",
);

/** The parts of the name of the table that a statement writes. */
function writtenBy(statement: string): string[] {
  const opaque = new RegExp(dorisDialect.opaque.source, "g");
  const code = statement.replace(opaque, (text) => (text.startsWith("`") ? text : " "));
  const parts = INSERT.exec(code)?.[1]?.match(new RegExp(PART, "gu")) ?? [];
  return parts.map((part) => part.replaceAll("`", "").toLowerCase());
}

export async function checkOldJobs(client: Client, { levels, job }: Bound): Promise<Verdict[]> {
  const adopted = levels.filter((level) => !hasEpochColumn(level)).map(({ name }) => name);
  const rows = await client.rows(LIST).catch(fallbackOn(new RegExp(`${DENIED.source}|admin.priv`, "i"), undefined));
  if (!rows) {
    // Doris itself refuses an old job's writes to a table with a sequence column.
    if (adopted.length === 0) return [];
    return [warning(`${JOBS_UNSEEN} ${adopted.join(", ")}`, `As an administrator, run: ${LIST};`)];
  }
  const verdicts = rows.flatMap(({ Name: name, Status: status, ExecuteSql: statement }): Verdict[] => {
    const [table, database, catalog = "internal"] = writtenBy(statement ?? "").reverse();
    const level = levels.find(
      ({ target }) =>
        target.name.toLowerCase() === table && [undefined, target.schema?.toLowerCase()].includes(database),
    );
    if (!level || catalog !== "internal" || ["STOPPED", "FINISHED"].includes(status ?? "")) return [];
    const where = `WHERE jobname = ${quote(name ?? "")};`;
    // The list does not tell which database a job was created in.
    const target = database ? level.name : `${level.name} (if it was created in ${level.target.schema})`;
    return [
      status === "PAUSED"
        ? warning(`the paused job ${name} would write to ${target} if resumed`, `Run: DROP JOB ${where}`)
        : fault(
            `the job ${name} still writes to ${target}, and can overwrite right counts`,
            `Run: PAUSE JOB ${where} Then run "tidemark verify ${job.name} --repair".`,
          ),
    ];
  });
  return verdicts.length > 0 ? verdicts : [ok("no CREATE JOB writes to its targets")];
}

const MAX_LOADS = 2000;
/** Times are shown in whole seconds, and a load is recorded just after its rows become visible. */
const MAX_PUBLISH_MS = 2 * SECOND;
/** How late a run may be before its job counts as stopped. */
const MAX_DELAY_MS = 30 * SECOND;

/** By job id: when its runs ended, newest first. A CREATE JOB labels each load with its own id and its task's. */
function runsOf(loads: readonly Row[]): Map<string, number[]> {
  const runs = new Map<string, number[]>();
  for (const { Label: label, LoadFinishTime: end } of loads) {
    const [, job] = /^(\d+)_\d+$/.exec(label ?? "") ?? [];
    if (job) runs.set(job, [...(runs.get(job) ?? []), parseDateTime(end)]);
  }
  for (const ends of runs.values()) ends.sort((a, b) => b - a);
  return runs;
}

/**
 * Finds a CREATE JOB without ADMIN_PRIV. The list of loads names no table, so a job is taken to write the target if its
 * last run ended as the target changed, and to be running until its next run is overdue.
 */
export async function checkJobLoads(client: Client, { name, target }: Layout): Promise<Verdict[]> {
  const sql = `SHOW LOAD FROM ${id(target.schema ?? "")} WHERE STATE = "FINISHED" ORDER BY CreateTime DESC LIMIT ${MAX_LOADS}`;
  const loads = await client.rows(sql).catch((error: unknown) => {
    if (hasCode(error, "FAILED")) return [];
    throw error;
  });
  const runs = runsOf(loads);
  if (runs.size === 0) return [];
  const partitions = await client.rows(`SHOW PARTITIONS FROM ${tableId(target)}`);
  const writes = partitions.map(({ VisibleVersionTime: time }) => parseDateTime(time));
  const now = parseDateTime((await client.rows("SELECT now() AS utc_now"))[0]?.utc_now);
  return [...runs].flatMap(([job, [last = NaN, previous = NaN]]) => {
    const overdueAt = last + (last - previous) + MAX_DELAY_MS;
    const hasWritten = writes.some((time) => time <= last && last - time <= MAX_PUBLISH_MS);
    if (!hasWritten || !(now < overdueAt)) return [];
    return fault(
      `the CREATE JOB with the id ${job} seems to write to ${name}: its last run ended at ${formatTime(last)}, as that table changed`,
      `Have an administrator run PAUSE JOB for it. This user cannot see a job's status, so then try again after ${formatTime(overdueAt)}.`,
    );
  });
}
