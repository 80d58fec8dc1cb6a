import { randomBytes } from "node:crypto";
import pg from "pg";
import { approxCountDistinct, count, createTidemark, defineQueueRollup, defineSync, sql } from "tidemark";
import { describe, expect, test } from "vitest";
import { embedded, hasSketchExtensions, postgres } from "../support/databases.js";
import { newestPostgres } from "../support/extra-servers.js";
import { at, expectClean, rollup, run } from "../support/world.js";
import { apply, execute, refusal, withEvents } from "./support.js";

const source = { table: "e", timeColumn: "ts" };
const newest = newestPostgres();
const incompressible = (length) => randomBytes(length).toString("base64").slice(0, length);

describe.each([postgres, embedded()])("on $name", (database) => {
  const it = test.skipIf(!database.available);

  it.each([
    ["text", 3210, {}],
    ["text", 20_000, { track: { by: "xid" } }],
    ["jsonb", 3210, {}],
    ["bytea", 3210, {}],
  ])("a %s dimension of %i characters is stored whole (%j)", async (type, length, options) => {
    const db = await withEvents(database);
    const column = { text: "k", jsonb: sql`to_jsonb(k)`, bytea: sql`convert_to(k, 'UTF8')` }[type];
    const tidemark = await db.tidemark(
      rollup({ dimensions: [{ d: column }, "tenant"], levels: { "1h": "e_1h" }, ...options }),
    );
    await apply(tidemark, "10:00");
    await run(tidemark, "10:00");
    const long = incompressible(length);
    await db.insert("e", ["10:00", null, `${long}\\1`, 8], ["10:00", null, `${long}\\2`, 16], ["10:00", "a", null, 32]);
    await run(tidemark, "10:01");
    await db.insert("e", ["10:00", null, `${long}\\1`, 64], ["10:00", "a", null, 128]);
    await run(tidemark, "10:02");
    for (const table of ["e_1m", "e_1h"])
      expect(await db.rows(`${table} WHERE ts >= '${at("10:00")}'`, "n, s")).toEqual(["1 16", "2 160", "2 72"]);
    await expectClean(tidemark, { from: at("09:00"), to: at("10:01") });
  });

  it("a long value goes through a first run, a rebuild and a sync's key", async () => {
    const db = await withEvents(database);
    await db.insert("e", ["09:00", "c", incompressible(3210), 8]);
    await run(
      await db.tidemark(
        rollup({ dimensions: ["k"] }),
        defineSync({ name: "c", source, target: "c", keyColumns: ["tenant", "k"] }),
      ),
      "10:00",
    );
    await apply(await db.tidemark(rollup({ dimensions: ["k"], grain: "5m" })));
    await apply(await db.tidemark(rollup({ dimensions: ["k", "tenant"], grain: "5m", target: "e_1m" })), "10:06");
    for (const table of ["e_1m", "c"]) expect(await db.rows(table, "count(*), max(length(k))")).toEqual(["4 3210"]);
  });

  it("a value too long for the user's own index is blamed on its dimension", async () => {
    const db = await withEvents(database);
    const tidemark = await db.tidemark(rollup({ dimensions: ["k"] }));
    await run(tidemark, "10:00");
    await db.sql("CREATE INDEX mine ON e_1m (k)");
    await db.insert("e", ["10:00", "a", incompressible(3210), 8]);
    const { passes } = await tidemark.run({ now: at("10:01") });
    expect(JSON.stringify(passes[0])).toMatch(/dimension k is too long.*mine.*left\(k, 500\)/);
  });

  it("plan refuses a key of more columns than an index takes", async () => {
    const db = await database.open();
    const names = Array.from({ length: 32 }, (_, index) => `d${index}`);
    await db.table("e", { ts: "time", v: "bigint", ...Object.fromEntries(names.map((name) => [name, "int"])) });
    await db.sql("INSERT INTO e (ts) VALUES ('2025-03-10 09:00Z')");
    expect(await refusal((await db.tidemark(rollup({ dimensions: names }))).plan())).toContain("key columns");
    await run(await db.tidemark(rollup({ dimensions: names.slice(1) })), "10:00");
    expect(await db.rows("e_1m", "n")).toEqual(["1"]);
  });

  it.each([[["id"]], [[]], [["id", "twice"]]])(
    "a sync keyed by %j fills a table that generates a column",
    async (keyColumns) => {
      const db = await database.open();
      await execute(
        db,
        `CREATE TABLE e (ts timestamptz, id int GENERATED ALWAYS AS IDENTITY, v int NOT NULL,
        twice int NOT NULL GENERATED ALWAYS AS (2 * v) STORED${keyColumns.length > 0 ? `, PRIMARY KEY (${keyColumns.join()})` : ""})`,
        "CREATE TABLE c (LIKE e INCLUDING ALL)",
        "INSERT INTO e (ts, v) VALUES ('2025-03-09 09:00Z', 1), ('2025-03-10 09:59Z', 2)",
      );
      const tidemark = await db.tidemark(
        defineSync({ name: "c", source, target: "c", ...(keyColumns.length > 0 && { keyColumns }) }),
      );
      await run(tidemark, "10:00");
      await db.sql("UPDATE e SET v = 5 WHERE v = 2");
      await run(tidemark, "10:01");
      expect(await db.rows("c", "id, v, twice")).toEqual(["1 1 2", "2 5 10"]);
      await expectClean(tidemark, { now: at("10:01") });
    },
  );

  it("plan refuses a target that generates what the job must write", async () => {
    const db = await withEvents(database);
    await db.sql("CREATE TABLE e_1m (ts timestamptz PRIMARY KEY, n bigint, s numeric GENERATED ALWAYS AS (n) STORED)");
    expect(await refusal((await db.tidemark(rollup())).plan())).toContain("DROP EXPRESSION");
    await db.sql(
      "CREATE TABLE c (ts timestamptz, tenant text, k text, v bigint GENERATED ALWAYS AS IDENTITY, PRIMARY KEY (tenant, k))",
    );
    const sync = defineSync({ name: "c", source, target: "c", keyColumns: ["tenant", "k"] });
    expect(await refusal((await db.tidemark(sync)).plan())).toContain("SET GENERATED BY DEFAULT");
  });
});

test.skipIf(!newest.available)("a sync from another database fills a table with a virtual column", async () => {
  const [from, to] = [await newest.open(), await newest.open()];
  const columns = "ts timestamptz, id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id)";
  await execute(from, `CREATE TABLE e (${columns})`, "INSERT INTO e VALUES ('2025-03-09 09:00Z', 1)");
  await to.sql(`CREATE TABLE c (${columns})`);
  const job = defineSync({
    name: "c",
    source: { ...source, connection: "from" },
    target: { table: "c", connection: "default" },
    keyColumns: ["id"],
  });
  const tidemark = await createTidemark({
    connections: { default: to.url, from: from.url },
    jobs: [job],
    metrics: { listen: false },
  });
  await run(tidemark, "10:00").finally(() => tidemark.close());
  expect(await to.rows("c", "id, twice")).toEqual(["1 2"]);
});

describe.skipIf(!postgres.available)(
  "with the state schema first on the search path, as for a role named tidemark",
  () => {
    async function open() {
      const db = await withEvents(postgres);
      await execute(
        db,
        "CREATE SCHEMA tidemark",
        `ALTER DATABASE ${new URL(db.url).pathname.slice(1)} SET search_path = tidemark, public`,
      );
      const inState = () =>
        db.rows(
          "pg_class WHERE relnamespace = 'tidemark'::regnamespace AND relkind IN ('r', 'v') AND relname ~ '^[eq]_'",
          "relname",
        );
      return { db, inState };
    }

    test.skipIf(!hasSketchExtensions)(
      "nothing new lands there, and a state table is never taken for a target",
      async () => {
        const { db, inState } = await open();
        await db.table("q");
        await run(
          await db.tidemark(
            rollup({ measures: { n: count(), u: approxCountDistinct("k") }, rollingViews: { "5m": "e_5m" } }),
          ),
          "10:00",
        );
        const queue = defineQueueRollup({
          name: "q",
          source: { ...source, table: "q" },
          rollups: [{ target: "q_1m", measures: { n: count() } }],
        });
        await apply(await db.tidemark(queue));
        await run(await db.tidemark(rollup({ name: "p", target: "progress" })), "10:00");
        expect(await inState()).toEqual([]);
        expect(await db.rows("pg_extension WHERE extname = 'hll'", "extnamespace::regnamespace")).toEqual(["public"]);
        expect(await db.rows("public.progress", "sum(n)")).toEqual(["3"]);
        expect(await refusal((await db.tidemark(rollup({ name: "x", target: "tidemark.e_x" }))).plan())).toContain(
          "another schema",
        );
      },
    );

    test("what is already there goes on, through a rebuild too", async () => {
      const { db, inState } = await open();
      await db.sql(
        "CREATE TABLE tidemark.e_1m (ts timestamptz NOT NULL, n bigint, s numeric, UNIQUE NULLS NOT DISTINCT (ts))",
      );
      await run(await db.tidemark(rollup()), "10:00");
      await apply(await db.tidemark(rollup({ dimensions: ["k"] })));
      expect(await inState()).toEqual(["e_1m", expect.stringContaining("e_1m__old")]);
      expect(await db.rows("tidemark.e_1m", "k")).toEqual(["x", "x", "y"]);
    });

    test("the remedy for a lost progress table drops nothing, and works", async () => {
      const { db } = await open();
      await run(await db.tidemark(rollup()), "10:00");
      await db.sql("DROP TABLE tidemark.progress CASCADE");
      const other = () => db.tidemark(rollup({ name: "other", target: "other" }));
      const error = await refusal((await other()).apply());
      expect(error).not.toContain("DROP");
      await db.sql(/CREATE TABLE[^;]*/.exec(error)![0]);
      await apply(await other());
    });
  },
);

describe.skipIf(!postgres.available)("set-up that races", () => {
  test.skipIf(!hasSketchExtensions)("with another session's CREATE EXTENSION succeeds", async () => {
    const db = await withEvents(postgres);
    const other = new pg.Client({ connectionString: db.url });
    await other.connect();
    await other.query("BEGIN; CREATE EXTENSION hll");
    const running = run(await db.tidemark(rollup({ measures: { u: approxCountDistinct("k") } })), "10:00");
    const waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'";
    await expect.poll(() => db.rows(waiting, "count(*)"), { interval: 5, timeout: 60_000 }).toEqual(["1"]);
    await other.query("COMMIT");
    await other.end();
    await running;
    expect(await db.rows("e_1m", "u")).toEqual(["1", "2"]);
  });

  test("among runners on a fresh database succeeds for all", async () => {
    const db = await withEvents(postgres);
    const runners = await Promise.all(
      ["a", "b", "c", "d"].map(async (name) => {
        await db.sql(`CREATE TABLE ${name} AS TABLE e`);
        const options = { name, target: `${name}_1m`, measures: { u: approxCountDistinct("k") }, track: { by: "xid" } };
        return db.tidemark(rollup({ source: { table: name }, ...options }));
      }),
    );
    await Promise.all(runners.map((tidemark) => apply(tidemark).then(() => run(tidemark, "10:06"))));
    for (const name of "abcd") expect(await db.rows(`${name}_1m`, "u")).toEqual(["1", "2"]);
  });
});
