import {
  approxCountDistinct,
  avg,
  bloom,
  count,
  countBy,
  countMin,
  last,
  max,
  ratio,
  sql,
  stddev,
  sum,
  topK,
} from "tidemark";
import { describe, expect, test } from "vitest";
import { drain, failure, queue } from "../queue/support.js";
import { execute } from "../schema/support.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { applyAndRun, at, expectClean, refusal, retentionSince, rollup, run } from "../support/world.js";
import { between, failure as failedPass, openMariadb } from "../sync/scene.js";
import { start, tick, tracked } from "../xid/support.js";

describe.skipIf(!postgres.available)("a source column that changes its type", () => {
  const TIMES = { wall: "ts::timestamp", instant: "ts", epoch: "extract(epoch FROM ts)::bigint" };
  const sourceOf = (kind) => (kind === "epoch" ? { timeUnit: "s" } : {});

  test.each([
    ["wall", "instant", "timestamptz USING ts AT TIME ZONE 'UTC'"],
    ["instant", "wall", "timestamp USING ts AT TIME ZONE 'UTC'"],
    ["epoch", "instant", "timestamptz USING to_timestamp(ts)"],
    ["wall", "epoch", "bigint USING extract(epoch FROM ts)"],
  ])("a time column that goes from %s to %s shifts no bucket of a rollup or a queue", async (from, to, alteration) => {
    const db = await postgres.open();
    const rows = (kind) =>
      `SELECT ${TIMES[kind]} AS ts, 1::bigint AS v FROM generate_series(timestamptz '2025-03-09 04:00Z', '2025-03-10 09:00Z', '1 hour') ts`;
    await execute(db, `CREATE TABLE e AS ${rows(from)}`, `CREATE TABLE q AS ${rows(from)}`);
    const options = (kind) => ({ source: sourceOf(kind), timeZone: "Asia/Tokyo" });
    const rollupOf = (kind) => db.tidemark(rollup({ ...options(kind), levels: { "1d": "e_1d" } }));
    const queueOf = (kind) => db.tidemark(queue({ ...options(kind), rollup: { target: "q_1d", grain: "1d" } }));
    let [rolling, draining] = [await rollupOf(from), await queueOf(from)];
    await run(rolling, "10:00");
    await drain(draining);
    await execute(db, `ALTER TABLE e ALTER ts TYPE ${alteration}`, `ALTER TABLE q ALTER ts TYPE ${alteration}`);
    await db.sql(`INSERT INTO q ${rows(to)}`);
    expect((await rolling.run({ now: at("10:01"), kind: "daily" })).passes).toMatchObject([{ errorCode: "BAD_JOB" }]);
    expect(await failure(draining)).toMatch(/"ts"/);

    if ([from, to].includes("epoch")) [rolling, draining] = [await rollupOf(to), await queueOf(to)];
    expect((await applyAndRun(rolling)).changes[0]).toContain('the column "ts" has changed');
    expect((await draining.apply()).errors).toBeUndefined();
    await drain(draining);
    expect(await db.rows("e_1m", "count(*), min(ts)")).toEqual(["30 03-09 04:00"]);
    expect(await db.rows("e_1d", "ts, n")).toEqual(["03-08 15:00 11", "03-09 15:00 19"]);
    expect(await db.rows("q_1d", "ts, n")).toEqual(["03-08 15:00 22", "03-09 15:00 38"]);
  });

  test.each([
    ["instant", "timestamptz USING ts AT TIME ZONE 'UTC'"],
    ["epoch", "bigint USING extract(epoch FROM ts)"],
  ])("expired buckets stay at their moments when a zoneless column becomes an %s", async (to, alteration) => {
    const db = await postgres.open();
    await db.table("e", { ts: "local", v: "bigint" });
    await db.insert("e", "03-02 20:00=1", "10:00=2");
    const options = { timeZone: "Asia/Tokyo", measures: { s: sum("v"), v: last("v") }, levels: { "1d": "e_1d" } };
    await run(await db.tidemark(rollup(options)), "10:01");
    await execute(db, "DELETE FROM e WHERE v = 1", `ALTER TABLE e ALTER ts TYPE ${alteration}`);
    await applyAndRun(await db.tidemark(rollup({ ...options, source: { ...sourceOf(to), retention: "2025-03-05" } })));
    expect(await db.rows("e_1m", "ts, s, v")).toEqual(["03-02 20:00 1 1", "10:00 2 2"]);
    expect(await db.rows("e_1d", "ts, s")).toEqual(["03-02 15:00 1", "03-09 15:00 2"]);
  });

  test("a queue keeps its rows until apply has widened its measures and its dimension", async () => {
    const db = await postgres.open();
    await db.table("q", { ts: "time", k: "int", v: "int" });
    await db.insert("q", ["10:00", 1, 1]);
    const measures = { s: sum("v"), hi: max("v"), mean: avg("v"), newest: last("v") };
    const tidemark = await db.tidemark(queue({ rollup: { dimensions: ["k"], measures } }));
    await drain(tidemark);
    await db.sql("ALTER TABLE q ALTER v TYPE numeric(10, 3), ALTER k TYPE numeric(4, 1)");
    await db.insert("q", ["10:00:10", 1, 2.4], ["10:00:20", 1, 0.4], ["10:00:20", 1.4, 7]);
    expect(await failure(tidemark)).toContain('the column "v" has changed from integer to numeric(10,3)');
    expect(await db.rows("q", "count(*)")).toEqual(["3"]);
    expect((await tidemark.apply()).errors).toBeUndefined();
    await drain(tidemark);
    expect(await db.rows("q_1m", "k, s, hi, round(mean, 3), newest")).toEqual(["1 3.8 2.4 1.267 0.4", "1.4 7 7 7 7"]);
  });

  test("a queue widens shared state, keeps its sketches under a longer decimal, and refuses to mix two types in one", async () => {
    const db = await postgres.open();
    await db.table("q", { ts: "time", v: "int", k: "numeric(4, 1)" });
    await db.insert("q", ["10:00", 1, 1.5]);
    const sketches = { by: countBy("k"), top: topK("k", 1), seen: bloom("k"), often: countMin("k") };
    const measures = { share: ratio(sum("v"), count()), sd: stddev("v"), ...sketches };
    const tidemark = await db.tidemark(queue({ rollup: { measures } }));
    await drain(tidemark);
    await db.sql("ALTER TABLE q ALTER v TYPE numeric(10, 3), ALTER k TYPE numeric(9, 1)");
    await db.insert("q", ["10:00:10", 2.4, 1.5], ["10:00:20", 0.2, 1.5]);
    expect(await failure(tidemark)).toContain('the column "v" has changed');
    expect((await tidemark.apply()).errors).toBeUndefined();
    await drain(tidemark);
    expect(await db.rows("q_1m", "round(share::numeric, 3), round(sd, 3), by ->> '1.5'")).toEqual(["1.2 1.114 3"]);
    await db.sql("ALTER TABLE q ALTER k TYPE int");
    expect((await tidemark.apply()).errors[0].error).toContain("the measure by reads a column of a new type");
  });

  test("a job by xid merges nothing rounded", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "time", v: "int" });
    await db.insert("e", "10:00=1");
    const tidemark = await start(db);
    await db.retype("e", "v", "double");
    await db.insert("e", ["10:00", 0.25]);
    expect((await tidemark.run({ kind: "tick" })).passes).toMatchObject([{ errorCode: "BAD_JOB" }]);
    await start(db, tracked());
    await db.insert("e", ["10:00", 0.5]);
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(["10:00 3 1.75"]);
  });

  test.each([
    ["an expression", { measures: { s: sum(sql`v * 2`) } }],
    ["a lookup table", { source: { join: sql`JOIN rates ON true` }, measures: { s: sum(sql`2 * rate`) } }],
    [
      "a query",
      {
        query: ({ bucket, inSpan }) =>
          sql`SELECT ${bucket("ts")} AS ts, 2 * max(v) AS s FROM e WHERE ${inSpan("ts")} GROUP BY 1`,
      },
    ],
  ])("it is noticed through %s", async (name, options) => {
    const db = await postgres.open();
    await execute(db, "CREATE TABLE e (ts timestamptz, v int)", "CREATE TABLE rates AS SELECT 1 AS rate");
    await db.sql("INSERT INTO e VALUES ('2025-03-10 10:00Z', 1)");
    const tidemark = await db.tidemark(rollup(options));
    await run(tidemark, "10:01");
    await db.sql(
      name === "a lookup table"
        ? "ALTER TABLE rates ALTER rate TYPE numeric USING 1.2"
        : "ALTER TABLE e ALTER v TYPE numeric USING 1.2",
    );
    expect(await refusal(tidemark, "10:02")).toMatch(/ s has changed from integer to numeric/);
    await applyAndRun(tidemark);
    expect(await db.rows("e_1m", "s")).toEqual(["2.4"]);
  });

  test("a column that the job does not read stops nothing", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "time", v: "int", other: "int" });
    const tidemark = await db.tidemark(rollup());
    await run(tidemark, "10:00");
    await db.retype("e", "other", "text");
    await db.insert("e", ["10:00", 1, "a"]);
    await run(tidemark, "10:01");
    expect(await db.rows("e_1m")).toEqual(["10:00 1 1"]);
  });

  test("a narrower type rounds no expired history, and sets of the old type are not merged with new ones", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "time", v: "numeric(5, 2)" });
    await db.insert("e", ["03-02 10:00", 1.25], ["03-06 10:00", 1], ["10:00", 1.25]);
    const measures = { hi: max("v"), users: approxCountDistinct("v") };
    const job = (retention) => db.tidemark(rollup({ source: { retention }, measures, levels: { "1mo": "e_1mo" } }));
    await run(await job("forever"), "10:01");
    await execute(db, "DELETE FROM e WHERE ts < '2025-03-05'", "ALTER TABLE e ALTER v TYPE int");
    await applyAndRun(await job(retentionSince("03-05")));
    expect(await db.rows("e_1m", "ts, hi, users")).toEqual(["03-02 10:00 1.25 1", "03-06 10:00 1 1", "10:00 1 1"]);
    expect(await db.rows("e_1mo", "hi, users")).toEqual(["1.25 NULL"]);
  });

  test("a dimension that starts to ignore letter case is regrouped", async () => {
    const db = await postgres.open();
    await db.sql("CREATE EXTENSION citext");
    await db.table("e", { ts: "time", k: "text", v: "bigint" });
    await db.insert("e", ["10:00", "a", 1], ["10:01", "A", 2]);
    const tidemark = await db.tidemark(rollup({ dimensions: ["k"], levels: { "1h": "e_1h" } }));
    await run(tidemark, "10:02");
    await db.retype("e", "k", "citext");
    await applyAndRun(tidemark);
    expect(await db.rows("e_1h", "n, s")).toEqual(["2 3"]);
  });

  test("widening alters only the job's own target, and is refused whole while a view of the user's reads it", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "time", v: "int" });
    await db.insert("e", "10:00=1");
    const tidemark = await db.tidemark(rollup({ levels: { "1h": "e_1h" } }));
    await run(tidemark, "10:01");
    await execute(db, "CREATE VIEW mine AS SELECT s FROM e_1h", "CREATE TABLE e_1m_copy AS TABLE e_1m");
    await db.retype("e", "v", "numeric");
    const sums = () =>
      db.query(
        "SELECT table_name, data_type FROM information_schema.columns WHERE column_name = 's' AND table_name <> 'mine'",
      );
    expect((await tidemark.apply()).errors[0].error).toMatch(/view mine.*Drop that/);
    expect(await sums()).toEqual(["e_1h bigint", "e_1m bigint", "e_1m_copy bigint"]);
    await db.sql("DROP VIEW mine");
    await applyAndRun(tidemark);
    expect(await sums()).toEqual(["e_1h numeric", "e_1m numeric", "e_1m_copy bigint"]);
  });

  test.skipIf(!dorisDouble.available).each([
    ["PostgreSQL", "Doris", () => postgres.open(), () => dorisDouble.open()],
    ["MariaDB", "PostgreSQL", openMariadb, () => postgres.open()],
    ["Doris", "PostgreSQL", () => dorisDouble.open(), () => postgres.open()],
  ])("it is noticed in %s by a job that writes to %s", async (name, _, openSource, openTarget) => {
    const [from, to] = [await openSource(), await openTarget()];
    if (name === "MariaDB") await from.sql("CREATE TABLE e (ts DATETIME, v INT)");
    else await from.table("e", { ts: "time", v: "int" });
    const insert = (v) =>
      name === "MariaDB"
        ? from.sql(`INSERT INTO e VALUES ('2025-03-10 10:00:00', ${v})`)
        : from.insert("e", ["10:00", v]);
    await insert(1);
    const tidemark = await between(
      from,
      to,
      rollup({ target: { table: "e_1m", connection: "to" }, measures: { n: count(), s: sum("v") } }),
    );
    await run(tidemark, "10:01");
    await (name === "MariaDB"
      ? from.sql("ALTER TABLE e MODIFY v DECIMAL(10, 3)")
      : from.retype("e", "v", "decimal(10, 3)"));
    await insert(0.4);
    expect(await failedPass(tidemark, "10:02")).toContain('the column "v" has changed');
    expect(await to.rows("e_1m")).toEqual(["10:00 1 1"]);
    await applyAndRun(tidemark);
    expect(await to.rows("e_1m")).toEqual(["10:00 2 1.4"]);
    await expectClean(tidemark, { to: at("10:05") });
  });
});
