import pLimit from "p-limit";
import pRetry from "p-retry";
import type { Job } from "../define/job.js";
import type { Turn, Tables } from "../engines/engine.js";
import { ChunkSplit, describeError, describeErrorPrivately, hasCode } from "../errors.js";
import { definitionChange } from "../plan/definition.js";
import { dueAt } from "../plan/open.js";
import { hasSameTables, unlessVacant } from "../plan/ownership.js";
import { copyProgress, type Kind, type Progress } from "../plan/progress.js";
import { recordPass } from "../plan/record.js";
import { ClockReading } from "../time/clock.js";
import { HOUR, SECOND } from "../time/duration.js";
import { resolveMoment } from "../time/moment.js";
import { UTC } from "../time/zone.js";
import { Paces } from "./chunks.js";
import type { RunEvents } from "./events.js";
import type { Door, Gate } from "./gate.js";
import { retryWhileLocked } from "./lock-retry.js";
import type { JobEngine } from "./ownership/job-engine.js";
import { durationOf, newPass, type PassRequest, type PassState } from "./pass.js";
import { changedMeanwhile, planningTime, prepare, type Prepared, type PrepareOptions } from "./prepare.js";
import { type PassReport, reportPass } from "./report.js";
import { PassTurn } from "./turn.js";
import { createViews, isReadyToSwap, dueViews, swapIn } from "./upkeep.js";

/** How long to wait for another runner before a pass counts as skipped. */
export const PATIENCE_MS = 10 * SECOND;
const RETRIES = { retries: 3, minTimeout: 200, factor: 2, randomize: true };

/** Until when tables are taken to be as they were just seen. It varies, so that hundreds of jobs do not look at once. */
function trustedUntil(): number {
  return performance.now() + (HOUR / 2) * (1 + Math.random());
}

class CalledOff extends Error {}

/** Runs one job's passes. */
export class Runner {
  readonly job: Job;
  readonly engine: JobEngine;
  readonly events: RunEvents;
  readonly #door: Door;
  readonly #queue = pLimit(1);
  #paces = new Paces();
  #prepared: Prepared | undefined;
  #trustedUntil = trustedUntil();
  /** As of the last turn. */
  #seen: { writer: Tables; progress: Progress; now: number; clock: ClockReading; due: Map<Kind, number> } | undefined;

  constructor(job: Job, engine: JobEngine, events: RunEvents, gate: Gate) {
    this.job = job;
    this.engine = engine;
    this.events = events;
    this.#door = gate.doorFor(job);
  }

  /** Whether a kind was due at the last turn or, with `byNow`, has become so. The next turn has the last word. */
  isDue(kind: Kind, byNow: boolean): boolean {
    if (!this.#seen) return kind === "tick";
    const { writer, progress, now, clock, due } = this.#seen;
    if (!due.has(kind)) due.set(kind, dueAt(this.job, writer.zone, progress, kind, now));
    return (due.get(kind) as number) <= (byNow ? clock.latest() : now);
  }

  /** Has the next turn look at the tables afresh. */
  protected forget(): void {
    this.#prepared = undefined;
  }

  /** Someone may have altered a table in a way that fails no statement. */
  protected forgetInTime(): void {
    if (performance.now() < this.#trustedUntil) return;
    this.#trustedUntil = trustedUntil();
    this.forget();
  }

  /** Runs some work that takes no lock, within the process's cap. */
  read<T>(work: () => Promise<T>): Promise<T> {
    return this.#retrying(() => this.#door.enter(true, pLimit(1), work));
  }

  /** Creates what is missing and, if asked, follows a changed definition. */
  prepare(options: PrepareOptions): Promise<Prepared> {
    return this.#retrying(() =>
      this.#door.enter(false, this.#queue, async () => {
        this.#paces = new Paces();
        return (this.#prepared = await prepare(this.engine, this.job, options));
      }),
    );
  }

  /** Undefined when the pass was not due. A failure is an outcome, and only bad usage throws. */
  async pass(request: PassRequest): Promise<PassReport | undefined> {
    let pass = newPass();
    try {
      let progress: Progress;
      do {
        const taken = await this.#inTurn(
          request,
          request.kind !== "tick",
          pass.notes,
          async (turn, writer, draft, now) => {
            const state = structuredClone(pass);
            const scene = { bound: writer, reader: turn, progress: draft, now, clock: turn.clock };
            return (await new PassTurn(turn, scene, this.#paces, request, state).take()) ? state : undefined;
          },
        );
        if (!taken.result) return undefined;
        ({ result: pass, progress } = taken);
        this.events.emit("advance", {
          job: this.job.name,
          kind: request.kind,
          doneMs: pass.doneMs,
          leftMs: pass.leftMs,
        });
      } while (!pass.isFinished);
      const { now, waitMs, lockPatienceMs } = request;
      pass.notes.push(...(await this.keepUp({ now, waitMs, lockPatienceMs }, progress, false)));
      return this.announce(reportPass(this.job.name, request.kind, pass), true);
    } catch (error) {
      if (error instanceof CalledOff) {
        if (pass.openedAt === undefined) return undefined;
        return this.announce(reportPass(this.job.name, request.kind, pass), false);
      }
      return this.fail(request, pass, error);
    }
  }

  /** Runs some work that takes the job's lock, in the job's order and within the process's cap. */
  protected write<T>(work: () => Promise<T>, lockPatienceMs?: number): Promise<T> {
    return this.#retrying(() => this.#door.enter(false, this.#queue, work), lockPatienceMs);
  }

  protected async fail(request: PassRequest, pass: PassState, error: unknown): Promise<PassReport> {
    // Bad usage is not the job's failure.
    if (hasCode(error, "BAD_USAGE")) throw error;
    const isRecorded = !hasCode(error, "BUSY", "UNREACHABLE") && (await this.#recordFailure(request, pass, error));
    // Listeners log and serve a report, so only the caller's may quote a row.
    const report = this.announce(reportPass(this.job.name, request.kind, pass, { error }), isRecorded);
    return { ...report, error: describeErrorPrivately(error) };
  }

  /** Swaps in rebuilt tables once they are whole, and keeps the rolling views current. */
  async keepUp(
    options: PrepareOptions & Pick<PassRequest, "lockPatienceMs">,
    latest: Progress,
    allViews: boolean,
  ): Promise<string[]> {
    const notes: string[] = [];
    if (isReadyToSwap(latest)) {
      const swapped = await this.#inTurn(options, false, notes, (turn, bound, progress, now) =>
        swapIn(turn, { bound, reader: turn, progress, now, clock: turn.clock }),
      );
      notes.push(...swapped.result);
      this.forget();
    }
    const writer = this.#prepared?.writer;
    if (this.job.rollingViews.length > 0 && (!writer || dueViews(writer, latest, allViews).length > 0)) {
      await this.#inTurn(options, false, notes, (turn, current, progress) =>
        createViews(turn, current, progress, allViews),
      );
    }
    return notes;
  }

  protected announce(report: PassReport, isRecorded: boolean): PassReport {
    this.events.emit("pass", report, isRecorded);
    return report;
  }

  async #inTurn<T>(
    {
      now,
      waitMs,
      lockPatienceMs,
      isCalledOff,
    }: Pick<PassRequest, "now" | "waitMs" | "lockPatienceMs" | "isCalledOff">,
    isLong: boolean,
    notes: string[],
    work: (turn: Turn, writer: Tables, progress: Progress, now: number) => Promise<T>,
  ): Promise<{ result: T; progress: Progress }> {
    const attempt = async (): Promise<{ result: T; progress: Progress }> => {
      if (isCalledOff?.()) throw new CalledOff();
      this.forgetInTime();
      const wasPrepared = this.#prepared !== undefined;
      if (!this.#prepared) {
        this.#prepared = await prepare(this.engine, this.job, { now, waitMs });
        notes.push(...this.#prepared.notes);
      }
      const { writer, progress: prepared } = this.#prepared;
      try {
        const { result, ...seen } = await writer.turn(async (turn) => {
          const clock = new ClockReading(turn.clock);
          const progress = turn.progress && copyProgress(turn.progress);
          if (
            !progress ||
            !unlessVacant(progress) ||
            !hasSameTables(progress, prepared) ||
            definitionChange(writer, progress).summary.length > 0 ||
            progress.rebuilding?.suffix !== prepared.rebuilding?.suffix
          ) {
            throw changedMeanwhile();
          }
          const time = planningTime(now, writer.zone, turn.clock);
          return { result: await work(turn, writer, progress, time), progress, now: time, clock };
        }, waitMs);
        this.#seen = { ...seen, writer, due: new Map() };
        this.events.emit("progress", this.job.name, seen.progress);
        return { result, progress: seen.progress };
      } catch (error) {
        if (error instanceof ChunkSplit) throw error;
        if (!hasCode(error, "BUSY", "TOO_BIG")) this.forget();
        // A table may have been dropped or altered since it was last looked at.
        if (wasPrepared && hasCode(error, "BAD_JOB")) return attempt();
        throw error;
      }
    };
    for (;;) {
      try {
        return await this.#retrying(() => this.#door.enter(isLong, this.#queue, attempt), lockPatienceMs);
      } catch (error) {
        // The smaller chunk queues afresh, so that a tick does not wait for one timeout after another.
        if (!(error instanceof ChunkSplit)) throw error;
      }
    }
  }

  /** The pauses hold no place in the gate, so a locked table stops only its own jobs. */
  #retrying<T>(work: () => Promise<T>, lockPatienceMs: number = this.job.timeout): Promise<T> {
    const onRetry = (error: unknown): void => void this.events.emit("retry", this.job.name, error);
    return pRetry(() => retryWhileLocked(work, lockPatienceMs, onRetry), {
      ...RETRIES,
      shouldRetry: ({ error }) => {
        const isPassing = hasCode(error, "TRANSIENT", "UNREACHABLE");
        if (isPassing) onRetry(error);
        return isPassing;
      },
    });
  }

  async #recordFailure({ kind, now }: PassRequest, pass: PassState, error: unknown): Promise<boolean> {
    const record = async (): Promise<Progress | undefined> => {
      const clock = await this.engine.now();
      const zone = this.#seen?.writer.zone ?? this.job.timeZone ?? UTC;
      const at = now ? Math.min(resolveMoment(now, zone, clock), clock) : clock;
      const { span, rowsWritten } = pass;
      const failure = {
        kind,
        outcome: "failure",
        at,
        span,
        rowsWritten,
        durationMs: durationOf(pass),
        error: describeError(error),
      } as const;
      return this.engine.state.amend(this.job.name, (progress) => recordPass(progress, failure), PATIENCE_MS);
    };
    // The pass's own error is the one to report.
    const progress = await this.#door.enter(false, this.#queue, record).catch(() => undefined);
    if (progress) this.events.emit("progress", this.job.name, progress);
    return progress !== undefined;
  }
}
