import { avg, count, max, sql } from "tidemark";
import { describe, expect, test } from "vitest";
import { ADOPTED, at, BY_DAY, bothWays, EVENTS, expectSuccess, job, mariadbUrl, running, setUp } from "./harness.js";

const now = at("10:01");
const target = (columns, key, properties = "") =>
  `CREATE TABLE totals (ts DATETIME NOT NULL, ${columns}) ${key} ${BY_DAY} ${properties}`;
const FITTING = "k VARCHAR(16) NULL, n BIGINT NULL, s BIGINT NULL";
const firstPass = async (tidemark) => (await tidemark.run({ now })).passes[0];

describe.skipIf(!mariadbUrl)("a target that does not fit", () => {
  test.for([
    [/is DUPLICATE KEY, not a UNIQUE KEY/, target(FITTING, "DUPLICATE KEY (ts, k)")],
    [/has the key \(ts\), but the job's is \(ts, k\)/, target(FITTING, "UNIQUE KEY (ts)")],
    [/has the key \(ts, k, n\)/, target(FITTING, "UNIQUE KEY (ts, k, n)")],
    [
      /VARCHAR\(8\), narrower than the source's 16 bytes.*MODIFY COLUMN `k` VARCHAR\(16\) KEY/,
      ADOPTED.replace("16", "8"),
    ],
    [/sequence column "n"/, target(FITTING, "UNIQUE KEY (ts, k)", 'PROPERTIES ("function_column.sequence_col" = "n")')],
    [/holds "s" as DOUBLE, which would round/, ADOPTED.replace("s BIGINT", "s DOUBLE")],
    [/holds "s" as VARCHAR\(9\), but the job gives/, ADOPTED.replace("s BIGINT", "s VARCHAR(9)")],
    [/has no column "s"/, target("k VARCHAR(16) NULL, n BIGINT NULL", "UNIQUE KEY (ts, k)")],
  ])("is refused with DDL that mends it: %s", async ([message, table]) => {
    const { doris, open, insert, rows, expectEqualToSource } = await setUp({ tables: [EVENTS, table] });
    await insert(["10:00:10", "a", 1]);
    const tidemark = await open();
    const { error, errorCode } = await firstPass(tidemark);
    expect([errorCode, error]).toEqual(["BAD_JOB", expect.stringMatching(message)]);
    expect([doris.loads("dw.totals"), await rows("SHOW DATABASES")]).toEqual([0, [["dw"]]]);
    await rows(error.slice(error.lastIndexOf("ALTER TABLE")));
    expectSuccess(await tidemark.run({ now }));
    await expectEqualToSource();
  });

  test("is refused for a NOT NULL column that the job cannot fill", async () => {
    const { open } = await setUp({ tables: [EVENTS, target(`${FITTING}, x INT NOT NULL`, "UNIQUE KEY (ts, k)")] });
    expect((await firstPass(await open())).error).toMatch(/NOT NULL column "x".*DROP COLUMN `x`/);
  });

  test("a float key is refused, with the cast that makes it one", async () => {
    const { open } = await setUp();
    const { error } = await firstPass(await open(job({ dimensions: { half: sql`v / 2` } })));
    expect(error).toMatch(/"half" is DOUBLE.*CAST\(… AS DECIMAL/);
  });
});

describe.skipIf(!mariadbUrl)("a value that does not fit", () => {
  test.for([
    { source: "VARCHAR(32)", optionalVariables: [] },
    { source: "STRING", optionalVariables: [] },
    { source: "STRING", optionalVariables: ["enable_insert_value_auto_cast"] },
  ])("long keys are never cut and merged: %o", async ({ source, ...switches }) => {
    const tables = [EVENTS.replace("VARCHAR(16)", source), ADOPTED.replace("16", "8")];
    const { open, insert, rows, expectEqualToSource } = await setUp({ tables, ...switches });
    await insert(["10:00:10", "/orders/1", 1], ["10:00:20", "/orders/2", 2], ["10:00:30", "/home", 4]);
    const tidemark = await open();
    expect(await firstPass(tidemark)).toMatchObject({
      outcome: "failure",
      error: expect.stringMatching(/"k".*VARCHAR\(8\)/),
    });
    expect(await rows("SELECT k FROM totals")).toEqual([]);
    await rows(`DROP TABLE totals; ${ADOPTED.replace("16", "32")}`);
    expectSuccess(await tidemark.run({ now: at("10:02") }));
    await expectEqualToSource();
  });

  test("a source that is widened while the job runs cannot overflow the target's key", async () => {
    const { rows, insert, tick } = await running({ tables: [EVENTS, ADOPTED] });
    await rows(`DROP TABLE events; ${EVENTS.replace("16", "64")}`);
    await insert(["10:01:10", "é".repeat(9), 1]);
    expect((await tick()).error).toMatch(/"k".*VARCHAR\(16\)/);
  });

  test.for(bothWays("nullDeleteSignFails"))("a sum past a narrow column fails the pass whole: %o", async (switches) => {
    const { rows, insert, tick } = await running({ tables: [EVENTS, ADOPTED], ...switches });
    const before = await rows("SELECT * FROM totals ORDER BY k");
    await insert(["10:01:20", "b", 2n ** 63n - 1n]);
    expect((await tick()).error).toMatch(/column "s".*BIGINT.*MODIFY COLUMN `s` LARGEINT/);
    expect(await rows("SELECT * FROM totals ORDER BY k")).toEqual(before);
  });

  test.for([
    ["LARGEINT", [2n ** 127n - 1n, 2n ** 127n - 1n, 5]],
    ["DECIMAL(38, 18)", ["90000000000000000000", "90000000000000000000"]],
  ])("a sum of %s past 38 digits is neither wrapped nor NULL", async ([type, values]) => {
    const { open, insert, rows } = await setUp({ tables: [EVENTS.replace("BIGINT", type)] });
    await insert(...values.map((value) => ["10:00:10", "a", value]));
    expect((await firstPass(await open())).error).toMatch(/does not fit the column "s"/);
    expect(await rows("SELECT * FROM totals")).toEqual([]);
  });

  test("an average may be rounded by its column, but not overflow it into NULL", async () => {
    const definition = job({ measures: { n: count(), s: avg(sql`v * 1e0 * v * v * v * v`) } });
    const tables = [EVENTS, ADOPTED.replace("s BIGINT", "s DECIMAL(18, 2)")];
    const { insert, rows, tick } = await running({ definition, tables });
    await insert(["10:00:40", "a", 0]);
    await tick();
    expect(await rows("SELECT s FROM totals WHERE k = 'a'")).toEqual([["341.67"]]);
    await insert(["10:01:20", "c", 1e9]);
    expect((await tick("10:03")).error).toMatch(/does not fit the column "s"/);
  });

  test("NULL does not get into a NOT NULL column, not even as the old value", async () => {
    const tables = [EVENTS, ADOPTED.replace("s BIGINT NULL", "s BIGINT NOT NULL")];
    const { rows, insert, tick } = await running({ tables });
    await rows("DELETE FROM events WHERE k = 'a'");
    await insert(["10:00:10", "a", null]);
    expect((await tick()).error).toMatch(/"s" of "totals" cannot hold NULL.*MODIFY COLUMN `s` BIGINT NULL/);
  });
});

describe.skipIf(!mariadbUrl)("keys", () => {
  test.for(["first", "last"])(
    "a query that gives one twice is an error, though Doris would keep the %s",
    async (winner) => {
      const query = ({ bucket, inSpan }) => sql`SELECT ${bucket("ts")} AS ts, k, v FROM events WHERE ${inSpan("ts")}`;
      const { rows, tick } = await running({
        definition: job({ query, keyColumns: ["k"] }),
        duplicateKeyWinner: winner,
      });
      expect((await tick()).error).toMatch(/more than one row for a key/);
      expect(await rows("SELECT v FROM totals ORDER BY v")).toEqual([["1"], ["2"]]);
    },
  );

  test("NULL is updated and removed like any other, even after compaction", async () => {
    const { doris, rows, insert, tick, expectEqualToSource } = await running();
    await rows("DELETE FROM events WHERE k IS NULL");
    await tick();
    await expectEqualToSource();
    await doris.compact();
    await insert(["10:00:50", null, 16], ["10:00:50", "", 32]);
    await tick("10:03");
    await expectEqualToSource();
  });

  test("a server that kept NULL keys apart would be found out, not fed more copies", async () => {
    const { rows, insert, tick } = await running({ nullKeysAreEqual: false });
    await insert(["10:00:50", null, 16]);
    await tick();
    expect((await tick("10:03")).error).toMatch(/holds more than one row for a key.*coalesce/);
    expect(await rows("SELECT count(*) FROM totals WHERE k IS NULL")).toEqual([["2"]]);
  });

  test.for(bothWays("constantGroupGivesRow"))("an empty month has no row: %o", async (switches) => {
    const { open, insert, rows } = await setUp(switches);
    await insert(["02-10 10:00:00", "a", 1]);
    const tidemark = await open(job({ grain: "1mo", dimensions: [] }));
    expectSuccess(await tidemark.run({ now }));
    expect(await rows("SELECT ts, n FROM totals")).toEqual([["2025-02-01 00:00:00", "1"]]);
  });

  test("a new target holds text whole, from a STRING, an expression or a LARGEINT", async () => {
    const { open, insert, rows } = await setUp({ tables: [EVENTS.replace("VARCHAR(16)", "STRING")] });
    await insert(["10:00:10", "x".repeat(700), 7]);
    const dimensions = ["k", { twice: sql`concat(k, k)`, wide: sql`CAST(v AS LARGEINT)` }];
    expectSuccess(await (await open(job({ dimensions }))).run({ now }));
    expect(await rows("SELECT length(k), length(twice), wide FROM totals")).toEqual([["700", "1400", "7"]]);
    expect((await rows("SHOW CREATE TABLE totals"))[0][1]).toContain("`wide` largeint");
  });

  test("columns that the job does not fill keep their values", async () => {
    const tables = [
      EVENTS,
      target(
        `${FITTING}, note STRING NULL, x INT NOT NULL DEFAULT "5", seen DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP`,
        "UNIQUE KEY (ts, k)",
      ),
    ];
    const { rows, tick } = await running({ tables });
    await rows("UPDATE totals SET note = 'checked', x = 6 WHERE k = 'a'");
    await tick();
    expect(await rows("SELECT n, note, x FROM totals WHERE k IS NOT NULL ORDER BY k")).toEqual([
      ["2", "checked", "6"],
      ["1", null, "5"],
    ]);
  });
});

describe.skipIf(!mariadbUrl)("a semicolon", () => {
  const filtered = (where, name = "totals") =>
    job({ name, target: name, source: { table: "events", timeColumn: "ts", where } });

  test("never starts a second statement", async () => {
    const { doris, open } = await setUp();
    const fragments = [
      sql`v > 0; DROP TABLE events`,
      sql`v > 0) x; DROP TABLE events; SELECT (1`,
      sql`k = 'a\\''; DROP TABLE events; -- '`,
      sql`k = R'\\'; DROP TABLE events; -- '`,
      sql`k = $$'$$; DROP TABLE events; -- '`,
      sql`v > 0 /*+ ' */; DROP TABLE events; -- '`,
    ];
    const jobs = [
      ...fragments.map((where, index) => filtered(where, `j${index}`)),
      job({ measures: { m: max(fragments[0]) } }),
    ];
    const tidemark = await open(jobs);
    expect((await tidemark.run({ now })).passes.map(({ errorCode }) => errorCode)).toEqual(jobs.map(() => "BAD_JOB"));
    await expect(tidemark.sql("SELECT 1; DROP TABLE events")).rejects.toThrow(/second statement/);
    expect(doris.log.filter(({ sql: text }) => text.includes("DROP"))).toEqual([]);
  });

  test("is text inside a string, a value or a comment", async () => {
    const { open, insert, rows } = await setUp();
    const odd = "\\'; \"--\n`";
    await insert(["10:00:10", odd, 1], ["10:00:10", "a;b", 2], ["10:00:10", "c", 4]);
    const tidemark = await open(filtered(sql`k IN (${odd}, 'a;b') /* ; */ -- ;`));
    expectSuccess(await tidemark.run({ now }));
    expect(await rows("SELECT k FROM totals ORDER BY s")).toEqual([[odd], ["a;b"]]);
    expect(await tidemark.sql("SELECT ';' AS a, 9007199254740993 AS b, NULL AS c;")).toEqual({
      columns: ["a", "b", "c"],
      rows: [{ a: ";", b: "9007199254740993", c: null }],
    });
  });
});
