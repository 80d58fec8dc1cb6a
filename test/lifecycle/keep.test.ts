import { count, countDistinct, createTidemark, defineRollup, defineSync, max, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { postgres } from "../support/databases.js";
import {
  applyAndRun,
  at,
  expectClean,
  forceAsPrinted,
  held,
  refusal,
  rollup,
  run,
  series,
  statusOf,
  succeeds,
} from "../support/world.js";

const NOW = "03-10 04:00";

function job({ keep = "2d", ...options } = {}) {
  return rollup({ grain: "1h", target: { table: "e_1h", keep }, levels: { "1d": "e_1d" }, ...options });
}

/** Four rows a day from 01-30 to 03-09, counted under `keep` from the start. */
async function counted(options = {}) {
  const db = await postgres.open();
  await db.table("e");
  await db.insert("e", ...series("01-30", 156, 6));
  const tidemark = await db.tidemark(job(options));
  await applyAndRun(tidemark, NOW);
  return { db, tidemark };
}

const groupBy = (db, unit) => db.query(`SELECT ${db.trunc(unit)}, count(*) AS n, sum(v) AS s FROM e GROUP BY 1`);
const sweep = (tidemark, now = "03-10 05:00") => tidemark.run({ now: at(now), kind: "daily" });
const firstOf = async (db, table) => (await db.query(`SELECT min(ts) FROM ${table}`))[0];

describe.skipIf(!postgres.available)("keep", () => {
  test("a first backfill writes no row only to delete it, and reads what has expired for the levels above", async () => {
    const { db, tidemark } = await counted({ source: { retention: at("03-01") } });
    expect(await db.rows("e_1d")).toEqual(await groupBy(db, "day"));
    expect(await firstOf(db, "e_1h")).toBe("03-08 00:00");
    expect(await statusOf(tidemark)).toMatchObject({ gaps: [], held: [], owedSeconds: 0 });

    await db.sql("DELETE FROM e WHERE ts < '2025-03-01'");
    await db.insert("e", "02-10 01:00=10", "03-02 01:00=20");
    await succeeds(sweep(tidemark));
    await succeeds(tidemark.rerun("e", { from: at("01-01"), to: at("03-09"), now: at("03-10 05:00") }));
    expect(await db.rows("e_1d")).toEqual(expect.arrayContaining(["02-10 00:00 4 4", "03-02 00:00 5 24"]));
    const { levels } = await tidemark.verify({ now: at("03-10 05:00") });
    expect(levels[0].notCompared).toContainEqual({ from: at("02-10 01:00"), to: at("03-08"), reason: "removed" });
    expect(levels).toMatchObject([
      { compared: 8, spans: [] },
      { compared: 9, spans: [] },
    ]);
  });

  test("a month that has begun to expire in removed time is named as expired, and force counts its late row", async () => {
    const { db, tidemark } = await counted({ levels: { "1mo": "e_1mo" }, source: { retention: at("02-10") } });
    await db.insert("e", "02-20 01:00=10");
    const february = { from: at("02-01"), to: at("03-01") };
    expect(await succeeds(sweep(tidemark))).toMatchObject([{ spared: [{ target: "e_1mo", ...february }] }]);
    const { levels } = await tidemark.verify({ now: at("03-10 05:00") });
    expect(levels[1].notCompared).toContainEqual(expect.objectContaining({ to: february.to, reason: "expired" }));
    expect(await db.rows("e_1mo")).toContain("02-01 00:00 112 112");
    await succeeds(tidemark.rerun("e", { ...february, force: true, now: at("03-10 05:01") }));
    expect(await db.rows("e_1mo")).toEqual(await groupBy(db, "month"));
  });

  test("rows go in whole buckets above, and a bucket that is part removed is read from the source", async () => {
    const { db, tidemark } = await counted({ levels: { "1w": "e_1w", "1mo": "e_1mo" } });
    expect(await firstOf(db, "e_1h")).toBe("03-01 00:00");
    await db.insert("e", "02-25 01:00=10", "03-02 01:00=20");
    const rerun = { from: at("02-25"), to: at("03-03"), now: at("03-10 05:00") };
    const [{ changes }] = await succeeds(tidemark.rerun("e", { ...rerun, dryRun: true }));
    expect(changes.map(({ countBefore, countAfter }) => countAfter - countBefore)).toEqual([1, 2, 2]);
    await succeeds(tidemark.rerun("e", rerun));
    expect(await db.rows("e_1w")).toEqual(await groupBy(db, "week"));
    expect(await db.rows("e_1mo")).toEqual(await groupBy(db, "month"));
    expect(await firstOf(db, "e_1h")).toBe("03-01 00:00");
  });

  test("tracking by xid carries a late row through two removed levels in one tick", async () => {
    const levels = { "1d": { table: "e_1d", keep: "3d" }, "1mo": "e_1mo" };
    const { db, tidemark } = await counted({ levels, track: { by: "xid" } });
    await db.insert("e", "02-10 01:00=10", "03-02 01:00=20");
    await run(tidemark, "03-10 04:01", "tick");
    expect(await db.rows("e_1mo")).toEqual(await groupBy(db, "month"));
    expect([await firstOf(db, "e_1h"), await firstOf(db, "e_1d")]).toEqual(["03-08 00:00", "03-01 00:00"]);
  });

  test.each([
    ["a day that loses most of its count", "1d", "ts > '2025-02-10' AND ts < '2025-02-11'", ["02-10", "02-11"]],
    ["a month that loses any", "1mo", "ts = '2025-02-10'", ["02-01", "03-01"]],
  ])("with the finest level gone, the guard holds %s", async (_, grain, purged, [from, to]) => {
    const { db, tidemark } = await counted({ levels: { [grain]: "above" } });
    const before = await db.rows("above");
    await db.sql(`DELETE FROM e WHERE ${purged}`);
    const pass = await held(sweep(tidemark));
    expect(pass.held).toEqual([{ target: "above", from: at(from), to: at(to) }]);
    expect(await db.rows("above")).toEqual(before);
    await forceAsPrinted(tidemark, pass, { now: at("03-10 05:01") });
    expect(await db.rows("above")).toEqual(await groupBy(db, grain === "1d" ? "day" : "month"));
  });

  test.each([
    ["runs across the edge of keep", "ts >= '2025-02-27' AND ts < '2025-03-02'", ["02-01", "03-02"]],
    ["has a day and its month in removed time", "ts >= '2025-02-10' AND ts < '2025-02-11'", ["02-01", "03-01"]],
  ])("the printed re-run ends a hold that %s", async (_, purged, [from, to]) => {
    const measures = { n: count(), s: sum("v"), p: sql`mode() WITHIN GROUP (ORDER BY v)` };
    const { db, tidemark } = await counted({ measures, levels: { "1d": "e_1d", "1mo": "e_1mo" } });
    await db.sql(`DELETE FROM e WHERE ${purged}`);
    const pass = await held(sweep(tidemark));
    expect(pass.error).toContain(`--from ${at(from)} --to ${at(to)} --force`);
    expect((await statusOf(tidemark)).held).toEqual(pass.held);
    const { levels } = await tidemark.verify({ now: at("03-10 05:00") });
    expect(levels.flatMap(({ target, held = [] }) => held.map((span) => ({ target, ...span })))).toEqual(pass.held);

    await forceAsPrinted(tidemark, pass, { now: at("03-10 05:01") });
    expect((await statusOf(tidemark)).held).toEqual([]);
    expect(await db.rows("e_1d", "ts, n, s")).toEqual(await groupBy(db, "day"));
    expect(await db.rows("e_1mo", "ts, n, s")).toEqual(await groupBy(db, "month"));
  });

  test("a day that was forced in removed time is not held again for a late row", async () => {
    const options = { levels: { "1mo": "above" }, measures: { s: sum("v") } };
    const { db } = await counted({ ...options, keep: "forever" });
    const tidemark = await db.tidemark(job(options));
    await applyAndRun(tidemark, "03-11 04:00");
    await db.sql("DELETE FROM e WHERE ts > '2025-02-10' AND ts < '2025-02-11'");
    await forceAsPrinted(tidemark, await held(sweep(tidemark, "03-11 05:00")), { now: at("03-11 05:01") });
    await db.insert("e", "02-20 01:00=10");
    await succeeds(sweep(tidemark, "03-11 05:02"));
    expect(await db.rows("above", "ts, s")).toContain("02-01 00:00 119");
  });

  test("a small correction is followed, also by a level that always reads the source", async () => {
    const measures = {
      n: count(),
      s: sum("v"),
      u: countDistinct(sql`v::text`),
      p: sql`mode() WITHIN GROUP (ORDER BY v)`,
    };
    const { db, tidemark } = await counted({ measures });
    await db.sql("DELETE FROM e WHERE ts = '2025-02-10'");
    await succeeds(sweep(tidemark));
    expect(await db.rows("e_1d")).toEqual(await groupBy(db, "day"));
    await db.sql("DELETE FROM e WHERE ts > '2025-02-20' AND ts < '2025-02-21'");
    expect((await held(sweep(tidemark))).held).toEqual([{ target: "e_1d", from: at("02-20"), to: at("02-21") }]);
  });

  test("nothing is removed from a hold on, until it ends", async () => {
    const { db, tidemark } = await counted({ keep: "9d" });
    await db.sql("DELETE FROM e WHERE ts >= '2025-03-03' AND ts < '2025-03-04'");
    await held(sweep(tidemark, "03-20 04:00"));
    expect(await firstOf(db, "e_1h")).toBe("03-03 00:00");
    await db.insert("e", ...series("03-03", 4, 6));
    const [pass] = await succeeds(sweep(tidemark, "03-20 05:00"));
    expect([pass.rowsRemoved, await db.rows("e_1h")]).toEqual([28, []]);
    expect((await run(tidemark, "03-20 05:01", "tick"))[0].notes).toBeUndefined();
    expect(await db.rows("e_1d")).toEqual(await groupBy(db, "day"));
  });

  test("a longer keep needs no apply and brings nothing back, and going back to the shorter one needs one", async () => {
    const { db, tidemark } = await counted();
    const longer = await db.tidemark(job({ keep: "30d" }));
    expect((await longer.plan()).jobs[0]).toMatchObject({
      changes: [],
      notes: [`The rows of e_1h from before ${at("03-08")} stay removed.`],
    });
    await run(longer, "03-15 04:00");
    expect(await firstOf(db, "e_1h")).toBe("03-08 00:00");
    expect(await refusal(tidemark, "03-15 04:01")).toContain("a shorter keep for e_1h");
  });

  test("a new dimension, measure and level take removed time from the source, or carry it where that has expired", async () => {
    const source = { retention: at("02-15") };
    const { db } = await counted({ source });
    await db.sql("DELETE FROM e WHERE ts < '2025-02-15'");
    const measures = { n: count(), s: sum("v"), top: max("v") };
    const levels = { "6h": "e_6h", "1d": "e_1d", "1mo": "e_1mo" };
    const tidemark = await db.tidemark(job({ source, measures, levels, dimensions: { odd: sql`v % 2` } }));
    await applyAndRun(tidemark, "03-10 05:00");
    expect(await db.rows("e_1mo", "ts, odd, n")).toEqual([
      "01-01 00:00 NULL 8",
      "02-01 00:00 1 56",
      "02-01 00:00 NULL 56",
      "03-01 00:00 1 36",
    ]);
    expect(await db.rows("e_1d", "ts, top")).toEqual(expect.arrayContaining(["02-14 00:00 NULL", "02-15 00:00 1"]));
    expect([await firstOf(db, "e_1h"), await firstOf(db, "e_6h")]).toEqual(["03-08 00:00", "02-15 00:00"]);
    await expectClean(tidemark, { now: at("03-10 05:00") });
  });

  test("a copy in another database, and a level of it, keep their own time", async () => {
    const [db, far] = [await postgres.open(), await postgres.open()];
    await far.table("e");
    await far.insert("e", ...series("03-01", 36, 6));
    const source = { connection: "far", table: "e", timeColumn: "ts", timeZone: "UTC" };
    const target = (table) => ({ table, connection: "default", keep: "2d" });
    const levels = { "1d": { table: "e_1d", timeAs: "date" } };
    const jobs = [
      defineSync({ name: "copy", source, target: target("copy") }),
      defineRollup({ name: "e", source, target: target("e_1m"), levels, measures: { n: count(), s: sum("v") } }),
    ];
    const connections = { default: db.connection, far: far.connection };
    const tidemark = await createTidemark({ connections, jobs, metrics: { listen: false } });
    onTestFinished(() => tidemark.close());
    await run(tidemark, "03-09 04:00");
    await far.insert("e", "03-02 01:00=10");
    await run(tidemark, NOW);
    expect([await firstOf(db, "copy"), await firstOf(db, "e_1m")]).toEqual(["03-08 06:00", "03-08 00:00"]);
    expect(await db.rows("e_1d")).toEqual(await groupBy(far, "day"));
  });

  test.each([
    [{ sweeps: false }, "needs the daily sweep"],
    [{ keep: "0s" }, "target.keep"],
    [{ levels: { all: { table: "total", keep: "1d" } } }, 'cannot apply to the grain "all"'],
    [{ levels: { all: "total" } }, 'e_1h cannot have "keep", because total has the grain "all"'],
    [{ levels: {}, rollingViews: { "7d": "week" } }, "shorter than the rolling view of"],
  ])("%j is refused", async (options, message) => {
    const db = await postgres.open();
    await db.table("e");
    const planned = db.tidemark(job(options)).then(async (tidemark) => (await tidemark.plan()).errors[0].error);
    expect(await planned.catch(String)).toContain(message);
  });
});
