import { avg, count, countDistinct, last, max, min, quantile, sql, sum } from "tidemark";
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test, vi } from "vitest";
import * as remotes from "../../src/engines/postgres/source.js";
import { createDatabase, startPostgres } from "../servers/postgres.js";
import { dorisDouble, embedded, hasSketchExtensions, postgres, realDoris } from "../support/databases.js";
import { mysqlSources } from "../support/extra-servers.js";
import { at, expectClean, rollup, run, succeeds, World } from "../support/world.js";
import { between, faultsIn, openDoris, sync, syncTo, written } from "./scene.js";

const available = postgres.available && dorisDouble.available;
let server;
beforeAll(async () => void (server = available && (await startPostgres({ settings: { timezone: "Asia/Tokyo" } }))));
afterAll(() => server && server.stop());

const second = {
  name: "a second PostgreSQL",
  open: async () => World.open("postgres", { url: `${await createDatabase(server.url)}?options=-cTimeZone%3DUTC` }),
};
const [mariadb, ...others] = mysqlSources();
const mysqls = others.filter((mysql) => mysql.available);
const local = embedded();
const streamLoad = process.env.TIDEMARK_TEST_DORIS_STREAM_LOAD;
const realRoutes = [
  [postgres, realDoris()],
  [realDoris(), second],
  ...(streamLoad ? [[postgres, { ...realDoris({ streamLoad }), name: "a real Doris, streamed" }]] : []),
];
const ROUTES = [
  [postgres, second],
  [postgres, dorisDouble],
  [postgres, local],
  [local, second],
  [local, dorisDouble],
  [dorisDouble, second],
  [dorisDouble, local],
  [dorisDouble, dorisDouble],
  [mariadb, second],
  [mariadb, local],
  [mariadb, dorisDouble],
  ...mysqls.flatMap((mysql) => [
    [mysql, second],
    [mysql, dorisDouble],
  ]),
  ...(realDoris().available ? realRoutes : []),
].map(([from, to]) => ({ from, to, name: `from ${from.name} to ${to.name}` }));

const TYPES = {
  postgres: { time: "timestamptz", text: "text", double: "float8" },
  doris: { time: "DATETIME(6)", text: "VARCHAR(64)", double: "DOUBLE" },
  mysql: { time: "TIMESTAMP(6) NULL", text: "VARCHAR(64)", double: "DOUBLE" },
};

/** A table `e` whose rows can be deleted by `id`. */
async function fill(world, columns, ...rows) {
  const list = Object.entries(columns).map(([name, type]) => `${name} ${TYPES[world.dialect][type] ?? type}`);
  const layout = 'UNIQUE KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1 PROPERTIES ("replication_num" = "1")';
  const tail = world.dialect === "doris" ? layout : "";
  await world.sql(`CREATE TABLE e (id bigint NOT NULL, ${list.join(", ")}) ${tail}`);
  const quote = (value) => {
    if (typeof value !== "string") return String(value);
    return `'${(world.dialect === "postgres" ? value : value.replaceAll("\\", "\\\\")).replaceAll("'", "''")}'`;
  };
  const tuples = rows.map(([time, ...rest], index) => [index + 1, `2025-03-10 ${time}`, ...rest].map(quote));
  await world.sql(`INSERT INTO e VALUES ${tuples.map((tuple) => `(${tuple.join(", ")})`).join(", ")}`);
}

/** Has a Postgres source hand over each row as a batch of its own, so that two rows with one time are parted. */
function readRowByRow() {
  const { postgresSource } = remotes;
  const spy = vi.spyOn(remotes, "postgresSource").mockImplementation(async (driver) => {
    const remote = await postgresSource(driver);
    const rows = (select, reading, sink) =>
      remote.rows(select, reading, async (batch) => {
        for (const row of batch) await sink([row]);
      });
    return { ...remote, rows };
  });
  onTestFinished(() => spy.mockRestore());
}

const hours = { from: at("10:00"), to: at("11:00"), now: at("11:00") };
const target = { table: "e_1m", connection: "to" };

describe.skipIf(!available).each(ROUTES)("$name", ({ from, to }) => {
  const open = async () => [await from.open(), await to.open()];

  test("a sync keeps every value whole, and follows deletes", async () => {
    const [source, copy] = await open();
    const texts = [null, "", "\\N", "NULL", "a\tb\nc\r\\d\\", "'\"😀 中", "\\.", "k", "K", "k "];
    const digits = ["9".repeat(28) + "." + "9".repeat(10), "-1234567890123456789012345678.0123456789", null];
    const rows = texts.map((text, index) => [`10:00:00.1234${index}9`, text, digits[index % 3], 0.1 + 0.2]);
    await fill(source, { ts: "time", k: "text", d: "decimal(38, 10)", f: "double" }, ...rows);
    const keyed = sync({ name: "d", target: { table: "d", connection: "to" }, keyColumns: ["id"] });
    const tidemark = await between(source, copy, syncTo(), keyed);
    const expectEqual = async () => {
      for (const table of ["c", "d"]) {
        expect(await copy.rows(table, "id, ts")).toEqual(await source.rows("e", "id, ts"));
        const select = (name) => `SELECT k, d, f FROM ${name} ORDER BY id`;
        expect(await copy.sql(select(table))).toEqual(await source.sql(select("e")));
      }
    };
    expect(written(await run(tidemark, "10:30"))).toBe(20);
    await expectEqual();
    expect((await copy.sql("SELECT k FROM c ORDER BY id")).map(({ k }) => k)).toEqual(texts);
    await source.sql("DELETE FROM e WHERE id IN (1, 10)");
    expect((await tidemark.verify(hours)).levels.map(({ extra }) => extra)).toEqual([2, 2]);
    for (const job of ["c", "d"]) expect(written(await succeeds(tidemark.rerun(job, hours)))).toBe(2);
    await expectEqual();
  });

  test("a rollup keeps keys apart and sums whole, and merges its levels at the target", async () => {
    const [source, totals] = await open();
    await fill(
      source,
      { ts: "time", k: "text", v: "bigint" },
      ["10:00:00.123400", "k", 9007199254740992n],
      ["10:00:00.123999", "k", 1],
      ["10:00:10", "K", 9223372036854775807n],
      ["10:01:10", "K", 1],
      ["10:00:10", "k ", 4],
      ["10:00:10", null, 8],
    );
    const measures = { n: count(), s: sum("v"), mean: avg("id"), first: min("ts"), latest: max("ts") };
    const tidemark = await between(
      source,
      totals,
      rollup({ target, dimensions: ["k"], measures, levels: { "1h": "e_1h" } }),
    );
    const { jobs } = await tidemark.plan({ now: at("10:30") });
    expect(jobs[0].notes).toEqual([]);
    expect(faultsIn(await tidemark.doctor())).toEqual([]);
    expect(jobs[0].writes[0].sql).toMatch(/At the source[^]*2025-03-10 10:25:00/);
    await run(tidemark, "10:30");
    const hour = [
      "10:00 K 2 9223372036854775808 3.5 10:00:10 10:01:10",
      "10:00 NULL 1 8 6 10:00:10 10:00:10",
      "10:00 k  1 4 5 10:00:10 10:00:10",
      "10:00 k 2 9007199254740993 1.5 10:00:00.1234 10:00:00.123999",
    ];
    const read = async () =>
      (await totals.rows("e_1h", "ts, k, n, s, mean, first, latest")).map((row) => row.replace(".123400", ".1234"));
    expect(await read()).toEqual(hour);
    await source.sql("DELETE FROM e WHERE id = 5");
    await succeeds(tidemark.rerun("e", hours));
    expect(await read()).toEqual(hour.toSpliced(2, 1));
    await expectClean(tidemark, hours);
    expect(await source.query("SELECT count(*) FROM e")).toEqual(["5"]);
    if (source.dialect !== "mysql") expect(await source.tables()).toEqual(["e"]);
  });
});

describe.skipIf(!available).each(ROUTES.filter(({ from, to }) => from !== local && to !== local))(
  "$name",
  ({ from, to }) => {
    test("levels that cannot be merged read the source, by epoch time and local day", async () => {
      const [source, totals] = [await from.open(), await to.open()];
      const ms = (time) => Date.parse(at(time));
      const rows = [
        ["03-09 04:59", "a"],
        ["03-09 05:00", "a"],
        ["03-10 03:59", "A"],
        ["03-10 04:00", "a"],
      ];
      await fill(
        source,
        { ts: "time", ms: "bigint", k: "text" },
        ...rows.map(([time, k]) => ["10:00:00", ms(time), k]),
      );
      const common = {
        source: { timeColumn: "ms", timeUnit: "ms" },
        timeZone: "America/New_York",
        grain: "1h",
        sweeps: false,
      };
      const query = ({ bucket, inSpan }) =>
        sql`SELECT ${bucket("ms")} AS ms, count(*) AS n FROM e WHERE ${inSpan("ms")} GROUP BY 1`;
      const tidemark = await between(
        source,
        totals,
        rollup({
          ...common,
          target,
          measures: { n: countDistinct("k") },
          levels: { "1d": { table: "e_1d", timeAs: "date" } },
        }),
        rollup({ ...common, name: "q", target: { table: "q", connection: "to" }, query }),
        syncTo({ ...common, columns: ["k"] }),
      );
      await run(tidemark, "10:30");
      expect(await totals.rows("e_1d", "ms, n")).toEqual(["00:00 1", "03-08 00:00 1", "03-09 00:00 2"]);
      expect(await totals.rows("q", "ms, n")).toEqual(["03-09 04:00 1", "03-09 05:00 1", "03:00 1", "04:00 1"]);
      expect(await totals.rows("c", "ms, k")).toEqual(await source.rows("e", "ms, k"));
      await expectClean(tidemark, { now: at("10:30") });
    });
  },
);

describe.skipIf(!available)("a rollup on PostgreSQL that is then synced to the Doris double", () => {
  test("has the same keys and sums on both sides, before and after a delete", async () => {
    const [source, copy] = [await postgres.open(), await dorisDouble.open()];
    const values = [
      ["k", 2147483647],
      ["k", 2147483647],
      ["K", 9007199254740992n],
      ["K", 1],
      ["k ", 9223372036854775807n],
      ["k ", 1],
    ];
    await fill(source, { ts: "time", k: "text", v: "bigint" }, ...values.map((row) => ["10:00:10", ...row]));
    const totals = await source.tidemark(rollup({ dimensions: ["k"] }));
    const copier = await between(source, copy, syncTo({ source: { table: "e_1m" }, keyColumns: ["ts", "k"] }));
    const rows = ["10:00 K 2 9007199254740993", "10:00 k  2 9223372036854775808", "10:00 k 2 4294967294"];
    await run(totals, "10:01");
    await copier.apply({ now: at("10:01") });
    await run(copier, "10:01");
    expect(await copy.rows("c", "ts, k, n, s")).toEqual(rows);
    await source.sql("DELETE FROM e WHERE k = 'k '");
    await succeeds(totals.rerun("e", hours));
    await run(copier, "10:02");
    expect(await copy.rows("c", "ts, k, n, s")).toEqual(rows.toSpliced(1, 1));
  });

  test.for([false, true])(
    "microseconds survive run after run, and are read once (a row a load: %s)",
    async (isSplit) => {
      const [source, { doris, world: copy }] = [await postgres.open(), await openDoris()];
      if (isSplit) readRowByRow();
      const rows = [
        ["10:00:00.123400", 1],
        ["10:00:00.123456", 2],
        ["10:00:00.123999", 4],
        ["10:00:00.123999", 8],
      ];
      await fill(source, { ts: "time", v: "bigint" }, ...rows);
      await copy.sql(
        "CREATE TABLE c (ts DATETIME(6), id BIGINT, v BIGINT) DUPLICATE KEY (ts) DISTRIBUTED BY HASH (ts) BUCKETS 1",
      );
      const copier = await between(source, copy, syncTo());
      const measures = { n: count(), s: sum("v"), first: min("ts"), latest: max("ts") };
      const totals = await copy.tidemark(rollup({ source: { table: "c" }, measures }));
      for (const [now, count] of [
        ["10:01", 4],
        ["10:02", 0],
        ["10:03", 0],
      ]) {
        expect(written(await run(copier, now))).toBe(count);
        await run(totals, now);
        expect(await copy.rows("c", "ts, v")).toEqual(rows.map((row) => row.join(" ")));
        expect(await copy.rows("e_1m", "ts, n, s, first, latest")).toEqual([
          "10:00 4 15 10:00:00.123400 10:00:00.123999",
        ]);
      }
      const loads = doris.log.filter(({ kind, table }) => kind === "insert" && table.includes("scratch_"));
      expect(new Set(loads.map(({ sql }) => sql.match(/10:00:00\./g).length))).toEqual(new Set([isSplit ? 1 : 4]));
    },
  );
});

test.skipIf(!available || !hasSketchExtensions)(
  "between two Postgres servers, types and mergeable state travel as they are",
  async () => {
    const source = await World.open("postgres", { url: await createDatabase(inject("postgresUrl")) });
    const copy = await second.open();
    await source.sql(`ALTER DATABASE ${new URL(source.url).pathname.slice(1)} SET DateStyle = 'SQL, DMY'`);
    for (const statement of [
      "CREATE EXTENSION tdigest",
      "CREATE TYPE mood AS ENUM ('glad')",
      "CREATE DOMAIN price AS numeric(6, 2)",
      "CREATE TABLE e (ts timestamptz, m mood, p price, a int[], b bytea, i interval(3), d date, c char(3), n numeric)",
      `INSERT INTO e VALUES ('2025-03-10 10:00Z', 'glad', 1.5, '{1,NULL}', '\\x00ff', '-1 day 2 hours', '2025-02-01', 'a', 'NaN'),
      ('2025-03-10 10:01Z', NULL, 2.5, NULL, NULL, NULL, 'infinity', NULL, 1e-40)`,
    ]) {
      await source.sql(statement);
    }
    const measures = { median: quantile("p", 0.5), newest: last("p") };
    const tidemark = await between(source, copy, syncTo(), rollup({ target, measures, levels: { "1h": "e_1h" } }));
    expect((await tidemark.plan({ now: at("10:30") })).jobs.flatMap(({ notes }) => notes)).toEqual([]);
    await run(tidemark, "10:30");
    expect(await copy.sql("TABLE c ORDER BY ts")).toEqual(await source.sql("TABLE e ORDER BY ts"));
    expect(await copy.rows("e_1h", "ts, median, newest")).toEqual(["10:00 2 2.5"]);
  },
);

describe.for([
  [postgres, postgres],
  [local, embedded()],
])("two jobs that copy in opposite directions %#", (pair) => {
  test.skipIf(!pair[0].available)(`both finish on ${pair[0].name}`, async () => {
    const [left, right] = await Promise.all(pair.map((database) => database.open()));
    for (const [index, world] of [left, right].entries()) {
      await world.table("e");
      await world.insert("e", `10:00:10=${index}`);
    }
    const back = sync({ name: "back", source: { connection: "to" }, target: { table: "c", connection: "default" } });
    const tidemark = await between(left, right, syncTo(), back);
    await run(tidemark, "10:01");
    expect([await left.rows("c", "v"), await right.rows("c", "v")]).toEqual([["1"], ["0"]]);
    expect(
      (await tidemark.verify({ now: at("10:01"), to: at("10:01") })).levels.map(({ compared }) => compared),
    ).toEqual([1, 1]);
  });
});
