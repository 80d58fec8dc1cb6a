import type { QueueJob } from "../define/queue-job.js";
import type { Target } from "../engines/engine.js";
import type { QueueLevel, QueueTurn, QueueWriter } from "../engines/queue.js";
import { badJob } from "../errors.js";
import { definitionChange } from "../plan/definition.js";
import { newProgress, type Progress, type Signature } from "../plan/progress.js";
import type { ApplyReport } from "./apply.js";
import type { Candidate } from "./ownership/adopt.js";
import type { JobEngine, JobOwnership } from "./ownership/job-engine.js";
import { withPredecessor } from "./ownership/predecessor.js";
import { type Survey, surveyTables } from "./ownership/survey.js";
import { recordTables, takeTables } from "./ownership/take.js";
import { unapplied } from "./prepare.js";

export function bindQueue(engine: Target, job: QueueJob): Promise<QueueWriter> {
  if (engine.queues) return engine.queues.bind(job);
  throw badJob(
    "a queue rollup must delete rows and merge them in one transaction, which this database cannot do",
    "Keep the queue on PostgreSQL or the embedded database. On Doris, use defineRollup and let partitions expire.",
  );
}

export function revisionOf(progress: Progress | undefined): number {
  return progress?.queue?.revision ?? 0;
}

/** How the job's file differs from what its progress was built with. */
function queueChanges(writer: QueueWriter, progress: Progress): string[] {
  const { queue, levels } = progress;
  if (!queue) {
    throw badJob(
      "its progress is that of a job which keeps its source, so draining would count rows a second time",
      "Give the queue rollup a new name and new targets.",
    );
  }
  const lines = writer.levels.flatMap((level) => {
    const stored = levels[level.name];
    if (!stored) return [`the new rollup ${level.name}`];
    const { summary } = definitionChange({ levels: [level] }, { ...progress, levels: { [level.name]: stored } });
    return summary.map((line) => (line.includes(" measure ") ? `${line} in ${level.name}` : line));
  });
  const dropped = Object.keys(levels).filter((name) => !writer.levels.some((level) => level.name === name));
  return [
    ...new Set(lines),
    ...dropped.map((name) => `the dropped rollup ${name}`),
    ...(queue.table === writer.table ? [] : [`the new queue ${writer.table}`]),
  ];
}

/** A target is the only copy of its history, so a change that would mix two meanings in it is refused. */
function checkHistory({ name, signature, held }: QueueLevel, stored: Signature): void {
  if (signature.key !== stored.key) {
    throw badJob(
      `${name} holds history with other dimensions or buckets, which cannot be recomputed`,
      "Name a new target for the new key. The old table is kept.",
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

export interface QueuePlan extends ApplyReport {
  /** Why only `apply` may do it, if so. */
  readonly needsApply: string | undefined;
}

/** What it takes to follow the job's file. Throws for what cannot be followed. */
export function planQueue(job: QueueJob, writer: QueueWriter, stored: Progress | undefined): QueuePlan {
  const changes = stored ? queueChanges(writer, stored) : [];
  const reasons = changes.length > 0 ? [`its definition has changed: ${changes.join(", ")}`] : [];
  if (!stored)
    reasons.push(`it would delete the rows of ${writer.table} as it counts them, and has not been applied yet`);
  const notes: string[] = [];
  for (const level of writer.levels) {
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
    if (!exists && stored) notes.push(`${name} counts only the rows that are drained from now on.`);
    if (exists && !known) notes.push(`${name} is adopted: new rows are added to what it holds.`);
  }
  if (changes.some((line) => line.startsWith("a new source"))) notes.push("What has been counted stays as it is.");
  if (changes.some((line) => line.startsWith("the dropped"))) {
    notes.push("What was dropped stays in the database, but is no longer kept up.");
  }
  return { job: job.name, changes, ddl: writer.changes(), notes, adoptions: [], needsApply: reasons[0] };
}

export function refuseUnapplied({ job, needsApply }: QueuePlan): void {
  if (needsApply) throw unapplied(job, needsApply);
}

/** A queue job matched to its tables and its stored progress. Nothing has been written. */
export interface QueueInspection {
  readonly job: QueueJob;
  readonly writer: QueueWriter;
  readonly stored: Progress | undefined;
  readonly plan: QueuePlan;
  readonly survey: Survey;
  readonly ownership: JobOwnership;
}

export async function inspectQueue(engine: JobEngine, job: QueueJob): Promise<QueueInspection> {
  // Progress comes first: if another runner then sets the job up, the tables are newer than it, and never older.
  const stored = await engine.state.read(job.name);
  const writer = await bindQueue(engine, job);
  const plan = planQueue(job, writer, stored);
  const ownership = engine.ownership as JobOwnership;
  const survey = await surveyTables(ownership, { job, writer, stored, isChanged: plan.changes.length > 0 });
  return { job, writer, stored, plan, survey, ownership };
}

/** The job as it would stand after `apply --adopt`. */
export async function previewQueue(own: JobEngine, job: QueueJob): Promise<QueueInspection & Candidate> {
  const { engine, predecessor } = await withPredecessor(own, job);
  const inspection = await inspectQueue(engine, job);
  return { ...inspection, ownership: own.ownership as JobOwnership, predecessor, rewrites: false };
}

/** Carries out a plan, under the job's lock. */
export async function setUp(
  inspection: QueueInspection,
  turn: QueueTurn,
  now: number,
  isAdopting: boolean,
): Promise<void> {
  const { writer, plan, survey, ownership } = inspection;
  await takeTables(ownership.owners, turn, inspection, survey, isAdopting);
  const stored = turn.progress;
  for (const level of writer.levels) {
    const isAdopted = !stored?.levels[level.name] || survey.contested.some(({ claim }) => claim.name === level.name);
    if (level.exists && isAdopted) await turn.checkAdopted(level);
  }
  await turn.alter(plan.ddl);
  const progress = stored ?? newProgress(now);
  const names = writer.levels.map(({ name }) => name);
  const known = [...(progress.queue?.retired ?? []), ...Object.keys(progress.levels)];
  progress.queue = {
    ...(progress.queue ?? { counted: 0, buried: 0, deadLetters: 0 }),
    revision: revisionOf(stored) + 1,
    table: writer.table,
    deadLetterTable: writer.deadLetters,
    retired: known.filter((name) => !names.includes(name)),
  };
  progress.levels = Object.fromEntries(
    writer.levels.map(({ name, signature, exists }) => [
      name,
      { ...(exists && progress.levels[name]), signature, owed: {} },
    ]),
  );
  progress.pending = ["tick"];
  await recordTables(turn, progress, survey);
  turn.save(progress);
}
