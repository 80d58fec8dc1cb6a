import { randomBytes } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { connectDoris } from "../doris/double/index.js";
import { rollup, run, World } from "../support/world.js";
import { apply, execute, refusal, withEvents } from "./support.js";

const serverUrl = process.env.TIDEMARK_TEST_DORIS_URL?.trim();
const urlOf = (parts) => Object.assign(new URL(serverUrl!), parts).href;

async function send(url, ...statements) {
  const client = await connectDoris(url);
  try {
    let rows: any;
    for (const sql of statements) [rows] = await client.query({ sql, rowsAsArray: true });
    return rows;
  } finally {
    await client.end();
  }
}

/** A target as a person would have made it, and a user. The test touches only what it names itself. */
async function open(properties = "") {
  const name = `tidemark_test_${randomBytes(6).toString("hex")}`;
  const [root, stateDatabase] = [urlOf({ pathname: "/" }), `${name}_state`];
  const databases = [name, stateDatabase];
  onTestFinished(async () => {
    await send(
      root,
      `DROP USER IF EXISTS ${name}`,
      ...databases.map((each) => `DROP DATABASE IF EXISTS ${each} FORCE`),
    );
  });
  await send(root, ...databases.map((each) => `CREATE DATABASE ${each}`), `CREATE USER ${name}`);
  const connection = { url: urlOf({ pathname: `/${name}` }), stateDatabase, replicas: 1, buckets: 1 };
  const db = await withEvents({ open: () => World.open("doris", connection) });
  await db.sql(`CREATE TABLE e_1m (ts DATETIME NOT NULL, tenant VARCHAR(64) NULL COMMENT "who's it", n BIGINT NULL,
      s DECIMAL(38, 0) NULL, note VARCHAR(8) NULL DEFAULT "none")
    UNIQUE KEY (ts, tenant) COMMENT "it's ours" DISTRIBUTED BY HASH (ts) BUCKETS 2 PROPERTIES ("replication_num" = "1"${properties})`);
  const job = (dimensions) => rollup({ dimensions });
  await run(await db.tidemark(job(["tenant"])), "10:00");
  const userUrl = urlOf({ pathname: `/${name}`, username: name, password: "" });
  const read = (table) =>
    send(userUrl, `SELECT tenant FROM ${table} ORDER BY 1`).then(
      (rows: string[][]) => rows.join(" "),
      (error) => error.message,
    );
  return { db, job, name, read, userUrl, stateDatabase };
}

describe.skipIf(!serverUrl)("a rebuild on a real Doris", { timeout: 300_000 }, () => {
  test("carries over grants, comments, properties and other columns", async () => {
    const { db, job, name, read } = await open(', "bloom_filter_columns" = "n", "compression" = "zstd"');
    await db.sql(`GRANT SELECT_PRIV ON ${name}.e_1m TO ${name}`);
    const shown = async () => (await db.sql("SHOW CREATE TABLE e_1m"))[0]["Create Table"].split(/,?\n/);
    const before = await shown();
    const next = await db.tidemark(job(["tenant", "k"]));
    expect((await next.plan()).jobs[0].notes.join()).toContain("column note");
    await apply(next);
    const after = await shown();
    expect(before.filter((line) => !after.includes(line)).map((line) => line.trim().split(" ")[0])).toEqual([
      "`tenant`",
      "UNIQUE",
      "DISTRIBUTED",
    ]);
    expect(after.join("\n")).toMatch(/`tenant` .* COMMENT .who\\?'s it[^]*BUCKETS 2/);
    expect(await db.rows("e_1m", "k, s, note")).toEqual(["x 1 none", "x 4 none", "y 2 none"]);
    expect(await read("e_1m")).toBe("a a b");
    expect(await read((await db.tables()).find((table) => table.startsWith("e_1m__old")))).toMatch(/denied/i);
  });

  test("is refused under a row policy, which guards only the target's name", async () => {
    const { db, job, name, read, userUrl, stateDatabase } = await open();
    await execute(
      db,
      ...[name, stateDatabase].map(
        (each) => `GRANT SELECT_PRIV, LOAD_PRIV, CREATE_PRIV, ALTER_PRIV ON ${each}.* TO ${name}`,
      ),
      `CREATE ROW POLICY own ON ${name}.e_1m AS RESTRICTIVE TO ${name} USING (tenant = 'a')`,
    );
    onTestFinished(() => execute(db, `DROP ROW POLICY own ON ${name}.e_1m FOR ${name}`));
    const tables = await db.tables();
    expect(await refusal((await db.tidemark(job(["tenant", "k"]))).apply())).toContain("row policy own");
    const asUser = await World.open("doris", { ...db.connection, url: userUrl });
    expect(await refusal((await asUser.tidemark(job(["tenant", "k"]))).apply())).toContain("ADMIN_PRIV");
    expect(await db.tables()).toEqual(tables);
    expect(await read("e_1m")).toBe("a");

    await run(await db.tidemark(rollup({ dimensions: ["tenant"], rollingViews: { "5m": "e_5m" } })), "10:01");
    expect(await read("e_5m")).toBe("a");

    await execute(
      db,
      `CREATE TABLE other (tenant VARCHAR(64)) DISTRIBUTED BY HASH (tenant) BUCKETS 1 PROPERTIES ("replication_num" = "1")`,
      "INSERT INTO other SELECT tenant FROM e_1m",
      'ALTER TABLE e_1m REPLACE WITH TABLE other PROPERTIES ("swap" = "true")',
    );
    expect([await read("e_1m"), await read("other")]).toEqual(["a", "a b"]);
  });

  test("is refused for a bloom filter on a column that goes", async () => {
    const { db, job } = await open(', "bloom_filter_columns" = "tenant"');
    expect(await refusal((await db.tidemark(job(["k"]))).plan())).toContain('bloom filter uses the column "tenant"');
  });
});
