import { execFileSync } from "node:child_process";
import { count, defineQueueRollup, defineSync } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { createDatabase, postgresBin, postgresInstalled, startPostgres } from "../servers/postgres.js";
import { onDemand } from "../support/extra-servers.js";
import { rollup, run, World } from "../support/world.js";
import { apply, execute, withEvents } from "./support.js";

const server = onDemand(() =>
  startPostgres({ settings: { wal_level: "logical", wal_retrieve_retry_interval: "100ms" } }),
);
const logical = { open: async () => World.open("postgres", { url: await createDatabase((await server()).url) }) };
const source = { table: "e", timeColumn: "ts" };

function copySchema(from, to, ...options) {
  const input = execFileSync(postgresBin("pg_dump"), ["-s", "--no-publications", ...options, from.url]);
  execFileSync(postgresBin("psql"), ["-q", "-v", "ON_ERROR_STOP=1", to.url], { input });
}

/** A database with the same tables, subscribed to the publication `feed`. */
async function subscribe(db) {
  const replica = await logical.open();
  copySchema(db, replica);
  // Within one server, CREATE SUBSCRIPTION would wait for itself if it made the slot.
  const slot = new URL(db.url).pathname.slice(1);
  await db.sql(`SELECT pg_create_logical_replication_slot('${slot}', 'pgoutput')`);
  await replica.sql(
    `CREATE SUBSCRIPTION feed CONNECTION '${db.url}' PUBLICATION feed WITH (create_slot = false, slot_name = '${slot}')`,
  );
  onTestFinished(() => execute(replica, "DROP SUBSCRIPTION feed"));
  await expect
    .poll(() => replica.rows("pg_subscription_rel", "DISTINCT srsubstate IN ('r', 's')"), { timeout: 60_000 })
    .toEqual(["t"]);
  return replica;
}

async function expectSame(db, replica, ...tables) {
  for (const table of tables) {
    const rows = await db.rows(table, "*");
    expect(rows).not.toEqual([]);
    await expect.poll(() => replica.rows(table, "*"), { timeout: 60_000 }).toEqual(rows);
  }
}

describe.skipIf(!postgresInstalled)("under a publication", () => {
  test.each(["before the first run", "after it", "after tables were made with no replica identity"])(
    "FOR ALL TABLES, created %s, passes succeed and a subscriber gets the same rows",
    async (when) => {
      const db = await withEvents(logical);
      const publish = () => db.sql("CREATE PUBLICATION feed FOR ALL TABLES");
      await execute(
        db,
        "ALTER TABLE e ADD PRIMARY KEY (v), ADD doc json DEFAULT '{}'",
        "CREATE TABLE q (ts timestamptz, id serial PRIMARY KEY)",
        "INSERT INTO q VALUES ('2025-03-10 09:59Z')",
      );
      if (when.startsWith("before")) await publish();
      const tidemark = await db.tidemark(
        rollup({ dimensions: ["k"], levels: { "1h": "e_1h" }, track: { by: "xid" } }),
        defineSync({ name: "keyed", source, target: "keyed", keyColumns: ["v"], columns: ["v", "k", "doc"] }),
        defineSync({ name: "keyless", source, target: "keyless", columns: ["v", "k"] }),
        defineQueueRollup({
          name: "q",
          source: { ...source, table: "q" },
          rollups: [{ target: "q_1m", measures: { n: count() } }],
        }),
      );
      await apply(tidemark, "10:00");
      await run(tidemark, "10:00");
      const plain = ["e_1m", "e_1h", "keyless", "q_1m"];
      if (when.includes("no replica"))
        for (const table of plain) await db.sql(`ALTER TABLE ${table} REPLICA IDENTITY DEFAULT`);
      if (!when.startsWith("before")) await publish();
      await db.sql("INSERT INTO q VALUES ('2025-03-10 09:59Z')");
      await db.insert("e", ["09:59", "a", null, 8]);
      await run(tidemark, "10:01");

      const replica = await subscribe(db);
      await db.insert("e", ["09:59", "a", null, 16]);
      await execute(
        db,
        "DELETE FROM e WHERE v = 2",
        "UPDATE e SET k = 'z' WHERE v = 4",
        "INSERT INTO q VALUES ('2025-03-10 09:59Z')",
      );
      await run(tidemark, "10:02");
      expect(await db.rows("e_1h", "k, s")).toEqual(["NULL 24", "x 1", "z 4"]);
      await expectSame(db, replica, ...plain, "keyed", "tidemark.progress", "tidemark.cursors");
      const unidentified = `pg_class c WHERE relkind = 'r' AND relnamespace = 'tidemark'::regnamespace AND relreplident = 'd'
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)`;
      expect(await db.rows(unidentified, "relname")).toEqual([]);
    },
  );

  test("a subscriber follows a rebuild by the steps that plan gives", async () => {
    const db = await withEvents(logical);
    await run(await db.tidemark(rollup()), "10:00");
    await db.sql("CREATE PUBLICATION feed FOR TABLE e_1m");
    const replica = await subscribe(db);
    const next = await db.tidemark(rollup({ dimensions: ["k"] }));
    expect((await next.plan()).jobs[0].notes.join()).toContain("subscribers of feed must create e_1m anew");
    await apply(next);
    await replica.sql("DROP TABLE e_1m");
    copySchema(db, replica, "-t", "e_1m");
    await replica.sql("ALTER SUBSCRIPTION feed REFRESH PUBLICATION");
    await db.insert("e", ["10:05", "a", "x", 8]);
    await run(next, "10:06");
    await expectSame(db, replica, "e_1m");
  });
});
