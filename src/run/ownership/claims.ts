import { formatTableName, type Job, type TableName } from "../../define/job.js";
import type { Tables } from "../../engines/engine.js";
import type { Claim, Owners } from "../../engines/ownership.js";
import type { QueueWriter } from "../../engines/queue.js";
import { badJob } from "../../errors.js";

export async function claimsOf(owners: Owners, job: Job, tables: Tables | QueueWriter): Promise<Claim[]> {
  if ("deadLetters" in tables) return [...tables.claims];
  const claims: Claim[] = [];
  for (const level of tables.levels) {
    const table = level.target as TableName;
    // During a rebuild, what is missing is the table beside the target.
    const exists = !tables.schema.missing.includes(level) || (await owners.locate(table)).kind !== undefined;
    claims.push({ role: "target", name: level.name, table, exists });
  }
  for (const { view } of job.rollingViews) {
    const [name, { table, kind }] = [formatTableName(view), await owners.locate(view)];
    if (kind === "table") throw badJob(`the rolling view "${name}" is a table`, "Give the view another name.");
    claims.push({ role: "view", name, table, exists: kind !== undefined });
  }
  return claims;
}
