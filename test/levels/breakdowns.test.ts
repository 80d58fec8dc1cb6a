import { avg, count, createTidemark, max, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { dorisDouble, postgres } from "../support/databases.js";
import { BY_BROWSER, BY_COUNTRY, expectGrouped, MONTHS, views, withViews } from "../support/views.js";
import { adopt, at, expectClean, refusal, retentionSince, run, succeeds } from "../support/world.js";

const UNMERGED = { n: count(), s: sum("v"), top: max("v"), mean: avg("v"), spread: sql`max(v) - min(v)` };

/** By target: the table that `plan` shows it to read. */
async function inputsOf(tidemark) {
  const [{ writes }] = (await tidemark.plan({ now: at("10:05") })).jobs;
  const ticks = writes.filter(({ kind }) => kind === "tick");
  return Object.fromEntries(ticks.map(({ target, sql: text }) => [target, /FROM "public"."(\w+)"/.exec(text)[1]]));
}

async function apply(db, job, now = "10:01") {
  const tidemark = await db.tidemark(job);
  const { jobs, errors } = await tidemark.apply({ now: at(now) });
  expect(errors).toBeUndefined();
  await run(tidemark, now);
  return { tidemark, changes: jobs[0].changes };
}

describe.skipIf(!postgres.available)("breakdowns", () => {
  test("a level reads the smallest level that nests in it and has its dimensions", async () => {
    const db = await withViews(postgres);
    const levels = [
      MONTHS,
      { grain: "1mo", table: "browser_months", dimensions: [" Browser"] },
      { grain: "1w", table: "weeks", dimensions: [] },
      { grain: "1y", table: "years" },
      BY_COUNTRY,
      BY_BROWSER,
      { grain: "1h", table: "hours" },
    ];
    expect(await inputsOf(await db.tidemark(views({ levels })))).toEqual({
      e_1m: "e",
      hours: "e_1m",
      by_country: "hours",
      by_browser: "hours",
      weeks: "by_country",
      browser_months: "by_browser",
      months: "browser_months",
      years: "hours",
    });
  });

  test("the list is the same definition as the object, and so is another order of it", async () => {
    const db = await withViews(postgres);
    await run(await db.tidemark(views({ levels: { "1h": "hours", "1mo": { table: "months" } } })), "10:00");
    const levels = [
      { grain: "1mo", table: "months", dimensions: ["browser", "country"] },
      { grain: "60m", table: "hours" },
    ];
    expect((await apply(db, views({ levels }))).changes).toEqual([]);
  });

  test("status names each, and verify finds and repairs a damaged one", async () => {
    const db = await withViews(postgres);
    const tidemark = await db.tidemark(views());
    await run(tidemark, "10:00");
    const [{ levels }] = (await tidemark.status()).jobs;
    expect(levels.map(({ target, anchor }) => [target, anchor])).toEqual([
      ["e_1m", at("09:30")],
      ["by_country", at("00:00")],
      ["by_browser", at("00:00")],
      ["months", at("03-01")],
    ]);
    await db.sql("UPDATE by_browser SET n = 9 WHERE browser = 'firefox'");
    const report = await tidemark.verify({ now: at("10:00"), keys: { country: "de" }, repair: true });
    expect(report.levels.map(({ found }) => found)).toEqual([0, 0, 1, 0]);
    await expectGrouped(db);
  });

  test.for([
    ["from a level", {}],
    ["from the source", { measures: UNMERGED }],
  ])("forcing one key erases no other key from a breakdown %s", async ([, options]) => {
    const db = await withViews(postgres);
    const job = { ...options, levels: [BY_COUNTRY, BY_BROWSER] };
    await run(await db.tidemark(views(job)), "10:00");
    await db.sql("DELETE FROM e WHERE ts < '2025-03-03'");
    await db.sql("DELETE FROM e_1m WHERE ts < '2025-03-03'");
    const tidemark = await db.tidemark(views({ ...job, source: { retention: retentionSince("03-04") } }));
    await run(tidemark, "10:01");
    await db.insert("e", ["03-01 08:00", "de", "firefox", 100]);
    const span = { from: at("03-01"), to: at("03-02") };
    const [{ spared }] = await succeeds(tidemark.rerun("e", { ...span, keys: { country: "de" }, force: true }));
    expect(spared).toEqual([{ target: "by_browser", ...span }]);
    expect(await db.rows("by_country WHERE ts < '2025-03-02'", "country, s")).toEqual(["de 100", "fr 2"]);
    expect(await db.rows("by_browser WHERE ts < '2025-03-02'", "browser, s")).toEqual(["firefox 3"]);
  });

  test.for([
    ["xid", { by: "xid" }, {}],
    ["xid, with a measure that does not merge,", { by: "xid" }, { measures: UNMERGED, sweeps: false }],
    ["arrival", { by: "arrival", column: "arrived" }, {}],
  ])("tracking by %s brings a late row to every breakdown", async ([, track, options]) => {
    const db = await withViews(postgres);
    await db.sql("ALTER TABLE e ADD arrived timestamptz DEFAULT '2025-03-10 10:01:30Z'");
    const { tidemark } = await apply(db, views({ track, ...options }));
    await db.insert("e", ["01-20 08:00", "it", "opera", 64], ["03-01 08:00", "de", "opera", 128]);
    await run(tidemark, "10:02", "tick");
    await expectGrouped(db);
  });

  test('a job of the grain "all" has breakdowns too', async () => {
    const db = await withViews(postgres);
    const levels = [
      { grain: "all", table: "countries", dimensions: ["country"] },
      { grain: "all", table: "total", dimensions: [] },
    ];
    const tidemark = await db.tidemark(views({ grain: "all", levels }));
    await run(tidemark, "10:00");
    await db.sql("DELETE FROM e WHERE country = 'fr'");
    await run(tidemark, "10:01");
    await expectGrouped(db, levels);
    await expectClean(tidemark);
  });

  test("a rolling view keeps all the dimensions", async () => {
    const db = await withViews(postgres);
    await run(await db.tidemark(views({ grain: "1d", rollingViews: { "7d": "e_7d" } })), "10:00");
    expect(await db.rows("e_7d WHERE ts = '2025-03-10'", "country, browser, s")).toEqual([
      "NULL chrome 32",
      "de NULL 16",
      "de chrome 12",
    ]);
  });

  test("a new breakdown is filled from the levels when the source is gone, and a dropped one's reader goes on", async () => {
    const db = await withViews(postgres);
    await run(await db.tidemark(views({ levels: [BY_COUNTRY, MONTHS] })), "10:00");
    await db.sql("CREATE TABLE purged AS SELECT * FROM e WHERE ts < '2025-03-06'");
    await db.sql("DELETE FROM e WHERE ts < '2025-03-06'");
    const source = { retention: retentionSince("03-07") };
    expect(await refusal(await db.tidemark(views({ source })))).toMatch(/the new level by_browser/);
    await apply(db, views({ source }));
    const { tidemark, changes } = await apply(db, views({ source, levels: [BY_BROWSER, MONTHS] }), "10:02");
    expect(changes).toEqual(["the dropped level by_country"]);
    await db.insert("e", ["10:02:30", "it", "opera", 64]);
    await run(tidemark, "10:03");
    await db.sql("INSERT INTO e TABLE purged");
    await expectGrouped(db, [BY_BROWSER, MONTHS]);
  });

  test("a later breakdown with less history neither stops nor shrinks the month", async () => {
    const db = await withViews(postgres);
    await run(await db.tidemark(views({ levels: [BY_COUNTRY, MONTHS] })), "10:00");
    for (const table of ["e", "e_1m"]) await db.sql(`DELETE FROM ${table} WHERE ts < '2025-03-03'`);
    const source = { retention: retentionSince("03-04") };
    await run(await db.tidemark(views({ source, levels: [BY_COUNTRY, MONTHS] })), "10:01");
    const { tidemark } = await apply(db, views({ source, levels: [BY_BROWSER, BY_COUNTRY, MONTHS] }), "10:02");
    await db.insert("e", ["10:02:30", "it", "opera", 64]);
    await run(tidemark, "10:03");
    expect(await db.rows("months", "n, s")).toEqual(["7 127"]);
    const dropped = await apply(db, views({ source, levels: [BY_BROWSER, MONTHS] }), "10:04");
    expect(await run(dropped.tidemark, "10:05")).toMatchObject([{ spared: [{ target: "months" }] }]);
    expect(await db.rows("months", "n, s")).toEqual(["7 127"]);
  });

  test("a new dimension of the job rebuilds no breakdown that lacks it", async () => {
    const db = await withViews(postgres);
    await run(await db.tidemark(views()), "10:00");
    const { changes } = await apply(db, views({ dimensions: ["v", "country", "browser"] }));
    expect(changes).toEqual(["new dimensions or buckets in e_1m"]);
    await expectGrouped(db);
  });

  test("a table with rows becomes a breakdown only by adoption", async () => {
    const db = await withViews(postgres);
    await db.table("by_browser", { ts: "time", browser: "text", n: "bigint" });
    await db.sql("ALTER TABLE by_browser ADD UNIQUE NULLS NOT DISTINCT (ts, browser)");
    await db.insert("by_browser", ["03-01", "firefox", 99]);
    const tidemark = await db.tidemark(views({ measures: { n: count() } }));
    expect(await refusal(tidemark)).toMatch(/by_browser.*--adopt/);
    await adopt(tidemark);
    await run(tidemark, "10:00");
    expect(await db.rows("by_browser", "browser, n")).toEqual(["NULL 1", "chrome 1", "chrome 2", "firefox 2"]);
  });

  test.skipIf(!dorisDouble.available).for([
    ["PostgreSQL into Doris", postgres, dorisDouble],
    ["Doris into PostgreSQL", dorisDouble, postgres],
  ])("from %s, with measures that merge and one that does not", async ([, from, to]) => {
    const source = await withViews(from);
    const levels = [BY_COUNTRY, BY_BROWSER, { grain: "1d", table: "sizes", dimensions: ["v"] }];
    for (const options of [{}, { measures: UNMERGED }]) {
      const target = await to.open();
      const job = views({
        source: { connection: "origin" },
        target: { table: "e_1m", connection: "default" },
        dimensions: ["country", "browser", "v"],
        levels,
        ...options,
      });
      const connections = { origin: source.connection, default: target.connection };
      const tidemark = await createTidemark({ connections, jobs: [job] });
      onTestFinished(() => tidemark.close());
      await run(tidemark, "10:00");
      await expectGrouped(target, levels, source);
      await expectClean(tidemark);
    }
  });
});
