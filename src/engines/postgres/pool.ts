import { randomUUID } from "node:crypto";
import pg from "pg";
import { describeError, TidemarkError } from "../../errors.js";
import { SECOND } from "../../time/duration.js";
import { copyIn, copyOut } from "./copy.js";
import type { Connection, Driver, Reply } from "./driver.js";
import { hasState, translate } from "./errors.js";
import { limitedQuery } from "./limited-query.js";

const CONNECT_MS = 10 * SECOND;
/** How long the server gets to report its own timeout before the connection is given up. */
const GRACE_MS = 5 * SECOND;
const SILENCE_MS = 10 * SECOND;
/** A refused password is not tried again by every job in the queue. */
const REFUSAL_STANDS_MS = SECOND;
const LANES = 2;

/** Connections to a PostgreSQL server. Nothing is set outside a transaction, so PgBouncer may sit between. */
export class PoolDriver implements Driver {
  readonly lanes = LANES;
  readonly #pool: pg.Pool;
  readonly #config: pg.ClientConfig;
  readonly #address: string;
  /** Connections opened since one was last lost. What cut that one may have cut the idle ones too, in silence. */
  #trusted = new WeakSet<pg.PoolClient>();
  #refusal: { error: TidemarkError; at: number } | undefined;

  constructor(url: string) {
    this.#config = {
      connectionString: url,
      fallback_application_name: "tidemark",
      connectionTimeoutMillis: CONNECT_MS,
      keepAlive: true,
      keepAliveInitialDelayMillis: SILENCE_MS,
      types: { getTypeParser: () => (text: string) => text },
    };
    const { host, port } = new pg.Client(this.#config);
    this.#address = `${host}:${port}`;
    // The runner limits its own work, so the pool must never make a lock's holder wait for a connection.
    this.#pool = new pg.Pool({ ...this.#config, max: 256, idleTimeoutMillis: 90 * SECOND, allowExitOnIdle: true });
    // A broken connection fails its next query, which is where it is handled.
    this.#pool.on("error", () => {}).on("connect", (client) => this.#trusted.add(client.on("error", () => {})));
  }

  async connect<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    const client = await this.#borrow();
    let hasAnswered = false;
    const query: Connection["query"] = async (sql, timeoutMs, isLimited) => {
      const reply = await this.#query(client, sql, timeoutMs, isLimited).catch((error: unknown) => {
        // PgBouncer accepts a connection, and only says at its first statement that the server is away.
        throw !hasAnswered && hasState(error, "08P01") ? this.#cannotConnect(error) : error;
      });
      hasAnswered = true;
      return reply;
    };
    try {
      const result = await work({
        processId: (client as unknown as { processID: number }).processID,
        query,
        copyIn: (sql, data, timeoutMs) => this.#send(sql, timeoutMs, (text) => copyIn(client, text, data)),
        copyOut: (sql, sink, timeoutMs) => this.#send(sql, timeoutMs, (text) => copyOut(client, text, sink)),
      });
      client.release();
      return result;
    } catch (error) {
      discard(client);
      throw error;
    }
  }

  close(): Promise<void> {
    return this.#pool.end();
  }

  async #borrow(): Promise<pg.PoolClient> {
    if (this.#refusal && performance.now() - this.#refusal.at < REFUSAL_STANDS_MS) throw this.#refusal.error;
    for (;;) {
      const client = await this.#pool.connect().catch((cause: unknown) => {
        const error = this.#cannotConnect(cause);
        if (error.code === "FAILED") this.#refusal = { error, at: performance.now() };
        throw error;
      });
      if (this.#trusted.has(client)) return client;
      discard(client);
    }
  }

  #cannotConnect(error: unknown): TidemarkError {
    const refusal = error instanceof pg.DatabaseError ? translate(error) : undefined;
    const code = refusal?.code === "FAILED" ? "FAILED" : "UNREACHABLE";
    const reason = describeError(error) || (error as NodeJS.ErrnoException).code;
    return new TidemarkError(code, `cannot connect to PostgreSQL at ${this.#address}: ${reason}`, {
      hint: refusal?.hint ?? "Check that it is running, and the URL's host and port.",
    });
  }

  async #query(client: pg.PoolClient, sql: string, timeoutMs: number, isLimited?: boolean): Promise<Reply> {
    const results = await this.#send(sql, timeoutMs, (text) =>
      isLimited ? limitedQuery(client, text) : client.query({ text, rowMode: "array" }),
    );
    const { fields, rows } = [results].flat().at(-1) as pg.QueryArrayResult;
    return { columns: fields.map(({ name, dataTypeID }) => ({ name, typeId: dataTypeID })), rows };
  }

  async #send<T>(sql: string, timeoutMs: number, send: (text: string) => Promise<T>): Promise<T> {
    const tag = `/* tidemark ${randomUUID()} */`;
    const watch = this.#watch(tag, timeoutMs);
    try {
      return await Promise.race([send(`${tag} ${sql}`), watch.silence]);
    } catch (error) {
      // A COPY's rows may have failed at their target.
      if (error instanceof TidemarkError) throw error;
      if (error instanceof pg.DatabaseError) throw translate(error);
      this.#trusted = new WeakSet();
      throw new TidemarkError("TRANSIENT", `lost the connection to ${this.#address}: ${describeError(error)}`);
    } finally {
      watch.stop();
    }
  }

  /** A half-open connection looks like a slow statement, so a second connection asks which it is. */
  #watch(tag: string, timeoutMs: number): { silence: Promise<never>; stop(): void } {
    const timers: NodeJS.Timeout[] = [];
    const silence = new Promise<never>((_, reject) => {
      const giveUp = (): void => reject(new Error("it went silent"));
      let misses = 0;
      const check = async (): Promise<void> => {
        misses = (await this.#isRunning(tag)) ? 0 : misses + 1;
        // Once may be a reply still on its way.
        if (misses === 2) giveUp();
      };
      timers.push(setInterval(() => void check(), SILENCE_MS));
      if (Number.isFinite(timeoutMs)) timers.push(setTimeout(giveUp, timeoutMs + GRACE_MS));
    });
    return { silence, stop: () => timers.forEach(clearTimeout) };
  }

  async #isRunning(tag: string): Promise<boolean> {
    const client = new pg.Client({ ...this.#config, query_timeout: CONNECT_MS }).on("error", () => {});
    let isConnected = false;
    try {
      await client.connect();
      isConnected = true;
      // A user whose sessions switch to another role sees its own statements only as itself.
      const results = await client.query(
        `SET LOCAL ROLE NONE;
        SELECT FROM pg_stat_activity WHERE state = 'disabled' OR state = 'active' AND starts_with(query, '${tag}')`,
      );
      return [results].flat().at(-1)?.rowCount !== 0;
    } catch (error) {
      // A server that answers, if only to refuse or to queue the question in a full pooler, may well still be working.
      return isConnected || error instanceof pg.DatabaseError;
    } finally {
      client.end().catch(() => {});
    }
  }
}

/** Closing rolls back, and cannot hang as a ROLLBACK, or a polite goodbye, would on a dead connection. */
function discard(client: pg.PoolClient): void {
  client.release(true);
  (client as unknown as pg.Client).connection.stream.destroy();
}
