// What the guard remembers of each day's rows. A comparison alone cannot show a loss that came in small steps, that lies
// inside a long bucket, or that a filter hides.
import type { Job } from "../define/job.js";
import { Calendar } from "../time/calendar.js";
import { DAY } from "../time/duration.js";
import { parseGrain } from "../time/grain.js";
import { type Span, union } from "../time/span.js";
import type { Level } from "./level.js";
import type { DayPeaks } from "./progress.js";

/** A smaller loss is a correction, unless it empties its day. */
const MIN_PURGED_ROWS = 3;
/** They are saved with every tick, so only the oldest days, which a purge takes first, and the newest are kept. */
const MAX_DAYS = 2000;

/** Which rows are counted: all of the source's, or those that the job's `dedupe`, join and filter give. */
export type Scope = "all" | "own";

export interface DayCount {
  readonly day: Span;
  /** The rows that the source has now. */
  readonly rows: number;
  /** The most that it is known to have had. Rows that came after an earlier count make up for none that were lost. */
  readonly peak: number;
}

export function calendarDays({ calendar }: Level): Calendar {
  return new Calendar(parseGrain("1d"), calendar.zone);
}

export function wholeDays(level: Level, spans: readonly Span[]): Span[] {
  const days = calendarDays(level);
  return union(spans.map((span) => days.widen(span)));
}

/** The scope that is nearest to what the job counts. A `query` has its filter inside, so it goes by all rows. */
export function scopeOf({ shape, source }: Job): Scope {
  return shape.type !== "query" && [source.where, source.join, source.dedupe].some(Boolean) ? "own" : "all";
}

/** The scopes that must be counted ahead of any loss, because the finest level cannot tell what each day had. */
export function scopesAhead(job: Job, base: Level): Scope[] {
  const { shape } = job;
  const isLong = base.calendar.grain.ms > DAY;
  const measures = shape.type === "measures" ? shape.measures : [];
  const hasCount = measures.some(({ type, column, where }) => type === "count" && !column && !where);
  const tellsRows = !isLong && (hasCount || shape.type === "sync");
  if (scopeOf(job) === "own") return tellsRows ? ["all"] : ["all", "own"];
  return tellsRows ? [] : ["all"];
}

export function lostRows({ peak, rows }: DayCount): number {
  return peak - rows;
}

/** The days that have lost over half of their rows, and the days beside them that have lost any. */
export function purgedDays(counts: readonly DayCount[], minRows: number = MIN_PURGED_ROWS): Span[] {
  const losing = counts.filter((each) => lostRows(each) > 0);
  const halved = losing.filter(({ peak, rows }) => rows === 0 || (2 * rows < peak && peak - rows >= minRows));
  const edges = new Set(halved.flatMap(({ day }) => [day.from, day.to]));
  return union(losing.map(({ day }) => day).filter(({ from, to }) => edges.has(from) || edges.has(to)));
}

/** Whether `lost` rows were a purge, if only `left` rows are as old or older. */
export function isPurgeOfOldest(lost: number, left: number): boolean {
  return lost >= MIN_PURGED_ROWS && lost > 2 * left;
}

/** Whether most of the rows that these days have lost to the job are still in the source, outside its filter. */
export function hasKeptRows(all: readonly DayCount[], own: readonly DayCount[]): boolean {
  const lost = (counts: readonly DayCount[]): number => counts.reduce((sum, each) => sum + lostRows(each), 0);
  return lost(all) === 0 || 2 * lost(all) < lost(own);
}

/** Where a new count would be dropped at once, because there is no room for it. */
export function unkeptDays(peaks: DayPeaks): Span[] {
  const days = Object.keys(peaks)
    .map(Number)
    .sort((a, b) => a - b);
  const [from = 0, to = 0] = days.slice(MAX_DAYS / 2 - 1);
  return days.length < MAX_DAYS ? [] : [{ from, to }];
}

/** Without the days that start before `from`, and those of another zone. */
export function currentPeaks(level: Level, peaks: DayPeaks, from: number): DayPeaks {
  const days = calendarDays(level);
  const kept = Object.entries(peaks).filter(([day]) => Number(day) >= from && days.floor(Number(day)) === Number(day));
  kept.sort(([a], [b]) => Number(a) - Number(b));
  return Object.fromEntries(kept.toSpliced(MAX_DAYS / 2, Math.max(kept.length - MAX_DAYS, 0)));
}
