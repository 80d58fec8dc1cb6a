import { randomBytes } from "node:crypto";
import { MINUTE, SECOND } from "../../../time/duration.js";
import { busy, Lease, type Scope } from "./lease.js";
import { pause } from "./load.js";
import type { Holder, StateTable, Waiter } from "../state.js";

/** Asking for the next turn costs a load, which the usual short wait behind a tick is not worth. */
const QUEUE_AFTER_MS = 3 * SECOND;
const LONGEST_QUEUE_MS = 10 * MINUTE;
/** Time for a waiter to see that the job is free, and claim it. */
const STAND_BACK_MS = 2 * SECOND;

/** Hands out the turns of every job on one engine. */
export class Turns {
  readonly #state: StateTable;
  /** By job: this engine's turns that could not release their lease. Nobody here need wait for those to expire. */
  readonly #abandoned = new Map<string, string[]>();
  /** By job: the last waiter that was let past, and until when. */
  readonly #courtesies = new Map<string, { readonly to: number; readonly until: number }>();

  constructor(state: StateTable) {
    this.#state = state;
  }

  /** Runs `work` when the job is free, and again whenever another runner claims it first. */
  async take<T>(scope: Scope, waitMs: number, work: (lease: Lease) => Promise<T>): Promise<T> {
    const { job } = scope;
    const owner = randomBytes(8).toString("hex");
    const start = performance.now();
    const ahead = new Set<string>();
    let queuedBehind: string | undefined;
    for (let losses = 0; ; await pause(start)) {
      const { holder, waiter, clock } = await this.#state.read(job);
      if (holder.expires <= clock || this.#isAbandoned(job, holder.owner)) {
        if (waiter.owner !== owner && this.#standsBack(job, holder, waiter, clock)) continue;
        const lease = new Lease(this.#state, { scope, owner, deadline: start + waitMs }, holder, clock);
        try {
          // A waiter whose first reads are slow would otherwise lose every race. And nothing may be concluded from
          // a table while an earlier holder's load can still land in it.
          if (losses >= 2 || (holder.loads.length > 0 && scope.levels.length > 0)) await lease.hold();
          return await work(lease);
        } catch (error) {
          if (!lease.wasBeaten) throw error;
        } finally {
          // If its claim never landed, the row still names the turn before.
          const before = this.#isAbandoned(job, holder.owner) ? [holder.owner] : [];
          if (!(await lease.end())) this.#abandoned.set(job, [...before, owner]);
        }
        if (++losses <= 2) continue;
      }
      const waited = performance.now() - start;
      if (waited >= waitMs) throw busy();
      ahead.add(holder.owner);
      const isOverdue = waited >= Math.min(QUEUE_AFTER_MS, waitMs / 2) || ahead.size > 2;
      if (isOverdue && queuedBehind !== holder.owner) {
        queuedBehind = holder.owner;
        await this.#state.queue(job, owner, clock, Math.min(waitMs - waited, LONGEST_QUEUE_MS));
      }
    }
  }

  #isAbandoned(job: string, owner: string): boolean {
    return this.#abandoned.get(job)?.includes(owner) ?? false;
  }

  /** Leaves a free job to a waiter, once for each time it asks, since it may have gone. */
  #standsBack(job: string, holder: Holder, waiter: Waiter, clock: number): boolean {
    if (waiter.expires <= clock || waiter.owner === holder.owner) return false;
    const known = this.#courtesies.get(job);
    if (known?.to === waiter.epoch) return performance.now() < known.until;
    this.#courtesies.set(job, { to: waiter.epoch, until: performance.now() + STAND_BACK_MS });
    return true;
  }
}
