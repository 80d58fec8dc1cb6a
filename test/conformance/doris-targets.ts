import { describe, expect, test } from "vitest";
import type { Database } from "../support/databases.js";
import { retentionSince, rollup, run, succeeds, wall } from "../support/world.js";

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
  });
}
