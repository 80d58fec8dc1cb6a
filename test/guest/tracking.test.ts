import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { sql } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { pgbouncerInstalled, startPgbouncer } from "../servers/pgbouncer.js";
import { createDatabase, postgresBin } from "../servers/postgres.js";
import { postgres } from "../support/databases.js";
import { newestPostgres } from "../support/extra-servers.js";
import { session, untilWaiting } from "../support/locks.js";
import { at, rollup, run, succeeds, World } from "../support/world.js";
import { start, tick, tracked } from "../xid/support.js";

const newest = newestPostgres();
const nameOf = (db) => new URL(db.url).pathname.slice(1);
const byMinute = (db) =>
  db.query("SELECT date_trunc('minute', ts), count(*), sum(v) FROM e WHERE isfinite(ts) GROUP BY 1");
const finding = async (tidemark) => (await tidemark.doctor()).findings.find(({ check }) => check === "tracking");
const invalidIndexes = (db) => db.query("SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid");

const PARTITIONED = `CREATE TABLE e (ts timestamptz, v bigint) PARTITION BY RANGE (ts);
  CREATE TABLE e_old PARTITION OF e FOR VALUES FROM (MINVALUE) TO ('2025-03-01');
  CREATE TABLE e_mid PARTITION OF e FOR VALUES FROM ('2025-03-01') TO ('2026-01-01') PARTITION BY HASH (v);
  CREATE TABLE e_leaf PARTITION OF e_mid FOR VALUES WITH (MODULUS 1, REMAINDER 0);
  CREATE TABLE e_new PARTITION OF e FOR VALUES FROM ('2026-01-01') TO ('2027-01-01');`;

/** Gives `e` the function and the triggers that format 1 made, in place of this release's. */
function trackAsFormat1(db) {
  const dump = readFileSync(new URL("../formats/format-1.sql", import.meta.url), "utf8");
  const [logFunction] = /^CREATE FUNCTION tidemark\.log_touched.*?END \$\w*\$;/ms.exec(dump);
  return session(db, "DROP FUNCTION tidemark_log_touched CASCADE", logFunction, ...dump.match(/^CREATE TRIGGER .*/gm));
}

async function open(job = tracked()) {
  const db = await postgres.open();
  await db.table("e");
  await db.insert("e", "10:00=1", "10:01=2");
  return { db, tidemark: await start(db, job) };
}

describe.skipIf(!postgres.available)("apply by xid", () => {
  test("keeps only one partition locked at a time, and leaves one valid index over them all", async () => {
    const db = await postgres.open();
    // At the end of each statement but the one that adds the column, it notes which tables cannot be written.
    await session(
      db,
      PARTITIONED,
      `CREATE TABLE locked (tables bigint);
      CREATE FUNCTION note_locks() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO locked SELECT count(DISTINCT relation) FROM pg_locks
        WHERE pid = pg_backend_pid() AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'AccessExclusiveLock')
          AND relation::regclass::text IN ('e', 'e_old', 'e_mid', 'e_leaf', 'e_new') AND current_query() !~ 'ADD COLUMN';
      END $$;
      CREATE EVENT TRIGGER note_locks ON ddl_command_end EXECUTE FUNCTION note_locks()`,
    );
    const tidemark = await start(db);
    expect(await db.rows("locked", "max(tables)")).toEqual(["1"]);
    expect([await invalidIndexes(db), await finding(tidemark)]).toMatchObject([[], { severity: "ok" }]);
    expect(await db.query("SELECT count(*) FROM pg_indexes WHERE indexdef ~ 'tidemark_xid'")).toEqual(["5"]);
    expect((await tidemark.plan()).jobs[0].ddl).toEqual([]);
  });

  test("takes in a partition that is created while it runs, and passes over one that is dropped", async () => {
    const db = await postgres.open();
    await session(db, PARTITIONED, "ALTER TABLE e ADD tidemark_xid xid8");
    const holder = await session(db, "BEGIN", "LOCK e_leaf IN ROW EXCLUSIVE MODE");
    const starting = start(db);
    await untilWaiting(db, "relation = 'e_leaf'::regclass");
    await session(
      db,
      "DROP TABLE e_old",
      "CREATE TABLE e_late PARTITION OF e FOR VALUES FROM (MINVALUE) TO ('2025-01-01')",
    );
    await holder.query("COMMIT");
    const tidemark = await starting;
    await db.sql("INSERT INTO e_late VALUES ('2024-01-01', 2)");
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(["2024-01-01 00:00 1 2"]);
    expect([await invalidIndexes(db), await finding(tidemark)]).toMatchObject([[], { severity: "ok" }]);
  });

  test("gives up an index build that the application's DDL waits for, and builds it again", async () => {
    const db = await postgres.open();
    await db.table("e");
    const reader = await session(db, "BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1");
    const starting = start(db);
    await untilWaiting(db, "locktype = 'virtualxid'");
    await session(db, "ALTER TABLE e ADD note text");
    await reader.query("COMMIT");
    const tidemark = await starting;
    expect([await invalidIndexes(db), await finding(tidemark)]).toMatchObject([[], { severity: "ok" }]);
  });

  // TimescaleDB itself is not installed: this is the view that it documents.
  test("refuses a TimescaleDB hypertable by name, before it changes anything", async () => {
    const db = await postgres.open();
    for (const table of ["e", "plain"]) await db.table(table);
    await session(
      db,
      `CREATE SCHEMA timescaledb_information; CREATE VIEW timescaledb_information.hypertables AS
      SELECT 'public'::name AS hypertable_schema, 'e'::name AS hypertable_name`,
    );
    expect((await (await db.tidemark(tracked())).apply()).errors).toMatchObject([
      { errorCode: "BAD_JOB", error: expect.stringMatching(/TimescaleDB hypertable.*arrival/) },
    ]);
    expect(await db.tables()).toEqual(["e", "plain"]);
    await start(db, tracked({ source: { table: "plain" } }));
  });
});

describe.skipIf(!postgres.available)("a tracked source", () => {
  const WIDE = `INSERT INTO e SELECT '2025-03-10 10:00Z'::timestamptz + n * INTERVAL '10ms', 1, repeat('x', 500)
    FROM generate_series(1, 20000) n`;

  test.each(["database", "role"])("takes a big UPDATE and DELETE under its %s's temp_file_limit", async (scope) => {
    const db = await postgres.open();
    const role = `app_${nameOf(db)}`;
    await session(
      db,
      `CREATE TABLE e (ts timestamptz, v bigint, note text); CREATE INDEX ON e (ts); ${WIDE}`,
      `CREATE ROLE ${role} LOGIN PASSWORD 'secret'; GRANT ALL ON e TO ${role}`,
      `ALTER ${scope === "role" ? `ROLE ${role} IN` : ""} DATABASE ${nameOf(db)} SET temp_file_limit = '1MB'`,
    );
    expect((await (await db.tidemark(tracked())).plan()).jobs[0].notes.join()).toMatch(
      /temp_file_limit.*whole history/,
    );
    const tidemark = await start(db);
    const url = db.url.replace("postgres@", `${role}:secret@`);
    await session({ url }, "UPDATE e SET v = 2", "DELETE FROM e WHERE extract(second FROM ts) > 5");
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(await byMinute(db));
  });

  test("is mended by apply when a temp_file_limit comes or goes, with no rebuild", async () => {
    const { db, tidemark } = await open();
    const keepsRows = () => db.query("SELECT count(tgoldtable) FROM pg_trigger");
    await db.sql(`ALTER DATABASE ${nameOf(db)} SET temp_file_limit = '1MB'`);
    expect(await finding(tidemark)).toMatchObject({ severity: "warning", message: expect.stringContaining("fail") });
    expect([(await tidemark.apply()).jobs[0].changes, await keepsRows()]).toEqual([[], ["0"]]);
    await db.sql(`ALTER DATABASE ${nameOf(db)} RESET temp_file_limit`);
    // A session that was opened under the limit keeps it.
    const later = await db.tidemark(tracked());
    expect([(await later.apply()).jobs[0].changes, await keepsRows()]).toEqual([[], ["2"]]);
  });

  test.each([
    ["its time column is dropped", "ALTER TABLE e DROP ts"],
    ["its time column becomes text", "ALTER TABLE e ALTER ts TYPE text"],
    ["its time column becomes a huge integer", "ALTER TABLE e ALTER ts TYPE bigint USING 9223372036854775807"],
    ["its times are infinite or NULL", "UPDATE e SET ts = CASE v WHEN 1 THEN 'infinity'::timestamptz END"],
    ["it is renamed and moved", "CREATE SCHEMA s; ALTER TABLE e SET SCHEMA s; SET search_path = s"],
    ["the state schema is dropped", "DROP SCHEMA tidemark CASCADE"],
    ["the log is dropped", "DROP TABLE tidemark.touched"],
    [
      "the writer's search path shadows what the trigger uses",
      `CREATE TEMP TABLE old_rows (); CREATE TEMP TABLE pg_attribute (); SET search_path = public, pg_catalog;
      CREATE FUNCTION pg_current_xact_id() RETURNS xid8 LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END'`,
    ],
  ])("can be written when %s", async (_, change) => {
    const { db } = await open();
    // The first writes leave plans in the session that the change must not break.
    const app = await session(db, "UPDATE e SET v = v", "DELETE FROM e WHERE v < 0", change);
    const writes = ["INSERT INTO e (v) VALUES (4)", "UPDATE e SET v = v + 1", "DELETE FROM e", "TRUNCATE e"];
    const counts = [];
    for (const write of writes) counts.push((await app.query(write)).rowCount);
    expect(counts).toEqual([1, 3, 3, null]);
  });

  test("can be written when the triggers' owner has lost its rights, and its jobs stop until apply", async () => {
    const { db } = await open();
    const jobs = [tracked(), tracked({ name: "second", target: "second" })];
    const tidemark = await start(db, ...jobs);
    const role = `gone_${nameOf(db)}`;
    await session(
      db,
      `CREATE ROLE ${role}; ALTER FUNCTION tidemark_log_touched OWNER TO ${role}`,
      "UPDATE e SET v = 4",
    );
    expect((await tidemark.run({ jobs: ["e"], kind: "tick" })).passes).toMatchObject([
      { errorCode: "BAD_JOB", error: expect.stringContaining("tidemark apply e") },
    ]);
    for (const job of ["e", "second"]) await tidemark.apply({ jobs: [job] });
    await succeeds(tidemark.run());
    for (const table of ["e_1m", "second"]) expect(await db.rows(table)).toEqual(["10:00 1 4", "10:01 1 4"]);
  });

  test.each([
    ["this release", false],
    ["format 1, once apply has mended it", true],
  ])("restores from a dump of its schema alone, and can be written there: %s", async (_, isFormat1) => {
    const { db, tidemark } = await open();
    if (isFormat1) {
      await (await trackAsFormat1(db)).query("UPDATE e SET v = 4 WHERE v = 1");
      await tick(await db.tidemark(tracked()));
      expect(await db.rows("e_1m")).toEqual(await byMinute(db));
      expect(await finding(tidemark)).toMatchObject({ severity: "warning" });
      await db.sql("UPDATE e SET v = 8 WHERE v = 2");
      expect((await tidemark.apply()).jobs[0].changes).toEqual([]);
      await tick(tidemark);
      expect(await db.rows("e_1m")).toEqual(["10:00 1 4", "10:01 1 8"]);
      expect(await db.query("SELECT to_regproc('tidemark.log_touched')")).toEqual(["NULL"]);
    }
    const dump = execFileSync(postgresBin("pg_dump"), ["-s", "-n", "public", db.url]);
    const copy = await World.open("postgres", { url: await createDatabase(db.url) });
    await copy.sql("DROP SCHEMA public");
    execFileSync(postgresBin("psql"), ["-q", "-v", "ON_ERROR_STOP=1", copy.url], { input: dump });
    await session(
      copy,
      "TRUNCATE e",
      "INSERT INTO e VALUES (now(), 1), (now(), 2)",
      "UPDATE e SET v = v * 2",
      "DELETE FROM e WHERE v = 2",
    );
    expect(await copy.rows("e", "v")).toEqual(["4"]);
  });
});

describe.skipIf(!newest.available)("on the newest PostgreSQL", () => {
  test.each(["VIRTUAL", "STORED"])("a %s generated time column is tracked to the minute", async (kind) => {
    const db = await newest.open();
    await db.sql(`CREATE TABLE e (at float8, v bigint, ts timestamptz GENERATED ALWAYS AS (to_timestamp(at)) ${kind})`);
    const ten = Date.parse(at("10:00")) / 1000;
    await db.sql(`INSERT INTO e VALUES (${ten}, 1), (${ten}, 2), (${ten + 60}, 4)`);
    const tidemark = await start(db);
    if (kind === "VIRTUAL") {
      await trackAsFormat1(db);
      await expect(db.sql("UPDATE e SET v = v")).rejects.toThrow(/virtual generated/);
      await tidemark.apply();
    }
    await session(db, "UPDATE e SET at = at + 120 WHERE v = 2", "DELETE FROM e WHERE v = 4");
    expect(await db.rows("tidemark.touched", "count(*), count(minutes) AS exact")).toEqual(["2 2"]);
    await tick(tidemark);
    expect(await db.rows("e_1m")).toEqual(["10:00 1 1", "10:02 1 2"]);
  });
});

/** Holds a statement that waits for `holder` until it has run for longer than the database allows. */
async function outlast(db, holder) {
  await untilWaiting(db, "waitstart < clock_timestamp() - INTERVAL '1.5s'");
  await holder.end();
}

for (const [database, setting] of [
  [postgres, "statement_timeout"],
  [postgres, "lock_timeout"],
  [newest, "transaction_timeout"],
] as const) {
  test.skipIf(!database.available)(`apply by xid and a backfill finish under the database's ${setting}`, async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "03-01 10:00=1", "10:00=2");
    await db.sql(`CREATE FUNCTION slow(bigint) RETURNS boolean LANGUAGE sql SET lock_timeout = 0
      AS 'SELECT pg_advisory_xact_lock_shared(1); SELECT true'`);
    const reader = await session(db, "BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1");
    const brake = await session(db, "SELECT pg_advisory_lock(1)");
    await db.sql(`ALTER DATABASE ${nameOf(db)} SET ${setting} = '1s'`);
    const tidemark = await db.tidemark(tracked({ source: { where: sql`slow(v)` } }));
    const [applied] = await Promise.all([tidemark.apply(), outlast(db, reader)]);
    expect([applied.errors, await invalidIndexes(db)]).toEqual([undefined, []]);
    await Promise.all([succeeds(tidemark.run()), outlast(db, brake)]);
    expect(await db.rows("e_1m")).toEqual(await byMinute(db));
    expect((await tidemark.sql(`SHOW ${setting}`)).rows).toEqual([{ [setting]: "1s" }]);
  });
}

test.skipIf(!postgres.available || !pgbouncerInstalled)(
  "behind PgBouncer, apply lifts no timeout of a shared session, and says what to do",
  async () => {
    const db = await postgres.open();
    await db.table("e");
    const reader = await session(db, "BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1");
    await db.sql(`ALTER DATABASE ${nameOf(db)} SET statement_timeout = '1s'`);
    const pooler = await startPgbouncer(db.url, []);
    onTestFinished(() => pooler.stop());
    const pooled = await World.open("postgres", { url: pooler.url });
    expect((await (await pooled.tidemark(tracked())).apply()).errors).toMatchObject([
      { error: expect.stringMatching(/could not index.*straight to the server/) },
    ]);
    expect([await pooled.query("SHOW statement_timeout"), await invalidIndexes(db)]).toEqual([["1s"], []]);
    await reader.end();
  },
);

test.skipIf(!postgres.available).each([
  ["temp_file_limit", "53400"],
  ["a full disk", "53100"],
])("a backfill that meets %s goes on in smaller chunks", async (_, state) => {
  const db = await postgres.open();
  await db.table("e");
  // A statement that reads over 200 rows fails as the server would.
  await session(
    db,
    `INSERT INTO e SELECT '${at("10:00")}'::timestamptz - n * INTERVAL '1m', 1 FROM generate_series(1, 1000) n;
    CREATE SEQUENCE failures;
    CREATE FUNCTION fits() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
      IF set_config('test.rows', (coalesce(nullif(current_setting('test.rows', true), ''), '0')::int + 1)::text, true)::int > 200
        THEN PERFORM nextval('failures'); RAISE SQLSTATE '${state}'; END IF;
      RETURN true;
    END $$`,
  );
  await run(await db.tidemark(rollup({ source: { where: sql`fits()` }, sweeps: false })), "10:00");
  expect(await db.rows("e_1m")).toEqual(await byMinute(db));
  expect(await db.rows("failures", "is_called")).toEqual(["t"]);
});
