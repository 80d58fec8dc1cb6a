import { avg, count, countBy, defineSync, first, last, max, ratio, sql, stddev, sum } from "tidemark";
import { expect, test } from "vitest";
import {
  adopt,
  applyAndRun,
  at,
  expectClean,
  refusal,
  retentionSince,
  rollup,
  run,
  statusOf,
} from "../support/world.js";

const sync = (options = {}) =>
  defineSync({ name: "c", source: { table: "e", timeColumn: "ts", timeZone: "UTC" }, target: "c", ...options });

async function failure(tidemark, now) {
  return (await tidemark.run({ now: at(now) })).passes.find(({ outcome }) => outcome === "failure")?.error;
}

export function types(database) {
  test("a measure's input that gains decimals stops a running job, and apply widens every level", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", v: "int" });
    await db.insert("e", ["10:00:10", 1]);
    const measures = { s: sum("v"), hi: max("v"), mean: avg("v") };
    const tidemark = await db.tidemark(rollup({ measures, levels: { "1h": "e_1h" }, rollingViews: { "2h": "e_2h" } }));
    await run(tidemark, "10:01");
    await run(tidemark, "10:01:30", "tick");
    await db.retype("e", "v", "decimal(10, 3)");
    await db.insert("e", ["10:00:20", 2.4], ["10:00:30", 0.4]);
    expect(await refusal(tidemark, "10:02")).toMatch(
      /the column "v" has changed from int.* to (numeric|DECIMAL).*tidemark apply e/i,
    );
    expect(await db.rows("e_1m", "s, hi")).toEqual(["1 1"]);
    await applyAndRun(tidemark);
    for (const table of ["e_1m", "e_1h", "e_2h"]) {
      expect(await db.rows(table, "s, hi, round(CAST(mean AS decimal(10, 5)), 3)")).toEqual(["3.8 2.4 1.267"]);
    }
    await expectClean(tidemark, { to: at("10:05") });
  });

  test("nested measures, shared state and the order of first and last follow a retyped column", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", v: "int", place: "int" });
    await db.insert("e", ["10:00:10", 1, 1]);
    const measures = {
      share: ratio(sum("v"), count()),
      spread: sql`${max("v")} - ${first("v")}`,
      sd: stddev("v"),
      top: last("v", { by: "place" }),
    };
    const tidemark = await db.tidemark(rollup({ measures, levels: { "1h": "e_1h" } }));
    await run(tidemark, "10:01");
    await db.retype("e", "v", "decimal(10, 3)");
    await db.retype("e", "place", "decimal(10, 1)");
    await db.insert("e", ["10:01:20", 2.4, 1.2], ["10:02:30", 0.2, 1.4]);
    expect(await refusal(tidemark, "10:03")).toMatch(/"v" has changed.*"place" has changed/);
    await applyAndRun(tidemark);
    const rounded = Object.keys(measures).map((name) => `round(CAST(${name} AS decimal(10, 5)), 3)`);
    expect(await db.rows("e_1h", rounded.join(", "))).toEqual(["1.2 1.4 1.114 0.2"]);
    await expectClean(tidemark, { to: at("10:05") });
  });

  test("a rebuild for a retyped column keeps expired buckets, and merges no state of the old type", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", k: "int", v: "int" });
    await db.insert("e", ["03-02 10:00", 1, 1], ["03-06 10:00", 1, 2], ["10:00", 1, 3]);
    const shape = { dimensions: ["k"], measures: { s: sum("v"), sd: stddev("v"), tally: countBy("v") } };
    const job = (retention) =>
      db.tidemark(rollup({ source: { retention }, grain: "1d", ...shape, levels: { "1mo": "e_1mo" } }));
    await run(await job("forever"), "10:01");
    await db.retype("e", "v", "decimal(10, 3)");
    await db.retype("e", "k", "decimal(10, 1)");
    await db.sql("DELETE FROM e WHERE v = 1");
    const tidemark = await job(retentionSince("03-05"));
    await applyAndRun(tidemark);
    expect(await db.rows("e_1m", "ts, k, s")).toEqual(["00:00 1 3", "03-02 00:00 1 1", "03-06 00:00 1 2"]);
    await db.insert("e", ["10:05", 1, 2]);
    await run(tidemark, "10:06");
    // The month needs the state of an expired day, so it keeps its values, and is named as a gap.
    expect(await db.rows("e_1mo", "s, round(CAST(sd AS decimal(10, 5)), 3)")).toEqual(["6 1"]);
    expect((await statusOf(tidemark)).gaps).toMatchObject([{ target: "e_1mo" }]);
  });

  test("a dimension that gains decimals is rebuilt, and a copy's column follows too", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", k: "int", v: "bigint" });
    await db.insert("e", ["10:00:10", 1, 1]);
    const tidemark = await db.tidemark(rollup({ dimensions: ["k"] }), sync());
    await run(tidemark, "10:01");
    await run(tidemark, "10:01:30", "tick");
    await db.retype("e", "k", "decimal(10, 1)");
    await db.insert("e", ["10:00:20", 1.4, 2]);
    const refused = { errorCode: "BAD_JOB", error: expect.stringContaining('the column "k" has changed') };
    expect((await tidemark.run({ now: at("10:02") })).passes).toMatchObject([refused, refused]);
    expect([await db.rows("e_1m", "k, s"), await db.rows("c", "k, v")]).toEqual([["1 1"], ["1 1"]]);
    await applyAndRun(tidemark);
    for (const rows of [await db.rows("e_1m", "k, s"), await db.rows("c", "k, v")])
      expect(rows).toEqual(["1 1", "1.4 2"]);
  });

  test("an adopted column that would round a sum is refused, and one that would round a value fails its pass", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", v: "decimal(10, 1)" });
    await db.table("e_1m", { ts: "time", total: "bigint" }, "ts");
    await db.insert("e", ["10:00:10", 0.4], ["10:00:20", 0.6]);
    expect(await refusal(await db.tidemark(rollup({ measures: { total: sum("v") } })))).toMatch(
      /"total" as bigint, which would round/i,
    );

    const tidemark = await db.tidemark(rollup({ measures: { total: sql`sum(v)` } }));
    await adopt(tidemark, "10:01");
    await run(tidemark, "10:01");
    await db.insert("e", ["10:00:30", 0.4]);
    expect(await failure(tidemark, "10:02")).toContain('a value does not fit the column "total"');
    expect(await db.rows("e_1m", "total")).toEqual(["1"]);
    expect((await tidemark.verify({ to: at("10:02") })).levels).toMatchObject([{ different: 1 }]);
  });

  test("an integer time in another unit is refused, also when the source was empty at first", async () => {
    const db = await database.open();
    await db.table("e", { ts: "bigint", v: "bigint" });
    const job = (timeUnit) => rollup({ source: { timeUnit } });
    const running = await db.tidemark(job("s"));
    await run(running, "10:00");
    await db.insert("e", [20250310, 1]);
    expect(await refusal(running, "10:01")).toContain('Set source.timeUnit to "yyyymmdd"');
    await db.insert("e", [Date.parse(at("10:00")), 1]);
    expect(await refusal(await db.tidemark(job("s")), "10:01")).toContain('Set source.timeUnit to "ms"');
    expect(await db.rows("e_1m")).toEqual([]);
  });

  test.each([
    ["America/New_York", ["02-01 05:00 1", "03-01 05:00 2"]],
    ["Asia/Tokyo", ["01-31 15:00 1", "02-28 15:00 2"]],
  ])("months above a level of dates start at midnight in %s", async (timeZone, months) => {
    const db = await database.open();
    await db.table("e", { ts: "local", v: "bigint" });
    await db.insert("e", "02-10 12:00=1", "03-02 12:00=1", "10:00=1");
    const levels = { "1d": { table: "e_1d", timeAs: "date" }, "1mo": "e_1mo" };
    const tidemark = await db.tidemark(rollup({ grain: "1h", timeZone, levels, measures: { n: count() } }));
    await run(tidemark, "10:01");
    expect(await db.rows("e_1mo", "ts, n")).toEqual(months);
  });

  test("a sync fails on a key that its source has at two times, and still follows a row that moves", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", id: "bigint", v: "bigint" });
    await db.insert("e", ["03-07 10:00", 1, 1], ["03-07 11:00", 2, 2]);
    const tidemark = await db.tidemark(sync({ columns: ["id", "v"], keyColumns: ["id"] }));
    await run(tidemark, "10:01");
    await db.sql("DELETE FROM e WHERE id = 2");
    await db.insert("e", ["10:01", 2, 4]);
    await run(tidemark, "10:02");
    await db.insert("e", ["10:02", 1, 8]);
    expect(await failure(tidemark, "10:03")).toContain('two rows of the source have the same "id"');
    expect(await db.rows("c", "ts, id, v")).toEqual(["03-07 10:00 1 1", "10:01 2 4"]);
  });
}
