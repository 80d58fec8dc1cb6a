import pg from "pg";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { postgres } from "../support/databases.js";
import { at, held, rollup, run } from "../support/world.js";

describe.skipIf(!postgres.available)("a steady tick on PostgreSQL", () => {
  test.each([
    [1, {}],
    [3, { "1h": "e_1h", "1d": "e_1d" }],
  ])("of %i levels takes three round trips, and one for each level", async (count, levels) => {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "03-08 09:00=1", "23:58=2");
    const tidemark = await db.tidemark(rollup({ levels }));
    await run(tidemark, "23:58:30");
    await run(tidemark, "23:59");
    await db.insert("e", "03-11 00:00:10=4");
    const sent = vi.spyOn(pg.Client.prototype, "query");
    onTestFinished(() => sent.mockRestore());
    await run(tidemark, "03-11 00:01", "tick");
    // On a slow machine, another connection looks meanwhile for sessions that the tick keeps waiting.
    expect(sent.mock.calls.filter((call) => !JSON.stringify(call).includes("pg_blocking_pids"))).toHaveLength(
      3 + count,
    );
    expect(await db.rows("e_1m")).toEqual(["03-08 09:00 1 1", "03-11 00:00 1 4", "23:58 1 2"]);
    const { jobs } = await tidemark.status();
    expect(jobs[0].levels.map(({ anchor }) => anchor)).toEqual(Array(count).fill(at("03-11 00:00")));
  });
});

test.skipIf(!postgres.available)("a purge that commits while arrivals are read erases nothing", async () => {
  const db = await postgres.open();
  await db.table("e", { ts: "time", v: "bigint", arrived: "time" });
  await db.insert("e", ["03-01 09:00", 1, "03-01"], ["03-05 09:00:10", 1, "03-05"], ["03-05 09:00:20", 2, "03-05"]);
  const tidemark = await db.tidemark(rollup({ sweeps: false, track: { by: "arrival", column: "arrived" } }));
  await run(tidemark, "10:00");
  await run(tidemark, "10:01");
  await db.insert("e", ["03-05 09:00:30", 4, "10:01:30"]);
  const client: any = pg.Client.prototype;
  const { query } = client;
  client.query = function (...args) {
    const reply = query.apply(this, args);
    if (!String(args[0].text ?? args[0]).includes("arrived")) return reply;
    return reply.finally(() => db.sql(`DELETE FROM e WHERE ts < '${at("03-05 09:00:25")}'`));
  };
  onTestFinished(() => void (client.query = query));
  await held(tidemark.run({ kind: "tick", now: at("10:02") }));
  expect(await db.rows("e", "v")).toEqual(["4"]);
  expect(await db.rows("e_1m")).toEqual(["03-01 09:00 1 1", "03-05 09:00 2 3"]);
});
