import { randomUUID } from "node:crypto";
import { finished } from "node:stream/promises";
import type pg from "pg";
import copyStreams from "pg-copy-streams";
import { describeError, TidemarkError } from "../../../errors.js";
import { SECOND } from "../../../time/duration.js";
import { ResultSize, resultTooLarge } from "../../result-size.js";
import { hasState, translate } from "../errors.js";
import { AS_TEXT, cannotConnect, isRefusal, type Session } from "./connector.js";
import type { Connection, Reply } from "./driver.js";
import { formatHost } from "./url.js";

/** How long the server gets to report its own timeout before the connection is given up. */
const GRACE_MS = 5 * SECOND;
const SILENCE_MS = 10 * SECOND;
const READ_ONLY = "25006";

/** What a session's statements need of whoever opened it. */
export interface SessionOwner {
  /** A second client for the same server, not connected yet. */
  createProbe(): Promise<pg.Client>;
  /** Wraps each call that hands a statement to the client. */
  submit?<T>(send: () => Promise<T>): Promise<T>;
  onReadOnly?(): void;
  onLost?(): void;
}

/** Sends statements over one session, gives every value as text, and notices when the server has gone silent. */
export function connectionOn(session: Session, owner: SessionOwner): Connection {
  const { client } = session;
  let hasAnswered = false;
  const send = <T>(sql: string, timeoutMs: number, how: (text: string) => Promise<T>): Promise<T> =>
    watched(session, owner, timeoutMs, (tag) => {
      const submit = (): Promise<T> => how(`${tag} ${sql}`);
      return owner.submit?.(submit) ?? submit();
    });
  return {
    processId: (client as unknown as { processID: number }).processID,
    async query(sql, timeoutMs, isLimited, params = []) {
      const results = await send(sql, timeoutMs, (text) => {
        const config: pg.QueryArrayConfig = { text, values: [...params], rowMode: "array", types: AS_TEXT };
        return isLimited ? limitedQuery(client, config) : client.query(config);
      }).catch((error: Error) => {
        // PgBouncer accepts a connection, and only says at its first statement that the server is away.
        throw !hasAnswered && hasState(error, "08P01") ? cannotConnect([{ ...session, error }]) : error;
      });
      hasAnswered = true;
      const all = [results].flat();
      const last = all.pop() as pg.QueryArrayResult;
      const previous = all.findLast(({ fields }) => fields.length > 0);
      return { ...replyOf(last), previous: previous && replyOf(previous) };
    },
    copyIn: (sql, data, timeoutMs) => send(sql, timeoutMs, (text) => copyIn(client, text, data)),
    copyOut: (sql, sink, timeoutMs) => send(sql, timeoutMs, (text) => copyOut(client, text, sink)),
  };
}

function replyOf({ fields, rows }: pg.QueryArrayResult): Reply {
  return { columns: fields.map(({ name, dataTypeID }) => ({ name, typeId: dataTypeID })), rows };
}

async function watched<T>(
  session: Session,
  owner: SessionOwner,
  timeoutMs: number,
  send: (tag: string) => Promise<T>,
): Promise<T> {
  const tag = `/* tidemark ${randomUUID()} */`;
  const timers: NodeJS.Timeout[] = [];
  // A half-open connection looks like a slow statement, so a second connection asks which it is.
  const silence = new Promise<never>((_, reject) => {
    const giveUp = (): void => reject(new Error("it went silent"));
    let misses = 0;
    const check = async (): Promise<void> => {
      misses = (await isRunning(owner, tag)) ? 0 : misses + 1;
      // After one miss, the reply may still be on its way.
      if (misses === 2) giveUp();
    };
    timers.push(setInterval(() => void check(), SILENCE_MS));
    if (Number.isFinite(timeoutMs)) timers.push(setTimeout(giveUp, timeoutMs + GRACE_MS));
  });
  try {
    return await Promise.race([send(tag), silence]);
  } catch (error) {
    // The sink of a COPY has failed, and its error is already translated.
    if (error instanceof TidemarkError) throw error;
    if (isRefusal(error)) {
      if (error.code === READ_ONLY) owner.onReadOnly?.();
      throw translate(error);
    }
    owner.onLost?.();
    throw new TidemarkError("TRANSIENT", `lost the connection to ${formatHost(session.host)}: ${describeError(error)}`);
  } finally {
    timers.forEach(clearTimeout);
  }
}

async function isRunning(owner: SessionOwner, tag: string): Promise<boolean> {
  const client = await owner.createProbe().catch(() => undefined);
  // With no password to be had, nothing is known against the statement.
  if (!client) return true;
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
    return isConnected || isRefusal(error);
  } finally {
    client.end().catch(() => {});
  }
}

/** Runs one statement, and fails as soon as its result is too large. The caller must then close the connection. */
function limitedQuery(client: pg.ClientBase, config: pg.QueryArrayConfig): Promise<pg.QueryArrayResult> {
  return new Promise((resolve, reject) => {
    const size = new ResultSize();
    const rows: (string | null)[][] = [];
    // A borrowed client may be of another release of `pg`, which can send only its own `Query`.
    const { Query } = client.constructor as unknown as Pick<typeof pg, "Query">;
    const query = new Query<(string | null)[]>(config);
    query
      .on("row", (row) => (size.add(row) ? rows.push(row) : reject(resultTooLarge())))
      .on("error", reject)
      .on("end", (result) => resolve({ ...result, rows }));
    client.query(query);
  });
}

async function copyIn(client: pg.Client, sql: string, data: Buffer): Promise<number> {
  const stream = client.query(copyStreams.from(sql));
  await finished(stream.end(data));
  return stream.rowCount;
}

export async function copyOut(client: pg.Client, sql: string, sink: (data: Buffer) => Promise<void>): Promise<void> {
  // Closing the connection fails the stream once more, after its reader has gone.
  for await (const data of client.query(copyStreams.to(sql)).on("error", () => {})) await sink(data as Buffer);
}
