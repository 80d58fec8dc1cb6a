import type { Socket } from "node:net";
import { hasCode, TidemarkError } from "../../../errors.js";
import { SECOND } from "../../../time/duration.js";
import type { Connector, Session } from "./connector.js";
import { formatHost } from "./url.js";

const MAX_IDLE_MS = 90 * SECOND;
/** A refused login is remembered this long, so that not every waiting job tries it again. */
const REFUSAL_CACHE_MS = SECOND;

/**
 * Keeps connections for reuse. `pg.Pool` cannot, since it opens each in one fixed way. There is no limit here: the
 * runner limits its own work, and a lock's holder must never wait for a connection.
 */
export class SessionPool {
  readonly #connector: Connector;
  readonly #idle = new Map<Session, NodeJS.Timeout>();
  readonly #lent = new Set<Session>();
  readonly #uses = new Set<Promise<unknown>>();
  #reusable = new WeakSet<Session>();
  #refusal: { error: TidemarkError; at: number } | undefined;
  #isClosed = false;

  constructor(connector: Connector) {
    this.#connector = connector;
  }

  /** Lends a connection. If `work` fails it is closed, which rolls back. */
  use<T>(work: (session: Session) => Promise<T>): Promise<T> {
    const use = this.#lend(work).finally(() => this.#uses.delete(use));
    this.#uses.add(use);
    return use;
  }

  /** Closes the idle connections now, and the lent ones when they come back. */
  retireAll(): void {
    this.#reusable = new WeakSet();
    for (const session of this.#idle.keys()) this.#discard(session);
  }

  /** Waits for the connections that are lent. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.retireAll();
    await Promise.allSettled(this.#uses);
  }

  async #lend<T>(work: (session: Session) => Promise<T>): Promise<T> {
    if (this.#isClosed) throw new TidemarkError("FAILED", "the connection has been closed");
    const session = this.#takeIdle() ?? (await this.#open());
    try {
      const result = await work(session);
      this.#giveBack(session);
      return result;
    } catch (error) {
      this.#discard(session);
      throw error;
    }
  }

  #takeIdle(): Session | undefined {
    const session = [...this.#idle.keys()].at(-1);
    if (!session) return undefined;
    clearTimeout(this.#idle.get(session));
    this.#idle.delete(session);
    this.#lent.add(session);
    (session.client.connection.stream as Socket).ref();
    return session;
  }

  #giveBack(session: Session): void {
    if (this.#isClosed || !this.#reusable.has(session)) return this.#discard(session);
    this.#lent.delete(session);
    this.#idle.set(session, setTimeout(() => this.#discard(session), MAX_IDLE_MS).unref());
    (session.client.connection.stream as Socket).unref();
  }

  async #open(): Promise<Session> {
    if (this.#refusal && performance.now() - this.#refusal.at < REFUSAL_CACHE_MS) throw this.#refusal.error;
    const session = await this.#connector.open().catch((error: unknown) => {
      if (hasCode(error, "FAILED")) this.#refusal = { error, at: performance.now() };
      throw error;
    });
    // A turn uses several connections. If one led to a standby that lags, its old rows would be written as current.
    const elsewhere = [...this.#lent].find(({ host }) => host !== session.host);
    if (elsewhere) {
      this.#discard(session);
      this.#connector.tryLast(session.host);
      const message = `cannot move to ${formatHost(session.host)} while work is under way at ${formatHost(elsewhere.host)}`;
      throw new TidemarkError("UNREACHABLE", message, { hint: "It moves when that work has ended." });
    }
    for (const idle of this.#idle.keys()) if (idle.host !== session.host) this.#discard(idle);
    session.client.on("error", () => {
      this.#reusable.delete(session);
      if (this.#idle.has(session)) this.#discard(session);
    });
    this.#reusable.add(session);
    this.#lent.add(session);
    return session;
  }

  /** Does not wait for the server, which a dead connection would do for ever. */
  #discard(session: Session): void {
    clearTimeout(this.#idle.get(session));
    this.#idle.delete(session);
    this.#lent.delete(session);
    session.client.end().catch(() => {});
    session.client.connection.stream.destroy();
  }
}
