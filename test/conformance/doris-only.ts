import { count, countDistinct, defineSync, sql } from "tidemark";
import { describe, expect, test } from "vitest";
import type { Database } from "../support/databases.js";
import { expectClean, rollup, run } from "../support/world.js";

const ONE_REPLICA = 'PROPERTIES ("replication_num" = "1")';

/** A query of the numbers `i` from 0 up to `size`, which is a multiple of 100. */
async function numbers(world, size) {
  await world.table("numbers", { n: "int" });
  await world.insert("numbers", ...Array.from({ length: Math.max(size / 100, 100) }, (_, n) => [n]));
  return `(SELECT a.n * 100 + b.n AS i FROM numbers a CROSS JOIN numbers b WHERE a.n < ${size / 100} AND b.n < 100) s`;
}

/** What only Doris can get wrong. Each ran into a fault of a real server, which the double imitates. */
export function dorisOnly(database: Database, { isReal = false } = {}) {
  describe.skipIf(!database.available)(`${database.name}, in particular`, { timeout: 300_000 }, () => {
    test("a tick writes to an old and a new partition at once", async () => {
      const world = await database.open();
      await world.table("e", { ts: "time", k: "int", v: "bigint" });
      await world.insert("e", ["11-30 23:58:10", 0, 1]);
      const tidemark = await world.tidemark(rollup({ dimensions: ["k"], lookback: "10m" }));
      await run(tidemark, "11-30 23:59");
      const time = "seconds_add(CAST('2025-11-30 23:55:00' AS DATETIME), CAST(i AS INT))";
      await world.sql(`INSERT INTO e SELECT i + 10, ${time}, i % 20, i FROM ${await numbers(world, 600)}`);
      await run(tidemark, "12-01 00:05:01", "tick");
      expect(await world.rows("e_1m", "ts, k, n, s")).toEqual(
        await world.query(`SELECT ${world.trunc("minute")} AS t, k, count(*) AS n, sum(v) AS s FROM e GROUP BY 1, 2`),
      );
    });

    test("countDistinct is exact in very many groups", async () => {
      const world = await database.open();
      const [size, groups] = isReal ? [134_400, 130_000] : [6000, 50];
      await world.table("e", { ts: "time", k: "int", v: "bigint" });
      const rows = `SELECT i, '2025-03-10 10:00:10' AS ts, i % ${groups} AS k, i AS v FROM ${await numbers(world, size)}`;
      await world.sql(`INSERT INTO e ${rows}`);
      const measures = { users: countDistinct("v") };
      const tidemark = await world.tidemark(rollup({ dimensions: ["k"], measures, levels: { "1h": "e_1h" } }));
      await run(tidemark, "11:01");
      for (const table of ["e_1m", "e_1h"]) {
        expect(await world.rows(table, "count(*), sum(users)")).toEqual([`${groups} ${size}`]);
      }
      await expectClean(tidemark);
    });

    test("a job's hint cannot undo a variable that keeps results right", async () => {
      const world = await database.open();
      await world.table("e");
      await world.insert("e", "10:00:10=1");
      const filtered = (where) => world.tidemark(rollup({ source: { where }, measures: { n: count() } }));
      const refused = await (
        await filtered(sql`v IN (SELECT /*+ SET_VAR(Disable_Streaming_Preaggregations=false) */ 1)`)
      ).run();
      expect(JSON.stringify(refused)).toMatch(/hint sets Disable_Streaming_Preaggregations/);
      await run(await filtered(sql`v IN (SELECT /*+ SET_VAR(exec_mem_limit=4000000000) */ 1)`), "10:01");
      expect(await world.rows("e_1m", "ts, n")).toEqual(["10:00 1"]);
    });

    test("a sync without a key removes rows from a target that is partitioned by another column", async () => {
      const world = await database.open();
      await world.table("e", { ts: "time", due: "time", v: "bigint" });
      await world.insert("e", ["10:00:10", "04-01", 1], ["10:00:20", "05-01", 2]);
      await world.sql(
        "CREATE TABLE copied (due DATETIME(6) NOT NULL, ts DATETIME(6) NULL, v BIGINT NULL) DUPLICATE KEY (due) " +
          `AUTO PARTITION BY RANGE (date_trunc(due, 'month')) () DISTRIBUTED BY HASH (due) BUCKETS 1 ${ONE_REPLICA}`,
      );
      const source = { table: "e", timeColumn: "ts", timeZone: "UTC", retention: "forever" };
      const tidemark = await world.tidemark(
        defineSync({ name: "copy", source, target: "copied", columns: ["ts", "due", "v"] }),
      );
      await run(tidemark, "10:01");
      await world.sql("DELETE FROM e WHERE v = 1");
      await run(tidemark, "10:02", "tick");
      expect(await world.rows("copied", "ts, v")).toEqual(["10:00:20 2"]);
    });
  });
}
