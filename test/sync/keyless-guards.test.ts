import { describe, expect, onTestFinished, test } from "vitest";
import { compileJob } from "../../src/define/compile.js";
import { createDorisDatabase } from "../../src/engines/doris/database.js";
import { withRunner } from "../conformance/doris-access.js";
import { dorisDouble, realDorisIfSet } from "../support/databases.js";
import { at, rollup, run, succeeds } from "../support/world.js";
import { AFTER, ALL, BEFORE, byDay, changed, copy, duplicateTable, TARGETS } from "./keyless-scene.js";
import { failure, openDoris, sync } from "./scene.js";

const DUPLICATE = TARGETS["a DUPLICATE KEY target"];
const NINTH = "p20250309000000";
const close = (name: string) => `ALTER TABLE c MODIFY PARTITION (${name}) SET ("mutable" = "false")`;
const remedyIn = (error: string) => /ALTER TABLE `[^;]*/.exec(error)[0];
const rerun = (tidemark) => tidemark.rerun("c", { from: at("03-09"), to: at("10:01"), now: at("10:03") });

describe.skipIf(!dorisDouble.available).each([dorisDouble, ...realDorisIfSet])("a target on $name", (db) => {
  describe("with a row policy", () => {
    test.for([
      ["a numbered target", undefined, {}],
      ["a DUPLICATE KEY target", DUPLICATE, {}],
      ["a target with a key", undefined, { keyColumns: ["ts", "id"] }],
    ] as const)("%s is not written while rows are hidden from its user", async ([, ddl, options]) => {
      const world = await db.open();
      await world.table("e", { ts: "time", id: "bigint", k: "text" });
      await world.insert("e", ["10:00:10", 1, "a"], ["10:01:10", 3, "c"]);
      if (ddl) await world.sql(ddl);
      await run(await world.tidemark(copy(options)), "10:02");
      const { own, open, underPolicy } = await withRunner(world, "SELECT_PRIV, LOAD_PRIV");
      const tidemark = await open(copy(options));
      const before = await world.rows("c", ALL);
      await underPolicy(`${own}.c`, "id < 3", async () => {
        expect(await failure(tidemark, "10:03", "tick")).toMatch(/row policy hides rows of the target \w+\.c .*user/);
        // Source and target now look alike to this user.
        await world.sql("DELETE FROM e WHERE id = 3");
        expect(await failure(tidemark, "10:03", "daily")).toMatch(/row policy/);
      });
      expect(await world.rows("c", ALL)).toEqual(before);
      await run(tidemark, "10:04", "tick");
      expect(await world.rows("c", ALL)).toEqual(["10:00:10 1 a"]);
    });

    test("a coarser level is not computed from a part of its input", async () => {
      const world = await db.open();
      await world.table("e");
      await world.insert("e", "09:10=5", "09:58=1");
      const { own, open, underPolicy } = await withRunner(world);
      const tidemark = await open(rollup({ levels: { "1h": "e_1h" } }));
      await run(tidemark, "09:59");
      await world.insert("e", "09:59=2");
      expect(await underPolicy(`${own}.e_1m`, "s < 5", () => failure(tidemark, "10:00", "tick"))).toMatch(
        /row policy hides rows of the target \w+\.e_1m/,
      );
      expect(await world.rows("e_1h")).toEqual(["09:00 2 6"]);
      await run(tidemark, "10:00", "tick");
      expect(await world.rows("e_1h")).toEqual(["09:00 3 8"]);
    });
  });

  describe("with an immutable partition inside a bucket", () => {
    async function monthly(type: string, isKeyed = false) {
      const world = await db.open();
      const columns = `ts ${type} NOT NULL, id BIGINT NOT NULL`;
      await world.sql(duplicateTable("e", "", columns));
      const ddl = duplicateTable("c", byDay(), columns);
      await world.sql(isKeyed ? ddl.replace("DUPLICATE KEY (ts)", "UNIQUE KEY (ts, id)") : ddl);
      await world.sql("INSERT INTO e VALUES ('2025-03-08', 1), ('2025-03-09', 2)");
      const tidemark = await world.tidemark(sync({ grain: "1mo", ...(isKeyed && { keyColumns: ["ts", "id"] }) }));
      await run(tidemark, "10:00");
      await world.sql(close(NINTH));
      return { world, tidemark, ids: () => world.rows("c", "id") };
    }

    test.for([
      ["DATETIME", false],
      ["DATE", true],
    ] as const)("only a row that belongs in it fails a pass (%s, with a key: %s)", async ([type, isKeyed]) => {
      const { world, tidemark, ids } = await monthly(type, isKeyed);
      await world.sql("INSERT INTO e VALUES ('2025-03-08', 3), ('2025-03-10', 4)");
      await succeeds(rerun(tidemark));
      await world.sql("INSERT INTO e VALUES ('2025-03-09', 5), ('2025-03-10', 6)");
      const error = await failure(tidemark, "10:03", "daily");
      expect(error).toContain(`immutable partition ${NINTH},`);
      expect(JSON.stringify(await rerun(tidemark))).toContain(`immutable partition ${NINTH},`);
      if (!isKeyed) expect(await failure(tidemark, "10:04", "tick")).toContain(`immutable partition ${NINTH},`);
      expect(await ids()).toEqual(["1", "2", "3", "4"]);
      await world.sql(remedyIn(error));
      await succeeds(rerun(tidemark));
      expect(await ids()).toEqual(["1", "2", "3", "4", "5", "6"]);
    });

    test("it is not overwritten, though its own rows would stay", async () => {
      const { world, tidemark, ids } = await monthly("DATETIME");
      await world.sql("DELETE FROM e WHERE id = 1");
      await world.sql("INSERT INTO e VALUES ('2025-03-08', 3)");
      const error = await failure(tidemark, "10:01", "tick");
      expect(error).toContain(`overwrite the immutable partition ${NINTH}`);
      expect(await ids()).toEqual(["1", "2"]);
      await world.sql(remedyIn(error));
      await run(tidemark, "10:02", "tick");
      expect(await ids()).toEqual(["2", "3"]);
    });
  });

  describe("that lacks a partition for a changed bucket", () => {
    test.for(["DATETIME", "DATE"])("gets it empty, if it is automatic and by time (%s)", async (type) => {
      const world = await db.open();
      const columns = `ts ${type} NOT NULL, id BIGINT NOT NULL`;
      await world.sql(duplicateTable("e", "", columns));
      await world.sql(duplicateTable("c", byDay(), columns));
      await world.sql("INSERT INTO e VALUES ('2025-03-08', 0), ('2025-03-08', 0), ('2025-03-08', 1)");
      await run(await world.tidemark(sync({ grain: "1mo" })), "10:00");
      await world.sql("DELETE FROM e WHERE id = 1");
      await world.sql("INSERT INTO e VALUES ('2025-03-09', 2)");
      const { own, open } = await withRunner(world);
      const error = await failure(await open(sync({ grain: "1mo" })), "10:01", "tick");
      expect(error).toMatch(new RegExp(`ALTER_PRIV.*${own}.*ADD PARTITION IF NOT EXISTS ${NINTH}`));
      expect(await world.rows("c", "id")).toEqual(["0", "0", "1"]);

      const [seen, ticking] = [new Set(["0,0,1"]), { isOver: false }];
      const tidemark = await world.tidemark(sync({ grain: "1mo" }));
      const tick = run(tidemark, "10:02", "tick").finally(() => (ticking.isOver = true));
      while (!ticking.isOver) seen.add((await world.rows("c", "id")).join());
      await tick;
      expect([...seen.add((await world.rows("c", "id")).join())]).toEqual(["0,0,1", "0,0,2"]);
    });

    test("is otherwise left as it is, until the partition is added", async () => {
      const world = await db.open();
      await world.table("e", { ts: "time", due: "time" });
      await world.insert("e", ["10:00:10", "04-01"], ["10:00:20", "05-01"]);
      const columns = "ts DATETIME(6) NULL, due DATETIME(6) NOT NULL";
      await world.sql(duplicateTable("c", byDay("due"), columns).replace("(ts)", "(ts, due)"));
      const tidemark = await world.tidemark(sync({ columns: ["due"] }));
      await run(tidemark, "10:01");
      const before = await world.rows("c", "ts, due");
      await world.sql("DELETE FROM e WHERE due < '2025-04-02'");
      await world.insert("e", ["10:00:10", "06-01"]);
      expect(await failure(tidemark, "10:02", "tick")).toMatch(/fits no partition of "c".*ADD PARTITION/);
      expect(await world.rows("c", "ts, due")).toEqual(before);
      await world.sql("ALTER TABLE c ADD PARTITION june VALUES [('2025-06-01 00:00:00'), ('2025-06-02 00:00:00'))");
      await run(tidemark, "10:03", "tick");
      expect(await world.rows("c", "ts, due")).toEqual(await world.rows("e", "ts, due"));
    });
  });

  test("a leftover temporary partition stops a turn only after an overwrite, and is named", async () => {
    const world = await db.open();
    await changed(world, DUPLICATE);
    const database = new URL(world.url).pathname.slice(1);
    await world.sql("INSERT INTO c WITH LABEL earlier VALUES ('2025-03-10 10:00:30', 9, 'z')");
    await world.sql(
      "ALTER TABLE c ADD TEMPORARY PARTITION iot_temp_left VALUES [('2025-03-09 00:00:00'), ('2025-03-10 00:00:00'))",
    );
    const engine = createDorisDatabase(world.connection);
    onTestFinished(() => engine.close());
    const tables = await engine.target.bind(compileJob(copy()));
    const turnAfter = async (load: object) => {
      const loads = JSON.stringify([{ database, label: "earlier", ...load }]);
      const state = `${world.connection.stateDatabase ?? "tidemark"}.jobs`;
      await world.sql(`UPDATE ${state} SET loads = '${loads}', epoch_ms = epoch_ms + 1 WHERE job_name = 'c'`);
      return tables.turn(async () => "ran", 0);
    };
    expect(await turnAfter({})).toBe("ran");
    const error = await turnAfter({ overwrites: `\`${database}\`.\`c\`` }).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "TRANSIENT", message: expect.stringContaining("partition iot_temp_left") });
    await world.sql(remedyIn(error.hint));
    expect(await tables.turn(async () => "ran", 0)).toBe("ran");
  });
});

// A real server needs a second back end for this.
test.skipIf(!dorisDouble.available)("a partition with replicas of its own is not overwritten", async () => {
  const { world } = await openDoris();
  const tidemark = await changed(world, DUPLICATE);
  await world.sql(
    'ALTER TABLE c MODIFY PARTITION (p20250310000000) SET ("replication_allocation" = "tag.location.default: 2")',
  );
  const error = await failure(tidemark, "10:03", "tick");
  expect(error).toContain("p20250310000000, which would lose its own replicas");
  expect(await world.rows("c", ALL)).toEqual(BEFORE);
  await world.sql(remedyIn(error));
  await run(tidemark, "10:03", "tick");
  expect(await world.rows("c", ALL)).toEqual(AFTER);
});
