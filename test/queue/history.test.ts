import { avg, count, max, sum } from "tidemark";
import { describe, expect, test } from "vitest";
import { postgres } from "../support/databases.js";
import { at } from "../support/world.js";
import { drain, queue } from "./support.js";

describe.skipIf(!postgres.available)("a queue rollup that is changed", () => {
  const measures = { n: count(), s: sum("v"), mean: avg("v") };
  const minutes = { target: "q_1m", dimensions: ["k"], measures };

  /** Drains two days, applies the new rollups, and drains one more row. */
  async function changed(rollups, meanwhile = "SELECT 1") {
    const db = await postgres.open();
    await db.table("q", { ts: "time", k: "text", v: "bigint" });
    await db.insert("q", ["03-09 09:00", "x", 1], ["08:00", "x", 2], ["09:00", "y", 4]);
    await drain(await db.tidemark(queue({ rollups: [minutes] })));
    await db.sql(meanwhile);
    const tidemark = await db.tidemark(queue({ rollups }));
    const { jobs, errors } = await tidemark.apply();
    expect(errors).toBeUndefined();
    await db.insert("q", ["09:00:30", "y", 9]);
    await drain(tidemark);
    return { db, notes: jobs[0].notes, gaps: (await tidemark.status()).jobs[0].gaps };
  }

  test("fills a new rollup from a finer one", async () => {
    const total = { target: "q_all", grain: "all", measures: { s: sum("v") } };
    const { db, notes, gaps } = await changed([minutes, { target: "q_1d", grain: "1d", measures }, total]);
    expect(notes).toContain("q_1d is filled from q_1m.");
    expect(await db.rows("q_1d", "ts, n, s, mean")).toEqual(["00:00 3 15 5", "03-09 00:00 1 1 1"]);
    expect([await db.rows("q_all", "s"), gaps]).toEqual([["16"], []]);
  });

  test.each([
    ["another measure", { measures: { n: count(), top: max("v") } }, undefined],
    ["another dimension", { measures, dimensions: ["v"] }, undefined],
    ["more history than the finer one", { measures }, "DELETE FROM q_1m WHERE ts < '2025-03-10 08:30'"],
  ])("names a gap in a new rollup that needs %s", async (_, rollup, meanwhile) => {
    const { gaps } = await changed([minutes, { target: "q_1d", grain: "1d", ...rollup }], meanwhile);
    expect(gaps).toMatchObject([{ target: "q_1d", to: at("03-11") }]);
  });

  test("makes a dropped measure NULL in the rows that it adds to", async () => {
    const { db } = await changed([{ ...minutes, measures: { n: count() } }]);
    expect(await db.rows("q_1m")).toEqual(["03-09 09:00 1 1", "08:00 1 2", "09:00 2 NULL"]);
  });
});
