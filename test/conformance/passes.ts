import { expect, test } from "vitest";
import { EARTHQUAKE_JOB, replay } from "../../src/app/replay.js";
import { defineRollup } from "../../src/index.js";
import { at, expectClean, rollup, run, succeeds } from "../support/world.js";

const kinds = (done) => done.map(({ kind }) => kind);

async function earthquakes(db) {
  await db.table(
    "earthquakes",
    {
      occurred_at: "local",
      published_at: "local",
      network: "text",
      kind: "text",
      magnitude: "decimal(4, 2)",
      felt: "int",
    },
    db.dialect === "doris" ? "occurred_at, published_at, network" : undefined,
  );
}

export function passes(database) {
  test("the first run ticks and backfills, and later ones do only what is due", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "03-01 08:00=1", "09:59=2");
    const tidemark = await db.tidemark(rollup());
    const [tick, backfill] = await run(tidemark, "10:00:30");
    expect(tick).toMatchObject({ job: "e", kind: "tick", from: at("09:55"), to: at("10:01"), rowsWritten: 1 });
    expect(backfill).toMatchObject({ kind: "backfill", from: at("03-01 08:00"), to: at("09:55"), rowsWritten: 1 });
    expect(await run(tidemark, "10:00:59")).toEqual([]);
    expect(await run(tidemark, "10:01")).toMatchObject([{ kind: "tick", rowsWritten: 0 }]);
    expect(kinds(await run(tidemark, "11:00"))).toEqual(["tick", "hourly"]);
    expect(kinds(await run(tidemark, "03-11 03:30"))).toEqual(["tick", "hourly", "daily"]);
    expect(kinds(await run(tidemark, "03-11 03:30", "daily"))).toEqual(["daily"]);
  });

  test("an empty source and an empty target do not stall it", async () => {
    const db = await database.open();
    await db.table("e");
    const tidemark = await db.tidemark(rollup());
    await tidemark.apply({ now: at("10:00") });
    expect(await run(tidemark, "10:01", "tick")).toMatchObject([{ rowsWritten: 0 }]);
    await db.insert("e", "10:01:10=3", "10:01:20=4", "10:02:10=5");
    await run(tidemark, "10:03");
    expect(await db.rows("e_1m")).toEqual(["10:01 2 7", "10:02 1 5"]);
    await db.sql("TRUNCATE TABLE e_1m");
    await succeeds(tidemark.rerun("e", { from: at("10:00"), to: at("10:03") }));
    expect(await db.rows("e_1m")).toEqual(["10:01 2 7", "10:02 1 5"]);
  });

  test("history loaded between apply and the first run is backfilled", async () => {
    const db = await database.open();
    await db.table("e");
    const tidemark = await db.tidemark(rollup());
    await tidemark.apply({ now: at("10:00") });
    await db.insert("e", "01-01 00:00=1");
    await run(tidemark, "10:01");
    expect(await db.rows("e_1m")).toEqual(["01-01 00:00 1 1"]);
  });

  test("a late row is counted by the first kind whose lookback reaches it, and a future row waits", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "10:29=1");
    const tidemark = await db.tidemark(rollup());
    await run(tidemark, "10:30");
    await db.insert("e", "10:26=2", "08:00=4", "03-05 08:00=8", "10:45=16");
    await run(tidemark, "10:31");
    expect(await db.rows("e_1m")).toEqual(["10:26 1 2", "10:29 1 1"]);
    await run(tidemark, "11:00");
    expect(await db.rows("e_1m")).toEqual(["08:00 1 4", "10:26 1 2", "10:29 1 1", "10:45 1 16"]);
    await run(tidemark, "03-11 03:30");
    expect(await db.rows("e_1m")).toContain("03-05 08:00 1 8");
    const [status] = (await tidemark.status()).jobs;
    expect(status.lateness).toEqual([
      { within: "3h", rows: 1 },
      { within: "7d", rows: 1 },
    ]);
    expect(status.suggestedLookback).toBe("7d");
  });

  test("after an outage of any length one tick catches up", async () => {
    const db = await database.open();
    await db.table("e");
    const tidemark = await db.tidemark(rollup({ sweeps: false }));
    await run(tidemark, "10:00");
    await db.insert("e", "09:56=1", "03-20 12:00=2", "06-01 11:59=4");
    expect(kinds(await run(tidemark, "06-01 12:00"))).toEqual(["tick"]);
    expect(await db.rows("e_1m")).toEqual(["03-20 12:00 1 2", "06-01 11:59 1 4", "09:56 1 1"]);
  });

  test("ticks follow ingestion that stalls and resumes in order, for six hours", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "10:00=1");
    const tidemark = await db.tidemark(rollup({ sweeps: false }));
    await run(tidemark, "10:01");
    await run(tidemark, "12:00");
    await db.insert("e", "10:02=2");
    expect(await run(tidemark, "12:01")).toMatchObject([{ from: at("09:55"), rowsWritten: 1 }]);
    await run(tidemark, "20:00");
    expect(await run(tidemark, "20:01")).toMatchObject([{ from: at("13:55") }]);
  });

  test("a clock that ran ahead does not silence later ticks", async () => {
    const db = await database.open();
    await db.table("e");
    const tidemark = await db.tidemark(rollup());
    await run(tidemark, "03-20");
    await db.insert("e", "09:59=1");
    await run(tidemark, "10:00");
    expect(await db.rows("e_1m")).toEqual(["09:59 1 1"]);
  });

  test("nor does the anchor that such a clock left behind", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "03-19 12:00=2");
    const tidemark = await db.tidemark(rollup());
    await run(tidemark, "03-20");
    await db.insert("e", "09:59=1");
    await run(tidemark, "10:00");
    expect(await db.rows("e_1m")).toEqual(["03-19 12:00 1 2", "09:59 1 1"]);
  });

  test("one row from 1970 costs a few chunks, and since leaves it out", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "1970-01-01 00:00:01=1", "03-01 00:00=2", "09:00=4");
    const tidemark = await db.tidemark(rollup(), rollup({ name: "recent", target: "recent", since: "2025-03-01" }));
    let chunks = 0;
    tidemark.events.on("advance", () => chunks++);
    await run(tidemark, "10:00");
    expect(await db.rows("e_1m")).toEqual(["03-01 00:00 1 2", "09:00 1 4", "1970-01-01 00:00 1 1"]);
    expect(await db.rows("recent")).toEqual(["03-01 00:00 1 2", "09:00 1 4"]);
    expect(chunks).toBeLessThan(20);
  });

  test("a backfill goes newest first, and another runner resumes it", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "03-01 00:00=1", "03-05 00:00=2", "09:30=4");
    const first = await succeeds(
      (await db.tidemark(rollup())).run({ now: at("10:00"), kind: "backfill", maxDuration: "0s" }),
    );
    expect(first).toMatchObject([{ unfinished: true }]);
    expect(await db.rows("e_1m")).toEqual(["09:30 1 4"]);
    const other = await db.tidemark(rollup());
    expect((await other.status()).jobs[0].levels[0].owed).toEqual([
      { kind: "backfill", from: at("03-01"), to: at("09:01") },
    ]);
    expect((await run(other, "10:00")).at(-1)).toMatchObject({ kind: "backfill", to: at("09:01"), rowsWritten: 2 });
    await expectClean(other);
  });

  test("runners that start together count each row once", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "10:00:10=1", "10:00:20=2");
    const runners = await Promise.all([1, 2, 3].map(() => db.tidemark(rollup())));
    const done = (await Promise.all(runners.map((runner) => run(runner, "10:01")))).flat();
    expect(await db.rows("e_1m")).toEqual(["10:00 2 3"]);
    expect(kinds(done).sort()).toEqual(["backfill", "tick"]);
  });

  test("plan shows the DDL, spans and SQL, and writes nothing", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "08:00=1");
    const tidemark = await db.tidemark(rollup({ levels: { "1h": "e_1h" } }));
    const [plan] = (await tidemark.plan({ now: at("10:00") })).jobs;
    expect(plan.ddl).toEqual([
      expect.stringMatching(/CREATE TABLE.*e_1m/),
      expect.stringMatching(/CREATE TABLE.*e_1h/),
    ]);
    expect(plan.writes.map(({ kind, target, spans }) => [kind, target, spans[0].from])).toEqual([
      ["tick", "e_1m", at("09:55")],
      ["tick", "e_1h", at("09:00")],
      ["backfill", "e_1m", at("08:00")],
      ["backfill", "e_1h", at("08:00")],
    ]);
    expect(plan.writes[0].sql).toContain("2025-03-10 09:55:00");
    expect(await db.tables()).toEqual(["e"]);
    expect((await tidemark.apply()).jobs[0].ddl).toEqual(plan.ddl);
  });

  test("tracking by arrival has the next tick count a row of any age, at every level", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", arrived: "time", v: "bigint" });
    const tidemark = await db.tidemark(
      rollup({ sweeps: false, track: { by: "arrival", column: "arrived" }, levels: { "1y": "e_1y" } }),
    );
    await run(tidemark, "10:00");
    await db.insert(
      "e",
      ["2019-06-01 12:00", "10:00:30", 1],
      ["01-15 12:00", "09:56", 2],
      ["01-16 12:00", "10:00:40", 4],
    );
    await run(tidemark, "10:01");
    expect(await db.rows("e_1y")).toEqual(["01-01 00:00 2 6", "2019-01-01 00:00 1 1"]);
  });

  test(
    "a week of earthquakes, replayed as published, is counted in full",
    async () => {
      const db = await database.open();
      await earthquakes(db);
      const result = await replay(await db.tidemark(EARTHQUAKE_JOB));
      expect(result).toMatchObject({
        events: 1707,
        counted: 1707,
        verify: { levels: [{ compared: 1669, spans: [] }] },
      });
      expect(await db.rows("earthquakes_1m", "occurred_at, network, events, strongest, felt_reports")).toEqual(
        await db.query(
          `SELECT ${db.trunc("minute", "occurred_at")} AS t, network, count(*), max(magnitude), sum(felt) FROM earthquakes GROUP BY 1, 2`,
        ),
      );
    },
    database.slowTestMs,
  );

  test(
    "with tracking by arrival, ticks alone count that week in full",
    async () => {
      const db = await database.open();
      await earthquakes(db);
      const job = defineRollup({
        ...EARTHQUAKE_JOB.options,
        sweeps: false,
        track: { by: "arrival", column: "published_at" },
      });
      const result = await replay(await db.tidemark(job), { kinds: ["tick"], stepMs: 3 * 3_600_000 });
      expect(result).toMatchObject({
        counted: 1707,
        byKind: { tick: { events: 1707 } },
        verify: { levels: [{ spans: [] }] },
      });
    },
    database.slowTestMs,
  );
}
