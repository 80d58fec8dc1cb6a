import pg from "pg";
import { avg, count, countBy, defineQueueRollup, defineSync, max, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Client } from "../../src/engines/doris/session/client.js";
import { across } from "../measures/all.js";
import { startPostgres } from "../servers/postgres.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { applyAndRun, at, held, retentionSince, rollup, run, series, succeeds, World } from "../support/world.js";

const levels = { "1h": "e_1h", "1d": "e_1d" };
const week = { from: at("03-04"), to: at("03-11"), step: "1d" };
const total = { ...week, step: "all" };

/** A row every six hours, from 03-05 03:00 to 03-10 09:00. */
async function counted(options = {}, database = postgres) {
  const db = await database.open();
  await db.table("e");
  await db.insert("e", ...series("03-05 03:00", 22, 6));
  const tidemark = await db.tidemark(rollup({ levels, ...options }));
  await run(tidemark, "10:00");
  return { db, tidemark };
}

async function refused(answer, code = "INCOMPLETE") {
  const error = await answer.catch((thrown) => thrown);
  expect(error).toMatchObject({ code });
  return `${error.message}. ${error.hint}`;
}

const tablesOf = ({ reads }) => [...new Set(reads.map(({ table }) => table))];

/** Records the statements that `method` sends, and runs `meanwhile` just before the first that reads an answer. */
function watchStatements(prototype, method, meanwhile?) {
  const [sent, send] = [[], prototype[method]];
  const spy = vi.spyOn(prototype, method).mockImplementation(async function (this: unknown, ...args: any[]) {
    const text = args[0].text ?? args[0];
    sent.push(text);
    const work = text.includes(" AS m0") && meanwhile;
    if (work) meanwhile = undefined;
    if (work) await work();
    return send.apply(this, args);
  } as any);
  onTestFinished(() => spy.mockRestore());
  return sent;
}

describe.skipIf(!postgres.available)("a query", () => {
  test("refuses to round an id to a number", async () => {
    const { db, tidemark } = await counted({ measures: { top: max("v") } });
    await db.insert("e", ["10:00", 9007199254740993n]);
    await run(tidemark, "10:01", "tick");
    expect(await refused(tidemark.query("e", total), "BAD_USAGE")).toMatch(/"top".*values: "text"/);
    expect((await tidemark.query("e", { ...total, values: "text" })).rows).toEqual([{ top: "9007199254740993" }]);
  });

  test("takes values as values, and refuses bad names and sizes", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "time", k: "text", id: "bigint", u: "uuid", ok: "boolean", v: "numeric" });
    const texts = ["it's", 'a"b', "a\\", "x' OR '1' = '1", "a\rb", "a\nb", "$&", "__proto__", ""];
    const rows = texts.map((k, index) => ["09:00", k, 9007199254740993n + BigInt(index), null, index < 2, 1]);
    await db.insert("e", ...rows, ["09:00", null, 1, null, null, "0.123456789012345678901"]);
    const tidemark = await db.tidemark(rollup({ dimensions: ["k", "id", "u", "ok"], levels }));
    await run(tidemark, "10:00");
    await db.insert("e", ...rows.map(([, ...rest]) => ["10:01", ...rest]));
    const ask = (options) => tidemark.query("e", { ...total, measures: ["n"], ...options });

    for (const k of texts) expect((await ask({ where: { k }, groupBy: ["k"] })).rows).toEqual([{ k, n: 2 }]);
    expect((await ask({ where: { k: [] } })).rows).toEqual([{ n: 0 }]);
    expect((await ask({ where: { ok: "true" }, groupBy: ["ok"] })).rows).toEqual([{ ok: true, n: 4 }]);
    expect((await ask({ where: { ID: ["9007199254740993", 1] }, groupBy: ["id"] })).rows).toEqual([
      { id: 1, n: 1 },
      { id: "9007199254740993", n: 2 },
    ]);
    expect((await ask({ where: { k: null }, measures: ["s"], values: "text" })).rows).toEqual([
      { s: "0.123456789012345678901" },
    ]);

    for (const [options, message] of [
      [{ where: { k: undefined } }, "where.k: is undefined"],
      [{ where: { k: ["a", undefined] } }, "where.k: is undefined"],
      [{ where: { k: { $ne: 1 } } }, "where.k: must be text"],
      [{ where: { k: "a\0" } }, "NUL"],
      [{ where: new URLSearchParams("k=a") }, "must be a plain object"],
      [{ where: JSON.parse('{"__proto__": "a"}') }, 'no dimension "__proto__"'],
      [{ where: { id: "1 OR TRUE" } }, "where.id has a value that is not a whole number"],
      [{ where: { id: 2 ** 60 } }, "too large to be exact"],
      [{ where: { u: "none" } }, "its column's type does not take"],
      [{ where: { k: Array(1e6).fill("a") } }, "1,000,000 values, and the limit is 10,000"],
      [{ where: { k: "a".repeat(1e6 + 1) } }, "the limit is 1,000,000"],
      [{ groupBy: ["constructor"] }, 'no dimension "constructor"'],
      [{ groupBy: ["v"] }, 'no dimension "v"'],
      [{ groupBy: ["k".repeat(1e6)] }, "longer than 200"],
      [{ measures: ["toString"] }, 'no measure "toString"'],
      [{ probe: { n: [1] } }, "cannot be probed"],
      [{ top: { limit: 1 } }, "top ranks groups"],
      [{ timeZone: "UTC'; --" }, "is not a time zone"],
      [{ groupby: ["k"] }, 'Did you mean "groupBy"'],
      [{ to: at("03-01") }, "is not before"],
      [{ from: undefined, step: "1d" }, "from is missing"],
      [{ from: "1000-01-01", step: "1mo", timeZone: "Europe/Paris" }, "limit of 36,500 days"],
    ]) {
      expect(await refused(ask(options), "BAD_USAGE")).toContain(message);
    }
    expect(await refused(ask({ from: "-90y", step: "1s", fill: "zero" }), "TOO_BIG")).toContain("over 100,000 rows");
    expect(await refused(ask({ groupBy: ["k"], maxRows: 9 }), "TOO_BIG")).toContain("over 9 rows");
    expect(await refused(ask({ groupBy: ["k"], step: "1d", fill: "null", maxRows: 69 }), "TOO_BIG")).toContain("69");
  });

  test("reads the smallest levels in one or two round trips, picks a step, and fills", async () => {
    const { tidemark } = await counted({ measures: { n: count(), mean: avg("v"), by: countBy("v") } });
    // However slow the machine is, the last look stays recent.
    const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now());
    onTestFinished(() => clock.mockRestore());
    const day = { from: "2025-03-07", to: "2025-03-08", step: "1d", timeZone: "Asia/Kolkata" };
    expect((await tidemark.query("e", day)).reads).toEqual([
      { table: "e_1m", from: at("03-06 18:30"), to: at("03-06 19:00") },
      { table: "e_1h", from: at("03-06 19:00"), to: at("03-07 18:00") },
      { table: "e_1m", from: at("03-07 18:00"), to: at("03-07 18:30") },
    ]);
    const sent = watchStatements(pg.Client.prototype, "query");
    expect(tablesOf(await tidemark.query("e", week))).toEqual(["e_1d", "e_1h", "e_1m", "e"]);
    expect(sent[0], "the statement does not wait for a look").toContain(" AS m0");
    sent.length = 0;
    expect(await tidemark.query("e", { ...week, live: false })).toMatchObject({
      reads: [{ table: "e_1d" }],
      asOf: at("10:00"),
    });
    // A slow machine may add a look for sessions that wait.
    expect(sent.filter((text) => !/pg_locks/.test(text))).toHaveLength(2);
    clock.mockRestore();
    expect(await tidemark.query("e", { ...week, step: undefined })).toMatchObject({ step: "30m" });
    expect((await tidemark.query("e", { step: "all" })).rows).toEqual([{ n: 22, mean: 1, by: { 1: 22 } }]);
    expect((await tidemark.query("e", { from: "2020-01", to: "2021-01", step: "all" })).rows).toEqual([
      { n: 0, mean: null, by: {} },
    ]);
    const filled = async (fill) => {
      const hours = { from: at("03-06 02:00"), to: at("03-06 05:00"), step: "1h", measures: ["n", "mean"], fill };
      return (await tidemark.query("e", hours)).rows.map(({ n, mean }) => `${n as number} ${mean as number}`);
    };
    expect(await filled("zero")).toEqual(["0 null", "1 1", "0 null"]);
    expect(await filled("null")).toEqual(["null null", "1 1", "null null"]);
    expect(await filled("previous")).toEqual(["null null", "1 1", "1 1"]);
  });

  test("refuses a hold, and reads expired time from the tables alone", async () => {
    const { db, tidemark } = await counted();
    await db.sql("DELETE FROM e WHERE ts < '2025-03-07Z'");
    const seconds = { ...week, step: "10s" };
    expect((await tidemark.query("e", total)).rows).toEqual([{ n: 22, s: 22 }]);
    expect(await refused(tidemark.query("e", seconds))).toContain("the source seems to have lost rows");
    await held(tidemark.run({ now: at("10:01") }));
    expect(await refused(tidemark.query("e", week))).toMatch(
      /^e: it cannot answer .*03-05T03:00.*held.*source\.retention/,
    );
    expect((await tidemark.query("e", { ...total, from: at("03-08") })).rows).toEqual([{ n: 10, s: 10 }]);

    const measures = { n: count(), s: sum("v"), high: max("v") };
    const later = await db.tidemark(rollup({ levels, measures, source: { retention: "2025-03-08" } }));
    expect(await refused(later.query("e", { ...week, measures: ["high"] }), "BAD_JOB")).toContain("tidemark apply e");
    await run(await db.tidemark(rollup({ levels, source: { retention: "2025-03-08" } })), "10:02");
    await applyAndRun(later);
    await db.insert("e", "03-06 12:00=100");
    expect((await later.query("e", total)).rows).toEqual([{ n: 22, s: 22 }]);
    expect((await later.query("e", { ...total, from: at("03-08") })).rows).toEqual([{ n: 10, s: 10, high: 1 }]);
    expect(await refused(later.query("e", { ...week, measures: ["high"] }))).toContain(
      "the measure high was added or changed later",
    );
    expect(await refused(later.query("e", seconds))).toMatch(/no level has buckets.*expired.*The levels are 1m/);
    // A process that still has the old job file goes on answering.
    expect((await tidemark.query("e", { ...total, from: at("03-08") })).rows).toEqual([{ n: 10, s: 10 }]);
  });

  test("refuses a purge that left an older row behind, before any pass has seen it, and follows a correction", async () => {
    const { db, tidemark } = await counted();
    const sums = await db.tidemark(rollup({ name: "sums", target: "sums_1m", measures: { s: sum("v") } }));
    await run(sums, "10:00");
    const day = (from, to) => ({ from: at(from), to: at(to), step: "10s" });
    await db.sql("DELETE FROM e WHERE ts = '2025-03-09 03:00Z' OR ts >= '2025-03-06Z' AND ts < '2025-03-07 06:00Z'");
    expect((await tidemark.query("e", total)).rows).toEqual([{ n: 22, s: 22 }]);
    expect(await refused(tidemark.query("e", { ...week, step: "10s" }))).toMatch(
      /03-06T00:00.* to 2025-03-08T00:00.*has lost rows.*source\.retention/,
    );
    expect(await refused(tidemark.query("e", day("03-07", "03-08")))).toContain("has lost rows");
    expect(await refused(sums.query("sums", day("03-06", "03-07")))).toContain("has lost rows");
    expect((await tidemark.query("e", day("03-09", "03-10"))).rows).toHaveLength(3);
  });

  test.each([
    ["no count", { measures: { s: sum("v") } }],
    ["no count and a filter", { measures: { s: sum("v") }, source: { where: sql`v > 0` } }],
    ["months", { grain: "1mo", levels: undefined }],
  ])("refuses a day that was thinned, with %s", async (name, options) => {
    const { db, tidemark } = await counted(options);
    await db.insert("e", "02-10 03:00=1", ...series("02-20", 4), ...series("02-25", 4), ...series("02-27", 9));
    await run(tidemark, "10:01", "daily");
    await db.sql("DELETE FROM e WHERE ts >= '2025-02-20Z' AND ts < '2025-02-20 03:00Z'");
    await db.sql("UPDATE e SET v = 0 WHERE ts >= '2025-02-25Z' AND ts < '2025-02-25 03:00Z'");
    const ask = (day) => tidemark.query("e", { from: at(day), to: at(`${day} 12:00`), step: "10s" });
    expect(await refused(ask("02-20"))).toContain("has lost rows");
    expect((await ask("02-25")).rows).toHaveLength(name.includes("filter") ? 1 : 4);
  });

  test.each([
    ["a count", { n: count(), s: sum("v") }],
    ["no count", { s: sum("v") }],
  ])("agrees with the guard on a day of three rows that loses two, with %s", async (_, measures) => {
    const { db, tidemark } = await counted({ measures });
    await db.insert("e", "02-10 03:00=1", ...series("02-20", 3), "02-25 01:00=1", "02-25 01:00=2", "02-25 01:00=4");
    await db.insert("e", ...series("02-15", 9));
    await run(tidemark, "10:01", "daily");
    const ask = (day) => tidemark.query("e", { from: at(day), to: at(`${day} 12:00`), step: "10s" });
    await db.sql("DELETE FROM e WHERE ts = '2025-02-25 01:00Z' AND v < 4");
    await run(tidemark, "10:02", "daily");
    expect((await ask("02-25")).rows).toMatchObject([{ s: 4 }]);

    await db.sql("DELETE FROM e WHERE ts >= '2025-02-20Z' AND ts < '2025-02-20 02:00Z'");
    expect(await refused(ask("02-20"))).toContain("has lost rows");
    await held(tidemark.run({ now: at("10:03"), kind: "daily" }));
  });

  test("refuses a purge in small steps as soon as the guard would hold it", async () => {
    const { db, tidemark } = await counted();
    await db.insert("e", ...series("02-15", 20), ...series("02-20", 10));
    await run(tidemark, "10:01", "daily");
    const ask = () => tidemark.query("e", { from: at("02-20"), to: at("02-20 12:00"), step: "10s" });
    await db.sql("DELETE FROM e WHERE ts >= '2025-02-20Z' AND ts < '2025-02-20 04:00Z'");
    await run(tidemark, "10:02", "daily");
    expect((await ask()).rows).toHaveLength(6);
    await db.sql("DELETE FROM e WHERE ts >= '2025-02-20Z' AND ts < '2025-02-20 06:00Z'");
    expect(await refused(ask())).toContain("has lost rows");
    await held(tidemark.run({ now: at("10:03"), kind: "daily" }));
  });

  test("refuses a dimension where history was carried without it, under a new name too, until that is recomputed", async () => {
    const { db } = await counted();
    const changed = async (name) => {
      const options = { levels, dimensions: [{ [name]: sql`v % 2` }], source: { retention: "2025-03-08" } };
      const tidemark = await db.tidemark(rollup(options));
      await applyAndRun(tidemark);
      for (const asked of [{ where: { [name]: 1 } }, { groupBy: [name] }]) {
        expect(await refused(tidemark.query("e", { ...total, ...asked }))).toContain(
          `dimension ${name} was added or changed later`,
        );
      }
      expect((await tidemark.query("e", total)).rows).toEqual([{ n: 22, s: 22 }]);
      const later = await tidemark.query("e", { ...total, from: at("03-08"), where: { [name]: 1 } });
      expect(later.rows).toEqual([{ n: 10, s: 10 }]);
      return tidemark;
    };
    await changed("odd");
    const tidemark = await changed("parity");
    await tidemark.rerun("e", { from: at("03-01"), to: at("03-09"), force: true, now: at("10:00") });
    expect((await tidemark.query("e", { ...total, where: { parity: 1 } })).rows).toEqual([{ n: 22, s: 22 }]);
  });

  test("refuses a measure that expired time lacks, after a rebuild and after keep has removed the finest rows", async () => {
    const { db } = await counted();
    let options: object = { levels, source: { retention: "2025-03-08" } };
    let tidemark;
    for (const change of [
      { measures: { n: count(), s: sum("v"), high: max("v") } },
      { dimensions: ["v"] },
      { target: { table: "e_1m", keep: "1d" } },
    ]) {
      tidemark = await db.tidemark(rollup((options = { ...options, ...change })));
      await applyAndRun(tidemark);
    }
    await run(tidemark, "10:01", "daily");
    expect(await refused(tidemark.query("e", { ...week, measures: ["high"] }))).toContain("cannot answer");
    expect((await tidemark.query("e", { ...total, from: at("03-08") })).rows).toEqual([{ n: 10, s: 10, high: 1 }]);
  });

  test("refuses a gap, also before a pass has recorded it", async () => {
    const { db } = await counted();
    const tidemark = await db.tidemark(rollup({ levels, source: { retention: retentionSince("03-12") } }));
    const range = { ...week, to: at("03-14") };
    expect(await refused(tidemark.query("e", range))).toMatch(/2025-03-10T10:00.* to 2025-03-12T00:0.*gap/);
    await run(tidemark, "03-13");
    expect(await refused(tidemark.query("e", range))).toMatch(/gap.*rerun --force/);
    expect((await tidemark.query("e", { ...total, to: at("03-10") })).rows).toEqual([{ n: 20, s: 20 }]);
  });

  test("does not trust a level that was pruned, emptied or dropped by hand", async () => {
    const { db, tidemark } = await counted();
    for (const [damage, first] of [
      ["DELETE FROM e_1d WHERE ts < '2025-03-08Z'", "e_1h"],
      ["TRUNCATE e_1h", "e_1m"],
      ["DROP TABLE e_1m", "e"],
    ]) {
      await tidemark.query("e", total);
      await db.sql(damage);
      const answer = await tidemark.query("e", { ...total, from: at("03-05") });
      expect([answer.rows, answer.reads[0].table]).toEqual([[{ n: 22, s: 22 }], first]);
    }
  });

  test("does not trust a job's only level once it was pruned by hand, unless the source lost those rows too", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "03-05 09:00=0", "03-06 09:00=1", "03-07 09:00=2", "09:59=4");
    const tidemark = await db.tidemark(rollup({ source: { retention: "forever" } }));
    await run(tidemark, "10:00");
    const ask = (live) => tidemark.query("e", { from: at("03-01"), to: at("10:00"), step: "all", live });
    await db.sql("DELETE FROM e WHERE v = 0");
    await succeeds(tidemark.rerun("e", { from: at("03-05 09:00"), to: at("03-06") }));
    expect((await ask(false)).rows).toEqual([{ n: 3, s: 7 }]);

    await db.sql(`DELETE FROM e_1m WHERE ts < '${at("03-07")}'`);
    await run(tidemark, "10:01", "tick");
    expect((await ask(true)).rows).toEqual([{ n: 3, s: 7 }]);
    await expect(ask(false)).rejects.toMatchObject({ code: "INCOMPLETE" });
    await run(tidemark, "10:02", "daily");
    expect((await ask(false)).rows).toEqual([{ n: 3, s: 7 }]);

    await db.sql(`DELETE FROM e_1m WHERE ts < '${at("03-08")}'`);
    await succeeds(tidemark.rerun("e", { from: at("03-06 09:00"), to: at("03-06 10:00") }));
    expect((await ask(true)).rows).toEqual([{ n: 3, s: 7 }]);

    await db.sql("DELETE FROM e WHERE v = 1");
    await db.sql("TRUNCATE e_1m");
    await run(tidemark, "10:03");
    await run(tidemark, "10:04", "daily");
    expect((await ask(false)).rows).toEqual([{ n: 2, s: 6 }]);
  });

  test("counts late rows that tracking finds, and copies once", async () => {
    const { db } = await counted();
    const source = { dedupe: { key: "v" } };
    const tidemark = await db.tidemark(
      rollup({ name: "x", target: "x_1m", levels: { "1d": "x_1d" }, source, track: { by: "xid" } }),
    );
    await applyAndRun(tidemark, "10:00");
    await db.insert("e", "03-05 03:00=1", "03-06 04:00=5", "03-06 04:00=5", "10:02=7", "10:02=7");
    expect((await tidemark.query("x", total)).rows).toEqual([{ n: 24, s: 34 }]);
    expect((await tidemark.query("x", { ...total, live: false })).rows).toEqual([{ n: 22, s: 22 }]);
    // A restored cursor says nothing about which rows are new.
    await db.sql("UPDATE tidemark.cursors SET job = job");
    expect((await tidemark.query("x", total)).rows).toEqual([{ n: 24, s: 34 }]);
  });

  test("reads dates and epoch times across a clock change", async () => {
    const db = await postgres.open();
    await db.sql("CREATE TABLE e (day date, ms bigint, v int)");
    await db.sql(`INSERT INTO e SELECT (t AT TIME ZONE 'America/New_York')::date, extract(epoch FROM t) * 1000, 1
      FROM generate_series('2025-03-08 05:00Z'::timestamptz, '2025-03-11 03:00Z', '1h') t`);
    const timeZone = "America/New_York";
    const tidemark = await db.tidemark(
      rollup({ name: "d", target: "d_1d", grain: "1d", timeZone, source: { timeColumn: "day" } }),
      rollup({
        timeZone,
        levels: { "1d": { table: "e_1d", timeAs: "date" } },
        source: { timeColumn: "ms", timeUnit: "ms" },
      }),
    );
    await run(tidemark, "10:00");
    for (const job of ["d", "e"]) {
      expect((await tidemark.query(job, { ...week, measures: ["n"] })).rows).toEqual([
        { time: at("03-08 05:00"), n: 24 },
        { time: at("03-09 05:00"), n: 23 },
        { time: at("03-10 04:00"), n: 24 },
      ]);
    }
    expect(await refused(tidemark.query("d", { ...week, timeZone: "UTC" }))).toContain("no level has buckets that fit");
  });

  test("answers a job's own query at its levels and the grain all, and refuses syncs and queues by name", async () => {
    const { db } = await counted();
    const source = { table: "e", timeColumn: "ts" };
    const tidemark = await db.tidemark(
      rollup({
        ...{ name: "q", target: "q_1h", grain: "1h", levels: { "1d": "q_1d" }, keyColumns: ["v"] },
        stages: { some: { query: ({ inSpan }) => sql`SELECT * FROM e WHERE ${inSpan("ts")}` } },
        query: ({ bucket, stages }) =>
          sql`SELECT ${bucket("ts")} AS ts, v, count(*) AS n FROM ${stages.some} s GROUP BY 1, 2`,
      }),
      rollup({ name: "whole", target: "whole", grain: "all", dimensions: ["v"] }),
      defineSync({ name: "copy", source, target: "e_copy" }),
      defineQueueRollup({
        name: "queue",
        source: { ...source, table: "inbox" },
        rollups: [{ target: "inbox_1m", measures: { n: count() } }],
      }),
    );
    expect(await refused(tidemark.query("q", week))).toContain("q: it has not run yet");
    await tidemark.run({ jobs: ["q", "whole"], now: at("10:00") });
    await db.insert("e", "10:01=2");
    const days = await tidemark.query("q", { ...week, from: at("03-09"), groupBy: ["v"] });
    expect([days.rows.map(({ v, n }) => `${v}: ${n as number}`), tablesOf(days)]).toEqual([
      ["1: 4", "1: 2", "2: 1"],
      ["q_1d", "e"],
    ]);
    expect(await refused(tidemark.query("q", week))).toMatch(/a query cannot be merged.*group by all its dimensions/);
    // A total of one bucket can come only from a level, which may lack rows in the tick's lookback.
    const one = (from, to) => tidemark.query("q", { from: at(from), to: at(to), step: "all", groupBy: ["v"] });
    expect(await refused(one("09:00", "10:00"))).toContain("no tick has counted");
    expect((await one("03-09", "03-10")).rows).toEqual([{ v: 1, n: 4 }]);
    expect((await tidemark.query("whole")).rows).toEqual([{ n: 22, s: 22 }]);
    expect((await tidemark.query("whole", { live: true })).rows).toEqual([{ n: 23, s: 24 }]);
    expect(await refused(tidemark.query("whole", week), "BAD_USAGE")).toContain("knows no times");
    expect(await refused(tidemark.query("copy", week), "BAD_USAGE")).toContain("copy: a sync has no measures");
    expect(await refused(tidemark.query("queue", week), "BAD_USAGE")).toContain("queue: a queue rollup cannot");
  });

  test("reads only the targets of a source in another database", async () => {
    const [{ db }, target] = [await counted(), await postgres.open()];
    const tidemark = await across(db, target, { levels, measures: { n: count(), mean: avg("v") } });
    await run(tidemark, "10:00");
    await db.insert("e", "10:01=2");
    expect(await tidemark.query("e", { ...total, timeZone: "Asia/Kolkata" })).toMatchObject({
      rows: [{ n: 22, mean: 1 }],
      asOf: at("10:00"),
    });
    expect(await refused(tidemark.query("e", { ...week, live: true }), "BAD_USAGE")).toContain("another database");
    expect(await refused(tidemark.query("e", { ...week, step: "10s" }))).toContain("another database");
  });

  test("needs only SELECT, on a standby too, and waits for no pass", async () => {
    const primary = await startPostgres();
    onTestFinished(() => primary.stop());
    const options = { dimensions: ["v"], track: { by: "xid" }, levels };
    const db = await World.open("postgres", { url: primary.url });
    await db.table("e");
    await db.insert("e", ...series("03-05 03:00", 22, 6));
    const runner = await db.tidemark(rollup(options));
    await applyAndRun(runner, "10:00");
    await db.insert("e", "03-06=2", "10:01=2");
    await db.sql("CREATE ROLE reader LOGIN PASSWORD 'plain'");
    await db.sql("GRANT USAGE ON SCHEMA tidemark TO reader");
    await db.sql("GRANT SELECT ON ALL TABLES IN SCHEMA public, tidemark TO reader");
    const readerAt = async ({ url }) =>
      (await World.open("postgres", { url: url.replace("postgres@", "reader:plain@") })).tidemark(rollup(options));
    const standby = await startPostgres({ standbyOf: primary });
    onTestFinished(() => standby.stop());
    expect((await (await readerAt(standby)).query("e", total)).rows).toEqual([{ n: 24, s: 26 }]);

    // The tick has the job's lock, and has written rows that it has not committed.
    const send = (pg.Client.prototype as any).query;
    const during = [];
    const spy = vi.spyOn(pg.Client.prototype, "query").mockImplementation(async function (
      this: unknown,
      ...args: any[]
    ) {
      if (/INSERT INTO tidemark\.progress/.test(args[0].text))
        during.push((await (await readerAt(primary)).query("e", total)).rows);
      return send.apply(this, args);
    } as any);
    await run(runner, "10:02", "tick").finally(() => spy.mockRestore());
    expect(during).toEqual([[{ n: 24, s: 26 }]]);

    for (const table of ["e", "e_1m", "e_1h", "e_1d"]) {
      await db.sql(`ALTER TABLE ${table} ENABLE ROW LEVEL SECURITY`);
      await db.sql(`CREATE POLICY own ON ${table} TO reader USING (v = 2)`);
    }
    const tenant = await readerAt(primary);
    expect(await refused(tenant.query("e", total))).toMatch(/row-level security.*Set live to false/);
    expect(await refused(tenant.query("e", { ...total, to: at("03-08") }))).toContain("row-level security");
    expect((await tenant.query("e", { ...total, live: false })).rows).toEqual([{ n: 2, s: 4 }]);
  });

  test("gives up at its timeout", async () => {
    const { db } = await counted();
    const tidemark = await db.tidemark(
      rollup({ name: "slow", target: "slow", source: { where: sql`pg_sleep(v - 1) IS NOT NULL` } }),
    );
    await run(tidemark, "10:00");
    await db.insert("e", "10:01=20");
    // The last waits for a slot, which the others hold for longer than it may take.
    const ended = [];
    const ask = async (timeout) => ended.push(await refused(tidemark.query("slow", { ...week, timeout }), "TOO_BIG"));
    await Promise.all(["3s", "3s", "3s", "3s", "1s"].map(ask));
    expect(ended.map((text) => /took longer than (\w+)/.exec(text)[1])).toEqual(["1s", "3s", "3s", "3s", "3s"]);
  });
});

describe.skipIf(!postgres.available || !dorisDouble.available).each([
  { database: postgres, prototype: pg.Client.prototype, method: "query" },
  { database: dorisDouble, prototype: Client.prototype, method: "rows" },
])("on $database.name, between a query's plan and its statement", ({ database, prototype, method }) => {
  test("keep removes the rows that it was to read, and then a rebuild swaps its tables", async () => {
    const { db, tidemark } = await counted({}, database);
    const target = { table: "e_1m", keep: "1d" };
    const kept = await db.tidemark(rollup({ levels, target }));
    await kept.apply({ now: at("10:00") });
    watchStatements(prototype, method, () => run(kept, "10:01", "daily"));
    const answer = await kept.query("e", { ...week, step: "30m" });
    expect([answer.rows.length, answer.reads[0].table]).toEqual([22, "e"]);
    vi.restoreAllMocks();

    const rebuilt = await db.tidemark(rollup({ levels, target, timeZone: "Asia/Kolkata" }));
    watchStatements(prototype, method, () => applyAndRun(rebuilt));
    expect(await refused(tidemark.query("e", week), "BAD_JOB")).toContain("its definition has changed");
    expect((await rebuilt.query("e", total)).rows).toEqual([{ n: 22, s: 22 }]);
  });
});
