import { randomUUID } from "node:crypto";
import pg from "pg";
import { describeError, TidemarkError } from "../../../errors.js";
import { SECOND } from "../../../time/duration.js";
import { CONNECT_MS, Connector, type Link } from "./connector.js";
import { cannotConnect } from "./errors.js";
import { LinkPool } from "./links.js";
import { formatHost } from "./url.js";
import { copyIn, copyOut } from "../transfer/copy.js";
import type { Connection, Driver, Reply } from "./driver.js";
import { hasState, translate } from "../errors.js";
import { limitedQuery } from "./limited-query.js";

/** How long the server gets to report its own timeout before the connection is given up. */
const GRACE_MS = 5 * SECOND;
const SILENCE_MS = 10 * SECOND;
const LANES = 2;
const READ_ONLY = "25006";

/** Connections to a PostgreSQL server. Nothing is set outside a transaction, so PgBouncer may sit between. */
export class PoolDriver implements Driver {
  readonly lanes = LANES;
  readonly #connector: Connector;
  readonly #pool: LinkPool;

  constructor(url: string) {
    this.#connector = new Connector(url);
    this.#pool = new LinkPool(this.#connector);
  }

  connect<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    return this.#pool.use((link) => {
      let hasAnswered = false;
      const query: Connection["query"] = async (sql, timeoutMs, isLimited) => {
        const reply = await this.#query(link, sql, timeoutMs, isLimited).catch((error: unknown) => {
          // PgBouncer accepts a connection, and only says at its first statement that the server is away.
          throw !hasAnswered && hasState(error, "08P01") ? cannotConnect([{ ...link, error: error as Error }]) : error;
        });
        hasAnswered = true;
        return reply;
      };
      return work({
        processId: (link.client as unknown as { processID: number }).processID,
        query,
        copyIn: (sql, data, timeoutMs) => this.#send(link, sql, timeoutMs, (text) => copyIn(link.client, text, data)),
        copyOut: (sql, sink, timeoutMs) => this.#send(link, sql, timeoutMs, (text) => copyOut(link.client, text, sink)),
      });
    });
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  async #query(link: Link, sql: string, timeoutMs: number, isLimited?: boolean): Promise<Reply> {
    const results = await this.#send(link, sql, timeoutMs, (text) =>
      isLimited ? limitedQuery(link.client, text) : link.client.query({ text, rowMode: "array" }),
    );
    const { fields, rows } = [results].flat().at(-1) as pg.QueryArrayResult;
    return { columns: fields.map(({ name, dataTypeID }) => ({ name, typeId: dataTypeID })), rows };
  }

  async #send<T>(link: Link, sql: string, timeoutMs: number, send: (text: string) => Promise<T>): Promise<T> {
    const tag = `/* tidemark ${randomUUID()} */`;
    const watch = this.#watch(link, tag, timeoutMs);
    try {
      return await Promise.race([send(`${tag} ${sql}`), watch.silence]);
    } catch (error) {
      // A COPY's rows may have failed at their target.
      if (error instanceof TidemarkError) throw error;
      if (error instanceof pg.DatabaseError) {
        if (error.code === READ_ONLY) {
          // After a failover, another of the URL's hosts is the primary.
          this.#connector.tryLast(link.host);
          this.#pool.retireAll();
        }
        throw translate(error);
      }
      // After one connection is lost, the others may be half-open.
      this.#pool.retireAll();
      throw new TidemarkError("TRANSIENT", `lost the connection to ${formatHost(link.host)}: ${describeError(error)}`);
    } finally {
      watch.stop();
    }
  }

  /** A half-open connection looks like a slow statement, so a second connection asks which it is. */
  #watch(link: Link, tag: string, timeoutMs: number): { silence: Promise<never>; stop(): void } {
    const timers: NodeJS.Timeout[] = [];
    const silence = new Promise<never>((_, reject) => {
      const giveUp = (): void => reject(new Error("it went silent"));
      let misses = 0;
      const check = async (): Promise<void> => {
        misses = (await this.#isRunning(link, tag)) ? 0 : misses + 1;
        // Once may be a reply still on its way.
        if (misses === 2) giveUp();
      };
      timers.push(setInterval(() => void check(), SILENCE_MS));
      if (Number.isFinite(timeoutMs)) timers.push(setTimeout(giveUp, timeoutMs + GRACE_MS));
    });
    return { silence, stop: () => timers.forEach(clearTimeout) };
  }

  async #isRunning({ host, tls }: Link, tag: string): Promise<boolean> {
    const client = this.#connector.createClient(host, tls, { query_timeout: CONNECT_MS });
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
