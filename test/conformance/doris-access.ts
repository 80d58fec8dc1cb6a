import { randomBytes } from "node:crypto";
import { createTidemark } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import type { Database } from "../support/databases.js";
import { at, refusal, rollup, run } from "../support/world.js";
import { sync } from "../sync/scene.js";

const EVENTS = `(ts DATETIME(6) NULL, v BIGINT NULL) DUPLICATE KEY (ts) DISTRIBUTED BY HASH (ts) BUCKETS 1
  PROPERTIES ("replication_num" = "1")`;

/** A runner who is no administrator, and beside its database another, whose table `e` it has no right on. */
export async function withRunner(world, rights = "SELECT_PRIV, LOAD_PRIV, CREATE_PRIV, DROP_PRIV") {
  const user = `tidemark_test_${randomBytes(6).toString("hex")}`;
  const [own, other] = [new URL(world.url).pathname.slice(1), `${user}_private`];
  await world.sql(`CREATE USER '${user}' IDENTIFIED BY '${user}'`);
  await world.sql(`CREATE DATABASE ${other}`);
  onTestFinished(async () => {
    await world.sql(`DROP USER '${user}'`);
    await world.sql(`DROP DATABASE ${other} FORCE`);
  });
  for (const each of [own, world.connection.stateDatabase ?? "tidemark"]) {
    await world.sql(`CREATE DATABASE IF NOT EXISTS ${each}`);
    await world.sql(`GRANT ${rights} ON ${each}.* TO '${user}'`);
  }
  await world.sql(`CREATE TABLE ${other}.e ${EVENTS}`);
  const url = Object.assign(new URL(world.url), { username: user, password: user }).href;
  return {
    own,
    other,
    open: async (job) => {
      const tidemark = await createTidemark({ connections: { default: { ...world.connection, url } }, jobs: [job] });
      onTestFinished(() => tidemark.close());
      return tidemark;
    },
    underPolicy: async <T>(table: string, using: string, work: () => Promise<T>): Promise<T> => {
      await world.sql(`CREATE ROW POLICY ${user} ON ${table} AS RESTRICTIVE TO ${user} USING (${using})`);
      return work().finally(() => world.sql(`DROP ROW POLICY ${user} ON ${table} FOR ${user}`));
    },
  };
}

async function errorOf(tidemark, kind: string, now: string) {
  return (await tidemark.run({ kind, now: at(now) })).passes[0]?.error;
}

/** What a running job may write, what its user is shown, and who can read its copy. */
export function dorisAccess(database: Database) {
  describe.skipIf(!database.available)(`access on ${database.name}`, { timeout: 300_000 }, () => {
    test.each([
      ["a rollup", rollup({ target: "c" })],
      ["a sync with a key", sync({ keyColumns: ["ts"] })],
      ["a sync without a key", sync()],
      ["a sync into a DUPLICATE KEY table", sync({ columns: ["ts", "v"] })],
    ])("%s that is running leaves a table that takes its target's name alone", async (name, job) => {
      const world = await database.open();
      await world.table("e");
      if (name.includes("DUPLICATE")) await world.sql(`CREATE TABLE c ${EVENTS}`);
      await world.insert("e", "09:58=1", "09:59=2");
      const tidemark = await world.tidemark(job);
      await run(tidemark, "10:00");
      await world.sql("ALTER TABLE c RENAME ours");
      await world.sql("CREATE TABLE c LIKE ours");
      await world.sql("INSERT INTO c SELECT * FROM ours");
      const theirs = await world.rows("c", "*");
      await world.sql("DELETE FROM e WHERE v = 2");
      await world.insert("e", "09:59=5", "10:00=7");
      const error = await errorOf(tidemark, "tick", "10:01");
      expect(await world.rows("c", "*")).toEqual(theirs);
      expect(error).toContain('"c" has rows that this job did not write');
      await tidemark.apply({ adopt: true, now: at("10:01") });
      await run(tidemark, "10:02");
      expect(await world.rows("c", "count(*)")).toEqual(["3"]);
    });

    test.each([
      ["tick", "v = 1", "its source"],
      ["hourly", "v = 1", "its source"],
      ["tick", "1 = 0", "its source"],
      ["tick", "v = 1", "a table that it may not read, beneath a view"],
      ["hourly", "v = 1", "a table that it may not read, beneath a view"],
    ])("the next %s pass writes nothing under a new row policy (%s) on %s", async (kind, using, on) => {
      const world = await database.open();
      const { own, other, open, underPolicy } = await withRunner(world);
      const table = `${on === "its source" ? own : other}.e`;
      if (on === "its source") await world.sql(`CREATE TABLE e LIKE ${other}.e`);
      else await world.sql(`CREATE VIEW e AS SELECT ts, v FROM ${table} WHERE v > 0`);
      await world.sql(
        `INSERT INTO ${table} (ts, v) VALUES ${[1, 1, 2].map((v) => `('2025-03-10 09:59:00', ${v})`).join()}`,
      );
      const tidemark = await open(rollup({ source: { retention: "forever" } }));
      await run(tidemark, "10:00");
      const error = await underPolicy(table, using, () => errorOf(tidemark, kind, "10:01"));
      expect(await world.rows("e_1m")).toEqual(["09:59 3 4"]);
      expect(error).toContain('now hides rows of "e"');
      await run(tidemark, "10:02", kind);
    });

    test("a policy whose values change places is a changed policy", async () => {
      const world = await database.open();
      const { own, open, underPolicy } = await withRunner(world);
      await world.table("e");
      await world.insert("e", "09:59=2");
      const tidemark = await open(rollup());
      await underPolicy(`${own}.e`, "v > 1 AND v < 3", () => run(tidemark, "10:00"));
      const error = await underPolicy(`${own}.e`, "v > 3 AND v < 1", () => errorOf(tidemark, "hourly", "11:00"));
      expect(error).toContain("tidemark apply");
      expect(await world.rows("e_1m")).toEqual(["09:59 1 2"]);
    });

    test.each([
      ["reads another database", "is in another database"],
      ["joins another database", "is in another database"],
      ["fills an empty table from another database", "is in another database"],
      ["reads a table that has a row policy", "has a row policy"],
      ["is run by a user who cannot list row policies", "may have a row policy"],
    ])("a new copy that %s waits for apply", async (how, why) => {
      const world = await database.open();
      const { own, other, open, underPolicy } = await withRunner(world);
      await world.table("e");
      await world.insert("e", "09:59=1");
      await world.sql(`INSERT INTO ${other}.e SELECT ts, v FROM e`);
      const isCreated = how.startsWith("fills");
      if (isCreated) await world.sql(`CREATE TABLE c LIKE ${other}.e`);
      if (how.startsWith("joins"))
        await world.sql(`CREATE VIEW j AS SELECT e.ts, p.v FROM e JOIN ${other}.e p ON p.ts = e.ts`);
      const table = how.startsWith("joins") ? "j" : how.includes("another") ? `${other}.e` : "e";
      const job = sync({ source: { table } });
      const start = () => (how.includes("cannot list") ? open(job) : world.tidemark(job));
      const check = async () => {
        const tidemark = await start();
        expect(await refusal(tidemark)).toMatch(new RegExp(`${why}.*"tidemark apply c"`));
        if (isCreated) expect(await world.rows("c", "count(*)")).toEqual(["0"]);
        else expect(await world.sql("SHOW TABLES")).not.toContainEqual({ [`Tables_in_${own}`]: "c" });
        expect((await tidemark.plan()).jobs[0].notes).toContainEqual(
          expect.stringContaining(`SELECT_PRIV on ${own}.*`),
        );
        expect((await tidemark.apply({ now: at("10:00") })).errors).toBeUndefined();
        await run(await start(), "10:00");
        expect(await world.rows("c", "ts, v")).toEqual(["09:59 1"]);
      };
      await (why === "has a row policy" ? underPolicy(`${own}.e`, "v = 9", check) : check());
    });
  });
}
