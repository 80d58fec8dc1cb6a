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

const UNIT_MONTHS: Partial<Record<Unit, number>> = { mo: 1, y: 12 };

/** Shortest first. */
const UNITS = Object.keys(SPELLINGS) as Unit[];

/** A length of time. Its months are kept apart, because they have no fixed length. */
export interface Period {
  readonly months: number;
  readonly ms: number;
}

/** Reads whole numbers with units, longest unit first, such as `5m`, `2 hours` or `1h30m`. */
export function readPeriod(text: string): Period | undefined {
  if (!/^(\d{1,9}\s*[a-z]+\s*)+$/i.test(text.trim())) return undefined;
  const period = { months: 0, ms: 0 };
  let previous: Unit | undefined;
  for (const [, digits, word = ""] of text.matchAll(/(\d+)\s*([a-z]+)/gi)) {
    if (word === "M" || (word === "m" && previous === "y")) {
      throw badUsage(`"${text}" could mean minutes or months`, `Write "${digits}min" or "${digits}mo".`);
    }
    const unit = UNITS.find((each) => SPELLINGS[each].test(word.toLowerCase()));
    // The order catches "1m15d", whose writer meant a month.
    if (!unit || (previous && UNITS.indexOf(unit) >= UNITS.indexOf(previous))) return undefined;
    period.months += Number(digits) * (UNIT_MONTHS[unit] ?? 0);
    period.ms += Number(digits) * (UNIT_MS.get(unit) ?? 0);
    previous = unit;
  }
  return period;
}

export const MAX_DURATION = 36_500 * DAY;

export function parsePeriod(text: string): Period {
  const period = readPeriod(text);
  if (!period) {
    throw badUsage(
      `"${text}" is not a duration`,
      'Write whole numbers with s, m, h, d, w, mo or y, longest unit first, such as "5m", "30d" or "1h30m".',
    );
  }
  if ((period.months * 365 * DAY) / 12 + period.ms <= MAX_DURATION) return period;
  throw badUsage(`"${text}" is over 100 years`, 'Write "100y" or "36500d" at most.');
}

/** For a length that must be exact, so that months and years will not do. */
export function parseDuration(text: string): number {
  const { months, ms } = parsePeriod(text);
  if (months > 0) throw badUsage(`"${text}" has no fixed length`, 'Write it in days, such as "30d" or "365d".');
  return ms;
}

/** A length that covers the period wherever it starts: a month counts as 31 days, and a year as 366. */
export function longestLength({ months, ms }: Period): number {
  return (Math.floor(months / 12) * 366 + (months % 12) * 31) * DAY + ms;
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
