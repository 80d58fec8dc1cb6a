import { count, defineSync, sql } from "tidemark";
import { expect, test } from "vitest";
import { at, expectClean, rollup, run, series, statusOf, succeeds } from "../support/world.js";

/** Changes of any age are counted, and what is not counted is shown. */
export function audit(database) {
  test("the next daily sweep counts old late rows, updates and deletes, and a changed lookup table", async () => {
    const db = await database.open();
    await db.table("e");
    await db.table("apps", { id: "bigint", region: "text" }, "id");
    await db.insert("apps", [1, "eu"], [2, "asia"]);
    await db.insert("e", ...series("02-17", 16, 6), "09:00=1");
    const source = { table: "e", timeColumn: "ts", timeZone: "UTC" };
    const tidemark = await db.tidemark(
      rollup({
        source: { join: sql`JOIN apps ON apps.id = e.v` },
        grain: "1h",
        dimensions: ["region"],
        levels: { "1mo": "e_1mo" },
      }),
      defineSync({ name: "copy", source, grain: "1h", target: "c", columns: ["ts", "v"] }),
    );
    await run(tidemark, "10:00");
    await db.insert("e", "03-01 09:00=1");
    await db.sql("UPDATE e SET v = 2 WHERE ts = '2025-02-18 06:00:00'");
    await db.sql("DELETE FROM e WHERE ts = '2025-02-19 06:00:00'");
    await db.sql("UPDATE apps SET region = 'us' WHERE id = 1");
    await run(tidemark, "03-11 03:30");
    expect(await db.rows("e_1mo", "ts, region, n")).toEqual([
      "02-01 00:00 asia 1",
      "02-01 00:00 us 14",
      "03-01 00:00 us 2",
    ]);
    expect(await db.rows("c", "ts, v")).toEqual(await db.rows("e", "ts, v"));
    expect((await statusOf(tidemark)).auditedAt).toBe(at("03-11 03:30"));
  });

  test("it refills a level that was pruned by hand, and then writes nothing", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "01-05 08:00=1", "02-05 08:00=2", "09:00=4");
    const tidemark = await db.tidemark(rollup({ grain: "1h", levels: { "1d": "e_1d" } }));
    await run(tidemark, "10:00");
    await run(tidemark, "10:00", "daily");
    await db.sql("DELETE FROM e_1m WHERE ts < '2025-02-01'");
    await db.sql("DELETE FROM e_1d WHERE ts < '2025-03-01'");
    await run(tidemark, "10:01", "daily");
    expect([await db.rows("e_1m"), await db.rows("e_1d")].map((rows) => rows.length)).toEqual([3, 3]);
    expect(await run(tidemark, "10:02", "daily")).toMatchObject([{ rowsWritten: 0 }]);
  });

  test("rows with no time are shown, and one dated later today waits at every level", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "09:00=1", "22:00=5", [null, 1], [null, 2], [null, 0]);
    const measures = { n: count(), spread: sql`max(v) - min(v)` };
    const tidemark = await db.tidemark(rollup({ source: { where: sql`v > 0` }, measures, levels: { "1d": "e_1d" } }));
    await run(tidemark, "10:00");
    await run(tidemark, "11:00");
    expect([await db.rows("e_1m", "n"), await db.rows("e_1d", "n")]).toEqual([["1"], ["1"]]);
    expect((await statusOf(tidemark)).uncounted).toBe(3);
    expect((await tidemark.verify({ now: at("11:00") })).levels[0].uncounted).toBe(3);
    await expectClean(tidemark, { now: at("11:00"), to: at("03-11") });
    await run(tidemark, "23:00");
    expect([await db.rows("e_1d", "n"), (await statusOf(tidemark)).uncounted]).toEqual([["2"], 2]);
  });

  test("a level of dates that reads the source follows today, by measures or by a query", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "09:00=1", "22:00=5");
    const query = ({ bucket, inSpan }) =>
      sql`SELECT ${bucket("ts")} AS ts, count(*) AS n FROM e WHERE ${inSpan("ts")} GROUP BY 1`;
    const days = (table) => ({ "1d": { table, timeAs: "date" } });
    const tidemark = await db.tidemark(
      rollup({ measures: { n: count(), spread: sql`max(v) - min(v)` }, levels: days("e_1d") }),
      rollup({ name: "q", target: "q_1m", query, levels: days("q_1d") }),
    );
    await run(tidemark, "10:00");
    await db.insert("e", "10:30=2");
    await run(tidemark, "11:00");
    expect([await db.rows("e_1d", "ts, n"), await db.rows("q_1d", "ts, n")]).toEqual([["00:00 2"], ["00:00 2"]]);
    await expectClean(tidemark, { now: at("11:00"), to: at("03-11") });
  });

  test("a re-run or a comparison that covers nothing says so", async () => {
    const db = await database.open();
    await db.table("e");
    const tidemark = await db.tidemark(rollup({ since: "2025-03-05" }));
    await run(tidemark, "10:00");
    expect((await tidemark.verify()).errors).toBeUndefined();
    await db.insert("e", "03-02 09:00=1");
    const span = { from: at("03-01"), to: at("03-04") };
    const [{ notes }] = await succeeds(tidemark.rerun("e", span));
    expect(notes).toEqual([expect.stringMatching(/Nothing was done.*before the job's since/)]);
    expect((await tidemark.verify(span)).errors).toMatchObject([
      { errorCode: "FAILED", error: expect.stringMatching(/nothing was compared.*before since/) },
    ]);
  });
}
