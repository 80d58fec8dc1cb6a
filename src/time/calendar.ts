import { DAY, WEEK } from "./duration.js";
import { type Grain, MONTHS_IN, WEEKDAYS } from "./grain.js";
import { ALL_TIME, type Span } from "./span.js";
import type { Zone } from "./zone.js";

const A_MONDAY = 4 * DAY;

export function floorTo(value: number, step: number): number {
  return Math.floor(value / step) * step;
}

/** The bucket edges of one grain in one zone. */
export class Calendar {
  readonly grain: Grain;
  readonly zone: Zone;

  constructor(grain: Grain, zone: Zone) {
    this.grain = grain;
    this.zone = zone;
  }

  /** The start of the bucket that holds `time`. */
  floor(time: number): number {
    const { grain, zone } = this;
    if (grain.unit === "all") return ALL_TIME.from;
    if (grain.unit !== "fixed") return zone.instant(this.#wallEdge(zone.highestWall(time), 0));
    const guess = floorTo(zone.wall(time), grain.ms) - zone.offset(time);
    const change = zone.changes({ from: guess + 1, to: time + 1 }).at(-1);
    if (!change) return guess;
    return this.#startsBucket(change.at) ? change.at : this.floor(change.at - 1);
  }

  /** The end of the bucket that holds `time`. */
  next(time: number): number {
    const { grain, zone } = this;
    if (grain.unit === "all") return ALL_TIME.to;
    if (grain.unit !== "fixed") return zone.instant(this.#wallEdge(zone.highestWall(time), 1));
    const guess = floorTo(zone.wall(time), grain.ms) - zone.offset(time) + grain.ms;
    const [change] = zone.changes({ from: time + 1, to: guess + 1 });
    if (!change) return guess;
    return this.#startsBucket(change.at) ? change.at : this.next(change.at);
  }

  ceil(time: number): number {
    return this.floor(time) === time ? time : this.next(time);
  }

  widen({ from, to }: Span): Span {
    return { from: this.floor(from), to: this.ceil(to) };
  }

  /** A clock change starts a bucket when it lands on an edge or jumps over one. */
  #startsBucket(change: number): boolean {
    const wall = this.zone.wall(change);
    const edge = floorTo(wall, this.grain.ms);
    return wall === edge || edge !== floorTo(this.zone.wall(change - 1), this.grain.ms);
  }

  #wallEdge(wall: number, ahead: 0 | 1): number {
    const { unit, weekStart = "monday" } = this.grain;
    if (unit === "day") return floorTo(wall, DAY) + ahead * DAY;
    if (unit === "week") {
      const origin = A_MONDAY + WEEKDAYS.indexOf(weekStart) * DAY;
      return floorTo(wall - origin, WEEK) + origin + ahead * WEEK;
    }
    const [date, months] = [new Date(floorTo(wall, DAY)), MONTHS_IN[unit] as number];
    return date.setUTCMonth(floorTo(date.getUTCMonth(), months) + ahead * months, 1);
  }
}

/**
 * The edges at which a zoneless column can be cut. Around a clock change its values are ambiguous or impossible,
 * so spans take that stretch whole or not at all.
 */
export class ZonelessCalendar extends Calendar {
  readonly #buckets: Calendar;
  readonly #columnZone: Zone;

  constructor(grain: Grain, zone: Zone, columnZone: Zone) {
    super(grain, zone);
    this.#buckets = new Calendar(grain, zone);
    this.#columnZone = columnZone;
  }

  override floor(time: number): number {
    const edge = this.#buckets.floor(time);
    return this.#isAmbiguous(edge) ? this.floor(this.#ambiguousAround(edge).from) : edge;
  }

  override next(time: number): number {
    const edge = this.#buckets.next(time);
    return this.#isAmbiguous(edge) ? this.next(this.#ambiguousAround(edge).to - 1) : edge;
  }

  #isAmbiguous(edge: number): boolean {
    return this.grain.unit !== "all" && this.#ambiguousAround(edge).from < edge;
  }

  /** The ambiguous stretch that holds `edge`, exclusive at both ends. It is empty if there is none. */
  #ambiguousAround(edge: number): Span {
    for (const { at, shift } of this.#columnZone.changes({ from: edge - DAY, to: edge + DAY })) {
      const reach = Math.max(-shift, 1);
      if (Math.abs(edge - at) < reach) return { from: at - reach, to: at + reach };
    }
    return { from: edge, to: edge };
  }
}
