import fc from "fast-check";
import { expect, test } from "vitest";
import { cutChunk, Pace } from "../../src/plan/chunk.js";
import { Calendar } from "../../src/time/calendar.js";
import { DAY, HOUR, MINUTE, SECOND } from "../../src/time/duration.js";
import { parseGrain } from "../../src/time/grain.js";
import { clip, subtract, totalLength, union } from "../../src/time/span.js";
import { UTC, Zone } from "../../src/time/zone.js";
import { check, nearby, PLACES } from "../time/places.js";

test("chunks are whole buckets, newest first, within their size, and add up to what is owed", () => {
  const spans = fc.array(fc.tuple(nearby, fc.integer({ min: 1, max: 5 * HOUR })), { minLength: 1, maxLength: 4 });
  const grains = fc.constantFrom("20m", "1h", "6h", "1d", "1mo");
  check(fc.constantFrom(...PLACES), grains, spans, fc.nat(DAY), ({ name, change }, grain, parts, size) => {
    const calendar = new Calendar(parseGrain(grain), Zone.named(name));
    let owed = union(parts.map(([ms, length]) => calendar.widen({ from: change + ms, to: change + ms + length })));
    while (owed.length > 0) {
      const chunk = cutChunk(calendar, owed, size);
      const [{ from }] = chunk;
      expect(chunk).toEqual(clip(owed, { from: calendar.floor(from) }));
      expect(totalLength(chunk)).toBeLessThanOrEqual(Math.max(size, calendar.next(from) - from));
      owed = subtract(owed, chunk);
    }
  });
});

const newPace = () => new Pace(new Calendar(parseGrain("1m"), UTC), 2 * SECOND, 10 * MINUTE);

function settledSize(cost) {
  const pace = newPace();
  for (let chunk = 0; chunk < 20; chunk++) pace.took(pace.size, cost(pace.size));
  return pace.size;
}

test("chunks settle at the size that takes as long as the goal", () => {
  check(fc.integer({ min: 2 * MINUTE, max: 30 * DAY }), (fitting) => {
    expect(settledSize((size) => (2 * SECOND * size) / fitting) / fitting).toBeCloseTo(1, 1);
  });
});

test("chunks grow when shrinking them saves nothing", () => {
  expect(settledSize(() => 5 * SECOND)).toBeGreaterThan(DAY);
});

test("a chunk that is too big is split until it is one bucket", () => {
  const pace = newPace();
  const sizes = [];
  while (pace.split(pace.size)) sizes.push(pace.size / MINUTE);
  expect(sizes).toEqual([15, 3.75, 1]);
});

test.each([10, 500])("rows are counted until two chunks in a row were cut, if each takes %i ms", (tookMs) => {
  const pace = newPace();
  pace.took(HOUR, 1);
  const counted = [];
  for (let chunk = 0; chunk < 3; chunk++) {
    counted.push(pace.isUnmeasured(pace.size));
    pace.shrinkTo(2 * HOUR);
    pace.took(2 * HOUR, tookMs);
  }
  expect(counted).toEqual([true, true, false]);
});
