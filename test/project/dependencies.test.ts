import { count, createTidemark, defineQueueRollup, defineSync, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { coverage } from "../../src/plan/coverage.js";
import { newProgress } from "../../src/plan/progress.js";
import { noteRewrite, rewrittenSince } from "../../src/plan/rewrites.js";
import { Calendar } from "../../src/time/calendar.js";
import { parseGrain } from "../../src/time/grain.js";
import { subtract, totalLength } from "../../src/time/span.js";
import { UTC } from "../../src/time/zone.js";
import { until } from "../operations/rig.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { applyAndRun, at, held, rollup, run, series, succeeds } from "../support/world.js";
import { chain, expectChain, expectEqual, follower, states, withHistory } from "./chain.js";

const now = at("10:00");
const CORRECTED = { from: at("02-19"), to: at("02-20"), now };

async function project(connections, ...jobs) {
  const tidemark = await createTidemark({ connections, jobs, metrics: { listen: false } });
  onTestFinished(() => tidemark.close());
  return tidemark;
}

async function waitsOf(tidemark, job) {
  return (await tidemark.status({ jobs: [job] })).jobs[0].waitingFor;
}

test("the record of rewrites stays small, misses nothing, and follows the time that a reader was away", () => {
  const progress = newProgress(0);
  const writes = Array.from({ length: 3000 }, (_, index) =>
    // Every 100th is a correction of older time.
    index % 100 === 50 ? { from: (index * 7) % 40, to: ((index * 7) % 40) + 1 } : { from: index, to: index + 2 },
  );
  for (const span of writes) noteRewrite(progress, "t", "routine", [span]);
  expect(JSON.stringify(progress.rewrites).length).toBeLessThan(2000);
  for (const away of [1, 2, 10, 60, 300, 3000]) {
    const { spans, exact } = rewrittenSince(progress, "t", "routine", writes.length - away);
    expect(subtract(writes.slice(-away), spans)).toEqual([]);
    expect(subtract(exact, writes.slice(-away))).toEqual([]);
    expect(totalLength(spans)).toBeLessThanOrEqual(15 * away);
  }
});

test("a cycle is refused, and names its jobs", async () => {
  const jobs = [follower("a", "public.B", "1h"), follower("b", "a", "1h")];
  await expect(createTidemark({ jobs })).rejects.toThrow('a: it depends on itself: "a" reads "b" reads "a"');
});

describe.skipIf(!postgres.available)("a job that reads another's table", () => {
  test("waits for an upstream in another project, and then gets all its history, expired or not", async () => {
    const db = await withHistory(postgres);
    const [days, , e] = chain();
    const hours = follower("hours", "e_1m", "1h", { source: { retention: "30d" } });
    const [bottom, top] = [await db.tidemark(e), await db.tidemark(days, hours)];
    await bottom.apply();
    await succeeds(top.run());
    expect(await states(top)).toEqual({ hours: "catching up", days: "catching up" });
    expect(await waitsOf(top, "days")).toEqual([{ job: "e", reason: "owed", from: null, to: null }]);
    await succeeds(bottom.run());
    await succeeds(top.run());
    await expectChain(db);
    expect(await states(top)).toEqual({ hours: "ok", days: "ok" });
  });

  test("counts what the upstream writes between its set-up and its first tick", async () => {
    const db = await postgres.open();
    await db.table("e");
    const hours = follower("hours", "e_1m", "1h", { source: { retention: at("03-05") } });
    const [bottom, top] = [await db.tidemark(rollup()), await db.tidemark(hours)];
    await bottom.apply({ now });
    await top.apply({ now });
    // A backfill goes from the newest rows to the oldest.
    await db.insert("e", "03-08 07:07=100", "03-04 07:07=5");
    await succeeds(bottom.rerun("e", { from: at("03-04"), to: at("03-09"), now }));
    await run(top, "10:00", "tick");
    await db.insert("e", "02-19 07:07=100");
    await succeeds(bottom.rerun("e", CORRECTED));
    await run(top, "10:00");
    await expectEqual(db, "hours", "hour");
  });

  test("is not complete where the upstream holds, or beyond what that has counted", async () => {
    const db = await withHistory(postgres);
    const tidemark = await db.tidemark(...chain());
    await run(tidemark, "10:00");
    const before = await db.rows("days");
    await db.sql("DELETE FROM e WHERE ts < '2025-02-20'");
    expect((await held(tidemark.run({ now: at("10:01") }))).job).toBe("e");
    expect(await db.rows("days")).toEqual(before);
    expect(await waitsOf(tidemark, "days")).toEqual([
      { job: "e", reason: "held", from: at("02-18"), to: at("02-19 22:00") },
    ]);

    const total = (from, live) =>
      tidemark.query("days", { from: at(from), to: at("03-09"), step: "all", measures: ["n"], live });
    for (const live of [true, false]) {
      await expect(total("02-01", live)).rejects.toThrow('it depends on the job "e"');
      expect((await total("03-08", live)).rows).toMatchObject([{ n: 5 }]);
    }

    await succeeds(tidemark.run({ jobs: ["hours"], now: at("15:00") }));
    const [{ document }] = await db.sql("SELECT document FROM tidemark.progress WHERE job = 'hours'");
    const level = { name: "hours", calendar: new Calendar(parseGrain("1h"), UTC) };
    const bound = { job: { source: {}, targets: [{ grain: parseGrain("1h") }] }, zone: UTC, levels: [level] };
    const time = Date.parse(at("15:00"));
    expect(coverage(bound, JSON.parse(document), { now: time }, time).complete(level)).toEqual([
      { from: expect.any(Number), to: Date.parse(at("02-18")) },
      { from: Date.parse(at("02-19 22:00")), to: Date.parse(at("10:00")) },
    ]);
  });

  test("names the upstream's gap", async () => {
    const db = await withHistory(postgres);
    const tidemark = await db.tidemark(...chain({ source: { retention: at("03-12") } }));
    await run(tidemark, "10:00");
    await run(tidemark, "03-13");
    expect(await waitsOf(tidemark, "days")).toMatchObject([{ job: "e", reason: "gap", to: at("03-12") }]);
  });

  test("has a gap where its horizon passes time that a paused upstream has not counted", async () => {
    const db = await withHistory(postgres);
    const [days, hours, e] = chain({ target: { table: "e_1m", keep: "100h" } });
    const tidemark = await db.tidemark(days, hours, e);
    await applyAndRun(tidemark, "10:00");
    await db.insert("e", ...series("03-11", 30, 5));
    const runFollowers = (time) => succeeds(tidemark.run({ jobs: ["hours", "days"], now: at(time) }));
    await runFollowers("03-13");
    expect(await waitsOf(tidemark, "days")).toEqual([{ job: "e", reason: "stale", from: now, to: null }]);
    const { asOf } = await tidemark.query("days", { from: at("03-08"), to: at("03-12"), live: false });
    expect(asOf).toBe(now);
    await tidemark.pause({ jobs: ["e"] });
    expect(await waitsOf(tidemark, "hours")).toEqual([{ job: "e", reason: "paused", from: now, to: null }]);
    await runFollowers("03-16");
    await tidemark.resume({ jobs: ["e"] });
    await run(tidemark, "03-17 12:00");
    const gap = { from: at("10:00"), to: at("03-13 08:00") };
    expect((await tidemark.status({ jobs: ["hours"] })).jobs[0].gaps).toEqual([{ target: "hours", ...gap }]);
    expect(await waitsOf(tidemark, "days")).toEqual([{ job: "hours", reason: "gap", ...gap }]);
    expect(await db.query("SELECT sum(n) FROM hours WHERE ts >= '2025-03-13 08:00'")).toEqual(
      await db.query("SELECT count(*) FROM e WHERE ts >= '2025-03-13 08:00'"),
    );
  });

  test("reads its history again when the upstream's progress has gone, with its last writes", async () => {
    const db = await withHistory(postgres);
    await run(await db.tidemark(...chain()), "10:00");
    await db.insert("e", "02-19 07:07=100");
    await succeeds((await db.tidemark(rollup())).rerun("e", CORRECTED));
    await db.sql("DELETE FROM tidemark.progress WHERE job = 'e'");
    await run(await db.tidemark(...chain().slice(0, 2)), "10:01");
    await expectChain(db);
  });

  test("holds its rows when the upstream's table is purged by hand", async () => {
    const db = await withHistory(postgres);
    const tidemark = await db.tidemark(...chain());
    await run(tidemark, "10:00");
    await db.sql("DELETE FROM e_1m WHERE ts < '2025-02-20 13:00'");
    // The upstream rewrites a part of a day whose other rows were purged.
    await succeeds((await db.tidemark(rollup())).rerun("e", { from: at("02-20 11:00"), to: at("02-21"), now }));
    expect((await held(tidemark.run({ now: at("10:01") }))).job).toBe("hours");
    await expectChain(db);
  });

  test("follows a rebuild and a new filter, and is planned before a column that it needs exists", async () => {
    const db = await withHistory(postgres);
    await db.sql("UPDATE e SET v = 2 WHERE ts > '2025-03-01'");
    await run(await db.tidemark(...chain()), "10:00");
    const [days, , e] = chain({ dimensions: ["v"], source: { where: sql`v > 1` } });
    const tidemark = await db.tidemark(days, follower("hours", "e_1m", "1h", { dimensions: ["v"] }), e);
    const { jobs, errors } = await tidemark.plan({ now });
    expect(errors).toBeUndefined();
    expect(jobs[1].notes).toEqual([expect.stringMatching(/only once "e" has been applied.*no column "v"/)]);
    const unchanged = await db.tidemark(days, chain()[1], e);
    await applyAndRun(unchanged);
    await expectChain(db, { where: "v > 1" });
  });

  test("follows an erase that takes whole days, with no hold", async () => {
    const db = await withHistory(postgres);
    await db.sql("UPDATE e SET v = 2 WHERE ts < '2025-02-21' OR ts BETWEEN '2025-03-01' AND '2025-03-03'");
    const tidemark = await db.tidemark(...chain({ dimensions: ["v"] }));
    await run(tidemark, "10:00");
    await db.sql("DELETE FROM e WHERE v = 2");
    expect((await tidemark.erase({ jobs: ["e"], keys: { v: 2 }, yes: true })).errors).toBeUndefined();
    await run(tidemark, "10:00");
    await expectChain(db);
  });

  test("follows an upper level and a rolling view, through a view of the user's", async () => {
    const db = await withHistory(postgres);
    const e = rollup({ levels: { "1d": "e_1d" }, rollingViews: { "3d": "e_3d" } });
    await (await db.tidemark(e)).apply({ now });
    await db.sql("CREATE VIEW mine AS SELECT * FROM e_1d");
    const tidemark = await db.tidemark(follower("months", "mine", "1mo"), follower("windows", "e_3d", "1d"), e);
    for (const step of [() => tidemark.run({ now }), () => tidemark.rerun("e", CORRECTED)]) {
      await db.insert("e", "02-19 07:07=100");
      await succeeds(step());
      await expectEqual(db, "months", "month");
      expect(await db.rows("windows")).toEqual(await db.rows("e_3d"));
    }
    expect((await tidemark.status({ jobs: ["months"] })).jobs[0].dependsOn).toEqual(["e"]);
  });

  test("follows a queue's rollup at any age", async () => {
    const db = await withHistory(postgres);
    await db.table("q");
    await db.sql("INSERT INTO q SELECT * FROM e");
    const measures = { n: count(), s: sum("v") };
    const queue = defineQueueRollup({
      name: "q",
      source: { table: "q", timeColumn: "ts" },
      rollups: [{ target: "e_1m", measures }],
    });
    const tidemark = await db.tidemark(...chain().slice(0, 2), queue);
    expect((await tidemark.plan({ now })).jobs[0].steps).toEqual([
      { kind: "create", target: "e_1m", severity: "safe" },
      { kind: "drain", target: "q", severity: "destructive" },
    ]);
    await applyAndRun(tidemark, "10:00");
    for (const table of ["e", "q"]) await db.insert(table, "02-19 07:07=100");
    const passes = await run(tidemark, "10:01");
    expect(passes.find(({ job }) => job === "hours").from).toBe(at("02-19 07:00"));
    await expectChain(db);
  });

  test("follows a job that is tracked by xid", async () => {
    const db = await withHistory(postgres);
    const tidemark = await db.tidemark(follower("hours", "e_1m", "1h"), rollup({ track: { by: "xid" } }));
    await applyAndRun(tidemark, "10:00");
    await db.insert("e", "02-19 07:07=100");
    await until("the cursor to pass the row", async () => {
      await run(tidemark, "10:01", "tick");
      return (await db.query("SELECT sum(s) FROM e_1m"))[0] === "198";
    });
    await expectEqual(db, "hours", "hour");
  });

  test("reads all its history after a re-run, if it buckets by another time than the upstream's", async () => {
    const db = await withHistory(postgres);
    const columns = { ts: "ts", v: "v", earlier: sql`ts - interval '40 days'` };
    const copy = defineSync({ name: "copy", source: { table: "e", timeColumn: "ts" }, target: "copy", columns });
    const total = rollup({ source: { table: "copy", timeColumn: "earlier" }, grain: "1d" });
    const tidemark = await db.tidemark(total, copy);
    await run(tidemark, "10:00");
    await db.insert("e", "02-19 07:07=100");
    await succeeds(tidemark.rerun("copy", CORRECTED));
    expect(await db.query("SELECT sum(n), sum(s) FROM e_1m")).toEqual(["99 198"]);
  });

  test("is found through a second connection, under another spelling, and refuses a cycle through it", async () => {
    const db = await withHistory(postgres);
    await db.sql("CREATE SCHEMA reports");
    const connections = { default: db.url, reports: `${db.url}?options=-csearch_path%3Dreports` };
    const viaReports = (table) => ({ source: { connection: "reports" }, target: { table, connection: "default" } });
    const hours = follower("hours", "E_1M", "1h", viaReports("hours"));
    const tidemark = await project(connections, hours, rollup({ target: "reports.e_1m" }));
    await run(tidemark, "10:00");
    await db.insert("e", "02-19 07:07=100");
    await succeeds(tidemark.rerun("e", CORRECTED));
    await expectEqual(db, "hours", "hour");

    const circle = await project(connections, hours, follower("e", "hours", "1m", { target: "reports.e_1m" }));
    expect((await circle.apply({ now })).errors.map(({ error }) => error)).toEqual([
      expect.stringContaining('depends on itself: "hours" reads "e" reads "hours"'),
      expect.stringContaining('depends on itself: "e" reads "hours" reads "e"'),
    ]);
  });

  test("refuses a cycle through another project", async () => {
    const db = await withHistory(postgres);
    await run(await db.tidemark(...chain()), "10:00");
    const circle = await db.tidemark(rollup({ source: { table: "days" }, measures: { n: count() } }));
    expect((await circle.apply({ now })).errors[0].error).toMatch(/depends on itself: it reads a table of "days"/);
    await run(await db.tidemark(...chain()), "10:01");
  });

  test("takes the upstream's keep as its retention, and is refused if that is too short for it", async () => {
    const db = await withHistory(postgres);
    await run(await db.tidemark(...chain()), "10:00");
    const [days, , e] = chain({ target: { table: "e_1m", keep: "100h" } });
    const tidemark = await db.tidemark(days, follower("hours", "e_1m", "1h", { source: { retention: "forever" } }), e);
    expect((await tidemark.plan({ now })).jobs[0].steps).toEqual([
      { kind: "remove", target: "e_1m", severity: "destructive" },
    ]);
    await applyAndRun(tidemark);
    for (const time of ["03-11 04:00", "03-12 04:00"]) await run(tidemark, time);
    expect(await db.query("SELECT min(ts) FROM e_1m")).toEqual(["03-08 03:00"]);
    await succeeds(tidemark.rerun("hours", { from: at("02-01"), to: now, now: at("03-12 04:00") }));
    await expectChain(db);
    expect((await tidemark.status()).jobs[1]).toMatchObject({ horizon: at("03-08"), held: [], waitingFor: [] });

    const short = await db.tidemark(follower("months", "e_1m", "1mo"), follower("total", "e_1m", "all"));
    expect((await short.run({ now })).passes.map(({ error }) => error)).toEqual([
      expect.stringContaining("removes old rows from e_1m before a 1mo bucket of months is whole"),
      expect.stringContaining("so it would lose them too"),
    ]);
  });

  test.skipIf(!dorisDouble.available)("follows a copy from PostgreSQL to Doris and back", async () => {
    const [db, doris] = [await withHistory(postgres), await dorisDouble.open()];
    const copy = defineSync({
      name: "copy",
      source: { table: "e", timeColumn: "ts" },
      target: { table: "copy", connection: "doris" },
      keyColumns: ["ts"],
    });
    const back = rollup({
      source: { table: "copy", connection: "reader" },
      target: { table: "hours", connection: "default" },
      grain: "1h",
    });
    const reader = { url: `${doris.url}?`, stateDatabase: "elsewhere" };
    const tidemark = await project({ default: db.url, doris: doris.connection, reader }, back, copy);
    expect((await tidemark.plan({ now })).errors).toBeUndefined();
    await tidemark.apply({ jobs: ["copy"], now });
    await run(tidemark, "10:00");
    await db.insert("e", "02-19 07:07=100");
    await succeeds(tidemark.rerun("copy", CORRECTED));
    await expectEqual(db, "hours", "hour");
  });

  test("under start, is created after its upstream and follows its backfill before its own next tick", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", ...series(new Date(Date.now() - 20 * 86_400_000).toISOString().slice(0, 10), 90, 5));
    const yearly = { schedule: "0 0 1 1 *", sweeps: false };
    const tidemark = await db.tidemark(
      follower("days", "hours", "1d", yearly),
      follower("hours", "e_1m", "1h", yearly),
      rollup(),
    );
    const outcomes = new Set();
    tidemark.events.on("pass", ({ outcome, error }) => outcomes.add(error ?? outcome));
    await tidemark.start();
    await until("all to be ok", async () => Object.values(await states(tidemark)).every((state) => state === "ok"));
    expect([...outcomes]).toEqual(["success"]);
    await expectChain(db);
  });
});
