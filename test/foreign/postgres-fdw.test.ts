import { readFileSync } from "node:fs";
import { avg, count, countDistinct, sql } from "tidemark";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { compileJob } from "../../src/define/compile.js";
import { createPostgresDatabase } from "../../src/engines/postgres/database.js";
import { PoolDriver } from "../../src/engines/postgres/session/pool.js";
import { probe } from "../../src/engines/probe.js";
import { brief, job, troubles } from "../doctor/harness.js";
import { createDatabase, startPostgres } from "../servers/postgres.js";
import { blocksOf, exampleJob } from "../cli/pages.js";
import { COLUMNS, leaders, plainLeaders, SALES, storedLeaders } from "../stages/jobs.js";
import { postgres } from "../support/databases.js";
import { at, expectClean, run, statusOf, succeeds, World } from "../support/world.js";

let server;

/** An empty database on the second server, and one on the first that can reach it. */
async function link(options = "") {
  const remote = await World.open("postgres", { url: await createDatabase(server.url) });
  const local = await postgres.open();
  await local.sql("CREATE EXTENSION postgres_fdw");
  await local.sql(
    `CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host '127.0.0.1', port '${server.port}', dbname '${new URL(remote.url).pathname.slice(1)}' ${options})`,
  );
  await local.sql("CREATE USER MAPPING FOR CURRENT_USER SERVER far OPTIONS (user 'postgres')");
  const start = readFileSync(server.logFile, "utf8").length;
  return {
    remote,
    local,
    share: () => local.sql("IMPORT FOREIGN SCHEMA public FROM SERVER far INTO public"),
    /** What the second server has logged of the statements that came through the wrapper. */
    received: () =>
      readFileSync(server.logFile, "utf8")
        .slice(start)
        .split(/^(?=\S)/m)
        .filter((entry) => entry.startsWith("postgres_fdw LOG")),
  };
}

/** Between two constants, or with no rows at all. */
const BOUNDED = /\((ts|arrived) >= ['(\d-].*\(\1 < ['(\d-]|AND \(false\)|WHERE \(false\)/;

function expectBounded(received) {
  const reads = received.filter((entry) => /\bFROM public\./.test(entry));
  expect(reads.length).toBeGreaterThan(1);
  expect(reads.filter((entry) => !BOUNDED.test(entry))).toEqual([]);
}

describe.skipIf(!postgres.available)("a source behind postgres_fdw", () => {
  beforeAll(async () => {
    server = await startPostgres({ settings: { log_statement: "all", log_line_prefix: "%a " } });
  });
  afterAll(() => server.stop());

  test.for([
    ["a foreign table", "e", ""],
    ["a view of one, with remote estimates", "seen", ", use_remote_estimate 'true'"],
  ])("gets bounds on every query of every command: %s", async ([, table, options]) => {
    const { remote, local, share, received } = await link(options);
    await remote.table("e", { ts: "time", k: "text", v: "bigint", arrived: "time" });
    await remote.insert(
      "e",
      ["1970-01-01 00:00", "a", 1, "09:00"],
      ["10:00:10", null, 2, "10:00:10"],
      ["10:00:20", "a", 4, "10:00:20"],
    );
    await share();
    await local.sql("CREATE VIEW seen AS SELECT ts, lower(k) AS k, v, arrived FROM e");
    const tidemark = await local.tidemark(
      job({
        source: { table, retention: undefined, where: sql`v > 0` },
        dimensions: ["k"],
        measures: { n: count(), mean: avg("v"), kinds: countDistinct("v") },
        levels: { "1h": "e_1h" },
        track: { by: "arrival", column: "arrived" },
      }),
    );
    await tidemark.plan({ now: at("10:01") });
    await tidemark.apply({ now: at("10:01") });
    await run(tidemark, "10:01");
    await remote.insert("e", ["03-01 08:00", "b", 8, "10:01:30"], ["10:01:10", "a", 16, "10:01:10"]);
    for (const kind of ["tick", "hourly", "daily"]) await run(tidemark, "10:10", kind);
    await succeeds(tidemark.rerun("e", { from: at("10:00"), to: at("10:02") }));
    await expectClean(tidemark, { show: 5 });
    await tidemark.status();
    expect(await troubles(tidemark)).toEqual([]);

    for (const [target, unit] of [
      ["e_1m", "minute"],
      ["e_1h", "hour"],
    ]) {
      expect(await local.rows(target, "ts, k, n, mean, kinds")).toEqual(
        await remote.query(
          `SELECT ${remote.trunc(unit)}, k, count(*) AS n, avg(v), count(DISTINCT v) FROM e GROUP BY 1, 2`,
        ),
      );
    }
    expectBounded(received());
  });

  test("is set up and rolled up as docs/foreign-sources.md shows", async () => {
    const remote = await World.open("postgres", { url: await createDatabase(server.url) });
    await remote.table("payments", { paid_at: "time", currency: "text", amount: "numeric" });
    await remote.insert("payments", ["10:00:10", "EUR", 1.5], ["10:00:20", "EUR", 2]);
    const local = await postgres.open();
    const here = `host '127.0.0.1', port '${server.port}', dbname '${new URL(remote.url).pathname.slice(1)}'`;
    const setUp = blocksOf("docs/foreign-sources.md", "sql")[0].replace(/host .* dbname '\w+'/, here);
    expect(setUp).toContain(here);
    for (const statement of setUp.replace("reader", "postgres").split(";").slice(0, -1)) await local.sql(statement);
    await run(await local.tidemark(await exampleJob("docs/foreign-sources.md")), "10:01");
    expect(await local.rows("payments_1m", "*")).toEqual(["10:00 EUR 2 3.5"]);
  });

  test("gets bounds from a staged query too", async () => {
    const { remote, local, share, received } = await link(", use_remote_estimate 'true'");
    await remote.table("e", COLUMNS);
    await remote.insert("e", ...SALES);
    await share();
    const tidemark = await local.tidemark(leaders({ source: { retention: "forever" } }));
    await run(tidemark, "10:10");
    expect(await troubles(tidemark)).toEqual([]);
    expect(await storedLeaders(local)).toEqual(await plainLeaders(remote));
    expectBounded(received());
  });

  test.for([
    ["timestamptz", "timestamptz '2025-01-01Z' + n * interval '61.0007 s'", "extract(epoch FROM ts) * 1000"],
    ["date", "date '2025-01-01' + n / 700", "extract(epoch FROM ts) * 1000"],
    ["bigint", "1735689600 + n * 61", "ts * 1000", "s"],
  ])("is probed in a few small steps where min() stays here: %s", async ([type, value, position, timeUnit]) => {
    const { remote, local, share, received } = await link(", fetch_size '500'");
    // Out of order, so that the first rows to come are not the earliest.
    await remote.sql(
      `CREATE TABLE e AS SELECT (${value})::${type} AS ts, 1 AS v FROM generate_series(1, 60000) n ORDER BY md5(n::text)`,
    );
    await remote.sql("CREATE INDEX ON e (ts)");
    await share();
    // The wrapper cannot send this filter, and so cannot send an aggregate of the rows that pass it.
    await local.sql("CREATE VIEW kept AS SELECT * FROM e WHERE v > random() - 1");
    const engine = createPostgresDatabase(new PoolDriver(local.url));
    const writer = await engine.target.bind(compileJob(job({ source: { table: "kept", timeUnit }, grain: "1d" })));
    for (const [from, to] of [
      ["1000-01-01", "2030-01-01"],
      ["2025-01-09", "2025-01-20"],
      ["2020-01-01", "2025-01-01"],
      ["2026-01-01", "2027-01-01"],
    ]) {
      const span = { from: Date.parse(from), to: Date.parse(to) };
      const [truth] = await remote.sql(
        `SELECT floor(min(at)) AS first, floor(max(at)) AS last FROM (SELECT ${position} AS at FROM e) times
        WHERE at >= ${span.from} AND at < ${span.to}`,
      );
      for (const end of ["first", "last"] as const) {
        const before = received().length;
        expect(await probe(writer.read, "source", end, span)).toBe(
          truth[end] === null ? undefined : Number(truth[end]),
        );
        // The whole table would take 120.
        expect(
          received()
            .slice(before)
            .filter((entry) => entry.includes("FETCH")).length,
        ).toBeLessThan(25);
      }
    }
    await engine.close();
    expectBounded(received());
  });

  test("is probed by one query where min() is pushed down", async () => {
    const { remote, local, share, received } = await link();
    await remote.sql("CREATE TABLE e AS SELECT to_timestamp(n) AS ts, 1 AS v FROM generate_series(1, 5000) n");
    await share();
    const engine = createPostgresDatabase(new PoolDriver(local.url));
    const writer = await engine.target.bind(compileJob(job()));
    expect(await probe(writer.read, "source", "last", { from: 0, to: 1e12 })).toBe(5_000_000);
    await engine.close();
    expect(received().filter((entry) => entry.includes("FETCH"))).toHaveLength(1);
  });

  test("may be one partition of a local table", async () => {
    const { remote, local, received } = await link();
    await remote.table("archive");
    await remote.insert("archive", "03-01 10:00=1", "03-01 10:00:30=2");
    await local.sql("CREATE TABLE e (ts timestamptz, v bigint) PARTITION BY RANGE (ts)");
    await local.sql(
      "CREATE FOREIGN TABLE archive PARTITION OF e FOR VALUES FROM (MINVALUE) TO ('2025-03-05Z') SERVER far",
    );
    await local.sql("CREATE TABLE recent PARTITION OF e DEFAULT");
    await local.sql("INSERT INTO e VALUES ('2025-03-10 10:00Z', 4), ('2025-03-11 10:00Z', 8)");
    const tidemark = await local.tidemark(job());
    await run(tidemark, "10:01");
    expect((await statusOf(tidemark)).uncounted).toBe(1);
    expect(await local.rows("e_1m")).toEqual(["03-01 10:00 2 3", "10:00 1 4"]);
    expectBounded(received());
  });

  test("draws a warning from the doctor when the bounds stay here, and is still counted right", async () => {
    const { remote, local, share, received } = await link();
    await remote.table("e", { ts: "time", v: "bigint" });
    await remote.insert("e", "10:00:10=1", "10:00:20=2");
    await share();
    await local.sql("CREATE VIEW parsed AS SELECT ts::text::timestamptz AS ts, v FROM e");
    const query = ({ bucket, inSpan }) =>
      sql`SELECT ${bucket("ts")} AS ts, count(*) AS n FROM e WHERE ${inSpan(sql`ts + interval '0 days'`)} GROUP BY 1`;
    const tidemark = await local.tidemark(
      job({ source: { table: "parsed" } }),
      job({ name: "queried", target: "queried", query }),
      job({ name: "mirror", target: "mirror", grain: "all" }),
    );
    const found = await troubles(tidemark);
    expect(brief(found)).toEqual(["warning pushdown", "warning pushdown", "warning pushdown"]);
    expect(found[0].message).toMatch(/bounds on "ts" do not reach the server of public\.e/);
    expect(found[2].message).toMatch(/mirror has the grain "all"/);
    expect(received().filter((entry) => entry.includes("DECLARE") && !BOUNDED.test(entry))).toEqual([]);
    await run(tidemark, "10:01");
    expect(await local.rows("e_1m")).toEqual(["10:00 2 3"]);
  });

  test("fails the pass while its server is down, keeps the target, and then catches up", async () => {
    const { remote, local, share } = await link();
    await remote.table("e");
    await remote.insert("e", "10:00:10=1");
    await share();
    const tidemark = await local.tidemark(job({ source: { retention: undefined } }));
    await run(tidemark, "10:01");
    await remote.insert("e", "10:01:10=2");
    await server.pause();
    const { passes } = await tidemark.run({ kind: "tick", now: at("10:02") }).finally(() => server.resume());
    expect(passes).toMatchObject([{ outcome: "failure", error: expect.stringContaining('server "far"') }]);
    expect(await local.rows("e_1m")).toEqual(["10:00 1 1"]);
    await run(tidemark, "10:20", "tick");
    expect(await local.rows("e_1m")).toEqual(["10:00 1 1", "10:01 1 2"]);
  });
});
