import { TidemarkError } from "../../../errors.js";
import { type Progress, parseProgress } from "../../../plan/progress.js";
import { SECOND } from "../../../time/duration.js";
import {
  type Connection,
  type Driver,
  LOCK_WAIT_MS,
  NO_TRANSACTION_TIMEOUT,
  QUICK_MS,
  rowsOf,
} from "../session/driver.js";
import { hasState } from "../errors.js";
import { CLOCK } from "../session/settings.js";
import { isStateMissing, lockKey, migrate, saveDocument, selectDocument } from "../state.js";

/** The server ends the transaction of a runner that has been paused or cut off for this long, which frees its lock. */
export const IDLE_MS = 20 * SECOND;

/**
 * Opens a transaction that does not outlive its runner. Unasked, the server would finish a killed runner's statement
 * before it let go of the lock. Not every platform can look at the socket meanwhile, and the others refuse the setting.
 */
export const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = ${IDLE_MS};
  ${NO_TRANSACTION_TIMEOUT}
  SELECT set_config('client_connection_check_interval', '1s', true) WHERE version() ~ '(x86_64|aarch64)[^ ]*-linux';`;

/** A transaction that holds a job's lock. */
export interface Hold {
  readonly connection: Connection;
  readonly clock: number;
  readonly progress: Progress | undefined;
  /** The value of `Opening.read`. */
  readonly read: string | undefined;
  /** Sends statements ahead of the connection's next one, which saves a round trip. */
  later(statements: string): void;
  /** Stored as the transaction commits. */
  save(progress: Progress): void;
}

/** What goes in one message with the taking of a lock. */
export interface Opening {
  /** Statements that configure the rest of the transaction. */
  readonly settings: string;
  /** An expression to read along with progress. */
  readonly read?: string | undefined;
  /** Statements that may still fail the transaction, sent in one message with COMMIT. */
  readonly beforeCommit?: string;
}

export class JobLocks {
  readonly #driver: Driver;
  #migrated: Promise<void> | undefined;

  constructor(driver: Driver) {
    this.#driver = driver;
  }

  async hold<T>(job: string, waitMs: number, opening: Opening, work: (hold: Hold) => Promise<T>): Promise<T> {
    await this.#migrate();
    return this.#driver.connect(async (connection) => {
      const row = await this.#lock(connection, job, waitMs, opening);
      const waiting: string[] = [];
      const query: Connection["query"] = (sql, timeoutMs) =>
        connection.query([...waiting.splice(0), sql].join("; "), timeoutMs);
      let saving = "";
      const result = await work({
        connection: { ...connection, query },
        read: row?.also ?? undefined,
        later: (statements) => waiting.push(statements),
        clock: Number(row?.clock),
        progress: row?.document ? parseProgress(row.document) : undefined,
        save(progress) {
          saving = `${saveDocument(job, progress)}; `;
        },
      });
      await query(`${opening.beforeCommit ?? ""}${saving}COMMIT`, QUICK_MS);
      return result;
    });
  }

  #migrate(): Promise<void> {
    this.#migrated ??= migrate(this.#driver).catch((error: unknown) => {
      this.#migrated = undefined;
      throw error;
    });
    return this.#migrated;
  }

  async #lock(
    connection: Connection,
    job: string,
    waitMs: number,
    { settings, read = "NULL" }: Opening,
  ): Promise<Record<string, string | null> | undefined> {
    try {
      const reply = await connection.query(
        // Progress is read by a later statement than the lock, so its snapshot holds the last holder's commit.
        // The second lock is only touched: that waits out any lane still writing for a holder that has died.
        `${BEGIN} SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = ${Math.max(waitMs, 1)};
        SELECT pg_advisory_xact_lock(${lockKey("job", job)});
        SAVEPOINT lanes; SELECT pg_advisory_xact_lock(${lockKey("lanes", job)}); ROLLBACK TO lanes; RELEASE lanes;
        SET LOCAL lock_timeout = ${LOCK_WAIT_MS}; ${settings}
        SELECT ${CLOCK} AS clock, ${selectDocument(job)} AS document, ${read} AS also`,
        2 * waitMs + QUICK_MS,
      );
      return rowsOf(reply)[0];
    } catch (error) {
      if (hasState(error, "55P03")) throw new TidemarkError("BUSY", "another runner holds the job");
      if (!isStateMissing(error)) throw error;
      this.#migrated = undefined;
      throw new TidemarkError("TRANSIENT", "the tidemark schema has gone");
    }
  }
}
