import {
  approxCountDistinct,
  approxQuantile,
  count,
  countBy,
  defineQueueRollup,
  histogram,
  ratio,
  sql,
  stddev,
  sum,
  topK,
  variance,
} from "tidemark";
import { describe, expect, test } from "vitest";
import { dorisDouble, postgres } from "../support/databases.js";
import { applyAndRun, at, expectClean, retentionSince, refusal, rollup, run } from "../support/world.js";
import { withoutExtensions } from "./all.js";

const [p0, p50, p100] = [0, 0.5, 1].map((q) => approxQuantile("v", q));
const levels = { "1h": "e_1h" };

async function apply(db, job, now) {
  const tidemark = await db.tidemark(job);
  expect((await tidemark.apply({ now: at(now) })).errors).toBeUndefined();
  await run(tidemark, now);
  return tidemark;
}

/** Counts three minutes of an hour with `before`, lets the first two expire, and counts a fourth with `after`. */
async function changeAfterExpiry(before, after) {
  const db = await postgres.open();
  await db.table("e");
  await db.insert("e", "10:00=1", "10:10=2", "10:30=3");
  await run(await db.tidemark(rollup({ measures: before, levels })), "10:31");
  await db.sql("DELETE FROM e WHERE v < 3");
  await db.insert("e", "10:40=4", "11:00=5");
  await apply(db, rollup({ source: { retention: retentionSince("10:20") }, measures: after, levels }), "11:01");
  return db;
}

const queue = (measures) =>
  defineQueueRollup({
    name: "e",
    source: { table: "e", timeColumn: "ts", timeZone: "UTC" },
    rollups: [{ target: "e_1m", measures }],
  });

describe.skipIf(!postgres.available)("shared state", () => {
  test("measures over one input store it once, under names that are a stored format", async () => {
    const db = await postgres.open();
    await db.table("e");
    const measures = {
      p0,
      p50: approxQuantile("V", 0.5),
      range: sql`${p100} - ${p0}`,
      spread: stddev("v"),
      squared: variance("v"),
      odd: ratio(count({ where: sql`v % 2 = 1` }), count()),
      mean: ratio(sum("v"), count()),
    };
    await run(await db.tidemark(rollup({ measures })), "10:00");
    const state = "SELECT column_name FROM information_schema.columns WHERE table_name = 'e_1m' AND column_name ~ '__'";
    expect(await db.query(state)).toMatchInlineSnapshot(`
      [
        "rows_07e125b2__count",
        "rows_6a0fa192__count",
        "v_1faa7377__count",
        "v_1faa7377__squares",
        "v_1faa7377__sum",
        "v_61ed6b0b__sum",
        "v_64e7e7a1__bins",
      ]
    `);
  });

  test("stays when the first of its measures is dropped, and a later one is NULL where it would be partial", async () => {
    const db = await changeAfterExpiry({ p50, p0 }, { p0, p100 });
    expect(await db.rows("e_1h", "ts, round(p0), round(p100)")).toEqual(["10:00 1 NULL", "11:00 5 5"]);
  });

  test("is not mixed with that of another input or other bounds, and is kept when only the reading of it changes", async () => {
    const db = await changeAfterExpiry(
      {
        q: p0,
        moved: p0,
        sizes: histogram("v", [2]),
        twice: sql`${sum("v")} * 3`,
        share: sql`${sum("v")} / ${count()}`,
      },
      {
        q: p100,
        moved: approxQuantile(sql`-v`, 1),
        sizes: histogram("v", [9]),
        twice: sql`${sum("v")} * 2`,
        share: sql`${count("v")} / ${count()}`,
      },
    );
    expect(await db.rows("e_1h", "ts, round(q), round(moved), sizes, twice, share")).toEqual([
      "10:00 4 NULL NULL 20 NULL",
      "11:00 5 -5 [1, 0] 10 1",
    ]);
  });

  test("in a queue, goes on for an old measure in the buckets where a new one is NULL", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "10:00=1");
    await apply(db, queue({ p0 }), "10:00");
    await db.insert("e", "10:00=2", "10:01=3");
    const tidemark = await apply(db, queue({ p0, p100, mean: ratio(sum("v"), count()) }), "10:01");
    await db.insert("e", "10:00=9", "10:01=5");
    await run(tidemark, "10:02");
    expect(await db.rows("e_1m", "ts, round(p0), round(p100), mean")).toEqual(["10:00 1 NULL NULL", "10:01 3 5 4"]);
  });

  test("a queue refuses SQL that reads more than its nested measures", async () => {
    const db = await postgres.open();
    await db.table("e");
    const { errors } = await (await db.tidemark(queue({ m: sql`${sum("v")} / count(*)` }))).apply();
    expect(JSON.stringify(errors)).toMatch(/the measure m \(sql\) cannot be merged here.*no aggregate/);
  });
});

test.skipIf(!dorisDouble.available)("on Doris, a variance never adds up sums of two scales", async () => {
  const db = await dorisDouble.open();
  await db.table("e", { ts: "time", v: "decimal(12, 1)" });
  const rows = ["09:00=1", "09:01=3", "10:00=1", "10:20=3"];
  await db.insert("e", ...rows);
  const job = rollup({ measures: { squared: variance("v") }, levels, sweeps: false });
  await run(await db.tidemark(job), "10:30");
  // The double cannot modify a column.
  await db.sql("DROP TABLE e");
  await db.table("e", { ts: "time", v: "decimal(14, 3)" });
  await db.insert("e", ...rows, "10:31=5");
  const tidemark = await db.tidemark(job);
  expect(await refusal(tidemark, "10:32")).toMatch(/"v" has changed/);
  await applyAndRun(tidemark, "10:32");
  expect(await db.rows("e_1h", "ts, squared")).toEqual(["09:00 2", "10:00 4"]);
});

describe.skipIf(!postgres.available)("a target that was made without state", () => {
  test("keeps its exact values, and its levels go on reading the source", async () => {
    const { db } = await withoutExtensions();
    await db.sql("CREATE TABLE e AS SELECT timestamptz '2025-03-10 10:00Z' AS ts, v FROM generate_series(1, 5000) v");
    const job = rollup({ measures: { users: approxCountDistinct("v"), top: topK("v", 1) }, levels });
    await run(await db.tidemark(job), "10:01");
    for (const table of ["e_1m", "e_1h"]) {
      await db.sql(`ALTER TABLE ${table} DROP users__registers, DROP top__counts`);
      await db.sql(`UPDATE ${table} SET users = 5000`);
    }
    const tidemark = await db.tidemark(job);
    expect((await tidemark.plan()).jobs).toMatchObject([
      { changes: [], ddl: [], notes: [expect.stringMatching(/e_1h reads the source/)] },
    ]);
    await db.sql("INSERT INTO e VALUES ('2025-03-10 10:01Z', 7), ('2025-03-10 10:01Z', 0)");
    await run(tidemark, "10:02");
    expect(await db.rows("e_1h", "users, top")).toEqual(['5001 [{"count": 2, "value": 7}]']);
    await expectClean(tidemark, { to: at("10:02") });
  });
});

describe.skipIf(!postgres.available)("countBy", () => {
  const fill = (db, minute, from, to) =>
    db.sql(`INSERT INTO e SELECT '2025-03-10 10:0${minute}Z', v FROM generate_series(${from}, ${to}) v`);
  const TOO_MANY = [
    { outcome: "failure", error: expect.stringMatching(/measure byValue has over 10,000 values.*topK/) },
  ];

  test("fails the pass when a bucket has too many values", async () => {
    const db = await postgres.open();
    await db.table("e");
    await fill(db, 0, 1, 10_000);
    const tidemark = await db.tidemark(rollup({ measures: { byValue: countBy("v") }, levels }));
    await run(tidemark, "10:01");
    await fill(db, 1, 0, 0);
    expect((await tidemark.run({ now: at("10:02") })).passes).toMatchObject(TOO_MANY);
  });

  test("leaves a queue's rows where they are when a bucket has too many values", async () => {
    const db = await postgres.open();
    await db.table("e");
    const tidemark = await apply(db, queue({ byValue: countBy("v") }), "10:00");
    await fill(db, 0, 0, 10_000);
    expect((await tidemark.run({ now: at("10:01") })).passes).toMatchObject(TOO_MANY);
    expect(
      await db.query("SELECT (SELECT count(*) FROM e_dead_letters) AS dead, count(*) > 0 AS has_rows FROM e"),
    ).toEqual(["0 t"]);
  });

  test("and topK count equal values as one, however they are spelt", async () => {
    const db = await postgres.open();
    await db.sql("CREATE EXTENSION citext");
    await db.table("e", { ts: "time", k: "citext", v: "numeric" });
    await db.sql("INSERT INTO e VALUES ('2025-03-10 10:00Z', 'ab', 1.0), ('2025-03-10 10:01Z', 'AB', 1)");
    await run(
      await db.tidemark(rollup({ measures: { k: countBy("k"), v: countBy("v"), top: topK("k", 2) }, levels })),
      "10:02",
    );
    expect(await db.rows("e_1h", "k, v, top")).toEqual(['{"AB": 2} {"1": 2} [{"count": 2, "value": "AB"}]']);
  });
});
