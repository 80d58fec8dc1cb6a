import { randomBytes } from "node:crypto";
import { bloom, count, countBy, countDistinct, createTidemark, defineSync, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { importedDefinitions } from "../import/harness.js";
import { probes } from "../measures/probes.js";
import type { Database } from "../support/databases.js";
import { applyAndRun, at, expectClean, rollup, run } from "../support/world.js";

const ONE_REPLICA = 'PROPERTIES ("replication_num" = "1")';

/** A query of the numbers `i` from 0 up to `size`, which is a multiple of 100. */
async function numbers(world, size) {
  await world.table("numbers", { n: "int" });
  await world.insert("numbers", ...Array.from({ length: Math.max(size / 100, 100) }, (_, n) => [n]));
  return `(SELECT a.n * 100 + b.n AS i FROM numbers a CROSS JOIN numbers b WHERE a.n < ${size / 100} AND b.n < 100) s`;
}

async function openWith(connection, ...jobs) {
  const tidemark = await createTidemark({ connections: { default: connection }, jobs, metrics: { listen: false } });
  onTestFinished(() => tidemark.close());
  return tidemark;
}

async function errorsOf(tidemark) {
  return (await tidemark.doctor()).findings.filter(({ severity }) => severity === "error");
}

/** What only Doris can get wrong. Each ran into a fault of a real server, which the double imitates. */
export function dorisOnly(database: Database, { isReal = false } = {}) {
  describe.skipIf(!database.available)(`${database.name}, in particular`, { timeout: 300_000 }, () => {
    test("an imported bitmap_union keeps its members, and is refused where it would have to be NULL", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "09:00=1", "09:10=1", "09:20=7", "09:59=3");
      const select =
        "SELECT date_trunc(ts, 'hour') AS b, bitmap_union(to_bitmap(v)) AS ids, count(*) AS n FROM e GROUP BY 1";
      const view = (name, text) => `CREATE MATERIALIZED VIEW ${name} REFRESH AUTO ON COMMIT AS ${text};`;
      // The first becomes a measure, and the second a whole query.
      const jobs = await importedDefinitions(view("m", select) + view("q", `${select} HAVING count(*) > 1`));
      const tidemark = await world.tidemark(...jobs);
      await run(tidemark, "10:00");
      await world.insert("e", "09:58=9");
      await run(tidemark, "11:30", "tick");
      for (const job of ["m", "q"]) {
        const members = "bitmap_count(ids), bitmap_count(bitmap_xor(ids, to_bitmap(9))), n";
        expect(await world.rows(`${job}_rollup`, members)).toEqual(["4 3 5"]);
        const asked = { from: at("09:00"), to: at("10:00"), step: "1h", live: false };
        expect((await tidemark.query(job, asked)).measures).toEqual(["n"]);
      }
      await expectClean(tidemark, { now: at("11:30") });

      const measures = { n: count(), ids: sql`bitmap_union(to_bitmap(v))` };
      await run(await world.tidemark(rollup({ measures: { n: count() } })), "10:00");
      for (const [job, fault] of [
        [rollup({ measures }), /BITMAP, which cannot be added/],
        [rollup({ name: "two", target: "two_1m", measures, levels: { "1h": "two_1h" } }), /needs a job with one level/],
      ]) {
        expect((await (await world.tidemark(job)).apply({ now: at("10:02") })).errors?.[0].error).toMatch(fault);
      }
    });

    test("a query's text and LARGEINT keep their types beside a bitmap", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "09:00=1", "09:00=7");
      const query = ({ bucket, inSpan }) => sql`
        SELECT ${bucket("ts")} AS ts, max(CAST(v AS STRING)) AS label, bitmap_union(to_bitmap(v)) AS ids,
          max(CAST(v AS LARGEINT)) AS big
        FROM e WHERE ${inSpan("ts")} GROUP BY 1`;
      const tidemark = await world.tidemark(rollup({ query, keyColumns: [] }));
      const [{ ddl }] = (await tidemark.plan()).jobs;
      expect(ddl.join()).toMatch(/`label` STRING.*`ids` BITMAP.*`big` LARGEINT/s);
    });

    test("a tick writes to an old and a new partition at once", async () => {
      const world = await database.open();
      await world.table("e", { ts: "time", k: "int", v: "bigint" });
      await world.insert("e", ["11-30 23:58:10", 0, 1]);
      const tidemark = await world.tidemark(rollup({ dimensions: ["k"], lookback: "10m" }));
      await run(tidemark, "11-30 23:59");
      const time = "seconds_add(CAST('2025-11-30 23:55:00' AS DATETIME), CAST(i AS INT))";
      await world.sql(`INSERT INTO e SELECT i + 10, ${time}, i % 20, i FROM ${await numbers(world, 600)}`);
      await run(tidemark, "12-01 00:05:01", "tick");
      expect(await world.rows("e_1m", "ts, k, n, s")).toEqual(
        await world.query(`SELECT ${world.trunc("minute")} AS t, k, count(*) AS n, sum(v) AS s FROM e GROUP BY 1, 2`),
      );
    });

    test("countDistinct is exact in very many groups", async () => {
      const world = await database.open();
      const [size, groups] = isReal ? [134_400, 130_000] : [6000, 50];
      await world.table("e", { ts: "time", k: "int", v: "bigint" });
      const rows = `SELECT i, '2025-03-10 10:00:10' AS ts, i % ${groups} AS k, i AS v FROM ${await numbers(world, size)}`;
      await world.sql(`INSERT INTO e ${rows}`);
      const measures = { users: countDistinct("v") };
      const [levels, rollingViews] = [{ "1h": "e_1h" }, { "2h": "e_2h" }];
      const tidemark = await world.tidemark(rollup({ dimensions: ["k"], measures, levels, rollingViews }));
      await run(tidemark, "11:01");
      for (const table of ["e_1m", "e_1h", "e_2h"]) {
        expect(await world.rows(table, "count(*), sum(users)")).toEqual([`${groups} ${size}`]);
      }
      await expectClean(tidemark);
    });

    test("a job's hint cannot undo a variable that keeps results right", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "10:00:10=1");
      const filtered = (where) => world.tidemark(rollup({ source: { where }, measures: { n: count() } }));
      const refused = await (
        await filtered(sql`v IN (SELECT /*+ SET_VAR(Disable_Streaming_Preaggregations=false) */ 1)`)
      ).run();
      expect(JSON.stringify(refused)).toMatch(/hint sets Disable_Streaming_Preaggregations/);
      await run(await filtered(sql`v IN (SELECT /*+ SET_VAR(exec_mem_limit=4000000000) */ 1)`), "10:01");
      expect(await world.rows("e_1m", "ts, n")).toEqual(["10:00 1"]);
    });

    test("a sync without a key removes rows from a target that is partitioned by another column", async () => {
      const world = await database.open();
      await world.table("e", { ts: "time", due: "time", v: "bigint" });
      await world.insert("e", ["10:00:10", "04-01", 1], ["10:00:20", "05-01", 2]);
      await world.sql(
        "CREATE TABLE copied (due DATETIME(6) NOT NULL, ts DATETIME(6) NULL, v BIGINT NULL) DUPLICATE KEY (due) " +
          `AUTO PARTITION BY RANGE (date_trunc(due, 'month')) () DISTRIBUTED BY HASH (due) BUCKETS 1 ${ONE_REPLICA}`,
      );
      const source = { table: "e", timeColumn: "ts", timeZone: "UTC", retention: "forever" };
      const tidemark = await world.tidemark(
        defineSync({ name: "copy", source, target: "copied", columns: ["ts", "due", "v"] }),
      );
      await run(tidemark, "10:01");
      await world.sql("DELETE FROM e WHERE v = 1");
      await run(tidemark, "10:02", "tick");
      expect(await world.rows("copied", "ts, v")).toEqual(["10:00:20 2"]);
    });

    test("a user with only a URL gets from the doctor's grants to a clean verify", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "10:00:10=1", "10:01:10=2");
      const [username, password] = [`tidemark_test_${randomBytes(6).toString("hex")}`, randomBytes(12).toString("hex")];
      const url = Object.assign(new URL(world.url), { username, password });
      await world.sql(`CREATE USER '${username}' IDENTIFIED BY '${password}'`);
      onTestFinished(() => world.sql(`DROP USER '${username}'`));
      await world.sql(`GRANT SELECT_PRIV ON ${url.pathname.slice(1)}.e TO '${username}'`);
      // A server may be shared, so a test keeps its progress apart.
      const connection = { url: url.href, stateDatabase: world.connection.stateDatabase };
      const job = rollup({
        source: { retention: "forever" },
        levels: { "1h": "e_1h" },
        rollingViews: { "2h": "e_2h" },
      });
      const tidemark = await openWith(connection, job);

      const lacking = await errorsOf(tidemark);
      expect(lacking.map(({ check }) => check)).toEqual(["grants", "grants"]);
      for (const { remedy } of lacking) {
        for (const statement of remedy.replace("Run: ", "").match(/[^;]+/g)) await world.sql(statement);
      }
      expect(await errorsOf(tidemark)).toEqual([]);
      await run(tidemark, "11:01");
      await expectClean(tidemark);
      expect(await world.rows("e_2h")).toEqual(["10:00 2 3"]);
    });

    test("a query needs only SELECT, and a live view only SELECT on itself", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "08:00=1", "09:59=2");
      const job = rollup({ levels: { "1h": "e_1h" }, liveView: "e_live" });
      await run(await world.tidemark(job), "10:00");
      await world.insert("e", "10:01=4");
      const [user, name] = [`tidemark_test_${randomBytes(6).toString("hex")}`, new URL(world.url).pathname.slice(1)];
      await world.sql(`CREATE USER '${user}' IDENTIFIED BY '${user}'`);
      onTestFinished(() => world.sql(`DROP USER '${user}'`));
      const url = Object.assign(new URL(world.url), { username: user, password: user }).href;
      const reader = await openWith({ ...world.connection, url }, job);
      const grant = (on) => world.sql(`GRANT SELECT_PRIV ON ${on} TO '${user}'`);
      // Only a real server shows whose rights a view runs with.
      if (isReal) {
        await grant(`${name}.e_live`);
        expect((await reader.sql("SELECT sum(s) AS s FROM e_live")).rows).toEqual([{ s: "7" }]);
      }
      // A grant on the whole state database would show the rows in scratch tables.
      for (const each of [`${name}.*`, `${world.connection.stateDatabase ?? "tidemark"}.jobs`]) await grant(each);
      expect((await reader.query("e", { step: "all" })).rows).toEqual([{ n: 3, s: 7 }]);
    });

    test("a sum in a sql measure does not wrap around, and a nested countBy is not cut", async () => {
      const world = await database.open();
      const size = isReal ? 10_100 : 100;
      await world.table("e");
      await world.sql(
        `INSERT INTO e SELECT i, '2025-03-10 10:00:10' AS ts, i AS v FROM ${await numbers(world, 10_100)} WHERE i < ${size}`,
      );
      await world.sql(
        "INSERT INTO e VALUES (-1, '2025-03-10 10:01:00', 9000000000000000000), (-2, '2025-03-10 10:01:00', 9000000000000000000)",
      );
      const measures = { mean: sql`SUM (v) / count(*) + length('sum(')`, counts: sql`concat(${countBy("v")}, '')` };
      await run(await world.tidemark(rollup({ measures })), "10:10");
      const [many, large] = await world.sql("SELECT mean, counts FROM e_1m ORDER BY ts");
      expect([Object.keys(JSON.parse(many.counts)).length, Number(large.mean)]).toEqual([size, 9e18]);
      const total = await world.tidemark(rollup({ name: "total", target: "total", measures: { s: sql`sum(v)` } }));
      const { passes } = await total.run({ now: at("10:10") });
      expect(passes.map(({ error }) => error)).toContainEqual(expect.stringContaining('does not fit the column "s"'));
    });

    test("a bloom filter answers NULL in a bucket from before it was added", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "03-01 10:00=1", "10:00=1", ["10:01", null]);
      const source = { retention: at("03-05") };
      await run(await world.tidemark(rollup({ source })), "10:02");
      await applyAndRun(await world.tidemark(rollup({ source, measures: { n: count(), seen: bloom("v") } })));
      const { seen } = await probes(world);
      expect(await world.rows("e_1m", `ts, ${seen("'1'")}`)).toEqual(["03-01 10:00 NULL", "10:00 1", "10:01 0"]);
    });

    test("an async materialized view is a source", async () => {
      const world = await database.open();
      await world.table("raw");
      await world.insert("raw", "10:00:10=1", "10:00:20=2");
      await world.sql(
        "CREATE MATERIALIZED VIEW e BUILD IMMEDIATE REFRESH COMPLETE ON MANUAL DISTRIBUTED BY RANDOM BUCKETS 1 " +
          `${ONE_REPLICA} AS SELECT ts, v FROM raw`,
      );
      await expect.poll(() => world.rows("e", "count(*)"), { timeout: 120_000, interval: 500 }).toEqual(["2"]);
      const tidemark = await world.tidemark(rollup());
      expect(await errorsOf(tidemark)).toEqual([]);
      await run(tidemark, "10:01");
      expect(await world.rows("e_1m")).toEqual(["10:00 2 3"]);
    });

    test("names may have any letters, or spaces", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "10:00:10=4");
      const tidemark = await world.tidemark(
        rollup({ name: "letters", target: "größen", measures: { größe: sum("v") } }),
        rollup({ name: "spaces", measures: { "order count": count() } }),
      );
      await run(tidemark, "10:01");
      expect(await world.rows("`größen`", "`größe`")).toEqual(["4"]);
      expect(await world.rows("e_1m", "`order count`")).toEqual(["1"]);
    });

    test("a name that Doris would not create is refused before anything is written", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "10:00:10=4");
      const before = await world.tables();
      for (const [options, fault] of [
        [{ measures: { "p(95)": count() } }, 'column name "p(95)"'],
        [{ measures: { mv_total: count() } }, 'does not start with "mv_"'],
        [{ measures: { größe: count(), "a b": count() } }, '"a b" in "e_1m" beside a name that is not ASCII'],
        [{ target: "1m_counts" }, 'table name "1m_counts"'],
        [{ rollingViews: { "5m": "5m_counts" } }, 'table name "5m_counts"'],
      ] as const) {
        const tidemark = await world.tidemark(rollup(options));
        expect((await errorsOf(tidemark)).map(({ message, remedy }) => `${message} ${remedy}`).join()).toContain(fault);
        expect(JSON.stringify(await tidemark.run({ now: at("10:01") }))).toContain("Doris does not allow");
      }
      expect(await world.tables()).toEqual(before);
    });

    test("an IP address is grouped and counted as text", async () => {
      const world = await database.open();
      await world.table("e", { ts: "time", ip: "IPV4", peer: "IPV4" });
      const rows = [
        ["10.0.0.9", "1.1.1.1"],
        ["10.0.0.9", "1.1.1.2"],
        [null, "1.1.1.1"],
      ];
      await world.insert("e", ...rows.map((row) => ["10:00:10", ...row]));
      const tidemark = await world.tidemark(
        rollup({ source: { retention: "forever" }, dimensions: ["ip"], measures: { peers: countDistinct("peer") } }),
      );
      await run(tidemark, "11:01");
      expect(await world.rows("e_1m", "ip, peers")).toEqual(["10.0.0.9 2", "NULL 1"]);
      await expectClean(tidemark);
    });

    test("a rolling view joins on equal times, also across a clock change", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "03-28 12:00=1", "03-29 12:00=2", "03-30 12:00=4", "03-31 12:00=8", "04-02 12:00=16");
      const job = rollup({ grain: "1d", timeZone: "Europe/Berlin", rollingViews: { "3d": "e_3d" } });
      await run(await world.tidemark(job), "04-04");
      expect(await world.rows("e_3d", "ts, s")).toEqual([
        "03-27 23:00 1",
        "03-28 23:00 3",
        "03-29 23:00 7",
        "03-30 22:00 14",
        "04-01 22:00 24",
      ]);
      const plan = (await world.query("EXPLAIN SELECT * FROM e_3d WHERE ts >= '2025-04-01'")).join("\n");
      expect(plan).not.toMatch(/NESTED LOOP/);
      // The scans of times take the filter itself, and that of rows the times that passed it.
      if (isReal) expect(plan).toMatch(/runtime filters: RF\d+\[\w+\] -> ts\b/);
    });

    test("naming the internal catalog is no change to a job", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "10:00:10=1");
      const table = `${new URL(world.url).pathname.slice(1)}.e`;
      await run(await world.tidemark(rollup({ source: { table } })), "10:01");
      await world.insert("e", "10:01:10=2");
      await run(await world.tidemark(rollup({ source: { table: `Internal.${table}` } })), "10:02", "tick");
      expect(await world.rows("e_1m")).toEqual(["10:00 1 1", "10:01 1 2"]);
      const [unknown] = await errorsOf(await world.tidemark(rollup({ source: { table: `internl.${table}` } })));
      expect(unknown).toMatchObject({ message: expect.stringContaining('no catalog "internl"') });
    });

    test("a connection's variables and workload group are set in its sessions", async () => {
      const { connection } = await database.open();
      const options = { sessionVariables: { " Exec_Mem_Limit": 3_000_000_000 }, workloadGroup: "normal" };
      const tidemark = await openWith({ ...connection, ...options });
      const { rows } = await tidemark.sql("SELECT @@exec_mem_limit AS memory, @@workload_group AS group_name");
      expect(rows).toEqual([{ memory: "3000000000", group_name: "normal" }]);
      for (const [refused, fault] of [
        [{ sessionVariables: { no_such_variable: 1 } }, '"sessionVariables.no_such_variable" was refused'],
        [{ sessionVariables: { ENABLE_STRICT_CONSISTENCY_DML: true } }, "sets enable_strict_consistency_dml"],
        [{ sessionVariables: { enable_nereids_planner: false } }, "sets enable_nereids_planner"],
        [{ sessionVariables: { sql_select_limit: 10 } }, "sets sql_select_limit"],
        [{ computeGroup: "etl" }, '"computeGroup"'],
      ] as const) {
        await expect((await openWith({ ...connection, ...refused })).sql("SELECT 1 AS one")).rejects.toThrow(fault);
      }
    });
  });
}
