import { hasCode } from "../../../errors.js";
import { SECOND } from "../../../time/duration.js";
import { formatTime } from "../../../time/moment.js";
import type { Row } from "../../engine.js";
import { fault, type Verdict } from "../../findings.js";
import type { Layout } from "../../sql/layout.js";
import type { Client } from "../session/client.js";
import { id, tableId } from "../dialect.js";

const MAX_LOADS = 2000;
/** Times are shown in whole seconds, and a load is recorded just after its rows become visible. */
const MAX_PUBLISH_MS = 2 * SECOND;
/** How late a run may be before its job counts as stopped. */
const MAX_DELAY_MS = 30 * SECOND;

function timeOf(text: string | null | undefined): number {
  return Date.parse(`${text?.replace(" ", "T")}Z`);
}

/** By job id: when its runs ended, newest first. A CREATE JOB labels each load with its own id and its task's. */
function runsOf(loads: readonly Row[]): Map<string, number[]> {
  const runs = new Map<string, number[]>();
  for (const { Label: label, LoadFinishTime: end } of loads) {
    const [, job] = /^(\d+)_\d+$/.exec(label ?? "") ?? [];
    if (job) runs.set(job, [...(runs.get(job) ?? []), timeOf(end)]);
  }
  for (const ends of runs.values()) ends.sort((a, b) => b - a);
  return runs;
}

/**
 * Finds a CREATE JOB without ADMIN_PRIV. The list of loads names no table, so a job is taken to write the target if its
 * last run ended as the target changed, and to be running until its next run is overdue.
 */
export async function checkJobLoads(client: Client, { name, target }: Layout): Promise<Verdict[]> {
  const loads = await client
    .rows(
      `SHOW LOAD FROM ${id(target.schema ?? "")} WHERE STATE = "FINISHED" ORDER BY CreateTime DESC LIMIT ${MAX_LOADS}`,
    )
    .catch((error: unknown) => {
      if (hasCode(error, "FAILED")) return [];
      throw error;
    });
  const runs = runsOf(loads);
  if (runs.size === 0) return [];
  const partitions = await client.rows(`SHOW PARTITIONS FROM ${tableId(target)}`);
  const writes = partitions.map(({ VisibleVersionTime: time }) => timeOf(time));
  const now = timeOf((await client.rows("SELECT now() AS utc_now"))[0]?.utc_now);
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
