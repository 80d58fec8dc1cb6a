import { count, sql, sum } from "tidemark";
import { expect, test } from "vitest";
import { at, expectClean, rollup, run, succeeds } from "../support/world.js";

export function buckets(database) {
  test("a row exactly on an edge belongs to the bucket that starts there", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert(
      "e",
      "03-09 23:59:59.999999=1",
      "00:00=2",
      "00:00:59.999999=4",
      "00:01=8",
      "23:59:59.999999=16",
      "03-11 00:00=32",
    );
    const tidemark = await db.tidemark(rollup({ levels: { "1d": "e_1d" } }));
    const redo = (from, to) => succeeds(tidemark.rerun("e", { from: at(from), to: at(to), now: at("03-12") }));
    for (const [from, to] of [
      ["00:00", "00:01"],
      ["00:01", "00:02"],
      ["00:02", "23:59"],
      ["23:59", "03-11"],
    ])
      await redo(from, to);
    expect(await db.rows("e_1m")).toEqual(["00:00 2 6", "00:01 1 8", "23:59 1 16"]);
    expect(await db.rows("e_1d")).toEqual(["00:00 4 30"]);
    await redo("03-09", "03-10");
    await redo("03-11", "03-12");
    expect(await db.rows("e_1d")).toEqual(["00:00 4 30", "03-09 00:00 1 1", "03-11 00:00 1 32"]);
  });

  test("the hour that repeats when clocks go back is two buckets, in a day of 25 hours", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert(
      "e",
      ...["03 03:59=1", "03 04:00=2", "03 05:30=4", "03 06:30=8", "04 04:59=16", "04 05:00=32"].map(
        (row) => `2024-11-${row}`,
      ),
    );
    const levels = { "1h": "e_1h", "1d": { table: "e_1d", timeAs: "date" } };
    const direct = (grain) => rollup({ name: grain, grain, target: `direct_${grain}`, timeZone: "America/New_York" });
    const tidemark = await db.tidemark(rollup({ timeZone: "America/New_York", levels }), direct("1h"), direct("1d"));
    await run(tidemark, "2024-11-06");
    expect(await db.rows("e_1m")).toEqual(expect.arrayContaining(["2024-11-03 05:30 1 4", "2024-11-03 06:30 1 8"]));
    const hours = [
      "03 03:00 1 1",
      "03 04:00 1 2",
      "03 05:00 1 4",
      "03 06:00 1 8",
      "04 04:00 1 16",
      "04 05:00 1 32",
    ].map((row) => `2024-11-${row}`);
    expect(await db.rows("e_1h")).toEqual(hours);
    expect(await db.rows("direct_1h")).toEqual(hours);
    expect(await db.rows("e_1d")).toEqual(["2024-11-02 00:00 1 1", "2024-11-03 00:00 4 30", "2024-11-04 00:00 1 32"]);
    expect(await db.rows("direct_1d")).toEqual([
      "2024-11-02 04:00 1 1",
      "2024-11-03 04:00 4 30",
      "2024-11-04 05:00 1 32",
    ]);
    await expectClean(tidemark);
  });

  test.each([
    [
      "hours in a zone 30 minutes off",
      "Asia/Kolkata",
      "1h",
      ["10:29:59=1", "10:30=2", "11:29=4"],
      ["09:30 1 1", "10:30 2 6"],
    ],
    [
      "hours in a zone 45 minutes off",
      "Asia/Kathmandu",
      "6h",
      ["00:14=1", "00:15=2"],
      ["00:15 1 2", "03-09 18:15 1 1"],
    ],
    [
      "a day whose midnight comes twice",
      "America/Havana",
      "1d",
      ["2024-11-03 04:30=1", "2024-11-03 05:30=2"],
      ["2024-11-03 04:00 2 3"],
    ],
    [
      "a day with no midnight",
      "America/Havana",
      "1d",
      ["03-09 04:59=1", "03-09 05:00=2", "03:59=4"],
      ["03-08 05:00 1 1", "03-09 05:00 2 6"],
    ],
    ["seconds", "UTC", "15s", ["10:00:14.999999=1", "10:00:15=2"], ["10:00 1 1", "10:00:15 1 2"]],
    [
      "years",
      "Pacific/Auckland",
      "1y",
      ["2024-12-31 10:59=1", "2024-12-31 11:00=2"],
      ["2023-12-31 11:00 1 1", "2024-12-31 11:00 1 2"],
    ],
  ])("%s", async (_, timeZone, grain, rows, expected) => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", ...rows);
    await run(await db.tidemark(rollup({ timeZone, grain })), "03-12");
    expect(await db.rows("e_1m")).toEqual(expected);
  });

  test("a zoneless column is bucketed by its own clock, through both clock changes", async () => {
    const db = await database.open();
    await db.table("e", { ts: "local", v: "bigint" });
    const job = rollup({ source: { timeZone: "America/New_York" }, levels: { "2h": "e_2h" }, sweeps: false });
    const tidemark = await db.tidemark(job);
    await db.insert("e", "2024-03-10 01:59=1", "2024-03-10 02:30=2", "2024-03-10 03:00=4", "2024-11-03 01:30=8");
    await run(tidemark, "2024-11-03 05:31");
    await run(tidemark, "2024-11-03 06:29");
    await db.insert("e", "2024-11-03 01:30:10=16");
    await run(tidemark, "2024-11-03 06:31");
    expect(await db.rows("e_1m")).toEqual(
      await db.query(`SELECT ${db.trunc("minute")} AS t, count(*), sum(v) FROM e GROUP BY 1`),
    );
    expect(await db.rows("e_2h")).toEqual(["2024-03-10 00:00 1 1", "2024-03-10 02:00 2 6", "2024-11-03 00:00 2 24"]);
  });

  test("a zoneless column can be bucketed in another zone, and keeps its own in the target", async () => {
    const db = await database.open();
    await db.table("e", { ts: "local", v: "bigint" });
    await db.insert("e", "03-29 18:59=1", "03-29 19:30=2", "03-30 20:29=4", "03-30 20:30=8");
    await run(
      await db.tidemark(rollup({ source: { timeZone: "Europe/Berlin" }, timeZone: "Asia/Kolkata", grain: "1d" })),
      "04-01",
    );
    expect(await db.rows("e_1m")).toEqual(["03-28 19:30 1 1", "03-29 19:30 2 6", "03-30 20:30 1 8"]);
  });

  test.each([
    ["s", "int", 1],
    ["ms", "bigint", 1000],
  ])("an epoch column in %s", async (timeUnit, type, scale) => {
    const db = await database.open();
    await db.table("e", { ts: type, v: "bigint" });
    const ten = (Date.parse(at("10:00")) / 1000) * scale;
    await db.insert("e", [ten - 1, 1], [ten, 2], [ten + 60 * scale - 1, 4], [-1, 8]);
    const tidemark = await db.tidemark(
      rollup({ source: { timeUnit }, levels: { "1d": { table: "e_1d", timeAs: "date" } } }),
    );
    await run(tidemark, "10:05");
    expect(await db.rows("e_1m")).toEqual(["09:59 1 1", "10:00 2 6", "1969-12-31 23:59 1 8"]);
    expect(await db.rows("e_1d")).toEqual(["00:00 3 7", "1969-12-31 00:00 1 8"]);
  });

  test("a date column", async () => {
    const db = await database.open();
    await db.table("e", { ts: "date", v: "bigint" });
    await db.insert("e", ["2025-03-09", 1], ["2025-03-10", 2], ["2025-03-11", 4], ["2025-03-12", 8]);
    await run(await db.tidemark(rollup({ grain: "1w", timeZone: "Asia/Tokyo" })), "03-12");
    expect(await db.rows("e_1m")).toEqual(["00:00 3 14", "03-03 00:00 1 1"]);
  });

  test('the grain "all" mirrors the source, with or without dimensions', async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", k: "text", v: "bigint" });
    const whole = { grain: "all", source: { timeColumn: undefined } };
    const tidemark = await db.tidemark(
      rollup({ ...whole, target: "total" }),
      rollup({ ...whole, name: "k", target: "by_k", dimensions: ["k"] }),
    );
    await run(tidemark, "10:00");
    expect(await db.rows("total", "n, s")).toEqual(["0 NULL"]);
    await db.insert("e", ["1999-01-01", "a", 1], [null, "a", 2], ["10:00", "b", 4]);
    await run(tidemark, "10:01");
    expect(await db.rows("by_k", "k, n, s")).toEqual(["a 2 3", "b 1 4"]);
    await db.sql("DELETE FROM e WHERE k = 'a'");
    await run(tidemark, "10:02");
    expect(await db.rows("total", "n, s")).toEqual(["1 4"]);
    expect(await db.rows("by_k", "k, n, s")).toEqual(["b 1 4"]);
    await expectClean(tidemark);
  });

  test("NULL is a group like any other, apart from empty text", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", region: "text", v: "bigint" });
    await db.insert(
      "e",
      ["10:00:05", null, 1],
      ["10:00:10", null, 2],
      ["10:00:20", "", 4],
      ["10:00:01", "eu", 8],
      [null, "eu", 32],
    );
    const tidemark = await db.tidemark(rollup({ dimensions: ["region"] }));
    await run(tidemark, "10:01");
    await run(tidemark, "10:02");
    await db.insert("e", ["10:00:40", null, 16]);
    await run(tidemark, "10:03");
    expect(await db.rows("e_1m", "ts, region, n, s")).toEqual(["10:00  1 4", "10:00 NULL 3 19", "10:00 eu 1 8"]);
    await db.sql("DELETE FROM e WHERE region IS NULL");
    await run(tidemark, "10:04");
    expect(await db.rows("e_1m", "ts, region, n, s")).toEqual(["10:00  1 4", "10:00 eu 1 8"]);
  });

  test("filters, joins and expressions, in which values stay text", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", app: "int", k: "text", v: "bigint" });
    await db.table("apps", { id: "int", team: "text" });
    const odd = `o'; DROP TABLE e; -- \\' $& \n?`;
    await db.insert("apps", [1, "red"]);
    await db.insert("e", ["10:00", 1, odd, 1], ["10:00", 1, "x", 20], ["10:00", 2, odd, 4], ["10:00", 2, "y", 8]);
    const job = rollup({
      source: {
        join: sql`LEFT JOIN apps ON apps.id = e.app`,
        where: sql`k = ${odd} OR ${sql.id("k")} IN (${["x", "z"]}) -- a comment`,
      },
      target: { table: "e_1m", timeColumn: "minute_at" },
      dimensions: ["team", { size: sql`CASE WHEN v-${-1} > 10 THEN 'big' ELSE 'small' END` }],
      measures: { n: count(), spread: sql`max(v) - min(v)`, s: sum(sql`v * 2`, { where: sql`app = 1` }) },
    });
    await run(await db.tidemark(job), "10:01");
    expect(await db.rows("e_1m", "minute_at, team, size, n, spread, s")).toEqual([
      "10:00 NULL small 1 0 NULL",
      "10:00 red big 1 0 40",
      "10:00 red small 1 0 2",
    ]);
  });

  test("a whole query, at two levels", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", k: "text", v: "bigint" });
    await db.insert("e", ["10:00:10", "a", 1], ["10:00:20", "a", 2], ["10:01:10", "a", 4], ["10:01:10", "b", 8]);
    const query = ({ bucket, inSpan }) => sql`
      SELECT ${bucket("ts")} AS ts, k, count(*) AS n, max(v) AS s FROM e WHERE ${inSpan("ts")} GROUP BY 1, 2 HAVING count(*) > 1;`;
    const tidemark = await db.tidemark(rollup({ query, keyColumns: ["k"], levels: { "1h": "e_1h" } }));
    await run(tidemark, "10:10");
    expect(await db.rows("e_1m", "ts, k, n, s")).toEqual(["10:00 a 2 2"]);
    expect(await db.rows("e_1h", "ts, k, n, s")).toEqual(["10:00 a 3 4"]);
    await expectClean(tidemark);
  });

  test("names in another letter case, or with spaces round them, give the same job", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", k: "text", v: "bigint" });
    await db.insert("e", ["10:00", "a", 1]);
    const sloppy = rollup({
      source: { table: " E ", timeColumn: "TS", timeZone: "utc" },
      grain: " 60 Seconds",
      dimensions: ["K "],
      measures: { n: count(), s: sum("V") },
    });
    await run(await db.tidemark(sloppy), "10:01");
    await run(await db.tidemark(rollup({ dimensions: ["k"] })), "10:02");
    expect(await db.rows("e_1m", "ts, k, n, s")).toEqual(["10:00 a 1 1"]);
  });
}
