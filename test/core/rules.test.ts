import { describe, expect, test } from "vitest";
import { HOUR, MINUTE } from "../../src/time/duration.js";
import { rollup } from "../support/world.js";
import { MemoryEngine } from "./memory-engine.js";
import { startProcess } from "./process.js";
import { time } from "./scenarios.js";

function start(clock, options = {}) {
  const engine = Object.assign(new MemoryEngine(), { clock: time(clock) });
  const process = startProcess(engine, rollup(options));
  return {
    engine,
    process,
    insert: (text, v) => engine.source.push({ t: time(text), v }),
    runAt: (text, kind?: string, mayHold = false) => {
      engine.clock = time(text);
      return process.run({ kind, mayHold });
    },
    bucket: (text) => engine.tables.get("e_1m").find(({ t }) => t === time(text)),
  };
}

describe("a daily sweep set inside a clock change runs once, and no tick is skipped or repeated", () => {
  test.each([
    ["skipped", "03-29", "03-29 22:00", "03-30", "01:00"],
    ["repeated", "10-25", "10-25 21:00", "10-26", "00:30"],
  ])("when its time is %s", async (_, eve, insertedAt, day, sweptAt) => {
    const sweeps = { hourly: false, daily: { lookback: "2d", at: "02:30" } };
    const { engine, process, insert, runAt, bucket } = start(`${eve} 20:59`, { timeZone: "Europe/Berlin", sweeps });
    await runAt(`${eve} 20:59`);
    const times = { tick: [], daily: [] };
    for (engine.clock = time(`${eve} 21:00`); engine.clock <= time(`${day} 03:00`); engine.clock += MINUTE) {
      if (engine.clock === time(insertedAt)) insert(`${eve} 12:00`, 5);
      for (const { kind } of await process.run()) times[kind].push(engine.clock);
      if (engine.clock < time(`${day} ${sweptAt}`)) expect(bucket(`${eve} 12:00`)).toBeUndefined();
    }
    expect(times.daily).toEqual([time(`${day} ${sweptAt}`)]);
    expect(times.tick.filter((at) => at >= time(day) && at < time(day) + 2 * HOUR)).toHaveLength(120);
    expect(bucket(`${eve} 12:00`)).toMatchObject({ n: 1, s: 5 });
  });
});

test("every watermark starts at the job's creation, so a first sweep long after still covers the time between", async () => {
  const { insert, runAt, bucket } = start("03-01");
  await runAt("03-01");
  await runAt("03-20", "tick");
  insert("03-02 10:00", 1);
  await runAt("03-20", "hourly");
  insert("03-03 10:00", 2);
  await runAt("03-20", "daily");
  expect([bucket("03-02 10:00"), bucket("03-03 10:00")]).toMatchObject([{ s: 1 }, { s: 2 }]);
});

describe("the guard", () => {
  test("looks at the source again between the chunks of one pass", async () => {
    const { engine, process, insert, runAt, bucket } = start("10:00", { source: { retention: "30d" } });
    for (const text of ["03-08 09:00", "03-09 09:00:10", "03-09 09:00:50", "09:30"]) insert(text, 1);
    await runAt("10:00");
    const store = engine.store.bind(engine);
    let saves = 0;
    engine.store = (progress) => {
      if (++saves === 2) engine.source = engine.source.slice(2);
      store(progress);
    };
    const [pass] = await process.rerun({ from: time("03-08"), to: time("10:00"), mayHold: true });
    expect([bucket("03-08 09:00"), bucket("03-09 09:00")]).toMatchObject([{ n: 1 }, { n: 2 }]);
    expect(pass.errorCode).toBe("HELD");
  });

  test("ignores a bucket in the future", async () => {
    const { engine, insert, runAt, bucket } = start("10:00");
    engine.tables.set(
      "e_1m",
      ["09:00", "2030-01-01"].map((text) => ({ t: time(text), n: 1, s: 1 })),
    );
    await runAt("10:00");
    insert("10:00:30", 2);
    await runAt("10:01");
    expect([bucket("09:00"), bucket("10:00")]).toMatchObject([{ s: 1 }, { s: 2 }]);
  });

  test("does not hold the bucket that a source starts again in, until that is purged too", async () => {
    const { engine, insert, runAt, bucket } = start("03-01 12:00", { grain: "1d" });
    insert("03-01 08:00", 1);
    await runAt("03-01 12:00");
    engine.source = [];
    for (const [text, v] of [
      ["09:00", 2],
      ["10:00", 4],
      ["11:00", 8],
    ]) {
      insert(text, v);
      await runAt(text, undefined, true);
    }
    expect([bucket("03-01"), bucket("03-10")]).toMatchObject([{ s: 1 }, { s: 14 }]);
    engine.source.shift();
    await runAt("12:00", undefined, true);
    expect(bucket("03-10")).toMatchObject({ s: 14 });
  });
});
