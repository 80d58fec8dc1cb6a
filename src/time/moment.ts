import { DateTime } from "luxon";
import { badUsage } from "../errors.js";
import { parseDuration } from "./duration.js";
import { ALL_TIME } from "./span.js";
import type { Zone } from "./zone.js";

/** A time as given, which may still need a zone or a clock to become an instant. */
export type Moment = { readonly type: "instant" | "wall" | "relative"; readonly ms: number };

const HINT = 'Write it year first, as in "2025-03-10" or "2025-03-10T10:00Z", or relative to now, as in "-2h".';
const MAX_OFFSET_MINUTES = 16 * 60;
const SHAPE =
  /^(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?(?:(?:t|\s+)(\d\d?)((?::\d\d){0,2}(?:[.,]\d+)?)\s*(z|utc|[+-][\d:]+)?)?$/i;

export function parseMoment(value: string | Date): Moment {
  if (value instanceof Date) return checked({ type: "instant", ms: value.getTime() }, String(value));
  const text = value.trim();
  if (text.toLowerCase() === "now") return { type: "relative", ms: 0 };
  if (/^[+-]/.test(text)) return { type: "relative", ms: Number(`${text[0]}1`) * parseDuration(text.slice(1)) };
  if (/^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b/.test(text)) {
    throw badUsage(`"${value}" could have the day or the month first`, HINT);
  }
  const [, year, month = "", day = "1", hour = "0", rest = "", offset] = SHAPE.exec(text) ?? [];
  const two = (digits: string): string => digits.padStart(2, "0");
  const tidy = `${year}-${two(month)}-${two(day)}T${two(hour)}${rest}${offset?.replace(/z|utc/i, "Z") ?? ""}`;
  // What is left is ISO 8601's compact form; luxon would also read a bare number as a time today.
  const iso = year ? tidy : /^\d{8}(T|$)/.test(text) ? text : "";
  const time = DateTime.fromISO(iso, { zone: "utc", setZone: true });
  if (Math.abs(time.offset) > MAX_OFFSET_MINUTES) throw badUsage(`"${value}" has an offset that no zone has`, HINT);
  return checked({ type: /T.*[Z+-]/.test(iso) ? "instant" : "wall", ms: time.toMillis() }, value);
}

function checked(moment: Moment, text: string): Moment {
  if (moment.ms >= ALL_TIME.from && moment.ms < ALL_TIME.to) return moment;
  throw badUsage(`"${text}" is not a time between the years 1000 and 9997`, HINT);
}

export function resolveMoment(moment: Moment, zone: Zone, now: number): number {
  if (moment.type === "relative") return now + moment.ms;
  return moment.type === "wall" ? zone.instant(moment.ms) : moment.ms;
}

export function formatTime(time: number): string {
  return new Date(time).toISOString();
}
