import fc from "fast-check";
import { countDistinct, defineQueueRollup, quantile, sql } from "tidemark";
import { describe, expect, test } from "vitest";
import { MEASURE_TYPES } from "../../src/measures/traits.js";
import { hasSketchExtensions, postgres } from "../support/databases.js";
import { at, expectClean, rollup, run } from "../support/world.js";
import { ALL, across, COLUMNS, withoutExtensions, wrongMeasures } from "./all.js";

const SEED = 15;
const orNull = (values) => fc.option(values, { freq: 5 });
const row = fc.record({
  // The hour and the minute split a group's rows. Few seconds make ties in time.
  ts: fc.tuple(fc.nat(2), fc.nat(2), fc.nat(1)).map(([hour, minute, second]) => `1${hour}:0${minute}:0${second}`),
  k: orNull(fc.constantFrom("a", "b", "B", "", "é'\"\\")),
  v: orNull(
    fc.oneof(
      fc.bigInt(-3n, 6n),
      fc.bigInt(0n, 3n).map((small) => 2n ** 63n - 1n - small),
      fc.bigInt(-(2n ** 63n) + 1n, 2n ** 63n - 1n),
    ),
  ),
  f: orNull(
    fc.oneof(
      fc.constantFrom(0, 1, -1, 0.1, 1e300, -1e300, 1e-300),
      fc.nat(8).map((small) => 1e15 + small / 8),
      fc.integer({ min: -1e6, max: 1e6 }).map((cents) => cents / 100),
    ),
  ),
});
/** Each group is one case of the property. They share a table, so that one pass computes them all. */
const ROWS = fc
  .sample(fc.array(row, { minLength: 1, maxLength: 25, size: "max" }), { seed: SEED, numRuns: 50 })
  .flatMap((rows, group) => rows.map(({ ts, k, v, f }) => [ts, k, v, f, group]));
/** Three batches, each with some rows of most buckets. */
const BATCHES = [0, 1, 2].map((batch) => ROWS.filter((_, index) => index % 3 === batch));

const dimensions = ["g"];
const sameBucket = (unit) => `e.g = t.g AND date_trunc('${unit}', e.ts, 'UTC') = t.ts`;

/** The rows that only one of two tables has, state included. */
async function unshared(db, a, b, columns = "*") {
  const [left, right] = [a, b].map((table) => `SELECT ${columns} FROM ${table}`);
  return db.sql(`(${left} EXCEPT ${right}) UNION ALL (${right} EXCEPT ${left}) ORDER BY g LIMIT 2`);
}

/** Fills `whole` with each group's day, aggregated at once. */
async function aggregateWhole(db, measures = ALL) {
  await run(await db.tidemark(rollup({ name: "whole", target: "whole", grain: "1d", dimensions, measures })), "13:00");
}

async function open(withExtensions = false) {
  const db = withExtensions ? await postgres.open() : (await withoutExtensions()).db;
  await db.table("e", { ...COLUMNS, g: "int" });
  return db;
}

test("the property covers every measure", () => {
  const covered = [...Object.values(ALL).map(({ type }: any) => type), "countDistinct", "quantile"];
  expect(MEASURE_TYPES.filter((type) => !covered.includes(type))).toEqual([]);
});

describe.skipIf(!postgres.available)("merging any split of the rows equals aggregating them whole", () => {
  test("in levels and in a rolling view, with no extension", async () => {
    const db = await open();
    await db.insert("e", ...ROWS);
    const measures = { ...ALL, exactly: countDistinct("f") };
    const levels = { "1h": "e_1h", "1d": "e_1d" };
    const tidemark = await db.tidemark(rollup({ dimensions, measures, levels, rollingViews: { "3h": "e_3h" } }));
    expect((await tidemark.plan()).jobs[0].notes).toEqual([]);
    await run(tidemark, "13:00");
    await aggregateWhole(db, measures);
    const columns = (await db.sql("SELECT * FROM whole LIMIT 1")).flatMap(Object.keys).join(", ");
    expect(await unshared(db, "e_1d", "whole", columns)).toEqual([]);
    for (const [table, unit] of Object.entries({ e_1m: "minute", e_1h: "hour", e_1d: "day" }))
      expect(await wrongMeasures(db, table, sameBucket(unit))).toEqual([]);
    await db.sql("CREATE TABLE latest AS SELECT DISTINCT ON (g) * FROM e_3h ORDER BY g, ts DESC");
    expect(await unshared(db, "latest", "whole", `g, ${Object.keys(measures).join(", ")}`)).toEqual([]);
    await expectClean(tidemark, { to: at("13:00") });
  });

  test("in a breakdown, whose parts share their times", async () => {
    const db = await open();
    await db.insert("e", ...ROWS);
    const levels = [{ grain: "1d", table: "by_group", dimensions }];
    const job = rollup({ grain: "1d", dimensions: ["g", { part: sql`v % 2` }], measures: ALL, levels });
    const tidemark = await db.tidemark(job);
    expect((await tidemark.plan()).jobs[0].notes).toEqual([]);
    await run(tidemark, "13:00");
    await aggregateWhole(db);
    expect(await unshared(db, "by_group", "whole")).toEqual([]);
  });

  test("when tracking by xid adds each batch", async () => {
    const db = await open();
    const tidemark = await db.tidemark(
      rollup({ target: "e_1d", grain: "1d", dimensions, measures: ALL, track: { by: "xid" }, sweeps: false }),
    );
    expect((await tidemark.apply({ now: at("13:00") })).errors).toBeUndefined();
    await run(tidemark, "13:00");
    expect(JSON.stringify(await tidemark.plan({ now: at("13:01") }))).toMatch(/AS stored/);
    for (const [index, batch] of BATCHES.entries()) {
      await db.insert("e", ...batch);
      await run(tidemark, `13:0${index + 1}`);
    }
    await aggregateWhole(db);
    expect(await unshared(db, "e_1d", "whole")).toEqual([]);
  });

  test("when a queue is drained in batches", async () => {
    const db = await open();
    await db.insert("e", ...ROWS);
    await db.table("q", { ...COLUMNS, g: "int" });
    const tidemark = await db.tidemark(
      defineQueueRollup({
        name: "q",
        source: { table: "q", timeColumn: "ts", timeZone: "UTC" },
        rollups: [{ target: "q_1d", grain: "1d", dimensions, measures: ALL }],
      }),
    );
    expect((await tidemark.apply()).errors).toBeUndefined();
    for (const [index, batch] of BATCHES.entries()) {
      await db.insert("q", ...batch);
      await run(tidemark, `13:0${index}`);
    }
    await aggregateWhole(db);
    expect(await unshared(db, "q_1d", "whole")).toEqual([]);
  });

  test("when the source is another database", async () => {
    const [source, target] = [await open(), (await withoutExtensions()).db];
    await source.insert("e", ...ROWS);
    // The order of texts stays at the source, so these two read it at every level.
    const { most: _most, dearest: _dearest, ...measures }: any = ALL;
    const tidemark = await across(source, target, { dimensions, measures, levels: { "1d": "e_1d" } });
    expect((await tidemark.plan()).jobs[0].notes).toEqual([]);
    await run(tidemark, "13:00");
    await aggregateWhole(source, measures);
    expect(await target.rows("e_1d", "*")).toEqual(await source.rows("whole", "*"));
    await expectClean(tidemark, { to: at("13:00") });
  });

  test.skipIf(!hasSketchExtensions)("with hll and tdigest, while a bucket is small", async () => {
    const db = await open(true);
    await db.insert("e", ...ROWS);
    const measures = { kinds: ALL["kinds"], p95: quantile("v", 0.95), p30: quantile("v", 0.3) };
    await run(await db.tidemark(rollup({ dimensions, measures, levels: { "1h": "e_1h", "1d": "e_1d" } })), "13:00");
    await aggregateWhole(db, measures);
    expect(await unshared(db, "e_1d", "whole", "g, kinds, kinds__hll::text")).toEqual([]);
    // Interpolating between two huge values rounds at their size, however small the result.
    const differs = (name) => `abs(a.${name} - b.${name}) > 1e-12 * size OR (a.${name} IS NULL) <> (b.${name} IS NULL)`;
    const sizes = "(SELECT g, max(abs(v::float8)) AS size FROM e GROUP BY 1) sizes";
    expect(
      await db.sql(
        `SELECT g FROM e_1d a JOIN whole b USING (g) JOIN ${sizes} USING (g) WHERE ${differs("p95")} OR ${differs("p30")}`,
      ),
    ).toEqual([]);
  });
});
