import { describe, expect, test } from "vitest";
import { LEASE_MS } from "../../src/engines/doris/state.js";
import { gate } from "../doris/double/index.js";
import { isSpend } from "../doris/harness.js";
import { expectSnapshot } from "../doris/snapshot.js";
import { dorisDouble } from "../support/databases.js";
import { at, run } from "../support/world.js";
import { AFTER, ALL, BEFORE, changed, copy, TARGETS } from "./keyless-scene.js";
import { openDoris, written } from "./scene.js";

const isWrite = (sent) => sent.kind === "insert" && sent.table === "dw.c" && !isSpend(sent);
const tick = (tidemark) => tidemark.run({ kind: "tick", now: at("10:03") });

async function setUp(kind) {
  const { doris, world } = await openDoris();
  return { doris, world, tidemark: await changed(world, TARGETS[kind]), rows: () => world.rows("c", ALL) };
}

describe.skipIf(!dorisDouble.available).each([
  ["a new target", "sync"],
  ["a DUPLICATE KEY target", "sync-duplicate"],
])("a sync with no key, into %s", (kind, snapshot) => {
  test("its statements", async () => {
    const { doris, world, tidemark } = await setUp(kind);
    await world.insert("e", ["10:02:10", 4, "d"]);
    await run(tidemark, "10:03");
    await expectSnapshot(snapshot, doris.log, /^(?!.*`tidemark`.`jobs` WITH).*`dw`.`c`/s);
  });

  test.for([
    { cut: "start" },
    { cut: "running" },
    { cut: "reply" },
    { fail: "No backend available", failAt: "running" },
  ])("loses and doubles no row at the fault %j", async (fault) => {
    const { doris, tidemark, rows } = await setUp(kind);
    const met = doris.once(isWrite, fault);
    expect(written(await run(tidemark, "10:03", "tick"))).toBeGreaterThan(0);
    await met;
    expect(await rows()).toEqual(AFTER);
  });

  test("shows the old rows until a slow load is visible", async () => {
    const { doris, tidemark, rows } = await setUp(kind);
    const slow = gate();
    void doris.once(isWrite, { visibleAfter: slow });
    const ticking = run(tidemark, "10:03", "tick");
    await slow.reached;
    for (let look = 0; look < 3; look++) {
      doris.clock.advance(11_000);
      expect(await rows()).toEqual(BEFORE);
    }
    slow.release();
    await ticking;
    expect(await rows()).toEqual(AFTER);
  });

  test.for([false, true])(
    "a runner that wakes after a takeover changes nothing (labels forgotten: %s)",
    async (evicts) => {
      const { doris, world, tidemark, rows } = await setUp(kind);
      const [frozen, answered] = [gate(), gate()];
      const late = doris.once(isWrite, { hold: { start: frozen } });
      const waking = tick(tidemark);
      await frozen.reached;
      doris.clock.advance(2 * LEASE_MS);
      await run(await world.tidemark(copy()), "10:03", "tick");
      // The late load would write this change. The runner's next turn is held back, since it may do so.
      await world.sql("DELETE FROM e WHERE id = 2");
      if (evicts) doris.evictLabels("dw");
      void doris.once((sent) => sent.table === "tidemark.jobs" && sent.kind === "insert", {
        hold: { start: answered },
      });
      frozen.release();
      await Promise.race([answered.reached, waking]);
      expect(await rows()).toEqual(AFTER);
      if (!evicts) expect((await late).error).toMatch(/already been used/);
      answered.release();
      await waking;
    },
  );
});

describe.skipIf(!dorisDouble.available)("an overwrite whose load has committed", () => {
  const isWaiting = /^SHOW TEMPORARY PARTITIONS/;

  test.for(["loses its reply", "has crashed"])("is waited for by a runner that %s", async (fate) => {
    const { doris, world, tidemark, rows } = await setUp("a DUPLICATE KEY target");
    const swap = gate();
    void doris.once(isWrite, { hold: { swap }, ...(fate === "loses its reply" && { cut: "swap" }) });
    const askedTwice = doris.once(isWaiting, {}).then(() => doris.once(isWaiting, {}));
    const first = tick(tidemark);
    await swap.reached;
    // A row that is added before the swap would be lost in it.
    await world.insert("e", ["10:02:10", 4, "d"]);
    if (fate === "has crashed") doris.clock.advance(2 * LEASE_MS);
    const next = fate === "has crashed" ? tick(await world.tidemark(copy())) : first;
    expect(await Promise.race([askedTwice.then(() => "waiting"), next.then(() => "done")])).toBe("waiting");
    expect(await rows()).toEqual(BEFORE);
    swap.release();
    await Promise.all([first, next]);
    await run(tidemark, "10:04", "tick");
    expect(await rows()).toEqual([...AFTER, "10:02:10 4 d"]);
  });

  test("is done again if its partitions were never swapped in", async () => {
    const { doris, tidemark, rows } = await setUp("a DUPLICATE KEY target");
    void doris.once(isWrite, { cut: "swap", fail: "the front end has stopped", failAt: "swap" });
    await run(tidemark, "10:03", "tick");
    expect(await rows()).toEqual(AFTER);
  });
});
