import pLimit, { type LimitFunction } from "p-limit";
import { hasCode } from "../errors.js";

/** Shorter than the first pause before a retry, so that a retry never fails with its own earlier error. */
const OUTAGE_MEMORY_MS = 150;

export interface Placement {
  /** Long work gets half of the slots at most, so that ticks keep moving. */
  readonly isLong?: boolean;
  /** The job's own order of work. Long work joins it only once it has a slot, or the job's tick would wait too. */
  readonly order?: LimitFunction;
}

/** Limits how much work a process has in its databases at once. */
export class ConcurrencyLimiter {
  readonly #all: LimitFunction;
  readonly #long: LimitFunction;
  /** By connection: the last failure to connect. */
  readonly #outages = new Map<string, { error: Error; at: number }>();

  constructor(concurrency: number) {
    this.#all = pLimit(concurrency);
    this.#long = pLimit(Math.max(1, Math.floor(concurrency / 2)));
  }

  run<T>(connection: string, { isLong, order = pLimit(1) }: Placement, work: () => Promise<T>): Promise<T> {
    const queuedAt = performance.now();
    const inOrder = (): Promise<T> => order(() => this.#all(() => this.#unlessDown(connection, queuedAt, work)));
    return isLong ? this.#long(inOrder) : inOrder();
  }

  /** One failure to connect also fails the work that was waiting, which would otherwise time out one by one. */
  async #unlessDown<T>(connection: string, queuedAt: number, work: () => Promise<T>): Promise<T> {
    const outage = this.#outages.get(connection);
    if (outage && outage.at > queuedAt - OUTAGE_MEMORY_MS) throw outage.error;
    try {
      const result = await work();
      this.#outages.delete(connection);
      return result;
    } catch (error) {
      if (hasCode(error, "UNREACHABLE")) this.#outages.set(connection, { error, at: performance.now() });
      throw error;
    }
  }
}
