import { validateDetailed } from "node-cron";
import { badUsage } from "../errors.js";
import { floorTo } from "./calendar.js";
import { DAY, HOUR, MINUTE, SECOND } from "./duration.js";
import type { Zone } from "./zone.js";

const HINT = 'Write five fields, or six with seconds first, such as "*/5 * * * *".';
/** 29 February can be eight years away. */
const SEARCH_DAYS = 8 * 366;
/** Caches `interval` by expression: it takes a millisecond to compute, and hundreds of jobs share a few schedules. */
const INTERVALS = new Map<string, number>();

/** The last value of each field, from seconds to weekdays. */
const LAST_VALUES = [59, 59, 23, 31, 12, 6];

/** Writes a step from one value, such as `0/5`, as the range `0-59/5`, which is all that node-cron reads. */
function withRanges(text: string): string {
  const parts = text.split(" ");
  return parts
    .map((part, index) => part.replace(/(?<=^|,)(\w+)\//g, `$1-${LAST_VALUES.at(index - parts.length)}/`))
    .join(" ");
}

/** A cron expression that can be asked about any clock, which node-cron's own tasks cannot. */
export class Cron {
  readonly text: string;
  readonly #timesOfDay: readonly (readonly number[])[];
  readonly #days: readonly (number | string)[];
  readonly #weekdays: readonly (number | string)[];
  readonly #months: readonly number[];
  readonly #everyHour: boolean;

  constructor(text: string) {
    this.text = text.trim().replace(/\s+/g, " ");
    const { fields, errors } = validateDetailed(withRanges(this.text));
    if (!fields) throw badUsage(`"${text}" is not a cron expression (${errors[0]?.message})`, HINT);
    const special = [...fields.dayOfMonth.filter((day) => day !== "L"), ...fields.dayOfWeek].find(
      (day) => typeof day !== "number",
    );
    if (special) throw badUsage(`"${special}" in "${text}" is not supported`, "Name days by number, by name, or as L.");
    const scaled = (values: number[], unit: number): number[] => values.map((n) => n * unit).sort((a, b) => a - b);
    this.#timesOfDay = [scaled(fields.hour, HOUR), scaled(fields.minute, MINUTE), scaled(fields.second, SECOND)];
    this.#days = fields.dayOfMonth;
    this.#weekdays = fields.dayOfWeek;
    this.#months = fields.month;
    this.#everyHour = new Set(fields.hour).size === 24;
  }

  /**
   * The first time after `time`. A schedule for every hour runs straight through a clock change. One for set hours
   * runs once: at the change if its time is skipped, and the first time round if it is repeated.
   */
  next(time: number, zone: Zone): number {
    if (!this.#everyHour) return zone.instant(this.#firstWall(zone.highestWall(time) + 1));
    for (let from = time + 1; ; ) {
      const guess = this.#firstWall(zone.wall(from)) - zone.offset(from);
      const [change] = zone.changes({ from: from + 1, to: guess + 1 });
      if (!change) return guess;
      from = change.at;
    }
  }

  /** The longest wait between two of its times. */
  get interval(): number {
    const interval = INTERVALS.get(this.text) ?? this.#maxGap();
    INTERVALS.set(this.text, interval);
    return interval;
  }

  #maxGap(): number {
    const [hours = [], minutes = [], seconds = []] = this.#timesOfDay;
    const days: number[] = [];
    for (let day = 0; day < SEARCH_DAYS * DAY; day += DAY) if (this.#runsOn(day)) days.push(day);
    // Each field's widest gap, less the part of it that the finer fields fill.
    let [longest, filled] = [0, 0];
    for (const values of [seconds, minutes, hours, days]) {
      for (const [index, value] of values.entries()) {
        longest = Math.max(longest, value - (values[index - 1] ?? value) - filled);
      }
      filled += (values.at(-1) ?? 0) - (values[0] ?? 0);
    }
    return longest;
  }

  #firstWall(from: number): number {
    const [hours = [], minutes = [], seconds = []] = this.#timesOfDay;
    for (let day = floorTo(from, DAY); day < from + SEARCH_DAYS * DAY; day += DAY) {
      if (!this.#runsOn(day)) continue;
      for (const hour of hours.filter((start) => day + start + HOUR > from)) {
        for (const minute of minutes.filter((start) => day + hour + start + MINUTE > from)) {
          const second = seconds.find((start) => day + hour + minute + start >= from);
          if (second !== undefined) return day + hour + minute + second;
        }
      }
    }
    throw badUsage(`"${this.text}" never comes round`, HINT);
  }

  #runsOn(day: number): boolean {
    const date = new Date(day);
    if (!this.#months.includes(date.getUTCMonth() + 1)) return false;
    const isLast = new Date(day + DAY).getUTCDate() === 1;
    const byDay = this.#days.includes(date.getUTCDate()) || (isLast && this.#days.includes("L"));
    const byWeekday = this.#weekdays.includes(date.getUTCDay());
    // As in classic cron, when both are restricted either one will do.
    return this.#days.length < 31 && this.#weekdays.length < 7 ? byDay || byWeekday : byDay && byWeekday;
  }
}
