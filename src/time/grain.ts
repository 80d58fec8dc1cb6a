import { badUsage } from "../errors.js";
import { DAY, formatDuration, parseQuantity, UNIT_MS, WEEK } from "./duration.js";

export interface Grain {
  /** One spelling per grain: `60m` is `1h`. */
  readonly name: string;
  readonly unit: "fixed" | "day" | "week" | "month" | "year" | "all";
  /** A bucket's length, or the longest one's for months and years, clock changes aside. */
  readonly ms: number;
}

const CALENDAR_GRAINS: readonly Grain[] = [
  { name: "1d", unit: "day", ms: DAY },
  { name: "1w", unit: "week", ms: WEEK },
  { name: "1mo", unit: "month", ms: 31 * DAY },
  { name: "1y", unit: "year", ms: 366 * DAY },
  { name: "all", unit: "all", ms: Infinity },
];

export function parseGrain(text: string): Grain {
  const quantity = parseQuantity(text);
  const spelling = quantity ? `${quantity.count}${quantity.unit}` : text.trim().toLowerCase();
  const ms = quantity ? quantity.count * (UNIT_MS.get(quantity.unit) ?? 0) : 0;
  const named = CALENDAR_GRAINS.find(({ name }) => name === (ms === DAY ? "1d" : spelling));
  if (named) return named;
  if (ms > 0 && DAY % ms === 0) return { name: formatDuration(ms), unit: "fixed", ms };
  throw badUsage(
    ms > 0 && ms < DAY ? `"${text}" does not divide a day` : `"${text}" is not a grain`,
    'Use seconds, minutes or hours that divide a day ("10s", "5m", "6h"), or "1d", "1w", "1mo", "1y" or "all".',
  );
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
