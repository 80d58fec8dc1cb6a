import { expect, test } from "vitest";
import { applyAndRun, at, rollup, run, series, statusOf, succeeds } from "../support/world.js";

/** A rolling view shows a window whole, or not at all. */
export function windows(database) {
  const OWN = { grain: "1d" };
  const TOP = { grain: "1h", levels: { "1d": "e_1d" } };
  const UNDER = { grain: "1d", levels: { "1mo": "e_1mo" } };

  /** One row a day, from March 2 to March 10. */
  async function counted(options, now = "10:00") {
    const db = await database.open();
    await db.table("e", { ts: "time", v: "bigint", k: "text" });
    const rows = series("03-02 09:00", 9, 24).map((row) => [...row, "x"]);
    await db.insert("e", ...rows);
    const job = (more = {}) => db.tidemark(rollup({ rollingViews: { "3d": "e_3d" }, ...options, ...more }));
    const tidemark = await job();
    await run(tidemark, now);
    /** The view has just these days, each as a GROUP BY over every row that there ever was gives it. */
    const expectDays = async (...days: number[]) => {
      const label = (day) => (day === 10 ? "00:00" : `03-0${day} 00:00`);
      const total = (day) => [day - 2, day - 1, day].filter((each) => each >= 2).length;
      expect(await db.rows("e_3d", "ts, n")).toEqual(days.map((day) => `${label(day)} ${total(day)}`).sort());
    };
    const force = (runner, from, to) => succeeds(runner.rerun("e", { from: at(from), to: at(to), force: true }));
    const purge = (to) => db.sql(`DELETE FROM e WHERE ts < '2025-${to} 00:00:00'`);
    return { db, rows, job, tidemark, expectDays, force, purge };
  }
  const ALL = [2, 3, 4, 5, 6, 7, 8, 9, 10];
  const source = { retention: at("03-06") };

  test.each([
    ["the only level", OWN, "e_1m"],
    ["the top level", TOP, "e_1d"],
    ["a level that another reads", UNDER, "e_1m"],
  ])("windows that reach the pruned rows of %s are left out until it is refilled", async (_, options, table) => {
    const { db, tidemark, expectDays, force } = await counted({ ...options, source });
    await expectDays(...ALL);
    await db.sql(`DELETE FROM ${table} WHERE ts < '2025-03-05 00:00:00'`);
    await run(tidemark, "10:01", "tick");
    await expectDays(7, 8, 9, 10);
    expect((await tidemark.plan({ now: at("10:02") })).jobs[0].ddl).toEqual([]);
    await force(tidemark, "03-01", "03-06");
    await expectDays(...ALL);
  });

  test("pruning a finer level hides no window", async () => {
    const { db, tidemark, expectDays } = await counted({ ...TOP, source });
    await db.sql("DELETE FROM e_1m WHERE ts < '2025-03-05 00:00:00'");
    await run(tidemark, "10:01", "tick");
    await expectDays(...ALL);
  });

  test("a view that is added to a pruned level leaves those windows out", async () => {
    const { db, job, expectDays } = await counted({ ...TOP, source, rollingViews: {} });
    await db.sql("DELETE FROM e_1d WHERE ts < '2025-03-05 00:00:00'");
    await applyAndRun(await job({ rollingViews: { "3d": "e_3d" } }));
    await expectDays(7, 8, 9, 10);
  });

  test("an emptied level shows only the windows that could be refilled", async () => {
    const { db, tidemark, expectDays, purge } = await counted({ ...OWN, source });
    await purge("03-06");
    await db.sql("TRUNCATE TABLE e_1m");
    await run(tidemark, "10:01", "tick");
    await expectDays();
    await run(tidemark, "10:02");
    await expectDays(8, 9, 10);
  });

  test("windows that reach a gap are left out until it is counted", async () => {
    const { job, expectDays, force } = await counted(TOP, "03-04 23:59");
    const tidemark = await job({ source });
    await run(tidemark, "10:00");
    expect((await statusOf(tidemark)).gaps[0]).toMatchObject({ from: at("03-04 23:00"), to: at("03-06") });
    await expectDays(2, 3, 8, 9, 10);
    await force(tidemark, "03-04", "03-06");
    await expectDays(...ALL);
  });

  test.each([
    ["one level", OWN],
    ["a level below", TOP],
    ["a level above", UNDER],
  ])("no window mixes carried days with days that have a new dimension, with %s", async (_, options) => {
    const { db, rows, job, expectDays, force, purge } = await counted({ ...options, source });
    await purge("03-06");
    const tidemark = await job({ dimensions: ["k"] });
    await applyAndRun(tidemark);
    await expectDays(2, 3, 4, 5, 8, 9, 10);
    await db.insert("e", ...rows.slice(0, 4));
    await force(tidemark, "03-01", "03-06");
    await expectDays(...ALL);
  });

  test("windows that reach dropped history are left out until it is loaded again", async () => {
    const { db, rows, job, expectDays, force, purge } = await counted({ ...OWN, source });
    await purge("03-06");
    const tidemark = await job(TOP);
    expect((await tidemark.apply({ now: at("10:01"), dropHistory: true })).errors).toBeUndefined();
    await run(tidemark, "10:01");
    // Nothing shows that March 6 had no rows before 09:00.
    await expectDays(9, 10);
    await db.insert("e", ...rows.slice(0, 4));
    await force(tidemark, "03-01", "03-06");
    await expectDays(...ALL);
  });

  test("a window that starts before since is shown only if the source had no rows there", async () => {
    const { db, job, expectDays, purge } = await counted({ ...OWN, since: at("03-05") });
    await expectDays(7, 8, 9, 10);
    await applyAndRun(await job({ since: at("03-02") }));
    await expectDays(...ALL);
    await db.insert("e", ["01-01 09:00", 1, "junk"]);
    const earlier = await job({ since: at("03-02") });
    await run(earlier, "10:06", "daily");
    await expectDays(...ALL);
    await db.insert("e", ["03-01 09:00", 1, "x"]);
    await run(earlier, "10:07", "daily");
    await expectDays(...ALL.slice(2));
    await purge("03-02");
    await run(earlier, "10:08", "daily");
    await expectDays(...ALL.slice(2));
  });

  test("an earlier since does not show the windows whose first rows were purged meanwhile", async () => {
    const { job, expectDays, purge } = await counted({ ...OWN, since: at("03-06") });
    await purge("03-04");
    await applyAndRun(await job({ since: at("03-01"), source: { retention: at("03-04") } }));
    await expectDays(6, 7, 8, 9, 10);
  });
}
