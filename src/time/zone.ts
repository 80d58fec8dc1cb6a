import { FixedOffsetZone, IANAZone, type Zone as Rules } from "luxon";
import { badUsage } from "../errors.js";
import { DAY, MINUTE, SECOND } from "./duration.js";
import type { Span } from "./span.js";

/** From `at` on, the clock reads `shift` milliseconds later; it is negative when clocks go back. */
interface ClockChange {
  readonly at: number;
  readonly shift: number;
}

const BLOCK = 32 * DAY;
const FIRST_CHANGE = Date.UTC(1840, 0);
const zones = new Map<string, Zone>();

/** A time zone. A "wall" time is a local clock reading, held as the epoch milliseconds it would be in UTC. */
export class Zone {
  /** `UTC`, an offset such as `+08:00`, or an IANA name. */
  readonly name: string;
  readonly #rules: Rules;
  readonly #blocks = new Map<number, { offset: number; changes: ClockChange[] }>();

  private constructor(name: string, rules: Rules) {
    this.name = name;
    this.#rules = rules;
  }

  static named(text: string): Zone {
    const known = zones.get(text);
    if (known) return known;
    const zone = Zone.#parse(text.trim());
    zones.set(text, zone);
    return zone;
  }

  static #parse(text: string): Zone {
    // UTC+8 is east, as people mean it. GMT+0 and GMT-0 are IANA names, and definition hashes hold them as such.
    const bare = /^GMT[+-]0$/i.test(text) ? text : text.replace(/^(UTC|GMT)\s*([+-])\s*/i, "$2");
    const [, sign, hours, minutes = "00"] = /^([+-])(0?\d|1[0-4])(?::?([0-5]\d))?$/.exec(bare) ?? [];
    const offset = Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes));
    if (offset === 0 || /^(etc\/)?(utc|gmt|z)$/i.test(text)) return new Zone("UTC", FixedOffsetZone.utcInstance);
    if (hours) return new Zone(`${sign}${hours.padStart(2, "0")}:${minutes}`, FixedOffsetZone.instance(offset));
    // Abbreviations are ambiguous: CST is Chicago here and Shanghai on Doris.
    if (/^[A-Z]{1,3}T$/i.test(text) && !/^[CEW]ET$/i.test(text)) {
      throw badUsage(`"${text}" is short for more than one time zone`, 'Use a full name, such as "America/Chicago".');
    }
    if (!IANAZone.isValidZone(text)) {
      throw badUsage(
        `"${text}" is not a time zone`,
        'Use a name such as "Europe/Berlin", "UTC", or an offset such as "+08:00" or "UTC+8".',
      );
    }
    // Take the canonical letter case, but not another alias: databases lack some, such as Asia/Calcutta.
    const canonical = new Intl.DateTimeFormat("en", { timeZone: text }).resolvedOptions().timeZone;
    return new Zone(canonical.toLowerCase() === text.toLowerCase() ? canonical : text, IANAZone.create(text));
  }

  get isFixed(): boolean {
    return this.#rules.isUniversal;
  }

  offset(time: number): number {
    if (this.isFixed) return this.#lookUp(0);
    const { offset, changes } = this.#block(Math.floor(Math.max(time, FIRST_CHANGE) / BLOCK));
    return changes.reduce((sum, { at, shift }) => (at <= time ? sum + shift : sum), offset);
  }

  /** The clock changes in a span, in order. */
  changes({ from, to }: Span): ClockChange[] {
    if (this.isFixed) return [];
    const found: ClockChange[] = [];
    for (let index = Math.floor(Math.max(from, FIRST_CHANGE) / BLOCK); index * BLOCK < to; index++) {
      found.push(...this.#block(index).changes.filter(({ at }) => at >= from && at < to));
    }
    return found;
  }

  wall(time: number): number {
    return time + this.offset(time);
  }

  /** The latest reading that the clock has shown so far. Unlike `wall`, it never goes back. */
  highestWall(time: number): number {
    const before = this.changes({ from: time - DAY, to: time + 1 }).map(({ at }) => this.wall(at - 1));
    return Math.max(this.wall(time), ...before);
  }

  /** The first moment at which the clock reads `wall` or later. */
  instant(wall: number): number {
    let time = wall - this.offset(wall - DAY);
    for (const { at } of this.changes({ from: wall - DAY + 1, to: wall + DAY })) {
      if (time >= at) time = Math.max(at, wall - this.offset(at));
    }
    return time;
  }

  #lookUp(time: number): number {
    return Math.round((this.#rules.offset(time) * MINUTE) / SECOND) * SECOND;
  }

  /** Look-ups are slow, so each stretch of time is searched for changes once. */
  #block(index: number): { offset: number; changes: ClockChange[] } {
    const known = this.#blocks.get(index);
    if (known) return known;
    const start = index * BLOCK - SECOND;
    const block = { offset: this.#lookUp(start), changes: [] as ClockChange[] };
    let before = block.offset;
    for (let day = start; day < start + BLOCK; day += DAY) {
      const after = this.#lookUp(day + DAY);
      if (after === before) continue;
      let [low, high] = [day, day + DAY];
      while (high - low > SECOND) {
        const middle = low + Math.floor((high - low) / (2 * SECOND)) * SECOND;
        if (this.#lookUp(middle) === before) low = middle;
        else high = middle;
      }
      block.changes.push({ at: high, shift: after - before });
      before = after;
    }
    this.#blocks.set(index, block);
    return block;
  }
}

export const UTC: Zone = Zone.named("UTC");
