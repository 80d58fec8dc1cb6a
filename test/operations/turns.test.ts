import { EventEmitter, once } from "node:events";
import { sql } from "tidemark";
import { describe } from "vitest";
import { runInLanes } from "../../src/engines/postgres/write/lanes.js";
import { PoolDriver } from "../../src/engines/postgres/session/pool.js";
import { at, rollup, run, succeeds } from "../support/world.js";
import { hasPostgres, test, until } from "./rig.js";

const braked = (options = {}) => rollup({ source: { where: sql`brake(v)` }, ...options });
const insert = (time, v) => `INSERT INTO e VALUES ('${at(time)}', ${v});`;
const everyMinute = (from, to) =>
  `INSERT INTO e SELECT generate_series('${at(from)}'::timestamptz, '${at(to)}', '1m'), 1;`;
const MINUTE = { from: at("10:00"), to: at("10:01") };

describe.skipIf(!hasPostgres).concurrent("taking turns on PostgreSQL", () => {
  test("a re-run waits for a runner in mid-pass, which never puts older numbers back", async ({ rig, expect }) => {
    await rig.sql(insert("10:00:10", -1) + insert("10:00:20", 2));
    const release = await rig.brake(-1);
    const tick = run(await rig.tidemark(braked()), "10:01", "tick");
    await rig.untilWaiting("brake");
    await rig.sql(insert("10:00:30", 4));
    const rerun = succeeds((await rig.tidemark(braked())).rerun("e", MINUTE));
    await rig.untilWaiting("lock");
    await release();
    await Promise.all([tick, rerun]);
    expect(await rig.sql("SELECT n, s FROM e_1m")).toEqual([{ n: "3", s: "5" }]);
  });

  test.for(["read committed", "repeatable read", "serializable"])(
    "a runner that waited for the lock sees the last holder's progress, when the default is %s",
    async (isolation, { rig, expect }) => {
      const database = new URL(rig.url).pathname.slice(1);
      await rig.sql(`ALTER DATABASE ${database} SET default_transaction_isolation = '${isolation}'`);
      const [first, second] = [await rig.tidemark(braked()), await rig.tidemark(braked())];
      await run(first, "10:00");
      await rig.sql(insert("10:00:10", -1));
      const release = await rig.brake(-1);
      const leading = run(first, "10:01");
      await rig.untilWaiting("brake");
      const following = run(second, "10:01");
      const retries = [];
      second.events.on("retry", (_, error) => retries.push(error));
      await rig.untilWaiting("lock");
      await release();
      expect(await leading).toMatchObject([{ kind: "tick", rowsWritten: 1 }]);
      expect(await following).toEqual([]);
      expect(retries).toEqual([]);
    },
  );

  test("a tick waits for a backfill's lane, even once that turn's own connection has died", async ({ rig, expect }) => {
    // The turn's own connection takes the newest piece, so it falls to the other lane to reach the next.
    await rig.sql(everyMinute("09:01", "10:00") + insert("10:00:10", -1) + insert("09:40:10", -2));
    const [releaseTurn, releaseLane] = [await rig.brake(-1), await rig.brake(-2)];
    const proxy = await rig.proxy();
    const backfill = (await rig.tidemark(braked(), proxy.url)).run({ now: at("10:00:30"), kind: "backfill" });
    await rig.untilWaiting("brake", 2);
    proxy.isRefusing = true;
    const ended = await rig.sql(
      `SELECT pg_terminate_backend(pid, 60000) AS ended FROM pg_locks
        WHERE pid IN (${(await rig.waiting("brake")).join()}) AND locktype = 'advisory' AND mode = 'ExclusiveLock' GROUP BY pid`,
    );
    expect(ended).toEqual([{ ended: true }]);
    await releaseTurn();

    await rig.sql(insert("09:40:20", 8));
    const tick = run(await rig.tidemark(braked({ lookback: "1h" })), "10:01", "tick");
    await rig.untilWaiting("lock");
    await releaseLane();
    await Promise.all([tick, backfill]);
    expect(await rig.differences()).toBe(0);
  });

  test("a lane that connects after its turn has died writes nothing", async ({ rig, expect }) => {
    const pool = new PoolDriver(rig.url);
    rig.atEnd(() => pool.close());
    let lane;
    const turnDied = new EventEmitter();
    const slowToConnect = {
      lanes: 2,
      state: pool.state,
      connect: (work) => (lane = once(turnDied, "died").then(() => pool.connect(work))),
    };
    const writers = new Set();
    await pool.connect(async (turn) => {
      await turn.query("BEGIN", 30_000);
      await runInLanes(slowToConnect, turn, {
        job: "e",
        settings: "",
        calendar: { floor: (time) => time },
        spans: [{ from: 0, to: 8000 }],
        async take(connection) {
          if (writers.add(connection).size > 1) return 1;
          // The server has let go of the turn's locks, and the runner has yet to hear.
          await turn.query("ROLLBACK", 30_000);
          turnDied.emit("died");
          await lane;
          return 1;
        },
      });
      expect([...writers]).toEqual([turn]);
    });
  });

  test("a slow statement is not taken for a dead connection when the user's sessions switch role", async ({
    rig,
    expect,
  }) => {
    const url = new URL(rig.url);
    const name = url.pathname.slice(1);
    await rig.sql(`CREATE ROLE ${name}_owner; CREATE ROLE ${name} LOGIN PASSWORD 'secret' IN ROLE ${name}_owner;
      ALTER ROLE ${name} SET role = ${name}_owner`);
    Object.assign(url, { username: name, password: "secret" });
    const { rows } = await (await rig.tidemark([], url.href)).sql("SELECT current_user AS name FROM pg_sleep(23)");
    expect(rows).toEqual([{ name: `${name}_owner` }]);
  });

  test("history delays a daemon's tick by one chunk at most", async ({ rig, expect }) => {
    // Each hour of history takes a tenth of a second, so chunks soon outlast the second between ticks.
    await rig.sql("INSERT INTO e SELECT now() - i * INTERVAL '1h', 1 FROM generate_series(1, 2000) i");
    const where = sql`pg_sleep(v * 0.1) IS NOT NULL`;
    const tidemark = await rig.tidemark(rollup({ source: { where }, schedule: "* * * * * *", sweeps: false }));
    const chunks = [];
    tidemark.events.on("advance", ({ kind }) => chunks.push({ kind, second: Math.floor(Date.now() / 1000) }));
    await tidemark.start();
    // A chunk that lasted through a whole second has a tick waiting behind it.
    const afterLongChunks = () =>
      chunks.filter((_, index) => {
        const [earlier, last] = [chunks[index - 2], chunks[index - 1]];
        return last?.kind === "backfill" && last.second > earlier?.second + 1;
      });
    await until("two long chunks of history", () => afterLongChunks().length >= 2);
    expect(afterLongChunks().filter(({ kind }) => kind !== "tick")).toEqual([]);
  });

  test("a job that is held for long is skipped by run, while rerun waits", async ({ rig, expect }) => {
    await rig.sql(insert("10:00:10", -1));
    const release = await rig.brake(-1);
    const holder = run(await rig.tidemark(braked()), "10:01", "tick");
    await rig.untilWaiting("brake");
    const rerun = succeeds((await rig.tidemark(braked())).rerun("e", MINUTE));
    await rig.untilWaiting("lock");
    const { passes } = await (await rig.tidemark(braked())).run();
    expect(passes).toMatchObject([{ kind: "tick", outcome: "skipped", errorCode: "BUSY" }]);
    expect(await rig.waiting("lock")).toHaveLength(1);
    await release();
    await Promise.all([holder, rerun]);
    expect(await rig.differences()).toBe(0);
  });

  test("a chunk that outlasts the timeout is split until its parts fit", async ({ rig, expect }) => {
    await rig.sql(`${everyMinute("10:00", "10:07")} CREATE SEQUENCE reads`);
    const where = sql`pg_sleep(v * 0.4) IS NOT NULL AND nextval('reads') > 0`;
    const tidemark = await rig.tidemark(rollup({ source: { where }, lookback: "10m", timeout: "2s" }));
    expect(await run(tidemark, "10:08", "tick")).toMatchObject([{ rowsWritten: 8 }]);
    expect(await rig.differences()).toBe(0);
    // A sequence remembers the rows that a cancelled statement read.
    expect(Number((await rig.sql("SELECT last_value FROM reads"))[0].last_value)).toBeGreaterThan(8);
  });

  test("one bucket that outlasts the timeout fails, is cancelled on the server, and stays owed", async ({
    rig,
    expect,
  }) => {
    await rig.sql(insert("10:00:10", -1));
    const release = await rig.brake(-1);
    const tidemark = await rig.tidemark(braked({ timeout: "1s" }));
    const { passes } = await tidemark.run({ now: at("10:01"), kind: "tick" });
    expect(passes).toMatchObject([{ outcome: "failure", errorCode: "TOO_BIG" }]);
    expect(passes[0].error).toMatch(/statement timeout.*raise the job's "timeout"/);
    expect(await rig.waiting("brake")).toEqual([]);
    await release();
    await run(tidemark, "11:00", "tick");
    expect(await rig.differences()).toBe(0);
  });

  test.for([
    ["a deadlock", "40P01", "success", 3],
    ["a serialization failure", "40001", "success", 3],
    ["a server that has become a standby", "25006", "success", 3],
    ["a fault in the data", "22012", "failure", 1],
  ])("%s (%s) ends in %s after %i tries", async ([, state, outcome, tries], { rig, expect }) => {
    await rig.sql(`${insert("10:00:10", 1)} CREATE SEQUENCE tries;
      CREATE FUNCTION flaky(v bigint) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
        IF nextval('tries') < 3 THEN RAISE SQLSTATE '${state}'; END IF;
        RETURN true;
      END $$`);
    const tidemark = await rig.tidemark(rollup({ source: { where: sql`flaky(v)` } }));
    expect((await tidemark.run({ now: at("10:01"), kind: "tick" })).passes).toMatchObject([{ outcome }]);
    expect(await rig.sql("SELECT last_value::int FROM tries")).toEqual([{ last_value: tries }]);
  });

  test("no more jobs work at once than `concurrency` allows", async ({ rig, expect }) => {
    await rig.sql(insert("10:00:10", -1));
    const jobs = Array.from({ length: 8 }, (_, index) => braked({ name: `e_${index}`, target: `e_${index}` }));
    const release = await rig.brake(-1);
    const ticks = run(await rig.tidemark(jobs, rig.url, { concurrency: 3 }), "10:01", "tick");
    await rig.untilWaiting("brake", 3);
    // One more watches for sessions that these keep waiting.
    await until("the watching connection", async () => (await rig.connections()) >= 4);
    expect(await rig.connections()).toBe(4);
    await release();
    expect(await ticks).toHaveLength(8);
  });

  test("a tick on a million rows, one per second, reads under 5,000", async ({ rig, expect }) => {
    await rig.sql(`DROP INDEX e_ts_idx;
      INSERT INTO e SELECT '${at("10:00")}'::timestamptz - i * INTERVAL '1s', 1 FROM generate_series(1000000, 1, -1) i;
      CREATE INDEX ON e (ts); ANALYZE e`);
    // A server process hands in its counters before it leaves.
    const rowsReadAfter = async (now) => {
      const tidemark = await rig.tidemark(rollup({ sweeps: false }));
      await run(tidemark, now);
      await tidemark.close();
      await until("its connections to end", async () => (await rig.connections()) === 0);
      const [{ n }] = await rig.sql(
        "SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) AS n",
      );
      return Number(n);
    };
    const before = await rowsReadAfter("10:00");
    await rig.sql(`INSERT INTO e SELECT generate_series('${at("10:00")}'::timestamptz, '${at("10:00:59")}', '1s'), 1`);
    const read = (await rowsReadAfter("10:01")) - before;
    expect(read).toBeGreaterThanOrEqual(360);
    expect(read).toBeLessThan(5000);
    expect(await rig.differences()).toBe(0);
  });
});
