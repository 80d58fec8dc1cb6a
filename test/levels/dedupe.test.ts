import { count, defineQueueRollup, max, sql } from "tidemark";
import { describe, expect, test } from "vitest";
import { compileJob } from "../../src/define/compile.js";
import { postgres } from "../support/databases.js";
import { at, expectClean, refusal, rollup, run } from "../support/world.js";

const source = { dedupe: { key: "id" } };

async function withEvents() {
  const db = await postgres.open();
  await db.table("e", { ts: "time", id: "int", v: "bigint" });
  await db.insert("e", ["01-05", 1, 5], ["01-05", 1, 5], ["09:00", 2, 1]);
  return db;
}

test("a queue refuses dedupe by name", () => {
  const rollups = [{ target: "t", measures: { n: count() } }];
  const queue = defineQueueRollup({ name: "q", source: { table: "q", timeColumn: "ts", ...source }, rollups });
  expect(() => compileJob(queue)).toThrow(/source.dedupe: cannot apply to a queue/);
});

describe.skipIf(!postgres.available)("dedupe", () => {
  test.for([{ by: "xid" }, { by: "arrival", column: "arrived" }])("by $by, a late copy adds nothing", async (track) => {
    const db = await withEvents();
    await db.sql("ALTER TABLE e ADD arrived timestamptz DEFAULT '2025-03-10 10:00:30Z'");
    const tidemark = await db.tidemark(rollup({ source, track, levels: { "1y": "e_1y" } }));
    await tidemark.apply({ now: at("10:00") });
    await run(tidemark, "10:00");
    await db.insert("e", ["01-05", 1, 5], ["01-05", 3, 8], ["01-05", 3, 8]);
    await run(tidemark, "10:01");
    expect(await db.rows("e_1m")).toEqual(["01-05 00:00 2 13", "09:00 1 1"]);
    expect(await db.rows("e_1y")).toEqual(["01-01 00:00 3 14"]);
  });

  test("by xid, a copy that no tick has seen yet does not hide the one that was counted", async () => {
    const db = await withEvents();
    const tidemark = await db.tidemark(rollup({ source, track: { by: "xid" } }));
    await tidemark.apply({ now: at("10:00") });
    await run(tidemark, "10:00");
    await db.insert("e", ["01-05", 1, 4]);
    await expectClean(tidemark);
  });

  test("adding it is a change, which recomputes history", async () => {
    const db = await withEvents();
    await run(await db.tidemark(rollup()), "10:00");
    const tidemark = await db.tidemark(rollup({ source }));
    expect(await refusal(tidemark, "10:01")).toMatch(/its definition has changed/);
    await tidemark.apply({ now: at("10:01") });
    await run(tidemark, "10:01");
    expect(await db.rows("e_1m")).toEqual(["01-05 00:00 1 5", "09:00 1 1"]);
  });

  test("a key may be several columns or expressions, and the job may read json or the whole row", async () => {
    const db = await postgres.open();
    await db.table("e", { ts: "time", app: "int", body: "json" });
    await db.insert("e", ["09:00", 1, '{"id":1}'], ["09:00", 1, '{"id":1}'], ["09:00", 2, '{"id":1}']);
    const keyed = { dedupe: { key: ["App", sql`body ->> 'id'`] } };
    const timeless = { ...keyed, timeColumn: undefined };
    const tidemark = await db.tidemark(
      rollup({ source: keyed, measures: { n: count(), s: max(sql`(to_json(e.*) ->> 'app')::int`) } }),
      rollup({ name: "all", source: timeless, target: "total", grain: "all", measures: { n: count() } }),
    );
    await run(tidemark, "10:00");
    expect([await db.rows("e_1m"), await db.rows("total", "n")]).toEqual([["09:00 2 2"], ["2"]]);
    for (const [key, cause] of [
      ["ap", /source.dedupe.key: .*no column "ap".*Did you mean "app"/],
      ["body", /source.dedupe.key: .*json/],
    ]) {
      const job = rollup({ name: "bad", target: "bad", source: { dedupe: { key } }, measures: { n: count() } });
      expect(await refusal(await db.tidemark(job))).toMatch(cause);
    }
  });
});
