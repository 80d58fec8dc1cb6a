import fc from "fast-check";
import { expect, test } from "vitest";
import { Cron } from "../../src/time/cron.js";
import { DAY, HOUR, MINUTE, SECOND } from "../../src/time/duration.js";
import { UTC, Zone } from "../../src/time/zone.js";
import { check, minutesAround, nearby, PLACES } from "./places.js";

const some = (max) => fc.uniqueArray(fc.nat(max), { minLength: 1, maxLength: 3 });

test("an hourly schedule runs straight through a clock change, and one for set hours runs once", () => {
  check(fc.constantFrom(...PLACES), some(59), fc.option(some(4), { freq: 2 }), nearby, (place, minutes, hours, ms) => {
    const matches = (wall) =>
      minutes.includes((wall / MINUTE) % 60) && (hours?.includes(Math.floor(wall / HOUR) % 24) ?? true);
    const walk = minutesAround(place);
    const passes = (from, to) => from < to && (matches(to) || passes(from, to - MINUTE));
    const expected = walk.find(
      ({ time, wall, highest }, index) =>
        time > place.change + ms && (hours ? passes(walk[index - 1].highest, highest) : matches(wall)),
    );
    const cron = new Cron(`${minutes.join()} ${hours?.join() ?? "*"} * * *`);
    expect(cron.next(place.change + ms, Zone.named(place.name))).toBe(expected.time);
  });
});

test.each([
  ["*/15 * * * * *", "2025-03-10T10:00:15Z", 15 * SECOND],
  ["  5,10   * * * * ", "2025-03-10T10:05Z", 55 * MINUTE],
  ["0/5 * * * *", "2025-03-10T10:05Z", 5 * MINUTE],
  ["10/20 0,30/15 1/12 * * *", "2025-03-10T13:00:10Z", 11 * HOUR + 14 * MINUTE + 20 * SECOND],
  ["0 0 1 feb/6 *", "2025-08-01T00:00Z", 184 * DAY],
  ["0 1-20/10 * * *", "2025-03-10T11:00Z", 14 * HOUR],
  ["0 9-17 * * MON-fri", "2025-03-10T11:00Z", 64 * HOUR],
  ["0 0 * * 7", "2025-03-16T00:00Z", 7 * DAY],
  ["0 0 L * *", "2025-03-31T00:00Z", 31 * DAY],
  ["0 0 13 * 5", "2025-03-13T00:00Z", 7 * DAY],
  ["0 0 29 2 *", "2028-02-29T00:00Z", 1461 * DAY],
])("%j next runs at %s", (text, next, interval) => {
  const cron = new Cron(text);
  expect([cron.next(Date.parse("2025-03-10T10:00Z"), UTC), cron.interval]).toEqual([Date.parse(next), interval]);
});

test.each(["", "* * * *", "61 * * * *", "*/0 * * * *", "0 0 30 2 *", "0 0 * * 1#2", "hourly"])(
  "%j is refused as it is read",
  (text) => {
    expect(() => new Cron(text)).toThrow(/is not a cron expression|is not supported|never comes round/);
  },
);
