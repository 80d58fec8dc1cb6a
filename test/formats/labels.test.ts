import { count } from "tidemark";
import { expect, test } from "vitest";
import { openDatabase } from "../../src/engines/registry.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { at, expectClean, rollup, run } from "../support/world.js";

test.skipIf(!postgres.available || !dorisDouble.available).each([
  ["PostgreSQL", "America/New_York", postgres],
  ["PostgreSQL", "Asia/Tokyo", postgres],
  ["Doris", "America/New_York", dorisDouble],
])("months that format 1 labelled with local midnight are mended on %s, in %s", async (_, timeZone, database) => {
  const db = await database.open();
  await db.table("e", { ts: "local", v: "bigint" });
  await db.insert("e", "01-10 12:00=1", "02-01 12:00=1", "03-02 12:00=1", "10:00=1");
  const levels = { "1d": { table: "e_1d", timeAs: "date" }, "1mo": "e_1mo" };
  const job = rollup({ grain: "1h", timeZone, levels, measures: { n: count() } });
  await run(await db.tidemark(job), "10:01");
  const right = await db.rows("e_1mo", "ts, n");

  // March has both labels, as when the level once read another.
  const epoch = db.dialect === "doris" ? ", 9000000000" : "";
  await db.sql("DELETE FROM e_1mo WHERE n = 1");
  await db.sql(
    `INSERT INTO e_1mo VALUES ${["01", "02", "03"].map((month) => `('2025-${month}-01 00:00:00', 1${epoch})`).join(", ")}`,
  );
  const engine = await openDatabase("default", db.connection);
  await engine.target.state.amend(
    "e",
    (progress) => {
      for (const { signature } of Object.values<any>(progress.levels)) delete signature.reads;
      delete progress.tables;
    },
    1000,
  );
  await engine.close();

  const upgraded = await db.tidemark(job);
  await run(upgraded, "10:02");
  expect(await db.rows("e_1mo", "ts, n")).toEqual(right);
  await expectClean(upgraded, { to: at("11:00") });
});
