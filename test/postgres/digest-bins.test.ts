import { quantile } from "tidemark";
import { describe, expect, test } from "vitest";
import { drain, queue } from "../queue/support.js";
import { hasSketchExtensions, postgres } from "../support/databases.js";
import { applyAndRun, at, expectClean, rollup, run } from "../support/world.js";

const measures = { p95: quantile("v", 0.95) };
const OPTIONS = { measures, levels: { "1h": "e_1h", "1d": "e_1d" }, rollingViews: { "2h": "e_2h" } };

/** Five hours from `start`, in each of which the 95th percentile lies beside a jump in the values. */
function jumps(start) {
  return `SELECT timestamptz '${at(start)}' + h * interval '1 hour' + i % 7 * interval '1 minute' AS ts, 'k' AS k,
    CASE WHEN i > 3796 + 2 * h THEN 1000 ELSE 10 END AS v FROM generate_series(0, 4) h, generate_series(1, 4000) i`;
}

/** How many of the five hours from `start` have their quantile within 2%. */
async function closeHours(db, table, start) {
  const exact = `SELECT date_trunc('hour', ts) AS ts, percentile_cont(0.95) WITHIN GROUP (ORDER BY v) AS p95
    FROM (${jumps(start)}) given GROUP BY 1`;
  const [count] = await db.rows(
    `${table} t JOIN (${exact}) exact USING (ts) WHERE abs(t.p95 / exact.p95 - 1) <= 0.02`,
    "count(*)",
  );
  return Number(count);
}

/** Gives a job's tables the columns of release 0.1.0, and values from the digest alone. */
async function withDigestAlone(options) {
  const db = await postgres.open();
  await db.sql(`CREATE TABLE e AS ${jumps("00:00")} UNION ALL ${jumps("05:00")}`);
  await run(await db.tidemark(rollup(options)), "10:00");
  await db.sql("DROP VIEW IF EXISTS e_2h");
  for (const table of ["e_1m", "e_1h", "e_1d"]) await db.sql(`ALTER TABLE ${table} DROP p95__bins`);
  await db.sql("UPDATE e_1h SET p95 = (SELECT tdigest_percentile(d, 0.95) FROM (VALUES (p95__digest)) own (d))");
  return db;
}

describe.skipIf(!hasSketchExtensions)("a quantile from a tdigest", () => {
  test("is within 2% beside a jump in the values", async () => {
    const db = await postgres.open();
    await db.sql(`CREATE TABLE e AS ${jumps("00:00")}`);
    await db.sql("UPDATE e SET v = v - 10 * extract(hour FROM ts AT TIME ZONE 'UTC')");
    await run(await db.tidemark(rollup(OPTIONS)), "10:00");
    const exact = `(SELECT date_trunc('hour', ts) AS ts, percentile_cont(0.95) WITHIN GROUP (ORDER BY v) AS p95
      FROM e GROUP BY 1) exact`;
    const close = `e_1h JOIN ${exact} USING (ts) WHERE abs(e_1h.p95 - exact.p95) <= 0.02 * abs(exact.p95)`;
    expect(await db.rows(close, "count(*)")).toEqual(["5"]);
  });

  test("gains that bound in tables that have only the digest, and keeps its expired values", async () => {
    const db = await withDigestAlone(OPTIONS);
    expect(await closeHours(db, "e_1h", "05:00")).toBeLessThan(5);
    const expired = () =>
      Promise.all(
        ["e_1m", "e_1h"].map((table) => db.rows(`${table} WHERE ts < '${at("05:00")}'`, "ts, p95, p95__digest")),
      );
    const before = await expired();
    await db.sql(`DELETE FROM e WHERE ts < '${at("05:00")}'`);
    const tidemark = await db.tidemark(rollup({ ...OPTIONS, source: { retention: at("05:00") } }));
    expect((await tidemark.plan()).jobs[0].ddl.join()).toContain('ADD COLUMN IF NOT EXISTS "p95__bins"');

    await db.sql(`INSERT INTO e ${jumps("10:00")}`);
    await run(tidemark, "15:00", "tick");
    expect(await closeHours(db, "e_1h", "10:00")).toBe(5);
    await run(tidemark, "03-20 00:00");
    expect(await closeHours(db, "e_1h", "05:00")).toBe(5);
    expect(await expired()).toEqual(before);
    // Bins of only a part of the day would bound it by the wrong values.
    expect(await db.rows("e_1d", "tdigest_count(p95__digest), p95 > 0, p95__bins")).toEqual(["60000 t NULL"]);
    await expectClean(tidemark, { from: at("05:00") });
    expect((await tidemark.plan()).jobs).toMatchObject([{ changes: [], ddl: [] }]);
  });

  test("gains it in a rebuild that is the first command, which carries the expired values", async () => {
    const options = { ...OPTIONS, rollingViews: undefined };
    const db = await withDigestAlone(options);
    const expired = () => db.rows(`e_1m WHERE ts < '${at("05:00")}'`, "ts, p95, p95__digest");
    const before = await expired();
    await db.sql(`DELETE FROM e WHERE ts < '${at("05:00")}'`);
    const rebuilt = rollup({ ...options, dimensions: ["k"], source: { retention: at("05:00") } });
    await applyAndRun(await db.tidemark(rebuilt));
    expect(await closeHours(db, "e_1h", "05:00")).toBe(5);
    expect(await expired()).toEqual(before);
  });

  test("gains it in the new buckets of a queue, also under a new name", async () => {
    const db = await postgres.open();
    await db.sql(`CREATE TABLE q AS ${jumps("00:00")}`);
    const options = { batchSize: 1500, rollup: { measures, grain: "1h" } };
    await drain(await db.tidemark(queue(options)));
    await db.sql("ALTER TABLE q_1m DROP p95__bins");
    const before = await db.rows("q_1m", "ts, p95");
    await db.sql(`INSERT INTO q ${jumps("05:00")}`);
    const { passes } = await (await db.tidemark(queue(options))).run({ now: at("10:00") });
    expect(passes).toMatchObject([{ outcome: "success" }]);
    expect(await closeHours(db, "q_1m", "05:00")).toBe(5);
    expect(await db.rows(`q_1m WHERE ts < '${at("05:00")}'`, "ts, p95")).toEqual(before);
    const renamed = await db.tidemark(queue({ ...options, name: "renamed" }));
    expect((await renamed.apply({ adopt: true })).errors).toBeUndefined();
  });
});
