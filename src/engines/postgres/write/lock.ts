import { TidemarkError } from "../../../errors.js";
import { parseProgress, type Progress } from "../../../plan/progress.js";
import type { Row } from "../../engine.js";
import { hasState } from "../errors.js";
import { BEGIN, CLOCK, type Connection, type Driver, LOCK_WAIT_MS, queryOn, QUICK_MS } from "../session/driver.js";
import { lockKey, migrate, NO_STATE, saveDocument, selectDocument } from "../state.js";

/** A transaction that holds a job's lock. */
export interface JobLock {
  readonly connection: Connection;
  readonly clock: number;
  readonly progress: Progress | undefined;
  /** The value of `LockOptions.read`. */
  readonly read: string | undefined;
  /** Sends statements ahead of the connection's next one, which saves a round trip. */
  later(statements: string): void;
  /** Stored as the transaction commits. */
  save(progress: Progress): void;
}

/** SQL that is sent together with the lock or with COMMIT, to save round trips. */
interface LockOptions {
  /** Statements that configure the rest of the transaction. */
  readonly settings?: string;
  /** An expression to read along with progress. */
  readonly read?: string | undefined;
  /** Statements that may still fail the transaction. */
  readonly beforeCommit?: string;
}

/** Runs `work` in a transaction that holds the job's lock. Throws `BUSY` after `waitMs`. */
export type WithLock = <T>(
  job: string,
  waitMs: number,
  sql: LockOptions,
  work: (lock: JobLock) => Promise<T>,
) => Promise<T>;

export function jobLocks(driver: Driver): WithLock {
  let migrated: Promise<void> | undefined;
  return async (job, waitMs, options, work) => {
    await (migrated ??= migrate(driver).catch((error: unknown) => {
      migrated = undefined;
      throw error;
    }));
    return driver.connect(async (connection) => {
      const [row] = await takeLock(connection, job, waitMs, options).catch((error: unknown) => {
        if (hasState(error, "55P03")) throw new TidemarkError("BUSY", "another runner holds the job");
        if (!hasState(error, ...NO_STATE)) throw error;
        migrated = undefined;
        throw new TidemarkError("TRANSIENT", "the tidemark schema has gone");
      });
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
      await query(`${options.beforeCommit ?? ""}${saving}COMMIT`, QUICK_MS);
      return result;
    });
  };
}

function takeLock(connection: Connection, job: string, waitMs: number, options: LockOptions): Promise<Row[]> {
  const { settings = "", read = "NULL" } = options;
  return queryOn(
    connection,
    2 * waitMs + QUICK_MS,
  )(
    // Progress is read by a later statement than the lock, so its snapshot holds the last holder's commit.
    // The "lanes" lock is taken and released at once, to wait for any lane that still writes for a dead holder.
    `${BEGIN} SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = ${Math.max(waitMs, 1)};
        SELECT pg_advisory_xact_lock(${lockKey("job", job)});
        SAVEPOINT lanes; SELECT pg_advisory_xact_lock(${lockKey("lanes", job)}); ROLLBACK TO lanes; RELEASE lanes;
        SET LOCAL lock_timeout = ${LOCK_WAIT_MS}; ${settings}
        SELECT ${CLOCK} AS clock, ${selectDocument(job)} AS document, ${read} AS also`,
  );
}
