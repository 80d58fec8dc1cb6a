import fc from "fast-check";
import { expect, test } from "vitest";
import { toPosition } from "../../src/time/axis.js";
import { Calendar, ZonelessCalendar } from "../../src/time/calendar.js";
import { DAY, HOUR, MINUTE } from "../../src/time/duration.js";
import { nests, parseGrain, withWeekStart } from "../../src/time/grain.js";
import { strides } from "../../src/time/stride.js";
import { UTC, Zone } from "../../src/time/zone.js";
import { check, clockIn, minutesAround, nearby, PLACES } from "./places.js";

const place = fc.constantFrom(...PLACES);
const SHORT = ["1m", "5m", "20m", "45m", "1h", "90m", "2h", "6h", "1d"].map(parseGrain);
const short = fc.constantFrom(...SHORT);
const SUNDAY_WEEK = withWeekStart(parseGrain("1w"), "sunday");
const anyGrain = fc.constantFrom(...SHORT, ...["1w", "1mo", "3mo", "1y"].map(parseGrain), SUNDAY_WEEK);
const INSTANT = { type: "instant" };

test("a zone's clock is Intl's", () => {
  check(place, fc.oneof(nearby, fc.integer({ min: -4000 * DAY, max: 4000 * DAY })), ({ name, change }, ms) => {
    expect(Zone.named(name).wall(change + ms)).toBe(clockIn(name, change + ms));
  });
});

test("a local time is the first moment at which the clock reads it or later", () => {
  check(place, fc.integer({ min: -1600, max: 1600 }), (where, minutes) => {
    const wall = clockIn(where.name, where.change) + Math.trunc(minutes / (minutes % 2 ? 10 : 1)) * MINUTE;
    expect(Zone.named(where.name).instant(wall)).toBe(minutesAround(where).find((each) => each.wall >= wall).time);
  });
});

test("a bucket starts whenever the clock reaches or jumps an edge, and a day starts only once", () => {
  check(place, short, nearby, (where, grain, ms) => {
    const minutes = minutesAround(where);
    const cell = ({ wall, highest }) => Math.floor((grain.unit === "day" ? highest : wall) / grain.ms);
    const isEdge = (minute, index) =>
      index > 0 &&
      (cell(minute) !== cell(minutes[index - 1]) || (grain.unit !== "day" && minute.wall % grain.ms === 0));
    const edges = minutes.filter(isEdge).map(({ time }) => time);
    const time = where.change + ms;
    const calendar = new Calendar(grain, Zone.named(where.name));
    expect([calendar.floor(time), calendar.next(time), calendar.ceil(time)]).toEqual([
      edges.findLast((edge) => edge <= time),
      edges.find((edge) => edge > time),
      edges.find((edge) => edge >= time),
    ]);
  });
});

test("weeks start on Monday, or on the chosen day, and months, quarters and years on their first local day", () => {
  const isFirst = {
    "1w": (date) => date.getUTCDay() === 1,
    "1mo": (date) => date.getUTCDate() === 1,
    sunday: (date) => date.getUTCDay() === 0,
    "3mo": (date) => date.getUTCDate() === 1 && date.getUTCMonth() % 3 === 0,
    "1y": (date) => date.getUTCDate() === 1 && date.getUTCMonth() === 0,
  };
  check(place, fc.constantFrom(...Object.keys(isFirst)), nearby, ({ name, change }, text, ms) => {
    const calendar = new Calendar(text === "sunday" ? SUNDAY_WEEK : parseGrain(text), Zone.named(name));
    const [from, to] = [calendar.floor(change + ms), calendar.next(change + ms)];
    expect(from <= change + ms && change + ms < to && to - from <= calendar.grain.ms + 2 * HOUR).toBe(true);
    for (const edge of [from, to]) {
      expect([edge - 1, edge].map((time) => isFirst[text](new Date(clockIn(name, time))))).toEqual([false, true]);
    }
  });
});

test.each([
  ["America/New_York", "1d", "2024-11-03T12:00Z", "2024-11-03T04:00Z", 25],
  ["America/Sao_Paulo", "1d", "2018-11-04T12:00Z", "2018-11-04T03:00Z", 23],
  ["America/Havana", "1d", "2020-11-01T05:30Z", "2020-11-01T04:00Z", 25],
  ["Asia/Kathmandu", "1h", "2025-03-10T10:00Z", "2025-03-10T09:15Z", 1],
  ["Australia/Lord_Howe", "1h", "2024-04-06T15:10Z", "2024-04-06T14:00Z", 1.5],
  ["Australia/Lord_Howe", "1h", "2024-10-05T15:40Z", "2024-10-05T15:30Z", 0.5],
  ["Pacific/Apia", "1w", "2011-12-30T10:00Z", "2011-12-26T10:00Z", 6 * 24],
  ["UTC", "1mo", "1900-02-28T23:59Z", "1900-02-01T00:00Z", 28 * 24],
])("in %s, the %s bucket of %s starts at %s and lasts %d hours", (zone, grain, time, from, hours) => {
  const calendar = new Calendar(parseGrain(grain), Zone.named(zone));
  expect(calendar.widen({ from: Date.parse(time), to: Date.parse(time) + 1 })).toEqual({
    from: Date.parse(from),
    to: Date.parse(from) + hours * HOUR,
  });
});

test("grains that nest share their edges through every clock change", () => {
  check(place, anyGrain, anyGrain, nearby, ({ name, change }, fine, coarse, ms) => {
    fc.pre(nests(fine, coarse));
    const edge = new Calendar(coarse, Zone.named(name)).floor(change + ms);
    expect(new Calendar(fine, Zone.named(name)).floor(edge)).toBe(edge);
  });
});

/** What SQL makes of strides. */
function labelOf(found, position) {
  const { from, label, step } = found.findLast((stride) => stride.from <= position);
  return step === undefined ? label : label + Math.floor((position - from) / step) * step;
}

const lengths = fc.array(fc.integer({ min: 1, max: 40 * HOUR }), { minLength: 2, maxLength: 2 });
const spanAround = (calendar, time, [before, after]) => calendar.widen({ from: time - before, to: time + after });

test("strides put every instant in its calendar's bucket, as a time or as a date", () => {
  check(place, anyGrain, nearby, lengths, ({ name, change }, grain, ms, reach) => {
    const [zone, time] = [Zone.named(name), change + ms];
    const calendar = new Calendar(grain, zone);
    const spans = [spanAround(calendar, time, reach)];
    for (const probe of [spans[0].from, time, spans[0].to - 1]) {
      const start = calendar.floor(probe);
      expect(labelOf(strides(calendar, INSTANT, INSTANT, spans), probe)).toBe(start);
      if (grain.ms < DAY) continue;
      const date = Math.floor(clockIn(name, start) / DAY) * DAY;
      expect(labelOf(strides(calendar, INSTANT, { type: "date", zone }, spans), probe)).toBe(date);
    }
  });
});

test("a zoneless value has one bucket whatever span reads it, and that span holds both", () => {
  const zones = fc.constantFrom("its own", "UTC", "Asia/Kolkata");
  fc.assert(
    fc.property(place, zones, anyGrain, nearby, nearby, lengths, ({ name, change }, other, grain, ms, at, reach) => {
      const axis = { type: "wall", zone: Zone.named(name) };
      const calendar = new ZonelessCalendar(grain, other === "its own" ? axis.zone : Zone.named(other), axis.zone);
      // Even a value that the clock skipped can be stored.
      const value = clockIn(name, change) + ms;
      const labelIn = (span) => {
        const holds = (position) => position >= toPosition(axis, span.from) && position < toPosition(axis, span.to);
        if (!holds(value)) return undefined;
        const label = labelOf(strides(calendar, axis, axis, [span]), value);
        expect(holds(label)).toBe(true);
        return label;
      };
      const label = labelIn(spanAround(calendar, change, [3 * DAY, 3 * DAY]));
      if (other === "its own") expect(label).toBe(new Calendar(grain, UTC).floor(value));
      expect(labelIn(spanAround(calendar, change + at, reach)) ?? label).toBe(label);
      // The pass that a row's own time calls for must read it.
      expect(labelIn(spanAround(calendar, axis.zone.instant(value), [0, 1]))).toBe(label);
    }),
    { seed: 1, numRuns: 1500 },
  );
});
