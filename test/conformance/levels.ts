import { approxCountDistinct, count, countDistinct, sql, sum } from "tidemark";
import { expect, test } from "vitest";
import { at, expectClean, held, retentionSince, rollup, run, succeeds } from "../support/world.js";

export function levels(database) {
  test("weeks start on Monday, months and years follow the calendar, and a re-run reaches them all", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert(
      "e",
      "2024-12-29 23:59=1",
      "2024-12-30 00:00=2",
      "2024-12-31 23:59=4",
      "01-01 00:00=8",
      "01-05 23:59=16",
      "01-31 12:00=32",
      "02-01 00:00=64",
    );
    const tidemark = await db.tidemark(
      rollup({ levels: { "1d": "e_1d", "1w": "e_1w", "1mo": "e_1mo", "1y": "e_1y", all: "e_all" } }),
    );
    await run(tidemark, "10:00");
    expect(await db.rows("e_1w")).toEqual(["01-27 00:00 2 96", "2024-12-23 00:00 1 1", "2024-12-30 00:00 4 30"]);
    expect(await db.rows("e_1mo")).toEqual(["01-01 00:00 3 56", "02-01 00:00 1 64", "2024-12-01 00:00 3 7"]);
    await db.insert("e", "01-31 13:00=128");
    await succeeds(tidemark.rerun("e", { from: at("01-31 13:00"), to: at("01-31 14:00") }));
    expect(await db.rows("e_1w")).toContain("01-27 00:00 3 224");
    expect(await db.rows("e_1mo")).toEqual(["01-01 00:00 4 184", "02-01 00:00 1 64", "2024-12-01 00:00 3 7"]);
    expect(await db.rows("e_1y")).toEqual(["01-01 00:00 5 248", "2024-01-01 00:00 3 7"]);
    expect(await db.rows("e_all", "n, s")).toEqual(["8 255"]);
    await expectClean(tidemark);
  });

  test("a level outlives the source: the horizon does not bind a month that began before it", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "03-01 08:00=1", "08:00=0", "09:00=2");
    const options = { levels: { "1d": "e_1d", "1mo": "e_1mo" } };
    await run(await db.tidemark(rollup(options)), "10:00");
    await db.sql("DELETE FROM e WHERE ts < '2025-03-05'");
    await db.insert("e", "10:00:30=4");
    const tidemark = await db.tidemark(rollup({ ...options, source: { retention: retentionSince("03-05") } }));
    await run(tidemark, "10:01");
    expect(await db.rows("e_1mo")).toEqual(["03-01 00:00 4 7"]);
    await expectClean(tidemark);
  });

  test("purging old minutes by hand does not erase the days made from them", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "03-01 08:00=1", "03-05 08:00=2", "03-05 20:00=4", "09:00=8");
    const tidemark = await db.tidemark(rollup({ levels: { "1d": "e_1d" } }));
    await run(tidemark, "10:00");
    await db.sql("DELETE FROM e WHERE ts < '2025-03-05 12:00:00'");
    await db.sql("DELETE FROM e_1m WHERE ts < '2025-03-05 12:00:00'");
    await held(tidemark.run({ now: at("03-11 04:00") }));
    await tidemark.verify({ from: at("01-01"), repair: true });
    await held(tidemark.rerun("e", { from: at("01-01"), to: at("03-11") }));
    expect(await db.rows("e_1d")).toEqual(["00:00 1 8", "03-01 00:00 1 1", "03-05 00:00 2 6"]);
  });

  test("pruning a fine level within a bucket of the level above never shrinks that bucket", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "01-05 08:00=1", "02-05 08:00=2", "09:00=4");
    const tidemark = await db.tidemark(rollup({ levels: { "1y": "e_1y" } }));
    await run(tidemark, "10:00");
    await db.sql("DELETE FROM e_1m WHERE ts < '2025-02-01'");
    await db.insert("e", "10:00:30=8");
    await run(tidemark, "10:01");
    expect(await db.rows("e_1y")).toEqual(["01-01 00:00 4 15"]);
    // Minutes that have expired cannot be filled in again, so the year can no longer grow.
    const expiring = await db.tidemark(rollup({ levels: { "1y": "e_1y" }, source: { retention: at("02-01") } }));
    await db.sql("DELETE FROM e_1m WHERE ts < '2025-02-01'");
    await db.insert("e", "10:01:30=16");
    const year = [{ target: "e_1y", from: at("01-01") }];
    expect(await run(expiring, "10:02")).toMatchObject([{ spared: year }]);
    expect(await db.rows("e_1y")).toEqual(["01-01 00:00 4 15"]);
    expect((await expiring.status()).jobs[0].gaps).toMatchObject(year);
  });

  test("a level that cannot be merged reads the source, and from a day up waits for sweeps", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "09:00=1");
    const measures = { spread: sql`max(v) - min(v)` };
    const tidemark = await db.tidemark(
      rollup({ measures, levels: { "1h": "e_1h", "1d": "e_1d" } }),
      rollup({ name: "unswept", target: "u_1m", measures, levels: { "1d": "u_1d" }, sweeps: false }),
    );
    expect((await tidemark.plan()).jobs[0].notes).toEqual(
      [1, 2].map(() => expect.stringMatching(/reads the source, because the measure spread/)),
    );
    await run(tidemark, "10:00");
    await db.insert("e", "10:00:10=5", "10:01:10=9");
    await run(tidemark, "10:20");
    expect(await db.rows("e_1h", "ts, spread")).toEqual(["09:00 0", "10:00 4"]);
    expect(await db.rows("e_1d", "spread")).toEqual(["0"]);
    expect(await db.rows("u_1d", "spread")).toEqual(["8"]);
    await expectClean(tidemark);
    await run(tidemark, "11:00");
    expect(await db.rows("e_1d", "spread")).toEqual(["8"]);
  });

  test("a rolling view's window is by time, through gaps and clock changes, and outlives the source", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert(
      "e",
      "03-03 12:00=1",
      "03-03 13:00=2",
      "03-04 12:00=1",
      "03-09 12:00=3",
      "12:00=1",
      "03-17 12:00=4",
    );
    const measures = { users: countDistinct("v"), rough: approxCountDistinct("v"), s: sum("v"), n: count() };
    const job = rollup({
      timeZone: "America/New_York",
      grain: "1h",
      measures,
      levels: { "1d": "e_1d" },
      rollingViews: { "7d": "e_7d" },
    });
    await run(await db.tidemark(job), "03-18");
    await db.sql("TRUNCATE TABLE e");
    expect(await db.rows("e_7d", "ts, users, rough, s, n")).toEqual([
      "03-03 05:00 2 2 3 2",
      "03-04 05:00 2 2 4 3",
      "03-09 05:00 3 3 7 4",
      "03-17 04:00 1 1 4 1",
      "04:00 2 2 5 3",
    ]);
  });
}
