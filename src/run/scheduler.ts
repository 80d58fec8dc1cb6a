import type { Kind } from "../plan/progress.js";
import { MINUTE, SECOND } from "../time/duration.js";
import { newPass } from "./pass.js";
import { reportPass } from "./report.js";
import { PATIENCE_MS, type Runner } from "./runner.js";

/** A job's ticks have a lane of their own, so that history delays them by one chunk at most. */
const LANES: readonly (readonly Kind[])[] = [["tick"], ["hourly", "daily"], ["rerun", "backfill"]];
const LONGEST_AFTER_FAILURE = MINUTE;
const LONGEST_IN_OUTAGE = 20 * SECOND;
/** A timer may fire a millisecond early, and a reading of the database's clock is a little old when it arrives. */
const WAKE_MARGIN_MS = 5;

/** A pause that doubles with each round of failures. */
class BackOff {
  readonly #longest: number;
  #failures = 0;
  #since = -Infinity;
  #until = -Infinity;

  constructor(longest: number) {
    this.#longest = longest;
  }

  get isOver(): boolean {
    return performance.now() >= this.#until;
  }

  /** Passes that started before the last failure belong to its round. */
  fail(startedAt: number): void {
    if (startedAt >= this.#since) this.#failures += 1;
    this.#since = performance.now();
    this.#until = this.#since + Math.min(2 ** this.#failures * SECOND, this.#longest) * (0.5 + Math.random() / 2);
  }

  reset(): void {
    this.#failures = 0;
    this.#until = -Infinity;
  }
}

interface Duty {
  readonly kind: Kind;
  /** Each kind has its own, so that one that keeps failing does not shut out the other. */
  readonly backOff: BackOff;
}

interface Lane {
  readonly runner: Runner;
  readonly duties: readonly Duty[];
  /** Shared by all the jobs of a database, so that they wait for it, and try it again, as one. */
  readonly outage: BackOff;
  running: Promise<void> | undefined;
}

/** Wakes every second and starts what is due. A missed wake-up loses nothing, since work comes from progress. */
export class Scheduler {
  readonly #lanes: Lane[];
  #timer: NodeJS.Timeout | undefined;
  #isStopping = false;

  constructor(runners: readonly Runner[]) {
    const outages = new Map(runners.map(({ job }) => [job.connection, new BackOff(LONGEST_IN_OUTAGE)]));
    this.#lanes = LANES.flatMap((kinds) =>
      runners.map((runner) => ({
        runner,
        duties: kinds.map((kind) => ({ kind, backOff: new BackOff(LONGEST_AFTER_FAILURE) })),
        outage: outages.get(runner.job.connection) as BackOff,
        running: undefined,
      })),
    );
  }

  async start(): Promise<void> {
    this.#wake();
  }

  /** Lets each pass finish the chunk that it is on, and drops those that are waiting for a place. */
  async stop(): Promise<void> {
    this.#isStopping = true;
    clearTimeout(this.#timer);
    await Promise.all(this.#lanes.map(async ({ running }) => running));
  }

  #wake(): void {
    // Timers are monotonic. The host's clock only aims this one just past a whole second, where schedules fall due.
    this.#timer = setTimeout(() => this.#wake(), SECOND - (Date.now() % SECOND) + WAKE_MARGIN_MS);
    for (const lane of this.#lanes) {
      if (lane.running || this.#isStopping || !lane.outage.isOver) continue;
      const duty = lane.duties.find(({ kind, backOff }) => backOff.isOver && lane.runner.isDue(kind, true));
      if (!duty) continue;
      lane.running = this.#run(lane, duty).finally(() => {
        lane.running = undefined;
      });
    }
  }

  async #run({ runner, outage }: Lane, { kind, backOff }: Duty): Promise<void> {
    const startedAt = performance.now();
    const isCalledOff = (): boolean => this.#isStopping;
    // A tick that is catching up gives way to the next, which takes over its debt and starts with the newest rows.
    const shouldStop = (): boolean =>
      this.#isStopping || (kind === "tick" && performance.now() - startedAt > PATIENCE_MS);
    const report = await runner
      .pass({ kind, onlyIfDue: true, waitMs: PATIENCE_MS, lockPatienceMs: PATIENCE_MS, shouldStop, isCalledOff })
      .catch((error: unknown) => {
        // What a command would throw at its caller must not end the other jobs.
        const failure = reportPass(runner.job.name, kind, newPass(), { error });
        runner.events.emit("pass", failure, false);
        return failure;
      });
    if (report?.errorCode === "UNREACHABLE") return outage.fail(startedAt);
    if (!report && !this.#isStopping) runner.events.emit("notDue", runner.job.name, kind);
    outage.reset();
    if (report?.outcome === "failure") backOff.fail(startedAt);
    else backOff.reset();
  }
}
