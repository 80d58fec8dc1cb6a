import { count, defineQueueRollup, defineSync, sql, sum } from "tidemark";
import { describe, expect, test } from "vitest";
import { postgres } from "../support/databases.js";
import { applyAndRun, at, expectClean, rollup, run, series, succeeds } from "../support/world.js";
import { follower } from "./chain.js";

const HORIZON = at("02-20");
const now = at("10:05");
const REFUSED = /of the job "e" was added or changed later/;

function upstream(amount?: string, { source, ...options }: any = {}) {
  const measures = { n: count(), ...(amount && { s: sum(amount) }) };
  return rollup({ target: "e_1d", grain: "1d", measures, source: { retention: HORIZON, ...source }, ...options });
}

const months = (options = {}) => follower("months", "e_1d", "1mo", options);
const counts = (table = "e_1d") => follower("counts", table, "1mo", { measures: { n: sum("n") } });

/** A row a day from 01-25 to 03-09: 7 in January, 28 in February and 9 in March. These jobs have counted them. */
async function counted(...jobs) {
  const db = await postgres.open();
  await db.table("e", { ts: "time", dollars: "bigint", cents: "bigint", same: "bigint", region: "text" });
  await db.insert("e", ...series("01-25", 44, 24).map(([time]) => [time, 1, 100, 1, "eu"]));
  await applyAndRun(await db.tidemark(...jobs), "10:00");
  return db;
}

async function changed(db, ...jobs) {
  const tidemark = await db.tidemark(...jobs);
  await applyAndRun(tidemark);
  return tidemark;
}

async function total(tidemark, job, measure, from = "01-01", options = {}) {
  const range = { from: at(from), to: at("04-01") };
  return (await tidemark.query(job, { ...range, step: "all", measures: [measure], ...options })).rows[0][measure];
}

/** `state` would only say that the tests' passes are long ago by the real clock. */
async function statusOf(tidemark, job) {
  const [{ owedSeconds, waitingFor }] = (await tidemark.status({ jobs: [job] })).jobs;
  return { owedSeconds, waitingFor };
}

function lacking(column, to = HORIZON, job = "e") {
  return { owedSeconds: 0, waitingFor: [{ job, reason: "changed", column, from: null, to }] };
}

const WHOLE = { owedSeconds: 0, waitingFor: [] };

async function trust(tidemark) {
  expect((await tidemark.apply({ jobs: ["e"], trustHistory: true, now })).errors).toBeUndefined();
  await run(tidemark, "10:05");
}

describe.skipIf(!postgres.available)("a follower of a column that was added or edited later", () => {
  test("has NULL for a partial sum, at any distance, until the upstream is refilled", async () => {
    const db = await counted(upstream(), counts());
    const years = follower("years", "months", "1y");
    await changed(db, upstream("dollars"));
    const all = await changed(db, upstream("dollars"), months(), years, follower("ever", "e_1d", "all"), counts());
    expect(await db.rows("months")).toEqual(["01-01 00:00 7 NULL", "02-01 00:00 28 NULL", "03-01 00:00 9 9"]);
    expect(await db.rows("years")).toEqual(["01-01 00:00 44 NULL"]);
    expect(await db.rows("ever", "n, s")).toEqual(["44 NULL"]);
    for (const live of [true, false]) {
      await expect(total(all, "months", "s", "02-01", { live })).rejects.toThrow(REFUSED);
      expect(await total(all, "months", "s", "03-01", { live })).toBe(9);
      expect(await total(all, "months", "n", "01-01", { live })).toBe(44);
    }
    expect(await total(all, "months", "n", "02-10")).toBe(28);
    expect(await statusOf(all, "months")).toEqual(lacking("s"));
    expect(await statusOf(all, "years")).toEqual(lacking("s", at("03-01"), "months"));
    expect(await statusOf(all, "counts")).toEqual(WHOLE);

    await succeeds(all.rerun("e", { from: at("01-01"), to: HORIZON, force: true, now }));
    await run(all, "10:05");
    expect(await db.rows("years")).toEqual(["01-01 00:00 44 44"]);
    expect(await db.rows("ever", "n, s")).toEqual(["44 44"]);
    expect(await total(all, "months", "s")).toBe(44);
    expect(await statusOf(all, "years")).toEqual(WHOLE);
  });

  test("keeps its old values, and adds none of them to new ones", async () => {
    const days = follower("days", "e_1d", "1d", { levels: { "1mo": "days_1mo" }, rollingViews: { "3d": "days_3d" } });
    const db = await counted(upstream("dollars"), months(), days);
    const tidemark = await changed(db, upstream("cents"), months(), days);
    await run(tidemark, "03-11 04:00");
    expect(await db.rows("months")).toEqual(["01-01 00:00 7 7", "02-01 00:00 28 NULL", "03-01 00:00 9 900"]);
    expect((await db.rows("days_1mo")).slice(1)).toEqual(["02-01 00:00 28 NULL", "03-01 00:00 9 900"]);
    expect(await db.query("SELECT sum(s) FROM days WHERE ts < '2025-02-20'")).toEqual(["26"]);
    expect(await db.query("SELECT ts, n, s FROM days_3d WHERE ts IN ('2025-02-21', '2025-02-22')")).toEqual([
      "02-21 00:00 3 NULL",
      "02-22 00:00 3 300",
    ]);
    for (const job of ["months", "days"]) await expect(total(tidemark, job, "s")).rejects.toThrow(REFUSED);
    await expectClean(tidemark, { from: at("01-01"), now: at("03-11 04:00") });
  });

  test("is right again after --trust-history, also in its own expired buckets", async () => {
    const followers = [
      follower("next", "days", "1d", { source: { retention: at("03-05") } }),
      months({ levels: { "1y": "months_1y" } }),
      follower("days", "e_1d", "1d", { source: { retention: at("03-01") } }),
    ];
    const db = await counted(upstream("dollars"), ...followers);
    const tidemark = await changed(db, upstream("same"), ...followers);
    expect(await db.rows("months_1y")).toEqual(["01-01 00:00 44 NULL"]);
    expect(await statusOf(tidemark, "days")).toEqual(lacking("s", at("03-01")));
    await trust(tidemark);
    expect(await db.rows("months_1y")).toEqual(["01-01 00:00 44 44"]);
    for (const job of ["months", "days", "next"]) {
      expect(await total(tidemark, job, "s", "01-01", { live: false })).toBe(44);
      expect(await statusOf(tidemark, job)).toEqual(WHOLE);
    }
  });

  test("sets its own expired buckets apart where the upstream has recomputed all, until they are forced", async () => {
    const days = follower("days", "e_1d", "1d", { source: { retention: HORIZON }, levels: { "1mo": "days_1mo" } });
    const forever = { source: { retention: "forever" } };
    const next = follower("next", "days", "1d", { source: { retention: at("03-01") } });
    const db = await counted(upstream("dollars", forever), days, next);
    // A later change ends what --trust-history can take in, and must not pass for it.
    await changed(db, upstream("cents", forever));
    const tidemark = await changed(db, upstream("cents", { ...forever, levels: { "1y": "e_1y" } }), days, next);
    await expect(total(tidemark, "next", "s", "02-25")).rejects.toThrow('the column s of the job "days"');
    await expect(total(tidemark, "days", "s")).rejects.toThrow(REFUSED);
    expect((await db.rows("days_1mo"))[1]).toBe("02-01 00:00 28 NULL");
    await succeeds(tidemark.rerun("days", { from: at("01-01"), to: HORIZON, force: true, now }));
    await run(tidemark, "10:05");
    expect(await db.query("SELECT sum(s) FROM days_1mo")).toEqual(["4400"]);
    expect(await total(tidemark, "days", "s")).toBe(4400);
    expect(await statusOf(tidemark, "days")).toEqual(WHOLE);
  });

  test("gets its values back after it has run in the middle of the upstream's backfill", async () => {
    const days = follower("days", "e_1d", "1d", { levels: { "1mo": "days_1mo", "1y": "days_1y" } });
    const forever = { source: { retention: "forever" } };
    const db = await counted(upstream("dollars", forever), days, months());
    const [bottom, top] = [await db.tidemark(upstream("cents", forever)), await db.tidemark(days, months())];
    await bottom.apply({ now });
    await run(top, "03-11 04:00");
    expect(await db.rows("days_1y")).toEqual(["01-01 00:00 44 NULL"]);
    for (const tidemark of [bottom, top]) await run(tidemark, "03-11 04:00");
    for (const table of ["days_1y", "days_1mo", "months"])
      expect(await db.query(`SELECT sum(s) FROM ${table}`)).toEqual(["4400"]);
    for (const job of ["days", "months"]) expect(await statusOf(top, job)).toEqual(WHOLE);
  });

  test("neither groups nor filters by a dimension where the upstream lacks it", async () => {
    const db = await counted(upstream("dollars"));
    const e = upstream("dollars", { dimensions: ["region"] });
    await changed(db, e);
    const tidemark = await changed(
      db,
      e,
      follower("grouped", "e_1d", "1d", { dimensions: ["region"], rollingViews: { "3d": "grouped_3d" } }),
      follower("filtered", "e_1d", "1d", { source: { where: sql`REGION = 'eu'` }, rollingViews: { "3d": "eu_3d" } }),
      months({ measures: { n: sum("n"), eu: count({ where: sql`region = 'eu'` }) } }),
    );
    expect(await total(tidemark, "grouped", "s")).toBe(44);
    await expect(total(tidemark, "grouped", "s", "01-01", { groupBy: ["region"] })).rejects.toThrow(REFUSED);
    await expect(total(tidemark, "filtered", "n")).rejects.toThrow(REFUSED);
    expect(await total(tidemark, "filtered", "n", "02-20")).toBe(18);
    for (const view of ["grouped_3d", "eu_3d"])
      expect(await db.query(`SELECT min(ts) FROM ${view} WHERE ts >= '2025-02-20'`)).toEqual(["02-22 00:00"]);
    expect((await db.rows("months", "ts, n, eu")).slice(1)).toEqual(["02-01 00:00 28 NULL", "03-01 00:00 9 9"]);
    expect(await statusOf(tidemark, "filtered")).toEqual(lacking("region"));
  });

  test("is not held by an edited dimension that it filters by, and is right again after --trust-history", async () => {
    const eu = months({ source: { where: sql`region = 'eu'` } });
    const db = await counted(upstream("dollars", { dimensions: ["region"] }), eu);
    const tidemark = await changed(db, upstream("dollars", { dimensions: { region: sql`lower(region)` } }), eu);
    await run(tidemark, "03-11 04:00");
    expect((await db.rows("months", "ts, n, parts"))[1]).toBe("02-01 00:00 NULL NULL");
    await expect(total(tidemark, "months", "n")).rejects.toThrow(REFUSED);
    await trust(tidemark);
    expect(await total(tidemark, "months", "parts", "01-01", { live: false })).toBe(44);
  });

  test("lacks it through a sync, and in a query of its own", async () => {
    const copy = defineSync({ name: "copy", source: { table: "e_1d", timeColumn: "ts" }, target: "copy" });
    const query = ({ bucket, inSpan }) =>
      sql`SELECT ${bucket("ts")} AS ts, sum(s) AS s FROM e_1d WHERE ${inSpan("ts")} GROUP BY 1`;
    const own = rollup({ name: "own", source: { table: "e_1d" }, target: "own", grain: "1mo", query });
    const jobs = [copy, own, follower("months", "copy", "1mo"), counts("copy")];
    const db = await counted(upstream("dollars"), ...jobs);
    const tidemark = await changed(db, upstream("cents"), ...jobs);
    expect((await db.rows("months"))[1]).toBe("02-01 00:00 28 NULL");
    await expect(total(tidemark, "own", "s", "02-01", { step: "1mo" })).rejects.toThrow(REFUSED);
    expect(await statusOf(tidemark, "counts")).toEqual(WHOLE);
  });

  test("has NULL for a partial sum of a measure that a queue got later", async () => {
    const queue = (measures) =>
      defineQueueRollup({
        name: "e",
        source: { table: "e", timeColumn: "ts" },
        rollups: [{ target: "e_1d", grain: "1d", measures }],
      });
    const db = await counted(queue({ n: count() }));
    const late = queue({ n: count(), s: sum("dollars") });
    await changed(db, late);
    await db.insert("e", ["09:00", 1, 100, 1, "eu"]);
    const tidemark = await db.tidemark(late, months());
    await applyAndRun(tidemark, "10:30");
    expect(await db.rows("e_1d")).toContain("00:00 1 1");
    expect(await db.rows("months")).toContain("03-01 00:00 10 NULL");
    await expect(total(tidemark, "months", "s", "03-01")).rejects.toThrow(REFUSED);
    expect(await statusOf(tidemark, "months")).toEqual(lacking("s", at("03-10")));
  });

  test("sees the column through a view that renames it, and not through one that only passes it on", async () => {
    const db = await counted(upstream("dollars"));
    await db.sql("CREATE VIEW renamed AS SELECT ts, s AS amount FROM e_1d");
    await db.sql("CREATE VIEW plain AS SELECT * FROM e_1d");
    const amounts = follower("amounts", "renamed", "1mo", { measures: { total: sum("amount") } });
    const tidemark = await changed(db, upstream("cents"), amounts, counts("plain"));
    await expect(total(tidemark, "amounts", "total")).rejects.toThrow(REFUSED);
    expect(await total(tidemark, "counts", "n")).toBe(44);
  });
});
