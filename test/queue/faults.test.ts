import { spawn } from "node:child_process";
import { once } from "node:events";
import { approxCountDistinct, count, createTidemark, quantile, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import sensors from "../../jobs/sensor-statistics.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { waitForLockedRows } from "../support/locks.js";
import { connect, drain, failure, listen, queue } from "./support.js";

const PATIENTLY = { timeout: 60_000, interval: 20 };

async function open(rows, value = "i") {
  const world = await postgres.open();
  await world.sql(
    `CREATE TABLE q AS SELECT timestamptz '2025-03-10 10:00Z' AS ts, ${value} AS v FROM generate_series(1, ${rows}) i`,
  );
  return world;
}

/** Has a tick wait in mid-batch, with its rows deleted, until the returned function is called. */
async function stall(world) {
  await waitForLockedRows(world, "q_1m");
  const client = await connect(world.url);
  await client.query("BEGIN; SELECT FROM q_1m FOR UPDATE");
  return () => client.query("ROLLBACK");
}

async function stalledBackend(world) {
  const waiting = () =>
    world.query("SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'");
  await expect.poll(waiting, PATIENTLY).toHaveLength(1);
  return (await waiting())[0];
}

describe.skipIf(!postgres.available)("a queue on a server", () => {
  test("announces each reading over the sensor example's threshold, equal ones too", async () => {
    const world = await postgres.open();
    await world.sql("CREATE TABLE sensor_queue (measured_at timestamptz, sensor_id int, content jsonb)");
    const values = [101, 101, 101, 100, "n/a", 500, "long"].map((value) =>
      JSON.stringify(value === "long" ? { value: 200, note: "x".repeat(8000) } : { value }),
    );
    await world.sql(
      `INSERT INTO sensor_queue VALUES ${values.map((value) => `('2025-03-10 10:00Z', 1, '${value}')`).join(", ")}`,
    );
    const heard = await listen(world.url, "sensor_alerts");
    await drain(await world.tidemark(sensors));
    expect((await heard()).map((payload) => JSON.parse(payload).content.value)).toEqual([101, 101, 101, 500]);
    expect(await world.rows("sensor_statistics_1m", "readings, total")).toEqual(["5 903"]);
    expect(await world.rows("sensor_queue_dead_letters", "length(data::text) > 8000, error")).toEqual([
      expect.stringMatching(/^f invalid input/),
      "t payload string too long",
    ]);
  });

  test("finds one bad row among 100,000 in a few dozen statements", async () => {
    const world = await open(100_000, "CASE i WHEN 61803 THEN 'x' ELSE '1' END");
    await world.sql("CREATE SEQUENCE tries");
    await world.sql(
      "CREATE FUNCTION tried() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('tries'); RETURN NULL; END $$",
    );
    const tidemark = await world.tidemark(
      queue({ batchSize: 100_000, rollup: { measures: { n: count(), s: sum(sql`v::int`) } } }),
    );
    await tidemark.apply();
    await world.sql("CREATE TRIGGER tried BEFORE INSERT ON q_1m EXECUTE FUNCTION tried()");
    await drain(tidemark);
    expect([await world.rows("q_1m"), await world.rows("q_dead_letters", "data ->> 'v'")]).toEqual([
      ["10:00 99999 99999"],
      ["x"],
    ]);
    expect(Number(await world.rows("tries", "last_value"))).toBeLessThan(40);
  });

  const raising = (state, each = "ROW") => [
    `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused' USING ERRCODE = '${state}'; END $$`,
    `CREATE TRIGGER refuse BEFORE INSERT ON q_1m FOR EACH ${each} EXECUTE FUNCTION refuse()`,
  ];
  test.each([
    ["a missing target", ["DROP TABLE q_1m"], "is gone"],
    ["a full disk", raising("53100"), "refused"],
    ["a target's trigger", raising("P0001"), "refused"],
    ["a fault that needs no row", raising("22012", "STATEMENT"), "refused"],
    ["a column that the job does not fill", ["ALTER TABLE q_1m ADD extra int NOT NULL"], "extra"],
    [
      "a missing partition",
      ["ALTER TABLE q_1m RENAME TO old", "CREATE TABLE q_1m (LIKE old INCLUDING ALL) PARTITION BY RANGE (ts)"],
      "no partition",
    ],
  ])("fails the pass for %s, and neither dead-letters nor announces a row", async (_, statements, error) => {
    const world = await open(3);
    const tidemark = await world.tidemark(queue({ notify: [{ channel: "big", where: sql`true`, payload: "v" }] }));
    await tidemark.apply();
    const heard = await listen(world.url, "big");
    for (const statement of statements) await world.sql(statement);
    expect(await failure(tidemark)).toContain(error);
    expect([await world.rows("q", "v"), await world.rows("q_dead_letters", "id"), await heard()]).toEqual([
      ["1", "2", "3"],
      [],
      [],
    ]);
    expect((await tidemark.status()).jobs[0].state).toBe("failing");
  });

  test("counts once through kill -9 and a lost connection, each in mid-batch", async () => {
    const world = await open(1);
    const tidemark = await world.tidemark(queue({ notify: [{ channel: "big", where: sql`v > 1`, payload: "v" }] }));
    await drain(tidemark);
    await world.sql("INSERT INTO q VALUES ('2025-03-10 10:00Z', 2), ('2025-03-10 10:00Z', 4)");
    const heard = await listen(world.url, "big");
    let release = await stall(world);
    const program = `import { count, createTidemark, defineQueueRollup, sql, sum } from "tidemark";
      const job = defineQueueRollup({ name: "q", source: { table: "q", timeColumn: "ts", timeZone: "UTC" },
        rollups: [{ target: "q_1m", measures: { n: count(), s: sum("v") } }], notify: [{ channel: "big", where: sql\`true\` }] });
      await (await createTidemark({ connections: { default: process.argv[1] }, jobs: [job] })).run({ kind: "tick" });`;
    const child = spawn(process.execPath, ["--input-type=module", "-e", program, world.url], { stdio: "inherit" });
    onTestFinished(() => void child.kill("SIGKILL"));
    const orphan = await stalledBackend(world);
    child.kill("SIGKILL");
    await once(child, "exit");
    await release();
    await expect
      .poll(() => world.query(`SELECT pid FROM pg_stat_activity WHERE pid = ${orphan}`), PATIENTLY)
      .toEqual([]);
    expect([await world.rows("q", "v"), await heard()]).toEqual([["2", "4"], []]);

    release = await stall(world);
    const draining = drain(tidemark);
    await world.sql(`SELECT pg_terminate_backend(${await stalledBackend(world)}, 60000)`);
    await release();
    await draining;
    expect([await world.rows("q_1m"), await world.rows("q_dead_letters", "id"), await heard()]).toEqual([
      ["10:00 3 7"],
      [],
      ["2", "4"],
    ]);
  });

  test("counts once with two runners racing, and a row that commits after both have passed it", async () => {
    const world = await open(0);
    const late = await connect(world.url);
    await late.query("BEGIN; INSERT INTO q VALUES ('2025-03-10 10:00Z', 1000000)");
    await world.sql("INSERT INTO q SELECT '2025-03-10 10:00Z', 1 FROM generate_series(1, 500)");
    const runners = await Promise.all([1, 2].map(() => world.tidemark(queue({ batchSize: 20 }))));
    await Promise.all(runners.map(drain));
    expect(await world.rows("q_1m")).toEqual(["10:00 500 500"]);
    await late.query("COMMIT");
    await Promise.all(runners.map(drain));
    expect(await world.rows("q_1m")).toEqual(["10:00 501 1000500"]);
  });

  test("goes on at once after a tick that was stopped early", async () => {
    const world = await open(5);
    const tidemark = await world.tidemark(queue({ batchSize: 2, schedule: "0 0 1 1 *" }));
    await tidemark.apply();
    expect((await tidemark.run({ maxDuration: "0s" })).passes).toMatchObject([{ unfinished: true }]);
    expect([await world.rows("q_1m"), (await tidemark.status()).jobs[0].state]).toEqual([["10:00 2 3"], "catching up"]);
    await tidemark.run();
    expect([await world.rows("q_1m"), (await tidemark.status()).jobs[0].state]).toEqual([["10:00 5 15"], "ok"]);
  });

  test("leaves alone a partition that is detached between two batches", async () => {
    const world = await postgres.open();
    const admin = await connect(world.url);
    await admin.query(`CREATE TABLE q (ts timestamptz, v int) PARTITION BY LIST (v);
      CREATE TABLE q1 PARTITION OF q FOR VALUES IN (1); CREATE TABLE q2 PARTITION OF q DEFAULT;
      INSERT INTO q SELECT '2025-03-10 10:00Z', unnest(ARRAY[1, 1, 1, 8])`);
    const tidemark = await world.tidemark(queue({ batchSize: 2 }));
    await tidemark.apply();
    await tidemark.run({ maxDuration: "0s" });
    await admin.query("ALTER TABLE q DETACH PARTITION q1");
    await drain(tidemark);
    expect([await world.rows("q_1m"), await world.rows("q1", "v")]).toEqual([["10:00 3 10"], ["1"]]);
  });

  test("drains partitions for a user with rights on their parent alone", async () => {
    const world = await postgres.open();
    const url = new URL(world.url);
    const user = (url.username = url.password = url.pathname.slice(1));
    const admin = await connect(world.url);
    await admin.query(`CREATE TABLE q (ts timestamptz, v int) PARTITION BY LIST (v);
      CREATE TABLE q1 PARTITION OF q FOR VALUES IN (1); CREATE TABLE q2 PARTITION OF q DEFAULT;
      INSERT INTO q VALUES ('2025-03-10 10:00Z', 1), ('2025-03-10 10:00Z', 2), (NULL, 1), ('2025-03-10 10:00Z', 4);
      CREATE USER ${user} PASSWORD '${user}'; ALTER DATABASE ${user} OWNER TO ${user}; GRANT SELECT, DELETE ON q TO ${user}`);
    const tidemark = await createTidemark({ connections: { default: url.href }, jobs: [queue()] });
    onTestFinished(() => tidemark.close());
    await drain(tidemark);
    expect([await world.rows("q_1m"), await world.rows("q_dead_letters", "data ->> 'v'")]).toEqual([
      ["10:00 3 7"],
      ["1"],
    ]);
  });

  test("refuses a view, and deletes nothing through it", async () => {
    const world = await open(2);
    await world.sql("CREATE VIEW recent AS TABLE q");
    const tidemark = await world.tidemark(queue({ source: { table: "recent" } }));
    expect(await failure(tidemark)).toContain('the queue "recent" is not a plain table');
    expect(await world.rows("q", "v")).toEqual(["1", "2"]);
  });

  test("refuses a foreign table or partition, and drains once that is detached", async () => {
    const world = await postgres.open();
    const admin = await connect(world.url);
    await admin.query(`CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
      CREATE TABLE q (ts timestamptz, v int) PARTITION BY LIST (v); CREATE TABLE near PARTITION OF q DEFAULT;
      CREATE FOREIGN TABLE far PARTITION OF q FOR VALUES IN (9) SERVER files OPTIONS (filename '/dev/null');
      INSERT INTO q VALUES ('2025-03-10 10:00Z', 1)`);
    expect(await failure(await world.tidemark(queue({ source: { table: "far" } })))).toContain("not a plain table");
    const tidemark = await world.tidemark(queue());
    expect(await failure(tidemark)).toContain('partition "far" is a foreign table');
    expect(await world.rows("q", "v")).toEqual(["1"]);
    await admin.query("ALTER TABLE q DETACH PARTITION far");
    await drain(tidemark);
    expect(await world.rows("q_1m")).toEqual(["10:00 1 1"]);
  });

  test("merges sketches across batches, or refuses them by name without their extensions", async () => {
    const world = await open(3000, "i % 1000");
    const measures = { users: approxCountDistinct("v"), median: quantile("v", 0.5) };
    const tidemark = await world.tidemark(queue({ batchSize: 700, rollup: { measures } }));
    if ((await world.sql("SELECT FROM pg_available_extensions WHERE name IN ('hll', 'tdigest')")).length < 2) {
      expect(await failure(tidemark)).toMatch(/the measure (users|median) .* cannot be merged here/);
      return;
    }
    await drain(tidemark);
    expect(await world.rows("q_1m", "abs(users - 1000) < 15, abs(median - 499.5) < 10")).toEqual(["t t"]);
  });

  test("drains on schedule, and shows dead letters in metrics and to the doctor", async () => {
    const world = await open(2);
    const jobs = [queue({ schedule: "* * * * * *" })];
    const tidemark = await createTidemark({
      connections: { default: world.url },
      jobs,
      metrics: { listen: "127.0.0.1:0" },
    });
    onTestFinished(() => tidemark.close());
    await tidemark.apply();
    const { url } = await tidemark.start();
    const metrics = async () => (await fetch(new URL("/metrics", url))).text();
    await expect.poll(metrics, PATIENTLY).toContain('tidemark_queue_rows_total{rollup="q"} 2');
    await world.sql("INSERT INTO q VALUES (NULL, 1)");
    await expect.poll(metrics, PATIENTLY).toContain('tidemark_dead_letters{rollup="q"} 1');
    expect(await metrics()).toContain('tidemark_dead_letters_total{rollup="q"} 1');
    const { findings } = await tidemark.doctor();
    expect(JSON.stringify(findings.find(({ check }) => check === "dead letters"))).toContain("q_dead_letters holds 1");
  });
});

test.skipIf(!dorisDouble.available)("Doris is refused, with the reason", async () => {
  const world = await dorisDouble.open();
  await world.table("q");
  expect(await failure(await world.tidemark(queue()))).toContain("in one transaction");
  expect(await world.tables()).toEqual(["q"]);
});
