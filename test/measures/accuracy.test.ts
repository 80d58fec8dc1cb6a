import { approxCountDistinct, bloom, countMin } from "tidemark";
import { expect, test } from "vitest";
import { postgres } from "../support/databases.js";
import { rollup, run } from "../support/world.js";
import { withoutExtensions } from "./all.js";
import { probes } from "./probes.js";

test.skipIf(!postgres.available)("sketches keep their promises past the size at which they are exact", async () => {
  const { db } = await withoutExtensions();
  // The minutes have 500, 1,000, 1,500 and 20,000 values, and each has all those of the one before it.
  await db.sql(
    `CREATE TABLE e AS SELECT timestamptz '2025-03-10 10:00Z' + m * interval '1 minute' AS ts, v
    FROM unnest(ARRAY[500, 1000, 1500, 20000]) WITH ORDINALITY sizes (size, m), generate_series(1, size) v`,
  );
  const measures = { users: approxCountDistinct("v"), seen: bloom("v", { capacity: 20_000 }), hits: countMin("v") };
  await run(await db.tidemark(rollup({ measures, levels: { "1h": "e_1h" } })), "10:10");
  const counts = (await db.sql("SELECT users FROM e_1m ORDER BY ts")).map(({ users }) => Number(users));
  expect(counts.slice(0, 2)).toEqual([500, 1000]);
  for (const [index, size] of [1500, 20_000].entries())
    expect(Math.abs(counts[index + 2] / size - 1)).toBeLessThan(0.02);
  const sets = "users, md5(users__registers::text) AS registers, md5(seen::text) AS bits";
  expect(await db.rows("e_1h", sets)).toEqual(await db.rows("e_1m ORDER BY ts DESC LIMIT 1", sets));

  const { seen, hits } = await probes(db);
  // Reading the arrays once spares each probe their decompression.
  const hour = "(SELECT seen || '{}' AS seen, hits || '{}' AS hits FROM e_1h OFFSET 0) hour";
  const [found] = await db.sql(
    `SELECT avg(${seen("v::text")}) AS known, avg(${seen("(-v)::text")}) AS unknown, min(${hits("v::text")}) AS least
    FROM ${hour}, generate_series(1, 500) v`,
  );
  expect(Number(found.known)).toBe(1);
  expect(Number(found.unknown)).toBeLessThan(0.02);
  expect(Number(found.least)).toBeGreaterThanOrEqual(4);
});
