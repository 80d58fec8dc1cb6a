import { avg, count, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { postgres } from "../support/databases.js";
import { at, expectClean, held, rollup, run } from "../support/world.js";

async function adopting(sourceKey, targetColumns, ...keys) {
  const db = await postgres.open();
  await db.sql("CREATE EXTENSION citext");
  await db.table("e", { ts: "time", k: sourceKey, v: "numeric" });
  await db.insert("e", ...keys.map((key) => ["10:00:10", key, 1.25]));
  await db.sql(`CREATE TABLE e_1m (ts timestamptz NOT NULL, n bigint, ${targetColumns})`);
  const tidemark = await db.tidemark(rollup({ dimensions: ["k"] }));
  const firstPass = async () => (await tidemark.run({ now: at("10:01") })).passes[0];
  return { db, tidemark, firstPass };
}

const keyed = (type) => `k ${type}, s numeric, PRIMARY KEY (ts, k)`;

describe.skipIf(!postgres.available)("an adopted target", () => {
  test("with too narrow a key fails, cuts nothing, and catches up once widened", async () => {
    const { db, tidemark, firstPass } = await adopting("text", keyed("varchar(8)"), "/orders/1", "/home");
    expect(await firstPass()).toMatchObject({ outcome: "failure", error: expect.stringMatching(/too long.*widen/) });
    expect(await db.rows("e_1m")).toEqual([]);
    await db.sql("ALTER TABLE e_1m ALTER k TYPE varchar(32)");
    await run(tidemark, "10:30");
    expect(await db.rows("e_1m", "k, n")).toEqual(["/home 1", "/orders/1 1"]);
  });

  test("does not cut a key that is too long only by its spaces", async () => {
    const { db, firstPass } = await adopting("text", keyed("varchar(2)"), "ab ");
    expect(await firstPass()).toMatchObject({ outcome: "failure", error: expect.stringMatching(/too long/) });
    expect(await db.rows("e_1m")).toEqual([]);
  });

  test("does not cut a key whose length is set by a domain", async () => {
    const { db, firstPass } = await adopting("text", keyed("text"), "abcd", "ab");
    await db.sql("CREATE DOMAIN code AS varchar(3)");
    await db.sql("ALTER TABLE e_1m ALTER k TYPE code");
    expect(await firstPass()).toMatchObject({ outcome: "failure", error: expect.stringMatching(/too long/) });
    expect(await db.rows("e_1m")).toEqual([]);
  });

  test.each([
    ["text", "citext"],
    ["text", "char(4)"],
    ["char(4)", "citext"],
    ["citext", "char(4)"],
  ])("is refused if it holds a %s key as %s, which makes different texts equal", async (source, target) => {
    const { db, firstPass } = await adopting(source, keyed(target), "k", "K", "k ");
    expect(await firstPass()).toMatchObject({
      errorCode: "BAD_JOB",
      error: expect.stringMatching(/key "k".*texts are equal/),
    });
    expect(await db.tables()).toEqual(["e", "e_1m"]);
  });

  test.each(["citext", "char(4)"])("may have a %s key when the source does", async (type) => {
    const { db, tidemark } = await adopting(type, keyed(type), "k", "K", "k ");
    await run(tidemark, "10:01");
    expect(await db.rows("e_1m", "lower(k), n")).toEqual(await db.rows("e GROUP BY k", "lower(k), count(*)"));
    await expectClean(tidemark, { to: at("10:01") });
  });

  test("that would round a sum is refused, with a remedy that works", async () => {
    const { db, tidemark } = await adopting("text", "k text, s bigint, PRIMARY KEY (ts, k)", "a");
    const [{ error }] = (await tidemark.plan()).errors;
    expect(error).toContain('holds "s" as bigint, which would round');
    await db.sql(/ALTER TABLE.*;/.exec(error)[0]);
    expect((await tidemark.plan()).errors).toBeUndefined();
  });

  test("whose key lets NULL repeat is refused, with a remedy that works", async () => {
    const { db, tidemark, firstPass } = await adopting("text", "k text, s numeric, UNIQUE (ts, k)", null, null);
    const { error } = await firstPass();
    expect(error).toMatch(/lets a NULL "k" repeat/);
    await db.sql(/ALTER TABLE.*/.exec(error)[0]);
    await run(tidemark, "10:01");
    await db.insert("e", ["10:00:20", null, 1]);
    await run(tidemark, "10:02");
    expect(await db.rows("e_1m", "k, n")).toEqual(["NULL 3"]);
  });
});

describe.skipIf(!postgres.available)("a source", () => {
  test.each(["timestamptz", "timestamp", "date"])(
    "with infinite and NULL times in a %s has those rows left out",
    async (type) => {
      const db = await postgres.open();
      await db.table("e", { ts: type, v: "bigint" });
      await db.insert("e", ["infinity", 1], ["-infinity", 2], [null, 4], ["0044-03-15 BC", 8], ["2025-03-09", 16]);
      const tidemark = await db.tidemark(
        rollup({ grain: "1d", levels: { "1y": "e_1y" }, track: { by: "arrival", column: "ts" } }),
      );
      await run(tidemark, "10:00");
      expect(await db.rows("e_1y")).toEqual(["01-01 00:00 1 16"]);
      await expectClean(tidemark);
    },
  );

  test("whose target is altered under a running process is looked at afresh within the hour", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "10:00:10=1");
    const tidemark = await db.tidemark(rollup());
    await run(tidemark, "10:01");
    await db.sql("ALTER TABLE e_1m ADD owner text NOT NULL DEFAULT ''");
    await db.sql("ALTER TABLE e_1m ALTER owner DROP DEFAULT");
    await run(tidemark, "10:02");
    const now = performance.now.bind(performance);
    const later = vi.spyOn(performance, "now").mockImplementation(() => now() + 3_600_000);
    onTestFinished(() => later.mockRestore());
    expect((await tidemark.run({ now: at("10:03") })).passes).toMatchObject([
      { errorCode: "BAD_JOB", error: expect.stringContaining('needs a value for "owner"') },
    ]);
  });

  test("whose floats are summed in parallel shows no drift", async () => {
    const db = await postgres.open();
    const database = new URL(db.url).pathname.slice(1);
    for (const setting of ["parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size"]) {
      await db.sql(`ALTER DATABASE ${database} SET ${setting} = 0`);
    }
    await db.sql(
      "CREATE TABLE e AS SELECT timestamptz '2025-03-10 10:00Z' + i % 3 * interval '1 minute' AS ts, i % 2 AS k, " +
        "(1.5 + sin(i)) * exp(i % 20) AS v FROM generate_series(1, 40000) i",
    );
    await db.sql("ANALYZE e");
    const measures = { n: count(), s: sum("v"), mean: avg("v"), raw: sql`sum(v)` };
    const tidemark = await db.tidemark(rollup({ dimensions: ["k"], measures }));
    const { rows } = await tidemark.sql("EXPLAIN SELECT k, sum(v) FROM e GROUP BY k");
    expect(JSON.stringify(rows)).toMatch(/Partial .*Aggregate/);
    await run(tidemark, "10:03");
    await db.sql("CREATE INDEX by_value ON e (v)");
    await db.sql("CLUSTER e USING by_value");
    await expectClean(tidemark, { to: at("10:03") });
    expect(await run(tidemark, "10:04")).toMatchObject([{ rowsWritten: 0 }]);
  });

  test("with partitions is read only where a tick needs it, and its history outlives a dropped one", async () => {
    const db = await postgres.open();
    await db.sql("CREATE TABLE e (ts timestamptz, v bigint) PARTITION BY RANGE (ts)");
    for (const day of [8, 9, 10]) {
      await db.sql(
        `CREATE TABLE e_day${day} PARTITION OF e FOR VALUES FROM ('2025-03-${day}') TO ('2025-03-${day + 1}')`,
      );
      await db.sql(`INSERT INTO e VALUES ('2025-03-${day} 09:00', ${day}), ('2025-03-${day} 09:59', 1)`);
    }
    const tidemark = await db.tidemark(rollup({ levels: { "1d": "e_1d" } }));
    await run(tidemark, "10:00");
    const [tick] = (await tidemark.plan({ now: at("10:01") })).jobs[0].writes;
    expect(new Set(JSON.stringify(await db.sql(`EXPLAIN ${tick.sql}`)).match(/e_day\d+/g))).toEqual(
      new Set(["e_day10"]),
    );
    await db.sql("DROP TABLE e_day8");
    await db.sql("INSERT INTO e VALUES ('2025-03-09 12:00', 100)");
    await held(tidemark.run({ now: at("10:01"), kind: "daily" }));
    expect(await db.rows("e_1d")).toEqual(["00:00 2 11", "03-08 00:00 2 9", "03-09 00:00 3 110"]);
  });
});
