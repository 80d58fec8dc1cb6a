import { floorTo } from "./calendar.js";
import { DAY, SECOND } from "./duration.js";
import type { Zone } from "./zone.js";

/** What an integer time column may hold. */
export const TIME_UNITS = ["s", "ms", "us", "ns", "yyyymmdd"] as const;
export type TimeUnit = (typeof TIME_UNITS)[number];

/**
 * How a column holds time. A "position" is a stored value in milliseconds: since the epoch for `instant` and
 * `epoch` columns, and a wall time for `wall` and `date` columns. With an `encoding`, the column is an integer that
 * SQL first decodes: "us" and "ns" to epoch milliseconds, and "yyyymmdd" to a date.
 */
export type Axis =
  | { readonly type: "instant"; readonly encoding?: undefined }
  | { readonly type: "epoch"; readonly unitMs: number; readonly encoding?: "us" | "ns" | undefined }
  | { readonly type: "wall" | "date"; readonly zone: Zone; readonly encoding?: "yyyymmdd" | undefined };

export const UNITS_PER_MS = { us: 1000n, ns: 1_000_000n } as const;
const BIGINT_LIMIT = 2n ** 63n;

/** The axis of an integer column. `zone` is the one that its dates are in. */
export function integerAxis(unit: TimeUnit, zone: Zone): Axis {
  if (unit === "yyyymmdd") return { type: "date", zone, encoding: unit };
  if (unit === "us" || unit === "ns") return { type: "epoch", unitMs: 1, encoding: unit };
  return { type: "epoch", unitMs: unit === "s" ? SECOND : 1 };
}

export function holdsIntegers(axis: Axis): boolean {
  return axis.type === "epoch" || axis.encoding !== undefined;
}

/** What an integer column holds at a position. */
export function toInteger(axis: Axis, position: number): bigint {
  if (axis.type !== "epoch") return BigInt(formatPosition(position).slice(0, 10).replaceAll("-", ""));
  const value = BigInt(Math.ceil(position / axis.unitMs)) * (axis.encoding ? UNITS_PER_MS[axis.encoding] : 1n);
  // Nanoseconds fit a bigint only from 1677 to 2262. Postgres uses no index for a comparison with a larger number.
  if (value >= BIGINT_LIMIT) return BIGINT_LIMIT - 1n;
  return value < -BIGINT_LIMIT ? -BIGINT_LIMIT : value;
}

/** The position at which `toInteger` gives this number, or NaN if there is none. */
export function fromInteger(axis: Axis, text: string): number {
  if (!/^-?\d+$/.test(text)) return NaN;
  const position =
    axis.type === "epoch"
      ? Number(BigInt(text) / (axis.encoding ? UNITS_PER_MS[axis.encoding] : 1n)) * axis.unitMs
      : Date.parse(/^\d{8}$/.test(text) ? text.replace(/(....)(..)/, "$1-$2-") : "");
  return !Number.isNaN(position) && toInteger(axis, position) === BigInt(text) ? position : NaN;
}

export function toPosition(axis: Axis, time: number): number {
  if (!("zone" in axis)) return time;
  const wall = axis.zone.highestWall(time);
  if (axis.type === "date") return floorTo(wall, DAY);
  // When an hour repeats, stored values belong to its first occurrence, so a time in the second lies just after them.
  return wall === axis.zone.wall(time) ? wall : wall + 1;
}

export function fromPosition(axis: Axis, position: number): number {
  return "zone" in axis ? axis.zone.instant(position) : position;
}

/** `2025-03-10 10:00:00`, with milliseconds only where there are some. */
export function formatPosition(position: number): string {
  return new Date(position)
    .toISOString()
    .replace("T", " ")
    .replace(/(\.000)?Z$/, "");
}
