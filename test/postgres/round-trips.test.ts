import pg from "pg";
import { sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { postgres } from "../support/databases.js";
import { at, held, rollup, run, series } from "../support/world.js";

const { query: send } = pg.Client.prototype as any;

describe.skipIf(!postgres.available)("a steady tick on PostgreSQL", () => {
  test.each([
    [1, {}],
    [3, { "1h": "e_1h", "1d": "e_1d" }],
  ])("of %i levels takes three round trips, and one for each level", async (count, levels) => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "03-08 09:00=1", "23:58=2");
    const tidemark = await db.tidemark(rollup({ levels }));
    await run(tidemark, "23:58:30");
    await run(tidemark, "23:59");
    await db.insert("e", "03-11 00:00:10=4");
    const sent = vi.spyOn(pg.Client.prototype, "query");
    onTestFinished(() => sent.mockRestore());
    await run(tidemark, "03-11 00:01", "tick");
    // On a slow machine, another connection looks meanwhile for sessions that the tick keeps waiting.
    expect(sent.mock.calls.filter((call) => !JSON.stringify(call).includes("pg_blocking_pids"))).toHaveLength(
      3 + count,
    );
    expect(await db.rows("e_1m")).toEqual(["03-08 09:00 1 1", "03-11 00:00 1 4", "23:58 1 2"]);
    const { jobs } = await tidemark.status();
    expect(jobs[0].levels.map(({ anchor }) => anchor)).toEqual(Array(count).fill(at("03-11 00:00")));
  });
});

describe.skipIf(!postgres.available)("the guard's counts of each day", () => {
  test.each([{}, { where: sql`v > 0` }])("take the place of the comparison in a tick of months", async (source) => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "02-01 09:00=8", "03-01 09:00=1", "09:58=2");
    const tidemark = await db.tidemark(rollup({ grain: "1mo", source }));
    await run(tidemark, "10:00");
    await run(tidemark, "10:01");
    await db.insert("e", "10:01:10=4");
    const sent = vi.spyOn(pg.Client.prototype, "query");
    onTestFinished(() => sent.mockRestore());
    await run(tidemark, "10:02", "tick");
    expect(sent.mock.calls.filter((call) => !JSON.stringify(call).includes("pg_blocking_pids"))).toHaveLength(5);
    expect(await db.rows("e_1m")).toEqual(["02-01 00:00 1 8", "03-01 00:00 3 7"]);
  });

  test.each([
    ["a filter", { source: { where: sql`v > 0` } }],
    ["no count", { measures: { s: sum("v") } }],
  ])("are not read by a steady tick, or by an audit that repairs nothing, with %s", async (_, options) => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", ...series("01-10", 20, 48), "09:59=1");
    const tidemark = await db.tidemark(rollup(options));
    const sent = vi.spyOn(pg.Client.prototype, "query");
    onTestFinished(() => sent.mockRestore());
    const countsOf = async (now: string, kind?: string): Promise<string[]> => {
      sent.mockClear();
      await run(tidemark, now, kind);
      return sent.mock.calls
        .map((call) => JSON.stringify(call))
        .filter((text) => text.includes("found, count(*) AS n "));
    };
    const isOld = (text: string): boolean => /2025-0[12]-/.test(text);
    expect((await countsOf("10:00")).filter(isOld)).not.toEqual([]);
    await db.insert("e", "09:59:30=1", "10:00:30=1");
    expect(await countsOf("10:01", "tick")).toEqual([]);
    expect((await countsOf("10:02", "daily")).filter(isOld)).toEqual([]);
  });
});

describe.skipIf(!postgres.available)("a tick by xid", () => {
  async function tracked(more = {}) {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "01-01 09:00=1", "03-08 09:00=1", "23:58=2");
    const tidemark = await db.tidemark(rollup({ track: { by: "xid" }, sweeps: false, ...more }));
    await tidemark.apply({ now: at("23:58:30") });
    await run(tidemark, "23:58:30");
    await run(tidemark, "23:59");
    const sent = vi.spyOn(pg.Client.prototype, "query");
    onTestFinished(() => sent.mockRestore());
    const tick = async () => {
      sent.mockClear();
      await run(tidemark, "03-11 00:01", "tick");
      return sent.mock.calls.map((call) => JSON.stringify(call)).filter((text) => !text.includes("pg_blocking_pids"));
    };
    return { db, tick, tidemark };
  }

  test.each(["UTC", "America/New_York"])("in %s takes three round trips, and reads new rows once", async (timeZone) => {
    const { db, tick } = await tracked({ timeZone });
    await db.insert("e", "03-11 00:00:10=4", "03-08 09:00:30=8");
    const sent = await tick();
    expect(sent).toHaveLength(3);
    expect(sent.join().match(/tidemark_xid\\" >=/g)).toHaveLength(1);
    expect(await db.rows("e_1m")).toEqual(["01-01 09:00 1 1", "03-08 09:00 2 9", "03-11 00:00 1 4", "23:58 1 2"]);
  });

  test("does not try that again at once, after it has run out of time", async () => {
    const { db, tick } = await tracked();
    vi.spyOn(pg.Client.prototype as any, "query").mockImplementation(function (this: pg.Client, config) {
      const slow = { text: "SET LOCAL statement_timeout = 1; SELECT pg_sleep(9)" };
      return send.call(this, config.text.includes("has_strays") ? slow : config);
    });
    const tries = [];
    for (let count = 0; count < 3; count++) {
      await db.insert("e", "03-11 00:00:10=4");
      tries.push((await tick()).filter((text) => text.includes("has_strays")).length);
    }
    expect(tries).toEqual([1, 0, 0]);
    expect(await db.rows("e_1m")).toContain("03-11 00:00 3 12");
  });

  test("does not shrink a day from a late row in pruned minutes, while their first bucket is not recorded", async () => {
    const { db, tick, tidemark } = await tracked({ levels: { "1d": "e_1d" }, sweeps: undefined });
    // As a changed definition or the last step of `keep` leaves it.
    await db.sql("UPDATE tidemark.progress SET document = (document::jsonb #- '{levels,e_1m,first}')::json");
    await db.sql(`DELETE FROM e_1m WHERE ts < '${at("03-09 00:00")}'`);
    await db.insert("e", "03-08 11:00=32");
    await tick();
    const day = () => db.query(`SELECT n, s FROM e_1d WHERE ts = '${at("03-08 00:00")}'`);
    expect(await day()).toEqual(["1 1"]);
    await run(tidemark, "03-11 00:02", "daily");
    expect(await day()).toEqual(["2 33"]);
  });

  test("counts each row once when an old row, a change or an emptied target makes it go step by step", async () => {
    const { db, tick } = await tracked({ levels: { "1d": "e_1d" } });
    for (const change of [
      `INSERT INTO e (ts, v) VALUES ('${at("01-01 09:00")}', 16)`,
      "UPDATE e SET v = 3 WHERE v = 2",
      "SELECT",
      "TRUNCATE e_1m",
      "SELECT",
      "TRUNCATE e_1d",
    ]) {
      await db.sql(change);
      await db.insert("e", "03-11 00:00:10=4");
      await tick();
      await run(
        await db.tidemark(rollup({ track: { by: "xid" }, sweeps: false, levels: { "1d": "e_1d" } })),
        "03-11 00:01",
      );
      for (const table of ["e_1m", "e_1d"])
        expect(await db.query(`SELECT sum(n), sum(s) FROM ${table}`)).toEqual(
          await db.query("SELECT count(*), sum(v) FROM e"),
        );
    }
  });
});

test.skipIf(!postgres.available)("a purge that commits while arrivals are read erases nothing", async () => {
  const db = await postgres.open();
  await db.table("e", { ts: "time", v: "bigint", arrived: "time" });
  await db.insert("e", ["03-01 09:00", 1, "03-01"], ["03-05 09:00:10", 1, "03-05"], ["03-05 09:00:20", 2, "03-05"]);
  const tidemark = await db.tidemark(rollup({ sweeps: false, track: { by: "arrival", column: "arrived" } }));
  await run(tidemark, "10:00");
  await run(tidemark, "10:01");
  await db.insert("e", ["03-05 09:00:30", 4, "10:01:30"]);
  const client: any = pg.Client.prototype;
  const { query } = client;
  client.query = function (...args) {
    const reply = query.apply(this, args);
    if (!String(args[0].text ?? args[0]).includes("arrived")) return reply;
    return reply.finally(() => db.sql(`DELETE FROM e WHERE ts < '${at("03-05 09:00:25")}'`));
  };
  onTestFinished(() => void (client.query = query));
  await held(tidemark.run({ kind: "tick", now: at("10:02") }));
  expect(await db.rows("e", "v")).toEqual(["4"]);
  expect(await db.rows("e_1m")).toEqual(["03-01 09:00 1 1", "03-05 09:00 2 3"]);
});
