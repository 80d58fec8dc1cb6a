import { DateTime } from "luxon";
import { badUsage } from "../errors.js";
import { floorTo } from "./calendar.js";
import { DAY, parsePeriod } from "./duration.js";
import { ALL_TIME } from "./span.js";
import type { Zone } from "./zone.js";

/** A time as given, which may still need a zone or a clock to become an instant. */
export interface Moment {
  readonly type: "instant" | "wall" | "relative";
  readonly ms: number;
  /** For a relative time: calendar months, which are added before `ms`. */
  readonly months?: number;
  /** For a relative time that counts from a midnight: the days from today's to that one. */
  readonly day?: number | undefined;
}

const HINT = 'Write it year first, as in "2025-03-10" or "2025-03-10T10:00Z", or relative, as in "today" or "now-2h".';
const DAYS: Readonly<Record<string, number>> = { yesterday: -1, today: 0, tomorrow: 1 };
const RELATIVE = /^(now|yesterday|today|tomorrow|(?=[+-]))\s*(?:([+-])\s*(.*))?$/i;
const MAX_OFFSET_MINUTES = 16 * 60;
const SHAPE =
  /^(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?(?:(?:t|\s+)(\d\d?)((?::\d\d){0,2}(?:[.,]\d+)?)\s*(z|utc|[+-][\d:]+)?)?$/i;

export function parseMoment(value: string | Date): Moment {
  if (value instanceof Date) return checked({ type: "instant", ms: value.getTime() }, String(value));
  const text = value.trim();
  const [, origin, sign = "+", distance = "0s"] = RELATIVE.exec(text) ?? [];
  if (origin !== undefined) {
    const [{ months, ms }, direction] = [parsePeriod(distance), Number(`${sign}1`)];
    return { type: "relative", ms: direction * ms, months: direction * months, day: DAYS[origin.toLowerCase()] };
  }
  if (/^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b/.test(text)) {
    throw badUsage(`"${value}" could have the day or the month first`, HINT);
  }
  const [, year, month = "", day = "1", hour = "0", rest = "", offset] = SHAPE.exec(text) ?? [];
  const two = (digits: string): string => digits.padStart(2, "0");
  const tidy = `${year}-${two(month)}-${two(day)}T${two(hour)}${rest}${offset?.replace(/z|utc/i, "Z") ?? ""}`;
  // What is left is ISO 8601's compact form; luxon would also read a bare number as a time today.
  const iso = year ? tidy : /^\d{8}(T|$)/.test(text) ? text : "";
  const time = DateTime.fromISO(iso, { zone: "utc", setZone: true });
  if (!time.isValid) throw badUsage(`"${value}" is not a time${whyUnreadable(text)}`, HINT);
  if (Math.abs(time.offset) > MAX_OFFSET_MINUTES) throw badUsage(`"${value}" has an offset that no zone has`, HINT);
  return checked({ type: /T.*[Z+-]/.test(iso) ? "instant" : "wall", ms: time.toMillis() }, value);
}

function whyUnreadable(text: string): string {
  if (SHAPE.test(text) || /^\d{8}$/.test(text)) return ": there is no such date or time of day";
  if (/^\d{9,}(\.\d+)?$/.test(text)) return ": a number does not say which unit it counts";
  if (/^\d\d?:\d\d/.test(text)) return ": it has no date";
  if (/^\d+\s*[a-z]+(\s+ago)?$/i.test(text)) return ': a duration needs a "-" before it, and no "ago"';
  return /[a-z]{3}/i.test(text) ? ": names of months, weekdays and zones are not read" : " in a form that can be read";
}

function checked(moment: Moment, text: string): Moment {
  if (moment.ms >= ALL_TIME.from && moment.ms < ALL_TIME.to) return moment;
  throw badUsage(`"${text}" is not a time between the years 1000 and 9997`, HINT);
}

export function resolveMoment(moment: Moment, zone: Zone, now: number): number {
  const { type, ms, months = 0, day } = moment;
  if (type !== "relative") return type === "wall" ? zone.instant(ms) : ms;
  // From a midnight all is counted on the local clock, so that "today-7d" is a midnight even past a clock change.
  if (day !== undefined) return zone.instant(addMonths(floorTo(zone.highestWall(now), DAY) + day * DAY, months) + ms);
  return (months === 0 ? now : zone.instant(addMonths(zone.wall(now), months))) + ms;
}

/** A day that the other month lacks becomes its last, as in SQL. */
function addMonths(wall: number, months: number): number {
  return DateTime.fromMillis(wall, { zone: "utc" }).plus({ months }).toMillis();
}

export function formatTime(time: number): string {
  return new Date(time).toISOString();
}
