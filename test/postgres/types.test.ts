import {
  approxCountDistinct,
  avg,
  count,
  countDistinct,
  defineSync,
  last,
  max,
  min,
  quantile,
  sum,
  topK,
} from "tidemark";
import { describe, expect, test } from "vitest";
import { postgres } from "../support/databases.js";
import { at, expectClean, rollup, run } from "../support/world.js";

/** Each measure, and the same in plain SQL. */
const MEASURES = {
  count: [count("v"), "count(v)"],
  sum: [sum("v"), "sum(v)"],
  avg: [avg("v"), "avg(v)"],
  min: [min("v"), "(SELECT v FROM e ORDER BY v LIMIT 1)"],
  max: [max("v"), "(SELECT v FROM e ORDER BY v DESC NULLS LAST LIMIT 1)"],
  last: [last("v"), "(array_agg(v ORDER BY v IS NULL, ts DESC))[1]"],
  countDistinct: [countDistinct("v"), "count(DISTINCT v)"],
  approxCountDistinct: [approxCountDistinct("v"), "count(DISTINCT v)"],
  quantile: [quantile("v", 0), "min(v::float8) FILTER (WHERE v::text !~ 'NaN|Inf')"],
  topK: [topK("v", 1), "jsonb_build_array(jsonb_build_object('value', mode() WITHIN GROUP (ORDER BY v), 'count', 2))"],
};

/** Where plain SQL has no such aggregate. */
const STAND_INS = { "avg(v) of money": "sum(v) / count(v)", "count(DISTINCT v) of json": "count(DISTINCT v::text)" };

const NO_NUMBER = ["sum", "avg", "quantile"];
const UNORDERED = [...NO_NUMBER, "min", "max"];
const uuid = (digit) => digit.repeat(32);

/** A type, three values, and the measures that must refuse it. */
const TYPES = [
  ["boolean", ["false", "true", null], NO_NUMBER],
  ["interval", ["1 day", "90 minutes", "1 mon"], ["quantile"]],
  ["numeric", ["1.50", "NaN", "-2"], []],
  ["float8", ["1.5", "Infinity", "-Infinity"], []],
  ["real", ["1.5", "NaN", "0.25"], []],
  ["money", ["1.50", "3", "-2"], ["quantile"]],
  ["uuid", [uuid("a"), uuid("1"), uuid("f")], UNORDERED],
  ["jsonb", ["[1]", '{"a": 1}', "null"], UNORDERED],
  ["json", ["[1]", '{"a": 1}', "null"], [...UNORDERED, "last", "countDistinct", "topK", "dimension"]],
  ["int[]", ["{1,2}", "{}", "{3,NULL,4}"], [...NO_NUMBER, "last", "topK"]],
  ["mood", ["sad", "glad", "fine"], NO_NUMBER],
  ["positive", ["1", "2147483647", "7"], []],
  ["char(3)", ["a", "abc", "b "], NO_NUMBER],
];

describe.skipIf(!postgres.available)("awkward column types", () => {
  test.each(TYPES)("%s is measured and grouped as in plain SQL, or refused by name", async (type, values, refusing) => {
    const db = await postgres.open();
    await db.sql("CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad')");
    await db.sql("CREATE DOMAIN positive AS int CHECK (VALUE > 0)");
    await db.table("e", { ts: "time", v: type });
    const [a, b, c] = values;
    await db.insert("e", ["10:00:01", a], ["10:00:02", b], ["10:01:01", a], ["10:01:02", c], ["10:01:03", null]);
    const jobOf = (name, measures, dimensions = []) =>
      rollup({ name, target: `${name}_1m`, measures, dimensions, levels: { "1h": `${name}_1h` } });

    const refused = await db.tidemark(
      ...refusing.map((name) =>
        name === "dimension"
          ? jobOf(name, { n: count() }, { culprit: "v" })
          : jobOf(name, { n: count(), culprit: MEASURES[name][0] }),
      ),
    );
    for (const { job, errorCode, error } of (await refused.run({ now: at("10:05") })).passes) {
      expect
        .soft([job, errorCode, error])
        .toEqual([job, "BAD_JOB", expect.stringMatching(/(measure|dimension) culprit/)]);
    }
    expect.soft(await db.tables()).toEqual(["e"]);

    const working = Object.entries(MEASURES).filter(([name]) => !refusing.includes(name));
    const unmerged = working.filter(([name]) => name === "countDistinct");
    const groups = Object.entries({ merged: working.filter((each) => !unmerged.includes(each)), unmerged }).filter(
      ([, some]) => some.length > 0,
    );
    const isDimension = !refusing.includes("dimension");
    const tidemark = await db.tidemark(
      ...groups.map(([name, some]) =>
        jobOf(name, Object.fromEntries(some.map(([column, [measure]]) => [column, measure]))),
      ),
      ...(isDimension ? [jobOf("keyed", { n: count() }, ["v"])] : []),
    );
    await run(tidemark, "10:05");
    await expectClean(tidemark, { to: at("10:05") });
    for (const [name, some] of groups) {
      const plain = some.map(
        ([column, [, text]]: any) => `${STAND_INS[`${text} of ${String(type)}`] ?? text} AS "${column}"`,
      );
      expect(await db.rows(`${name}_1h`, some.map(([column]) => `"${column}"`).join())).toEqual(
        await db.rows("e", plain.join()),
      );
    }
    if (!isDimension) return;
    await db.sql("DELETE FROM e WHERE ts IN ('2025-03-10 10:00:02', '2025-03-10 10:01:03')");
    await run(tidemark, "10:06", "hourly");
    expect(await db.rows("keyed_1h", "v, n")).toEqual(await db.rows("e GROUP BY v", "v, count(*)"));
  });

  test.each([
    ["interval", "1 day", "24 hours"],
    ["float8", "0", "-0"],
    ["jsonb", "1.0", "1"],
    ["numeric", "1.0", "1"],
    ["citext", "a", "A"],
  ])("equal %s values that are spelt differently count once", async (type, one, other) => {
    const db = await postgres.open();
    await db.sql("CREATE EXTENSION citext");
    await db.table("e", { ts: "time", v: type });
    await db.insert("e", ["10:00", one], ["10:01", other]);
    await run(
      await db.tidemark(rollup({ measures: { n: approxCountDistinct("v") }, levels: { "1h": "e_1h" } })),
      "10:05",
    );
    expect(await db.rows("e_1h", "n")).toEqual(["1"]);
  });
});

describe.skipIf(!postgres.available)("text with rules of its own", () => {
  async function source(type) {
    const db = await postgres.open();
    await db.sql("CREATE EXTENSION citext");
    await db.sql("CREATE COLLATION folding (provider = icu, locale = 'und-u-ks-level2', deterministic = false)");
    await db.table("e", { ts: "time", k: type, v: "bigint" });
    await db.insert("e", ["10:00:10", "a", 1], ["10:01:10", "A", 2], ["10:02:10", "B", 4], ["10:03:10", "b", 8]);
    return db;
  }

  test.each(["text COLLATE folding", "citext"])(
    "as a dimension, %s has one row per group at every level",
    async (type) => {
      const db = await source(type);
      const tidemark = await db.tidemark(rollup({ dimensions: ["k"], levels: { "1h": "e_1h" } }));
      await run(tidemark, "10:04");
      await db.sql("UPDATE e SET k = 'A', v = 16 WHERE v = 1");
      await run(tidemark, "10:05");
      expect(await db.rows("e_1m", "ts, s")).toEqual(["10:00 16", "10:01 2", "10:02 4", "10:03 8"]);
      expect(await db.rows("e_1h", "n, s")).toEqual(await db.rows("e GROUP BY k", "count(*), sum(v)"));
    },
  );

  test.each(["text COLLATE folding", "citext"])("%s has its distinct values counted by those rules", async (type) => {
    const db = await source(type);
    const measures = { n: count(), exact: countDistinct("k"), rough: approxCountDistinct("k") };
    await run(
      await db.tidemark(rollup({ measures, levels: { "1h": "e_1h" }, rollingViews: { "2h": "e_2h" } })),
      "10:04",
    );
    expect(await db.rows("e_1h", "exact, rough")).toEqual(["2 2"]);
  });

  test("a level finds the least and greatest in the source's order", async () => {
    const db = await source('text COLLATE "und-x-icu"');
    await run(
      await db.tidemark(rollup({ measures: { lo: min("k"), hi: max("k") }, levels: { "1h": "e_1h" } })),
      "10:04",
    );
    expect(await db.rows("e_1h", "lo, hi")).toEqual(["a B"]);
  });

  test("a target whose key tells apart what the source does not is refused, with a remedy that works", async () => {
    const db = await source("text COLLATE folding");
    await db.sql("CREATE TABLE e_1m (ts timestamptz, k text, n bigint, s numeric, PRIMARY KEY (ts, k))");
    const tidemark = await db.tidemark(rollup({ dimensions: ["k"] }));
    const [{ error }] = (await tidemark.run({ now: at("10:04") })).passes;
    expect(error).toMatch(/tells texts apart in its key "k"/);
    await db.sql(/ALTER TABLE.*;/.exec(error)[0]);
    await run(tidemark, "10:04");
    await expectClean(tidemark, { to: at("10:04") });
  });
});

test.skipIf(!postgres.available)(
  "a copied float is compared by all its digits, whatever the database prints",
  async () => {
    const db = await postgres.open();
    await db.sql(`ALTER DATABASE ${new URL(db.url).pathname.slice(1)} SET extra_float_digits = 0`);
    await db.table("e", { ts: "time", v: "real" });
    await db.insert("e", "10:00:10=1000001");
    const tidemark = await db.tidemark(
      defineSync({ name: "e", source: { table: "e", timeColumn: "ts" }, target: "copy" }),
    );
    await run(tidemark, "10:01");
    await db.sql("UPDATE e SET v = 1000002");
    await run(tidemark, "10:02");
    expect(await db.rows("copy", "v::int")).toEqual(["1000002"]);
  },
);
