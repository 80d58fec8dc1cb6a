import type { QueueJob } from "../define/queue-job.js";
import type { Batch, QueueTurn, QueueWriter } from "../engines/queue.js";
import { hasCode } from "../errors.js";
import { dueAt } from "../plan/open.js";
import type { Kind, Progress, QueueProgress } from "../plan/progress.js";
import { countersOf, recordPass } from "../plan/record.js";
import { ClockReading } from "../time/clock.js";
import type { Moment } from "../time/moment.js";
import type { ApplyReport } from "./apply.js";
import { type Adopted, adopt, previewAdoption } from "./ownership/adopt.js";
import { refuseContested } from "./ownership/survey.js";
import { durationOf, newPass, type PassRequest, type PassState } from "./pass.js";
import type { PlanReport } from "./plan.js";
import { changedMeanwhile, planningTime, type PrepareOptions } from "./prepare.js";
import { inspectQueue, previewQueue, type QueuePlan, refuseUnapplied, revisionOf, setUp } from "./queue-setup.js";
import { type PassReport, reportPass } from "./report.js";
import { RERUN_WAIT_MS } from "./rerun.js";
import { Runner } from "./runner.js";

interface Bound {
  readonly writer: QueueWriter;
  readonly revision: number;
}

interface Drained {
  readonly pass: PassState;
  /** Rows that the pass has moved to the dead letters. */
  readonly buried: number;
}

/** Runs a queue job. Its only kind of pass is the tick, which takes a turn per batch until the queue is drained. */
export class QueueRunner extends Runner {
  declare readonly job: QueueJob;
  #bound: Bound | undefined;
  /** The next tick, by the database's clock. */
  #due: { at: number; clock: ClockReading } | undefined;
  /** Where the next batch starts. A pass that was stopped early leaves it for the next. */
  #place: unknown;

  override isDue(kind: Kind): boolean {
    return kind === "tick" && (!this.#due || this.#due.at <= this.#due.clock.latest());
  }

  protected override forget(): void {
    this.#bound = this.#place = undefined;
  }

  plan(moment: Moment | undefined): Promise<PlanReport> {
    return this.read(async () => {
      const { engine, job } = this;
      const candidate = await previewQueue(engine, job);
      const { writer } = candidate;
      const { needsApply: _, ...plan } = candidate.plan;
      const adopted = await previewAdoption(candidate.ownership, candidate);
      const sql = writer.explain(planningTime(moment, writer.zone, await engine.now()));
      const target = writer.levels.map(({ name }) => name).join(", ");
      const note = `Rows of ${writer.table} are deleted as they are counted, ${job.queue.batchSize} at a time.`;
      return {
        ...plan,
        adoptions: adopted.adoptions,
        notes: [note, ...adopted.notes, ...plan.notes],
        writes: [{ kind: "tick", target, spans: [], spared: [], sql }],
      };
    });
  }

  async apply(now: Moment | undefined, isAdopting: boolean): Promise<ApplyReport & { passes: PassReport[] }> {
    const adopted = isAdopting ? await this.write(() => this.#adopt()) : { adoptions: [], notes: [] };
    return this.write(async () => {
      this.forget();
      const apply = { adopt: isAdopting, trustHistory: false };
      const { needsApply: _, ...report } = await this.#setUp({ now, apply, waitMs: RERUN_WAIT_MS });
      return { ...report, adoptions: adopted.adoptions, notes: [...adopted.notes, ...report.notes], passes: [] };
    });
  }

  override async pass(request: PassRequest): Promise<PassReport | undefined> {
    if (request.kind !== "tick") return undefined;
    let drained: Drained = { pass: newPass(), buried: 0 };
    // The tail of an earlier round does not show that the queue is drained now.
    let isResumed = this.#place !== undefined;
    try {
      while (!drained.pass.isFinished) {
        const before = drained;
        const after = await this.write(() => this.#take(request, before, isResumed), request.lockPatienceMs);
        if (!after) return undefined;
        drained = after;
        isResumed &&= this.#place !== undefined;
      }
      return this.announce(reportPass(this.job.name, request.kind, drained.pass), true);
    } catch (error) {
      return this.fail(request, drained.pass, error);
    }
  }

  async #adopt(): Promise<Adopted> {
    const candidate = await previewQueue(this.engine, this.job);
    return adopt(this.engine, candidate.ownership, candidate, RERUN_WAIT_MS);
  }

  async #setUp({ now, apply, waitMs }: PrepareOptions): Promise<QueuePlan> {
    const { engine, job } = this;
    const inspection = await inspectQueue(engine, job);
    const { writer, stored, plan, survey } = inspection;
    if (!apply?.adopt) refuseContested(job.name, survey.contested);
    if (!apply) refuseUnapplied(plan);
    if (survey.isRecorded && plan.changes.length + plan.ddl.length === 0) {
      this.#bound = { writer, revision: revisionOf(stored) };
      return plan;
    }
    const time = planningTime(now, writer.zone, await engine.now());
    await writer.turn(async (turn) => {
      if (revisionOf(turn.progress) !== revisionOf(stored)) throw changedMeanwhile();
      await setUp(inspection, turn, time, apply?.adopt ?? false);
    }, waitMs);
    this.#bound = { writer, revision: revisionOf(stored) + 1 };
    return plan;
  }

  /** One turn. Undefined when the pass was not due. */
  async #take(request: PassRequest, before: Drained, isResumed: boolean): Promise<Drained | undefined> {
    if (request.isCalledOff?.() && before.pass.openedAt === undefined) return undefined;
    this.forgetInTime();
    const wasBound = this.#bound !== undefined;
    const notes = wasBound ? [] : (await this.#setUp(request)).notes;
    const { writer, revision } = this.#bound as Bound;
    try {
      const { progress, due, next, after } = await writer.turn(async (turn) => {
        const { progress } = turn;
        if (!progress || revisionOf(progress) !== revision) throw changedMeanwhile();
        const now = planningTime(request.now, writer.zone, turn.clock);
        const clock = new ClockReading(turn.clock);
        const dueNext = (): number => dueAt(this.job, writer.zone, progress, "tick", now);
        if (request.onlyIfDue && before.pass.openedAt === undefined && dueNext() > now) {
          return { progress, due: { at: dueNext(), clock } };
        }
        const batch = await turn.drain(this.#place);
        const isDrained = batch.next === undefined && !isResumed;
        const pass = {
          ...before.pass,
          openedAt: now,
          rowsWritten: before.pass.rowsWritten + batch.rowsWritten,
          notes: [...before.pass.notes, ...notes],
          leftMs: isDrained ? 0 : Infinity,
          isFinished: isDrained || (request.shouldStop?.() ?? false),
        };
        const drained = { pass, buried: before.buried + batch.deadLetters };
        count(progress, batch, now, isDrained);
        if (pass.isFinished) await conclude(writer, turn, progress, drained, now);
        turn.save(progress);
        return { progress, due: { at: dueNext(), clock }, next: batch.next, after: drained };
      }, request.waitMs);
      [this.#due, this.#place] = [due, next];
      this.events.emit("progress", this.job.name, progress);
      return after;
    } catch (error) {
      if (!hasCode(error, "BUSY")) this.forget();
      // A table may have been dropped or altered since it was last looked at.
      if (wasBound && hasCode(error, "BAD_JOB")) return this.#take(request, before, isResumed);
      throw error;
    }
  }
}

function count(progress: Progress, batch: Batch, now: number, isDrained: boolean): void {
  const queue = progress.queue as QueueProgress;
  queue.counted += batch.counted;
  queue.buried += batch.deadLetters;
  queue.deadLetters += batch.deadLetters;
  queue.lastError = batch.lastError ?? queue.lastError;
  countersOf(progress, "tick").rowsWritten += batch.rowsWritten;
  progress.watermarks.tick = now;
  // A tick that is cut short, even by a crash, is due again at once.
  progress.pending = isDrained ? [] : ["tick"];
}

async function conclude(
  writer: QueueWriter,
  turn: QueueTurn,
  progress: Progress,
  { pass, buried }: Drained,
  now: number,
): Promise<void> {
  for (const level of writer.levels) {
    const [state, anchor] = [progress.levels[level.name], await turn.anchor(level, now)];
    if (state && anchor !== undefined) state.anchor = anchor;
  }
  // They are counted afresh, since a person may have put some back.
  const rows = await turn.deadLetters();
  const lastError = rows > 0 ? progress.queue?.lastError : undefined;
  Object.assign(progress.queue as QueueProgress, { deadLetters: rows, lastError });
  if (buried > 0) {
    pass.notes.push(
      `${buried} ${buried === 1 ? "row" : "rows"} went to ${writer.deadLetters}. Last error: ${lastError}`,
    );
  }
  const { rowsWritten } = pass;
  recordPass(progress, { kind: "tick", outcome: "success", at: now, rowsWritten, durationMs: durationOf(pass) });
}
