import { approxCountDistinct, countDistinct, countBy, defineSync, first, last, sql, topK } from "tidemark";
import { describe, expect, test } from "vitest";
import { execute } from "../schema/support.js";
import { postgres } from "../support/databases.js";
import { at, expectClean, rollup, run } from "../support/world.js";

async function open() {
  const db = await postgres.open();
  await execute(
    db,
    "CREATE EXTENSION citext",
    "CREATE COLLATION folding (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
    "CREATE TYPE pair AS (name citext, span interval)",
  );
  return db;
}

/** By name: expressions whose equality is not that of their text. */
const VALUES = {
  nulls: ["(1, NULL::int)", "(2, NULL::int)", "(1, 1)", "(NULL::int, NULL::int)"],
  fields: ["(1.0, 'a'::citext)", "(1.00, 'A'::citext)", "(2.0, NULL::citext)", "(1.0, 'b'::citext)"],
  pairs: ["('a', '1 day')::pair", "('A', '24 hours')::pair", "('a', NULL)::pair", "NULL::pair"],
  spans: ["interval '1 mon'", "interval '30 days'", "interval '720 hours'", "interval '1 day'"],
  padded: ["'a'::bpchar", "'a '::bpchar", "' a'::bpchar", "'a'::bpchar"],
  lists: ["'{a,B}'::citext[]", "'{A,b}'::citext[]", "'{}'::citext[]", "'[0:1]={a,b}'::citext[]"],
  numbers: ["'{1.0}'::numeric[]", "'{1}'::numeric[]", "'{1,NULL}'::numeric[]", "NULL::numeric[]"],
  subscripts: ["'{1,2}'::int[]", "'[0:1]={1,2}'::int[]", "'{{1},{2}}'::int[]", "'{1,2}'::int[]"],
  zeros: ["(0::float8, 1)", "('-0'::float8, 1)", "('NaN'::float8, 1)", "(1::float8, 1)"],
  ranges: ["numrange(1.0, 2)", "numrange(1, 2.00)", "numrange(1, 2, '[]')", "'empty'::numrange"],
  documents: ["('[1.0]'::jsonb, 1)", "('[1]'::jsonb, 1)", "('null'::jsonb, 1)", "(NULL::jsonb, 1)"],
};

describe.skipIf(!postgres.available)("values are told apart by their type's own equality", () => {
  test("in the sets and sketches of distinct counts, at every level", async () => {
    const db = await open();
    const inputs = {};
    const columns = ["timestamptz '2025-03-10 10:00Z' + i * interval '1 minute' AS ts"];
    const choice = (values) => `CASE i ${values.map((value, index) => `WHEN ${index} THEN ${value}`).join(" ")} END`;
    for (const [name, values] of Object.entries(VALUES)) {
      // A table cannot hold an anonymous row value, so its two fields are columns.
      const isRow = /^\(.*\)$/.test(values[0]);
      const parts = isRow
        ? [0, 1].map((part) => values.map((value) => value.slice(1, -1).split(", ")[part]))
        : [values];
      columns.push(...parts.map((each, part) => `${choice(each)} AS ${name}${part}`));
      inputs[name] = isRow ? `(${name}0, ${name}1)` : `${name}0`;
    }
    await db.sql(`CREATE TABLE e AS SELECT ${columns.join(", ")} FROM generate_series(0, 3) i`);
    const entries = Object.entries<string>(inputs);
    const fragment = (text) => sql(Object.assign([text], { raw: [text] }));
    const measures = Object.fromEntries(
      entries.flatMap(([name, text]) => [
        [name, countDistinct(fragment(text))],
        [`rough_${name}`, approxCountDistinct(fragment(text))],
      ]),
    );
    const tidemark = await db.tidemark(rollup({ measures, levels: { "1h": "e_1h" }, rollingViews: { "2h": "e_2h" } }));
    await run(tidemark, "10:05");
    const [plain] = await db.sql(
      `SELECT ${entries.map(([name, text]) => `count(DISTINCT ${text}) AS ${name}, count(DISTINCT ${text}) AS rough_${name}`).join(", ")} FROM e`,
    );
    expect(plain).toMatchObject({ nulls: "4", fields: "3", spans: "2" });
    for (const table of ["e_1h", "e_2h"])
      expect(await db.sql(`SELECT ${Object.keys(measures).join(", ")} FROM ${table}`)).toEqual([plain]);
  });

  test("in counts by value, and in first and last, which keep a row value that has a NULL field", async () => {
    const db = await open();
    await db.table("e", { ts: "time", p: "pair" });
    await db.insert("e", ["10:00", "(a,)"], ["10:01", "(A,)"], ["10:02", "(b,1 day)"]);
    const measures = {
      top: topK("p", 1),
      by: countBy("p"),
      oldest: first("p"),
      rough: sql`${approxCountDistinct("p")} + 0`,
    };
    await run(await db.tidemark(rollup({ measures, levels: { "1h": "e_1h" } })), "10:05");
    expect(await db.rows("e_1h", "top -> 0 ->> 'count', by ->> '(A,)', oldest, rough")).toEqual(["2 2 (a,) 2"]);
  });

  test("in a list or a row of texts that ignore letter case, which are counted from the source", async () => {
    const db = await open();
    await db.table("e", { ts: "time", k: "text COLLATE folding", tags: "text[] COLLATE folding" });
    await db.insert("e", ["10:00", "a", "{a}"], ["10:01", "A", "{A}"]);
    const measures = { pairs: approxCountDistinct(sql`(k, 1)`), lists: approxCountDistinct("tags") };
    const keyed = rollup({
      name: "keyed",
      target: "k_1m",
      dimensions: ["tags"],
      measures: { newest: last("k") },
      levels: { "1h": "k_1h" },
    });
    await run(await db.tidemark(rollup({ measures, levels: { "1h": "e_1h" } }), keyed), "10:05");
    expect([await db.rows("e_1h", "pairs, lists"), await db.rows("k_1h", "newest")]).toEqual([["1 1"], ["A"]]);
  });

  test("but a copy follows a key that is respelt, and a measure a value that only compares as equal", async () => {
    const db = await open();
    await db.table("e", { ts: "time", code: "citext", size: "numeric", area: "box" });
    await db.insert("e", ["10:00", "ab-1", "1.0", "(1,1),(0,0)"]);
    const source = { table: "e", timeColumn: "ts" };
    const tidemark = await db.tidemark(
      defineSync({ name: "c", source, target: "c", keyColumns: ["code", "size"] }),
      rollup({ measures: { area: sql`(array_agg(area))[1]`, code: last("code") } }),
    );
    await run(tidemark, "10:01");
    await db.sql("UPDATE e SET code = 'AB-1', size = 1.00");
    expect((await tidemark.verify({ to: at("10:01") })).levels).toMatchObject([{ different: 1 }, { different: 1 }]);
    await run(tidemark, "10:02");
    await db.sql("UPDATE e SET area = '(3,3),(2,2)'");
    await run(tidemark, "10:03");
    expect(await db.rows("c", "code, scale(size), area")).toEqual(["AB-1 2 (3,3),(2,2)"]);
    expect(await db.rows("e_1m", "code, area")).toEqual(["AB-1 (3,3),(2,2)"]);
    await expectClean(tidemark, { to: at("10:03") });
  });
});
