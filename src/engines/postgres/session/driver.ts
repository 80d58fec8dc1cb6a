import type { Row } from "../../engine.js";
import type { Query } from "../../sql/reader.js";

export interface Reply {
  readonly columns: readonly { readonly name: string; readonly typeId: number }[];
  readonly rows: readonly (readonly (string | null)[])[];
}

export interface Connection {
  /** The process that the server named at login. A pooler makes one up. */
  readonly processId?: number;
  /**
   * Sends one or more statements, none slower than `timeoutMs`, and returns the reply to the last. `isLimited` is for
   * one statement of the user's, whose result may be too large to hold.
   */
  query(this: void, sql: string, timeoutMs: number, isLimited?: boolean): Promise<Reply>;
  /** Runs a COPY FROM STDIN of these bytes, and returns the rows that it wrote. Unset where there is no COPY. */
  readonly copyIn?: (sql: string, data: Buffer, timeoutMs: number) => Promise<number>;
  /** Runs a COPY TO STDOUT, reading no faster than `sink` takes its bytes. */
  readonly copyOut?: (sql: string, sink: (data: Buffer) => Promise<void>, timeoutMs: number) => Promise<void>;
}

/** The way to a Postgres, whether over a socket or in this process. */
export interface Driver {
  /** How many statements it is worth running at once for one job. */
  readonly lanes: number;
  /** Lends a connection. If `work` fails, any transaction it left open is rolled back. */
  connect<T>(work: (connection: Connection) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

/** For statements that read the catalog or progress. */
export const QUICK_MS = 30_000;

/** Writers may be queuing behind a statement that waits for a lock, so it gives up after this long and is retried. */
export const LOCK_WAIT_MS = 200;

/** Our own limits bound a transaction. `transaction_timeout` exists from PostgreSQL 17, and would end the session. */
export const NO_TRANSACTION_TIMEOUT = `SELECT set_config('transaction_timeout', '0', true)
  WHERE current_setting('transaction_timeout', true) <> '0';`;

/** Puts our limits in place of the database's, for one transaction or for the statements sent in one message. */
export function timeLimits(timeoutMs: number): string {
  return `SET LOCAL statement_timeout = ${Number.isFinite(timeoutMs) ? timeoutMs : 0};
    SET LOCAL lock_timeout = ${LOCK_WAIT_MS}; ${NO_TRANSACTION_TIMEOUT}`;
}

export function rowsOf({ columns, rows }: Reply): Row[] {
  return rows.map((row) => Object.fromEntries(columns.map(({ name }, index) => [name, row[index] ?? null])));
}

/** Sends each statement over this one connection. */
export function queryOn(connection: Connection, timeoutMs: number): Query {
  return async (sql) => rowsOf(await connection.query(sql, timeoutMs));
}

/** Runs statements as a transaction of their own. On a big catalog, JIT would take longer than they do. */
export async function ask(driver: Driver, sql: string, timeoutMs: number = QUICK_MS): Promise<Row[]> {
  return rowsOf(
    await driver.connect((connection) =>
      connection.query(`${timeLimits(timeoutMs)} SET LOCAL jit = off; ${sql}`, timeoutMs),
    ),
  );
}
