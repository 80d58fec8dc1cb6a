import { count, countDistinct, defineSync, sql, sum } from "tidemark";
import { expect, test } from "vitest";
import { at, forceAsPrinted, held, rollup, run, series, statusOf, succeeds } from "../support/world.js";

/** What happens when a source loses rows that no `retention` accounts for. */
export function guard(database) {
  async function counted(rows, options = {}) {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", ...rows);
    const tidemark = await db.tidemark(options.type ? options : rollup(options));
    await run(tidemark, "10:00");
    const pass = (kind, now) => tidemark.run({ kind, now: at(now) });
    const total = async (table) => Number((await db.query(`SELECT sum(n) FROM ${table}`))[0]);
    return { db, tidemark, pass, total };
  }
  const levels = { "1d": "e_1d", "1mo": "e_1mo" };

  test("a deleted test row holds its month, until the command that the message gives", async () => {
    const { db, tidemark, pass } = await counted(["03-01 09:00=0", "03-02 09:00=1", "03-09 09:00=2"], {
      source: { retention: at("01-01") },
      measures: { n: count(), users: countDistinct("v"), spread: sql`max(v) - min(v)` },
      levels,
    });
    await db.sql("DELETE FROM e WHERE v = 0");
    await db.insert("e", "10:30=3", "10:30=4");
    const failure = await held(pass("hourly", "11:00"));
    expect(failure.error).toContain("declare source.retention");
    expect(await db.rows("e_1d", "ts, users")).toContain("00:00 2");
    expect(await db.rows("e_1mo", "users")).toEqual(["3"]);
    const status = await statusOf(tidemark);
    expect(status.state).toBe("failing");
    expect(status.held).toContainEqual({ target: "e_1mo", from: at("03-01"), to: at("04-01") });

    await forceAsPrinted(tidemark, failure, { now: at("11:00") });
    expect(await db.rows("e_1mo", "n, users")).toEqual(["4 4"]);
    await run(tidemark, "11:01");
    expect((await statusOf(tidemark)).held).toEqual([]);
  });

  test("an emptied source is held, and a reload ends the hold", async () => {
    const rows = ["03-02 09:00=1", "03-05 09:00=2"];
    const { db, tidemark, pass } = await counted(rows, { grain: "1mo" });
    await db.sql("TRUNCATE TABLE e");
    for (const now of ["10:01", "10:02"]) await held(pass("tick", now));
    expect(await db.rows("e_1m")).toEqual(["03-01 00:00 2 3"]);
    expect((await tidemark.verify({ repair: true })).levels).toMatchObject([{ held: [{ from: at("03-01") }] }]);
    await db.insert("e", ...rows, "09:00=4");
    await succeeds(tidemark.run({ kind: "tick" }));
    expect(await db.rows("e_1m")).toEqual(["03-01 00:00 3 7"]);
    expect(await statusOf(tidemark)).toMatchObject({ state: "ok", held: [], owedSeconds: 0 });
  });

  test("history that is imported after a test row was deleted is counted by the next daily sweep", async () => {
    const { db, pass, total } = await counted(["09:59:30=1"], { grain: "1h" });
    await db.sql("DELETE FROM e WHERE v = 1");
    await held(pass("tick", "10:01"));
    await db.insert("e", ...series("2024-12-10 12:00", 360, 6));
    await succeeds(pass("daily", "10:02"));
    expect(await total("e_1m")).toBe(360);
  });

  test.each([
    ["a purge that spares a row from 1970", "ts > '1971-01-01' AND ts < '2025-03-07 04:00:00'", undefined],
    ["days that vanish inside retention", "ts > '2025-03-01 20:00:00' AND ts < '2025-03-07 04:00:00'", at("02-08")],
  ])("%s: every level is held, to the last row", async (_, gone, retention) => {
    const rows = ["1970-01-01 00:00=1", ...series("02-28 10:00", 80, 3)];
    const { db, tidemark, pass, total } = await counted(rows, { grain: "1h", levels, source: { retention } });
    await db.sql(`DELETE FROM e WHERE ${gone}`);
    await db.insert("e", "03-09 08:30=1");
    await held(pass("daily", "10:01"));
    await held(tidemark.rerun("e", { from: at("03-01"), to: at("03-08") }));
    expect([await total("e_1m"), await total("e_1d"), await total("e_1mo")]).toEqual([82, 82, 82]);
    // Only the rows in the middle come back, and then the rest.
    const lost = rows.slice(1).filter(([time]) => time < "2025-03-07 04" && (!retention || time > "2025-03-01 20"));
    await db.insert("e", ...lost.slice(10, 12));
    await held(pass("tick", "10:02"));
    await db.insert("e", ...lost.toSpliced(10, 2));
    await succeeds(pass("tick", "10:03"));
    expect(await total("e_1mo")).toBe(82);
    // `status` goes by the real clock, so a job that runs in the past is stale at best.
    expect(await statusOf(tidemark)).toMatchObject({ state: "stale", held: [], owedSeconds: 0 });
  });

  test.each([
    ["", []],
    [", even past a row from 1970", ["1970-01-01 00:00=0"]],
  ])("a purge inside the current month is held by the next tick%s", async (_, stray) => {
    const { db, pass } = await counted([...stray, ...series("03-01", 18, 12)], { grain: "1mo" });
    await db.sql("DELETE FROM e WHERE ts > '1971-01-01' AND ts < '2025-03-07'");
    await held(pass("tick", "10:01"));
    expect(await db.rows("e_1m")).toContain("03-01 00:00 18 18");
  });

  test("a purge that goes on past the horizon is held, also inside the first bucket that has not expired", async () => {
    const options = { grain: "1d", source: { retention: at("03-05") } };
    const { db, pass, total } = await counted(series("03-04", 24, 6), options);
    await db.sql("DELETE FROM e WHERE ts < '2025-03-05 03:00:00'");
    expect((await held(pass("daily", "10:01"))).held).toMatchObject([{ from: at("03-05"), to: at("03-06") }]);
    expect(await total("e_1m")).toBe(24);
  });

  test.each([
    ["a day with no count", { grain: "1d", measures: { s: sum("v") } }, "03-05"],
    ["an hour with no count", { grain: "1h", measures: { s: sum("v") } }, "03-05 01:00"],
    ["a week in which new rows make up for it", { grain: "1w" }, "03-03"],
  ])("a purge that goes on past the horizon is held in %s", async (_, options, day) => {
    const time = (minutes) =>
      new Date(Date.parse(at(day)) + minutes * 60_000).toISOString().slice(0, 16).replace("T", " ");
    const rows = [-30, 10, 20, 30, 40].map((minutes) => [time(minutes), 1]);
    const { db, pass } = await counted(rows, { ...options, source: { retention: at(day) } });
    await db.sql(`DELETE FROM e WHERE ts < '${time(15)}:00'`);
    await db.insert("e", "03-09 09:00=5", "03-09 09:10=5");
    expect((await held(pass("daily", "10:01"))).held).toMatchObject([{ from: at(day) }]);
    expect(await db.rows("e_1m", "s")).toContain("4");
  });

  test("a purge that stops at the horizon does not hold a late row beside it, even with no count", async () => {
    const options = { grain: "1d", measures: { s: sum("v") }, source: { retention: at("03-05") } };
    const { db, pass } = await counted(["03-04 09:00=1", "03-05 09:00=2"], options);
    await db.sql("DELETE FROM e WHERE ts < '2025-03-05'");
    await db.insert("e", "03-05 10:00=4");
    await succeeds(pass("daily", "10:01"));
    expect(await db.rows("e_1m", "s")).toEqual(["1", "6"]);
  });

  test("rows that leave the filter are followed, and a purge of a few hours after a stray row is held", async () => {
    const options = { grain: "1h", source: { where: sql`v > 0` }, measures: { s: sum("v") } };
    const { db, tidemark } = await counted(["02-20 00:00=1", ...series("03-07", 24, 2)], options);
    await db.sql("DELETE FROM e WHERE ts >= '2025-03-08 00:00:00'");
    await db.insert("e", ...series("03-08", 12, 2).map(([time]) => [time, 0]));
    await run(tidemark, "10:01", "daily");
    await db.sql("DELETE FROM e WHERE ts >= '2025-03-07 00:00:00' AND ts < '2025-03-07 08:00:00'");
    await held(tidemark.run({ kind: "daily", now: at("10:02") }));
    expect(await db.rows("e_1m", "sum(s)")).toEqual(["13"]);
  });

  test("a late row does not end the hold of its bucket", async () => {
    const { db, pass } = await counted(series("03-01", 36, 6), { grain: "1h" });
    await db.sql("DELETE FROM e WHERE ts >= '2025-03-05' AND ts < '2025-03-06'");
    await held(pass("daily", "10:01"));
    await db.insert("e", "03-05 06:30=7");
    await held(pass("daily", "10:02"));
    expect(await db.rows("e_1m")).toContain("03-05 06:00 1 1");
  });

  test("a tick by arrival does not shrink a bucket that has survived a purge", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", arrived: "time", v: "bigint" });
    await db.insert("e", ...series("03-01", 72, 3).map(([time]) => [time, "03-01", 1]));
    const tidemark = await db.tidemark(rollup({ grain: "12h", track: { by: "arrival", column: "arrived" } }));
    await run(tidemark, "10:00");
    await db.sql("DELETE FROM e WHERE ts >= '2025-03-04' AND ts < '2025-03-06' AND ts <> '2025-03-05 00:00:00'");
    await db.insert("e", ["03-01 20:00", "10:00:30", 1], ["03-05 01:00", "10:00:30", 1]);
    await held(tidemark.run({ kind: "tick", now: at("10:01") }));
    expect(await db.rows("e_1m")).toEqual(expect.arrayContaining(["03-01 12:00 5 5", "03-05 00:00 4 4"]));
  });

  test("a changed filter does not end a hold", async () => {
    const { db, pass, total } = await counted(series("03-01", 36, 6), { grain: "1d" });
    const survivors = ["02", "03", "04"].map((day) => `'2025-03-${day} 00:00:00'`);
    await db.sql(`DELETE FROM e WHERE ts > '2025-03-02' AND ts < '2025-03-05' AND ts NOT IN (${survivors.join(", ")})`);
    await held(pass("daily", "10:01"));
    const filtered = await db.tidemark(rollup({ grain: "1d", source: { where: sql`v > 0` } }));
    await filtered.apply({ now: at("10:02") });
    await filtered.run({ now: at("10:02") });
    expect(await total("e_1m")).toBe(36);
    expect((await statusOf(filtered)).held).toMatchObject([{ from: at("03-02"), to: at("03-05") }]);
  });

  test("a breakdown that reads the source is held too, and is not forced by a key that it lacks", async () => {
    const { db, tidemark, pass, total } = await counted(["02-10 09:00=1", "02-10 09:30=2", "03-09 09:00=1"], {
      source: { dedupe: { key: "v" } },
      dimensions: ["v"],
      measures: { n: count(), spread: sql`max(v) - min(v)` },
      levels: [{ grain: "1d", table: "total_1d", dimensions: [] }],
    });
    await db.insert("e", "03-09 09:00=1");
    await db.sql("DELETE FROM e WHERE ts < '2025-03-01'");
    await tidemark.rerun("e", { from: at("02-10"), to: at("02-11"), keys: { v: 1 }, force: true });
    expect([await total("e_1m"), await total("total_1d")]).toEqual([2, 3]);
    await held(pass("tick", "10:01"));
    await held(pass("daily", "10:01"));
    expect((await statusOf(tidemark)).held).toContainEqual({ target: "total_1d", from: at("02-10"), to: at("02-11") });
    expect([await total("e_1m"), await total("total_1d")]).toEqual([2, 3]);
  });

  test("new rows are counted beside a hold, which declaring the retention ends", async () => {
    const { db, pass } = await counted(series("03-01", 9, 24), { levels });
    await db.sql("DELETE FROM e WHERE ts < '2025-03-04'");
    await db.insert("e", "10:00:30=5");
    expect((await held(pass("tick", "10:01"))).held).toEqual([
      { target: "e_1m", from: at("03-01"), to: at("03-03 00:01") },
    ]);
    expect(await db.rows("e_1mo")).toEqual(["03-01 00:00 10 14"]);
    const declared = await db.tidemark(rollup({ levels, source: { retention: "2025-03-04" } }));
    await run(declared, "10:02");
    await run(declared, "10:02", "daily");
    expect(await db.rows("e_1mo")).toEqual(["03-01 00:00 10 14"]);
    expect(await statusOf(declared)).toMatchObject({ held: [], gaps: [], horizon: at("03-04") });
  });

  test("a row that is deleted from the source and every target leaves the levels in step", async () => {
    const options = { source: { retention: "forever" }, levels: { "1mo": "e_1mo" } };
    const { db, pass, total } = await counted(["03-02 09:00=1", "09:00=2"], options);
    for (const table of ["e", "e_1m"]) await db.sql(`DELETE FROM ${table} WHERE ts < '2025-03-03'`);
    await db.sql("DELETE FROM e_1mo WHERE n > 0");
    await db.insert("e", "10:00:10=4", "10:00:20=8");
    await succeeds(pass("tick", "10:01"));
    expect([await total("e_1m"), await total("e_1mo")]).toEqual([3, 3]);
  });

  test('with "forever", only the audit holds', async () => {
    const { db, tidemark, pass, total } = await counted(series("02-20", 18, 24), { source: { retention: "forever" } });
    await db.sql("DELETE FROM e WHERE ts < '2025-02-22' OR ts >= '2025-03-08'");
    await succeeds(pass("tick", "10:01"));
    await held(pass("daily", "10:01"));
    expect(await total("e_1m")).toBe(16);
    await succeeds(tidemark.rerun("e", { from: at("02-01"), to: at("03-01") }));
    expect([await total("e_1m"), (await statusOf(tidemark)).held]).toEqual([14, []]);
  });

  test("a copy is held like a rollup", async () => {
    const copy = defineSync({ name: "e", source: { table: "e", timeColumn: "ts" }, target: "c", columns: ["ts", "v"] });
    const { db, tidemark, pass } = await counted(series("03-07", 6, 12), copy);
    await db.sql("DELETE FROM e WHERE ts < '2025-03-08'");
    expect((await tidemark.plan()).jobs[0].notes).toEqual([expect.stringContaining("is held")]);
    const failure = await held(pass("tick", "10:01"));
    expect(await db.rows("c", "ts")).toHaveLength(6);
    expect((await tidemark.doctor()).findings).toContainEqual(
      expect.objectContaining({ check: "retention", severity: "error" }),
    );
    const [{ changes }] = await forceAsPrinted(tidemark, failure);
    expect(changes).toMatchObject([{ target: "c", rowsBefore: 2, rowsAfter: 0 }]);
    expect(await db.rows("c", "ts")).toHaveLength(4);
  });

  test("the hold of a copy ends when its rows return with new values, also beside the horizon", async () => {
    const source = { table: "e", timeColumn: "ts", retention: at("03-07") };
    const copy = defineSync({ name: "e", source, target: "c", columns: ["ts", "v"], keyColumns: ["ts"] });
    const rows = series("03-06", 8, 12);
    const { db, pass } = await counted(rows, copy);
    await db.sql("TRUNCATE TABLE e");
    await held(pass("tick", "10:01"));
    await db.insert("e", ...rows.map(([time]) => [time, 2]));
    await succeeds(pass("tick", "10:02"));
    expect(await db.rows("c", "v")).toEqual(["1", "1", "2", "2", "2", "2", "2", "2"]);
  });

  test.each([
    ["merge", { n: count(), s: sum("v") }],
    ["read the source", { n: count(), spread: sql`max(v) - min(v)` }],
  ])("a dry run writes nothing, and foretells a forced re-run, at levels that %s", async (_, measures) => {
    const rows = ["02-27 09:00=1", "02-28 09:00=2", "02-28 20:00=2", "02-28 20:00=3", "03-01 09:00=1", "03-08 09:00=4"];
    const { db, tidemark } = await counted(rows, { dimensions: ["v"], measures, levels });
    await db.sql("DELETE FROM e WHERE ts < '2025-02-28 12:00:00'");
    const span = { from: at("02-27"), to: at("03-02") };
    const before = [await db.rows("e_1m", "*"), await statusOf(tidemark)];
    const unforced = await held(tidemark.rerun("e", { ...span, dryRun: true }));
    expect(unforced.changes.map(({ countAfter }) => countAfter)).toEqual([5, 5, 6]);
    const [dry] = await succeeds(tidemark.rerun("e", { ...span, force: true, dryRun: true }));
    expect(dry.changes).toMatchObject([
      { target: "e_1m", rowsBefore: 5, rowsAfter: 3, countBefore: 5, countAfter: 3 },
      { target: "e_1d", rowsBefore: 4, rowsAfter: 3, countBefore: 5, countAfter: 3 },
      { target: "e_1mo", from: at("02-01"), rowsBefore: 5, rowsAfter: 4, countBefore: 6, countAfter: 4 },
    ]);
    expect([await db.rows("e_1m", "*"), await statusOf(tidemark)]).toEqual(before);
    expect((await succeeds(tidemark.rerun("e", { ...span, force: true })))[0].changes).toEqual(dry.changes);
  });
}
