import { execFileSync } from "node:child_process";
import { count, defineSync, sql } from "tidemark";
import { describe, expect, test } from "vitest";
import { postgresBin } from "../servers/postgres.js";
import { embedded, postgres } from "../support/databases.js";
import { newestPostgres } from "../support/extra-servers.js";
import { at, expectClean, rollup, run, World } from "../support/world.js";
import { apply, createRole, execute, readAs, refusal, withEvents } from "./support.js";

const newest = newestPostgres();
const BOTH = ["tenant", "k"];

async function built(database, options = {}) {
  const db = await withEvents(database);
  const job = (more) => db.tidemark(rollup({ dimensions: ["tenant"], ...options, ...more }));
  await run(await job({}), "10:00");
  return { db, job };
}

/** Puts on e_1m one of all that a table can have. */
async function furnish(db) {
  const [owner, reader, clerk] = [await createRole(db), await createRole(db), await createRole(db)];
  await execute(
    db,
    `GRANT CREATE ON SCHEMA public TO ${owner}`,
    `ALTER TABLE e_1m OWNER TO ${owner}`,
    `GRANT SELECT ON e_1m TO ${reader} WITH GRANT OPTION`,
    `DO $$ BEGIN SET LOCAL ROLE ${reader}; GRANT SELECT (ts, n) ON e_1m TO ${clerk}; END $$`,
    `REVOKE TRUNCATE ON e_1m FROM ${owner}`,
    "ALTER TABLE e_1m ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    `CREATE POLICY own ON e_1m FOR SELECT TO ${reader}, ${clerk} USING (tenant = 'a')`,
    "CREATE POLICY sane ON e_1m AS RESTRICTIVE USING (n >= 0) WITH CHECK (n < 1000)",
    "CREATE TABLE tenants (name text PRIMARY KEY)",
    "INSERT INTO tenants VALUES ('a'), ('b')",
    `ALTER TABLE e_1m ADD COLUMN id serial PRIMARY KEY, ADD COLUMN touched int, ADD COLUMN twice bigint GENERATED ALWAYS AS (2 * n) STORED,
      ADD CONSTRAINT known FOREIGN KEY (tenant) REFERENCES tenants, ADD CONSTRAINT positive CHECK (n > 0),
      ADD CONSTRAINT small CHECK (s < 1000) NOT VALID, ADD CONSTRAINT apart EXCLUDE (id WITH =),
      ALTER n SET NOT NULL, ALTER n SET DEFAULT 1, ALTER tenant SET STORAGE MAIN, ALTER tenant SET STATISTICS 7,
      ALTER tenant SET (n_distinct = 2), ALTER tenant SET COMPRESSION pglz, SET (fillfactor = 70, toast.autovacuum_enabled = false)`,
    `CREATE INDEX "By tenant" ON e_1m (lower(tenant), ts DESC) INCLUDE (n) WITH (fillfactor = 50) WHERE n > 0`,
    "ALTER TABLE e_1m CLUSTER ON e_1m_pkey, REPLICA IDENTITY USING INDEX e_1m_pkey",
    "CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.touched = 1; RETURN NEW; END $$",
    "CREATE TRIGGER touch BEFORE INSERT OR UPDATE OF n ON e_1m FOR EACH ROW EXECUTE FUNCTION touch()",
    "CREATE TRIGGER unused BEFORE DELETE ON e_1m FOR EACH ROW EXECUTE FUNCTION touch()",
    "ALTER TABLE e_1m DISABLE TRIGGER unused",
    "CREATE STATISTICS related ON tenant, n FROM e_1m",
    "CREATE PUBLICATION feed FOR TABLE e_1m (id, ts, n) WHERE (id > 0)",
    "CREATE VIEW report WITH (security_barrier) AS SELECT sum(n) AS n FROM e_1m",
    ...["TABLE e_1m", "COLUMN e_1m.n", 'INDEX "By tenant"', "STATISTICS related"].map(
      (on) => `COMMENT ON ${on} IS 'it''s ours'`,
    ),
    ...["CONSTRAINT known", "CONSTRAINT e_1m_pkey", "TRIGGER touch", "POLICY own"].map(
      (on) => `COMMENT ON ${on} ON e_1m IS 'why'`,
    ),
  );
  return { reader, clerk };
}

describe.each([postgres, newest])("$name", (database) => {
  test.skipIf(!database.available)("pg_dump shows a rebuilt table as the old one, but for its key", async () => {
    const { db, job } = await built(database);
    await furnish(db);
    const dump = () =>
      execFileSync(
        postgresBin("pg_dump", database === newest || undefined),
        ["-s", "-n", "public", "-T", "e_1m__old*", db.url],
        { encoding: "utf8" },
      )
        .split("\n")
        .filter((line) => !/^(--|\\|$)/.test(line))
        // PostgreSQL 18 names each NOT NULL after the table as it was created.
        .map((line) =>
          line
            .trim()
            .replace(/,$/, "")
            .replace(/ CONSTRAINT \w+ NOT NULL/, " NOT NULL"),
        );
    const before = dump();
    await apply(await job({ dimensions: BOTH }));
    const after = dump();
    expect(before.filter((line) => !after.includes(line))).toEqual([expect.stringContaining("DISTINCT (ts, tenant);")]);
    expect(after.filter((line) => !before.includes(line))).toEqual([
      expect.stringContaining("DISTINCT (ts, tenant, k);"),
    ]);
  });
});

describe.each([postgres, embedded()])("a rebuild on $name", (database) => {
  const it = test.skipIf(!database.available);

  it("keeps each reader to what it could read, and plan lists what is carried over", async () => {
    const { db, job } = await built(database, { rollingViews: { "5m": "e_5m" } });
    const { reader, clerk } = await furnish(db);
    await db.sql(`GRANT SELECT ON e_5m TO ${reader}`);
    const next = await job({ dimensions: BOTH });
    const { notes } = (await next.plan()).jobs[0];
    for (const part of [
      reader,
      "row-level security",
      "policy own",
      "index By tenant",
      "constraint known",
      "trigger touch",
      "publication feed",
      "view public.report",
    ])
      expect(notes.join()).toContain(part);
    await apply(next);
    await db.insert("e", ["10:05", "b", "z", 8]);
    await run(next, "10:06");
    await expectClean(next, { now: at("10:30") });
    expect(await readAs(db, reader, "SELECT tenant || k FROM e_1m")).toBe("ax ay");
    expect(await readAs(db, reader, "SELECT DISTINCT tenant || k FROM e_5m")).toBe("ax ay");
    expect(await readAs(db, clerk, "SELECT n FROM e_1m")).toBe("1 1");
    expect(await readAs(db, clerk, "SELECT s FROM e_1m")).toBe("denied");
    expect(await db.rows("e_1m WHERE k = 'z'", "touched, twice")).toEqual(["1 2"]);
    expect(await db.rows("report", "n")).toEqual(["4"]);
    expect(await db.rows("pg_publication_tables", "tablename, attnames, rowfilter")).toEqual([
      "e_1m {ts,n,id} (id > 0)",
    ]);
    const old = (await db.tables()).find((name) => name.startsWith("e_1m__old"));
    for (const role of [reader, clerk]) expect(await readAs(db, role, `SELECT n FROM ${old}`)).toBe("denied");
    // Nothing that is in use depends on the old table.
    await execute(db, `DROP TABLE ${old}`, "DROP PUBLICATION feed");
  });

  it("hides the table that is being built, and brings no revoked grant back", async () => {
    const db = await withEvents(database);
    const [analyst, auditor] = [await createRole(db), await createRole(db, "IN ROLE pg_read_all_data")];
    await db.sql(`ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO ${analyst}`);
    const job = (dimensions) => db.tidemark(rollup({ dimensions, rollingViews: { "5m": "e_5m" } }));
    await run(await job(["tenant"]), "10:00");
    expect(await readAs(db, analyst, "SELECT n FROM e_1m")).toBe("1 2");
    await execute(
      db,
      `REVOKE SELECT ON e_1m, e_5m FROM ${analyst}`,
      "ALTER TABLE e_1m ENABLE ROW LEVEL SECURITY",
      // The new rows break it, which stops the rebuild just before its swap.
      "ALTER TABLE e_1m ADD CONSTRAINT stop CHECK (s <> 2)",
    );
    const next = await job(["k"]);
    expect((await next.apply({ now: at("10:05") })).jobs[0].passes).toMatchObject([
      { error: expect.stringContaining('"stop"') },
    ]);
    const building = (await db.tables()).find((name) => name.startsWith("e_1m__new"));
    expect(await db.rows(building, "sum(n)")).toEqual(["3"]);
    expect(await readAs(db, analyst, `SELECT n FROM ${building}`)).toBe("denied");
    expect(await readAs(db, auditor, `SELECT n FROM ${building}`)).toBe("");
    await execute(db, "ALTER TABLE e_1m DROP CONSTRAINT stop");
    await run(next, "10:06");
    expect(await db.rows("e_1m", "k")).toEqual(["x", "x", "y"]);
    for (const table of ["e_1m", "e_5m"])
      expect(await db.query(`SELECT has_table_privilege('${analyst}', '${table}', 'SELECT')`)).toEqual(["f"]);
  });

  it.each([
    ["a policy on a dropped dimension", ["CREATE POLICY own ON e_1m USING (tenant = 'a')"], "policy own"],
    ["an index on one", ["CREATE INDEX mine ON e_1m (tenant)"], "index mine"],
    ["a view of one", ["CREATE VIEW mine AS SELECT tenant FROM e_1m"], "view mine"],
    ["a unique index that new rows would break", ["CREATE UNIQUE INDEX mine ON e_1m (ts, n)"], "index mine"],
    ["a materialized view", ["CREATE MATERIALIZED VIEW mine AS SELECT n FROM e_1m"], "materialized view mine"],
    [
      "a foreign key to it",
      ["CREATE TABLE mine (ts timestamptz, t text, FOREIGN KEY (ts, t) REFERENCES e_1m (ts, tenant))"],
      "table mine",
    ],
    ["a child table", ["CREATE TABLE mine () INHERITS (e_1m)"], "table mine"],
    [
      "a function of its row type",
      ["CREATE FUNCTION mine(e_1m) RETURNS int LANGUAGE sql AS 'SELECT 1'"],
      "function mine",
    ],
  ])("is refused for %s, and nothing changes", async (_, statements, named) => {
    const { db, job } = await built(database);
    await execute(db, ...statements);
    const before = [await db.tables(), await db.rows("tidemark.progress", "document")];
    const next = await job({ dimensions: ["k"] });
    expect(await refusal(next.plan())).toContain(named);
    expect(await refusal(next.apply())).toContain(named);
    expect([await db.tables(), await db.rows("tidemark.progress", "document")]).toEqual(before);
    await run(await job({}), "10:01");
  });

  it("is refused before it starts when the server would refuse a step of the swap", async () => {
    const { db, job } = await built(database);
    await db.sql("CREATE POLICY own ON e_1m USING (tenant LIKE 'a%')");
    const tables = await db.tables();

    expect(await refusal((await job({ dimensions: [{ tenant: sql`length(tenant)` }] })).apply())).toContain(
      "operator does not exist",
    );
    expect(await db.tables()).toEqual(tables);
  });

  it("keeps a primary key that still fits, and can be done twice", async () => {
    const db = await withEvents(database);
    await db.table("e_1m", { ts: "time", n: "bigint" }, "ts");
    const job = (grain) => db.tidemark(rollup({ grain, measures: { n: count() } }));
    await apply(await job("1m"));
    for (const grain of ["5m", "10m"]) {
      await apply(await job(grain));
      await db.sql(`DROP TABLE ${(await db.tables()).find((name) => name.startsWith("e_1m__old"))}`);
    }
    expect(await db.rows("pg_indexes WHERE tablename = 'e_1m'", "indexname")).toEqual(["e_1m_pkey"]);
    expect(await db.rows("e_1m", "ts, n")).toEqual(["09:50 3"]);
  });

  it("of a sync keeps one index on time", async () => {
    const db = await withEvents(database);
    const job = (keyColumns) =>
      db.tidemark(defineSync({ name: "c", source: { table: "e", timeColumn: "ts" }, target: "c", keyColumns }));
    await run(await job(["v"]), "10:00");
    await apply(await job(["tenant", "k"]));
    expect(await db.rows("pg_indexes WHERE tablename = 'c'", "substring(indexdef from '\\(.*\\)')")).toEqual([
      "(tenant, k)",
      "(ts)",
    ]);
    expect(await db.rows("c", "v")).toEqual(["1", "2", "4"]);
  });
});

test.skipIf(!postgres.available)(
  "an owner who is no superuser can rebuild, but not under another role's view",
  async () => {
    const db = await withEvents(postgres);
    const [runner, reader] = [await createRole(db, "LOGIN PASSWORD 'secret'"), await createRole(db)];
    const url = Object.assign(new URL(db.url), { username: runner, password: "secret" });
    await execute(
      db,
      `GRANT CREATE ON DATABASE ${url.pathname.slice(1)} TO ${runner}`,
      `GRANT CREATE ON SCHEMA public TO ${runner}`,
      `GRANT SELECT ON e TO ${runner}`,
    );
    const own = await World.open("postgres", { url: url.href });
    const job = (dimensions) => own.tidemark(rollup({ dimensions, rollingViews: { "5m": "e_5m" } }));
    await run(await job(["tenant"]), "10:00");
    await execute(
      db,
      `GRANT SELECT ON e_1m TO ${reader}`,
      "ALTER TABLE e_1m ENABLE ROW LEVEL SECURITY",
      "CREATE POLICY own ON e_1m USING (tenant = 'a')",
      "CREATE VIEW theirs AS SELECT n FROM e_1m",
    );
    const tables = await db.tables();
    expect(await refusal((await job(BOTH)).apply())).toContain("owner of view theirs");
    expect(await db.tables()).toEqual(tables);
    await db.sql("DROP VIEW theirs");
    await apply(await job(BOTH));
    expect(await readAs(db, reader, "SELECT k FROM e_1m")).toBe("x y");
  },
);
