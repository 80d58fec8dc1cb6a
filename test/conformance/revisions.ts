import { approxCountDistinct, avg, count, countDistinct, max, sql, sum } from "tidemark";
import { expect, test } from "vitest";
import { at, expectClean, held, retentionSince, rollup, run, succeeds } from "../support/world.js";

/** Changed definitions and forced re-runs, where they meet a purged source or a pruned level. */
export function revisions(database) {
  const measures = { n: count(), s: sum("v") };
  const withC = { ...measures, c: count("v") };
  const levels = { "1d": "e_1d", "1mo": "e_1mo" };

  async function built(options, rows = ["02-10 09:00=1", "03-01 09:00=2", "03-08 09:00=4", "03-09 09:00=8"]) {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", ...rows);
    let source = {};
    const job = (more = {}) => db.tidemark(rollup({ grain: "1h", target: "e_1h", source, ...options, ...more }));
    const first = await job();
    await run(first, "10:00");
    let minute = 10;
    const apply = async ({ dropHistory = false, ...more } = {}) => {
      const tidemark = await job(more);
      const { jobs, errors } = await tidemark.apply({ now: at(`10:${++minute}`), dropHistory });
      expect([errors, jobs[0]?.passes.filter(({ outcome }) => outcome !== "success")]).toEqual([undefined, []]);
      return tidemark;
    };
    const change = async (more = {}) => {
      const tidemark = await apply(more);
      await run(tidemark, `10:${minute}`);
      return tidemark;
    };
    /** From now on, the job declares the purge of its source. */
    const purge = async (...tables) => {
      if (tables.includes("e")) source = { retention: at("03-05") };
      for (const table of tables) await db.sql(`DELETE FROM ${table} WHERE ts < '2025-03-05'`);
    };
    return { db, first, job, apply, change, purge };
  }
  const everything = { from: at("01-01"), to: at("03-11") };

  test("dropping a measure and taking that back keeps its history at every level", async () => {
    const { db, change, purge } = await built({ levels });
    await purge("e");
    await change({ measures: { n: count() } });
    const tidemark = await change();
    await tidemark.verify({ ...everything, repair: true });
    expect(await db.rows("e_1d")).toEqual(["02-10 00:00 1 1", "03-01 00:00 1 2", "03-08 00:00 1 4", "03-09 00:00 1 8"]);
    expect(await db.rows("e_1mo")).toEqual(["02-01 00:00 1 1", "03-01 00:00 3 14"]);
  });

  test("a measure of a new type leaves the old values behind the horizon, at every level", async () => {
    const { db, change, purge } = await built({ levels });
    await purge("e");
    const tidemark = await change({ measures: { n: count(), s: max("v") } });
    await tidemark.verify({ ...everything, repair: true });
    expect(await db.rows("e_1mo")).toEqual(["02-01 00:00 1 1", "03-01 00:00 3 NULL"]);
  });

  test.each([
    ["exact", countDistinct],
    ["approximate", approxCountDistinct],
  ])("a new rolling view keeps the %s distinct counts behind the horizon", async (_, distinct) => {
    const { db, change, purge } = await built({ levels, measures: { u: distinct("v") } });
    await purge("e");
    const before = [await db.rows("e_1d", "ts, u"), await db.rows("e_1mo", "ts, u")];
    const tidemark = await change({ rollingViews: { "7d": "e_7d" } });
    await tidemark.verify({ ...everything, repair: true });
    expect([await db.rows("e_1d", "ts, u"), await db.rows("e_1mo", "ts, u")]).toEqual(before);
    await change({ rollingViews: { "7d": "e_7d" }, levels: { ...levels, "1w": "e_1w" } });
    expect(await db.rows("e_1w", "ts")).toEqual(["02-10 00:00", "02-24 00:00", "03-03 00:00"]);
  });

  test("a rolling view moves to a new level only once that is filled", async () => {
    const { db, apply } = await built({ rollingViews: { "2d": "e_2d" } });
    const tidemark = await apply({ levels });
    expect(await db.rows("e_2d")).toContain("03-09 09:00 2 12");
    await run(tidemark, "10:20");
    expect(await db.rows("e_2d")).toContain("03-09 00:00 2 12");
  });

  test("a measure with state can be added under a level that is longer than the retention", async () => {
    const { db, change } = await built({ levels: { "1d": "e_1d", all: "e_all" } });
    await change({ source: { retention: retentionSince("03-05") }, measures: { ...measures, mean: avg("v") } });
    expect(await db.rows("e_1d", "ts, mean")).toEqual(
      expect.arrayContaining(["03-01 00:00 NULL", "03-08 00:00 4", "03-09 00:00 8"]),
    );
  });

  test("a changed measure that its column would round is refused", async () => {
    const { db, job } = await built({ measures: { x: max("v") } });
    for (const x of [avg("v"), max(sql`v * 0.3`)]) {
      const { errors } = await (await job({ measures: { x } })).apply({ now: at("10:01") });
      expect(errors).toMatchObject([{ errorCode: "BAD_JOB", error: expect.stringContaining("would round") }]);
    }
    expect(await db.rows("e_1h", "x")).toEqual(["1", "2", "4", "8"]);
  });

  test.each([
    ["with a new grain below", [{ measures: withC, grain: "30m", dropHistory: true }]],
    ["with a later start", [{ measures: withC, since: at("03-09") }]],
    [
      "once the finest level is dropped",
      [{ measures: withC }, { measures: withC, grain: "1d", target: "e_1d", levels: { "1mo": "e_1mo" } }],
    ],
  ])("a new measure is never partial %s", async (_, steps) => {
    const { db, change, purge } = await built({ levels });
    await purge("e");
    let tidemark;
    for (const step of steps) tidemark = await change(step);
    await db.insert("e", "10:20=16");
    await run(tidemark, "10:21");
    expect(await db.rows("e_1mo", "ts, n, s, c")).toEqual(["02-01 00:00 1 1 NULL", "03-01 00:00 4 30 NULL"]);
  });

  test("what a dropped level still owed falls to the one that takes its place", async () => {
    const { db, apply, change } = await built({ levels });
    await apply({ measures: withC });
    await change({ measures: withC, grain: "1d", target: "e_1d", levels: { "1mo": "e_1mo" } });
    expect(await db.rows("e_1mo", "ts, n, c")).toEqual(["02-01 00:00 1 1", "03-01 00:00 3 3"]);
  });

  test("a purge that no pass has seen yet still protects the levels above a new grain", async () => {
    const { db, job, purge } = await built({ levels: { "1y": "e_1y" } });
    await purge("e");
    const tidemark = await job({ grain: "30m", source: {} });
    await tidemark.apply({ now: at("10:01"), dropHistory: true });
    await held(tidemark.run({ now: at("10:01") }));
    expect(await db.rows("e_1y")).toEqual(["01-01 00:00 4 15"]);
  });

  test("so it does when the finest level is lost", async () => {
    const { db, first, purge } = await built({ levels: { "1y": "e_1y" } });
    await purge("e");
    await db.sql("TRUNCATE TABLE e_1h");
    await held(first.run({ now: at("10:01") }));
    expect(await db.rows("e_1y")).toEqual(["01-01 00:00 4 15"]);
  });

  test("a rebuild over a source that was emptied long ago leaves the current bucket open", async () => {
    const { db, change } = await built({ grain: "1d" });
    await db.sql("TRUNCATE TABLE e");
    const tidemark = await change({ dimensions: ["v"], source: { retention: at("03-10") } });
    await db.insert("e", "10:20=16");
    await run(tidemark, "10:21");
    expect(await db.rows("e_1h")).toEqual([
      "00:00 1 16",
      "02-10 00:00 1 1",
      "03-01 00:00 1 2",
      "03-08 00:00 1 4",
      "03-09 00:00 1 8",
    ]);
  });

  test.each([
    ["new", {}, { levels: { "1mo": "e_1mo" } }],
    ["rebuilt", { levels }, { levels: { ...levels, "1mo": { table: "e_1mo", timeAs: "date" } } }],
  ])("a %s level gets what was pruned below it from the source", async (_, before, after) => {
    const { db, change, purge } = await built(before);
    await purge("e_1h", ...(before.levels ? ["e_1d"] : []));
    await change(after);
    expect(await db.rows("e_1mo")).toEqual(["02-01 00:00 1 1", "03-01 00:00 3 14"]);
  });

  test("a level that is taken back does not pass on what it missed", async () => {
    const { db, change, purge } = await built({ levels }, ["02-10 09:00=1", "03-08 09:00=4", "03-09 09:00=8"]);
    const without = await change({ levels: { "1mo": "e_1mo" } });
    await db.insert("e", "03-01 09:00=2");
    await succeeds(without.rerun("e", everything));
    await purge("e", "e_1h");
    await change();
    expect(await db.rows("e_1mo")).toEqual(["02-01 00:00 1 1", "03-01 00:00 3 14"]);
  });

  test("a changed filter empties the old buckets whose rows it leaves out", async () => {
    const { db, change } = await built({ levels });
    await expectClean(await change({ source: { where: sql`v > 2` } }));
    expect(await db.rows("e_1mo")).toEqual(["03-01 00:00 2 12"]);
  });

  test("a new zone is a change to the fragments that run in it", async () => {
    const { job } = await built({ grain: "1m", measures: { n: count({ where: sql`ts >= '2025-03-09'` }) } });
    expect((await (await job({ timeZone: "Asia/Tokyo" })).plan()).jobs[0].changes).toHaveLength(1);
  });

  test.each([
    ["the level below", measures, ["e", "e_1h"]],
    ["the source", { ...measures, spread: sql`max(v) - min(v)` }, ["e"]],
  ])("force erases nothing outside its span from a level that reads %s", async (_, kept, tables) => {
    const { db, job, purge } = await built({ levels: { "1mo": "e_1mo" }, measures: kept });
    await purge(...tables);
    const first = await job();
    const [pass] = await succeeds(first.rerun("e", { from: at("03-08"), to: at("03-10"), force: true }));
    expect(await db.rows("e_1mo")).toEqual(["02-01 00:00 1 1", "03-01 00:00 3 14"]);
    expect(pass.spared).toEqual([{ target: "e_1mo", from: at("03-01"), to: at("04-01") }]);
    await succeeds(first.rerun("e", { from: at("03-01"), to: at("03-10"), force: true }));
    expect(await db.rows("e_1mo")).toEqual(["02-01 00:00 1 1", "03-01 00:00 2 12"]);
  });
}
