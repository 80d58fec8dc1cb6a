import { describe, expect, onTestFinished, test } from "vitest";
import { compileJob } from "../../src/define/compile.js";
import { LIMITS } from "../../src/define/limits.js";
import { createDorisDatabase } from "../../src/engines/doris/database.js";
import { pendingTableOf } from "../../src/engines/doris/keyless/pending.js";
import { dorisDouble, realDorisIfSet } from "../support/databases.js";
import { adopt, applyAndRun, at, expectClean, retentionSince, run, succeeds } from "../support/world.js";
import { AFTER, ALL, BEFORE, changed, copy, duplicateTable, TARGETS } from "./keyless-scene.js";
import { failure, sync, written } from "./scene.js";

const DUPLICATE = TARGETS["a DUPLICATE KEY target"];
const PENDING = pendingTableOf({ name: "c" }).name;

describe.skipIf(!dorisDouble.available).each([dorisDouble, ...realDorisIfSet])("a sync with no key on $name", (db) => {
  test.for(Object.entries(TARGETS))("a reader of %s sees a bucket whole, before or after", async ([, ddl]) => {
    const world = await db.open();
    const tidemark = await changed(world, ddl);
    const seen = new Set<string>();
    const ticking = { isOver: false };
    const tick = run(tidemark, "10:03", "tick").finally(() => (ticking.isOver = true));
    while (!ticking.isOver) seen.add((await world.rows("c", ALL)).join());
    expect(written(await tick)).toBe(3);
    seen.add((await world.rows("c", ALL)).join());
    expect([...seen]).toEqual([BEFORE.join(), AFTER.join()]);
    await expectClean(tidemark, { now: at("10:03") });
  });

  test.for([
    ["1m", "a new target"],
    ["all", "a new target"],
    ["all", "a DUPLICATE KEY target with no partitions"],
  ])("copies come and go at one time, at the grain %s, in %s", async ([grain, kind]) => {
    const world = await db.open();
    await world.table("e", { ts: "time", id: "bigint", k: "text" });
    await world.insert("e", ["09:00", 0, "stays"]);
    if (TARGETS[kind]) await world.sql(TARGETS[kind]);
    const tidemark = await world.tidemark(copy({ grain, columns: ["ts", "id", "k"] }));
    for (const [round, keys] of [["a", "a", null], ["a", "b", null, null], ["c"], ["a", "a", "c"]].entries()) {
      await world.sql("DELETE FROM e WHERE id = 1");
      await world.insert("e", ...keys.map((k) => ["10:00:10", 1, k]));
      await run(tidemark, `10:0${round + 1}`);
      expect(await world.rows("c", ALL)).toEqual(await world.rows("e", ALL));
    }
  });

  test.for(Object.entries(TARGETS))("a runner that has lost its lease changes nothing in %s", async ([, ddl]) => {
    const world = await db.open();
    await changed(world, ddl);
    const engine = createDorisDatabase(world.connection);
    onTestFinished(() => engine.close());
    const tables = await engine.target.bind(compileJob(copy()));
    const spans = [{ from: Date.parse("2025-03-10"), to: Date.parse("2025-03-11") }];
    const slice = { level: tables.levels[0], spans };
    const late = tables.turn(async (turn) => {
      await turn.compare(slice);
      const state = `${world.connection.stateDatabase ?? "tidemark"}.jobs`;
      await world.sql(`UPDATE ${state} SET owner_id = 'another', epoch_ms = epoch_ms + 1 WHERE job_name = 'c'`);
      await turn.replace(slice);
      await turn.save(turn.progress);
    }, 0);
    await expect(late).rejects.toThrow(/lease was lost/);
    expect(await world.rows("c", ALL)).toEqual(BEFORE);
  });

  test.for([false, true])("a value of any type is written, kept and removed (DUPLICATE KEY: %s)", async (exists) => {
    const world = await db.open();
    const columns =
      "ts DATETIME(6) NOT NULL, b BOOLEAN, l LARGEINT, d DECIMAL(38, 9), f FLOAT, x DOUBLE, day DATE, s STRING";
    for (const name of exists ? ["e", "c"] : ["e"]) await world.sql(duplicateTable(name, "", columns));
    const values = `TRUE, ${10n ** 37n + 1n}, ${10n ** 28n}.000000001, 0.1, 0.1, '2025-01-31'`;
    const rows = ["09:00:00.000001", "10:00:10"].flatMap((time) => [
      `('2025-03-10 ${time}', ${values}, 'é ')`,
      `('2025-03-10 ${time}', ${values}, 'é')`,
      `('2025-03-10 ${time}'${", NULL".repeat(7)})`,
    ]);
    await world.sql(`INSERT INTO e VALUES ${rows.join(", ")}`);
    const tidemark = await world.tidemark(sync());
    await run(tidemark, "10:01");
    await world.sql("DELETE FROM e WHERE ts > '2025-03-10 10:00:00' AND s = 'é'");
    expect(written(await run(tidemark, "10:02", "tick"))).toBe(1);
    const all = "ts, b, l, d, f, x, day, s";
    expect(await world.sql(`SELECT ${all} FROM c ORDER BY ts, s`)).toEqual(
      await world.sql("SELECT * FROM e ORDER BY ts, s"),
    );
  });

  test("a copy of a copy leaves out Tidemark's columns, and may not ask for them", async () => {
    const world = await db.open();
    await run(await changed(world, undefined), "10:03");
    const second = (options) => world.tidemark(sync({ name: "d", source: { table: "c" }, target: "d", ...options }));
    expect(await failure(await second({ columns: ["id", "tidemark_row"] }))).toMatch(/"tidemark_row" is taken/);
    await run(await second({}), "10:03");
    expect(await world.rows("d", ALL)).toEqual(AFTER);
  });

  test("rebuilds take a DUPLICATE KEY target to a key and back to none, with the rows that have expired", async () => {
    const world = await db.open();
    await changed(world, DUPLICATE);
    await world.sql("DELETE FROM e WHERE id = 0");
    const source = { retention: retentionSince("09:00") };
    await applyAndRun(await world.tidemark(copy({ source, keyColumns: ["ts", "id"] })));
    await applyAndRun(await world.tidemark(copy({ source })), "10:06");
    expect(await world.rows("c", `${ALL}, tidemark_row`)).toEqual(AFTER.map((row) => `${row} 1`));
  });

  test("an overwrite keeps the columns that the job does not fill, and leaves other partitions alone", async () => {
    const world = await db.open();
    const tidemark = await changed(world, DUPLICATE);
    await world.sql("ALTER TABLE c ADD COLUMN note VARCHAR(8) NULL DEFAULT 'new'");
    await world.sql("DELETE FROM c WHERE ts >= '2025-03-10' AND id IN (1, 3)");
    const [first, last] = ["'2025-03-10 10:00:10', 1, 'a'", "'2025-03-10 10:01:10', 3, 'c'"];
    await world.sql(`INSERT INTO c VALUES (${first}, 'mine'), (${last}, 'mine')`);
    const ids = async () => (await world.query("SHOW PARTITIONS FROM c")).map((row) => row.split(" ")[0]);
    const before = await ids();
    await run(tidemark, "10:03", "tick");
    expect(await world.rows("c", "id, k, note")).toEqual(["0 old new", "1 a mine", "2 B new", "3 c mine"]);
    expect((await ids()).filter((id) => before.includes(id))).toHaveLength(1);
  });

  test("a tick that would copy too much only appends and fails, and a re-run copies it", async () => {
    const world = await db.open();
    const tidemark = await changed(world, TARGETS["a DUPLICATE KEY target with no partitions"]);
    await world.insert("e", ["10:02:10", 4, "d"]);
    const { dorisTickCopyRows } = LIMITS;
    onTestFinished(() => void Object.assign(LIMITS, { dorisTickCopyRows }));
    Object.assign(LIMITS, { dorisTickCopyRows: 2 });
    expect(await failure(tidemark, "10:03", "tick")).toMatch(
      /copy 3 other rows, and the limit is 2.*keyColumns.*rerun/s,
    );
    expect(await world.rows("c", ALL)).toEqual([...BEFORE, "10:02:10 4 d"]);
    await succeeds(tidemark.rerun("c", { from: at("10:00"), to: at("10:01"), now: at("10:03") }));
    await run(tidemark, "10:04", "tick");
    expect(await world.rows("c", ALL)).toEqual([...AFTER, "10:02:10 4 d"]);
  });

  describe("after release 0.1.0 crashed in a rewrite", () => {
    const STEPS = [
      duplicateTable(PENDING),
      `INSERT INTO ${PENDING} SELECT ${ALL} FROM e WHERE id IN (1, 2)`,
      "DELETE FROM c WHERE ts >= '2025-03-10 10:00:00' AND ts < '2025-03-10 10:01:00'",
      `INSERT INTO c SELECT * FROM ${PENDING}`,
    ];
    const source = { retention: retentionSince("10:00:30") };

    /** The source no longer has the rows of that rewrite. */
    async function crashed(steps: number) {
      const world = await db.open();
      const first = await changed(world, DUPLICATE);
      for (const sql of STEPS.slice(0, steps)) await world.sql(sql);
      await world.sql("DELETE FROM e WHERE id < 3");
      return { world, first };
    }

    test.for([
      [1, BEFORE],
      [2, BEFORE],
      [3, AFTER],
      [4, AFTER],
    ] as const)("with %i of its steps done, no row is lost or doubled", async ([steps, rows]) => {
      const { world } = await crashed(steps);
      await run(await world.tidemark(copy({ source })), "10:04");
      expect(await world.rows("c", ALL)).toEqual(rows);
      expect(await world.tables()).not.toContain(PENDING);
    });

    test("a rebuild carries the pending rows over", async () => {
      const { world } = await crashed(3);
      await applyAndRun(await world.tidemark(copy({ source, keyColumns: ["ts", "id"] })));
      expect(await world.rows("c", ALL)).toEqual(AFTER);
    });

    test("a job that adopts the target finishes it, and the job that lost the target does not", async () => {
      const { world, first } = await crashed(3);
      await world.table("f", { ts: "time", id: "bigint", k: "text" });
      await adopt(await world.tidemark(copy({ name: "second", source: { ...source, table: "f" } })), "10:04");
      expect(await world.rows("c", ALL)).toEqual(AFTER);
      await world.sql(duplicateTable(PENDING));
      expect(await failure(first, "10:04", "tick")).toContain('belongs to the job "second"');
      expect(await world.tables()).toContain(PENDING);
    });
  });
});
