import pg from "pg";
import { expect, onTestFinished } from "vitest";

export const PATIENTLY = { timeout: 60_000, interval: 25 };

/** Has Tidemark's writes to a table wait for locked rows, and not give way, so that a test can hold a pass there. */
export function waitForLockedRows(world, table) {
  return world.sql(`DO $do$ BEGIN
    CREATE OR REPLACE FUNCTION keep_waiting() RETURNS trigger LANGUAGE plpgsql
      AS $$ BEGIN SET LOCAL lock_timeout = 0; RETURN NULL; END $$;
    CREATE OR REPLACE TRIGGER keep_waiting BEFORE INSERT ON ${table} EXECUTE FUNCTION keep_waiting();
  END $do$`);
}

/** A session of the application's, which has run these statements. */
export async function session(world, ...statements) {
  const connection = new pg.Client(world.url).on("error", () => {});
  await connection.connect();
  onTestFinished(() => connection.end());
  for (const statement of statements) await connection.query(statement);
  return connection;
}

/** Resolves once some session of this database waits for a lock that meets a condition on `pg_locks`. */
export function untilWaiting(world, condition) {
  const waiting = `SELECT DISTINCT true FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE datname = current_database() AND NOT granted AND ${condition}`;
  return expect.poll(() => world.query(waiting), PATIENTLY).toEqual(["t"]);
}
