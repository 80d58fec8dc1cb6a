import type { Writable } from "node:stream";
import { LIMITS } from "../define/limits.js";

/** Passes log lines on without ever waiting for their reader. Lines that do not fit in the backlog are dropped. */
export class LogStream {
  /** Lines that were dropped, or could not be written, since the start. */
  dropped = 0;
  /** Called once the reader has caught up, with the number of lines that it has missed. */
  onResume: (missed: number) => void = () => {};
  readonly #output: Writable;
  #reported = 0;

  constructor(output: Writable) {
    // A failed write is counted by its callback.
    this.#output = output.on("error", () => {});
  }

  write(line: string): void {
    if (this.#output.writableLength > LIMITS.logBacklogBytes) this.dropped += 1;
    else this.#output.write(Buffer.from(line), (error) => this.#afterWrite(error));
  }

  #afterWrite(error: Error | null | undefined): void {
    if (error) this.dropped += 1;
    const missed = this.dropped - this.#reported;
    if (error || missed === 0 || this.#output.writableLength > 0) return;
    this.#reported = this.dropped;
    this.onResume(missed);
  }
}
