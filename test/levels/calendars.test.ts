import { count, defineQueueRollup } from "tidemark";
import { describe, expect, test } from "vitest";
import { postgres } from "../support/databases.js";
import { inUnit } from "../support/integer-times.js";
import { at, refusal, rollup, run, succeeds } from "../support/world.js";

const UNITS = ["us", "ns", "yyyymmdd"];

describe.skipIf(!postgres.available)("calendars and integer times", () => {
  test("a new weekStart rebuilds the weeks and nothing else, and Monday is no change", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "03-08=1", "03-09=2", "09:00=4");
    const levels = { "1w": "e_1w", "1mo": "e_1mo" };
    await run(await db.tidemark(rollup({ levels })), "10:00");
    await run(await db.tidemark(rollup({ levels, weekStart: "Monday" })), "10:01");
    const sunday = await db.tidemark(rollup({ levels, weekStart: "sunday" }));
    expect(await refusal(sunday, "10:02")).toMatch(/new dimensions or buckets in e_1w\b[^,]/);
    await sunday.apply({ now: at("10:02") });
    expect(await db.rows("e_1w")).toEqual(["03-02 00:00 1 1", "03-09 00:00 2 6"]);
  });

  test("a database whose own zone is UTC+8 is west, as PostgreSQL reads it", async () => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "07:59=1", "08:00=2");
    await db.sql(`ALTER DATABASE ${new URL(db.url).pathname.slice(1)} SET timezone = 'UTC+8'`);
    await run(await db.tidemark(rollup({ source: { timeZone: undefined }, grain: "1d" })), "10:00");
    expect(await db.rows("e_1m", "ts AT TIME ZONE 'UTC', n, s")).toEqual(["03-09 08:00 1 1", "08:00 1 2"]);
  });

  test.for(UNITS)(
    "tracking by xid follows inserts and updates of a time in %s, a bucket at a time",
    async (timeUnit) => {
      const db = await postgres.open();
      await db.table("e", { ts: "bigint", v: "bigint" });
      await db.insert("e", ...["02-01", "02-02", "03-10"].map((day) => [inUnit(timeUnit, day), 1]));
      const tidemark = await db.tidemark(rollup({ source: { timeUnit }, grain: "1d", track: { by: "xid" } }));
      await tidemark.apply({ now: at("10:00") });
      await run(tidemark, "10:00");
      await db.sql(`UPDATE e SET v = 2 WHERE ts = ${inUnit(timeUnit, "02-02")}`);
      expect(await run(tidemark, "10:01")).toMatchObject([{ from: at("02-02"), to: at("02-03"), rowsWritten: 1 }]);
      await db.insert("e", [inUnit(timeUnit, "02-01"), 4], ...(timeUnit === "yyyymmdd" ? [[20_250_231, 8]] : []));
      await run(tidemark, "10:02");
      expect(await db.rows("e_1m")).toEqual(["00:00 1 1", "02-01 00:00 2 5", "02-02 00:00 1 2"]);
    },
  );

  test("tracking by arrival reads its column in nanoseconds too", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "bigint", arrived: "bigint", v: "bigint" });
    await db.insert("e", [inUnit("ns", "09:00"), inUnit("ns", "09:00"), 1]);
    const tidemark = await db.tidemark(
      rollup({ source: { timeUnit: "ns" }, track: { by: "arrival", column: "arrived" } }),
    );
    await run(tidemark, "10:00");
    await db.insert("e", [inUnit("ns", "01-05", -1), inUnit("ns", "10:00:30"), 2]);
    await run(tidemark, "10:01");
    expect(await db.rows("e_1m")).toEqual(["01-04 23:59 1 2", "09:00 1 1"]);
  });

  test("a queue counts yyyymmdd by weeks from Saturday, and an impossible date is a dead letter", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "int" });
    await db.insert("e", [20_250_228], [20_250_230], [20_250_301], [20_250_307]);
    const job = defineQueueRollup({
      name: "e",
      source: { table: "e", timeColumn: "ts", timeUnit: "yyyymmdd" },
      weekStart: "saturday",
      rollups: [{ target: "e_1w", grain: "1w", measures: { n: count() } }],
    });
    const tidemark = await db.tidemark(job);
    await tidemark.apply();
    await succeeds(tidemark.run());
    expect(await db.rows("e_1w", "ts, n")).toEqual(["02-22 00:00 1", "03-01 00:00 2"]);
    expect(await db.query("SELECT (SELECT count(*) FROM e) AS waiting, count(*) FROM e_dead_letters")).toEqual(["0 1"]);
  });
});
