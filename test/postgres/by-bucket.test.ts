import pg from "pg";
import { avg, count, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { postgres } from "../support/databases.js";
import { at, rollup, run } from "../support/world.js";

const TIME = `'${at("03-04")}'::timestamptz + i * INTERVAL '10 s'`;
/** In a wide table, even reading a whole index is cheaper than a scan. */
const WIDE = `repeat('x', 500) AS pad, i AS id, ${TIME}`;
const SECOND_IN_INDEX = `DO $$ BEGIN
  DROP INDEX e_ts_idx; CREATE INDEX ON e (ts) WHERE v = 6; CREATE INDEX ON e (id, ts); END $$`;
const MEASURES = { n: count(), s: sum("v"), mean: avg("v") };

/** Six days with 360 rows an hour, of which one is on the hour. New York's clocks change in the last. */
async function dense(time = TIME, order = "i", step = 1) {
  const db = await postgres.open();
  await db.sql(`CREATE TABLE e AS SELECT ${time} AS ts, nullif(i % 3, 0) AS k, i % 7 AS v, ${TIME} AS instant
    FROM generate_series(0, ${6 * 8640 - 1}, ${step}) i ORDER BY ${order}`);
  await db.sql("CREATE INDEX ON e (ts)");
  await db.sql("ANALYZE e");
  const sent = vi.spyOn(pg.Client.prototype, "query");
  onTestFinished(() => sent.mockRestore());
  const readsByBucket = async (work) => {
    sent.mockClear();
    await work;
    return sent.mock.calls.some((call) => /^(?!.*EXPLAIN).*tidemark_start/.test(JSON.stringify(call)));
  };
  return { db, readsByBucket };
}

function hourly({ source, ...options }: any = {}) {
  return rollup({ grain: "1h", dimensions: ["k"], measures: MEASURES, sweeps: { daily: "1d" }, source, ...options });
}

async function expectRight(db, { keys = "k,", where = "true", hour = "date_trunc('hour', instant)" } = {}) {
  expect(await db.query(`SELECT ts, ${keys} n, s, mean::numeric(9, 3) FROM e_1m`)).toEqual(
    await db.query(
      `SELECT ${hour}, ${keys} count(*), sum(v), avg(v)::numeric(9, 3) FROM e WHERE ${where} GROUP BY ${keys} 1`,
    ),
  );
}

describe.skipIf(!postgres.available)("history with many rows in each bucket", () => {
  const local = (time) => `(${time}) AT TIME ZONE 'America/New_York'`;
  test.each([
    ["an instant", TIME, {}, {}],
    ["no dimension", TIME, { dimensions: [] }, { keys: "" }],
    ["a filter", TIME, { source: { where: sql`v < 5 OR k = 1` } }, { where: "v < 5 OR k = 1" }],
    ["tracking by xid", TIME, { track: { by: "xid" } }, {}],
    ["seconds", `extract(epoch FROM ${TIME})::int`, { source: { timeUnit: "s" } }, {}],
    ["microseconds", `(extract(epoch FROM ${TIME}) * 1e6)::bigint`, { source: { timeUnit: "us" } }, {}],
    ["a local time", local(TIME), { source: { timeZone: "America/New_York" } }, { hour: "date_trunc('hour', ts)" }],
  ])("is filled and audited a bucket at a time, with %s", async (_, time, options, oracle) => {
    const { db, readsByBucket } = await dense(time);
    const tidemark = await db.tidemark(hourly(options));
    await tidemark.apply({ now: at("10:00") });
    expect(await readsByBucket(run(tidemark, "10:00"))).toBe(true);
    await expectRight(db, oracle);

    await db.sql(`UPDATE e SET v = 0 WHERE instant IN ('${at("03-04 00:00")}', '${at("03-06 07:59:50")}')`);
    await db.sql(`UPDATE e SET v = 6 WHERE instant = '${at("03-07 03:00")}'`);
    await db.sql(`UPDATE e_1m SET s = s + 1 WHERE extract(hour FROM ts) = 5`);
    await run(tidemark, "10:01", "tick");
    expect(await readsByBucket(run(tidemark, "10:01", "daily"))).toBe(true);
    await expectRight(db, oracle);
  });

  const narrow = `instant BETWEEN '${at("03-07 02:00")}' AND '${at("03-07 02:10")}'`;
  test.each([
    ["the rows lie in another order", [TIME, "md5(i::text)"], "SELECT", "true"],
    ["buckets have few rows", [TIME, "i", 3], "SELECT", "true"],
    ["the time is second in its only whole index", [WIDE], SECOND_IN_INDEX, "true"],
    ["a filter has an index of its own", [], "CREATE INDEX ON e (instant)", narrow],
    ["a filter reads another table", [], "CREATE TABLE kinds AS SELECT 9 AS v", "v NOT IN (SELECT v FROM kinds)"],
  ])("is read as usual when %s", async (_, shape, setUp, where) => {
    const { db, readsByBucket } = await dense(...shape);
    await db.sql(setUp);
    const tidemark = await db.tidemark(hourly({ source: { where: sql(Object.assign([where], { raw: [where] })) } }));
    expect(await readsByBucket(run(tidemark, "10:00"))).toBe(false);
    await expectRight(db, { where });
  });
});
