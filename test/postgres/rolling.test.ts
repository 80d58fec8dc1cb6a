import { describe, expect, inject, test } from "vitest";
import { countDistinct } from "../../src/index.js";
import { countDifferences, query } from "../../bench/workload.js";
import { createDatabase } from "../servers/postgres.js";
import { postgres } from "../support/databases.js";
import { at, expectClean, rollup, run, series, succeeds } from "../support/world.js";
import { rollingUsers } from "./rolling.js";

/** The rows of the level that a query reads, kept or not. */
async function rowsRead(url: string, sql: string): Promise<number> {
  const [row] = await query(url, `EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ${sql}`);
  const own = (node) => (node["Actual Rows"] + (node["Rows Removed by Filter"] ?? 0)) * node["Actual Loops"];
  const total = (node): number =>
    (node.Plans ?? []).reduce((sum, child) => sum + total(child), node["Relation Name"] === "e_1d" ? own(node) : 0);
  return total(row["QUERY PLAN"][0].Plan);
}

describe.skipIf(!postgres.available)("reading a rolling view", () => {
  test.each([0, 5])("one day, or the newest, reads little more than its window, with %i keys", async (keys) => {
    const url = await createDatabase(inject("postgresUrl"));
    const { oneDay, newest } = await rollingUsers(url, { days: 1000, users: 100, rowsPerDay: 10, keys });
    const window = 30 * (keys || 1);
    for (const sql of [oneDay, newest]) {
      const read = await rowsRead(url, sql);
      expect(read).toBeGreaterThanOrEqual(window);
      // To see that a day has no more rows, a sort may take the first row of the next one.
      expect(read).toBeLessThan(3 * window);
    }
    const [k, groups] = keys > 0 ? ["k, ", ", k"] : ["", ""];
    const oracle = `SELECT day, ${k}count(*), count(DISTINCT id)
      FROM e, generate_series(date_trunc('day', ts), ts + INTERVAL '29 days', '1 day') day
      WHERE day <= (SELECT max(ts) FROM e) GROUP BY day${groups}`;
    expect(await countDifferences(url, `SELECT ts, ${k}n, users FROM e_30d`, oracle)).toBe(0);
  });

  test("large, small and empty sets merge into the counts and the sets that the source gives", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "time", v: "bigint", t: "text" });
    await db.sql(`INSERT INTO e SELECT '2025-03-10 08:00Z'::timestamptz + i % 2 * INTERVAL '1 hour', v, t
      FROM (VALUES (NULL, 6000), ('small', 9), ('empty', 2)) sizes (t, size), generate_series(1, size) i,
      LATERAL (SELECT CASE WHEN size > 2 THEN i / 3 END) ids (v)`);
    const options = { grain: "1h", dimensions: ["t"], measures: { users: countDistinct("v") } };
    const merging = { levels: { "1d": "e_1d" }, rollingViews: { "2h": "e_2h" } };
    const tidemark = await db.tidemark(rollup({ ...options, ...merging }));
    await run(tidemark, "10:00");
    await expectClean(tidemark);
    const counts = await db.query("SELECT t, count(DISTINCT v) FROM e GROUP BY t");
    expect(await db.rows("e_2h WHERE ts = '2025-03-10 09:00Z'", "t, users")).toEqual(counts);
    expect(await db.rows("e_1d", "t, users")).toEqual(counts);
    const direct = { name: "direct", target: "direct", grain: "1d", rollingViews: { "2d": "direct_2d" } };
    await run(await db.tidemark(rollup({ ...options, ...direct })), "10:00");
    expect(await db.rows("e_1d", "t, users__sha")).toEqual(await db.rows("direct", "t, users__sha"));
  });
});

describe.skipIf(!postgres.available)("replacing a rolling view", () => {
  test("ticks leave it alone, also while its level is refilled, and a clock change hides no whole window", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", ...series("01-01 18:00", 72, 24));
    const job = rollup({ grain: "1d", timeZone: "America/New_York", rollingViews: { "3d": "e_3d" } });
    const tidemark = await db.tidemark(job);
    const version = () => db.query("SELECT xmin FROM pg_rewrite WHERE ev_class = 'e_3d'::regclass");
    await run(tidemark, "03-13 20:00");
    await db.sql("DELETE FROM e_1m WHERE ts < '2025-03-08'");
    await run(tidemark, "03-13 20:01", "tick");
    expect(await db.rows("e_3d", "n")).toEqual(["3", "3", "3", "3"]);
    const pruned = await version();
    await db.insert("e", "03-13 20:01=1");
    await run(tidemark, "03-13 20:02", "tick");
    expect(await version()).toEqual(pruned);

    await db.sql("TRUNCATE e_1m");
    await run(tidemark, "03-13 20:03", "tick");
    const emptied = await version();
    await succeeds(tidemark.rerun("e", { from: at("03-01"), to: at("03-13") }));
    await run(tidemark, "03-13 20:04", "tick");
    expect(await version()).toEqual(emptied);
    await run(tidemark, "03-13 20:05");
    expect(await db.rows("e_3d")).toHaveLength(72);
  });
});
