import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { count, sql } from "tidemark";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { postgres } from "../support/databases.js";
import { succeeds, World } from "../support/world.js";
import { brief, cli, follow, job, troubles } from "./harness.js";

async function setUp(...statements) {
  const world = await postgres.open();
  if (statements.length === 0) await world.table("e");
  for (const statement of statements) await world.sql(statement);
  return world;
}

async function newUser(world) {
  const url = new URL(world.url);
  [url.username, url.password] = [`user_${randomBytes(4).toString("hex")}`, "secret"];
  await world.sql(`CREATE ROLE ${url.username} LOGIN PASSWORD 'secret'`);
  return { name: url.username, world: await World.open("postgres", { url: url.href }) };
}

const INDEXED = (type) => [`CREATE TABLE e (ts ${type}, v bigint)`, "CREATE INDEX ON e (ts)"];

describe.skipIf(!postgres.available)("doctor on PostgreSQL", () => {
  test("passes a healthy job, though its small table would be scanned, and writes nothing", async () => {
    const world = await setUp();
    await world.insert("e", "10:00=1");
    await world.sql("ANALYZE e");
    const { findings } = await (await world.tidemark(job())).doctor({ deep: true });
    expect(findings.map(({ job: name = "-", check, severity }) => `${name} ${check} ${severity}`)).toEqual([
      ...["clock", "version", "grants"].map((check) => `- ${check} ok`),
      ...["target", "retention", "grants", "query", "index", "times", "zone"].map((check) => `e ${check} ok`),
    ]);
    expect(await world.tables()).toEqual(["e"]);
  });

  test.each([
    ["no index", []],
    ["an index that has it second", ["CREATE INDEX ON e (v, ts)"]],
    ["a partial index", ["CREATE INDEX ON e (ts) WHERE v > 0"]],
    ["a hash index", ["CREATE INDEX ON e USING hash (ts)"]],
  ])("warns of a time column with %s, until its remedy is run", async (_, indexes) => {
    const world = await setUp("CREATE TABLE e (ts timestamptz, v bigint)", ...indexes);
    const tidemark = await world.tidemark(job());
    const found = await troubles(tidemark);
    expect(brief(found)).toEqual(["warning index"]);
    await follow(world, found[0]);
    expect(await troubles(tidemark)).toEqual([]);
  });

  test("takes BRIN, a quoted name, a view with a lookup table, and pruning in place of an index", async () => {
    const world = await setUp(
      "CREATE TABLE brin (ts timestamptz, v bigint)",
      "CREATE INDEX ON brin USING brin (v, ts)",
      'CREATE TABLE "Odd one" ("At" timestamptz PRIMARY KEY, v bigint)',
      "CREATE TABLE lookup (v bigint)",
      'CREATE VIEW seen AS SELECT "At" AS ts, v FROM "Odd one" JOIN lookup USING (v)',
      "CREATE TABLE parts (ts timestamptz, v bigint) PARTITION BY RANGE (ts)",
      "CREATE TABLE old PARTITION OF parts FOR VALUES FROM (MINVALUE) TO ('2020-01-01')",
      "CREATE TABLE new PARTITION OF parts FOR VALUES FROM ('2020-01-01') TO (MAXVALUE)",
      "CREATE TABLE hashed (ts timestamptz, v bigint) PARTITION BY HASH (v)",
      ...[0, 1].map((n) => `CREATE TABLE h${n} PARTITION OF hashed FOR VALUES WITH (MODULUS 2, REMAINDER ${n})`),
      "CREATE INDEX ON h0 (ts)",
    );
    const jobs = ["brin", "seen", "parts", "hashed"].map((table) =>
      job({ name: table, source: { table }, target: `${table}_1m` }),
    );
    const tidemark = await world.tidemark(...jobs, job({ source: { table: "Odd one", timeColumn: "At" } }));
    const found = await troubles(tidemark);
    expect(found).toMatchObject([{ job: "hashed", message: expect.stringContaining("all of public.h1,") }]);
    await follow(world, found[0]);
    expect(await troubles(tidemark, { jobs: ["hashed"] })).toEqual([]);
  });

  test("wants an index on the arrival column too", async () => {
    const world = await setUp(...INDEXED("timestamptz, seen timestamptz"));
    const tidemark = await world.tidemark(job({ track: { by: "arrival", column: "seen" } }));
    const found = await troubles(tidemark);
    expect(brief(found)).toEqual(["warning arrival-index"]);
    await follow(world, found[0]);
    expect(await troubles(tidemark)).toEqual([]);
  });

  test("counts rows with no usable time, up to a limit, and reads only a sample where there is no index", async () => {
    const world = await setUp(
      ...INDEXED("timestamptz"),
      "INSERT INTO e SELECT '2025-01-01' FROM generate_series(1, 100000)",
      "INSERT INTO e SELECT NULL FROM generate_series(1, 1500)",
      "INSERT INTO e VALUES ('infinity'), ('-infinity'), ('0999-01-01'), ('9999-01-01'), ('9997-01-01')",
    );
    const tidemark = await world.tidemark(job());
    const [found] = await troubles(tidemark);
    expect(found.message).toContain("1000 or more NULL, 2 before the year 1000, 2 infinite or after the year 9997");
    expect(await world.sql(found.remedy.split("To see them: ")[1])).toHaveLength(10);
    await world.sql("DROP INDEX e_ts_idx");
    expect((await tidemark.doctor()).findings.find(({ check }) => check === "times")).toMatchObject({
      severity: "ok",
      message: expect.stringContaining("the first 100000"),
    });
  });

  test.each([
    ["timestamp", "now() AT TIME ZONE 'Asia/Shanghai'", {}, "zone", /runs (7h 59m|8h) ahead/],
    ["timestamp", "now() AT TIME ZONE 'UTC'", { timeZone: "Asia/Shanghai" }, "zone", /current in UTC/],
    ["bigint", "extract(epoch FROM now())", { timeUnit: "ms" }, "target", /no value of "ts" is a time/],
    ["bigint", "extract(epoch FROM now())), (1e15", { timeUnit: "s" }, "times", /1 infinite or after/],
  ])("notices a %s written as %s and read as %j", async (type, value, source, check, message) => {
    const world = await setUp(...INDEXED(type), `INSERT INTO e VALUES (${value})`);
    expect(await troubles(await world.tidemark(job({ source })))).toMatchObject([
      { check, message: expect.stringMatching(message) },
    ]);
  });

  test("asks for the zone of a zoneless column when the database's is not this host's", async () => {
    const world = await setUp(...INDEXED("timestamp"));
    await world.sql(`ALTER DATABASE ${new URL(world.url).pathname.slice(1)} SET TimeZone = 'Pacific/Chatham'`);
    expect(brief(await troubles(await world.tidemark(job({ source: { timeZone: undefined } }))))).toEqual([
      "error target",
      "warning zone",
    ]);
    expect(await troubles(await world.tidemark(job({ source: { timeZone: "Pacific/Chatham" } })))).toEqual([]);
  });

  test("warns of a skewed clock, and not of unset retention", async () => {
    const world = await setUp();
    const tidemark = await world.tidemark(job({ source: { retention: undefined } }));
    const { now } = Date;
    const spy = vi.spyOn(Date, "now").mockImplementation(() => now() - 3_600_000);
    const found = await troubles(tidemark).finally(() => spy.mockRestore());
    expect(found).toMatchObject([{ check: "clock", message: expect.stringContaining("ahead of") }]);
  });

  test("gives the grants with which a job then runs", async () => {
    const world = await setUp(...INDEXED("timestamptz"), "CREATE TABLE e_1m (ts timestamptz PRIMARY KEY, n bigint)");
    const user = await newUser(world);
    const tidemark = await user.world.tidemark(job({ measures: { n: count() }, levels: { "1h": "e_1h" } }));
    const [, unread] = await troubles(tidemark);
    expect(unread).toMatchObject({ check: "source", message: "permission denied for table e" });
    await follow(world, unread);
    const grants = await troubles(tidemark);
    expect(brief(grants)).toEqual(["error grants", "error grants"]);
    for (const finding of grants) await follow(world, finding);
    expect(await troubles(tidemark)).toEqual([]);
    await succeeds(tidemark.run());

    await world.sql("ALTER TABLE e ENABLE ROW LEVEL SECURITY");
    expect(brief(await troubles(tidemark))).toEqual(["error target", "warning row-security"]);
    const second = await (await newUser(world)).world.tidemark();
    await follow(world, (await troubles(second))[0]);
    expect(await troubles(second)).toEqual([]);
  });

  test("reports each job that cannot run, and goes on", async () => {
    const world = await setUp(...INDEXED("timestamptz"), "CREATE TABLE keyless (ts timestamptz, n bigint, s numeric)");
    await succeeds((await world.tidemark(job())).run());
    const tidemark = await world.tidemark(
      job({ name: "gone", source: { table: "gone" }, target: "a" }),
      job({ name: "keyless", target: "keyless" }),
      job({ name: "nowhere", target: "absent.t" }),
      job({ source: { where: sql`v > 0` } }),
    );
    expect((await troubles(tidemark)).map((each) => `${each.job} ${each.check}: ${each.message}`)).toEqual([
      expect.stringMatching(/^gone source: .*does not exist/),
      expect.stringMatching(/^keyless target: .*has no unique key/),
      'nowhere grants: there is no schema "absent"',
      expect.stringMatching(/^e target: its definition has changed/),
    ]);
  });

  test("exits 0 with warnings, 1 with an error and 2 with a bad definition, and shows no password", async () => {
    const world = await setUp("CREATE TABLE e (ts timestamptz, v bigint)");
    const folder = mkdtempSync(join(tmpdir(), "tidemark-test-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const wrong = Object.assign(new URL(world.url), { username: "nobody", password: "hunter2" });
    const refused = await cli(folder, ["doctor", "--url", wrong.href]);
    expect(refused).toMatchObject({ code: 1, stdout: expect.stringMatching(/error +connection +cannot connect/) });
    expect(refused.stdout + refused.stderr).not.toContain("hunter2");

    mkdirSync(join(folder, "jobs"));
    writeFileSync(join(folder, "jobs/bad.ts"), "export default 7;");
    writeFileSync(
      join(folder, "jobs/e.ts"),
      `import { count, defineRollup } from "tidemark";
      export default defineRollup({ name: "e", source: { table: "e", timeColumn: "ts" }, target: "t", measures: { n: count() } });`,
    );
    const [one, all] = await Promise.all([
      cli(folder, ["doctor", "e", "--url", world.url]),
      cli(folder, ["doctor", "--json", "--url", world.url]),
    ]);
    expect(one).toMatchObject({ code: 0, stdout: expect.stringContaining("0 errors, 1 warning\n") });
    expect(all.code).toBe(2);
    expect(JSON.parse(all.stdout).findings).toContainEqual(expect.objectContaining({ job: "e", check: "index" }));
  });
});
