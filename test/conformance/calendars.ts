import { defineSync } from "tidemark";
import { expect, test } from "vitest";
import { inUnit } from "../support/integer-times.js";
import { expectClean, rollup, run } from "../support/world.js";

export function calendars(database) {
  test("quarters, and weeks from Sunday, in a zone that is written UTC+8", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "2024-09-30 15:59=1", "2024-09-30 16:00=2", "03-08 15:59=4", "03-08 16:00=8");
    const levels = { "1w": { table: "e_1w", timeAs: "date" }, "3mo": "e_3mo", "1y": "e_1y" };
    const tidemark = await db.tidemark(rollup({ timeZone: "UTC+8", grain: "1d", weekStart: "sunday", levels }));
    await run(tidemark, "10:00");
    expect(await db.rows("e_1w")).toEqual(["03-02 00:00 1 4", "03-09 00:00 1 8", "2024-09-29 00:00 2 3"]);
    expect(await db.rows("e_3mo")).toEqual(["2024-06-30 16:00 1 1", "2024-09-30 16:00 1 2", "2024-12-31 16:00 2 12"]);
    expect(await db.rows("e_1y")).toEqual(["2023-12-31 16:00 2 3", "2024-12-31 16:00 2 12"]);
  });

  test.each(["us", "ns"])("an epoch column in %s is cut at its last digit", async (timeUnit) => {
    const db = await database.open();
    await db.table("e", { ts: "bigint", v: "bigint" });
    const [ten, next] = ["10:00", "10:01"].map((time) => inUnit(timeUnit, time));
    await db.insert("e", [ten - 1n, 1], [ten, 2], [next - 1n, 4], [-1, 8]);
    const tidemark = await db.tidemark(rollup({ source: { timeUnit } }));
    await run(tidemark, "10:05");
    expect(await db.rows("e_1m")).toEqual(["09:59 1 1", "10:00 2 6", "1969-12-31 23:59 1 8"]);
  });

  test("a yyyymmdd column is a date, and a number that is no date is left out", async () => {
    const db = await database.open();
    await db.table("e", { ts: "int", v: "bigint" });
    const impossible = [0, 250_310, 20_241_301, 20_250_200, 20_250_229, 20_250_299].map((number) => [number, 64]);
    await db.insert("e", [20_240_229, 1], [20_250_228, 2], [20_250_301, 4], [20_250_310, 8], ...impossible);
    const source = { table: "e", timeColumn: "ts", timeUnit: "yyyymmdd" };
    const shared = { source, grain: "1d", timeZone: "America/Los_Angeles" };
    const tidemark = await db.tidemark(
      rollup({ ...shared, levels: { "3mo": "e_3mo" } }),
      defineSync({ ...shared, name: "copy", target: "e_copy", columns: ["v"] }),
    );
    await run(tidemark, "10:00");
    expect(await db.rows("e_1m")).toEqual(["00:00 1 8", "02-28 00:00 1 2", "03-01 00:00 1 4", "2024-02-29 00:00 1 1"]);
    expect(await db.rows("e_3mo")).toEqual(["01-01 00:00 3 14", "2024-01-01 00:00 1 1"]);
    await db.sql("UPDATE e SET v = 9 WHERE v = 8");
    await run(tidemark, "10:01");
    expect(await db.rows("e_copy", "ts, v")).toEqual(["20240229 1", "20250228 2", "20250301 4", "20250310 9"]);
    await expectClean(tidemark);
  });
}
