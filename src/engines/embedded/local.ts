import { once } from "node:events";
import { Worker } from "node:worker_threads";
import pLimit from "p-limit";
import { describeError, TidemarkError } from "../../errors.js";
import { translate } from "../postgres/errors.js";
import { QUICK_MS, type Reply, type Work } from "../postgres/session/driver.js";
import { resultTooLarge } from "../result-size.js";
import type { Answer, Request } from "./worker.js";

// A worker cannot load TypeScript, and this path leads to the built file from src/ and from dist/ alike.
const WORKER = new URL("../../../dist/engines/embedded/worker.js", import.meta.url);

/** PGlite in a worker thread. It has one connection, which is lent to one borrower at a time. */
export class LocalDatabase {
  readonly #dataDir: string;
  readonly #queue = pLimit(1);
  #worker: Worker | undefined;

  constructor(dataDir: string) {
    this.#dataDir = dataDir;
  }

  connect<T>(work: Work<T>): Promise<T> {
    return this.#queue(async () => {
      const worker = (this.#worker ??= await this.#start());
      try {
        return await work({ query: (sql, timeoutMs, isLimited) => this.#query(worker, sql, timeoutMs, isLimited) });
      } catch (error) {
        if (this.#worker) await this.#query(worker, "ROLLBACK", QUICK_MS);
        throw error;
      }
    });
  }

  close(): Promise<void> {
    return this.#queue(async () => {
      const worker = this.#worker;
      if (!worker) return;
      this.#worker = undefined;
      worker.postMessage(null);
      await once(worker, "message");
      await worker.terminate();
    });
  }

  async #start(): Promise<Worker> {
    const worker = new Worker(WORKER, { workerData: this.#dataDir, execArgv: [] });
    await once(worker, "message").catch((error: Partial<TidemarkError>) => {
      // An error that has crossed threads keeps its fields, but not its class.
      throw new TidemarkError("FAILED", `cannot open the embedded database in ${this.#dataDir}: ${error.message}`, {
        hint:
          error.hint ??
          "If the folder is this user's and the disk has room, it is damaged: restore it, or move it away.",
      });
    });
    return worker;
  }

  async #query(worker: Worker, sql: string, timeoutMs: number, isLimited = false): Promise<Reply> {
    if (worker !== this.#worker) throw new TidemarkError("TRANSIENT", "the embedded database has restarted");
    const overdue = new AbortController();
    const timer = Number.isFinite(timeoutMs) ? setTimeout(() => overdue.abort(), timeoutMs) : undefined;
    worker.postMessage({ sql, isLimited } satisfies Request);
    const [answer] = (await once(worker, "message", { signal: overdue.signal })
      .catch(async (error: unknown) => {
        // PGlite ignores statement_timeout. Ending the thread is a crash, which the next start recovers from.
        this.#worker = undefined;
        await worker.terminate();
        if (overdue.signal.aborted)
          throw translate({ message: "canceling statement due to statement timeout", code: "57014" });
        throw new TidemarkError("TRANSIENT", `the embedded database stopped: ${describeError(error)}`);
      })
      .finally(() => clearTimeout(timer))) as [Answer];
    if ("error" in answer) throw translate(answer.error);
    if ("reply" in answer) return answer.reply;
    this.#worker = undefined;
    await worker.terminate();
    throw resultTooLarge();
  }
}
