import { sql } from "tidemark";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { drain, failure, queue } from "../queue/support.js";
import { createRole, execute } from "../schema/support.js";
import { startPostgres } from "../servers/postgres.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { applyAndRun, refusal, rollup, run, succeeds, World } from "../support/world.js";
import { between, openDoris } from "../sync/scene.js";

const databaseOf = (db) => new URL(db.url).pathname.slice(1);

describe.skipIf(!postgres.available)("row-level security on what a job reads", () => {
  /** A source with two tenants, and a way to run jobs as a role that does not own it. */
  async function setUp() {
    const db = await postgres.open();
    await db.table("e", { ts: "time", tenant: "text", v: "bigint" });
    await db.insert("e", ["10:00", "a", 1], ["10:00", "b", 2]);
    const role = await createRole(db, "LOGIN PASSWORD 'secret'");
    await execute(
      db,
      `GRANT CREATE ON DATABASE ${databaseOf(db)} TO ${role}`,
      `GRANT CREATE ON SCHEMA public TO ${role}`,
      `GRANT SELECT, DELETE ON e TO ${role}`,
    );
    const url = Object.assign(new URL(db.url), { username: role, password: "secret" }).href;
    const runner = await World.open("postgres", { url });
    const hide = () =>
      execute(db, "ALTER TABLE e ENABLE ROW LEVEL SECURITY", "CREATE POLICY own ON e USING (tenant = 'a')");
    return { db, role, runner, hide };
  }

  test.each(["the table", "a view"])(
    "a policy that starts to hide rows of %s stops the job until it sees them all",
    async (through) => {
      const { db, role, runner, hide } = await setUp();
      await execute(db, "CREATE VIEW seen WITH (security_invoker = on) AS TABLE e", `GRANT SELECT ON seen TO ${role}`);
      const tidemark = await runner.tidemark(
        rollup({ source: { table: through === "a view" ? "seen" : "e", retention: "forever" } }),
      );
      await run(tidemark, "10:01");
      await hide();
      expect(await refusal(tidemark, "10:02")).toMatch(/row-level security now hides rows of "e".*BYPASSRLS/);
      expect((await tidemark.apply()).errors).toMatchObject([{ errorCode: "BAD_JOB" }]);
      expect(await db.rows("e_1m")).toEqual(["10:00 2 3"]);
      await db.sql(`CREATE POLICY whole ON e TO ${role} USING (true)`);
      await db.insert("e", ["10:01", "b", 4]);
      await run(tidemark, "10:03");
      expect(await db.rows("e_1m")).toEqual(["10:00 2 3", "10:01 1 4"]);
    },
  );

  test("a job takes a new policy once its filter says so", async () => {
    const { db, runner, hide } = await setUp();
    await run(await runner.tidemark(rollup()), "10:01");
    await hide();
    await applyAndRun(await runner.tidemark(rollup({ source: { where: sql`tenant = 'a'` } })));
    expect(await db.rows("e_1m")).toEqual(["10:00 1 1"]);
  });

  test("a job that began under a policy keeps working, and follows a change to it by apply", async () => {
    const { db, runner, hide } = await setUp();
    await hide();
    const tidemark = await runner.tidemark(rollup());
    await run(tidemark, "10:01");
    await db.insert("e", ["10:00", "a", 4]);
    await run(tidemark, "10:02");
    expect(await db.rows("e_1m")).toEqual(["10:00 2 5"]);
    await db.sql("ALTER POLICY own ON e USING (tenant IN ('a', 'b'))");
    expect(await refusal(tidemark, "10:03")).toContain("now hides other rows");
    await applyAndRun(tidemark);
    expect(await db.rows("e_1m")).toEqual(["10:00 3 7"]);
  });

  test("a queue fails when no policy lets its rows through", async () => {
    const { db, runner } = await setUp();
    const tidemark = await runner.tidemark(queue({ source: { table: "e" } }));
    await drain(tidemark);
    await db.sql("ALTER TABLE e ENABLE ROW LEVEL SECURITY");
    expect(await failure(tidemark)).toContain('row-level security hides every row of "e"');
  });
});

describe.skipIf(!postgres.available)("a zoneless column in a database that is not in UTC", () => {
  async function inNewYork(newest) {
    const db = await postgres.open();
    await db.sql(`ALTER DATABASE ${databaseOf(db)} SET timezone = 'America/New_York'`);
    await db.sql(
      `CREATE TABLE e AS SELECT (now() AT TIME ZONE '${newest}') - i * interval '1 minute' AS ts, 1 AS v FROM generate_series(0, 599) i`,
    );
    return db;
  }
  const job = (timeZone) => rollup({ source: { timeZone }, grain: "1h" });

  test("stops a new job until it names the zone", async () => {
    const db = await inNewYork("UTC");
    expect(await refusal(await db.tidemark(job(undefined)))).toMatch(
      /Set source.timeZone .*"UTC" or "America\/New_York"/,
    );
    expect(await failure(await db.tidemark(queue({ source: { table: "e", timeZone: undefined } })))).toContain(
      "Set source.timeZone",
    );
    expect(await db.tables()).toEqual(["e"]);
    await succeeds((await db.tidemark(job("UTC"))).run());
    expect(await db.rows("e_1m", "sum(n)")).toEqual(["600"]);
  });

  test("is read in that zone if its newest row is current there", async () => {
    const db = await inNewYork("America/New_York");
    await succeeds((await db.tidemark(job(undefined))).run());
    expect(await db.rows("e_1m", "sum(n)")).toEqual(["600"]);
  });

  test.skipIf(!dorisDouble.available)("stops a new job on Doris too", async () => {
    const { world } = await openDoris({ timeZone: "Asia/Shanghai" });
    await world.table("e");
    expect(await refusal(await world.tidemark(job(undefined)))).toContain('"UTC" or "Asia/Shanghai"');
  });
});

test.skipIf(!postgres.available)(
  "a standby that lags holds back the watermarks, so no row is passed over",
  async () => {
    const server = await startPostgres();
    onTestFinished(() => server.stop());
    const copy = await startPostgres({ standbyOf: server });
    onTestFinished(() => copy.stop());
    const [primary, standby] = [
      await World.open("postgres", { url: server.url }),
      await World.open("postgres", { url: copy.url }),
    ];
    const to = await postgres.open();
    const insert = (rows) =>
      primary.sql(`INSERT INTO e SELECT now() - interval '30 days', 1, now() FROM generate_series(1, ${rows})`);
    const replayed = (rows) =>
      vi.waitFor(async () => expect(await standby.rows("e", "count(*)")).toEqual([`${rows}`]), 60_000);
    await primary.table("e", { ts: "time", v: "bigint", arrived: "time" });
    await insert(731);
    await replayed(731);
    const track = { by: "arrival", column: "arrived" };
    const tidemark = await between(
      standby,
      to,
      rollup({ target: { table: "e_1m", connection: "to" }, lookback: "1s", track }),
    );
    await succeeds(tidemark.run());

    await standby.sql("SELECT pg_wal_replay_pause()");
    await vi.waitFor(
      async () => expect(await standby.query("SELECT pg_get_wal_replay_pause_state()")).toEqual(["paused"]),
      60_000,
    );
    const pausedAt = Date.now();
    await insert(100);
    // Ticks go on for longer than the lookback.
    await vi.waitFor(
      async () => {
        await succeeds(tidemark.run({ kind: "tick" }));
        expect((await tidemark.status()).jobs[0].sourceLagSeconds).toBeGreaterThan(0);
        expect(Date.now()).toBeGreaterThan(pausedAt + 2500);
      },
      { timeout: 60_000, interval: 500 },
    );
    expect(Date.parse((await tidemark.status()).jobs[0].watermarks.tick)).toBeLessThanOrEqual(pausedAt);

    await standby.sql("SELECT pg_wal_replay_resume()");
    await replayed(831);
    await succeeds(tidemark.run({ kind: "tick" }));
    expect(await to.rows("e_1m", "sum(n)")).toEqual(["831"]);
  },
);
