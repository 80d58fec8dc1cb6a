import { count, defineQueueRollup } from "tidemark";
import { afterEach, expect, test, vi } from "vitest";
import { ClockReading } from "../../src/time/clock.js";
import { HOUR } from "../../src/time/duration.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { rollup } from "../support/world.js";

const SOON = { timeout: 60_000, interval: 100 };
const schedule = "* * * * * *";
const queue = defineQueueRollup({
  name: "q",
  source: { table: "q", timeColumn: "ts" },
  rollups: [{ target: "q_1m", measures: { n: count() } }],
  schedule,
});

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** Only `Date.now` moves, as when the host's clock is set. Timers and the database's clock run on. */
function step(ms) {
  const offset = Date.now() + ms - performance.now();
  vi.spyOn(Date, "now").mockImplementation(() => Math.floor(offset + performance.now()));
}

for (const database of [postgres, dorisDouble]) {
  test.skipIf(!database.available)(`ticks go on when the host's clock steps, on ${database.name}`, async () => {
    const world = await database.open();
    for (const table of ["e", "q"]) await world.table(table);
    const jobs = [rollup({ schedule, sweeps: false }), ...(database === postgres ? [queue] : [])];
    const tidemark = await world.tidemark(...jobs);
    await tidemark.apply();
    const ticks = new Map();
    (tidemark as any).events.on("pass", ({ job, kind, outcome }) => {
      if (kind !== "tick" || outcome !== "success") return;
      ticks.set(job, (ticks.get(job) ?? 0) + 1);
    });
    const tickTwice = async () => {
      ticks.clear();
      await expect.poll(() => [...ticks.values()].filter((n) => n >= 2).length, SOON).toBe(jobs.length);
    };
    await tidemark.start();
    await tickTwice();
    for (const ms of [-HOUR, 8 * HOUR]) {
      // Between turns, since a turn reads the database's clock afresh.
      await new Promise((resolve) => (tidemark as any).events.once("pass", resolve));
      step(ms);
      await tickTwice();
    }
  });
}

test("the database's time is estimated through a step back of the host's clock, and through a sleep", () => {
  vi.useFakeTimers();
  const reading = new ClockReading(1000);
  vi.advanceTimersByTime(500);
  vi.setSystemTime(Date.now() - HOUR);
  expect(reading.latest()).toBe(1500);
  vi.setSystemTime(Date.now() + 9 * HOUR);
  expect(reading.latest()).toBe(1500 + 8 * HOUR);
});
