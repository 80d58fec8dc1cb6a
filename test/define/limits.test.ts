import { readFileSync } from "node:fs";
import { join } from "node:path";
import { avg, count, createTidemark, defineSync, sql, sum } from "tidemark";
import { describe, expect, test } from "vitest";
import { LIMITS } from "../../src/define/limits.js";
import { newProgress } from "../../src/plan/progress.js";
import { secondsIn } from "../../src/run/status.js";
import { ALL_TIME } from "../../src/time/span.js";
import { queue } from "../queue/support.js";
import { CLI, cli, execute, project, ROOT } from "../support/cli.js";
import { dorisDouble, embedded, postgres } from "../support/databases.js";
import { at, expectClean, rollup, run } from "../support/world.js";
import { openMariadb } from "../sync/scene.js";

const CAPPED = { NODE_OPTIONS: "--max-old-space-size=256" };
const local = embedded();

const listOf = (length, item) => Array.from({ length }, (_, index) => item(index));
const named = (length, item) => Object.fromEntries(listOf(length, (index) => [`c${index}`, item(index)]));

async function open(database) {
  const world = await database.open();
  await world.table("e");
  await world.insert("e", "10:00:10=1", "10:00:20=-5");
  return world;
}

test("the docs state every limit as the code has it", () => {
  const rows = readFileSync(join(ROOT, "docs/limits.md"), "utf8").matchAll(/^\|.*\| ([\d,]+) \| `(\w+)` \|$/gm);
  const stated = [...rows].map(([, figure, name]) => [name, Number(figure.replaceAll(",", ""))]);
  expect(stated).toEqual(Object.entries(LIMITS));
});

test.each<[string, (size: number) => any]>([
  ["measures", (size) => rollup({ measures: named(size, () => count()) })],
  ["measures", (size) => queue({ rollup: { measures: named(size, () => count()) } })],
  ["dimensions", (size) => rollup({ dimensions: listOf(size, (index) => `c${index}`) })],
  [
    "syncColumns",
    (size) =>
      defineSync({ name: "c", source: { table: "e", timeColumn: "ts" }, target: "c", columns: named(size, () => "v") }),
  ],
  [
    "rollingViews",
    (size) => rollup({ rollingViews: Object.fromEntries(listOf(size, (index) => [`${index + 2}m`, `r${index}`])) }),
  ],
  [
    "queueRollups",
    (size) => queue({ rollups: listOf(size, (index) => ({ target: `t${index}`, measures: { n: count() } })) }),
  ],
  ["notifyRules", (size) => queue({ notify: listOf(size, () => ({ channel: "c", where: sql`true` })) })],
  ["fragmentValues", (size) => rollup({ source: { where: sql`v IN (${listOf(size, Number)})` } })],
])("a job at the limit of %s loads, and one past it is refused", async (name, define) => {
  const load = async (size) => (await createTidemark({ connections: {}, jobs: [define(size)] })).close();
  await load(LIMITS[name]);
  await expect(load(LIMITS[name] + 1)).rejects.toThrow(`the limit is ${LIMITS[name].toLocaleString("en-US")}`);
});

test("a span that is owed from the year 1000 counts in full", () => {
  const progress = newProgress(Date.parse(at("10:00")));
  expect(secondsIn(progress, [{ from: ALL_TIME.from, to: ALL_TIME.from + 5000 }], progress.createdAt)).toBe(5);
});

for (const database of [postgres, local]) {
  describe.skipIf(!database.available)(`on ${database.name}`, () => {
    const dimensions = (size) => named(size, (index) => sql`v + ${index}`);

    test.each([
      ["31 dimensions", { dimensions: dimensions(31) }],
      ["830 measures", { measures: named(830, () => count()) }],
    ])("a rollup of %s is kept right", async (_, options) => {
      const world = await open(database);
      const tidemark = await world.tidemark(rollup({ ...options, sweeps: false }));
      await run(tidemark, "10:01");
      await world.insert("e", "10:00:30=1");
      await run(tidemark, "10:02");
      const column = "measures" in options ? "c829" : "n";
      expect(await world.query(`SELECT sum(${column}) FROM e_1m`)).toEqual(["3"]);
      await expectClean(tidemark, { to: at("10:01") });
    });

    test.each([
      ["32 dimensions", rollup({ dimensions: dimensions(32) }), "33 key columns.*the limit is 32"],
      ["280 averages", rollup({ measures: named(280, () => avg("v")) }), "840 columns.*the limit is 830"],
      [
        "830 measures and a dimension",
        rollup({ dimensions: ["v"], measures: named(830, () => count()) }),
        "the limit is 829",
      ],
      ["2,000 sums", rollup({ measures: named(2000, () => sum("v")) }), "Split"],
      [
        "a queue of 32 dimensions",
        queue({ source: { table: "e" }, rollup: { dimensions: dimensions(32) } }),
        "the limit is 32",
      ],
    ])("plan and run refuse %s, and create nothing", async (_, job, message) => {
      const world = await open(database);
      const tidemark = await world.tidemark(job);
      const refusal = { errorCode: "BAD_JOB", error: expect.stringMatching(message) };
      expect((await tidemark.plan()).errors).toMatchObject([refusal]);
      expect((await tidemark.run()).passes).toMatchObject([refusal]);
      expect(await world.tables()).toEqual(["e"]);
    });
  });
}

for (const database of [postgres, dorisDouble]) {
  test.skipIf(!database.available)(`a query's re-run of a thousand years is refused, on ${database.name}`, async () => {
    const world = await open(database);
    const query = ({ bucket, inSpan }) =>
      sql`SELECT ${bucket("ts")} AS ts, count(*) AS n FROM e WHERE ${inSpan("ts")} GROUP BY 1`;
    const tidemark = await world.tidemark(rollup({ grain: "1s", query }));
    await expect(tidemark.rerun("e", { from: "1000-01-01", to: "now" })).rejects.toThrow("the limit is 2,000,000,000");
    expect(await world.tables()).toEqual(["e"]);
  });
}

describe("under a heap of 256 MB", () => {
  const listJob = (size) => ({
    "jobs/e.ts": `import { count, defineRollup, sql } from "tidemark";
      const where = sql\`v IN (\${Array.from({ length: ${size} }, (_, index) => index)})\`;
      export default defineRollup({ name: "e", source: { table: "e", timeColumn: "ts", where }, target: "e_1m", measures: { n: count() } });`,
  });

  test.skipIf(!postgres.available)("a list of 100,000 values works, and plan refuses one of 5,000,000", async () => {
    const world = await open(postgres);
    const args = ["--url", world.url, "--now", at("10:01")];
    expect(await cli(project(listJob(100_000)), ["run", ...args], CAPPED)).toMatchObject({ code: 0 });
    expect(await world.rows("e_1m", "ts, n")).toEqual(["10:00 1"]);
    expect(await cli(project(listJob(5_000_000)), ["plan", ...args], CAPPED)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("5,000,000 values, and the limit is 200,000"),
    });
  });

  const SERIES = "SELECT generate_series(1, 20000000)";
  const DIGITS = `(${listOf(10, (digit) => `SELECT ${digit} AS d`).join(" UNION ALL ")})`;
  const PRODUCT = `SELECT t0.d FROM ${listOf(7, (index) => `${DIGITS} t${index}`).join(", ")}`;

  test.for<[string, any, string]>([
    ["many rows from PostgreSQL", postgres, SERIES],
    ["long rows from PostgreSQL", postgres, "SELECT repeat('x', 1000000) FROM generate_series(1, 1000)"],
    ["many rows from the embedded database", local, SERIES],
    ["many rows from MariaDB", { available: dorisDouble.available, open: openMariadb }, PRODUCT],
  ])("sql refuses %s", async ([, database, statement], { skip }) => {
    skip(!database.available);
    const world = await database.open();
    expect(await cli(project(), ["sql", "--json", "--url", world.url, statement], CAPPED)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("over the limit of 500,000 rows or 50 MB"),
    });
    expect(await world.query("SELECT 1")).toEqual(["1"]);
  });

  test.skipIf(!postgres.available)("sql prints a result that is at both limits", async () => {
    const { url } = await postgres.open();
    const statement = "SELECT 10000 a, 20000 b, 30000 c, 40000 d FROM generate_series(1, 500000)";
    const line = `"${process.execPath}" "${CLI}" sql --json --url ${url} "${statement}" | grep -c 40000`;
    expect(await execute("sh", ["-c", line], project(), CAPPED)).toMatchObject({ stdout: "500000\n", stderr: "" });
  });
});

test.skipIf(!dorisDouble.available)("sql refuses a result that is too large, on the Doris double", async () => {
  const world = await open(dorisDouble);
  await world.insert("e", ...listOf(58, () => "10:00=1"));
  await expect(world.sql(`SELECT '${"x".repeat(20_000)}' AS x FROM e a JOIN e b ON TRUE`)).rejects.toThrow(
    "over the limit",
  );
  expect(await world.query("SELECT count(*) FROM e")).toEqual(["60"]);
});
