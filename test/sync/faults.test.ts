import { once } from "node:events";
import { connect, createServer } from "node:net";
import { max, min, sql } from "tidemark";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { startProxy } from "../servers/proxy.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { mysqlSources, sequence } from "../support/extra-servers.js";
import { at, rollup, run } from "../support/world.js";
import { between, failure, openMariadb, sync, syncTo, written } from "./scene.js";

const target = { table: "e_1m", connection: "to" };
const mysqls = mysqlSources().filter(({ available }) => available);
const WAIT = { timeout: 60_000, interval: 100 };

/** The same database behind a proxy that cuts any connection once it has carried `limit.bytes` of replies. */
async function throughProxy(world, limit) {
  const url = new URL(world.url);
  const upstream = { host: url.hostname, port: Number(url.port) };
  const proxy = createServer((client) => {
    const server = connect(upstream);
    let bytes = 0;
    for (const socket of [client, server]) {
      socket.on("error", () => {}).on("close", () => [client, server].forEach((each) => each.destroy()));
    }
    server.on("data", (data) => (bytes += data.length) > limit.bytes && server.destroy());
    client.pipe(server).pipe(client);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  url.port = String(proxy.address().port);
  return { connection: { url: url.href } };
}

describe.skipIf(!postgres.available || !dorisDouble.available)("between two databases", () => {
  test.for([
    { name: "PostgreSQL", open: () => postgres.open(), numbers: "generate_series(1, 3000) seq" },
    ...mysqls.map(({ name, open }) => ({ name, open, numbers: sequence(3000) })),
  ])("a connection to $name that is lost in mid-stream leaves the span as it was", async ({ open, numbers }) => {
    const [source, copy] = [await open(), await postgres.open()];
    await source.sql(
      `CREATE TABLE e AS SELECT TIMESTAMP '2025-03-10 10:00:10' AS ts, seq AS id, repeat('é', 1000) AS k FROM ${numbers}`,
    );
    const limit = { bytes: 5_000_000 };
    const tidemark = await between(await throughProxy(source, limit), copy, syncTo());
    const summary = () => copy.query("SELECT count(*) AS n, sum(id) AS ids, sum(length(k)) AS letters FROM c");
    expect(await failure(tidemark, "10:01", "tick")).toMatch(/at the source: lost the connection/);
    expect(await summary()).toEqual(["0 NULL NULL"]);
    limit.bytes = Infinity;
    await run(tidemark, "10:02");
    expect(await summary()).toEqual(["3000 4501500 3000000"]);
  });

  test("a source that fails after some rows deletes none, and a lost target doubles none", async () => {
    const [source, copy] = [await postgres.open(), await postgres.open()];
    await source.sql(
      "CREATE TABLE e AS SELECT TIMESTAMP '2025-03-10 10:00:10' AS ts, v, repeat('x', 1000) AS k FROM generate_series(1, 3000) v",
    );
    await copy.sql("CREATE TABLE c (ts timestamp, v int, k text)");
    await copy.sql("CREATE SEQUENCE seen");
    await copy.sql(
      "CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF nextval('seen') = 2900 THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF; RETURN NEW; END $$",
    );
    await copy.sql("CREATE TRIGGER cut BEFORE INSERT ON c FOR EACH ROW EXECUTE FUNCTION cut()");
    const tidemark = await between(source, copy, syncTo({ lookback: "1s", source: { where: sql`1 / v >= 0` } }));
    await run(tidemark, "10:30");
    expect(await copy.query("SELECT last_value FROM seen")).toEqual(["5900"]);
    await source.sql("INSERT INTO e VALUES ('2025-03-10 10:00:10', 0, '')");
    expect(await failure(tidemark, "10:31", "hourly")).toMatch(/at the source: division by zero/);
    expect(await copy.query("SELECT count(*) AS n, sum(v) AS s FROM c")).toEqual(["3000 4501500"]);
  });

  test("the turn stays alive while the source is slow", async () => {
    const [source, copy] = [await postgres.open(), await postgres.open()];
    await source.table("e");
    await source.insert("e", "10:00:10=1");
    await source.sql("CREATE SEQUENCE go");
    await source.sql(
      "CREATE FUNCTION slow() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN WHILE NOT (SELECT is_called FROM go) LOOP PERFORM pg_sleep(0.1); END LOOP; RETURN true; END $$",
    );
    const running = run(await between(source, copy, syncTo({ source: { where: sql`slow()` } })), "10:01");
    const pings =
      "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%/ SELECT' AND xact_start IS NOT NULL";
    await vi
      .waitFor(async () => expect(await copy.sql(pings)).toHaveLength(1), WAIT)
      .finally(() => source.sql("SELECT nextval('go')"));
    expect(written(await running)).toBe(1);
  });

  test("a source that is down is a failure on record", async () => {
    const [source, copy] = [await postgres.open(), await postgres.open()];
    await source.table("e");
    const limit = { bytes: Infinity };
    const tidemark = await between(await throughProxy(source, limit), copy, syncTo());
    await run(tidemark, "10:01");
    limit.bytes = 0;
    expect(await failure(tidemark, "10:02")).toMatch(/at the source/);
    expect(JSON.stringify(await tidemark.status())).toMatch(/at the source/);
  });

  test.for([
    { name: "PostgreSQL", open: () => postgres.open() },
    { name: "MariaDB", open: openMariadb },
    { name: "the Doris double", open: () => dorisDouble.open() },
  ])("a source on $name that is down is never taken for an outage of the target", async ({ open }) => {
    const [source, copy] = [await open(), await postgres.open()];
    const proxy = await startProxy(source.url);
    onTestFinished(() => proxy.stop());
    proxy.isRefusing = true;
    const tidemark = await between({ connection: { url: proxy.url } }, copy, syncTo());
    const { passes } = await tidemark.run({ now: at("10:01"), kind: "tick" });
    expect(passes).toMatchObject([{ errorCode: "TRANSIENT", error: expect.stringMatching(/^at the source: cannot/) }]);
  });

  test.for([postgres, dorisDouble])("on $name, a target that is the source by another URL is refused", async (kind) => {
    const world = await kind.open();
    await world.table("e");
    await world.insert("e", "10:00:10=1", "10:00:20=2");
    const url = world.url.replace(/^\w+/, (scheme) => scheme.toUpperCase());
    const job = sync({ source: { where: sql`v = 1` }, target: { table: "e", connection: "to" } });
    const { passes } = await (await between(world, { connection: { url } }, job)).run({ now: at("10:01") });
    expect(await world.rows("e", "v")).toEqual(["1", "2"]);
    expect(passes[0].error).toMatch(/is the source itself/);
  });

  test("a table of the same name in another database of one server is a fit target", async () => {
    const [source, copy] = [await postgres.open(), await postgres.open()];
    await source.table("e");
    await source.insert("e", "10:00:10=1");
    await run(await between(source, copy, sync({ target: { table: "e", connection: "to" } })), "10:01");
    expect(await copy.rows("e", "v")).toEqual(["1"]);
  });

  test("a keyed row that moves into a vacant span is not doubled", async () => {
    const [source, copy] = [await postgres.open(), await postgres.open()];
    await source.table("e");
    await source.insert("e", "03-09 10:00=1", "10:00:10=2");
    await copy.table("c", { ts: "time", v: "bigint" }, "v");
    await copy.insert("c", "03-01 10:00=1");
    const tidemark = await between(source, copy, syncTo({ keyColumns: ["v"], source: { retention: "forever" } }));
    await tidemark.apply({ now: "2025-03-10T10:01Z", adopt: true });
    await run(tidemark, "10:01");
    expect(await copy.rows("c", "ts, v")).toEqual(["03-09 10:00 1", "10:00:10 2"]);
  });

  test("a sum that its column cannot hold fails by name, and a key that folds is refused", async () => {
    const [source, totals] = [await postgres.open(), await postgres.open()];
    await source.table("e", { ts: "time", k: "text", v: "bigint" });
    await source.insert("e", ["10:04:10", "c", 9223372036854775807n], ["10:04:10", "c", 1]);
    await totals.table("e_1m", { ts: "time", n: "bigint", s: "bigint" }, "ts");
    expect(await failure(await between(source, totals, rollup({ target })))).toMatch(/does not fit the column "s"/);
    expect(await totals.rows("e_1m")).toEqual([]);
    await totals.sql("CREATE TABLE c (ts timestamptz, k char(8) PRIMARY KEY, v bigint)");
    expect(await failure(await between(source, totals, syncTo({ keyColumns: ["k"] })))).toMatch(
      /different texts are equal/,
    );
  });

  test("a Postgres source's citext keys stay apart", async () => {
    const [source, totals] = [await postgres.open(), await postgres.open()];
    await source.sql("CREATE EXTENSION citext");
    await source.table("e", { ts: "time", k: "citext", v: "bigint" });
    await source.insert("e", ["10:00:10", "k", 1], ["10:00:10", "K", 2]);
    await run(await between(source, totals, rollup({ target, dimensions: ["k"] })), "10:01");
    expect(await totals.rows("e_1m", "k, s")).toEqual(["K 2", "k 1"]);
  });

  test("a level's greatest text is the greatest by the source's order", async () => {
    const [source, totals] = [await postgres.open(), await postgres.open()];
    await source.sql("CREATE EXTENSION citext");
    await source.sql("CREATE TYPE severity AS ENUM ('low', 'high')");
    await source.table("e", { ts: "time", severity: "severity", k: "citext" });
    await source.insert("e", ["10:00:10", "low", "a"], ["10:01:10", "high", "B"]);
    const measures = { worst: max("severity"), first: min("k") };
    const job = rollup({ target, measures, levels: { "1h": "e_1h" }, source: { retention: "forever" } });
    await run(await between(source, totals, job), "10:02");
    expect(await totals.rows("e_1h", "worst, first")).toEqual(["high a"]);
  });
});
