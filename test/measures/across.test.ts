import {
  approxCountDistinct,
  approxQuantile,
  bloom,
  count,
  countBy,
  first,
  histogram,
  ratio,
  sql,
  stddev,
  sum,
} from "tidemark";
import { describe, expect, test } from "vitest";
import { dorisDouble, postgres } from "../support/databases.js";
import { at, expectClean, refusal, run } from "../support/world.js";
import { across } from "./all.js";

describe.skipIf(!postgres.available || !dorisDouble.available).each([
  [postgres, dorisDouble],
  [dorisDouble, postgres],
])("between two kinds of database, case %#", (from, to) => {
  async function open(measures) {
    const [source, target] = [await from.open(), await to.open()];
    await source.table("e", { ts: "time", k: "text", v: "bigint" });
    await source.insert("e", ["10:00", "a", 3], ["10:00", "b", 1], ["10:01", "c", 5]);
    return { target, tidemark: await across(source, target, { measures, levels: { "1h": "e_1h" } }) };
  }

  test("first, ratio and histogram merge at the target", async () => {
    const measures = { oldest: first("k", { by: "v" }), mean: ratio(sum("v"), count()), sizes: histogram("v", [3]) };
    const { target, tidemark } = await open(measures);
    expect((await tidemark.plan()).jobs[0].notes).toEqual([]);
    await run(tidemark, "10:10");
    expect(await target.rows("e_1h", "oldest, mean, sizes")).toEqual(["b 3 [1, 2]"]);
    await expectClean(tidemark);
  });

  test("nested SQL, spreads and sketches are computed at the source for every level", async () => {
    const { target, tidemark } = await open({
      twice: sql`${sum("v")} * 2`,
      spread: stddev("v"),
      median: approxQuantile("v", 0.5),
      users: approxCountDistinct("k"),
    });
    expect((await tidemark.plan()).jobs[0].notes).toEqual([expect.stringMatching(/e_1h reads the source.* twice /)]);
    await run(tidemark, "10:10");
    expect(await target.rows("e_1h", "twice, spread, round(median), users")).toEqual(["18 2 3 3"]);
    await expectClean(tidemark);
  });

  test("a filter that the target could not probe is refused by name", async () => {
    expect(await refusal((await open({ seen: bloom("k") })).tidemark)).toMatch(/the measure seen is bloom\(\)/);
  });
});

test.skipIf(!dorisDouble.available)("between two Doris databases, the spread of decimals merges", async () => {
  const [source, target] = [await dorisDouble.open(), await dorisDouble.open()];
  await source.table("e", { ts: "time", v: "decimal(12, 2)" });
  await source.insert("e", ["10:00", -0.25], ["10:00", 0.25], ["10:01", 0.75]);
  const tidemark = await across(source, target, { measures: { spread: stddev("v") }, levels: { "1h": "e_1h" } });
  expect((await tidemark.plan()).jobs[0].notes).toEqual([]);
  await run(tidemark, "10:10");
  expect(await target.rows("e_1h", "spread")).toEqual(["0.5"]);
});

test.skipIf(!postgres.available || !dorisDouble.available)(
  "a countBy from Doris that is past its limit fails the pass",
  async () => {
    const [source, target] = [await dorisDouble.open(), await postgres.open()];
    await source.table("e");
    await source.insert("e", ...Array.from({ length: 10_001 }, (_, v) => ["10:00", v]));
    const tidemark = await across(source, target, { measures: { tally: countBy("v") } });
    const { passes } = await tidemark.run({ now: at("10:01"), kind: "tick" });
    expect(passes).toMatchObject([
      { outcome: "failure", error: expect.stringMatching(/measure tally has over 10,000 values.*topK/) },
    ]);
    expect(await target.rows("e_1m", "tally")).toEqual([]);
  },
);
