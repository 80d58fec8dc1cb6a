import { formatTableName, type Job, type TableName } from "../../define/job.js";
import type { Writer } from "../../engines/engine.js";
import type { Claim, Owners } from "../../engines/ownership.js";
import type { QueueWriter } from "../../engines/queue.js";
import { badJob } from "../../errors.js";

export async function claimsOf(owners: Owners, job: Job, writer: Writer | QueueWriter): Promise<Claim[]> {
  if ("deadLetters" in writer) return [...writer.claims];
  const claims = writer.levels.map((level): Claim => {
    const exists = !writer.missing.includes(level);
    return { role: "target", name: level.name, table: level.target as TableName, exists };
  });
  for (const { view } of job.rollingViews) {
    const [name, { table, kind }] = [formatTableName(view), await owners.locate(view)];
    if (kind === "table") throw badJob(`the rolling view "${name}" is a table`, "Give the view another name.");
    claims.push({ role: "view", name, table, exists: kind !== undefined });
  }
  return claims;
}
