export const MINUTE_SECONDS = 60;
export const HOUR_SECONDS = 60 * MINUTE_SECONDS;
export const DAY_SECONDS = 24 * HOUR_SECONDS;
export const WEEK_SECONDS = 7 * DAY_SECONDS;

const UNITS = [
  { name: "week", suffix: "w", seconds: WEEK_SECONDS },
  { name: "day", suffix: "d", seconds: DAY_SECONDS },
  { name: "hour", suffix: "h", seconds: HOUR_SECONDS },
  { name: "minute", suffix: "m", seconds: MINUTE_SECONDS },
  { name: "second", suffix: "s", seconds: 1 },
];

/** The length of a SQL unit, singular or plural. Months and years have none. */
export function unitSeconds(unit: string): number | undefined {
  return UNITS.find(({ name }) => name === unit.toLowerCase().replace(/s$/, ""))?.seconds;
}

/** Whole seconds in the largest unit that divides them. */
export function spellDuration(seconds: number): string {
  const unit = UNITS.find((candidate) => seconds % candidate.seconds === 0);
  return unit ? `${seconds / unit.seconds}${unit.suffix}` : `${seconds}s`;
}
