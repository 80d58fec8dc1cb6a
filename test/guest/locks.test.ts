import { once } from "node:events";
import mysql from "mysql2/promise";
import { count, createTidemark, defineQueueRollup, defineSync, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { pgbouncerInstalled, startPgbouncer } from "../servers/pgbouncer.js";
import { cli, jobFile, project } from "../support/cli.js";
import { postgres } from "../support/databases.js";
import { mysqlSources } from "../support/extra-servers.js";
import { PATIENTLY, session, untilWaiting, waitForLockedRows } from "../support/locks.js";
import { at, rollup, run, succeeds, World } from "../support/world.js";
import { start, tick, tracked } from "../xid/support.js";

const INSERT = `INSERT INTO e (ts, v) VALUES ('${at("10:00")}', 4)`;
const queueJob = () =>
  defineQueueRollup({
    name: "q",
    source: { table: "q", timeColumn: "ts", timeZone: "UTC" },
    rollups: [{ target: "q_1m", measures: { n: count(), s: sum("v") } }],
  });

/** The error of the next retry. */
async function nextRetry(tidemark) {
  return (await once(tidemark.events, "retry"))[1];
}

async function open(job = rollup()) {
  const db = await postgres.open();
  await db.table("e");
  await db.insert("e", "10:00=1");
  const tidemark = await db.tidemark(job);
  await run(tidemark, "10:00:30");
  await db.insert("e", "10:00=2");
  return { db, tidemark };
}

async function openQueue() {
  const db = await postgres.open();
  await db.table("q");
  const tidemark = await db.tidemark(queueJob());
  await tidemark.apply();
  await db.insert("q", "10:00=1");
  await succeeds(tidemark.run({ kind: "tick" }));
  await db.insert("q", "10:00=2");
  return { db, tidemark };
}

/** `slow(v)` is true, but does not return while the test holds the advisory lock 1. */
const SLOW = `CREATE FUNCTION slow(bigint) RETURNS boolean LANGUAGE sql SET lock_timeout = 0
  AS 'SELECT pg_advisory_xact_lock_shared(1); SELECT true'`;

describe.skipIf(!postgres.available)("beside an application", () => {
  test.each([
    ["an index is built on the target", "CREATE INDEX ON e_1m (n)"],
    ["a row of the target is locked", "SELECT FROM e_1m FOR UPDATE"],
  ])("a tick lets go of the source while %s, and finishes afterwards", async (_, statement) => {
    const { db, tidemark } = await open();
    const holder = await session(db, "BEGIN", statement);
    const retried = nextRetry(tidemark);
    const ticking = run(tidemark, "10:01", "tick");
    expect(await retried).toMatchObject({ code: "LOCKED" });
    await session(db, "ALTER TABLE e ADD note text", INSERT);
    await holder.query("COMMIT");
    await ticking;
    expect(await db.rows("e_1m")).toEqual(["10:00 3 7"]);
  });

  test.each([
    ["a rollup", (where) => rollup({ source: { where } }), "e_1m", "sum(s)"],
    [
      "a sync from another connection",
      (where) =>
        defineSync({
          name: "e",
          source: { table: "e", timeColumn: "ts", where, connection: "app" },
          target: { table: "copied", connection: "default" },
        }),
      "copied",
      "sum(v)",
    ],
  ])("a long read of %s gives way to DDL, behind which writes would queue", async (_, job, target, total) => {
    const [app, other] = [await postgres.open(), await postgres.open()];
    const db = target === "copied" ? other : app;
    await app.table("e");
    await app.insert("e", "10:00=1");
    const holder = await session(app, SLOW, "SELECT pg_advisory_lock(1)");
    const connections = { default: db.url, app: app.url };
    const tidemark = await createTidemark({ connections, jobs: [job(sql`slow(v)`)] });
    onTestFinished(() => tidemark.close());
    const retried = nextRetry(tidemark);
    const ticking = run(tidemark, "10:01", "tick");
    await untilWaiting(app, "locktype = 'advisory'");
    await session(app, "ALTER TABLE e ALTER v SET DEFAULT 0", INSERT);
    expect(await retried).toMatchObject({ code: "LOCKED", message: expect.stringContaining("gave way") });
    await holder.query("SELECT pg_advisory_unlock(1)");
    await ticking;
    expect(await db.rows(target, total)).toEqual(["5"]);
  });

  test.for(["directly", "through PgBouncer"])(
    "a user with few rights, connected %s, tracks its table and gives way to another user",
    async (way, { skip }) => {
      skip(way !== "directly" && !pgbouncerInstalled);
      const db = await postgres.open();
      await db.table("e");
      await db.insert("e", "10:00=1");
      const role = new URL(db.url).pathname.slice(1);
      const holder = await session(
        db,
        SLOW,
        `CREATE ROLE ${role} LOGIN PASSWORD 'secret'; CREATE SCHEMA tidemark AUTHORIZATION ${role};
        GRANT CREATE ON SCHEMA public TO ${role}; ALTER TABLE e OWNER TO ${role}`,
      );
      let url = db.url.replace("postgres@", `${role}:secret@`);
      if (way !== "directly") {
        await holder.query(`ALTER ROLE postgres IN DATABASE ${role} SET role = ${role}`);
        const pooler = await startPgbouncer(db.url, []);
        onTestFinished(() => pooler.stop());
        url = pooler.url;
      }
      const tidemark = await start(await World.open("postgres", { url }), tracked({ source: { where: sql`slow(v)` } }));
      await holder.query(`SELECT pg_advisory_lock(1); ${INSERT}`);
      const retried = nextRetry(tidemark);
      const ticking = tick(tidemark);
      await untilWaiting(db, "locktype = 'advisory'");
      await holder.query("ALTER TABLE e ADD note text; SELECT pg_advisory_unlock(1)");
      expect(await retried).toMatchObject({ code: "LOCKED", message: expect.stringContaining("gave way") });
      await ticking;
      expect(await db.rows("e_1m")).toEqual(["10:00 2 5"]);
    },
  );

  test("a batch of a queue gives way to a write of one of its rows, and counts that row once", async () => {
    const { db, tidemark } = await openQueue();
    await waitForLockedRows(db, "q_1m");
    const holder = await session(db, "BEGIN", "SELECT FROM q_1m FOR UPDATE");
    const draining = succeeds(tidemark.run({ kind: "tick" }));
    await untilWaiting(db, "locktype = 'transactionid'");
    expect((await (await session(db)).query("UPDATE q SET v = 8")).rowCount).toBe(1);
    await holder.query("COMMIT");
    await draining;
    expect([await db.rows("q_1m"), await db.rows("q", "v")]).toEqual([["10:00 2 9"], []]);
  });

  test("a queue does not wait for a table that no job uses", async () => {
    const { db, tidemark } = await openQueue();
    await session(db, "CREATE TABLE unrelated (n int)");
    await session(db, "BEGIN", "LOCK unrelated");
    const retries = [];
    tidemark.events.on("retry", (_, error) => retries.push(error));
    await succeeds(tidemark.run({ kind: "tick" }));
    expect([await db.rows("q_1m"), retries]).toEqual([["10:00 2 3"], []]);
  });

  test("apply does not keep a target's readers and writers queuing behind its DDL", async () => {
    const { db } = await open();
    const holder = await session(db, "BEGIN", "SELECT FROM e_1m");
    const tidemark = await db.tidemark(rollup({ measures: { n: count(), s: sum("v"), c: count("v") } }));
    const retried = nextRetry(tidemark);
    const applying = tidemark.apply();
    expect(await retried).toMatchObject({ code: "LOCKED" });
    await session(db, "UPDATE e_1m SET n = n");
    await holder.query("COMMIT");
    expect((await applying).errors).toBeUndefined();
    expect(await db.rows("e_1m", "count(*), count(c) >= 0")).toEqual(["1 t"]);
  });

  test("a locked source stops only its own jobs, which show as failing until it is free", async () => {
    const db = await postgres.open();
    for (const table of ["e", "free"]) await db.table(table);
    const job = (name, table) =>
      rollup({ name, target: name, source: { table }, schedule: "* * * * * *", sweeps: false });
    const locked = ["a", "b", "c", "d"];
    const tidemark = await db.tidemark(...locked.map((name) => job(name, "e")), job("other", "free"));
    await succeeds(tidemark.run());
    const holder = await session(db, "BEGIN", "LOCK e");
    const retried = new Set();
    tidemark.events.on("retry", (name) => retried.add(name));
    await tidemark.start();
    await expect.poll(() => retried, PATIENTLY).toEqual(new Set(locked));
    await db.sql("INSERT INTO free VALUES (now(), 1)");
    await expect.poll(() => db.rows("other", "n"), PATIENTLY).toEqual(["1"]);

    const failing = async () => (await tidemark.status()).jobs.filter(({ state }) => state === "failing");
    await expect.poll(async () => (await failing()).map(({ job: name }) => name), PATIENTLY).toEqual(locked);
    expect(JSON.stringify(await failing())).toContain("another session holds a lock");
    await holder.query("COMMIT");
    await expect.poll(failing, PATIENTLY).toEqual([]);
  });

  test("a command says that it waits, tries for the job's timeout, and then names the lock", async () => {
    const db = await postgres.open();
    await db.table("e");
    await session(db, "BEGIN", "LOCK e");
    const folder = project({ "jobs/e.ts": jobFile("e", 'timeout: "1s"') });
    const { code, stdout, stderr } = await cli(folder, ["run", "--json"], { TIDEMARK_URL: db.url });
    expect([code, stderr.match(/^waiting: e: another session holds a lock/gm)?.length]).toEqual([1, 1]);
    expect(JSON.parse(stdout).passes[0]).toMatchObject({
      errorCode: "LOCKED",
      error: expect.stringContaining("pg_locks"),
    });
  });
});

for (const source of mysqlSources()) {
  test.skipIf(!source.available || !postgres.available)(
    `a locked source on ${source.name} is tried again`,
    async () => {
      const [app, db] = [await source.open(), await postgres.open()];
      await app.sql("CREATE TABLE e (ts TIMESTAMP, v bigint)");
      await app.sql("INSERT INTO e VALUES ('2025-03-10 10:00:00', 1)");
      const holder = await mysql.createConnection(app.url);
      onTestFinished(() => holder.end());
      await holder.query("LOCK TABLES e WRITE");
      const tidemark = await createTidemark({
        connections: { default: db.url, app: app.url },
        jobs: [rollup({ source: { connection: "app" }, target: { table: "e_1m", connection: "default" } })],
      });
      onTestFinished(() => tidemark.close());
      const retried = nextRetry(tidemark);
      const ticking = run(tidemark, "10:01", "tick");
      expect(await retried).toMatchObject({ code: "LOCKED" });
      await holder.query("UNLOCK TABLES");
      await ticking;
      expect(await db.rows("e_1m")).toEqual(["10:00 1 1"]);
    },
  );
}
