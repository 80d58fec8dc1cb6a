import fc from "fast-check";
import { expect, test } from "vitest";
import {
  DAY,
  formatDuration,
  HOUR,
  longestLength,
  MINUTE,
  parseDuration,
  parsePeriod,
  SECOND,
} from "../../src/time/duration.js";
import { DIVISORS, parseGrain, parseWeekday } from "../../src/time/grain.js";
import { parseMoment, resolveMoment } from "../../src/time/moment.js";
import { Zone } from "../../src/time/zone.js";
import { check } from "./places.js";

const NOW = Date.parse("2025-03-10T10:00Z");
const inBerlin = (text) => resolveMoment(parseMoment(text), Zone.named("Europe/Berlin"), NOW);

test("a duration or a time reads back as it was written", () => {
  check(fc.nat(30_000), fc.constantFrom(SECOND, MINUTE, HOUR, DAY), (count, unit) => {
    expect(parseDuration(formatDuration(count * unit))).toBe(count * unit);
  });
  check(fc.date({ min: new Date("1000-01-01"), max: new Date("9997-12-31"), noInvalidDate: true }), (date) => {
    expect([inBerlin(date.toISOString()), inBerlin(date)]).toEqual([+date, +date]);
  });
});

test("durations, grains and zones may be spelt as people type them", () => {
  expect([" 2 Hours ", "120min", "2H"].map(parseDuration)).toEqual([2 * HOUR, 2 * HOUR, 2 * HOUR]);
  const grains = ["60m", "24h", "1 Month", " ALL "].map((text) => parseGrain(text).name);
  expect(grains).toEqual(["1h", "1d", "1mo", "all"]);
  const zones = [" europe/berlin", "+8", "-0330", "Etc/UTC", "-00:00"].map((text) => Zone.named(text).name);
  expect(zones).toEqual(["Europe/Berlin", "+08:00", "-03:30", "UTC", "UTC"]);
});

test("durations may be sums, and as a lookback a month or a year is the longest one", () => {
  expect(["1h30m", "1 hour 30 minutes", "1w 1s"].map(parseDuration)).toEqual([
    90 * MINUTE,
    90 * MINUTE,
    7 * DAY + SECOND,
  ]);
  const days = ["1mo", "12 months", "1y2mo3d"].map((text) => longestLength(parsePeriod(text)) / DAY);
  expect(days).toEqual([31, 366, 431]);
  expect(["1h30m", "3 Months", "12mo"].map((text) => parseGrain(text).name)).toEqual(["90m", "3mo", "1y"]);
  expect([" Sunday", "SAT"].map(parseWeekday)).toEqual(["sunday", "saturday"]);
});

test("an offset after UTC or GMT is east when it is positive", () => {
  const zones = ["UTC+8", "gmt + 05:30", "UTC-3", "UTC+0", "GMT+0"].map((text) => Zone.named(text).name);
  expect(zones).toEqual(["+08:00", "+05:30", "-03:00", "UTC", "GMT+0"]);
});

test("the type of a grain lists exactly the counts that divide a day", () => {
  for (const [unit, counts] of Object.entries(DIVISORS)) {
    const perDay = DAY / parseDuration(`1${unit}`);
    expect(counts).toEqual(Array.from({ length: perDay }, (_, index) => index + 1).filter((n) => perDay % n === 0));
  }
});

test.each([
  ["2025-03-10", "2025-03-09T23:00Z"],
  ["2025-03", "2025-02-28T23:00Z"],
  [" 2025/3/9 8:05 ", "2025-03-09T07:05Z"],
  ["2025-03-10t10:00z", "2025-03-10T10:00Z"],
  ["2025-03-10 10:00:00.123456+00", "2025-03-10T10:00:00.123Z"],
  ["2025-03-10 10:00 UTC", "2025-03-10T10:00Z"],
  ["20250310T100000+0545", "2025-03-10T04:15Z"],
  ["2025-03-30 02:30", "2025-03-30T01:00Z"],
  ["2025-10-26 02:30", "2025-10-26T00:30Z"],
  ["-2h", "2025-03-10T08:00Z"],
  ["NOW", "2025-03-10T10:00Z"],
  ["now-2h", "2025-03-10T08:00Z"],
  ["Now - 1h 30m", "2025-03-10T08:30Z"],
  [" Today ", "2025-03-09T23:00Z"],
  ["yesterday", "2025-03-08T23:00Z"],
  ["tomorrow", "2025-03-10T23:00Z"],
  ["today+21d", "2025-03-30T22:00Z"],
  ["yesterday+9h", "2025-03-09T08:00Z"],
  ["-1mo", "2025-02-10T10:00Z"],
  ["now-6mo", "2024-09-10T09:00Z"],
  ["today-1y", "2024-03-09T23:00Z"],
])("in Berlin, %j is %s", (text, expected) => {
  expect(inBerlin(text)).toBe(Date.parse(expected));
});

test.each([
  ["5M", parseDuration, /minutes or months/],
  ["1mo", parseDuration, /no fixed length/],
  ["1.5h", parseDuration, /not a duration/],
  ["99999d", parseDuration, /over 100 years/],
  ["101y", parsePeriod, /over 100 years/],
  ["1y6m", parsePeriod, /minutes or months/],
  ["1m15d", parsePeriod, /not a duration/],
  ["1h30", parsePeriod, /not a duration/],
  ["7m", parseGrain, /does not divide a day/],
  ["2mo", parseGrain, /not a grain/],
  ["7d", parseGrain, /not a grain/],
  ["s", parseWeekday, /not a day of the week/],
  ["0s", parseGrain, /not a grain/],
  ["2d", parseGrain, /not a grain/],
  ["CST", (text) => Zone.named(text), /more than one/],
  ["UTC+15", (text) => Zone.named(text), /not a time zone/],
  ["03/10/2025", parseMoment, /day or the month first/],
  ["2025-02-30", parseMoment, /no such date/],
  ["1741600800", parseMoment, /which unit/],
  ["2025-03-10T10:00+80:00", parseMoment, /offset that no zone has/],
  ["10:00", parseMoment, /has no date/],
  ["2 hours ago", parseMoment, /needs a "-" before it/],
  ["10 March 2025", parseMoment, /names of months/],
  ["", parseMoment, /form that can be read/],
  ["now-", parseMoment, /not a duration/],
  ["0999-01-01", parseMoment, /between the years 1000 and 9997/],
])("%j is refused with its cause", (text, parse, cause) => {
  expect(() => parse(text)).toThrow(cause);
});
