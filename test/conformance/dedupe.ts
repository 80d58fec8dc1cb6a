import { defineSync, sql } from "tidemark";
import { expect, test } from "vitest";
import { expectClean, rollup, run } from "../support/world.js";

export function dedupe(database) {
  test("rows with one key and one time count once, in a rollup and in a copy, and a NULL key equals no other", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", id: "text", app: "int", v: "bigint" });
    await db.table("apps", { app_id: "int", team: "text" });
    await db.insert("apps", [1, "red"], [1, "blue"]);
    await db.insert(
      "e",
      ["10:00:10", "a", 1, 1],
      ["10:00:10", "a", 1, 1],
      ["10:00:10", "A", 1, 2],
      ["10:00:10.000001", "a", 1, 4],
      ["10:00:20", null, 1, 8],
      ["10:00:20", null, 1, 8],
      ["10:00:30", "b", 1, 100],
    );
    const source = { table: "e", timeColumn: "ts", timeZone: "UTC", dedupe: { key: "id" } };
    const tidemark = await db.tidemark(
      rollup({
        source: { ...source, join: sql`JOIN apps ON apps.app_id = e.app`, where: sql`team <> 'green'` },
        dimensions: ["team"],
      }),
      defineSync({ name: "copy", source, target: "e_copy", columns: ["id", "v"] }),
    );
    await run(tidemark, "10:01");
    await db.insert("e", ["10:00:30", "b", 1, 32], ["10:00:10", "a", 1, 1]);
    await run(tidemark, "10:10");
    expect(await db.rows("e_1m", "ts, team, n, s")).toEqual(["10:00 blue 6 55", "10:00 red 6 55"]);
    expect(await db.rows("e_copy", "id, v")).toEqual(["A 2", "NULL 8", "NULL 8", "a 1", "a 4", "b 32"]);
    await expectClean(tidemark);
  });
}
