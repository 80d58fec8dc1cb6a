import { formatTableName, type TableName } from "../../define/job.js";
import type { Claim, Owners } from "../../engines/ownership.js";
import { release } from "../../plan/ownership.js";
import { formatTime } from "../../time/moment.js";
import { COMMAND_WAIT_MS } from "../pass.js";
import type { AdoptionReport } from "../report.js";
import type { Conflict, OwnershipCheck } from "./check.js";
import { claimsOf } from "./claims.js";
import type { JobEngine, JobOwnership } from "./job-engine.js";

export interface Adopted {
  readonly adoptions: readonly AdoptionReport[];
  readonly notes: readonly string[];
}

/** The stored rows of an adopted target that passes may change or delete. */
export interface RowsAtRisk {
  count(): Promise<number>;
  copyTo(table: TableName): Promise<void>;
}

/** A job as it stands before it adopts anything. */
export interface Candidate extends OwnershipCheck {
  /** The key of the progress that it takes over. */
  readonly predecessor: string | undefined;
  /** Its definition differs from the predecessor's in a way that rewrites history. */
  readonly rewrites: boolean;
  /** Gives undefined for a target in which any row may change. */
  readonly atRisk?: (target: string) => RowsAtRisk | undefined;
}

async function conflictsOf(candidate: Candidate): Promise<Conflict[]> {
  const { owners, job, tables, predecessor, rewrites } = candidate;
  const conflicts = new Map(candidate.conflicts.map((each) => [each.claim.name, each]));
  for (const claim of predecessor !== undefined && rewrites ? await claimsOf(owners, job, tables) : []) {
    if (claim.role !== "target" || !claim.exists || conflicts.has(claim.name)) continue;
    conflicts.set(claim.name, { claim, owner: predecessor, why: `was filled by "${predecessor}" in another way` });
  }
  return [...conflicts.values()];
}

async function countAtRisk({ owners, job, atRisk }: Candidate, claim: Claim): Promise<number> {
  if (claim.role !== "target" || !claim.exists) return 0;
  return atRisk?.(claim.name)?.count() ?? owners.countRows(claim.table, job.timeout);
}

/** Each conflict with its rows at risk. It throws if any of them cannot be saved, so a refusal leaves no copy behind. */
async function countedConflicts(candidate: Candidate): Promise<[Conflict, rows: number][]> {
  const counted: [Conflict, number][] = [];
  for (const conflict of await conflictsOf(candidate)) {
    const rows = await countAtRisk(candidate, conflict.claim);
    if (rows > 0) await candidate.owners.checkCopyable?.(conflict.claim.table);
    counted.push([conflict, rows]);
  }
  return counted;
}

/** `<name>__before_<time>`, cut to fit, and never the name of an earlier copy. */
async function nameCopy(owners: Owners, { schema, name }: TableName, clock: number): Promise<TableName> {
  for (let time = clock; ; time += 1000) {
    const suffix = `__before_${formatTime(time).replace(/\D/g, "").slice(0, 14)}`;
    const room = new Uint8Array(owners.maxNameBytes - suffix.length);
    const copy = { schema, name: name.slice(0, new TextEncoder().encodeInto(name, room).read) + suffix };
    if ((await owners.locate(copy)).kind === undefined) return copy;
  }
}

function countOf(rows: number): string {
  return `${rows.toLocaleString("en-US")} ${rows === 1 ? "row" : "rows"}`;
}

function reportOf({ claim, owner }: Conflict, rows: number, copy?: TableName): AdoptionReport {
  return { target: claim.name, owner: owner ?? null, rows, savedIn: copy ? formatTableName(copy) : null };
}

/** What `adopt` would do. It writes nothing. */
export async function previewAdoption(candidate: Candidate): Promise<Adopted> {
  const { job, predecessor } = candidate;
  const command = `"tidemark apply ${job.name} --adopt"`;
  const adoptions: AdoptionReport[] = [];
  const notes =
    predecessor === undefined
      ? []
      : [`Its tables belong to "${predecessor}". ${command} takes over that job's progress.`];
  for (const [conflict, rows] of await countedConflicts(candidate)) {
    const { claim, why } = conflict;
    const how = candidate.atRisk?.(claim.name) ? "would" : "may";
    const effect = `${countOf(rows)} ${how} change or go${rows > 0 ? `, and would first be saved in ${claim.table.name}__before_<time>` : ""}`;
    adoptions.push(reportOf(conflict, rows));
    notes.push(`${claim.name} ${why}. Only ${command} takes it${claim.role === "target" ? `: ${effect}` : ""}.`);
  }
  return { adoptions, notes };
}

/** Saves the rows that may change, and makes other jobs release the tables. The job's set-up then takes them. */
export async function adopt(engine: JobEngine, candidate: Candidate): Promise<Adopted> {
  const ownership = engine.ownership as JobOwnership;
  const { owners, job, predecessor, atRisk } = candidate;
  const adoptions: AdoptionReport[] = [];
  const notes: string[] = [];
  for (const [conflict, rows] of await countedConflicts(candidate)) {
    const { claim } = conflict;
    if (rows > 0) {
      const copy = await nameCopy(owners, claim.table, await engine.now());
      await owners.createCopy(claim.table, copy);
      await (atRisk?.(claim.name)?.copyTo(copy) ?? owners.copyRows(claim.table, copy, job.timeout));
      const report = reportOf(conflict, await owners.countRows(copy, job.timeout), copy);
      adoptions.push(report);
      notes.push(`${claim.name} had ${countOf(report.rows)} that may change or go, now saved in ${report.savedIn}.`);
    } else adoptions.push(reportOf(conflict, 0));
    if (claim.role === "view" && claim.exists) {
      const query = (await owners.viewQuery(claim.table)).trim().replace(/\s*\n\s*/g, " ");
      notes.push(`The view ${claim.name} is replaced. It was: ${query}`);
    }
  }
  for (const { claim, owner } of candidate.conflicts) {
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
