import { approxCountDistinct, quantile } from "tidemark";
import { describe, expect, test } from "vitest";
import { withoutExtensions } from "../measures/all.js";
import { hasSketchExtensions, postgres } from "../support/databases.js";
import { at, expectClean, rollup, run } from "../support/world.js";

const JOB = rollup({
  measures: { users: approxCountDistinct("v"), p95: quantile("v", 0.95) },
  levels: { "1h": "e_1h" },
});

/** Each minute from 10:00 to 10:09 holds 1,000 values, and shares half of them with the next. */
async function fill(db) {
  await db.sql(
    "CREATE TABLE e AS SELECT timestamptz '2025-03-10 10:00Z' + m * interval '1 minute' AS ts, m * 500 + i AS v " +
      "FROM generate_series(0, 9) m, generate_series(1, 1000) i",
  );
}

async function filledWithoutExtensions() {
  const found = await withoutExtensions();
  await fill(found.db);
  return found;
}

const P95 = "percentile_cont(0.95) WITHIN GROUP (ORDER BY v) AS p95";
const EXACT = `count(DISTINCT v) AS users, ${P95}`;

describe.skipIf(!postgres.available)("sketches", () => {
  test.skipIf(!hasSketchExtensions)("merge into a coarser level, and outlive the source", async () => {
    const db = await postgres.open();
    await fill(db);
    const tidemark = await db.tidemark(rollup({ ...JOB.options, source: { retention: at("10:09") } }));
    expect((await tidemark.plan()).jobs[0].notes).toEqual([]);
    await run(tidemark, "10:10");
    await db.sql("INSERT INTO e SELECT '2025-03-10 10:10Z', i FROM generate_series(5001, 6000) i");
    const [exact] = await db.sql(`SELECT ${EXACT} FROM e`);
    await db.sql("DELETE FROM e WHERE ts < '2025-03-10 10:09Z'");
    await run(tidemark, "10:11");
    const [hour] = await db.sql("SELECT users, p95 FROM e_1h");
    for (const name of ["users", "p95"]) expect(Math.abs(hour[name] / exact[name] - 1)).toBeLessThan(0.01);
    await expectClean(tidemark, { to: at("10:11") });
    expect(await run(tidemark, "10:12", "daily")).toMatchObject([{ rowsWritten: 0 }]);
  });

  test("give one quantile for the same rows at every level", async () => {
    const db = await postgres.open();
    await db.table("e");
    // The outlier shares the others' minute in one hour, and has its own in the next.
    const tens = (time) => Array.from({ length: 19 }, () => `${time}=10`);
    await db.insert("e", ...tens("10:00"), "10:00=1000", ...tens("11:00"), "11:01=1000");
    await db.sql(
      "INSERT INTO e SELECT '2025-03-10 12:00Z', CASE WHEN i > 1900 THEN 1000 ELSE 10 END FROM generate_series(1, 2000) i",
    );
    await run(await db.tidemark(JOB), "12:10");
    expect(await db.rows("e_1h", "ts, round(p95::numeric, 6)")).toEqual(["10:00 59.5", "11:00 59.5", "12:00 59.5"]);
  });

  test("a user who may not create extensions gets exact quantiles in levels that read the source, and plan says so", async () => {
    const { db } = await filledWithoutExtensions();
    const tidemark = await db.tidemark(JOB);
    const [{ notes, ddl }] = (await tidemark.plan()).jobs;
    expect(notes).toEqual([expect.stringMatching(/^e_1h reads the source, because the measure p95 cannot be merged/)]);
    expect(ddl.join()).not.toMatch(/EXTENSION/);
    await run(tidemark, "10:10");
    expect(await db.rows("e_1h", "p95")).toEqual(await db.rows("e", P95));
  });

  test.skipIf(!hasSketchExtensions)("installing the extensions later changes no job", async () => {
    const { admin, db } = await filledWithoutExtensions();
    await db.sql("INSERT INTO e SELECT '2025-03-10 10:00Z', i FROM generate_series(10001, 40000) i");
    await run(await db.tidemark(JOB), "10:10");
    for (const name of ["hll", "tdigest"]) await admin.sql(`CREATE EXTENSION ${name}`);
    const tidemark = await db.tidemark(JOB);
    expect((await tidemark.plan()).jobs).toMatchObject([{ changes: [], ddl: [] }]);
    await expectClean(tidemark, { to: at("10:10") });
    expect(await run(tidemark, "10:11", "daily")).toMatchObject([{ rowsWritten: 0 }]);
    expect(await db.rows("e_1h", "p95")).toEqual(await db.rows("e", P95));
  });
});
