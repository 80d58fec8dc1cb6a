import { expect, test } from "vitest";
import { at, expectClean, retentionSince, rollup, run, series, statusOf, succeeds } from "../support/world.js";

/** A declared `retention`. */
export function horizon(database) {
  async function purged(options = {}) {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "03-01 08:00=1", "03-02 06:00=2", "03-02 18:00=4", "03-03 09:00=8");
    await run(await db.tidemark(rollup({ grain: "1d" })), "03-04");
    await db.sql("DELETE FROM e WHERE ts < '2025-03-02 12:00:00'");
    await db.insert("e", "03-03 10:00=16");
    return { db, tidemark: await db.tidemark(rollup({ grain: "1d", ...options })) };
  }
  const span = { from: at("03-01"), to: at("03-04") };
  const kept = ["03-01 00:00 1 1", "03-02 00:00 2 6", "03-03 00:00 2 24"];
  const followed = ["03-02 00:00 1 4", "03-03 00:00 2 24"];

  test.each([
    ["a date", "2025-03-02 12:00"],
    ["a duration", retentionSince("03-02 12:00")],
  ])("as %s, it keeps the days whose rows are gone, and names them, until they are forced", async (_, retention) => {
    const { db, tidemark } = await purged({ source: { retention } });
    const expired = { from: at("03-01"), to: at("03-03") };
    const [pass] = await succeeds(tidemark.rerun("e", span));
    expect(pass.spared).toEqual([{ target: "e_1m", ...expired }]);
    await run(tidemark, "03-05 04:00");
    await expectClean(tidemark, { to: at("03-04") });
    const { levels } = await tidemark.verify({ ...span, repair: true });
    expect(levels).toMatchObject([
      { compared: 1, spared: [expired], notCompared: [{ ...expired, reason: "expired" }] },
    ]);
    expect(await db.rows("e_1m")).toEqual(kept);
    await succeeds(tidemark.rerun("e", { ...span, force: true }));
    expect(await db.rows("e_1m")).toEqual(followed);
  });

  test('with "forever" the target follows deletes', async () => {
    const { db, tidemark } = await purged({ source: { retention: "forever" } });
    await succeeds(tidemark.rerun("e", span));
    expect(await db.rows("e_1m")).toEqual(followed);
  });

  test("a new job's first backfill reads all that the source has, expired or not", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", ...series("01-01", 68, 24));
    const tidemark = await db.tidemark(
      rollup({ grain: "1d", source: { retention: retentionSince("01-20 12:00") }, levels: { "1mo": "e_1mo" } }),
    );
    await run(tidemark, "10:00");
    expect(await db.rows("e_1mo")).toEqual(["01-01 00:00 31 31", "02-01 00:00 28 28", "03-01 00:00 9 9"]);
    expect(await statusOf(tidemark)).toMatchObject({ held: [], owedSeconds: 0, countedFrom: at("01-01"), gaps: [] });
    await db.sql("DELETE FROM e WHERE ts < '2025-01-20'");
    await succeeds(tidemark.rerun("e", { from: at("01-01"), to: at("02-01") }));
    expect(await db.rows("e_1mo")).toContain("01-01 00:00 31 31");
  });

  test("rows that expire during an outage leave a gap, which only force clears", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", ...series("03-01", 4, 12));
    const options = { grain: "1h", levels: { "1mo": "e_1mo" } };
    await run(await db.tidemark(rollup(options)), "03-03");
    await db.insert("e", ...series("03-03", 14, 12));
    await db.sql("DELETE FROM e WHERE ts < '2025-03-06'");
    const tidemark = await db.tidemark(rollup({ ...options, source: { retention: at("03-07") } }));
    await run(tidemark, "10:00");
    const gap = { from: at("03-03"), to: at("03-07") };
    expect((await statusOf(tidemark)).gaps).toEqual([{ target: "e_1m", ...gap }]);
    expect((await tidemark.verify()).levels).toMatchObject([
      { gaps: [gap] },
      { gaps: [{ from: at("03-01"), to: at("04-01") }] },
    ]);
    expect(await db.rows("e_1mo")).toEqual(["03-01 00:00 10 10"]);
    await succeeds(tidemark.rerun("e", { ...gap, force: true }));
    expect(await db.rows("e_1mo")).toEqual(["03-01 00:00 12 12"]);
    expect((await statusOf(tidemark)).gaps).toEqual([]);
  });
}
