import { avg, count, max, sql, sum } from "tidemark";
import { expect, test } from "vitest";
import { at, expectClean, rollup, run } from "../support/world.js";

export function changes(database) {
  const measures = { n: count(), s: sum("v") };
  const withTop = { ...measures, top: max("v") };

  async function purged(options = {}) {
    const db = await database.open();
    await db.table("e", { ts: "time", k: "text", v: "bigint" });
    await db.insert(
      "e",
      ["03-01 09:00", "x", 3],
      ["03-08 09:00", "x", 1],
      ["03-09 09:00", "x", 4],
      ["03-09 10:00", "y", 6],
    );
    const job = (more = {}) => {
      const source = { retention: at("03-09"), ...options.source, ...more.source };
      return db.tidemark(rollup({ grain: "1d", ...options, ...more, source }));
    };
    await run(await job(), "10:00");
    await db.sql("DELETE FROM e WHERE ts < '2025-03-05'");
    return { db, job };
  }

  async function apply(tidemark, now = "10:01", options = {}) {
    const { jobs, errors } = await tidemark.apply({ now: at(now), ...options });
    expect(errors).toBeUndefined();
    expect(jobs[0].passes.filter(({ outcome }) => outcome !== "success")).toEqual([]);
    return jobs[0];
  }

  test("a new measure keeps old history, and a new dimension builds a new table and keeps the old", async () => {
    const { db, job } = await purged();
    const second = await job({ measures: withTop });
    expect((await second.plan()).jobs[0]).toMatchObject({
      changes: ["the new measure top"],
      ddl: [expect.stringContaining("ADD COLUMN")],
    });
    await apply(second);
    expect(await db.rows("e_1m")).toHaveLength(3);
    await run(second, "10:01");
    const history = ["03-01 00:00 1 3 NULL", "03-08 00:00 1 1 NULL", "03-09 00:00 2 10 6"];
    expect(await db.rows("e_1m", "ts, n, s, top")).toEqual(history);

    const third = await job({ measures: withTop, dimensions: ["k"] });
    expect((await third.run({ now: at("10:02") })).passes).toMatchObject([
      { outcome: "failure", errorCode: "BAD_JOB", error: expect.stringContaining("tidemark apply e") },
    ]);
    expect(await db.rows("e_1m", "ts, n, s, top")).toEqual(history);
    const { passes } = await apply(third, "10:02");
    const old = (await db.tables()).find((name) => name.startsWith("e_1m__old_"));
    expect(passes[0].notes).toEqual([expect.stringContaining(old)]);
    await run(third, "10:03");
    expect(await db.rows(old, "ts, n, s, top")).toEqual(history);
    expect(await db.rows("e_1m", "ts, k, n, s")).toEqual([
      "03-01 00:00 NULL 1 3",
      "03-08 00:00 NULL 1 1",
      "03-09 00:00 x 1 4",
      "03-09 00:00 y 1 6",
    ]);
    // A runner that still has the old file stops, and writes nothing to the new table.
    expect((await second.run({ now: at("10:04") })).passes).toMatchObject([{ errorCode: "BAD_JOB" }]);
  });

  test("a new measure is NULL, never partial, in any bucket that starts before the horizon", async () => {
    const options = { levels: { "1w": "e_1w", "1mo": "e_1mo", "1y": "e_1y" }, rollingViews: { "3d": "e_3d" } };
    const { db, job } = await purged(options);
    await db.insert("e", ["09:00", "x", 2], ["03-11 09:00", "x", 8]);
    const tidemark = await job({ measures: { ...measures, mean: avg("v"), c: count("v") } });
    await apply(tidemark, "03-11 10:00");
    await run(tidemark, "03-11 10:00");
    const columns = "ts, n, mean, c";
    expect(await db.rows("e_1w", columns)).toEqual([
      "00:00 2 5 2",
      "02-24 00:00 1 NULL NULL",
      "03-03 00:00 3 NULL NULL",
    ]);
    expect(await db.rows("e_1mo", columns)).toEqual(["03-01 00:00 6 NULL NULL"]);
    expect(await db.rows("e_1y", columns)).toEqual(["01-01 00:00 6 NULL NULL"]);
    expect(await db.rows("e_3d", columns)).toEqual(expect.arrayContaining(["00:00 4 NULL NULL", "03-11 00:00 4 5 4"]));
    await expectClean(tidemark);
  });

  test("with the whole source still there, a new measure fills every level", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "01-05 08:00=7", "09:00=2");
    const levels = { "1d": "e_1d", "1y": "e_1y" };
    await run(await db.tidemark(rollup({ levels })), "10:00");
    const tidemark = await db.tidemark(rollup({ levels, measures: withTop }));
    await apply(tidemark);
    await run(tidemark, "10:01", "tick");
    expect(await db.rows("e_1y", "n, top")).toEqual(["2 NULL"]);
    await run(tidemark, "10:01");
    expect(await db.rows("e_1y", "n, top")).toEqual(["2 7"]);
  });

  test("a new level is built from all the history below it", async () => {
    const { db, job } = await purged();
    const tidemark = await job({ levels: { "1mo": "e_1mo" } });
    expect((await apply(tidemark)).changes).toEqual(["the new level e_1mo"]);
    await run(tidemark, "10:01");
    expect(await db.rows("e_1mo")).toEqual(["03-01 00:00 4 14"]);
  });

  test("a changed filter recomputes history back to the horizon, and old values stay readable until then", async () => {
    const { db, job } = await purged({ levels: { "1mo": "e_1mo" } });
    const tidemark = await job({ source: { where: sql`k = 'y'` } });
    await apply(tidemark);
    expect(await db.rows("e_1m")).toContain("03-09 00:00 2 10");
    await run(tidemark, "10:01");
    expect(await db.rows("e_1m")).toEqual(["03-01 00:00 1 3", "03-08 00:00 1 1", "03-09 00:00 1 6"]);
    expect(await db.rows("e_1mo")).toEqual(["03-01 00:00 3 10"]);
  });

  test("a new grain below leaves the levels above in place, with their history", async () => {
    const { db, job } = await purged({ levels: { "1w": "e_1w" } });
    const tidemark = await job({ grain: "1h" });
    await apply(tidemark, "10:01", { dropHistory: true });
    await db.insert("e", ["10:00:30", "x", 32]);
    await run(tidemark, "10:02");
    expect(await db.rows("e_1m")).toEqual(["03-09 09:00 1 4", "03-09 10:00 1 6", "10:00 1 32"]);
    expect(await db.rows("e_1w")).toEqual(["00:00 1 32", "02-24 00:00 1 3", "03-03 00:00 3 11"]);
  });

  test("until a rebuild is whole, readers see the old table, and going back gives it up", async () => {
    const { db, job } = await purged({ rollingViews: { "7d": "e_7d" } });
    const before = await db.rows("e_1m");
    // The subquery returns several rows, so this rebuild cannot finish.
    const broken = await job({ dimensions: ["k"], source: { where: sql`v < (SELECT v FROM e)` } });
    const { jobs, errors } = await broken.apply({ now: at("10:01") });
    expect(errors?.length ?? jobs[0].passes.filter(({ outcome }) => outcome === "failure").length).toBe(1);
    expect(await db.rows("e_1m")).toEqual(before);
    const original = await job();
    await apply(original, "10:02");
    await run(original, "10:02");
    expect(await db.rows("e_1m")).toEqual(before);
    const keyed = await job({ dimensions: ["k"] });
    await apply(keyed, "10:03");
    expect(await db.rows("e_7d", "ts, k, n")).toEqual(["03-01 00:00 NULL 1", "03-08 00:00 NULL 1"]);
  });

  test("schedules, lookbacks, retention and the layout of SQL are no change", async () => {
    const { job } = await purged({ source: { where: sql`v > 0 AND k <> 'A  b'` } });
    const source = { retention: "2025-03-06", where: sql`\r\n  V > 0\r\n  and k <> 'A  b'\r\n` };
    await run(await job({ schedule: "*/5 * * * *", lookback: "1h", sweeps: false, timeout: "1m", source }), "10:05");
    expect((await (await job({ source: { where: sql`v > 0 AND k <> 'a b'` } })).plan()).jobs[0].changes).toHaveLength(
      1,
    );
  });
}
