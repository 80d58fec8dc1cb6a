import type { QueueJob } from "../../define/queue-job.js";
import type { QueueLevel, QueueTurn, QueueTables } from "../../engines/queue.js";
import { unsupported } from "../../engines/registry.js";
import { badJob } from "../../errors.js";
import { type Change, describeChanges, notesOnDropped, whyUnapplied } from "../../plan/changes.js";
import { definitionChange } from "../../plan/definition.js";
import { retypingOf } from "../../plan/inputs.js";
import { activeProgress } from "../../plan/ownership.js";
import { keepPause } from "../../plan/pause.js";
import { newProgress, type Progress, type Signature } from "../../plan/progress.js";
import { noteReset, settleRewrites } from "../../plan/rewrites.js";
import type { Candidate } from "../ownership/adopt.js";
import { checkOwnership, type OwnershipCheck, refuseConflicts } from "../ownership/check.js";
import type { JobOwnership, JobWithEngine } from "../ownership/job-engine.js";
import { withPredecessor } from "../ownership/predecessor.js";
import { recordTables, takeTables } from "../ownership/take.js";
import { planningTime, type TurnOptions } from "../pass.js";
import { changedMeanwhile, checkPolicies, unapplied } from "../refusals.js";
import type { AdoptionReport, ApplyReport, PlanStep } from "../report.js";
import type { ApplyChoices } from "../runner.js";
import { checkSourceTime } from "../source-time.js";
import { commonSteps, isTaken, type PlannedLevel } from "../steps.js";
import { describeStart, startLevel } from "./history.js";

export function revisionOf(progress: Progress | undefined): number {
  return progress?.queue?.revision ?? 0;
}

/** How the job's file differs from what its progress was built with. */
function queueChanges(tables: QueueTables, progress: Progress): Change[] {
  const { queue, levels } = progress;
  if (!queue) {
    throw badJob(
      "its progress is that of a job which keeps its source, so draining would count rows a second time",
      "Give the queue rollup a new name and new targets.",
    );
  }
  const changes = tables.levels.flatMap((level): Change[] => {
    const stored = levels[level.name];
    if (!stored) return [{ type: "rollup", how: "new", name: level.name }];
    const own = definitionChange({ levels: [level] }, { ...progress, levels: { [level.name]: stored } });
    return own.changes.map((change) => (change.type === "measure" ? { ...change, rollup: level.name } : change));
  });
  for (const name of Object.keys(levels)) {
    if (!tables.levels.some((level) => level.name === name)) changes.push({ type: "rollup", how: "dropped", name });
  }
  if (queue.table !== tables.table) changes.push({ type: "queue", how: "new", name: tables.table });
  return changes;
}

/** A target is the only copy of its history, so a change that would mix two meanings in it is refused. */
function checkHistory(level: QueueLevel, stored: Signature): void {
  const { name, signature, held } = level;
  const { isTimeRetyped, restarted } = retypingOf(level, stored);
  if (signature.key !== stored.key && !(isTimeRetyped && level.keysByTimeType(stored.reads).includes(stored.key))) {
    throw badJob(
      `${name} holds history with other dimensions or buckets, which cannot be recomputed`,
      "Name a new target for the new key. The old table is kept.",
    );
  }
  if (restarted[0] !== undefined) {
    throw badJob(
      `the measure ${restarted[0]} reads a column of a new type, and what ${name} holds of it cannot be merged with that`,
      "Give the measure a new name.",
    );
  }
  const changed = held.find((measure) => stored.measures[measure] !== signature.measures[measure]);
  if (changed === undefined) return;
  throw badJob(
    Object.hasOwn(stored.measures, changed)
      ? `the measure ${changed} has changed, but ${name} holds values of the old one, which cannot be recomputed`
      : `the measure ${changed} is new, but ${name} already has such a column, whose values have missed rows`,
    "Give the measure a new name, or rename that column.",
  );
}

export interface QueuePlan extends Pick<ApplyReport, "changes" | "ddl" | "notes"> {
  /** Set, with the reason, if only `apply` may carry it out. */
  readonly needsApply: string | undefined;
  readonly edits: readonly Change[];
}

/** What it takes to follow the job's file. Throws for what cannot be followed. */
function planQueue(tables: QueueTables, stored: Progress | undefined): QueuePlan {
  const changes = stored ? queueChanges(tables, stored) : [];
  checkPolicies(tables.levels, changes);
  const reasons = changes.length > 0 ? [whyUnapplied(changes)] : [];
  if (!stored)
    reasons.push(`it would delete the rows of ${tables.table} as it counts them, and has not been applied yet`);
  const notes: string[] = [];
  for (const level of tables.levels) {
    const { name, exists, held, signature } = level;
    const known = stored?.levels[name]?.signature;
    if (exists && known) checkHistory(level, known);
    if (exists && stored?.queue?.retired?.includes(name)) {
      throw badJob(
        `${name} was dropped from the job, and has missed rows since`,
        "Name a new target, or rename that table.",
      );
    }
    const added = exists ? Object.keys(signature.measures).filter((measure) => !held.includes(measure)) : [];
    if (added.length > 0) {
      reasons.push(`the target "${name}" has no column for ${added.join(", ")}`);
      notes.push(`${added.join(", ")} will stay NULL in the buckets of ${name} that already have rows.`);
    }
    if (!exists && known) reasons.push(`the target "${name}" is gone, and with it the only copy of its history`);
    if (!exists && stored) notes.push(describeStart(level));
    if (exists && !known) notes.push(`${name} is adopted: new rows are added to what it holds.`);
  }
  if (changes.some(({ type }) => type === "rows")) notes.push("What has been counted stays as it is.");
  notes.push(...notesOnDropped(changes));
  return { changes: describeChanges(changes), ddl: tables.changes(), notes, needsApply: reasons[0], edits: changes };
}

/** A queue job matched to its tables and its stored progress. Nothing has been written. */
interface QueueInspection extends OwnershipCheck {
  readonly tables: QueueTables;
  readonly plan: QueuePlan;
}

export async function inspectQueue({ engine, job }: JobWithEngine<QueueJob>): Promise<QueueInspection> {
  // Progress comes first: if another runner then sets the job up, the tables are newer than it, and never older.
  const stored = await engine.state.read(job.name);
  if (!engine.queues) throw unsupported.queues();
  const found = await engine.queues.bind(job, { stored });
  const retyped = new Map(
    found.levels.flatMap((level) => {
      const known = stored?.levels[level.name]?.signature;
      const widening = known && retypingOf(level, known).widening;
      return widening?.columns.length ? [[level.name, widening]] : [];
    }),
  );
  const tables = retyped.size > 0 ? await engine.queues.bind(job, { stored, widened: retyped }) : found;
  await checkSourceTime(tables.timeChecks, stored);
  const plan = planQueue(tables, stored);
  const subject = { job, tables, stored, isChanged: plan.changes.length > 0 };
  return { ...(await checkOwnership(engine.ownership as JobOwnership, subject)), tables, plan };
}

/** The job as it would stand after `apply --adopt`. */
export async function previewQueue(own: JobWithEngine<QueueJob>): Promise<QueueInspection & Candidate> {
  const found = await withPredecessor(own);
  return { ...(await inspectQueue(found)), predecessor: found.key, rewrites: false };
}

/** The part of `prepareQueue` that refuses a job. It only reads. */
export async function inspectOwnedQueue(own: JobWithEngine<QueueJob>, apply?: ApplyChoices): Promise<QueueInspection> {
  const inspection = await inspectQueue(own);
  if (!apply?.adopt) refuseConflicts(own.job, inspection.conflicts);
  if (!apply && inspection.plan.needsApply) throw unapplied(own.job.name, inspection.plan.needsApply);
  return inspection;
}

export function queueSteps(
  { tables, stored, plan }: QueueInspection,
  adoptions: readonly AdoptionReport[],
  isRenamed: boolean,
): PlanStep[] {
  const levels = tables.levels.map(({ name, exists }): PlannedLevel => {
    if (!exists) return { name, step: { kind: "create", severity: "safe" } };
    return {
      name,
      step: isTaken(name, stored, adoptions, isRenamed) ? { kind: "adopt", severity: "safe" } : undefined,
    };
  });
  const steps = commonSteps(levels, plan.edits, plan.ddl, adoptions);
  const isDrained = stored?.queue?.table === tables.table;
  return isDrained ? steps : [...steps, { kind: "drain", target: tables.table, severity: "destructive" }];
}

/** Creates what is missing. Only with `apply` may it follow a changed definition, or take a table with rows. */
export async function prepareQueue(
  { engine, job }: JobWithEngine<QueueJob>,
  { now, waitMs }: TurnOptions,
  apply?: ApplyChoices,
): Promise<QueueInspection & { revision: number }> {
  const inspection = await inspectOwnedQueue({ engine, job }, apply);
  const { tables, stored, plan, isRecorded } = inspection;
  const revision = revisionOf(stored);
  if (isRecorded && plan.changes.length + plan.ddl.length === 0) return { ...inspection, revision };
  const time = planningTime(now, tables.zone, await engine.now());
  if (tables.upgrades.length > 0) {
    await tables.turn((turn) => turn.alter(tables.upgrades), waitMs);
    return prepareQueue({ engine, job }, { now, waitMs }, apply);
  }
  await tables.turn(async (turn) => {
    if (revisionOf(turn.progress) !== revision) throw changedMeanwhile();
    await carryOut(inspection, turn, time, apply?.adopt ?? false);
  }, waitMs);
  return { ...inspection, revision: revision + 1 };
}

async function carryOut(inspection: QueueInspection, turn: QueueTurn, now: number, isAdopting: boolean): Promise<void> {
  const { tables, plan, conflicts } = inspection;
  await takeTables(turn, inspection, isAdopting);
  const stored = activeProgress(turn.progress);
  for (const level of tables.levels) {
    const isAdopted = !stored?.levels[level.name] || conflicts.some(({ claim }) => claim.name === level.name);
    if (level.exists && isAdopted) await turn.checkAdopted(level);
  }
  await turn.alter(plan.ddl);
  const progress = stored ?? keepPause(newProgress(now), turn.progress);
  const names = tables.levels.map(({ name }) => name);
  const known = [...(progress.queue?.retired ?? []), ...Object.keys(progress.levels)];
  progress.queue = {
    ...(progress.queue ?? { counted: 0, buried: 0, deadLetters: 0 }),
    revision: revisionOf(stored) + 1,
    table: tables.table,
    deadLetterTable: tables.deadLetters,
    retired: known.filter((name) => !names.includes(name)),
  };
  const levels: Progress["levels"] = {};
  for (const level of tables.levels) levels[level.name] = await startLevel(turn, tables, level, stored);
  progress.levels = levels;
  settleRewrites(progress, inspection.job);
  if (stored && plan.ddl.length > 0) noteReset(progress);
  progress.pending = ["tick"];
  await recordTables(turn, progress, inspection);
  turn.save(progress);
}
