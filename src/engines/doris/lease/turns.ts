import { randomBytes } from "node:crypto";
import { MINUTE, SECOND } from "../../../time/duration.js";
import type { Holder, StateTable, Waiter } from "../state.js";
import { busy, Lease, type Scope } from "./lease.js";
import { backOff } from "./load.js";

/** Asking for the next turn costs a load, so a short wait, as behind a tick, goes without. */
const ASK_AFTER_MS = 3 * SECOND;
const MAX_WAITER_MS = 10 * MINUTE;
/** Time for a waiter to see that the job is free, and claim it. */
const YIELD_MS = 2 * SECOND;

/** Hands out the turns of every job on one engine. */
export class Turns {
  readonly #state: StateTable;
  /** By job: this engine's turns that could not release their lease. This engine need not wait for those to expire. */
  readonly #abandoned = new Map<string, string[]>();
  /** By job: the epoch of the last waiter that this engine yielded to, and until when. */
  readonly #yields = new Map<string, { readonly to: number; readonly until: number }>();

  constructor(state: StateTable) {
    this.#state = state;
  }

  /** Runs `work` when the job is free, and again whenever another runner claims it first. */
  async take<T>(scope: Scope, waitMs: number, work: (lease: Lease) => Promise<T>): Promise<T> {
    const { job } = scope;
    const owner = randomBytes(8).toString("hex");
    const start = performance.now();
    const ahead = new Set<string>();
    let askedBehind: string | undefined;
    for (let losses = 0; ; await backOff(start)) {
      const { holder, waiter, clock } = await this.#state.read(job);
      if (holder.expires <= clock || this.#isAbandoned(job, holder.owner)) {
        if (waiter.owner !== owner && this.#shouldYield(job, holder, waiter, clock)) continue;
        const lease = new Lease(this.#state, { ...scope, owner, deadline: start + waitMs }, holder, clock);
        try {
          // Claim first after two lost races, or a turn with slow reads would lose them all. Claim first too if an
          // earlier holder's load can still land, since `work` must not read its table before then.
          if (losses >= 2 || (holder.loads.length > 0 && scope.levels.length > 0)) await lease.hold();
          return await work(lease);
        } catch (error) {
          if (!lease.hasLostClaim) throw error;
        } finally {
          // If this turn's claim never landed, the state row still names the turn before it.
          const before = this.#isAbandoned(job, holder.owner) ? [holder.owner] : [];
          if (!(await lease.end())) this.#abandoned.set(job, [...before, owner]);
        }
        if (++losses <= 2) continue;
      }
      const waited = performance.now() - start;
      if (waited >= waitMs) throw busy();
      ahead.add(holder.owner);
      const isOverdue = waited >= Math.min(ASK_AFTER_MS, waitMs / 2) || ahead.size > 2;
      if (isOverdue && askedBehind !== holder.owner) {
        askedBehind = holder.owner;
        await this.#state.addWaiter(job, owner, clock, Math.min(waitMs - waited, MAX_WAITER_MS));
      }
    }
  }

  #isAbandoned(job: string, owner: string): boolean {
    return this.#abandoned.get(job)?.includes(owner) ?? false;
  }

  /** Whether to leave a free job to a waiter. The waiter may have gone, so each request gets only `YIELD_MS`. */
  #shouldYield(job: string, holder: Holder, waiter: Waiter, clock: number): boolean {
    if (waiter.expires <= clock || waiter.owner === holder.owner) return false;
    const known = this.#yields.get(job);
    if (known?.to === waiter.epoch) return performance.now() < known.until;
    this.#yields.set(job, { to: waiter.epoch, until: performance.now() + YIELD_MS });
    return true;
  }
}
