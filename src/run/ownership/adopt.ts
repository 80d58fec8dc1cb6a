import { formatTableName, type Job, type TableName } from "../../define/job.js";
import type { Slice, Tables } from "../../engines/engine.js";
import type { Claim, Owners } from "../../engines/ownership.js";
import type { QueueWriter } from "../../engines/queue.js";
import { release } from "../../plan/ownership.js";
import { formatTime } from "../../time/moment.js";
import { COMMAND_WAIT_MS } from "../pass.js";
import type { AdoptionReport } from "../report.js";
import { claimsOf } from "./claims.js";
import type { JobEngine, JobOwnership } from "./job-engine.js";
import type { Contested, Survey } from "./survey.js";

export interface Adopted {
  readonly adoptions: readonly AdoptionReport[];
  readonly notes: readonly string[];
}

/** Visits the slices of a target in which rows may change. Unset where any of its rows may. */
export type AtRisk = (claim: Claim) => ((work: (slice: Slice) => Promise<void>) => Promise<void>) | undefined;

/** A job as it stands before it adopts anything. */
export interface Candidate {
  readonly job: Job;
  readonly tables: Tables | QueueWriter;
  readonly survey: Survey;
  /** The key of the progress that it takes over. */
  readonly predecessor: string | undefined;
  /** Its definition differs from the predecessor's in a way that rewrites history. */
  readonly rewrites: boolean;
  readonly atRisk?: AtRisk;
}

async function contestedOf(owners: Owners, candidate: Candidate): Promise<Contested[]> {
  const { job, tables, survey, predecessor, rewrites } = candidate;
  const contested = new Map(survey.contested.map((each) => [each.claim.name, each]));
  for (const claim of predecessor !== undefined && rewrites ? await claimsOf(owners, job, tables) : []) {
    if (claim.role !== "target" || !claim.exists || contested.has(claim.name)) continue;
    contested.set(claim.name, { claim, owner: predecessor, why: `was filled by "${predecessor}" in another way` });
  }
  return [...contested.values()];
}

async function countAtRisk(owners: Owners, { job, tables, atRisk }: Candidate, claim: Claim): Promise<number> {
  if (claim.role !== "target" || !claim.exists) return 0;
  const [visit, adoption] = [atRisk?.(claim), "adoption" in tables ? tables.adoption : undefined];
  if (!visit || !adoption) return owners.countRows(claim.table, job.timeout);
  let rows = 0;
  await visit(async (slice) => {
    rows += await adoption.countChanging(slice);
  });
  return rows;
}

async function saveAtRisk(
  owners: Owners,
  { job, tables, atRisk }: Candidate,
  claim: Claim,
  copy: TableName,
): Promise<void> {
  const [visit, adoption] = [atRisk?.(claim), "adoption" in tables ? tables.adoption : undefined];
  await owners.createCopy(claim.table, copy);
  if (!visit || !adoption) await owners.copyRows(claim.table, copy, job.timeout);
  else await visit((slice) => adoption.copyChanging(slice, copy));
}

/** `<name>__before_<time>`, cut to fit, and never the name of an earlier copy. */
async function nameCopy(owners: Owners, { schema, name }: TableName, clock: number): Promise<TableName> {
  for (let time = clock; ; time += 1000) {
    const suffix = `__before_${formatTime(time).replace(/\D/g, "").slice(0, 14)}`;
    const room = new Uint8Array(owners.longestName - suffix.length);
    const copy = { schema, name: name.slice(0, new TextEncoder().encodeInto(name, room).read) + suffix };
    if ((await owners.locate(copy)).kind === undefined) return copy;
  }
}

function countOf(rows: number): string {
  return `${rows.toLocaleString("en-US")} ${rows === 1 ? "row" : "rows"}`;
}

function reportOf({ claim, owner }: Contested, rows: number, copy?: TableName): AdoptionReport {
  return { target: claim.name, owner: owner ?? null, rows, savedIn: copy ? formatTableName(copy) : null };
}

/** What `adopt` would do. It writes nothing. */
export async function previewAdoption({ owners }: JobOwnership, candidate: Candidate): Promise<Adopted> {
  const { job, predecessor } = candidate;
  const command = `"tidemark apply ${job.name} --adopt"`;
  const adoptions: AdoptionReport[] = [];
  const notes =
    predecessor === undefined
      ? []
      : [`Its tables belong to "${predecessor}". ${command} takes over that job's progress.`];
  for (const contested of await contestedOf(owners, candidate)) {
    const { claim, why } = contested;
    const rows = await countAtRisk(owners, candidate, claim);
    const how = candidate.atRisk?.(claim) ? "would" : "may";
    const effect = `${countOf(rows)} ${how} change or go${rows > 0 ? `, and would first be saved in ${claim.table.name}__before_<time>` : ""}`;
    adoptions.push(reportOf(contested, rows));
    notes.push(`${claim.name} ${why}. Only ${command} takes it${claim.role === "target" ? `: ${effect}` : ""}.`);
  }
  return { adoptions, notes };
}

/** Saves the rows that may change, and makes other jobs release the tables. The job's set-up then takes them. */
export async function adopt(engine: JobEngine, ownership: JobOwnership, candidate: Candidate): Promise<Adopted> {
  const { owners } = ownership;
  const { job, survey, predecessor } = candidate;
  const adoptions: AdoptionReport[] = [];
  const notes: string[] = [];
  for (const contested of await contestedOf(owners, candidate)) {
    const { claim } = contested;
    const hasRisk = (await countAtRisk(owners, candidate, claim)) > 0;
    const copy = hasRisk ? await nameCopy(owners, claim.table, await engine.now()) : undefined;
    if (copy) await saveAtRisk(owners, candidate, claim, copy);
    const report = reportOf(contested, copy ? await owners.countRows(copy, job.timeout) : 0, copy);
    adoptions.push(report);
    if (copy)
      notes.push(`${claim.name} had ${countOf(report.rows)} that may change or go, now saved in ${report.savedIn}.`);
    if (claim.role === "view" && claim.exists) {
      notes.push(
        `The view ${claim.name} is replaced. It was: ${(await owners.viewQuery(claim.table)).trim().replace(/\s*\n\s*/g, " ")}`,
      );
    }
  }
  for (const { claim, owner } of survey.contested) {
    if (owner === undefined) continue;
    await ownership.under(owner).state.amend(owner, (progress) => release(progress, [claim.table]), COMMAND_WAIT_MS);
    notes.push(`${claim.name} is taken from the job "${owner}", which is refused from now on if it still names it.`);
  }
  if (predecessor !== undefined) {
    await owners.rename(predecessor, await ownership.key(), COMMAND_WAIT_MS);
    notes.push(`It goes on from the progress of "${predecessor}".`);
  }
  return { adoptions, notes };
}
