import type { Job } from "../define/job.js";
import type { Target, Tables } from "../engines/engine.js";
import { badJob, badUsage, TidemarkError } from "../errors.js";
import { hash } from "../hash.js";
import { type DefinitionChange, definitionChange, unappliedMeasures } from "../plan/definition.js";
import { unlessVacant } from "../plan/ownership.js";
import { copyProgress, newProgress, type Progress } from "../plan/progress.js";
import { formatTime, type Moment, resolveMoment } from "../time/moment.js";
import type { Zone } from "../time/zone.js";
import { lacksCursor } from "./cursor.js";
import { oweHistory } from "./history.js";
import type { JobEngine } from "./ownership/job-engine.js";
import { refuseSetUp, surveyTables } from "./ownership/survey.js";
import { recordTables, takeTables } from "./ownership/take.js";
import { settleChange } from "./redefine.js";
import { settleNewJob } from "./settle.js";
import type { Scene } from "./survey.js";

const LOST_CURSOR = "its cursor no longer matches the source";

/** A job matched to its tables and its stored progress. Nothing has been written. */
export interface Inspection {
  readonly writer: Tables;
  readonly stored: Progress | undefined;
  readonly statements: readonly string[];
  /** Set when the job's file has changed since it was last applied. */
  readonly change?: DefinitionChange & { readonly suffix: string; readonly isCursorLost: boolean };
}

export function planningTime(now: Moment | undefined, zone: Zone, clock: number): number {
  const time = now ? resolveMoment(now, zone, clock) : clock;
  if (time <= clock) return time;
  throw badUsage(
    `--now ${formatTime(time)} is in the future: the database's clock reads ${formatTime(clock)}`,
    "Give an earlier time.",
  );
}

export function changedMeanwhile(): TidemarkError {
  return new TidemarkError("TRANSIENT", "its progress was changed by another command");
}

export function unapplied(job: string, why: string): TidemarkError {
  return badJob(why, `See what that takes with "tidemark plan ${job}", then run "tidemark apply ${job}".`);
}

/** With `mayChange` false, a changed definition is refused. */
export async function inspect(engine: Target, job: Job, mayChange: boolean): Promise<Inspection> {
  const stored = await engine.state.read(job.name);
  if (stored?.queue) {
    throw badJob(
      "its progress is that of a queue rollup, whose history would be erased by recomputing it",
      "Give this job a new name and new targets.",
    );
  }
  // Without the state that `apply` is about to add, a level or a view that merges it would be refused.
  const awaited = stored ? unappliedMeasures(job, stored) : [];
  const current = await engine.bind(job, { ...stored?.rebuilding, ...(awaited.length > 0 && { adding: awaited }) });
  const edits = stored ? definitionChange(current, stored).summary : [];
  const isCursorLost = lacksCursor(current) && stored !== undefined;
  if (!mayChange && edits.length === 0 && current.cursor && (isCursorLost || !(await current.cursor.isInstalled()))) {
    throw badJob(
      isCursorLost ? `${LOST_CURSOR}, as after a dump and restore` : "its source is not set up for tracking by xid",
      `Run "tidemark apply ${job.name}", which alters the source${isCursorLost ? " if need be and rebuilds the job" : ""}.`,
    );
  }
  const summary = isCursorLost && edits.length === 0 ? [LOST_CURSOR] : edits;
  if (!stored || summary.length === 0) return { writer: current, stored, statements: current.schema.changes() };
  if (!mayChange) throw unapplied(job.name, `its definition has changed: ${summary.join(", ")}`);
  const found = definitionChange(current, { ...stored, levels: stored.rebuilding?.previous ?? stored.levels });
  // The targets stood still during a rebuild that is now given up, so they must catch up.
  const newRows = found.newRows || isCursorLost || stored.rebuilding !== undefined;
  const decisive = current.levels.map(({ signature: { key, rows, measures } }) => ({ key, rows, measures }));
  const suffix = `__new_${hash(decisive).slice(0, 6)}`;
  const adding = [...found.addedMeasures, ...(newRows ? ["*"] : [])];
  const writer = await engine.bind(job, { suffix, levels: found.rekeyed, adding });
  checkRetyped(writer, found.retyped);
  return {
    writer,
    stored,
    statements: writer.schema.changes(),
    change: { ...found, summary, newRows, suffix, isCursorLost },
  };
}

/** A column was made for the measure as it was. */
function checkRetyped({ levels }: Tables, retyped: readonly string[]): void {
  for (const { name, narrow } of levels) {
    const misfit = narrow?.find(({ measure }) => retyped.includes(measure));
    if (!misfit) continue;
    throw badJob(
      `the target "${name}" holds "${misfit.column}" as ${misfit.type}, which would round or distort the changed measure`,
      `Give the measure a new name, or change that column to ${misfit.needed}.`,
    );
  }
}

/** Works out the progress that a job starts from, once its tables are as the inspection wants them. */
export async function settle(
  { stored, change }: Inspection,
  scene: Omit<Scene, "progress">,
  latest: Progress | undefined,
  trustHistory: boolean,
): Promise<{ progress: Progress; notes: string[] }> {
  if (!latest) {
    const progress = newProgress(scene.now);
    return { progress, notes: await settleNewJob({ ...scene, progress }, trustHistory) };
  }
  const progress = copyProgress(latest);
  if (!change || (!change.isCursorLost && definitionChange(scene.bound, progress).summary.length === 0))
    return { progress, notes: [] };
  const signatures = (of: Progress | undefined): string =>
    hash(Object.values(of?.levels ?? {}).map(({ signature }) => signature));
  if (signatures(stored) !== signatures(latest)) throw new TidemarkError("TRANSIENT", "another apply came first");
  const previous = progress.rebuilding?.previous ?? progress.levels;
  progress.levels = previous;
  delete progress.rebuilding;
  if (change.rekeyed.length > 0) progress.rebuilding = { suffix: change.suffix, levels: change.rekeyed, previous };
  await settleChange({ ...scene, progress }, change);
  return { progress, notes: [] };
}

export interface ApplyChoices {
  /** Take tables that have rows. `adoptTables` must have run. */
  readonly adopt: boolean;
  readonly trustHistory: boolean;
}

export interface PrepareOptions {
  readonly now?: Moment | undefined;
  /** Only `apply` may follow a changed definition, or take a table that is not the job's. */
  readonly apply?: ApplyChoices;
  readonly waitMs: number;
}

export interface Prepared extends Inspection {
  readonly progress: Progress;
  readonly notes: readonly string[];
}

export function refuseTrust(writer: Tables): void {
  if (!writer.cursor) return;
  throw badUsage(
    "--trust-history does not go with tracking by xid",
    "Leave it out: nothing tells which rows an old target has counted.",
  );
}

/** Creates what is missing: targets, and progress that owns them and owes their history. */
export async function prepare(engine: JobEngine, job: Job, { now, apply, waitMs }: PrepareOptions): Promise<Prepared> {
  const inspection = await inspect(engine, job, apply !== undefined);
  const { writer, stored, statements, change } = inspection;
  const { ownership } = engine;
  const { adopt = false, trustHistory = false } = apply ?? {};
  if (trustHistory) refuseTrust(writer);
  const survey = ownership && (await surveyTables(ownership, { job, writer, stored, isChanged: change !== undefined }));
  if (survey) refuseSetUp(job.name, survey, adopt);
  if (apply) await writer.cursor?.install();
  if (stored && !change && statements.length === 0 && survey?.isRecorded !== false) {
    return { ...inspection, progress: stored, notes: [] };
  }
  // Before the turn, which would create the state tables.
  if (now) planningTime(now, writer.zone, await engine.now());
  const settled = await writer.turn(async (turn) => {
    if (ownership && survey) await takeTables(ownership.owners, turn, { job, stored }, survey, adopt);
    await turn.alter(statements);
    if (change) await turn.rehearse?.();
    const scene = { bound: writer, reader: turn, clock: turn.clock, now: planningTime(now, writer.zone, turn.clock) };
    const { progress, notes } = await settle(inspection, scene, unlessVacant(turn.progress), trustHistory);
    // What progress says of a table that others have written no longer holds.
    const retaken = writer.levels.filter(({ name }) => survey?.contested.some(({ claim }) => claim.name === name));
    for (const level of stored ? retaken : []) await oweHistory({ ...scene, progress }, level);
    if (survey) await recordTables(turn, progress, survey);
    await turn.save(progress);
    return { progress, notes: [...notes, ...(survey?.notes ?? [])] };
  }, waitMs);
  return { ...inspection, ...settled };
}
