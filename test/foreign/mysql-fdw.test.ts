import { randomBytes } from "node:crypto";
import mysql from "mysql2/promise";
import { avg, count, countDistinct, createTidemark, defineSync, max, sql } from "tidemark";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { brief, job, troubles } from "../doctor/harness.js";
import { postgres } from "../support/databases.js";
import { at, expectClean, forceAsPrinted, held, refusal, run } from "../support/world.js";

const mariadbUrl = inject("mariadbUrl");

/** A table `e` in MariaDB, shared with an empty Postgres database. Its user is new, so its statistics are its own. */
async function link(skip, rows) {
  const world = await postgres.open();
  const installed = await world.sql("SELECT name FROM pg_available_extensions WHERE name = 'mysql_fdw'");
  if (installed.length === 0) skip("apt-get install postgresql-15-mysql-fdw");
  const name = `fdw_${randomBytes(6).toString("hex")}`;
  const remote = await mysql.createConnection({ uri: mariadbUrl, multipleStatements: true });
  onTestFinished(() => remote.end());
  await remote.query(
    `CREATE DATABASE ${name}; USE ${name}; CREATE USER ${name}@'127.0.0.1' IDENTIFIED BY 'secret';
    GRANT SELECT ON ${name}.* TO ${name}@'127.0.0.1'; SET GLOBAL userstat = 1;
    CREATE TABLE e (ts DATETIME(6), k VARCHAR(9) COLLATE utf8mb4_general_ci, v BIGINT, INDEX (ts)); INSERT INTO e ${rows};
    ANALYZE TABLE e`,
  );
  await world.sql("CREATE EXTENSION mysql_fdw");
  await world.sql(
    `CREATE SERVER far FOREIGN DATA WRAPPER mysql_fdw OPTIONS (host '127.0.0.1', port '${new URL(mariadbUrl).port}')`,
  );
  await world.sql(`CREATE USER MAPPING FOR CURRENT_USER SERVER far OPTIONS (username '${name}', password 'secret')`);
  await world.sql(`CREATE FOREIGN TABLE e (ts timestamp, k text, v bigint) SERVER far OPTIONS (dbname '${name}')`);
  /** The rows that MariaDB has read from the table so far. */
  const rowsRead = async () => {
    const [[row]] = await remote.query(
      `SELECT sum(rows_read) AS n FROM information_schema.table_statistics WHERE table_schema = '${name}' AND table_name = 'e'`,
    );
    return Number(row.n);
  };
  return { world, remote, rowsRead };
}

/** MariaDB holds these three keys equal. */
const SPELLINGS = `VALUES ${["'k', 1", "'K', 2", "'k', 2", "'k ', 4", "'k', 2"].map((row) => `('2025-03-10 10:00:10', ${row})`).join(", ")}`;

/** A job of a minute's mean for each key, from the rows that `from` gives. */
function meanJob(from, options = {}) {
  return job({
    keyColumns: ["k"],
    query: (parts) => sql`SELECT ${parts.bucket("ts")} AS ts, k, avg(v) AS mean FROM ${from(parts)} GROUP BY 1, 2`,
    ...options,
  });
}

describe.skipIf(!postgres.available || !mariadbUrl)("a source behind mysql_fdw", () => {
  test("is grouped here, so keys that MariaDB holds equal stay apart and averages keep their digits", async ({
    skip,
  }) => {
    const keys = ["k", "K", "k ", "K", "k", "K"];
    const rows = keys.map((k, index) => `('2025-03-10 10:00:1${index}.123456', '${k}', ${2 ** index})`);
    const { world } = await link(skip, `VALUES ${rows.join(", ")}`);
    await world.sql("CREATE VIEW seen AS SELECT * FROM e");
    const measures = { n: count(), mean: avg("v"), kinds: countDistinct("k"), latest: max("ts") };
    const tidemark = await world.tidemark(
      job({ dimensions: ["k"], measures, levels: { all: "ever" } }),
      job({ name: "total", source: { table: "seen" }, target: "total", grain: "all", measures }),
    );
    await run(tidemark, "10:10");
    const byKey = ["K 3 14 1 10:00:15.123456", "k  1 4 1 10:00:12.123456", "k 2 8.5 1 10:00:14.123456"];
    for (const table of ["e_1m", "ever"]) expect(await world.rows(table, "k, n, mean, kinds, latest")).toEqual(byKey);
    expect(await world.rows("total", "n, mean, kinds")).toEqual(["6 10.5 3"]);
    await expectClean(tidemark);
  });

  test("refuses SQL that MariaDB would group, join, sort or compare by its own rules", async ({ skip }) => {
    const { world } = await link(skip, SPELLINGS);
    await world.sql("CREATE VIEW picked AS SELECT * FROM e WHERE k = 'k'");
    await world.table("here", { ts: "local", k: "text", v: "bigint" });
    const fenced = (rest) => meanJob(({ inSpan }) => sql`(SELECT ${rest(inSpan("ts"))} OFFSET 0) e`);
    const faults = [
      ["group", meanJob(({ inSpan }) => sql`e WHERE ${inSpan("ts")}`)],
      ["group", meanJob(({ inSpan }) => sql`e WHERE ${inSpan("ts")}`, { grain: "all" })],
      ["join", fenced((span) => sql`e.* FROM e JOIN (SELECT k FROM e) other USING (k) WHERE ${span}`)],
      ['sort by "k"', fenced((span) => sql`* FROM e WHERE ${span} ORDER BY k`)],
      ['compare "k"', fenced((span) => sql`* FROM e WHERE ${span} AND k <> 'k'`)],
      ['compute "/"', fenced((span) => sql`* FROM e WHERE ${span} AND v / 2 = 0`)],
      ['compute "log"', fenced((span) => sql`* FROM e WHERE ${span} AND log(v) > 1`)],
      ['compare "ts"', fenced((span) => sql`* FROM e WHERE ${span} AND ts::date = '2025-03-10'`)],
      ['compare "k"', job({ source: { table: "picked" } })],
      [
        'sort by "k"',
        job({ source: { table: "here", join: sql`JOIN (SELECT k FROM e) e USING (k)` }, measures: { n: count() } }),
      ],
    ] as const;
    for (const [fault, definition] of faults) {
      expect(await refusal(await world.tidemark(definition))).toMatch(new RegExp(`would ${fault}.*OFFSET 0`, "s"));
    }
    expect(await world.tables()).not.toContain("e_1m");
  });

  test("is refused too where the targets are in another database", async ({ skip }) => {
    const { world } = await link(skip, SPELLINGS);
    const source = { connection: "far" };
    const tidemark = await createTidemark({
      connections: { default: (await postgres.open()).url, far: world.url },
      jobs: [
        meanJob(({ inSpan }) => sql`e WHERE ${inSpan("ts")}`, { source }),
        job({ name: "plain", target: "plain", dimensions: ["k"], source }),
      ],
      metrics: { listen: false },
    });
    onTestFinished(() => tidemark.close());
    const { passes } = await tidemark.run({ now: at("10:10") });
    expect(passes.find((pass) => pass.job === "e")?.error).toContain("would group");
    expect(new Set(passes.filter((pass) => pass.job === "plain").map(({ outcome }) => outcome))).toEqual(
      new Set(["success"]),
    );
  });

  test("gives a query PostgreSQL's results behind OFFSET 0, or through a stage", async ({ skip }) => {
    const { world } = await link(skip, SPELLINGS);
    const tidemark = await world.tidemark(
      meanJob(({ inSpan }) => sql`(SELECT * FROM e WHERE ${inSpan("ts")} AND v > 0 OFFSET 0) e`),
      meanJob(({ stages }) => stages.fetched, {
        name: "staged",
        target: "staged",
        stages: { fetched: { query: ({ inSpan }) => sql`SELECT * FROM e WHERE ${inSpan("ts")}` } },
      }),
    );
    await run(tidemark, "10:10");
    for (const table of ["e_1m", "staged"]) {
      expect(await world.rows(table, "k, round(mean, 6)")).toEqual(["K 2", "k  4", "k 1.666667"]);
    }
  });

  test("has its filter applied here", async ({ skip }) => {
    const { world } = await link(skip, `${SPELLINGS}, ('2999-01-01', 'K', 2), ('2999-01-01', 'k', 2)`);
    await world.sql(`CREATE VIEW picked AS SELECT * FROM e WHERE k COLLATE "C" = 'k'`);
    const where = sql`k = 'k' AND v / 3 = 0`;
    const tidemark = await world.tidemark(
      job({ source: { where } }),
      job({ name: "viewed", target: "viewed", source: { table: "picked" } }),
      defineSync({ name: "copy", target: "copy", source: { table: "e", timeColumn: "ts", timeZone: "UTC", where } }),
    );
    await run(tidemark, "10:10");
    await run(tidemark, "10:11", "daily");
    for (const table of ["e_1m", "viewed"]) expect(await world.rows(table)).toEqual(["10:00 3 5"]);
    expect(await world.rows("copy", "k, v")).toEqual(["k 1", "k 2", "k 2"]);
    expect((await tidemark.status()).jobs.map(({ uncounted }) => uncounted)).toEqual([1, 1, 1]);
  });

  test("refuses a timestamptz that the job reads, and counts the right day after the remedy", async ({ skip }) => {
    const { world, remote } = await link(skip, "VALUES ('2025-03-09 23:00:00', 'k', 1)");
    await remote.query("ALTER TABLE e ADD paid TIMESTAMP NULL");
    const zoned = { grain: "1d", timeZone: "Asia/Shanghai", measures: { n: count() } };
    await world.sql("ALTER FOREIGN TABLE e ADD paid timestamptz");
    const latest = job({ ...zoned, measures: { latest: max("paid") } });
    expect(await refusal(await world.tidemark(latest))).toMatch(/"paid" of .* is a timestamptz/);
    const arriving = job({ ...zoned, track: { by: "arrival", column: "paid" } });
    expect(await refusal(await world.tidemark(arriving))).toMatch(/"paid" of .* is a timestamptz/);

    await world.sql("ALTER FOREIGN TABLE e DROP paid, ALTER ts TYPE timestamptz");
    const tidemark = await world.tidemark(job(zoned));
    const [remedy] = /ALTER FOREIGN TABLE .*?;/.exec(await refusal(tidemark)) ?? [];
    await world.sql(remedy);
    await run(tidemark, "10:10");
    // 23:00 in UTC is on March 10 in Shanghai, which starts at 16:00.
    expect(await world.rows("e_1m", "ts, n")).toEqual(["03-09 16:00 1"]);
  });

  test("mends the days of a job that has already read a timestamptz in its own zone", async ({ skip }) => {
    const { world } = await link(skip, "VALUES ('2025-03-09 23:00:00', 'k', 1)");
    await world.sql("ALTER FOREIGN TABLE e RENAME TO remote");
    await world.sql("ALTER FOREIGN TABLE remote OPTIONS (ADD table_name 'e')");
    await world.sql("CREATE TABLE e AS SELECT ts AT TIME ZONE 'Asia/Shanghai' AS ts, k, v FROM remote");
    const definition = job({ grain: "1d", timeZone: "Asia/Shanghai", source: { retention: undefined } });
    await run(await world.tidemark(definition), "10:10");
    expect(await world.rows("e_1m")).toEqual(["03-08 16:00 1 1"]);
    await world.sql("DROP TABLE e");
    await world.sql("ALTER FOREIGN TABLE remote RENAME TO e");
    const tidemark = await world.tidemark(definition);
    await tidemark.apply({ now: at("10:11") });
    // The oldest rows have moved out of their bucket, which looks like a purge.
    await forceAsPrinted(tidemark, await held(tidemark.run({ now: at("10:12") })), { now: at("10:12") });
    await run(tidemark, "10:13");
    expect(await world.rows("e_1m")).toEqual(["03-09 16:00 1 1"]);
  });

  test("has only a small part of its table read by probes, ticks and the doctor", async ({ skip }) => {
    const { world, rowsRead } = await link(
      skip,
      "SELECT TIMESTAMP '2025-03-10 10:00:00' - INTERVAL seq * 10 SECOND, 'k', 1 FROM seq_1_to_60000",
    );
    const tidemark = await world.tidemark(job({ source: { timeZone: "+08:00", retention: undefined } }));
    await run(tidemark, "02:00", "tick");
    await run(tidemark, "02:01", "tick");
    const { findings } = await tidemark.doctor();
    expect(findings).toContainEqual(expect.objectContaining({ check: "pushdown", severity: "ok" }));
    expect(await world.rows("e_1m")).toEqual([54, 55, 56, 57, 58, 59].map((minute) => `09:${minute} 6 6`));
    expect(await rowsRead()).toBeGreaterThan(0);
    expect(await rowsRead()).toBeLessThan(6000);
  });

  test("draws a warning from the doctor when a view converts its time", async ({ skip }) => {
    const { world, rowsRead } = await link(skip, "VALUES ('2025-03-10 10:00:10', 'k', 1)");
    await world.sql("CREATE VIEW zoned AS SELECT ts AT TIME ZONE 'UTC' AS ts, v FROM e");
    const tidemark = await world.tidemark(job({ source: { table: "zoned" } }));
    expect(brief(await troubles(tidemark))).toEqual(["warning pushdown"]);
    expect(await rowsRead()).toBe(0);
  });
});
