import fc from "fast-check";
import { expect, test } from "vitest";
import { compileJob } from "../../src/define/compile.js";
import { isDue, openSweep, openTick } from "../../src/plan/open.js";
import { owe, owedBy, pay, levelProgress } from "../../src/plan/owed.js";
import { newProgress } from "../../src/plan/progress.js";
import { Calendar } from "../../src/time/calendar.js";
import { DAY, HOUR, MINUTE } from "../../src/time/duration.js";
import { Zone } from "../../src/time/zone.js";
import { rollup } from "../support/world.js";
import { check, nearby, PLACES } from "../time/places.js";

const NOON = Date.parse("2025-03-10T12:00Z");
const LOOKBACKS = { tick: 5 * MINUTE, hourly: 3 * HOUR, daily: 7 * DAY };
const holds = (spans, time) => spans.some(({ from, to }) => time >= from && time < to);

function bind(zoneName = "UTC", grain = "1m") {
  const [job, zone] = [compileJob(rollup({ grain })), Zone.named(zoneName)];
  const level = { name: "e_1m", calendar: new Calendar(job.targets[0].grain, zone), signature: {} };
  return { level, bound: { job, zone, levels: [level] } };
}

test("a row visible within the lookback of its time is owed by the next pass, however late that runs", () => {
  const waits = fc.array(fc.oneof(fc.nat(2 * MINUTE), fc.nat(40 * DAY)), { minLength: 1, maxLength: 4 });
  const kinds = fc.constantFrom(...Object.keys(LOOKBACKS));
  const grains = fc.constantFrom("10s", "1m", "1h", "1d", "1mo");
  check(fc.constantFrom(...PLACES), grains, kinds, nearby, waits, ({ name, change }, grain, kind, ms, gaps) => {
    const { bound, level } = bind(name, grain);
    let last = change + ms;
    const progress = newProgress(last);
    for (const gap of gaps) {
      const now = last + gap;
      if (kind === "tick") openTick(bound, progress, now);
      else openSweep(bound, progress, kind, now);
      const owed = owedBy(progress, kind);
      expect(owed).toEqual([{ from: level.calendar.floor(last - LOOKBACKS[kind]), to: level.calendar.next(now) }]);
      pay(progress, level, owed);
      last = now;
    }
    expect(progress.watermarks).toEqual({ ...newProgress(change + ms).watermarks, [kind]: last });
  });
});

test.each([
  ["an anchor behind the watermark", -2 * HOUR, 0, -2 * HOUR],
  ["an anchor over six hours behind", -DAY, 0, -6 * HOUR],
  ["an anchor ahead of the watermark", 0, -HOUR, -HOUR],
  ["a watermark ahead of the clock", undefined, DAY, 0],
])("where a tick's lookback starts with %s", (_, anchor, watermark, start) => {
  const { bound, level } = bind();
  const progress = newProgress(NOON + watermark);
  if (anchor !== undefined) levelProgress(progress, level).anchor = NOON + anchor;
  openTick(bound, progress, NOON);
  expect(owedBy(progress)).toEqual([{ from: NOON + start - 5 * MINUTE, to: NOON + MINUTE }]);
});

test("a kind is due when one of its times has passed since its watermark, or while it owes", () => {
  const { bound, level } = bind();
  const progress = { ...newProgress(NOON), pending: [] };
  const due = (ms) => ["tick", "hourly", "daily", "backfill"].filter((kind) => isDue(bound, progress, kind, NOON + ms));
  expect([MINUTE - 1, MINUTE, HOUR, 15.5 * HOUR - 1, 15.5 * HOUR].map((ms) => due(ms).join())).toEqual([
    "",
    "tick",
    "tick,hourly",
    "tick,hourly",
    "tick,hourly,daily",
  ]);
  owe(progress, level, "backfill", [{ from: 0, to: MINUTE }]);
  expect(due(0)).toEqual(["backfill"]);
});

test("arrivals are owed from `since` to the current bucket, and stay few without losing one", () => {
  const { bound } = bind();
  const progress = newProgress(NOON);
  const times = Array.from({ length: 6000 }, (_, index) => NOON + (100 - index) * HOUR);
  const since = NOON - 5800 * HOUR;
  openTick(
    { ...bound, since },
    progress,
    NOON,
    times.map((from) => ({ from, to: from + 1 })),
  );
  const owed = owedBy(progress);
  expect(owed.length).toBeLessThanOrEqual(5000);
  expect(times.filter((time) => holds(owed, time))).toEqual(times.filter((time) => time >= since && time <= NOON));
});

test("a sweep skips a partition only if it has not changed since it was covered whole", () => {
  const sweep = fc.record({ kind: fc.constantFrom("hourly", "daily"), wait: fc.nat(12 * HOUR), touched: fc.nat(15) });
  check(fc.array(sweep, { minLength: 4, maxLength: 12 }), (sweeps) => {
    const { bound, level } = bind();
    const progress = newProgress(NOON);
    const hours = (index) => NOON + (index - 8) * 4 * HOUR;
    const partitions = Array.from({ length: 16 }, (_, index) => ({
      span: { from: hours(index), to: hours(index + 1) },
      stamp: `${index}`,
    }));
    const unread = new Set(Array.from({ length: 64 }, (_, index) => hours(index / 4)));
    let now = NOON;
    for (const { kind, wait, touched } of sweeps) {
      const from = now - LOOKBACKS[kind];
      now += wait;
      partitions[touched].stamp += "+";
      for (const quarter of [0, 1, 2, 3]) unread.add(hours(touched + quarter / 4));
      openSweep(bound, progress, kind, now, partitions);
      for (const time of unread) if (holds(owedBy(progress), time)) unread.delete(time);
      pay(progress, level, owedBy(progress));
      expect([...unread].filter((time) => time >= from && time <= now)).toEqual([]);
    }
  });
});
