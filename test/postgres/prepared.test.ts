import pg from "pg";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { PoolDriver } from "../../src/engines/postgres/session/pool.js";
import { postgres } from "../support/databases.js";
import { at, refusal, rollup, run } from "../support/world.js";

/** A job whose session has prepared the checks of a tick and of a query. */
async function warm() {
  const db = await postgres.open();
  await db.table("e");
  await db.insert("e", "09:00=1", "09:59=2");
  const tidemark = await db.tidemark(rollup());
  await run(tidemark, "10:00");
  const sent = vi.spyOn(pg.Client.prototype, "query");
  onTestFinished(() => sent.mockRestore());
  const total = async () => (await tidemark.query("e", { from: at("00:00"), to: at("12:00"), step: "all" })).rows;
  const executed = () => JSON.stringify(sent.mock.calls).match(/EXECUTE tidemark_\d+/g) ?? [];
  await vi.waitFor(
    async () => {
      sent.mockClear();
      await run(tidemark, "10:01", "tick");
      for (let count = 0; count < 4; count++) await total();
      expect(new Set(executed()).size).toBe(3);
    },
    { timeout: 60_000 },
  );
  return { db, tidemark, total, executed };
}

describe.skipIf(!postgres.available)("prepared checks", () => {
  test("notice a table that has taken the target's place", async () => {
    const { db, tidemark } = await warm();
    await db.sql("ALTER TABLE e_1m RENAME TO moved");
    await db.sql("CREATE TABLE e_1m (LIKE moved INCLUDING ALL)");
    await db.sql(`INSERT INTO e_1m (ts, n, s) VALUES ('${at("09:59")}', 7, 7)`);
    expect(await refusal(tidemark, "10:02")).toContain("e_1m");
    expect(await db.rows("e_1m")).toEqual(["09:59 7 7"]);
  });

  test("notice a source column of another type", async () => {
    const { db, tidemark } = await warm();
    await db.retype("e", "v", "numeric");
    await db.sql("UPDATE e SET v = 2.5 WHERE v = 2");
    expect(await refusal(tidemark, "10:02")).toContain('"v"');
    expect(await db.rows("e_1m")).toEqual(["09:00 1 1", "09:59 1 2"]);
  });

  test("notice a target that was pruned between two queries", async () => {
    const { db, total } = await warm();
    await db.sql(`DELETE FROM e_1m WHERE ts < '${at("09:30")}'`);
    expect(await total()).toEqual([{ n: 2, s: 3 }]);
  });

  test("are not prepared again after each tick", async () => {
    const { tidemark, total, executed } = await warm();
    for (const now of ["10:02", "10:03"]) {
      await run(tidemark, now, "tick");
      for (let count = 0; count < 4; count++) await total();
    }
    expect(new Set(executed()).size).toBe(3);
  });

  test("are prepared again after the user's own statement has dropped them", async () => {
    const { db, tidemark } = await warm();
    await tidemark.sql("DISCARD ALL");
    await db.insert("e", "10:01=4");
    await run(tidemark, "10:02", "tick");
    expect(await db.rows("e_1m")).toContain("10:01 1 4");
  });

  test("are few in a session, however many statements it has repeated", async () => {
    const driver = new PoolDriver((await postgres.open()).url);
    onTestFinished(() => driver.close());
    await driver.connect(async ({ query, prepared, processId }) => {
      prepared.noteBackend(processId);
      for (let count = 0; count < 600; count++) {
        const number = Math.floor(count / 3);
        expect((await query(prepared.reuse(`SELECT ${number}`), 30_000)).rows).toEqual([[`${number}`]]);
      }
      expect((await query("SELECT count(*) FROM pg_prepared_statements", 30_000)).rows).toEqual([["128"]]);
    });
  });
});
