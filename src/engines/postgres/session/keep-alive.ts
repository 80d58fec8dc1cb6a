import pLimit from "p-limit";
import { TidemarkError } from "../../../errors.js";
import { type Connection, QUICK_MS } from "./driver.js";
import { IDLE_MS } from "../write/lock.js";

/**
 * Lends a transaction's connection to work that waits for another database, and keeps it from being taken for a paused
 * runner's. Statements go one at a time, and none outlives the work.
 */
export async function keptAlive<T>(connection: Connection, work: (connection: Connection) => Promise<T>): Promise<T> {
  const inOrder = pLimit(1);
  let isOver = false;
  const send = <Reply>(statement: () => Promise<Reply>): Promise<Reply> =>
    inOrder(() => (isOver ? Promise.reject(new TidemarkError("TRANSIENT", "the transaction is over")) : statement()));
  const heartbeat = setInterval(() => {
    // A lost connection fails the next real statement too.
    if (inOrder.activeCount === 0) send(() => connection.query("SELECT", QUICK_MS)).catch(() => {});
  }, IDLE_MS / 4);
  const { copyIn } = connection;
  try {
    return await work({
      query: (sql, timeoutMs) => send(() => connection.query(sql, timeoutMs)),
      ...(copyIn && { copyIn: (sql, data, timeoutMs) => send(() => copyIn(sql, data, timeoutMs)) }),
    });
  } finally {
    clearInterval(heartbeat);
    await inOrder(() => (isOver = true));
  }
}
