import { SECOND, UNIT_MS } from "../time/duration.js";

export const MINUTE_SECONDS = 60;
export const HOUR_SECONDS = 60 * MINUTE_SECONDS;
export const DAY_SECONDS = 24 * HOUR_SECONDS;
export const WEEK_SECONDS = 7 * DAY_SECONDS;

const UNITS = { week: WEEK_SECONDS, day: DAY_SECONDS, hour: HOUR_SECONDS, minute: MINUTE_SECONDS, second: 1 };

/** The length of a SQL unit, singular or plural. Months and years have none. */
export function unitSeconds(unit: string): number | undefined {
  return Object.entries(UNITS).find(([name]) => name === unit.toLowerCase().replace(/s$/, ""))?.[1];
}

/** Whole seconds in the largest unit that divides them. Unlike `formatDuration`, it uses weeks. */
export function spellDuration(seconds: number): string {
  const [unit, ms] = [...UNIT_MS].find(([, length]) => seconds % (length / SECOND) === 0) ?? ["s", SECOND];
  return `${seconds / (ms / SECOND)}${unit}`;
}
