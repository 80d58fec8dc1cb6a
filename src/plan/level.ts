import type { Job, TableName } from "../define/job.js";
import type { Calendar } from "../time/calendar.js";
import { type Span, union } from "../time/span.js";
import type { Zone } from "../time/zone.js";
import type { Signature } from "./progress.js";

/** One input, one query, one target. */
export interface Level {
  /** The target's name, which is also its key in progress. */
  readonly name: string;
  /** The target as the database resolves it, with its schema. */
  readonly target?: TableName;
  /** The table that is written. It differs from `target` during a rebuild. */
  readonly table?: TableName;
  readonly calendar: Calendar;
  /** The level it reads, or none when it reads the source. */
  readonly input: Level | undefined;
  readonly signature: Signature;
  /** Existing columns that cannot hold every value of their measure. */
  readonly narrow?: readonly { measure: string; column: string; type: string; needed: string }[];
}

/** A job once the database has settled what its file left open. */
export interface BoundJob {
  readonly job: Job;
  readonly zone: Zone;
  /** On an edge of the finest level. */
  readonly since: number | undefined;
  /** Finest first, so each comes after its input. */
  readonly levels: readonly [Level, ...Level[]];
}

export function readersOf({ levels }: BoundJob, level: Level): Level[] {
  return levels.filter(({ input }) => input === level);
}

export function isTimeless(level: Level): boolean {
  return level.calendar.grain.unit === "all";
}

/** Such a job counts each row as it arrives, even one from the future. */
export function isByXid({ job }: BoundJob): boolean {
  return job.track?.by === "xid";
}

/** The spans that some of a level's buckets cover. */
export function spansOf({ calendar }: Level, buckets: readonly { readonly bucket: number }[]): Span[] {
  return union(buckets.map(({ bucket }) => ({ from: calendar.floor(bucket), to: calendar.next(bucket) })));
}
