import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { approxCountDistinct, avg, count, countDistinct, last, max, min, quantile, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import logCounts from "../../jobs/log-counts.js";
import { createDatabase, postgresBin, startPostgres } from "../servers/postgres.js";
import { dorisDouble, embedded, postgres } from "../support/databases.js";
import { waitForLockedRows } from "../support/locks.js";
import { at, expectClean, succeeds, World } from "../support/world.js";
import { client, start, tick, tracked } from "./support.js";

const byMinute = (db, columns = "count(*), sum(v)") =>
  db.query(`SELECT date_trunc('minute', ts), ${columns} FROM e WHERE isfinite(ts) GROUP BY 1`);

const row = (time, v) => `INSERT INTO e (ts, v) VALUES ('${at(time)}', ${v})`;

for (const database of [postgres, embedded()]) {
  describe.skipIf(!database.available)(`on ${database.name}`, () => {
    test("rows of any age are counted once, at every level, and only apply alters the source", async () => {
      const db = await database.open();
      await db.table("e");
      await db.insert("e", "10:00:10=1", "2999-01-01 00:00=2");
      const job = tracked({ timeZone: "America/New_York", levels: { "1h": "e_1h", "1mo": "e_1mo" } });
      const tidemark = await db.tidemark(job);
      expect((await tidemark.run()).passes).toMatchObject([
        { errorCode: "BAD_JOB", error: expect.stringContaining("tidemark apply e") },
      ]);
      expect((await tidemark.plan()).jobs[0]).toMatchObject({
        notes: [expect.stringMatching(/COPY.*SELECT \*.*prepared/), expect.stringContaining("temporary files")],
        ddl: expect.arrayContaining([expect.stringContaining("ADD COLUMN")]),
      });
      expect(await db.tables()).toEqual(["e"]);
      await start(db, job);
      await db.insert("e", "10:00:20=4", "1970-01-01 00:00=8", "2999-01-01 00:00=16", [null, 32]);
      await db.sql("INSERT INTO e VALUES ('infinity', 64)");
      await tick(tidemark);
      expect(await tick(tidemark)).toMatchObject([{ rowsWritten: 0 }]);
      expect(await db.rows("e_1m")).toEqual(["10:00 2 5", "1970-01-01 00:00 1 8", "2999-01-01 00:00 2 18"]);
      expect(await db.rows("e_1mo")).toEqual(
        await db.query(
          "SELECT date_trunc('month', ts, 'America/New_York'), count(*), sum(v) FROM e WHERE isfinite(ts) GROUP BY 1",
        ),
      );
    });

    test("the anchor follows the newest merged bucket that is not in the future", async () => {
      const db = await database.open();
      await db.table("e");
      const tidemark = await start(db);
      const anchorAfter = async (...rows) => {
        await db.insert("e", ...rows);
        await tick(tidemark);
        return (await tidemark.status()).jobs[0].levels[0].anchor;
      };
      expect(await anchorAfter("10:00:10=1", "10:01:10=1")).toBe("2025-03-10T10:01:00.000Z");
      expect(await anchorAfter("09:00=1")).toBe("2025-03-10T10:01:00.000Z");
      expect(await anchorAfter("10:05=1", "2999-01-01 00:00=1")).toBe("2025-03-10T10:05:00.000Z");
    });

    test("updates, deletes and truncation are followed, with sweeps off", async () => {
      const db = await database.open();
      await db.table("e");
      await db.insert("e", "10:00=1", "10:00=2", "01-01 00:00=4", "2999-01-01 00:00=8");
      const tidemark = await start(
        db,
        tracked({ measures: { n: count(), s: sum("v"), hi: max("v") }, levels: { "1y": "e_1y" } }),
      );
      await db.insert("e", "10:00=16");
      await db.sql("UPDATE e SET ts = '2020-01-01', v = 32 WHERE v = 2");
      await db.sql("DELETE FROM e WHERE v IN (8, 16)");
      await tick(tidemark);
      expect(await db.rows("e_1m", "ts, n, s, hi")).toEqual(await byMinute(db, "count(*), sum(v), max(v)"));
      expect(await db.rows("e_1y")).toEqual(["01-01 00:00 2 5", "2020-01-01 00:00 1 32"]);
      await db.sql("TRUNCATE e");
      await db.insert("e", "10:05=64");
      // An older transaction keeps the log from being cleared, and other tests open some on the same server.
      const kept = "SELECT count(*) FROM tidemark.touched WHERE xid >= pg_snapshot_xmin(pg_current_snapshot())";
      await expect.poll(() => db.query(kept), { interval: 250, timeout: 300_000 }).toEqual(["0"]);
      await tick(tidemark);
      expect(await db.rows("e_1y")).toEqual(["01-01 00:00 1 64"]);
      await tick(tidemark);
      expect(await db.rows("tidemark.touched", "count(*)")).toEqual(["0"]);
    });

    test("measures merge to what a GROUP BY gives, and those that cannot are replaced", async () => {
      const db = await database.open();
      await db.table("e", { ts: "time", k: "text", v: "bigint", f: "double" });
      const merging = {
        n: count("v"),
        lo: min("v"),
        mean: avg("v"),
        total: sum("f"),
        newest: last("v"),
        rough: approxCountDistinct("v"),
      };
      const others = { d: countDistinct("v"), q: quantile("v", 0.5), r: sql`max(v) - min(v)` };
      const tidemark = await start(
        db,
        tracked({ dimensions: ["k"], measures: merging, source: { where: sql`k IS DISTINCT FROM 'no'` } }),
        tracked({ name: "other", target: "other", measures: others, levels: { "1d": "other_1d" } }),
      );
      for (let round = 0; round < 4; round++) {
        await db.insert(
          "e",
          ...[1, 2, 3, 4, 5, 6].map((n) => [
            `10:0${n % 2}:${50 - round * 7 - n}`,
            [null, "a", "no"][n % 3],
            n === 2 ? null : (n * round) % 5,
            n / 7,
          ]),
        );
        await tick(tidemark);
      }
      await expectClean(tidemark);
      expect(await db.rows("e_1m", "ts, k, n, mean, rough")).toEqual(
        await db.query(
          "SELECT date_trunc('minute', ts), k, count(v) AS n, avg(v), count(DISTINCT v) FROM e WHERE k IS DISTINCT FROM 'no' GROUP BY 1, 2",
        ),
      );
      expect(await db.rows("other_1d", "d, r")).toEqual(
        await db.query("SELECT count(DISTINCT v), max(v) - min(v) FROM e"),
      );
    });

    test('the grain "all" is a live count', async () => {
      const db = await database.open();
      await db.table("e");
      await db.insert("e", "10:00=1");
      const tidemark = await start(db, tracked({ grain: "all", source: { timeColumn: undefined } }));
      await db.insert("e", [null, 2], "10:00=4");
      await tick(tidemark);
      expect(await db.rows("e_1m", "n, s")).toEqual(["3 7"]);
      await db.sql("DELETE FROM e WHERE ts IS NULL");
      await tick(tidemark);
      expect(await db.rows("e_1m", "n, s")).toEqual(["2 5"]);
    });
  });
}

describe.skipIf(!postgres.available)("with other clients", () => {
  async function open(...jobs) {
    const db = await postgres.open();
    await db.table("e");
    return { db, tidemark: await start(db, ...jobs) };
  }

  test("an open transaction is neither waited for nor missed", async () => {
    const { db, tidemark } = await open();
    const slow = await client(db, "BEGIN", row("10:00:05", 1));
    await client(db, row("10:00:10", 2), "BEGIN", row("10:00:15", 4), "ROLLBACK");
    await tick(tidemark);
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(["10:00 1 2"]);
    await slow.query("COMMIT");
    await client(db, "BEGIN", "SAVEPOINT a", row("10:00:50", 8), "RELEASE a", "COMMIT");
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(["10:00 3 11"]);
    expect(await tick(tidemark)).toMatchObject([{ rowsWritten: 0 }]);
  });

  test("runners that tick together read the cursor only once they hold the lock", async () => {
    const { db } = await open();
    await db.sql(
      `ALTER DATABASE ${new URL(db.url).pathname.slice(1)} SET default_transaction_isolation = 'repeatable read'`,
    );
    const runners = await Promise.all([1, 2, 3].map(() => db.tidemark(tracked())));
    for (let round = 1; round <= 5; round++) {
      await db.insert("e", "10:00:10=1", "10:00:20=2");
      await Promise.all(runners.map(tick));
      expect(await db.rows("e_1m")).toEqual([`10:00 ${2 * round} ${3 * round}`]);
    }
  });

  test("a replace reads only the rows that the cursor sees, and so does verify", async () => {
    const { db, tidemark } = await open();
    await db.insert("e", "10:00=1");
    await tick(tidemark);
    await db.insert("e", "10:00=2");
    await succeeds(tidemark.rerun("e", { from: at("10:00"), to: at("10:01") }));
    await expectClean(tidemark);
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(["10:00 2 3"]);
  });

  test("an update that commits while a tick replaces its bucket stays in the log for the next", async () => {
    const { db, tidemark } = await open();
    await db.insert("e", "10:00=1", "10:00=2");
    await tick(tidemark);
    const slow = await client(db, "BEGIN", "UPDATE e SET v = 20 WHERE v = 2");
    await db.sql("UPDATE e SET v = 10 WHERE v = 1");
    // The replace has read the source by the time it waits for this row.
    await waitForLockedRows(db, "e_1m");
    const blocker = await client(db, "BEGIN", "SELECT FROM e_1m FOR UPDATE");
    const ticking = tick(tidemark);
    await expect
      .poll(
        () =>
          db.query(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
          ),
        { timeout: 60_000 },
      )
      .toEqual(["1"]);
    await slow.query("COMMIT");
    await blocker.query("COMMIT");
    await ticking;
    expect(await db.rows("e_1m")).toEqual(["10:00 2 12"]);
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(["10:00 2 30"]);
  });

  test("a job added later shares the column and triggers, and misses no change that was under way", async () => {
    const { db } = await open();
    await db.insert("e", "10:00=1", "10:01=2");
    const slow = await client(db, "BEGIN", "UPDATE e SET v = 10 WHERE v = 1", row("10:02", 4));
    const tidemark = await db.tidemark(tracked(), tracked({ name: "late", target: "late" }));
    expect((await tidemark.plan({ jobs: ["late"] })).jobs[0].ddl.join()).not.toMatch(
      /ALTER TABLE "public"\."e"|TRIGGER|INDEX/,
    );
    await succeeds(tidemark.run());
    await slow.query("COMMIT");
    for (const job of ["e", "e", "late"]) await succeeds(tidemark.run({ jobs: [job], kind: "tick" }));
    expect(await db.rows("late")).toEqual(await byMinute(db));
    expect(await db.rows("e_1m")).toEqual(await byMinute(db));
  });

  test("apply lets writers through while it waits for a long transaction, and rewrites nothing", async () => {
    const db = await postgres.open();
    await db.table("e");
    const file = await db.query("SELECT pg_relation_filenode('e')");
    const slow = await client(db, "BEGIN", row("10:00", 1));
    const starting = start(db);
    await expect
      .poll(() => db.query("SELECT count(*) FROM pg_locks WHERE relation = 'e'::regclass AND NOT granted"), {
        timeout: 60_000,
        interval: 10,
      })
      .toEqual(["1"]);
    await db.insert("e", "10:00=2");
    await slow.query("COMMIT");
    await starting;
    expect(await db.rows("e_1m")).toEqual(["10:00 2 3"]);
    expect(await db.query("SELECT pg_relation_filenode('e')")).toEqual(file);
  });

  test("triggers work on every partition, for a writer with no rights in the tidemark schema", async () => {
    const db = await postgres.open();
    const writer = `writer_${process.pid}_${Date.now()}`;
    await client(
      db,
      "CREATE TABLE e (ts timestamptz, v bigint) PARTITION BY RANGE (ts)",
      "CREATE TABLE e_old PARTITION OF e FOR VALUES FROM (MINVALUE) TO ('2025-03-01')",
      "CREATE TABLE e_2025 PARTITION OF e FOR VALUES FROM ('2025-03-01') TO ('2026-01-01') PARTITION BY HASH (v)",
      "CREATE TABLE e_leaf PARTITION OF e_2025 FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
      ...[row("01-01", 1), row("10:00", 2), row("10:01", 4), row("10:02", 8)],
      `CREATE ROLE ${writer}; GRANT ALL ON ALL TABLES IN SCHEMA public TO ${writer}`,
    );
    const tidemark = await start(db);
    await client(
      db,
      `SET ROLE ${writer}`,
      "TRUNCATE e_old",
      "DELETE FROM e_leaf WHERE v = 2",
      "UPDATE e SET ts = '2024-01-01' WHERE v = 4",
      "INSERT INTO e_leaf VALUES ('2025-05-01', 16)",
    );
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(await byMinute(db));

    await db.sql("CREATE TABLE e_new PARTITION OF e DEFAULT");
    const finding = async () => (await tidemark.doctor()).findings.find(({ check }) => check === "tracking");
    expect(await finding()).toMatchObject({
      severity: "warning",
      message: expect.stringContaining("public.e_new (triggers)"),
    });
    await tidemark.apply();
    expect(await finding()).toMatchObject({ severity: "ok" });
  });

  test("a trigger never fails a writer, even when the time column is renamed", async () => {
    const { db, tidemark } = await open();
    await db.insert("e", "10:00=1");
    await tick(tidemark);
    await client(db, "ALTER TABLE e RENAME ts TO other", "UPDATE e SET v = 2", "ALTER TABLE e RENAME other TO ts");
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(["10:00 1 2"]);
  });

  test("a purge keeps history, to which neither a late row nor a new measure is added", async () => {
    const levels = { "1mo": "e_1mo" };
    const { db, tidemark: first } = await open(tracked({ levels }));
    await db.insert("e", "03-01 08:00=1", "03-01 08:00=2", "03-05 08:00=4", "10:00=8");
    await tick(first);
    const job = tracked({ source: { retention: at("03-02") }, levels });
    const tidemark = await db.tidemark(job);
    await db.sql("DELETE FROM e WHERE ts < '2025-03-02'");
    await db.insert("e", "03-01 08:00=16");
    expect(await tick(tidemark)).toMatchObject([{ spared: [{ from: at("03-01 08:00") }] }]);
    expect(await db.rows("e_1m")).toEqual(["03-01 08:00 2 3", "03-05 08:00 1 4", "10:00 1 8"]);

    const wider = await start(db, tracked({ ...job.options, measures: { n: count(), s: sum("v"), c: count("v") } }));
    await db.insert("e", "03-01 08:00=32", "10:00=64");
    await tick(wider);
    expect(await db.rows("e_1m", "ts, n, c")).toEqual(["03-01 08:00 2 NULL", "03-05 08:00 1 1", "10:00 2 2"]);
    expect(await db.rows("e_1mo", "n, c")).toEqual(["5 NULL"]);
  });

  test("an adopted target is always rebuilt, and an existing column of ids is used as it is", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "bigint", v: "bigint" });
    await db.sql("ALTER TABLE e ADD tx bigint NOT NULL DEFAULT txid_current()");
    await db.table("e_1m", { ts: "time", n: "int", s: "bigint" }, "ts");
    const ten = Date.parse(at("10:00"));
    await db.insert("e", [ten, 1]);
    await db.insert("e_1m", ["10:00", 9, 9]);
    const job = tracked({ source: { timeUnit: "ms" }, track: { by: "XID", column: "TX" } });
    await expect((await db.tidemark(job)).apply({ trustHistory: true })).rejects.toThrow(
      /--trust-history does not go with/,
    );
    const [{ savedIn }] = (await (await db.tidemark(job)).apply({ adopt: true })).jobs[0].adoptions;
    expect(await db.rows(savedIn)).toEqual(["10:00 9 9"]);
    const tidemark = await start(db, job);
    await db.insert("e", [ten + 1, 2], [ten + 60_000, 4]);
    await tick(tidemark);
    await db.sql("UPDATE e SET v = 8 WHERE v = 4");
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(["10:00 2 3", "10:01 1 8"]);
    expect(Object.keys((await db.sql("SELECT * FROM e"))[0])).toEqual(["ts", "v", "tx"]);
  });

  test("a backlog is taken in batches, and one transaction too big to merge is replaced in chunks", async () => {
    const job = tracked({ timeout: "1s", source: { where: sql`v < 100 OR pg_sleep(0.15) IS NOT NULL` } });
    const { db, tidemark } = await open(job);
    const writer = await client(db);
    await writer.query(
      "INSERT INTO e SELECT '2025-03-10'::timestamptz + n * interval '1 day', 100 FROM generate_series(1, 8) n",
    );
    for (let n = 0; n < 3; n++)
      await writer.query("INSERT INTO e SELECT '2025-03-10 10:00Z', 1 FROM generate_series(1, 700)");
    let turns = 0;
    tidemark.events.on("advance", () => turns++);
    await tick(tidemark);
    expect(turns).toBeGreaterThan(2);
    expect(await db.rows("e_1m")).toEqual(await byMinute(db));
  });

  test("a dump and restore stops the jobs, and apply rebuilds them", async () => {
    const jobs = [tracked(), tracked({ name: "second", target: "second" })];
    const { db, tidemark } = await open(...jobs);
    // So that the ids in the dump lie ahead of the new server's.
    await db.sql("DO $$ BEGIN FOR n IN 1..3000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$");
    await db.insert("e", "10:00=1");
    await tick(tidemark);
    await db.insert("e", "10:00=2");
    const other = await startPostgres();
    onTestFinished(() => other.stop());
    const dump = execFileSync(postgresBin("pg_dump"), [db.url]);
    for (const url of [await createDatabase(other.url), await createDatabase(db.url)]) {
      execFileSync(postgresBin("psql"), ["-q", "-v", "ON_ERROR_STOP=1", url], { input: dump });
      const restored = await World.open("postgres", { url });
      await restored.sql(row("10:00", 4));
      const { passes } = await (await restored.tidemark(...jobs)).run({ kind: "tick" });
      expect(passes).toMatchObject(
        jobs.map(() => ({ errorCode: "BAD_JOB", error: expect.stringMatching(/dump and restore.*tidemark apply/) })),
      );
      expect(await restored.rows("e_1m")).toEqual(["10:00 1 1"]);
      const rebuilt = await start(restored, ...jobs);
      await restored.sql(row("10:00", 8));
      await tick(rebuilt);
      for (const table of ["e_1m", "second"]) expect(await restored.rows(table)).toEqual(["10:00 4 15"]);
    }
  });

  test("the steps in the manual remove tracking, and leave the job right", async () => {
    const { db } = await open();
    await db.insert("e", "10:00=1");
    const tidemark = await start(db, tracked({ track: undefined }));
    const [, steps] = /```sql\n(.*?)```/s.exec(
      readFileSync(new URL("../../docs/tracking.md", import.meta.url), "utf8"),
    );
    await client(db, steps.replaceAll("events", "e"), "UPDATE e SET v = 2");
    expect(await db.query("SELECT count(*) FROM pg_trigger UNION ALL SELECT count(*) FROM tidemark.cursors")).toEqual([
      "0",
      "0",
    ]);
    expect(await db.rows("e", "*")).toEqual(["10:00 2"]);
    await succeeds(tidemark.rerun("e", { from: at("10:00"), to: at("10:01") }));
    expect(await db.rows("e_1m")).toEqual(["10:00 1 2"]);
  });

  test("the log example counts by two sets of dimensions, per day, week, month and year", async () => {
    const db = await postgres.open();
    await db.table("app_log", { logged_at: "time", service: "text", severity: "text", host: "text" });
    await db.insert("app_log", ["2024-12-31 10:00", "api", "error", "a"]);
    const tidemark = await start(db, ...logCounts);
    await db.insert("app_log", ["01-01 10:00", "api", "error", "b"], ["01-02 10:00", "web", null, "b"]);
    await tick(tidemark);
    expect(await db.rows("log_by_service_1w", "*")).toEqual([
      "2024-12-30 00:00 api error 2",
      "2024-12-30 00:00 web NULL 1",
    ]);
    expect(await db.rows("log_by_host_1y", "*")).toEqual(["01-01 00:00 b 2", "2024-01-01 00:00 a 1"]);
  });

  test("views, foreign tables, queries, joins and other connections are refused, with the reason", async () => {
    const db = await postgres.open();
    await db.table("e");
    await client(
      db,
      "CREATE VIEW v AS TABLE e",
      "CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw",
      "CREATE FOREIGN TABLE f (ts timestamptz, v bigint) SERVER files OPTIONS (filename '/dev/null')",
    );
    const tidemark = await db.tidemark(
      ...["v", "f"].map((table) => tracked({ name: table, target: `${table}_1m`, source: { table } })),
    );
    expect((await tidemark.apply()).errors.map(({ error }) => error)).toEqual([
      expect.stringMatching(/by xid, because its source is a view/),
      expect.stringMatching(/is a foreign table/),
    ]);
    await expect(db.tidemark(tracked({ source: { join: sql`JOIN v USING (ts)` } }))).rejects.toThrow(
      /by xid, because a change in a joined table/,
    );
    await expect(
      db.tidemark(tracked({ query: ({ inSpan }) => sql`SELECT ts FROM e WHERE ${inSpan("ts")}` })),
    ).rejects.toThrow(/by xid, because .* query/);
    await expect(db.tidemark(tracked({ target: { table: "t", connection: "other" } }))).rejects.toThrow(
      /by xid, because .* one connection/,
    );
  });
});

test.skipIf(!dorisDouble.available)("Doris is refused, with the reason", async () => {
  const db = await dorisDouble.open();
  await db.table("e");
  expect((await (await db.tidemark(tracked())).apply()).errors).toMatchObject([
    { errorCode: "BAD_JOB", error: expect.stringContaining("only Postgres") },
  ]);
});
