/** A reading of the database's clock, from which its time is estimated between turns. */
export class ClockReading {
  readonly #time: number;
  readonly #hostTime = Date.now();
  readonly #monotonicTime = performance.now();

  constructor(time: number) {
    this.#time = time;
  }

  /**
   * The latest that the database's clock may show now. The host's clock can step back, and the monotonic one stands
   * still while the host sleeps, so the larger is used. An estimate that is too late costs only one needless turn.
   */
  latest(): number {
    return this.#time + Math.max(Date.now() - this.#hostTime, performance.now() - this.#monotonicTime);
  }
}
