import { TidemarkError } from "../../../errors.js";
import { parseProgress, type Progress } from "../../../plan/progress.js";
import { formatProgress } from "../../../plan/summary.js";
import { literal } from "../dialect.js";
import { enforce } from "../enforce.js";
import { hasState } from "../errors.js";
import { BEGIN, CLOCK, type Connection, type Driver, LOCK_WAIT_MS, QUICK_MS, rowsOf } from "../session/driver.js";
import { migrate, NO_STATE, selectDocument } from "../state.js";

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

/** The SQL here is sent together with the lock or with COMMIT, to save round trips. */
interface LockOptions {
  readonly job: string;
  readonly waitMs: number;
  /** Statements that configure the rest of the transaction. */
  readonly settings?: string;
  /** An expression to read along with progress. */
  readonly read?: string | undefined;
  /** A SELECT for `enforce`, which may still fail the transaction. */
  readonly check?: string;
}

/** So that each database is migrated once, and not at every turn. */
const migrations = new WeakMap<Driver, Promise<void>>();

/** Runs `work` in a transaction that holds the job's lock. Throws `BUSY` after `waitMs`. */
export async function withLock<T>(driver: Driver, asked: LockOptions, work: (lock: JobLock) => Promise<T>): Promise<T> {
  const { job, waitMs, settings = "", read = "NULL", check } = asked;
  const { state } = driver;
  if (!migrations.has(driver)) migrations.set(driver, migrate(driver));
  await migrations.get(driver)?.catch((error: unknown) => {
    migrations.delete(driver);
    throw error;
  });
  // Progress is read by a later statement than the lock, so its snapshot holds the last holder's commit.
  // The "lanes" lock is taken and released at once, to wait for any lane that still writes for a dead holder.
  const begin = `${BEGIN} SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = ${Math.max(waitMs, 1)};
        SELECT pg_advisory_xact_lock(${state.lockKey("job", job)});
        SAVEPOINT lanes; SELECT pg_advisory_xact_lock(${state.lockKey("lanes", job)}); ROLLBACK TO lanes; RELEASE lanes;
        SET LOCAL lock_timeout = ${LOCK_WAIT_MS}; ${settings}`;
  const select = `SELECT ${CLOCK} AS clock, ${selectDocument(state, job)} AS document, ${read} AS also, pg_backend_pid() AS pid`;
  return driver.connect(async (connection) => {
    const { prepared } = connection;
    const reply = await connection
      .query(`${begin} ${prepared?.reuse(select) ?? select}`, 2 * waitMs + QUICK_MS)
      .catch((error: unknown) => {
        if (hasState(error, "55P03")) throw new TidemarkError("BUSY", "another runner holds the job");
        if (!hasState(error, ...NO_STATE)) throw error;
        migrations.delete(driver);
        throw new TidemarkError("TRANSIENT", `the ${state.name} schema has gone`);
      });
    const [row] = rowsOf(reply);
    prepared?.noteBackend(Number(row?.pid));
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
        saving = `INSERT INTO ${state.sql}.progress VALUES (${literal(job)}, ${literal(formatProgress(progress))}, now())
    ON CONFLICT (job) DO UPDATE SET document = excluded.document, saved_at = excluded.saved_at; `;
      },
    });
    await query(`${enforce(check, connection)}${saving}COMMIT`, QUICK_MS);
    return result;
  });
}
