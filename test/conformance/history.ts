import { avg, count, countDistinct, defineSync, last, max, ratio, sql, stddev, sum } from "tidemark";
import { expect, test } from "vitest";
import { adopt, at, expectClean, retentionSince, rollup, run, statusOf } from "../support/world.js";

/** A changed definition keeps the history that the source no longer has. */
export function history(database) {
  const ROWS = [
    ["01-20 09:00", "x", "p", 1],
    ["02-10 09:00", "x", "p", 2],
    ["02-10 09:30", "y", "p", 4],
    ["02-10 10:00", "y", "q", 8],
    ["03-02 09:00", "x", "p", 16],
    ["03-08 09:00", "x", "p", 32],
    ["03-08 09:10", "y", "q", 64],
  ];
  const MONTHS = ["01-01 00:00 1 1", "02-01 00:00 3 14", "03-01 00:00 3 112"];
  const retention = retentionSince("03-05");

  /** Counts all of `ROWS`, and then purges the source. Later definitions declare that, unless they give a `source`. */
  async function purged(first = {}, purge = "ts < '2025-03-05'") {
    const db = await database.open();
    await db.table("e", { ts: "time", k: "text", j: "text", v: "bigint" });
    await db.insert("e", ...ROWS);
    const base = { grain: "1h", target: "e_1h", levels: { "1mo": "e_1mo" }, ...first };
    await run(await db.tidemark(rollup(base)), "10:00");
    await db.sql(`DELETE FROM e WHERE ${purge}`);
    const job = (more) => db.tidemark(rollup({ ...base, source: { retention }, ...more }));
    return { db, job, change: async (more, options = {}) => apply(await job(more), options) };
  }

  async function apply(tidemark, options = {}) {
    const { jobs, errors } = await tidemark.apply({ now: at("10:01"), ...options });
    expect([errors, jobs[0]?.passes.filter(({ outcome }) => outcome !== "success")]).toEqual([undefined, []]);
    return tidemark;
  }

  const totals = (db, table) => db.query(`SELECT ts, sum(n) AS n, sum(s) AS s FROM ${table} GROUP BY ts`);

  test("a new dimension is NULL in expired buckets, and every level goes on counting", async () => {
    const { db, job } = await purged();
    const tidemark = await job({ dimensions: ["k"] });
    expect((await tidemark.plan()).jobs[0].notes).toContainEqual(
      expect.stringMatching(/^e_1h takes its history from 2025-01-20T09.* to 2025-03-02T10.* There, k is NULL/),
    );
    await apply(tidemark);
    expect(await totals(db, "e_1mo")).toEqual(MONTHS);
    await db.insert("e", ["10:01:30", "y", "q", 128]);
    await run(tidemark, "10:02");
    expect(await db.rows("e_1mo", "ts, k, n, s")).toEqual([
      "01-01 00:00 NULL 1 1",
      "02-01 00:00 NULL 3 14",
      "03-01 00:00 NULL 1 16",
      "03-01 00:00 x 1 32",
      "03-01 00:00 y 2 192",
    ]);
    await expectClean(tidemark);
  });

  test("a renamed dimension keeps its values, and a dropped one is merged", async () => {
    const measures = { n: count(), s: sum("v"), mean: avg("v"), top: max("v"), latest: last("v") };
    const { db, change } = await purged({ dimensions: ["k", "j"], measures });
    await change({ dimensions: [{ kind: "j" }] });
    expect(await db.query("SELECT ts, kind, n, s, mean, top, latest FROM e_1h WHERE ts < '2025-03-01'")).toEqual([
      "01-20 09:00 p 1 1 1 1 1",
      "02-10 09:00 p 2 6 3 4 4",
      "02-10 10:00 q 1 8 8 8 8",
    ]);
    expect(await totals(db, "e_1mo")).toEqual(MONTHS);
  });

  test("measures that share state are carried and merged, in a breakdown too", async () => {
    const measures = { n: count(), s: sum("v"), spread: stddev("v"), mean: ratio(sum("v"), count()) };
    const levels = (dimensions) => [{ grain: "1mo", table: "e_1mo", dimensions }];
    const { db, change } = await purged({ dimensions: ["k", "j"], measures, levels: levels(["k"]) });
    const tidemark = await change({ grain: "1d", dimensions: ["j"], levels: levels([]) });
    const columns = "ts, n, CAST(round(spread * 100) AS int) AS spread, CAST(round(mean * 100) AS int) AS mean";
    expect(await db.rows("e_1h", columns)).toContain("02-10 00:00 2 141 300");
    expect(await db.rows("e_1mo", columns)).toEqual([
      "01-01 00:00 1 NULL 100",
      "02-01 00:00 3 306 467",
      "03-01 00:00 3 2444 3733",
    ]);
    await run(tidemark, "10:02");
    await expectClean(tidemark);
  });

  test.each([
    ["in the same table", { grain: "1d" }, "e_1h"],
    ["in a table with a new name", { grain: "1d", target: { table: "e_1d", timeAs: "date" } }, "e_1d"],
  ])("a coarser grain is merged from the old buckets, %s", async (_, more, table) => {
    const { db, change } = await purged();
    const tidemark = await change(more);
    await db.insert("e", ["10:01:30", "y", "q", 128]);
    await run(tidemark, "10:02");
    expect(await db.rows(table)).toEqual([
      "00:00 1 128",
      "01-20 00:00 1 1",
      "02-10 00:00 3 14",
      "03-02 00:00 1 16",
      "03-08 00:00 2 96",
    ]);
    expect(await db.rows("e_1mo")).toEqual([...MONTHS.slice(0, 2), "03-01 00:00 4 240"]);
  });

  test("a month goes on counting after a rebuild, where time has expired after the old table's last bucket", async () => {
    const { db, change } = await purged();
    const tidemark = await change({ dimensions: ["k"], source: { retention: at("03-09") } });
    await db.insert("e", ["10:01:30", "y", "q", 128]);
    await run(tidemark, "10:02");
    expect(await totals(db, "e_1mo")).toEqual([...MONTHS.slice(0, 2), "03-01 00:00 4 240"]);
  });

  test("a level keeps the history that was pruned from the level below", async () => {
    const { db, change } = await purged();
    await db.sql("DELETE FROM e_1h WHERE ts < '2025-02-10 10:00:00'");
    await run(await change({ dimensions: ["k"] }), "10:02");
    expect(await totals(db, "e_1mo")).toEqual(MONTHS);
    expect(await db.rows("e_1mo", "ts, k")).toContain("03-01 00:00 y");
  });

  test("a measure that is added with a dimension is NULL in carried buckets, and never partial", async () => {
    const { db, change } = await purged({ dimensions: ["k"] });
    await change({ dimensions: [], measures: { n: count(), c: count("v") } });
    expect(await db.rows("e_1mo", "ts, n, c")).toEqual(MONTHS.map((row) => row.replace(/\d+$/, "NULL")));
    expect(await db.rows("e_1h", "ts, c")).toEqual(expect.arrayContaining(["03-02 09:00 NULL", "03-08 09:00 2"]));
  });

  test.each([
    ["its oldest rows", "ts < '2025-03-05'"],
    ["all but its oldest row", "ts > '2025-01-21' AND ts < '2025-03-05'"],
    ["all its rows", "v > 0"],
  ])("with no retention, a rebuild keeps what the source has lost: %s", async (_, purge) => {
    const { db, job } = await purged({}, purge);
    const tidemark = await job({ dimensions: ["k"], source: {} });
    expect((await tidemark.apply({ now: at("10:01") })).jobs[0].passes).toMatchObject([{ errorCode: "HELD" }]);
    expect(await totals(db, "e_1mo")).toEqual(MONTHS);
    await tidemark.run({ now: at("03-11 04:00") });
    expect(await totals(db, "e_1mo")).toEqual(MONTHS);
    await db.sql("TRUNCATE TABLE e");
    await db.insert("e", ...ROWS);
    await run(tidemark, "03-12 04:00", "daily");
    expect(await db.rows("e_1mo", "ts, k, n")).toContain("02-01 00:00 y 2");
  });

  test.each([
    ["a filter", { where: sql`v > 0` }, 0],
    ["a join", { join: sql`JOIN kept ON kept.id = e.v` }, 0],
    ["dedupe", { dedupe: { key: "v" } }, 1],
  ])("a rebuild keeps a month that was thinned, beside rows that %s leaves out", async (_, source, leftOut) => {
    const db = await database.open();
    await db.table("e", { ts: "time", k: "text", v: "bigint" });
    await db.table("kept", { id: "bigint", ts: "time" }, "id");
    await db.insert("kept", ...[1, 2, 3, 4].map((id) => [id, "01-01"]));
    const values = [1, 2, 3, 4, leftOut, leftOut, leftOut];
    await db.insert("e", ...["02-01", "02-10", "03-08"].flatMap((day) => values.map((v) => [day, "x", v])));
    const job = (dimensions) => db.tidemark(rollup({ source, grain: "1mo", dimensions }));
    await run(await job([]), "10:00");
    await db.sql("DELETE FROM e WHERE ts < '2025-03-01' AND v > 1");
    const { jobs } = await (await job(["k"])).apply({ now: at("10:01") });
    expect(await db.rows("e_1m", "ts, k, n")).toEqual(["02-01 00:00 NULL 8", "03-01 00:00 x 4"]);
    expect(jobs[0].passes).toMatchObject([{ errorCode: "HELD" }]);
  });

  const distinct = { dimensions: ["k"], levels: undefined, measures: { n: count(), u: countDistinct("j") } };
  test.each([
    ["a finer grain", {}, { grain: "30m" }, "buckets of 1h cannot be made into buckets of 30m"],
    ["a zone that cuts its buckets", {}, { timeZone: "Asia/Kolkata" }, "do not fit in those of Asia/Kolkata"],
    ["a dropped dimension under a distinct count", distinct, { dimensions: [] }, '"u" cannot be merged without "k"'],
    ["a finer grain, with no retention", {}, { grain: "30m", source: {} }, "buckets of 1h cannot be made"],
  ])("%s is refused with the span, until --drop-history", async (_, first, more, cause) => {
    const { db, job } = await purged({ levels: undefined, ...first });
    const [rows, tables] = [await db.rows("e_1h", "ts, n"), await db.tables()];
    const tidemark = await job(more);
    const loss = new RegExp(`e_1h would lose its history from 2025-01-20T09.* to 2025-03-0.*${cause}.*--drop-history`);
    expect((await tidemark.plan()).jobs[0].notes).toContainEqual(expect.stringMatching(loss));
    const { errors } = await tidemark.apply({ now: at("10:01") });
    expect(errors).toMatchObject([{ errorCode: "BAD_JOB", error: expect.stringMatching(loss) }]);
    expect([await db.rows("e_1h", "ts, n"), await db.tables()]).toEqual([rows, tables]);
    await run(await apply(tidemark, { dropHistory: true }), "10:02");
    expect(await db.rows("e_1h", "sum(n)")).toEqual(["2"]);
  });

  test("a refusal names a hold, and ends once a sweep has seen the rows return", async () => {
    const { db, job } = await purged({ levels: undefined }, "v = 1");
    const [old, finer] = [await job({ source: {} }), await job({ source: {}, grain: "30m" })];
    await old.run({ now: at("10:01") });
    await db.insert("e", ROWS[0]);
    const { errors } = await finer.apply({ now: at("10:01") });
    expect(errors[0].error).toContain("end the hold first with a daily sweep");
    await run(old, "10:01", "daily");
    await apply(finer);
    expect(await db.rows("e_1h", "sum(n)")).toEqual(["7"]);
  });

  test("a zone that keeps the hours' edges gives the days of that zone", async () => {
    const { db, change } = await purged({ levels: { "1d": { table: "e_1d", timeAs: "date" } } });
    await change({ timeZone: "Pacific/Honolulu" });
    expect(await db.rows("e_1d")).toEqual([
      "01-19 00:00 1 1",
      "02-09 00:00 2 6",
      "02-10 00:00 1 8",
      "03-01 00:00 1 16",
      "03-07 00:00 2 96",
    ]);
  });

  test("a query's history is carried by the names of its columns", async () => {
    const job = (keyColumns) => ({
      ...{ keyColumns, levels: undefined },
      query: ({ bucket, inSpan }) =>
        keyColumns.length > 0
          ? sql`SELECT ${bucket("ts")} AS ts, k, count(*) AS n, sum(v) AS s FROM e WHERE ${inSpan("ts")} GROUP BY 1, 2`
          : sql`SELECT ${bucket("ts")} AS ts, count(*) AS n, sum(v) AS s FROM e WHERE ${inSpan("ts")} GROUP BY 1`,
    });
    const { db, change, job: open } = await purged(job([]));
    const before = await totals(db, "e_1h");
    await change(job(["k"]));
    expect(await totals(db, "e_1h")).toEqual(before);
    const { errors } = await (await open(job([]))).apply({ now: at("10:02") });
    expect(errors[0].error).toContain('"n" cannot be merged without "k"');
  });

  test.each([
    ["ends when the rows return", "v > 0", [], "x"],
    ["stands while the day before it lacks rows", "v > 1", [{ target: "e_1m" }], "NULL"],
  ])("a hold on a query's carried rows beside the horizon %s", async (_, returned, held, key) => {
    const db = await database.open();
    for (const table of ["e", "saved"]) {
      await db.table(table, { ts: "time", k: "text", v: "bigint" });
      await db.insert(table, ["03-06 09:00", "x", 1], ["03-07 09:00", "x", 2], ["03-07 15:00", "x", 4]);
    }
    const job = (keyColumns, source = {}) => {
      const keys = keyColumns.length > 0 ? sql`, k` : sql``;
      const query = ({ bucket, inSpan }) =>
        sql`SELECT ${bucket("ts")} AS ts${keys}, count(*) AS n, sum(v) AS s FROM e WHERE ${inSpan("ts")} GROUP BY 1${keys}`;
      return db.tidemark(rollup({ grain: "1h", keyColumns, query, source }));
    };
    await run(await job([]), "10:00");
    await db.sql("TRUNCATE TABLE e");
    await (await job(["k"])).apply({ now: at("10:01") });
    await db.sql(`INSERT INTO e SELECT * FROM saved WHERE ${returned}`);
    const tidemark = await job(["k"], { retention: at("03-07 12:00") });
    await tidemark.run({ now: at("03-11 04:00") });
    expect((await statusOf(tidemark)).held).toMatchObject(held);
    expect(await db.rows("e_1m", "ts, k, s")).toEqual([
      "03-06 09:00 NULL 1",
      "03-07 09:00 NULL 2",
      `03-07 15:00 ${key} 4`,
    ]);
  });

  test("a copy keeps its expired rows under a new key or grain, unless they would repeat it", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", k: "text", j: "text", v: "bigint" });
    await db.insert("e", ...ROWS);
    const job = (keyColumns, source = {}, grain = "1d") =>
      db.tidemark(
        defineSync({
          ...{ name: "e", target: "copy", columns: ["ts", "k", "v"], keyColumns, grain },
          source: { table: "e", timeColumn: "ts", timeZone: "UTC", ...source },
        }),
      );
    await run(await job(undefined), "10:00");
    const before = await db.rows("copy", "ts, k, v");
    await db.sql("DELETE FROM e WHERE ts < '2025-03-05'");
    const { errors } = await (await job(["k"], { retention })).apply({ now: at("10:01") });
    expect(errors[0].error).toContain("several of its rows have the same values in the new key");
    for (const key of [["v"], undefined]) {
      await apply(await job(key, { retention }, "1h"));
      expect(await db.rows("copy", "ts, k, v")).toEqual(before);
    }
  });

  test("a level that reads the source gets an adopted table's older days, as far as they merge", async () => {
    const db = await database.open();
    await db.table("e");
    await db.table("e_1m", { ts: "time", n: "bigint", mean: "double" }, "ts");
    await db.insert("e_1m", ["03-01 08:00", 2, 5], ["03-01 09:00", 3, 7], ["03-08 09:00", 1, 1]);
    await db.insert("e", "03-08 09:00=1", "03-08 10:00=2", "03-09 09:00=8");
    const levels = { "1d": "e_1d", "1mo": "e_1mo" };
    const tidemark = await db.tidemark(rollup({ measures: { n: count(), mean: avg("v") }, levels }));
    await adopt(tidemark);
    await run(tidemark, "10:00");
    expect(await db.rows("e_1d", "ts, n, mean")).toEqual([
      "03-01 00:00 5 NULL",
      "03-08 00:00 2 1.5",
      "03-09 00:00 1 8",
    ]);
    expect(await db.rows("e_1mo", "ts, n, mean")).toEqual(["03-01 00:00 8 NULL"]);
  });

  test("a new level that reads the source gets expired buckets from the level below, and follows it there", async () => {
    const { db, change } = await purged({ ...distinct, dimensions: [] });
    const tidemark = await change({ levels: { "1mo": "e_1mo" } });
    await run(tidemark, "10:01");
    await db.insert("e", ["10:01:30", "y", "q", 128]);
    await run(tidemark, "10:02");
    expect(await db.rows("e_1mo", "ts, n, u")).toEqual([
      "01-01 00:00 1 NULL",
      "02-01 00:00 3 NULL",
      "03-01 00:00 4 NULL",
    ]);
  });

  test("a new level that reads the source names a gap where the level below has one", async () => {
    const { db, job } = await purged({ ...distinct, dimensions: [] });
    await db.insert("e", ["03-11 09:00", "x", "p", 128], ["04-02 09:00", "x", "p", 256]);
    const tidemark = await job({ levels: { "1w": "e_1w" }, source: { retention: at("04-01") } });
    await run(await job({}), "03-11 09:30");
    await tidemark.apply({ now: at("04-03") });
    await run(tidemark, "04-03");
    expect(await db.rows("e_1w", "ts, n")).toContain("00:00 1");
    expect((await statusOf(tidemark)).gaps).toContainEqual(
      expect.objectContaining({ target: "e_1w", from: at("03-10") }),
    );
    const week = tidemark.query("e", { from: at("03-10"), to: at("03-17"), step: "1w", measures: ["n"] });
    await expect(week).rejects.toMatchObject({ code: "INCOMPLETE" });
  });

  const ask = async (tidemark, more) =>
    (await tidemark.query("e", { from: at("03-01"), to: at("03-09"), step: "all", live: false, ...more })).rows;

  test.each([
    ["in place", {}],
    ["in a rebuild", { dimensions: ["k"] }],
  ])("a measure that is edited %s keeps its expired values, and never adds them to its new ones", async (_, more) => {
    const { db, job } = await purged();
    const tidemark = await job({ measures: { n: count(), s: sum(sql`v * 100`) }, ...more });
    expect((await tidemark.plan()).jobs[0].notes).toContainEqual(
      expect.stringMatching(/values of s\..*--trust-history/),
    );
    await run(await apply(tidemark), "10:02");
    expect(await totals(db, "e_1h")).toEqual(expect.arrayContaining(["03-02 09:00 1 16", "03-08 09:00 2 9600"]));
    expect(await db.query("SELECT sum(n) FROM e_1mo WHERE ts = '2025-03-01' AND s IS NULL")).toEqual(["3"]);
    await expect(ask(tidemark, { measures: ["s"] })).rejects.toThrow("the measure s was added or changed later");
    expect(await ask(tidemark, { from: at("03-06") })).toMatchObject([{ n: 2, s: 9600 }]);
    await expectClean(tidemark);
  });

  test("an edited dimension keeps its expired values, and no query takes them for its new ones", async () => {
    const { db, change } = await purged({ dimensions: ["k"] });
    const tidemark = await change({ dimensions: [{ k: sql`upper(k)` }] });
    await run(tidemark, "10:02");
    expect(await db.rows("e_1h", "ts, k")).toEqual(expect.arrayContaining(["03-02 09:00 x", "03-08 09:00 X"]));
    await expect(ask(tidemark, { where: { k: "X" } })).rejects.toThrow("the dimension k was added or changed later");
    expect(await ask(tidemark, {})).toMatchObject([{ n: 3, s: 112 }]);
  });

  const alike = { measures: { n: count(), s: sum(sql`coalesce(v, 0)`) } };
  const bothAlike = { ...alike, dimensions: [{ k: sql`lower(k)` }] };

  test.each([
    ["a measure", [], alike],
    ["a measure and a dimension", [], bothAlike],
    ["a measure that was edited earlier", [alike], alike],
    ["a measure and a dimension that were edited earlier", [bothAlike], bothAlike],
    ["a measure whose edit is taken back", [{ measures: { n: count(), s: sum(sql`v * 100`) } }], {}],
  ])("--trust-history takes the old values of %s for the new", async (_, earlier, more) => {
    const { db, job, change } = await purged({ dimensions: ["k"] });
    for (const step of earlier) await run(await change(step), "10:01");
    const tidemark = await job(more);
    const { jobs } = await tidemark.apply({ now: at("10:01"), trustHistory: true });
    expect(jobs[0].notes.join()).not.toContain("--trust-history");
    await run(tidemark, "10:02");
    expect(await totals(db, "e_1mo")).toEqual(MONTHS);
    expect(await ask(tidemark, { where: { k: "x" } })).toMatchObject([{ n: 2, s: 48 }]);
  });

  const cents = { n: count(), s: sum(sql`v * 100`), top: max("v") };
  const renamed = { ...cents, top: max(sql`coalesce(v, 0)`) };

  test.each([
    ["with a later edit", [], { measures: renamed }],
    ["after a later edit", [{ measures: renamed }], { measures: renamed }],
    ["with a later edit of that measure", [], { measures: { ...cents, s: sum(sql`100 * v`) } }],
    [
      "after the finest level is dropped",
      [{ measures: cents, grain: "1mo", target: "e_1mo", levels: { "1y": "e_1y" } }],
      { measures: cents, grain: "1mo", target: "e_1mo", levels: { "1y": "e_1y" } },
    ],
  ])("--trust-history %s does not vouch for an earlier change of meaning", async (_, steps, last) => {
    const levels = { "1mo": "e_1mo", "1y": "e_1y" };
    const { db, change } = await purged({ measures: { ...cents, s: sum("v") }, levels });
    for (const step of [{ measures: cents }, ...steps]) await run(await change(step), "10:01");
    await run(await change(last, { trustHistory: true }), "10:02");
    expect(await db.rows("e_1y", "n, s, top")).toEqual(["7 NULL 64"]);
  });

  test("--trust-history gives no value to history that never had a measure, or had another state for it", async () => {
    const mean = (column) => ratio(sum(column), count());
    const { db, job, change } = await purged({ measures: { n: count(), mean: mean("v") } });
    await run(await change({ measures: { n: count(), mean: mean("v"), s: sum("v") } }), "10:01");
    const measures = { ...alike.measures, mean: mean(sql`coalesce(v, 0)`) };
    expect((await (await job({ measures })).plan()).jobs[0].notes).toContainEqual(
      expect.stringMatching(/values of mean\..*cannot be changed/),
    );
    const tidemark = await apply(await change({ measures }), { trustHistory: true });
    await run(tidemark, "10:02");
    expect(await db.rows("e_1mo", "ts, n, s, mean")).toContain("03-01 00:00 3 NULL NULL");
  });

  test("a dropped measure is NULL in the rows that are written again, and stays in the others", async () => {
    const { db, change } = await purged();
    const tidemark = await change({ measures: { n: count() } });
    await db.insert("e", ["03-08 09:20", "y", "q", 128]);
    await run(tidemark, "03-11 04:00");
    expect(await db.rows("e_1h")).toEqual(expect.arrayContaining(["03-02 09:00 1 16", "03-08 09:00 3 NULL"]));
    expect(await db.rows("e_1mo")).toEqual([...MONTHS.slice(0, 2), "03-01 00:00 4 NULL"]);
  });
}
