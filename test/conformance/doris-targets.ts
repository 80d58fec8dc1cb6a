import { randomBytes } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { refuseHiddenRows } from "../../src/engines/doris/policies.js";
import type { Database } from "../support/databases.js";
import { adopt, at, retentionSince, rollup, run, succeeds, wall, World } from "../support/world.js";

/** A source with a partition for each day, and a row at each of these times. */
async function withRows(database: Database, ...times: string[]) {
  const world = await database.open();
  await world.sql(`CREATE TABLE e (ts DATETIME NOT NULL, v BIGINT NULL) DUPLICATE KEY (ts)
    AUTO PARTITION BY RANGE (date_trunc(ts, 'day')) () DISTRIBUTED BY HASH (ts) BUCKETS 1
    PROPERTIES ("replication_num" = "1")`);
  await world.sql(`INSERT INTO e VALUES ${times.map((time) => `('${wall(time)}', 1)`).join(", ")}`);
  const expected = (unit: string) => world.query(`SELECT ${world.trunc(unit)}, count(*), sum(v) FROM e GROUP BY 1`);
  /** Writes a row as a person or a late load would, with an epoch that the sequence column lets in. */
  const falsify = (table: string, time: string) =>
    world.sql(`INSERT INTO ${table} (ts, n, s, tidemark_epoch)
      SELECT ts, n, 99, tidemark_epoch FROM ${table} WHERE ts = '${wall(time)}'`);
  return { world, expected, falsify };
}

/** Targets that something other than their job has changed, while the source's partitions stay as they are. */
export function changedTargets(database: Database) {
  describe.skipIf(!database.available)(`${database.name}, with a changed target`, { timeout: 600_000 }, () => {
    test("30 daily sweeps mend edited rows, deleted rows and a dropped partition", async () => {
      const times = ["01-28 08:00", "01-30 08:00", "02-14 08:00", "03-02 08:00", "03-08 08:00", "09:00"];
      const { world, expected, falsify } = await withRows(database, ...times);
      const tidemark = await world.tidemark(rollup({ levels: { "1h": "e_1h" } }));
      await run(tidemark, "10:00");
      await run(tidemark, "10:00", "daily");
      await world.sql("ALTER TABLE e_1m DROP PARTITION p20250201000000");
      await world.sql("DELETE FROM e_1m WHERE ts = '2025-01-30 08:00:00'");
      await falsify("e_1h", "03-02 08:00");
      await falsify("e_1m", "03-08 08:00");
      expect(
        [await world.rows("e_1m"), await world.rows("e_1h")].flat().filter((row) => row.endsWith(" 1")),
      ).toHaveLength(8);
      // The first sweep above began the round.
      for (let day = 2; day <= 30; day++) await run(tidemark, "10:00", "daily");
      expect(await world.rows("e_1m")).toEqual(await expected("minute"));
      expect(await world.rows("e_1h")).toEqual(await expected("hour"));
    });

    test("a table that is dropped under a running job is named as missing", async () => {
      const { world } = await withRows(database, "09:00");
      const tidemark = await world.tidemark(rollup());
      await run(tidemark, "10:00");
      await world.sql("DROP TABLE e");
      const query = (sql) => world.admin.sql(sql).then(({ rows }) => rows);
      const table = { schema: new URL(world.url).pathname.slice(1), name: "e" };
      await expect(refuseHiddenRows(query, [table, { ...table, name: "e_1m" }])).resolves.toBeUndefined();
      const { passes } = await tidemark.run({ kind: "tick", now: at("10:01") });
      expect(passes[0].error).toMatch(/does not exist|Unknown table/);
    });

    test.for([
      ["is about to expire", () => ({ source: { retention: retentionSince("03-06") } })],
      ["no audit would reach", () => ({ sweeps: { audit: false } })],
    ])("the next daily sweep mends a row that %s", async ([, options]) => {
      const { world, expected, falsify } = await withRows(database, "03-07 08:00", "03-08 08:00", "09:00");
      const tidemark = await world.tidemark(rollup(options()));
      await run(tidemark, "10:00");
      await run(tidemark, "10:00", "daily");
      await falsify("e_1m", "03-07 08:00");
      await run(tidemark, "10:00", "daily");
      expect(await world.rows("e_1m")).toEqual(await expected("minute"));
    });

    test("the next daily sweep mends what lands just after the state was lost and the target adopted", async () => {
      const [old, recent] = [12, 2].map(
        (days) => `${new Date(Date.now() - days * 86_400_000).toISOString().slice(0, 10)} 08:00`,
      );
      const { world, expected, falsify } = await withRows(database, old, recent);
      const tidemark = await world.tidemark(rollup());
      await succeeds(tidemark.run());
      await world.sql(`DROP TABLE ${world.connection.stateDatabase ?? "tidemark"}.jobs`);
      expect((await tidemark.apply({ adopt: true })).errors).toBeUndefined();
      await succeeds(tidemark.run());
      await succeeds(tidemark.run({ kind: "daily" }));
      for (const time of [old, recent]) await falsify("e_1m", time);
      await succeeds(tidemark.run({ kind: "daily" }));
      expect(await world.rows("e_1m")).toEqual(await expected("minute"));
    });

    test("an immutable partition fails the pass that must change it, and no other", async () => {
      const { world, expected } = await withRows(database, "02-14 08:00", "03-08 08:00", "09:00");
      const tidemark = await world.tidemark(rollup());
      await run(tidemark, "10:00");
      await world.sql('ALTER TABLE e_1m MODIFY PARTITION (p20250201000000) SET ("mutable" = "false")');
      await world.sql("INSERT INTO e VALUES ('2025-03-01 08:00:00', 1)");
      await succeeds(tidemark.rerun("e", { from: at("02-01"), to: at("03-02"), now: at("10:00") }));

      await world.sql("INSERT INTO e VALUES ('2025-02-14 08:00:10', 1), ('2025-03-10 10:00:10', 1)");
      await run(tidemark, "10:01", "tick");
      const { passes } = await tidemark.run({ kind: "daily", now: at("10:01") });
      expect(passes).toMatchObject([{ error: expect.stringContaining("immutable partition p20250201000000") }]);

      await world.sql(/ALTER TABLE [^;]*/.exec(passes[0].error)[0]);
      await run(tidemark, "10:01", "daily");
      expect(await world.rows("e_1m")).toEqual(await expected("minute"));
    });

    test("only a user who can see row policies saves its rows, and others adopt it if none would change", async () => {
      const { world } = await withRows(database, "09:00");
      for (const table of ["e_1m", "e_1h"]) await world.table(table, { ts: "time", n: "bigint", s: "bigint" }, "ts");
      await world.insert("e_1m", ["09:00", 1, 99]);
      const user = `tidemark_test_${randomBytes(6).toString("hex")}`;
      await world.sql(`CREATE USER '${user}' IDENTIFIED BY '${user}'`);
      onTestFinished(() => world.sql(`DROP USER '${user}'`));
      for (const each of [new URL(world.url).pathname.slice(1), world.connection.stateDatabase ?? "tidemark"]) {
        await world.sql(`CREATE DATABASE IF NOT EXISTS ${each}`);
        await world.sql(`GRANT SELECT_PRIV, LOAD_PRIV, CREATE_PRIV ON ${each}.* TO '${user}'`);
      }
      const url = Object.assign(new URL(world.url), { username: user, password: user }).href;
      const asUser = await World.open("doris", { ...world.connection, url });
      const runner = await asUser.tidemark(rollup());
      const [tables, now] = [await world.tables(), at("10:00")];
      for (const { errors } of [await runner.plan({ now }), await runner.apply({ now, adopt: true })])
        expect(errors).toMatchObject([{ error: expect.stringMatching(/row policy.*ADMIN_PRIV/s) }]);
      expect(await world.tables()).toEqual(tables);

      const { adoptions } = await adopt(await world.tidemark(rollup()));
      expect(await world.rows(adoptions[0].savedIn)).toEqual(["09:00 1 99"]);
      await run(runner, "10:00");
      expect(await world.rows("e_1m")).toEqual(["09:00 1 1"]);

      await world.insert("e_1h", ["09:00", 1, 1]);
      const hourly = await asUser.tidemark(rollup({ name: "hourly", target: "e_1h", grain: "1h" }));
      expect((await adopt(hourly)).adoptions).toMatchObject([{ rows: 0, savedIn: null }]);
    });
  });
}
