import { defineSync } from "tidemark";
import { describe, expect, test } from "vitest";
import { statusOf as statusFrom } from "../../src/run/status.js";
import { compileJob } from "../../src/define/compile.js";
import { postgres } from "../support/databases.js";
import { at, held, retentionSince, rollup, run, series, statusOf, succeeds } from "../support/world.js";
import { start, tracked } from "../xid/support.js";

describe.skipIf(!postgres.available)("holds", () => {
  test("rows that were loaded again just before a rebuild by xid are not taken as purged", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "time", v: "bigint", k: "text" });
    await db.insert("e", ...series("03-02", 48, 4).map((row) => [...row, "a"]));
    const levels = [{ grain: "1mo", table: "e_1mo", dimensions: [] }];
    const job = (dimensions) => tracked({ source: { retention: "2025-03-03" }, grain: "1h", levels, dimensions });
    await start(db, job([]));
    await db.sql("WITH gone AS (DELETE FROM e WHERE ts >= '2025-03-03' RETURNING ts, v, k) INSERT INTO e TABLE gone");
    await db.insert("e", ["03-10 09:00", 1, "b"]);
    const tidemark = await db.tidemark(job(["k"]));
    await succeeds(tidemark.apply().then(({ jobs }) => jobs[0]));
    expect(await db.rows("e_1mo", "n")).toEqual(["49"]);
    expect(await statusOf(tidemark)).toMatchObject({ held: [], gaps: [] });
  });

  test("the bucket of the oldest row that came back is released if it has only gained a key", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "time", v: "bigint", k: "text" });
    const rows = [
      ["03-07 09:00", 1, "a"],
      ["03-08 09:00", 1, "a"],
    ];
    await db.insert("e", ...rows);
    const job = (source) => rollup({ grain: "1d", dimensions: ["k"], source });
    const first = await db.tidemark(job({}));
    await run(first, "10:00");
    await db.sql("TRUNCATE e");
    await held(first.run({ now: at("10:01") }));
    await db.insert("e", rows[1], ["03-08 10:00", 1, "b"]);
    await run(await db.tidemark(job({ retention: retentionSince("03-07 12:00") })), "10:02", "daily");
    expect(await db.rows("e_1m", "ts, k, n")).toEqual(["03-07 00:00 a 1", "03-08 00:00 a 1", "03-08 00:00 b 1"]);
  });

  test("status names a coarser bucket that waits for held rows which its input lacks", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "03-08 09:00=1");
    const job = rollup({ levels: { "1mo": "e_1mo" } });
    await run(await db.tidemark(job), "10:00");
    const [{ document }] = await db.sql("SELECT document FROM tidemark.progress");
    const progress = JSON.parse(document);
    const spans = [{ from: Date.parse(at("03-08")), to: Date.parse(at("03-09")) }];
    const targets = () => statusFrom(compileJob(job), progress, Date.parse(at("10:00"))).held;
    progress.levels.e_1m.held = spans;
    expect(targets()).toEqual([{ target: "e_1m", from: at("03-08"), to: at("03-09") }]);
    progress.levels.e_1m.lost = spans;
    expect(targets().slice(1)).toEqual([{ target: "e_1mo", from: at("03-01"), to: at("04-01") }]);
  });

  test("a rebuild over an empty source carries the last day, under a total that is not rebuilt", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "time", v: "bigint", k: "text" });
    await db.insert("e", ["03-07 09:00", 1, "a"], ["03-08 09:00", 2, "a"], ["03-08 11:00", 4, "b"]);
    const levels = [
      { grain: "1d", table: "e_1d" },
      { grain: "1mo", table: "e_1mo", dimensions: [] },
    ];
    await run(await db.tidemark(rollup({ grain: "1h", levels })), "03-08 12:00");
    await db.sql("TRUNCATE e");
    await (await db.tidemark(rollup({ grain: "1h", levels, dimensions: ["k"] }))).apply({ now: at("10:00") });
    expect(await db.rows("e_1d", "ts, k, n, s")).toEqual(["03-07 00:00 NULL 1 1", "03-08 00:00 NULL 2 6"]);
    expect(await db.rows("e_1mo")).toEqual(["03-01 00:00 3 7"]);
  });

  test("a sync keeps the held rows of a day when its grain becomes finer", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert(
      "e",
      "03-03 15:00=1",
      ...["01:30", "07:50", "11:00", "15:00", "23:00"].map((time) => `03-04 ${time}=1`),
    );
    const [source, close] = [
      { table: "e", timeColumn: "ts" },
      { period: "1d", after: "1d" },
    ];
    const sync = (grain) => db.tidemark(defineSync({ name: "e", source, target: "c", grain, close }));
    const daily = await sync("1d");
    await run(daily, "03-05 12:00");
    await run(daily, "03-05 12:01", "daily");
    await db.sql(`DELETE FROM e WHERE ts < '${at("03-04 09:00")}'`);
    await held(daily.run({ now: at("03-05 12:02") }));
    const finer = await sync("6h");
    await finer.apply({ now: at("03-05 12:03") });
    await held(finer.run({ now: at("03-05 12:04"), kind: "daily" }));
    expect(await db.rows("c", "count(*)")).toEqual(["6"]);
  });
});
