import type { Tables, Turn } from "../../engines/engine.js";
import { badUsage, hasCode, TidemarkError } from "../../errors.js";
import { hash } from "../../hash.js";
import { definitionChange } from "../../plan/definition.js";
import { recordInputs } from "../../plan/inputs.js";
import { levelProgress } from "../../plan/owed.js";
import { activeProgress, hasSameTables } from "../../plan/ownership.js";
import { keepPause } from "../../plan/pause.js";
import { copyProgress, newProgress, type Progress, SCHEDULED_KINDS } from "../../plan/progress.js";
import type { Moment } from "../../time/moment.js";
import { ALL_TIME } from "../../time/span.js";
import { refuseCycle } from "../follow/follow.js";
import { lookUpstream } from "../follow/links.js";
import { type OwnershipCheck, refuseConflicts } from "../ownership/check.js";
import { exposureNotes, refuseExposure } from "../ownership/exposure.js";
import type { JobEngine, JobWithEngine } from "../ownership/job-engine.js";
import { recordTables, takeTables } from "../ownership/take.js";
import { PASS_WAIT_MS, planningTime, type TurnOptions } from "../pass.js";
import type { ApplyChoices } from "../runner.js";
import { readAnchor } from "./anchors.js";
import { startCarrying } from "./carry/fill.js";
import { historyNotes, refusalOf, type Survey, surveyHistory } from "./carry/survey.js";
import { beforeCreation, type JobContext } from "./context.js";
import { editNotes, raiseEditions, recordEdits, trustEdits } from "./edits.js";
import { markFirstHistory, markLostHistory, oweHistory, retake } from "./history.js";
import { inspect, type Inspection, ownershipCheckOf } from "./inspect.js";
import { keepNotes, startAtKeep } from "./keep.js";
import { applyChange } from "./redefine.js";

/** Fills in new progress. A target that already holds rows is adopted. Returns what to tell the user. */
async function fillFirstProgress(context: JobContext, trustHistory: boolean): Promise<string[]> {
  const { tables, progress } = context;
  const [base] = tables.levels;
  for (const level of tables.levels) await readAnchor(context, level);
  const { anchor } = levelProgress(progress, base);
  // A table that is adopted may have history which only it can give to the others.
  if (tables.levels.every((level) => levelProgress(progress, level).anchor === undefined))
    for (const level of tables.levels) startAtKeep(context, level, Infinity);
  const isTrusted = trustHistory && anchor !== undefined;
  for (const level of tables.levels) if (level !== base || !isTrusted) await oweHistory(context, level);
  await markLostHistory(context);
  await markFirstHistory(context);
  if (anchor === undefined) return [];
  const survey = await surveyHistory(context, tables.levels.slice(1));
  startCarrying(context, survey, {});
  // The old job may have stopped long ago, and every kind must cover what came since.
  if (anchor > ALL_TIME.from) {
    for (const kind of SCHEDULED_KINDS) progress.watermarks[kind] = Math.min(anchor, context.now);
  }
  if (isTrusted) Object.assign(progress, { pending: ["tick"], trustedBefore: anchor });
  return [
    `${base.name} already holds rows and is adopted. Its history ${isTrusted ? "is trusted" : "will be checked against the source"}.`,
    ...historyNotes(tables.job.name, survey, false),
  ];
}

/** Works out the progress that a job starts from, once the inspection's `statements` have run. */
export async function startingProgress(
  { stored, change }: Inspection,
  context: Omit<JobContext, "progress">,
  latest: Progress | undefined,
  { trustHistory, dropHistory }: Omit<ApplyChoices, "adopt">,
  survey: Survey | undefined,
): Promise<{ progress: Progress; notes: string[] }> {
  if (!latest) {
    const progress = newProgress(context.now);
    return { progress, notes: await fillFirstProgress({ ...context, progress }, trustHistory) };
  }
  const progress = copyProgress(latest);
  if (trustHistory) await trustEdits({ ...context, progress }, change);
  for (const level of context.tables.levels.filter(({ wasMislabelled }) => wasMislabelled)) {
    const state = progress.levels[level.name];
    if (!state || state.signature.reads) continue;
    // Its labels have been mended, but a write to one bucket may have deleted the next.
    delete state.first;
    await oweHistory({ ...context, progress }, level);
  }
  if (!change || (!change.isCursorLost && definitionChange(context.tables, progress).changes.length === 0)) {
    recordInputs(progress, context.tables.levels);
    return { progress, notes: [] };
  }
  const signatures = (of: Progress | undefined): string =>
    hash(Object.values(of?.levels ?? {}).map(({ signature }) => signature));
  if (signatures(stored) !== signatures(latest)) throw new TidemarkError("TRANSIENT", "another apply came first");
  const previous = progress.rebuilding?.previous ?? progress.levels;
  progress.levels = previous;
  delete progress.rebuilding;
  if (change.rekeyed.length > 0) progress.rebuilding = { suffix: change.suffix, levels: change.rekeyed, previous };
  delete progress.setApart;
  if (!trustHistory) recordEdits({ ...context, progress }, change);
  raiseEditions({ ...context, progress }, change, trustHistory);
  const addedMeasures = [...change.addedMeasures, ...(trustHistory ? [] : change.editedMeasures)];
  await applyChange({ ...context, progress }, { ...change, addedMeasures });
  if (survey) startCarrying({ ...context, progress }, survey, { mayDrop: dropHistory, isTrusted: trustHistory });
  const notes = survey ? historyNotes(context.tables.job.name, survey, dropHistory) : [];
  return { progress, notes: [...notes, ...editNotes({ ...context, progress }, change, trustHistory)] };
}

/** What the new tables of a changed definition must take from the old ones. It only reads. */
export async function surveyChange(
  { tables, stored, change }: Inspection,
  engine: JobEngine,
  moment: Moment | undefined,
): Promise<Survey | undefined> {
  if (!stored || !change) return undefined;
  const progress = copyProgress({ ...stored, levels: stored.rebuilding?.previous ?? stored.levels });
  const fresh = tables.levels.filter(({ name }) => change.rekeyed.includes(name) || !progress.levels[name]);
  const clock = await engine.now();
  const now = planningTime(moment, tables.zone, clock);
  return surveyHistory({ tables, reader: beforeCreation(tables), progress, now, clock }, fresh);
}

export function refuseLoss({ job }: Tables, survey: Survey | undefined, dropHistory: boolean): void {
  const refusal = survey && !dropHistory && refusalOf(job.name, survey.needs);
  if (refusal) throw refusal;
}

export interface Prepared extends Inspection {
  readonly progress: Progress;
  readonly notes: readonly string[];
}

/** False if another command has changed the job since it was prepared. */
export function isPreparedFor(prepared: Prepared, latest: Progress): boolean {
  return (
    activeProgress(latest) !== undefined &&
    hasSameTables(latest, prepared.progress) &&
    definitionChange(prepared.tables, latest).changes.length === 0 &&
    latest.rebuilding?.suffix === prepared.progress.rebuilding?.suffix
  );
}

export function refuseTrust({ tables, stored }: Inspection): void {
  if (!tables.cursor || stored) return;
  throw badUsage(
    "--trust-history does not go with tracking by xid",
    "Leave it out: nothing tells which rows an old target has counted.",
  );
}

/** The part of `prepare` that matches a job to its tables, and refuses those that it may not write. It only reads. */
export async function inspectOwned(
  own: JobWithEngine,
  apply?: ApplyChoices,
): Promise<{ inspection: Inspection; check: OwnershipCheck | undefined }> {
  const inspection = await inspect(own, apply !== undefined);
  if (apply?.trustHistory) refuseTrust(inspection);
  const check = await ownershipCheckOf(own.engine, inspection);
  if (check?.blocker) throw check.blocker;
  if (check && !apply?.adopt) refuseConflicts(own.job, check.conflicts);
  if (!apply) await refuseExposure(inspection);
  return { inspection, check };
}

/**
 * Creates what is missing: targets, and progress that owns them and owes their history. Only with `apply` may it follow
 * a changed definition, or take a table that is not the job's. For that, `adoptTables` must have run.
 */
export async function prepare(
  { engine, job }: JobWithEngine,
  options: TurnOptions,
  apply?: ApplyChoices,
): Promise<Prepared> {
  const { inspection, check } = await inspectOwned({ engine, job }, apply);
  const { tables, stored, statements, change } = inspection;
  const { now, waitMs } = options;
  const { adopt = false, trustHistory = false, dropHistory = false } = apply ?? {};
  const upstream = stored && change?.newSource ? await lookUpstream(engine, tables, stored, true) : undefined;
  for (const look of upstream?.looks ?? []) refuseCycle(stored as Progress, look);
  const survey = await surveyChange(inspection, engine, now);
  refuseLoss(tables, survey, dropHistory);
  if (apply) await tables.cursor?.install();
  const isTrusting = trustHistory && stored?.setApart !== undefined;
  if (stored && !change && !isTrusting && statements.length === 0 && check?.isRecorded !== false) {
    return { ...inspection, progress: stored, notes: [] };
  }
  // Refuse a bad `--now` before the turn creates the state tables.
  if (now) planningTime(now, tables.zone, await engine.now());
  const { upgrades = [] } = tables.schema;
  if (upgrades.length > 0) {
    await tables.turn((turn) => turn.alter(upgrades), waitMs);
    return prepare({ engine, job }, options, apply);
  }
  const kept = apply ? await keepNotes(inspection, planningTime(now, tables.zone, await engine.now())) : [];
  const exposed = apply ? await exposureNotes(inspection) : [];
  const setUp = async (turn: Turn): Promise<Pick<Prepared, "progress" | "notes">> => {
    if (check) await takeTables(turn, check, adopt);
    await turn.alter(statements);
    if (change) await turn.rehearse?.();
    const context = { tables, reader: turn, clock: turn.clock, now: planningTime(now, tables.zone, turn.clock) };
    const { progress, notes } = await startingProgress(
      inspection,
      context,
      activeProgress(turn.progress),
      { trustHistory, dropHistory },
      survey,
    );
    const retaken = tables.levels.filter(({ name }) => check?.conflicts.some(({ claim }) => claim.name === name));
    for (const level of stored ? retaken : []) await retake({ ...context, progress }, level);
    progress.zone = tables.zone.name;
    keepPause(progress, turn.progress);
    if (check) await recordTables(turn, progress, check);
    await turn.save(progress);
    return { progress, notes: [...exposed, ...notes, ...kept, ...(check?.notes ?? [])] };
  };
  const saved = await tables.turn(setUp, waitMs, "set-up").catch(async (error: unknown) => {
    // `status` only reads, so it cannot meet this failure itself. Empty progress gives the pass a place to record it.
    if (!stored && !apply && hasCode(error, "FAILED", "BAD_JOB", "TOO_BIG"))
      await engine.state.amend(job.name, () => {}, PASS_WAIT_MS, true).catch(() => {});
    throw error;
  });
  return { ...inspection, ...saved };
}
