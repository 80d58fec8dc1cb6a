import { badUsage } from "../errors.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const WEEK = 7 * DAY;

type Unit = "s" | "m" | "h" | "d" | "w" | "mo" | "y";

const SPELLINGS: Record<Unit, RegExp> = {
  s: /^(s|secs?|seconds?)$/,
  m: /^(m|mins?|minutes?)$/,
  h: /^(h|hrs?|hours?)$/,
  d: /^(d|days?)$/,
  w: /^(w|weeks?)$/,
  mo: /^(mo|months?)$/,
  y: /^(y|years?)$/,
};

/** The units that have one length, longest first. */
export const UNIT_MS: ReadonlyMap<Unit, number> = new Map([
  ["w", WEEK],
  ["d", DAY],
  ["h", HOUR],
  ["m", MINUTE],
  ["s", SECOND],
]);

/** Reads a whole number and a unit, such as `5m` or `2 hours`. */
export function parseQuantity(text: string): { count: number; unit: Unit } | undefined {
  const [, digits, word] = /^(\d{1,9})\s*([a-z]+)$/i.exec(text.trim()) ?? [];
  if (!digits || !word) return undefined;
  if (word === "M") {
    throw badUsage(`"${text}" could mean minutes or months`, `Write "${digits}m" or "${digits}mo".`);
  }
  const unit = (Object.keys(SPELLINGS) as Unit[]).find((key) => SPELLINGS[key].test(word.toLowerCase()));
  return unit && { count: Number(digits), unit };
}

export const MAX_DURATION = 36_500 * DAY;

export function parseDuration(text: string): number {
  const quantity = parseQuantity(text);
  if (!quantity) {
    throw badUsage(`"${text}" is not a duration`, 'Write a whole number and s, m, h, d or w, such as "5m" or "30d".');
  }
  const ms = UNIT_MS.get(quantity.unit);
  if (!ms) throw badUsage(`"${text}" has no fixed length`, 'Write it in days, such as "30d" or "365d".');
  if (quantity.count * ms > MAX_DURATION) throw badUsage(`"${text}" is over 100 years`, 'Write "36500d" at most.');
  return quantity.count * ms;
}

/** The shortest exact spelling, up to days. */
export function formatDuration(ms: number): string {
  const [unit, size] = [...UNIT_MS].find(([name, length]) => name !== "w" && ms > 0 && ms % length === 0) ?? [
    "s",
    SECOND,
  ];
  return `${ms / size}${unit}`;
}

/** For people: two units at most. */
export function roughDuration(ms: number): string {
  if (ms < SECOND) return `${Math.round(ms)} ms`;
  if (ms < MINUTE) return `${Number((ms / SECOND).toFixed(1))}s`;
  const [big, small] = ms < HOUR ? [MINUTE, SECOND] : ms < DAY ? [HOUR, MINUTE] : [DAY, HOUR];
  const rest = Math.floor((ms % big) / small) * small;
  return formatDuration(ms - (ms % big)) + (rest > 0 ? ` ${formatDuration(rest)}` : "");
}
