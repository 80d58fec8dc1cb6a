import { badUsage } from "../errors.js";
import { DAY, formatDuration, HOUR, MINUTE, readPeriod, SECOND, WEEK } from "./duration.js";

export interface Grain {
  /** One spelling per grain: `60m` is `1h`. */
  readonly name: string;
  readonly unit: "fixed" | "day" | "week" | "month" | "quarter" | "year" | "all";
  /** A bucket's length, or the longest one's for months, quarters and years, clock changes aside. */
  readonly ms: number;
  /** For a week that does not start on Monday. */
  readonly weekStart?: Exclude<Weekday, "monday">;
}

export const WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"] as const;
export type Weekday = (typeof WEEKDAYS)[number];

/** The months in a bucket, for the units whose buckets differ in length. */
export const MONTHS_IN: Partial<Record<Grain["unit"], number>> = { month: 1, quarter: 3, year: 12 };

/** The counts of each unit that divide a day. They are written out so that the type checker knows them. */
export const DIVISORS = {
  s: [
    1, 2, 3, 4, 5, 6, 8, 9, 10, 12, 15, 16, 18, 20, 24, 25, 27, 30, 32, 36, 40, 45, 48, 50, 54, 60, 64, 72, 75, 80, 90,
    96, 100, 108, 120, 128, 135, 144, 150, 160, 180, 192, 200, 216, 225, 240, 270, 288, 300, 320, 360, 384, 400, 432,
    450, 480, 540, 576, 600, 640, 675, 720, 800, 864, 900, 960, 1080, 1152, 1200, 1350, 1440, 1600, 1728, 1800, 1920,
    2160, 2400, 2700, 2880, 3200, 3456, 3600, 4320, 4800, 5400, 5760, 7200, 8640, 9600, 10800, 14400, 17280, 21600,
    28800, 43200, 86400,
  ],
  m: [
    1, 2, 3, 4, 5, 6, 8, 9, 10, 12, 15, 16, 18, 20, 24, 30, 32, 36, 40, 45, 48, 60, 72, 80, 90, 96, 120, 144, 160, 180,
    240, 288, 360, 480, 720, 1440,
  ],
  h: [1, 2, 3, 4, 6, 8, 12, 24],
} as const;

type FixedName = {
  [Unit in keyof typeof DIVISORS]: `${(typeof DIVISORS)[Unit][number]}${Unit}`;
}[keyof typeof DIVISORS];

/** `Ns`, `Nm` or `Nh` that divides a day, or a calendar unit. `"all"` is one bucket that mirrors the source. */
export type GrainName = FixedName | "1d" | "1w" | "1mo" | "3mo" | "1y" | "all";

const CALENDAR_GRAINS: readonly Grain[] = [
  { name: "1d", unit: "day", ms: DAY },
  { name: "1w", unit: "week", ms: WEEK },
  { name: "1mo", unit: "month", ms: 31 * DAY },
  { name: "3mo", unit: "quarter", ms: 92 * DAY },
  { name: "1y", unit: "year", ms: 366 * DAY },
];

export function parseGrain(text: string): Grain {
  if (text.trim().toLowerCase() === "all") return { name: "all", unit: "all", ms: Infinity };
  const { months = 0, ms = 0 } = readPeriod(text) ?? {};
  const named = CALENDAR_GRAINS.find((grain) =>
    grain.unit in MONTHS_IN ? ms === 0 && months === MONTHS_IN[grain.unit] : months === 0 && ms === grain.ms,
  );
  // "7d" is more likely meant as a rolling window than as a calendar week.
  if (named && (named.unit !== "week" || /w/i.test(text))) return named;
  if (months > 0 || ms === 0 || ms > DAY) {
    throw badUsage(
      `"${text}" is not a grain`,
      'Use seconds, minutes or hours that divide a day ("10s", "5m", "6h"), or "1d", "1w", "1mo", "3mo", "1y" or "all".',
    );
  }
  if (DAY % ms === 0) return { name: formatDuration(ms), unit: "fixed", ms };
  throw badUsage(`"${text}" does not divide a day`, `The nearest grains that do are ${nearestGrains(ms)}.`);
}

function nearestGrains(ms: number): string {
  const [counts, unit] =
    ms % HOUR === 0 ? [DIVISORS.h, HOUR] : ms % MINUTE === 0 ? [DIVISORS.m, MINUTE] : [DIVISORS.s, SECOND];
  const lengths = counts.map((count) => count * unit);
  const above = lengths.findIndex((length) => length > ms);
  return lengths
    .slice(above - 1, above + 1)
    .map((length) => `"${formatDuration(length)}"`)
    .join(" and ");
}

/** Takes a day's name, or its first three letters. */
export function parseWeekday(text: string): Weekday {
  const word = text.trim().toLowerCase();
  const day = WEEKDAYS.find((name) => word.length >= 3 && name.startsWith(word));
  if (day) return day;
  throw badUsage(`"${text}" is not a day of the week`, 'Write its English name, such as "sunday".');
}

export function withWeekStart(grain: Grain, weekStart: Weekday): Grain {
  return grain.unit === "week" && weekStart !== "monday" ? { ...grain, weekStart } : grain;
}

/** Whether every bucket of `coarse` is made of whole buckets of `fine`. */
export function nests(fine: Grain, coarse: Grain): boolean {
  if (fine.ms >= coarse.ms) return false;
  if (coarse.unit === "fixed") return coarse.ms % fine.ms === 0;
  return coarse.unit === "all" || fine.unit !== "week";
}

/** The grain "all" has one bucket, and its target has no time column. */
export function isTimeless(grain: Grain): boolean {
  return grain.unit === "all";
}
