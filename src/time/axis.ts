import { floorTo } from "./calendar.js";
import { DAY } from "./duration.js";
import type { Zone } from "./zone.js";

/**
 * How a column holds time. A "position" is a stored value in milliseconds: since the epoch for `instant` and
 * `epoch` columns, and a wall time for `wall` and `date` columns.
 */
export type Axis =
  | { readonly type: "instant" }
  | { readonly type: "epoch"; readonly unitMs: number }
  | { readonly type: "wall" | "date"; readonly zone: Zone };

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
