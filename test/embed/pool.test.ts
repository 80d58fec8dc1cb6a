import pg from "pg";
import { count, createTidemark, defineQueueRollup, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { postgres } from "../support/databases.js";
import { at, expectClean, refusal, rollup, run, series, World } from "../support/world.js";
import { between, syncTo } from "../sync/scene.js";
import { client, start, tick, tracked } from "../xid/support.js";

const STATE = `SELECT pg_backend_pid(), current_user, current_setting('app.tenant'), now() = statement_timestamp() AS idle,
  ARRAY(SELECT name || setting || source FROM pg_settings WHERE source <> 'default' ORDER BY 1) AS settings,
  ARRAY(SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()) AS locks,
  ARRAY(SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()) AS temporary,
  ARRAY(SELECT name FROM pg_prepared_statements) AS prepared, ARRAY(SELECT name FROM pg_cursors) AS cursors,
  ARRAY(SELECT pg_listening_channels()) AS channels`;

function poolFor(db, options = {}) {
  const pool = new pg.Pool({ connectionString: db.url, max: 1, idleTimeoutMillis: 0, ...options });
  onTestFinished(() => (pool.ending ? undefined : pool.end()));
  return pool;
}

/** A pool of one session that the application has made its own, and a check that it is still so. */
async function borrowed(options = {}) {
  const db = await postgres.open();
  await db.table("e");
  const types = { getTypeParser: () => (text) => ({ parsed: text }) };
  const pool = poolFor(db, { types, lock_timeout: 9000, ...options });
  const text = `SET app.tenant = 'a'; SET statement_timeout = '20s'; SET work_mem = '1MB'; LISTEN news;
    PREPARE mine AS SELECT 1; SELECT pg_advisory_lock(7); CREATE TEMPORARY TABLE e (other int)`;
  await pool.query({ text, query_timeout: 20_000 } as pg.QueryConfig);
  const state = async () => {
    const session = await pool.connect();
    const { rows } = await session.query({ text: STATE, query_timeout: 20_000 } as pg.QueryConfig);
    const events = session.eventNames().map((name) => [name, session.listenerCount(name)]);
    session.release();
    return { rows, events, onPool: pool.eventNames(), timeout: session.connectionParameters.query_timeout };
  };
  const before = await state();
  const own = await World.open("postgres", { pool });
  return { db, pool, own, expectAsFound: async () => expect(await state()).toEqual(before) };
}

describe.skipIf(!postgres.available)("a borrowed pool of one connection", () => {
  test("runs every kind of job and command, is left as it was found, and stays open", async () => {
    const { db, own, expectAsFound } = await borrowed();
    await db.insert("e", ...series("03-01 00:00", 100));
    await db.table("q");
    await db.insert("q", "09:00=1");
    const queue = defineQueueRollup({
      name: "q",
      source: { table: "q", timeColumn: "ts" },
      rollups: [{ target: "q_1m", measures: { n: count() } }],
    });
    const tidemark = await start(own, tracked({ levels: { "1d": "e_1d" } }), queue);
    await db.sql("UPDATE e SET v = 2");
    await tick(tidemark);
    expect(await db.rows("e_1d")).toEqual(
      await db.query("SELECT date_trunc('day', ts), count(*), sum(v) FROM e GROUP BY 1"),
    );
    expect(await db.rows("q_1m", "ts, n")).toEqual(["09:00 1"]);
    await expectClean(tidemark);
    expect((await tidemark.doctor()).findings.filter(({ severity }) => severity === "error")).toEqual([]);
    expect((await tidemark.sql("SELECT $1::int + 1 AS n", { params: [1] })).rows).toEqual([{ n: "2" }]);
    await tidemark.close();
    await expectAsFound();
  });

  test("is either side of a sync, and two pools are two databases", async () => {
    const [one, two] = [await borrowed(), await borrowed()];
    await one.db.insert("e", "10:00:10=1");
    await two.db.insert("e", "10:00:20=2");
    const back = syncTo({ name: "back", source: { connection: "to" }, target: { table: "c", connection: "default" } });
    await run(await between(one.own, two.own, syncTo(), back), "10:01");
    expect([await one.db.rows("c", "v"), await two.db.rows("c", "v")]).toEqual([["2"], ["1"]]);
    // The same database by URL is still known for what it is.
    const loop = syncTo({ name: "loop", target: { table: "e", connection: "to" } });
    expect(await refusal(await between(one.own, one.db, loop))).toContain("the source itself");
    for (const each of [one, two]) await each.expectAsFound();
  });

  test("is left as it was found after an error, a timeout and a cancel", async () => {
    const { db, own, expectAsFound } = await borrowed({ query_timeout: 500 });
    await db.insert("e", "10:00:10=0");
    await db.sql("CREATE FUNCTION slow(s float8) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1 FROM pg_sleep(s)'");
    const job = (name, value, more = {}) =>
      rollup({ name, target: name, sweeps: false, measures: { s: sum(value) }, ...more });
    const tickOf = async (each) => (await (await own.tidemark(each)).run({ now: at("10:01"), kind: "tick" })).passes[0];
    expect((await tickOf(job("fails", sql`1 / v`))).error).toContain("division by zero");
    await expectAsFound();
    // The job's own timeout counts, and not the pool's shorter one.
    const late = await tickOf(job("late", sql`slow(v + 9)`, { timeout: "1s", grain: "all" }));
    expect(late).toMatchObject({ errorCode: "TOO_BIG" });
    await expectAsFound();

    // The pool has no connection left, and the pass still gives way to the application's DDL.
    const passing = tickOf(job("yields", sql`slow(CASE v WHEN 0 THEN 60 ELSE 0 END)`));
    const sleeping = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    await vi.waitFor(async () => expect(await db.sql(sleeping)).toHaveLength(1), 20_000);
    await client(db, "SET lock_timeout = '10s'; BEGIN; LOCK e; UPDATE e SET v = 1; COMMIT");
    expect(await passing).toMatchObject({ outcome: "success" });
    await expectAsFound();
  });

  test("a killed session fails no process, and a statement of the user's leaves nothing behind", async () => {
    const { db, pool, own, expectAsFound } = await borrowed();
    for (const statement of ["BEGIN", "set role postgres", "LISTEN x", "CREATE TEMP TABLE t ()", "DISCARD ALL"]) {
      await expect(own.sql(statement)).rejects.toThrow("would change a session");
    }
    await expect(own.sql("SELECT 1 / 0")).rejects.toThrow("division by zero");
    await expectAsFound();
    for (const statement of [
      "SELECT pg_advisory_lock(8)",
      "SELECT set_config('app.x', 'y', false)",
      "SELECT 1 INTO TEMP t",
    ]) {
      await own.sql(statement);
      expect(pool.totalCount).toBe(0);
    }
    await expect(own.sql("SELECT pg_terminate_backend(pg_backend_pid())")).rejects.toThrow("terminating connection");
    expect(await own.query("SELECT 1")).toEqual(["1"]);

    await pool.query("BEGIN; INSERT INTO e VALUES (now(), 1)");
    await expect(own.sql("SELECT 1")).rejects.toThrow("inside a transaction");
    await pool.query("COMMIT");
    expect(await db.rows("e", "v")).toEqual(["1"]);
    await pool.end();
    await expect(own.sql("SELECT 1")).rejects.toThrow("pool has ended");
  });
});

test.skipIf(!postgres.available)("half of a borrowed pool stays free for the application", async () => {
  const pool = poolFor(await postgres.open(), { max: 4 });
  const own = await World.open("postgres", { pool });
  await Promise.all(Array.from({ length: 6 }, () => own.sql("SELECT pg_sleep(0.05)")));
  expect(pool.totalCount).toBe(2);
});

test("what is no pool, or has a URL beside it, is refused", async () => {
  const pool = new pg.Pool();
  const open = (connection) => createTidemark({ connections: { default: connection }, jobs: [] });
  await expect(open(pool)).rejects.toThrow("Write { pool }");
  await expect(open({ pool: new pg.Client() })).rejects.toThrow("must be a pg.Pool");
  await expect(open({ pool, url: "postgres://h/db" })).rejects.toThrow('Remove "url"');
  await expect((await open({ pool: new pg.Pool({ binary: true }) })).sql("SELECT 1")).rejects.toThrow('"binary" on');
});
