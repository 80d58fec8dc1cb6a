import { describe, expect, test } from "vitest";
import { LEASE_MS } from "../../src/engines/doris/state.js";
import { gate } from "../doris/double/index.js";
import { ADOPTED, DATA_LOAD, EVENTS, expectSuccess, isSpend, job, mariadbUrl, running } from "../doris/harness.js";
import { at } from "../support/world.js";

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
