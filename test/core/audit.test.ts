import { describe, expect, test } from "vitest";
import { compileJob } from "../../src/define/compile.js";
import { coverage } from "../../src/plan/coverage.js";
import { DAY, HOUR, MINUTE } from "../../src/time/duration.js";
import { ALL_TIME, clip, totalLength } from "../../src/time/span.js";
import { rollup } from "../support/world.js";
import { MemoryEngine } from "./memory-engine.js";
import { startProcess } from "./process.js";
import { time } from "./scenarios.js";

const NOW = time("03:30");

/** Notes the spans in which it aggregates the source. */
class CountingEngine extends MemoryEngine {
  read = [];

  async bind(...args) {
    const tables = await super.bind(...args);
    const noting = (call) => (slice) => {
      if (!slice.level.input) this.read.push(...slice.spans);
      return call(slice);
    };
    const turn = (work) =>
      tables.turn((own) => work({ ...own, compare: noting(own.compare), replace: noting(own.replace) }));
    return { ...tables, turn };
  }
}

/** A job that has counted a row every 12 hours for 97 days: 90 more than its daily sweep covers. */
async function counted(options = {}, stray = []) {
  const engine = Object.assign(new CountingEngine(), { clock: NOW });
  engine.source = [...stray, ...Array.from({ length: 194 }, (_, index) => NOW - (index + 1) * 12 * HOUR)].map((t) => ({
    t,
    v: 1,
  }));
  const definition = rollup({ grain: "1h", levels: { "1d": "e_1d" }, ...options });
  const process = startProcess(engine, definition);
  await process.run();
  const pass = async (kind, wait) => {
    [engine.clock, engine.read] = [engine.clock + wait, []];
    return (await process.run({ kind, mayHold: true }))[0];
  };
  const total = () => engine.tables.get("e_1d").reduce((sum, { n }) => sum + n, 0);
  return { engine, definition, process, pass, total };
}

describe("the audit", () => {
  test.each([
    ["", []],
    [", which a row from 1970 does not enlarge", [0]],
  ])("with no time to spare reads a thirtieth of the history a day%s", async (_, stray) => {
    const { engine, definition, total } = await counted({ sweeps: { audit: "0s" } }, stray);
    engine.source.push(...[20, 50, 96].map((days) => ({ t: NOW - days * DAY, v: 1 })));
    let days = 0;
    while (!(await engine.progress()).audit?.finishedAt) {
      [engine.clock, engine.read] = [NOW + ++days * DAY, []];
      engine.source.push({ t: engine.clock - HOUR, v: 1 });
      await startProcess(engine, definition).run({ kind: "daily" });
      expect(days).toBeLessThanOrEqual(30);
    }
    expect(days).toBeGreaterThan(1);
    expect(total()).toBe(engine.source.length);
  });

  test("takes the day that is about to expire first", async () => {
    const { engine, pass, total } = await counted({ sweeps: { audit: "0s" }, source: { retention: "90d" } });
    engine.source.push({ t: NOW - 88.5 * DAY, v: 1 });
    await pass("daily", DAY);
    expect(total()).toBe(195);
  });

  test("can be turned off", async () => {
    const { engine, pass } = await counted({ sweeps: { audit: false } });
    await pass("daily", DAY);
    expect(clip(engine.read, { to: NOW - 8 * DAY })).toEqual([]);
  });

  test("lets a tick in between its chunks", async () => {
    const { engine, process } = await counted();
    engine.clock += DAY;
    const order = [];
    const [sweep, tick] = ["daily", "tick"].map((kind) => process.run({ kind }).then(() => order.push(kind)));
    await Promise.all([sweep, tick]);
    expect(order).toEqual(["tick", "daily"]);
  });

  test("goes on where it was stopped, without reading the sweep's window again", async () => {
    const { engine, definition, total } = await counted();
    engine.source.push({ t: NOW - 96 * DAY, v: 1 });
    engine.clock += DAY;
    const hasBegun = () => clip(engine.read, { to: NOW - 8 * DAY }).length > 0;
    engine.read = [];
    await startProcess(engine, definition).run({ shouldStop: hasBegun });
    expect(total()).toBe(194);
    [engine.clock, engine.read] = [engine.clock + MINUTE, []];
    await startProcess(engine, definition).run();
    expect(total()).toBe(195);
    expect(clip(engine.read, { from: NOW - 7 * DAY, to: NOW })).toEqual([]);
  });
});

describe("a standing hold", () => {
  test.each([
    ["the oldest rows", []],
    ["rows after a survivor", [0]],
  ])("of %s costs a tick no reading of history", async (_, stray) => {
    const { engine, pass, total } = await counted({}, stray);
    engine.source = engine.source.filter(({ t }) => t === 0 || t > NOW - 30 * DAY);
    await pass("daily", DAY);
    await pass("tick", 0);
    for (const kind of ["tick", "tick", "hourly"]) {
      engine.source.push({ t: engine.clock, v: 1 });
      expect(await pass(kind, MINUTE)).toMatchObject({ outcome: "failure", errorCode: "HELD" });
      // A tick reaches back to the anchor by six hours at most. The hold is 67 days long.
      expect(totalLength(engine.read)).toBeLessThan(kind === "tick" ? 8 * HOUR : 2 * DAY);
    }
    expect(total()).toBe(194 + stray.length + 3);
  });

  test("is not complete, at its own level or the one above", async () => {
    const { engine, definition, pass } = await counted();
    engine.source = engine.source.filter(({ t }) => t < time("02-01") || t >= time("02-03"));
    await pass("daily", 0);
    const tables = await engine.bind(compileJob(definition));
    const covered = coverage(tables, await engine.progress(), { now: NOW }, NOW);
    expect(tables.levels.map((level) => covered.complete(level))).toEqual(
      [time("03:00"), time("00:00")].map((to) => [
        { from: ALL_TIME.from, to: time("02-01") },
        { from: time("02-03"), to },
      ]),
    );
  });
});
