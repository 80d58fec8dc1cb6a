import { describe, expect, test } from "vitest";
import { embedded, postgres } from "../support/databases.js";
import { at, held, retentionSince, series, statusOf } from "../support/world.js";
import { start, tick, tracked } from "./support.js";

for (const database of [postgres, embedded()]) {
  describe.skipIf(!database.available)(`on ${database.name}, tracked by xid`, () => {
    const rows = series("02-18", 120, 4);
    async function counted(retention) {
      const db = await database.open();
      await db.table("e");
      await db.insert("e", ...rows);
      const tidemark = await start(db, tracked({ source: { retention }, grain: "1h", levels: { "1mo": "e_1mo" } }));
      const totals = () => db.query("SELECT (SELECT sum(n) FROM e_1m) AS a, (SELECT sum(n) FROM e_1mo) AS b");
      return { db, tidemark, totals };
    }

    test.each([undefined, retentionSince("01-01")])(
      "a reload is never growth, with retention %s",
      async (retention) => {
        const { db, tidemark, totals } = await counted(retention);
        for (const loads of [[rows], [rows.slice(60), rows.slice(0, 60)]]) {
          await db.sql("TRUNCATE e");
          for (const load of loads) {
            await held(tidemark.run({ kind: "tick" }));
            expect(await totals()).toEqual(["120 120"]);
            await db.insert("e", ...load);
          }
          await tick(tidemark);
          expect(await totals()).toEqual(["120 120"]);
        }
        await db.sql("TRUNCATE e");
        await db.insert("e", ...rows.slice(-2));
        await held(tidemark.run({ kind: "tick" }));
        expect(await totals()).toEqual(["120 120"]);
      },
    );

    test("an expired day that is deleted and inserted again stays as it was", async () => {
      const { db, tidemark, totals } = await counted(retentionSince("02-25"));
      await db.sql(
        "WITH gone AS (DELETE FROM e WHERE ts::date = '2025-02-20' RETURNING ts, v) INSERT INTO e (ts, v) TABLE gone",
      );
      await db.insert("e", "02-21 09:00=1", "03-01 09:00=1");
      await tick(tidemark);
      expect(await totals()).toEqual(["121 121"]);
      expect(await statusOf(tidemark)).toMatchObject({ state: "ok", gaps: [] });
    });

    test("a row that moves is counted once, and a day that moves away whole is held", async () => {
      const { db, tidemark, totals } = await counted(undefined);
      await db.sql("UPDATE e SET ts = '2025-03-05 01:00Z' WHERE ts = '2025-02-20 04:00Z'");
      await tick(tidemark);
      expect(await totals()).toEqual(["120 120"]);
      await db.sql("UPDATE e SET ts = ts + interval '30 days' WHERE ts >= '2025-02-25Z' AND ts < '2025-02-26Z'");
      expect((await held(tidemark.run({ kind: "tick" }))).held).toEqual([
        { target: "e_1m", from: at("02-25"), to: at("02-26") },
      ]);
    });
  });
}
