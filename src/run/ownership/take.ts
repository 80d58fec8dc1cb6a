import { formatTableName } from "../../define/job.js";
import type { Turn } from "../../engines/engine.js";
import type { Claiming, Owners } from "../../engines/ownership.js";
import { hasSameTables, unlessVacant } from "../../plan/ownership.js";
import { newProgress, type Progress } from "../../plan/progress.js";
import { changedMeanwhile } from "../refusals.js";
import { type Contested, findRivals, refuseContested, type Subject, type Survey } from "./survey.js";

type SetUpTurn = Claiming & Pick<Turn, "clock" | "progress">;

/**
 * Makes sure, in a set-up turn and before its DDL, that no other job has taken the tables since the survey. With no
 * locks, each job saves what it is about to take and then looks at the others, so at least one of two sees its rival.
 */
export async function takeTables(
  owners: Owners,
  turn: SetUpTurn,
  { job, stored }: Pick<Subject, "job" | "stored">,
  survey: Survey,
  isAdopting: boolean,
): Promise<void> {
  const latest = unlessVacant(turn.progress);
  // A job with this name in another schema may have taken the key, or another job some of the tables.
  if (!hasSameTables(latest ?? {}, stored ?? {}) && !hasSameTables(latest ?? {}, survey.owned)) {
    throw changedMeanwhile();
  }
  if (survey.isRecorded) return;
  const written = survey.claims.map(({ table }) => table);
  const rivalsIn = (others: ReadonlyMap<string, Progress>): Contested[] =>
    // Progress of format 1 has no tables to release. That job is refused when it is next set up.
    findRivals(survey, others).filter(({ owner = "" }) => !isAdopting || !isUnrecorded(others.get(owner)));
  if (turn.lockTables) {
    const relatives = survey.claims.flatMap(({ family }) => family);
    return refuseContested(job.name, rivalsIn(await turn.lockTables(written, [...survey.reads, ...relatives])));
  }
  if (written.length === 0) return;
  const { claiming: _, ...progress } = latest ?? newProgress(turn.clock);
  await turn.reserve?.({ ...progress, claiming: written.map(formatTableName) });
  const rivals = rivalsIn(await owners.naming(written));
  if (rivals.some(({ isGivingWay }) => !isGivingWay)) await turn.reserve?.(progress);
  refuseContested(job.name, rivals);
}

function isUnrecorded(progress: Progress | undefined): boolean {
  return progress?.tables === undefined && progress?.claiming === undefined;
}

/** Records in the progress that a set-up turn saves which tables are the job's. */
export async function recordTables(turn: Claiming, progress: Progress, { owned, identities }: Survey): Promise<void> {
  Object.assign(progress, owned);
  delete progress.claiming;
  if (identities.length > 0) await turn.recordIdentities?.(identities, progress);
}
