import { count, createTidemark, defineSync, sql } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect, drain, failure, queue } from "../queue/support.js";
import { startPostgres } from "../servers/postgres.js";
import { startStandby } from "../servers/standby.js";
import { postgres } from "../support/databases.js";
import { adopt, at, expectClean, refusal, rollup, run, World } from "../support/world.js";

async function open(script = "") {
  const db = await postgres.open();
  const admin = await connect(db.url);
  await admin.query(script);
  return { db, admin };
}

async function project(connections, ...jobs) {
  const tidemark = await createTidemark({ connections, jobs });
  onTestFinished(() => tidemark.close());
  return tidemark;
}

const inSchema = (url, schema) => `${url}?options=${encodeURIComponent(`-c search_path=${schema}`)}`;
const events = (name, v = 1) =>
  `CREATE TABLE ${name} (ts timestamptz, v bigint); INSERT INTO ${name} VALUES ('2025-03-10 09:00Z', ${v});`;

describe.skipIf(!postgres.available)("one job name in two schemas", () => {
  const SCHEMAS = `CREATE SCHEMA staging; CREATE SCHEMA prod; ${events("staging.e", 1)} ${events("prod.e", 2)}`;
  const both = (db, job = rollup()) =>
    Promise.all(["staging", "prod"].map((schema) => project({ default: inSchema(db.url, schema) }, job)));

  test("is two jobs, even when they start together", async () => {
    const { db } = await open(SCHEMAS);
    const projects = await both(db);
    await Promise.all(projects.map((tidemark) => run(tidemark, "10:00")));
    await db.sql("INSERT INTO prod.e VALUES ('2025-03-10 10:00Z', 4)");
    for (const tidemark of await both(db)) await run(tidemark, "10:01");
    expect([await db.rows("staging.e_1m"), await db.rows("prod.e_1m")]).toEqual([
      ["09:00 1 1"],
      ["09:00 1 2", "10:00 1 4"],
    ]);
    expect((await projects[1].status()).jobs[0]).toMatchObject({ job: "e", levels: [{ anchor: at("10:00") }] });
  });

  test("leaves progress of format 1 with the tables that have rows", async () => {
    const { db } = await open(SCHEMAS);
    await run((await both(db))[0], "10:00");
    await db.sql(
      `UPDATE tidemark.progress SET document = (document::jsonb - '{tables,formerTables,source,reads}'::text[] || '{"format":1}')::json`,
    );
    for (const tidemark of (await both(db)).toReversed()) await run(tidemark, "10:01");
    expect(await db.rows("prod.e_1m")).toEqual(["09:00 1 2"]);
    expect(await db.rows("tidemark.progress", "job, document ->> 'source'")).toEqual(["e staging.e", "e@prod prod.e"]);
  });

  test("cannot fill one shared target from both sources", async () => {
    const { db } = await open(SCHEMAS);
    const [staging, prod] = await both(db, rollup({ target: "public.e_1m" }));
    await run(staging, "10:00");
    expect(await refusal(prod)).toContain("was filled from staging.e, and this job reads prod.e");
    expect(await db.rows("e_1m")).toEqual(["09:00 1 1"]);
  });

  test("a schema that is renamed keeps its progress once adopted", async () => {
    const { db } = await open(SCHEMAS);
    await run((await both(db))[0], "10:00");
    await db.sql("ALTER SCHEMA staging RENAME TO moved");
    const moved = await project({ default: inSchema(db.url, "moved") }, rollup());
    expect(await refusal(moved)).toContain("has rows");
    await adopt(moved);
    expect(await db.rows("tidemark.progress", "job, document -> 'tables' ->> 'e_1m'")).toEqual(["e moved.e_1m"]);
  });
});

describe.skipIf(!postgres.available)("adoption on PostgreSQL", () => {
  test("saved rows are the owner's alone, whatever the default privileges", async () => {
    const { db } = await open(`${events("e")} ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC, pg_monitor;
      CREATE TABLE e_1m (ts timestamptz PRIMARY KEY, n bigint, s bigint); INSERT INTO e_1m VALUES ('2025-03-10 09:00Z', 7, 7)`);
    const [{ savedIn }] = (await adopt(await db.tidemark(rollup()))).adoptions;
    const mayRead = (table) => db.query(`SELECT has_table_privilege('pg_monitor', '${table}', 'SELECT')`);
    expect([await mayRead("e_1m"), await mayRead(savedIn)]).toEqual([["t"], ["f"]]);
  });

  test("rows are saved across databases, over more history than one chunk", async () => {
    const rows = "generate_series(timestamptz '2024-01-01Z', '2025-03-10Z', '1h') ts";
    const [source, target] = [
      await open(`CREATE TABLE e AS SELECT ts, 1::bigint AS v FROM ${rows}; CREATE INDEX ON e (ts)`),
      await open(`CREATE TABLE e_1m (ts timestamptz PRIMARY KEY, n bigint, s numeric);
        INSERT INTO e_1m SELECT ts, 1, CASE WHEN ts = date_trunc('day', ts, 'UTC') THEN 5 ELSE 1 END FROM ${rows}`),
    ];
    const job = rollup({ source: { connection: "from" }, target: { table: "e_1m", connection: "default" } });
    const tidemark = await project({ from: source.db.url, default: target.db.url }, job);
    expect((await tidemark.plan()).jobs[0].adoptions).toMatchObject([{ rows: 435 }]);
    const [{ savedIn }] = (await adopt(tidemark)).adoptions;
    expect(await target.db.rows(savedIn, "count(*), min(s)")).toEqual(["435 5"]);
  });

  test("a renamed job that is tracked by xid keeps its cursor", async () => {
    const { db } = await open(events("e"));
    const tracked = (name) => db.tidemark(rollup({ name, track: { by: "xid" } }));
    const old = await tracked("old");
    await old.apply({ now: at("10:00") });
    await run(old, "10:00");
    await db.sql("INSERT INTO e VALUES ('2025-03-10 09:00Z', 2)");
    const renamed = await tracked("new");
    expect((await adopt(renamed)).changes).toEqual([]);
    await run(renamed, "10:01");
    expect([await db.rows("e_1m"), await db.rows("tidemark.cursors", "job")]).toEqual([["09:00 2 3"], ["new"]]);
    await expectClean(renamed, { from: at("08:00"), now: at("11:00") });
  });

  test("a partition of another job's target is never taken", async () => {
    const { db } = await open(`${events("e")}
      CREATE TABLE e_1m (ts timestamptz PRIMARY KEY, n bigint, s numeric) PARTITION BY RANGE (ts);
      CREATE TABLE part PARTITION OF e_1m DEFAULT`);
    await run(await db.tidemark(rollup()), "10:00");
    const other = await db.tidemark(rollup({ name: "other", target: "part" }));
    expect((await other.apply({ adopt: true })).errors[0].error).toContain("shares rows with public.e_1m");
  });
});

describe.skipIf(!postgres.available)("a target that is its own source", () => {
  const ORDERS = "CREATE TABLE e (id int PRIMARY KEY); INSERT INTO e SELECT generate_series(1, 100);";
  const copy = (source, target = "e") =>
    defineSync({
      name: "copy",
      source: { table: "e", where: sql`id <= 10`, ...source },
      target: { table: target, connection: "default" },
      grain: "all",
      keyColumns: ["id"],
    });
  const expectRefused = async (tidemark, db) => {
    expect((await tidemark.apply({ adopt: true })).errors?.[0].error).toContain("is the source itself");
    expect(await refusal(tidemark)).toContain("is the source itself");
    expect(await db.rows("e", "count(*)")).toEqual(["100"]);
  };

  test("is refused through a standby, which can still feed another table", async () => {
    const primary = await startPostgres();
    onTestFinished(() => primary.stop());
    await (await connect(primary.url)).query(ORDERS);
    const connections = { default: primary.url, standby: await startStandby(primary) };
    const db = await World.open("postgres", { url: primary.url });
    await expectRefused(await project(connections, copy({ connection: "standby" })), db);
    await run(await project(connections, copy({ connection: "standby" }, "few")), "10:00");
    expect(await db.rows("few", "count(*)")).toEqual(["10"]);
  });

  test("is refused through a view on a second connection", async () => {
    const { db } = await open(`${ORDERS} CREATE VIEW shown AS TABLE e`);
    const connections = { default: db.url, again: inSchema(db.url, "public") };
    await expectRefused(await project(connections, copy({ connection: "again", table: "shown" })), db);
  });

  test("is refused through a foreign table that leads back to it", async () => {
    const { db, admin } = await open(ORDERS);
    const { hostname, port, pathname, username, password } = new URL(db.url);
    await admin.query(`CREATE EXTENSION postgres_fdw; CREATE VIEW shown AS TABLE e;
      CREATE SERVER back FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '${hostname}', port '${port}', dbname '${pathname.slice(1)}');
      CREATE USER MAPPING FOR PUBLIC SERVER back OPTIONS (user '${username}', password '${password}');
      CREATE FOREIGN TABLE far (id int) SERVER back OPTIONS (table_name 'shown'); CREATE TABLE few (id int PRIMARY KEY)`);
    await expectRefused(await db.tidemark(copy({ table: "far" })), db);
    await run(await db.tidemark(copy({ table: "far" }, "few")), "10:00");
  });

  test("is refused as a parent or a partition", async () => {
    const { db } = await open(`CREATE TABLE e (id int PRIMARY KEY) PARTITION BY RANGE (id);
      CREATE TABLE part PARTITION OF e DEFAULT; INSERT INTO e SELECT generate_series(1, 100)`);
    await expectRefused(await db.tidemark(copy({ table: "part" })), db);
    await expectRefused(await db.tidemark(copy({}, "part")), db);
  });
});

describe.skipIf(!postgres.available)("a queue", () => {
  const QUEUE = "CREATE TABLE q (ts timestamptz, v bigint PRIMARY KEY); INSERT INTO q VALUES ('2025-03-10 09:00Z', 1);";

  test("is not drained before an apply", async () => {
    const { db } = await open(QUEUE);
    expect(await refusal(await db.tidemark(queue()))).toMatch(/delete the rows of q .*"tidemark apply q"/);
    expect([await db.tables(), await db.rows("q", "v")]).toEqual([["q"], ["1"]]);
  });

  test.each([
    ["foreign key", "CREATE TABLE child (v bigint REFERENCES q ON DELETE CASCADE)"],
    ["foreign key", "CREATE TABLE child (v bigint REFERENCES q ON DELETE SET NULL)"],
    [
      "trigger",
      `CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
      CREATE TRIGGER t AFTER INSERT OR DELETE ON q EXECUTE FUNCTION f()`,
    ],
    ["rule", "CREATE TABLE other (); CREATE RULE r AS ON DELETE TO q DO ALSO DELETE FROM other"],
    ["inherits", "CREATE TABLE child () INHERITS (q)"],
    [
      "also those of",
      "CREATE TABLE whole (LIKE q) PARTITION BY RANGE (ts); ALTER TABLE whole ATTACH PARTITION q DEFAULT",
    ],
  ])("is refused for a side effect, also under a running process: %s %#", async (cause, ddl) => {
    const { db, admin } = await open(QUEUE);
    const running = await db.tidemark(queue());
    await drain(running);
    await admin.query(`INSERT INTO q VALUES ('2025-03-10 09:00Z', 2); ${ddl}`);
    expect(await failure(running)).toContain(cause);
    expect((await (await db.tidemark(queue())).apply({ adopt: true })).errors[0].error).toContain(cause);
    expect(await db.rows("q", "v")).toEqual(["2"]);
  });

  test.each([
    ["as its source", { table: "q" }],
    ["through a view", { table: "shown" }],
    ["in a join", { table: "e", join: sql`LEFT JOIN ${sql.id("q")} lookup ON lookup.v = e.v` }],
  ])("and a job that reads it %s are kept apart, in either order and in one project", async (_, source) => {
    const script = `${QUEUE} ${events("e")} CREATE VIEW shown AS TABLE q`;
    const reader = rollup({ source, measures: { n: count() } });
    const [first, second] = [(await open(script)).db, (await open(script)).db];
    const together = await first.tidemark(queue(), reader);
    expect((await together.apply({ jobs: ["q"] })).errors[0].error).toContain('the job "e" reads the queue');
    await run(await first.tidemark(reader), "10:00");
    expect(await failure(await first.tidemark(queue()))).toContain('the job "e" reads the queue');
    await drain(await second.tidemark(queue()));
    expect(await refusal(await second.tidemark(reader))).toContain('the queue job "q" deletes');
  });

  test("cannot be read from another database's job, nor be another job's target", async () => {
    const [{ db }, other] = [await open(`${QUEUE} ${events("e")}`), await open()];
    await drain(await db.tidemark(queue()));
    const job = rollup({
      source: { table: "q", connection: "from" },
      target: { table: "e_1m", connection: "default" },
    });
    expect(await refusal(await project({ from: db.url, default: other.db.url }, job))).toContain("the queue job");
    await run(await db.tidemark(rollup()), "10:00");
    const onTarget = queue({ name: "b", source: { table: "e_1m" }, rollup: { target: "b", measures: { n: count() } } });
    expect(await failure(await db.tidemark(onTarget))).toContain('the queue "e_1m" belongs to the job "e"');
  });

  test("adopts a rollup that has rows only when told, and keeps its dead letters when it is renamed", async () => {
    const { db } = await open(`${QUEUE} INSERT INTO q VALUES (NULL, 2);
      CREATE TABLE q_1m (ts timestamptz PRIMARY KEY, n bigint, s numeric); INSERT INTO q_1m VALUES ('2025-03-10 09:00Z', 5, 5)`);
    const old = await db.tidemark(queue());
    expect(await failure(old)).toContain('"q_1m" has rows');
    expect(await db.rows((await adopt(old)).adoptions[0].savedIn)).toEqual(["09:00 5 5"]);
    await drain(old);
    const renamed = await db.tidemark(queue({ name: "new" }));
    expect(await failure(renamed)).toContain('belongs to the job "q"');
    await adopt(renamed);
    await drain(renamed);
    expect((await renamed.status()).jobs[0].queue).toMatchObject({ counted: 1, deadLetters: 1 });
    expect([await db.rows("q_1m"), await refusal(old)]).toEqual([["09:00 6 6"], expect.stringContaining('"new"')]);
  });
});
