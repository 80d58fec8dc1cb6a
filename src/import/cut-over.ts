import { printable } from "../observe/text.js";
import { fullName } from "./tables.js";
import type { Rollup } from "./translate.js";

/** The steps from the old job to the new one. The old job is only paused until the last, so there is a way back. */
export function cutOverSteps({ name, oldName, source, target }: Rollup, file: string): string[] {
  const table = fullName(target.table);
  const oldJob = `WHERE jobname = '${oldName.replace(/[\\']/g, "\\$&")}';`;
  const checkZone =
    `Check that the old job ran in UTC, with SELECT @@time_zone; in Doris. It wrote local times, and Tidemark ` +
    `stores the buckets of an epoch column in UTC. In any other zone, set \`target\` to a new table in ${file}.`;
  return [
    `If old rows are purged from ${source.table}, set source.retention in ${file}, so that their buckets are kept.`,
    ...(source.timeUnit === undefined ? [] : [checkZone]),
    `See what will run, and how many rows of ${table} would change, without writing anything: tidemark plan ${name}`,
    `Pause the old job in Doris: PAUSE JOB ${oldJob}`,
    `Adopt ${table} without altering it, and save the rows that will change: tidemark apply ${name} --adopt`,
    `Catch up, and repair its history: tidemark run ${name}`,
    `Keep ${table} up to date: tidemark start`,
    `Once you are satisfied, drop the old job in Doris: DROP JOB ${oldJob}`,
  ].map((step) => printable(step));
}
