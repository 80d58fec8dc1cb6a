import pLimit from "p-limit";
import { TidemarkError } from "../../../errors.js";
import { stateHas } from "../../../measures/traits.js";
import type { BoundJob } from "../../../plan/level.js";
import { SECOND } from "../../../time/duration.js";
import type { Zone } from "../../../time/zone.js";
import type { Row } from "../../engine.js";
import type { Query } from "../../sql/reader.js";
import { literal } from "../dialect.js";
import type { StateSchema } from "../state-schema.js";
import type { PreparedStatements } from "./prepared.js";

export interface Reply {
  readonly columns: readonly { readonly name: string; readonly typeId: number }[];
  readonly rows: readonly (readonly (string | null)[])[];
  /** The reply to the SELECT before it, in the same message. Only a server gives this. */
  readonly previous?: Reply | undefined;
}

/** The values of `$1`, `$2` and so on, as text. */
export type Params = readonly (string | null)[];

export interface Connection {
  /** The process that the server named at login. A pooler makes one up. */
  readonly processId?: number;
  /**
   * Sends one or more statements, none slower than `timeoutMs`, and returns the reply to the last. `isLimited` is for
   * one statement of the user's, whose result may be too large to hold. Only such a statement may have `params`.
   */
  query(this: void, sql: string, timeoutMs: number, isLimited?: boolean, params?: Params): Promise<Reply>;
  /** Set if the session is our own. */
  readonly prepared?: PreparedStatements | undefined;
  /** Set if the session is the application's. Has it closed at the end of the loan, and not given back. */
  readonly retire?: () => void;
  /** Runs a COPY FROM STDIN of these bytes, and returns the rows that it wrote. Unset where there is no COPY. */
  readonly copyIn?: (sql: string, data: Buffer, timeoutMs: number) => Promise<number>;
  /** Runs a COPY TO STDOUT, reading no faster than `sink` takes its bytes. */
  readonly copyOut?: (sql: string, sink: (data: Buffer) => Promise<void>, timeoutMs: number) => Promise<void>;
}

export type Work<T> = (connection: Connection) => Promise<T>;

/** Connects to a Postgres server, or to the embedded database. */
export interface Driver {
  /** How many statements it is worth running at once for one job. */
  readonly lanes: number;
  /** It has one session in all, and no server that another connection could lead to. */
  readonly isEmbedded: boolean;
  /** Set where a connection may be long in coming. It is for short questions that are asked while one is held. */
  readonly aside?: Driver | undefined;
  /** Where this connection keeps progress. */
  readonly state: StateSchema;
  /** Lends a connection. If `work` fails, any transaction it left open is rolled back. */
  connect<T>(work: Work<T>): Promise<T>;
  close(): Promise<void>;
}

/** For statements that read the catalog or progress. */
export const QUICK_MS = 30_000;

/** Writers may be queuing behind a statement that waits for a lock, so it gives up after this long and is retried. */
export const LOCK_WAIT_MS = 200;

/** Our own limits bound a transaction. `transaction_timeout` exists from PostgreSQL 17, and would end the session. */
const NO_TRANSACTION_TIMEOUT = `SELECT set_config('transaction_timeout', '0', true)
  WHERE current_setting('transaction_timeout', true) <> '0';`;

/** The server ends the transaction of a runner that has been paused or cut off for this long, which frees its lock. */
export const IDLE_MS = 20 * SECOND;

/**
 * Opens a transaction that does not outlive its runner. By default the server keeps a killed runner's lock until its
 * statement ends. `client_connection_check_interval` prevents that, but not every platform accepts it.
 */
export const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = ${IDLE_MS};
  ${NO_TRANSACTION_TIMEOUT}
  SELECT set_config('client_connection_check_interval', '1s', true) WHERE version() ~ '(x86_64|aarch64)[^ ]*-linux';`;

export const CLOCK = "floor(extract(epoch FROM clock_timestamp()) * 1000)";

export function statementTimeout(timeoutMs: number): string {
  return `SET LOCAL statement_timeout = ${Number.isFinite(timeoutMs) ? timeoutMs : 0};`;
}

/** Puts our limits in place of the database's, for one transaction or for the statements sent in one message. */
function timeLimits(timeoutMs: number): string {
  return `${statementTimeout(timeoutMs)}
    SET LOCAL lock_timeout = ${LOCK_WAIT_MS}; ${NO_TRANSACTION_TIMEOUT}`;
}

export function rowsOf({ columns, rows }: Reply): Row[] {
  // Copying one object is several times as fast as building each from its entries.
  const blank: Record<string, string | null> = Object.fromEntries(columns.map(({ name }) => [name, null]));
  return rows.map((values) => {
    const row = { ...blank };
    columns.forEach(({ name }, index) => (row[name] = values[index] ?? null));
    return row;
  });
}

/** Sends each statement over this one connection. */
export function queryOn(connection: Connection, timeoutMs: number): Query {
  return async (sql) => rowsOf(await connection.query(sql, timeoutMs));
}

/** Runs statements as a transaction of their own. On a big catalog, JIT would take longer than they do. */
export function ask(driver: Driver, sql: string, timeoutMs: number = QUICK_MS): Promise<Row[]> {
  const statements = `${timeLimits(timeoutMs)} SET LOCAL jit = off; ${sql}`;
  return driver.connect((connection) => queryOn(connection, timeoutMs)(statements));
}

/** Runs `work` between the statements `begin` and `end`, on a connection of its own. */
export function transaction<T>(driver: Driver, begin: string, end: string, work: Work<T>): Promise<T> {
  return driver.connect(async (connection) => {
    await connection.query(begin, QUICK_MS);
    const result = await work(connection);
    await connection.query(end, QUICK_MS);
    return result;
  });
}

/** Settings for one transaction, or for the statements sent in one message with them. */
export function settings(zone: Zone, timeoutMs: number): string {
  // As text, Postgres would read +08:00 the POSIX way round.
  const zoneValue = /^[+-]/.test(zone.name) ? `INTERVAL ${literal(zone.name)} HOUR TO MINUTE` : literal(zone.name);
  // Compiling a statement that runs once costs more than it saves. Copies are compared as text, so floats need every digit.
  return `${timeLimits(timeoutMs)} SET LOCAL jit = off; SET LOCAL extra_float_digits = 3; SET LOCAL TIME ZONE ${zoneValue};`;
}

/** The planner expects a bucket for each row, so with little `work_mem` it would sort them, at twice a hash's cost. */
export function jobSettings({ zone, job: { shape, timeout } }: BoundJob): string {
  const hashes = shape.type === "measures" && shape.measures.every((measure) => stateHas(measure, "needsNoSort"));
  return `${settings(zone, timeout)}${hashes ? " SET LOCAL enable_sort = off;" : ""}`;
}

/**
 * Pings an open transaction while `work` waits for something else, so that the server does not end it after `IDLE_MS`.
 * Statements are sent one at a time, and none after `work` has ended.
 */
export async function keptAlive<T>(connection: Connection, work: Work<T>): Promise<T> {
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

export async function readClock(driver: Driver): Promise<number> {
  return Number((await ask(driver, `SELECT ${CLOCK} AS clock`))[0]?.clock);
}
