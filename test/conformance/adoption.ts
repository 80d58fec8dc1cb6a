import { avg, count } from "tidemark";
import { expect, test } from "vitest";
import { adopt, at, expectClean, held, rollup, run } from "../support/world.js";

export function adoption(database) {
  async function inherited(options = {}) {
    const db = await database.open();
    await db.table("e");
    await db.table("e_1m", { ts: "time", n: "int", s: "bigint" }, "ts");
    await db.insert("e", "03-02 08:00=1", "03-02 08:00:30=2", "03-08 09:00=4", "03-09 09:00=8");
    await db.insert(
      "e_1m",
      ["02-01 00:00", 5, 50],
      ["03-02 08:00", 2, 3],
      ["03-05 00:00", 9, 9],
      ["03-08 09:00", 7, 7],
    );
    return { db, tidemark: await db.tidemark(rollup(options)) };
  }

  test("an existing target is corrected back to the horizon, and the levels above get all its history", async () => {
    const { db, tidemark } = await inherited({ levels: { "1mo": "e_1mo" } });
    expect((await adopt(tidemark)).notes).toContainEqual(expect.stringContaining("adopted"));
    await run(tidemark, "10:00");
    expect(await db.rows("e_1m")).toEqual([
      "02-01 00:00 5 50",
      "03-02 08:00 2 3",
      "03-08 09:00 1 4",
      "03-09 09:00 1 8",
    ]);
    expect(await db.rows("e_1mo")).toEqual(["02-01 00:00 5 50", "03-01 00:00 4 15"]);
    expect(Object.keys((await db.sql("SELECT * FROM e_1m"))[0])).toEqual(["ts", "n", "s"]);
  });

  test("trusted history is left alone, and every kind starts from the anchor", async () => {
    const { db, tidemark } = await inherited({ sweeps: { daily: false }, levels: { "1mo": "e_1mo" } });
    await tidemark.apply({ now: at("10:00"), trustHistory: true });
    await db.insert("e", "03-08 07:00=16");
    const done = await run(tidemark, "10:00");
    expect(done.slice(0, 2)).toMatchObject([
      { kind: "tick", from: at("03-08 08:55") },
      { kind: "hourly", from: at("03-08 06:00") },
    ]);
    expect(await db.rows("e_1m")).toEqual([
      "02-01 00:00 5 50",
      "03-02 08:00 2 3",
      "03-05 00:00 9 9",
      "03-08 07:00 1 16",
      "03-08 09:00 1 4",
      "03-09 09:00 1 8",
    ]);
    expect(await db.rows("e_1mo")).toEqual(["02-01 00:00 5 50", "03-01 00:00 14 40"]);
  });

  test("an adopted target does without state that it lacks, and rounds as its column says", async () => {
    const db = await database.open();
    await db.table("e");
    await db.table("e_1m", { ts: "time", mean: "decimal(10, 2)" }, "ts");
    await db.insert("e", "10:00=1", "10:00=1", "10:00=2", "10:01=8");
    const tidemark = await db.tidemark(rollup({ measures: { mean: avg("v") }, levels: { "1h": "e_1h" } }));
    await run(tidemark, "10:10");
    expect(await db.rows("e_1m", "*")).toEqual(["10:00 1.33", "10:01 8"]);
    expect(await db.rows("e_1h", "ts, mean")).toEqual(["10:00 3"]);
    await expectClean(tidemark);
  });

  test("an adopted upper level keeps the history that the level below never had", async () => {
    const db = await database.open();
    await db.table("e");
    await db.table("e_1d", { ts: "time", n: "bigint" }, "ts");
    await db.insert("e_1d", ["03-01", 100], ["03-08", 40]);
    await db.insert("e", "03-08 20:00=1", "03-09 09:00=1");
    const tidemark = await db.tidemark(rollup({ measures: { n: count() }, levels: { "1d": "e_1d" } }));
    await adopt(tidemark);
    await run(tidemark, "10:00");
    expect(await db.rows("e_1d", "ts, n")).toEqual(["03-01 00:00 100", "03-08 00:00 40", "03-09 00:00 1"]);
  });

  test.each(["TRUNCATE TABLE", "DROP TABLE"])(
    "after %s the history is owed again, and the pass says so",
    async (erase) => {
      const db = await database.open();
      await db.table("e");
      await db.insert("e", "01-01 08:00=1", "09:59=2");
      const tidemark = await db.tidemark(rollup({ levels: { "1mo": "e_1mo" } }));
      await run(tidemark, "10:00");
      for (const [table, now] of [
        ["e_1m", "10:01"],
        ["e_1mo", "10:02"],
      ]) {
        await db.sql(`${erase} ${table}`);
        expect((await run(tidemark, now))[0].notes).toEqual([expect.stringContaining(`${table} has lost its rows`)]);
        expect(await db.rows("e_1m")).toEqual(["01-01 08:00 1 1", "09:59 1 2"]);
        expect(await db.rows("e_1mo")).toEqual(["01-01 00:00 1 1", "03-01 00:00 1 2"]);
      }
    },
  );

  test.each([["e_1m"], ["e_1m", "e_1h"]].map((tables) => [tables]))(
    "when %s is lost, the levels above keep what cannot be rebuilt",
    async (tables) => {
      const db = await database.open();
      await db.table("e");
      await db.insert("e", "03-01 08:00=1", "03-05 08:00=2", "03-05 20:00=4", "03-08 08:00=8");
      const levels = { "1h": "e_1h", "1d": "e_1d" };
      const tidemark = await db.tidemark(rollup({ levels }));
      await run(tidemark, "10:00");
      await db.sql("DELETE FROM e WHERE ts < '2025-03-05 12:00:00'");
      for (const table of tables) await db.sql(`TRUNCATE TABLE ${table}`);
      await db.insert("e", "03-08 09:00=16");
      const kept = ["03-01 00:00 1 1", "03-05 00:00 2 6", "03-08 00:00 2 24"];
      for (const now of ["10:01", "03-11 04:00"]) await held(tidemark.run({ now: at(now) }));
      await tidemark.verify({ from: at("01-01"), repair: true });
      expect(await db.rows("e_1d")).toEqual(kept);
      // This date accounts for only a part of the purge.
      const early = await db.tidemark(rollup({ levels, source: { retention: at("03-03") } }));
      await held(early.run({ now: at("03-11 04:01") }));
      expect(await db.rows("e_1d")).toEqual(kept);
      const declared = await db.tidemark(rollup({ levels, source: { retention: at("03-05 12:00") } }));
      await run(declared, "03-12 04:00");
      expect(await db.rows("e_1d")).toEqual(kept);
    },
  );
}
