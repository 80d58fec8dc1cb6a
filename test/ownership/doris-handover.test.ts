import { describe, expect, test } from "vitest";
import { LEASE_MS } from "../../src/engines/doris/state.js";
import { gate } from "../doris/double/index.js";
import { ADOPTED, DATA_LOAD, EVENTS, expectSuccess, isSpend, job, mariadbUrl, running } from "../doris/harness.js";
import { at, retentionSince, run } from "../support/world.js";
import { failure, openDoris, sync } from "../sync/scene.js";

describe.skipIf(!mariadbUrl)("the pending table of a Doris sync", () => {
  const AFTER = ["10:00:10 1 a", "10:00:20 2 B", "10:01:10 3 c"];
  const copy = (options = {}) => sync({ columns: ["id", "k"], ...options });

  async function copied() {
    const { doris, world } = await openDoris();
    for (const source of ["e", "f"]) {
      await world.table(source, { ts: "time", id: "bigint", k: "text" });
      await world.insert(source, ["10:00:10", 1, "a"], ["10:00:20", 2, "b"], ["10:01:10", 3, "c"]);
    }
    const first = await world.tidemark(copy());
    await run(first, "10:02");
    const failAfterDelete = async (tidemark, source) => {
      await world.sql(`UPDATE ${source} SET k = 'B' WHERE id = 2`);
      void doris.once(isLoad, { fail: "exceed limit usage" });
      expect(await failure(tidemark, "10:03")).toMatch(/limit/);
    };
    return { doris, world, first, failAfterDelete };
  }
  const isLoad = ({ sql }) => sql.startsWith("INSERT INTO `dw`.`c`") && sql.includes("tidemark_pending");

  test.for([
    ["was renamed", {}, "e"],
    ["lost its target to another job", { source: { table: "f" } }, "f"],
  ])("is left alone by a running job that %s", async ([, options, source]) => {
    const { doris, world, first, failAfterDelete } = await copied();
    const second = await world.tidemark(copy({ name: "second", ...options }));
    expect((await second.apply({ now: at("10:02"), adopt: true })).errors).toBeUndefined();
    await run(second, "10:02");
    await failAfterDelete(second, source);
    const from = doris.log.length;
    expect(await failure(first, "10:04", "tick")).toContain('belongs to the job "second"');
    expect(doris.log.slice(from).filter(({ sql }) => /^(DELETE|DROP|INSERT INTO `dw`)/.test(sql))).toEqual([]);
    await run(second, "10:04");
    expect(await world.rows("c", "ts, id, k")).toEqual(AFTER);
  });

  test("is finished by the set-up of a job that adopts the target", async () => {
    const { world, first, failAfterDelete } = await copied();
    await failAfterDelete(first, "e");
    const source = { table: "f", retention: retentionSince("10:00:30") };
    const second = await world.tidemark(copy({ name: "second", source }));
    expect((await second.apply({ now: at("10:04"), adopt: true })).errors).toBeUndefined();
    expect(await world.rows("c", "ts, id, k")).toEqual(AFTER);
  });
});

describe.skipIf(!mariadbUrl)("a load that a crashed job left running", () => {
  test.for([
    ["goes on under a new name", "events", false],
    ["loses its target to another job", "others", false],
    ["loses its target while its progress is of format 1", "others", true],
  ])("is waited for before that job %s", async ([, table, isFormat1]) => {
    const view = "CREATE VIEW others AS SELECT ts, k, v FROM events";
    const { doris, rows, open, engine, writerOn, expectEqualToSource } = await running({
      tables: [EVENTS, ADOPTED, view],
    });
    const crashing = engine();
    if (isFormat1) await crashing.target.state.amend("totals", (progress) => delete progress.tables, 0);
    const tables = await writerOn(crashing);
    const slow = gate();
    const late = doris.once(DATA_LOAD, { hold: { running: slow } });
    const spans = [{ from: Date.parse("2025-03-10"), to: Date.parse("2025-03-11") }];
    const crashed = tables.turn((turn) => turn.replace({ level: tables.levels[0], spans }), 0).catch(() => {});
    await slow.reached;
    await crashing.close();
    await crashed;
    await rows("DELETE FROM events WHERE v >= 4");
    doris.clock.advance(2 * LEASE_MS);

    const { label } = await late;
    const isAsking = (sent) => isSpend(sent) && sent.label === label;
    const askedTwice = doris.once(isAsking, {}).then(() => doris.once(isAsking, {}));
    const second = await open(job({ name: "second", source: { table, timeColumn: "ts", retention: "forever" } }));
    const applying = second.apply({ now: at("10:02"), adopt: true });
    expect(await Promise.race([askedTwice.then(() => "waiting"), applying.then(() => "applied")])).toBe("waiting");
    slow.release();
    expect((await applying).errors).toBeUndefined();
    expectSuccess(await second.run({ now: at("10:02") }));
    await expectEqualToSource();
  });
});
