import { viewsOf } from "../../define/job.js";
import type { Checked } from "../../engines/findings.js";
import type { Pace } from "../../plan/chunk.js";
import { dueAt } from "../../plan/open.js";
import { copyProgress, type Kind, type Progress } from "../../plan/progress.js";
import { ClockReading } from "../../time/clock.js";
import type { Moment } from "../../time/moment.js";
import type { EraseOutcome, EraseRequest } from "../erase/erase.js";
import { lookUpstream } from "../follow/links.js";
import { COMMAND_WAIT_MS, newPass, type PassRequest, planningTime, type TurnOptions } from "../pass.js";
import { obeyPause, Paused, stillPaused } from "../pause.js";
import { changedMeanwhile } from "../refusals.js";
import type { ApplyReport, PassReport, PlanReport, VerifyReport } from "../report.js";
import type { ApplyChoices, JobRunner, RerunChoices, RerunSelection, VerifySelection } from "../runner.js";
import { Cancelled, type Session } from "../session.js";
import { checkUnit } from "../source-time.js";
import { cancel } from "./cancel.js";
import { checkRollup } from "./checks.js";
import { coverageOf, type JobContext, type TurnContext } from "./context.js";
import { trustNote } from "./edits.js";
import { reportApply } from "./inspect.js";
import { plan } from "./plan.js";
import { inspectOwned, isPreparedFor, prepare, type Prepared } from "./prepare.js";
import { adoptTables } from "./preview.js";
import { rerun } from "./rerun.js";
import { swapIn } from "./swap.js";
import { takeTurn } from "./turn.js";
import { verify } from "./verify.js";
import { createViews, dueViews } from "./views.js";

/** Runs a job that keeps its source, and so can recompute any span. */
export class RollupRunner implements JobRunner {
  readonly session: Session<Prepared>;
  /** By level. */
  readonly #paces = new Map<string, Pace>();
  /** As of the last turn. `dueAt` caches what `isDue` has worked out from it. */
  #last: { context: JobContext; clock: ClockReading; dueAt: Partial<Record<Kind, number>> } | undefined;

  constructor(session: Session<Prepared>) {
    this.session = session;
  }

  isDue(kind: Kind, byNow: boolean): boolean {
    if (!this.#last) return kind === "tick";
    const { tables, progress, now } = this.#last.context;
    this.#last.dueAt[kind] ??= dueAt(tables.job, tables.zone, progress, kind, now);
    return this.#last.dueAt[kind] <= (byNow ? this.#last.clock.latest() : now);
  }

  async pass(request: PassRequest): Promise<PassReport | undefined> {
    const { session } = this;
    const { kind } = request;
    let pass = newPass();
    try {
      let last: JobContext;
      do {
        // Once a day, it finds out whether another project's job has begun to write its source.
        const follows = kind === "daily" && pass.openedAt === undefined ? "any" : "known";
        const taken = await this.#turn({ ...request, isLong: kind !== "tick", follows }, pass.notes, async (turn) => {
          const context = { ...turn, request, pass: structuredClone(pass) };
          return (await takeTurn(context, this.#paces)) ? context : undefined;
        });
        if (!taken) return undefined;
        [last, pass] = [taken, taken.pass];
        session.events.emit("advance", { job: session.job.name, kind, doneMs: pass.doneMs, leftMs: pass.leftMs });
      } while (!pass.isFinished);
      const { isCancelled: _, ...options } = request;
      const notes: string[] = [];
      if (coverageOf(last).canSwap()) {
        notes.push(...(await this.#turn(options, notes, swapIn)));
        session.schema = undefined;
      }
      await this.#updateViews(options, notes, last.progress, false);
      pass.notes.push(...notes, ...(kind === "rerun" ? stillPaused(session.job.name, last.progress) : []));
      return session.announce(kind, pass, true);
    } catch (error) {
      if (error instanceof Paused) return session.stopForPause(kind, pass, error);
      if (!(error instanceof Cancelled)) return session.fail(request, pass, error, this.#last?.context.tables.zone);
      return pass.openedAt === undefined ? undefined : session.announce(kind, pass, false);
    }
  }

  checkSetUp(): Promise<unknown> {
    return inspectOwned(this.session);
  }

  plan(now: Moment | undefined): Promise<PlanReport> {
    return this.session.read(() => plan(this.session, now));
  }

  /** The tables of a rebuild are filled and swapped in before it returns. */
  async apply(now: Moment | undefined, choices: ApplyChoices): Promise<ApplyReport & { passes: PassReport[] }> {
    const { session } = this;
    const { trustHistory, dropHistory } = choices;
    const options = { now, waitMs: COMMAND_WAIT_MS };
    const adopted = choices.adopt ? await session.read(() => adoptTables(session, now, choices)) : undefined;
    const prepared = await session.write(async () => {
      this.#paces.clear();
      return (session.schema = await prepare(session, options, choices));
    });
    const { tables, progress, stored, change } = prepared;
    const notes = trustHistory && stored ? [...prepared.notes, trustNote(tables, stored, change)] : prepared.notes;
    const report = reportApply(prepared, dueViews(tables, progress, true), adopted, [
      ...notes,
      ...stillPaused(session.job.name, progress),
    ]);
    // A backfill reads only the rows behind the cursor, so rows that were loaded again since would seem purged.
    const kinds: Kind[] = !progress.rebuilding ? [] : tables.cursor ? ["tick", "backfill"] : ["backfill"];
    const passes: PassReport[] = [];
    for (const kind of kinds) {
      const pass = await this.pass({ ...options, kind, dropHistory });
      if (pass) passes.push(pass);
    }
    if (passes.length === 0) await this.#updateViews(options, [], progress, true);
    return { ...report, passes };
  }

  rerun(selection: RerunSelection, choices: RerunChoices): Promise<PassReport> {
    return rerun(this.session, selection, choices, (request) => this.pass(request));
  }

  cancelRerun(): Promise<PassReport> {
    return cancel(this.session, (work) => this.#turn({ waitMs: COMMAND_WAIT_MS }, [], work));
  }

  verify(selection: VerifySelection): Promise<VerifyReport> {
    return verify(this.session, selection, (request) => this.pass(request));
  }

  async erase(request: EraseRequest): Promise<EraseOutcome> {
    return (await import("./erase.js")).eraseRollup(this.session, request, {
      turn: (work) => this.#turn({ waitMs: COMMAND_WAIT_MS, isLong: true }, [], work),
      pass: (asked) => this.pass(asked),
    });
  }

  checks(): Promise<Checked[]> {
    return checkRollup(this.session);
  }

  async #updateViews(options: TurnOptions, notes: string[], progress: Progress, all: boolean): Promise<void> {
    const { job, schema } = this.session;
    if (viewsOf(job).length === 0 || (schema && dueViews(schema.tables, progress, all).length === 0)) return;
    await this.#turn(options, notes, (context) => createViews(context, all));
  }

  /** Runs `work` under the job's lock. If the job must be set up first, what the user should know goes to `notes`. */
  #turn<T>(
    options: TurnOptions & { follows?: "any" | "known" },
    notes: string[],
    work: (context: TurnContext) => Promise<T>,
  ): Promise<T> {
    const { job, engine, events } = this.session;
    const load = async (): Promise<Prepared> => {
      const prepared = await prepare(this.session, options);
      notes.push(...prepared.notes);
      return prepared;
    };
    return this.session.turn(options, load, async (prepared) => {
      const { tables } = prepared;
      // The source may have been empty when the job was set up.
      await checkUnit(tables.timeChecks, prepared.progress);
      const known = this.#last?.context.tables === tables ? this.#last.context.progress : prepared.progress;
      const upstream = options.follows && (await lookUpstream(engine, tables, known, options.follows === "any"));
      const { result, ...last } = await tables.turn(async (turn) => {
        const clock = new ClockReading(turn.clock);
        obeyPause(options, turn.progress);
        if (!turn.progress || !isPreparedFor(prepared, turn.progress)) throw changedMeanwhile();
        const now = planningTime(options.now, tables.zone, turn.clock);
        const context = { tables, reader: tables.read, progress: copyProgress(turn.progress), now, clock: turn.clock };
        return { result: await work({ ...context, turn, reader: turn, upstream }), context, clock };
      }, options.waitMs);
      this.#last = { ...last, dueAt: {} };
      events.emit("progress", job.name, last.context.progress);
      return result;
    });
  }
}
