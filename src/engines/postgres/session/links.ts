import type { Socket } from "node:net";
import { hasCode, TidemarkError } from "../../../errors.js";
import { SECOND } from "../../../time/duration.js";
import type { Connector, Link } from "./connector.js";
import { formatHost } from "./url.js";

const MAX_IDLE_MS = 90 * SECOND;
/** A refused password is not tried again by every job in the queue. */
const REFUSAL_STANDS_MS = SECOND;

/**
 * Keeps connections for reuse. `pg.Pool` cannot, since it opens each in one fixed way. There is no limit here: the
 * runner limits its own work, and a lock's holder must never wait for a connection.
 */
export class LinkPool {
  readonly #connector: Connector;
  readonly #idle = new Map<Link, NodeJS.Timeout>();
  readonly #lent = new Set<Link>();
  readonly #uses = new Set<Promise<unknown>>();
  #reusable = new WeakSet<Link>();
  #refusal: { error: TidemarkError; at: number } | undefined;
  #isClosed = false;

  constructor(connector: Connector) {
    this.#connector = connector;
  }

  /** Lends a connection. If `work` fails it is closed, which rolls back. */
  use<T>(work: (link: Link) => Promise<T>): Promise<T> {
    const use = this.#lend(work).finally(() => this.#uses.delete(use));
    this.#uses.add(use);
    return use;
  }

  /** Has no connection that is open now be lent again. */
  retireAll(): void {
    this.#reusable = new WeakSet();
    for (const link of this.#idle.keys()) this.#discard(link);
  }

  /** Waits for the connections that are lent. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.retireAll();
    await Promise.allSettled(this.#uses);
  }

  async #lend<T>(work: (link: Link) => Promise<T>): Promise<T> {
    if (this.#isClosed) throw new TidemarkError("FAILED", "the connection has been closed");
    const link = this.#takeIdle() ?? (await this.#open());
    try {
      const result = await work(link);
      this.#giveBack(link);
      return result;
    } catch (error) {
      this.#discard(link);
      throw error;
    }
  }

  #takeIdle(): Link | undefined {
    const link = [...this.#idle.keys()].at(-1);
    if (!link) return undefined;
    clearTimeout(this.#idle.get(link));
    this.#idle.delete(link);
    this.#lent.add(link);
    (link.client.connection.stream as Socket).ref();
    return link;
  }

  #giveBack(link: Link): void {
    if (this.#isClosed || !this.#reusable.has(link)) return this.#discard(link);
    this.#lent.delete(link);
    this.#idle.set(link, setTimeout(() => this.#discard(link), MAX_IDLE_MS).unref());
    (link.client.connection.stream as Socket).unref();
  }

  async #open(): Promise<Link> {
    if (this.#refusal && performance.now() - this.#refusal.at < REFUSAL_STANDS_MS) throw this.#refusal.error;
    const link = await this.#connector.open().catch((error: unknown) => {
      if (hasCode(error, "FAILED")) this.#refusal = { error, at: performance.now() };
      throw error;
    });
    // A turn uses several connections. If one led to a standby that lags, its old rows would be written as current.
    const elsewhere = [...this.#lent].find(({ host }) => host !== link.host);
    if (elsewhere) {
      this.#discard(link);
      this.#connector.tryLast(link.host);
      const message = `cannot move to ${formatHost(link.host)} while work is under way at ${formatHost(elsewhere.host)}`;
      throw new TidemarkError("UNREACHABLE", message, { hint: "It moves when that work has ended." });
    }
    for (const idle of this.#idle.keys()) if (idle.host !== link.host) this.#discard(idle);
    link.client.on("error", () => {
      this.#reusable.delete(link);
      if (this.#idle.has(link)) this.#discard(link);
    });
    this.#reusable.add(link);
    this.#lent.add(link);
    return link;
  }

  /** Does not wait for the server, which a dead connection would do for ever. */
  #discard(link: Link): void {
    clearTimeout(this.#idle.get(link));
    this.#idle.delete(link);
    this.#lent.delete(link);
    link.client.end().catch(() => {});
    link.client.connection.stream.destroy();
  }
}
