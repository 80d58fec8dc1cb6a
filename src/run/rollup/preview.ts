import type { Moment } from "../../time/moment.js";
import { adopt, type Adopted, type Candidate } from "../ownership/adopt.js";
import type { JobWithEngine } from "../ownership/job-engine.js";
import { withPredecessor } from "../ownership/predecessor.js";
import { planningTime } from "../pass.js";
import type { ApplyChoices } from "../runner.js";
import { rowsAtRisk } from "./at-risk.js";
import type { Survey } from "./carry/survey.js";
import { beforeCreation, type JobContext } from "./context.js";
import { detectEmptiedTargets } from "./history.js";
import { inspect, type Inspection, ownershipCheckOf } from "./inspect.js";
import { keepNotes } from "./keep.js";
import { refuseLoss, refuseTrust, startingProgress, surveyChange } from "./prepare.js";
import { lookForVanishedRows } from "./vanished.js";

/** A job as it would stand after `apply --adopt`. Nothing has been written. */
export interface Preview {
  readonly inspection: Inspection;
  readonly context: JobContext;
  readonly notes: readonly string[];
  readonly candidate: Candidate | undefined;
  readonly survey: Survey | undefined;
}

export async function preview(
  own: JobWithEngine,
  moment: Moment | undefined,
  choices: Omit<ApplyChoices, "adopt">,
): Promise<Preview> {
  const { trustHistory } = choices;
  const { engine, job, key: predecessor } = await withPredecessor(own);
  const inspection = await inspect({ engine, job }, true);
  const { tables, stored, change } = inspection;
  const check = await ownershipCheckOf(engine, inspection);
  const clock = await engine.now();
  const start = { tables, reader: beforeCreation(tables), clock, now: planningTime(moment, tables.zone, clock) };
  const survey = await surveyChange(inspection, engine, moment);
  const { progress, notes } = await startingProgress(inspection, start, stored, choices, survey);
  const context = { ...start, progress };
  notes.push(...(await keepNotes(inspection, start.now)), ...(await detectEmptiedTargets(context)));
  await lookForVanishedRows(context, "tick");
  const atRisk: Candidate["atRisk"] = (target) => rowsAtRisk(context, target, trustHistory && !stored);
  const candidate = check && { ...check, predecessor, rewrites: change?.newRows ?? false, atRisk };
  return { inspection, context, notes: [...notes, ...(check?.notes ?? [])], candidate, survey };
}

/** The first half of `apply --adopt`. It changes nothing unless the job can then be set up. */
export async function adoptTables(
  own: JobWithEngine,
  now: Moment | undefined,
  choices: ApplyChoices,
): Promise<Adopted | undefined> {
  const { inspection, candidate, survey } = await preview(own, now, choices);
  if (choices.trustHistory) refuseTrust(inspection);
  refuseLoss(inspection.tables, survey, choices.dropHistory);
  if (candidate?.blocker) throw candidate.blocker;
  return candidate && adopt(own.engine, candidate);
}
