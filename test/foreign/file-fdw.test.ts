import { expect, test } from "vitest";
import { job } from "../doctor/harness.js";
import { postgres } from "../support/databases.js";
import { refusal, run } from "../support/world.js";

test.skipIf(!postgres.available)("another wrapper's timestamptz is read only in the zone of the source", async () => {
  const world = await postgres.open();
  await world.sql("CREATE EXTENSION file_fdw");
  await world.sql("CREATE SERVER files FOREIGN DATA WRAPPER file_fdw");
  await world.sql(
    "CREATE FOREIGN TABLE e (ts timestamptz, v int) SERVER files OPTIONS (program 'echo 2025-03-09 23:00,1', format 'csv')",
  );
  const zoned = { grain: "1d", timeZone: "Asia/Shanghai" };
  expect(await refusal(await world.tidemark(job(zoned)))).toMatch(/"ts" of .* is a timestamptz.*source\.timeZone/s);
  await run(await world.tidemark(job({ ...zoned, source: { timeZone: "Asia/Shanghai" } })), "10:10");
  expect(await world.rows("e_1m")).toEqual(["03-08 16:00 1 1"]);
});
