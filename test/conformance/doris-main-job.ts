import { readFileSync } from "node:fs";
import { createJiti } from "jiti";
import * as api from "tidemark";
import { describe, expect, test } from "vitest";
import { imported } from "../import/harness.js";
import type { Database } from "../support/databases.js";
import { expectClean, succeeds } from "../support/world.js";

const FILE = readFileSync(new URL("../import/minute-counts.sql", import.meta.url), "utf8");
const MINUTE = 60_000;

const text = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");

/** The job that Tidemark was made to replace, on the tables that it comes with. */
export function mainJob(database: Database) {
  describe.skipIf(!database.available)(`an imported CREATE JOB on ${database.name}`, { timeout: 600_000 }, () => {
    test("stays right over a day's, a month's and a year's end, and so does a copy of its source", async () => {
      const world = await database.open();
      for (const table of FILE.match(/CREATE TABLE [^;]+/g)) {
        // Doris now wants brackets round the partition expression.
        const current = table.replace(/RANGE (date_trunc\(.*?\))/, "RANGE ($1)").replace("BUCKETS AUTO", "BUCKETS 2");
        await world.sql(`${current} PROPERTIES ("replication_num" = "1")`);
      }
      await world.sql("CREATE TABLE copied LIKE source_table");
      const { file } = await imported(FILE);
      const tidemark = await world.tidemark(
        await createJiti(file, { virtualModules: { tidemark: api } }).import(file, { default: true }),
        api.defineSync({ name: "copy", source: { table: "source_table", timeColumn: "ge_time" }, target: "copied" }),
      );
      const insert = (times) =>
        world.sql(`INSERT INTO source_table VALUES ${times.map((ms, i) => `('${text(ms)}', 'app${i % 20}')`).join()}`);

      for (const day of ["2025-11-30", "2025-12-01", "2026-01-01"]) {
        const midnight = Date.parse(day);
        await insert([midnight - 110_000]);
        await succeeds(tidemark.run({ kind: "tick", now: text(midnight - MINUTE) }));
        // A row a second from five minutes before midnight, out of order.
        await insert(Array.from({ length: 600 }, (_, i) => midnight - 5 * MINUTE + ((i * 7) % 600) * 1000));
        await succeeds(tidemark.run({ kind: "tick", now: text(midnight + 5 * MINUTE + 1000) }));
        expect(await world.rows("target_table", "ge_time, biz_count")).toEqual(
          await world.query("SELECT date_trunc(ge_time, 'minute') AS t, count(*) AS n FROM source_table GROUP BY 1"),
        );
        expect(await world.rows("copied", "*")).toEqual(await world.rows("source_table", "*"));
      }
      await expectClean(tidemark);
    });
  });
}
