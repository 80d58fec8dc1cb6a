import type { Job, TableName } from "../define/job.js";
import type { Calendar } from "../time/calendar.js";
import { ALL_TIME, type Span, union } from "../time/span.js";
import type { Zone } from "../time/zone.js";
import type { FormerLevel, Signature } from "./progress.js";

/** One input, one query, one target. */
export interface Level {
  /** The target's name, which is also its key in progress. */
  readonly name: string;
  /** The target as the database resolves it, with its schema. */
  readonly target?: TableName;
  /** The table that is written. It differs from `target` during a rebuild. */
  readonly table?: TableName;
  readonly calendar: Calendar;
  /** Set for a breakdown: the names of the only dimensions that it has. */
  readonly dimensions?: readonly string[] | undefined;
  /** The level it reads, or none when it reads the source. */
  readonly input: Level | undefined;
  /** Set by `fromSource`: the level that it reads at other times. */
  readonly bypassed?: Level | undefined;
  readonly signature: Signature;
  /** Another table that can give it the history which its input no longer has. */
  readonly origin?: Origin | undefined;
  /** Existing columns that cannot hold every value of their measure. */
  readonly narrow?: readonly { measure: string; column: string; type: string; needed: string }[];
  readonly fed?: readonly FedColumn[];
  /** Format 1 gave such a level's buckets wrong labels. */
  readonly wasMislabelled?: boolean;
}

/** A column of a level's table, and what it is computed from. */
export interface FedColumn {
  readonly name: string;
  /** The measures that it is the value or the state of. */
  readonly measures: readonly string[];
  /** Keys of `Inputs.types`. */
  readonly inputs: readonly string[];
  /** The `inputs` that put rows in order, for `first` or `last`. */
  readonly orders: readonly string[];
  /** The table has it, in a type that does not hold all that the job now gives. */
  readonly isNarrow: boolean;
  readonly needsRebuild: boolean;
  /** What it stores depends on how the input's type spells a value, as with a set of hashes. */
  readonly isEncoded: boolean;
}

/** A level's table from an earlier definition, or a finer level. It can be probed like any level. */
export interface Origin extends Level {
  /** Unset for a finer level of the job. */
  readonly former: FormerLevel | undefined;
  /** Why its rows cannot be carried over, if they cannot. */
  readonly obstacle: string | undefined;
  /** The dimensions and the measures that are NULL in carried rows. */
  readonly newKeys: readonly string[];
  readonly newValues: readonly string[];
  /** The dimensions and the measures whose values are carried, though they are now computed in another way. */
  readonly editedKeys: readonly string[];
  readonly editedValues: readonly string[];
  readonly renamedKeys: readonly { readonly from: string; readonly to: string }[];
  /** The measures whose values are carried without the state that merging needs. */
  readonly stateless: readonly string[];
  /** Several of its rows may become one. */
  readonly isMerged: boolean;
  /** It is a copy whose rows may have the same values in the new key. */
  readonly mayRepeatKeys: boolean;
}

/** A job, with what its file left open filled in from the database. */
export interface BoundJob {
  readonly job: Job;
  readonly zone: Zone;
  /** On an edge of the finest level. */
  readonly since: number | undefined;
  /** Finest first, so each comes after its input. */
  readonly levels: readonly [Level, ...Level[]];
  /** Set when a cursor finds new rows. Each is then counted as it arrives, even if its time is in the future. */
  readonly cursor?: object | undefined;
}

export function readersOf({ levels }: BoundJob, level: Level): Level[] {
  return levels.filter(({ input }) => input?.name === level.name);
}

/** The same level as one that reads the source, which it does where `keep` has removed its input. */
export function fromSource<Own extends Level>(level: Own): Own {
  return level.input ? { ...level, input: undefined, bypassed: level.input } : level;
}

export function levelsAbove(bound: BoundJob, level: Level): Level[] {
  return readersOf(bound, level).flatMap((reader) => [reader, ...levelsAbove(bound, reader)]);
}

/** Whether a level has a column for each of these keys. If not, its rows also count rows with other values there. */
export function hasKeys({ dimensions }: Level, keys: object = {}): boolean {
  const names = dimensions?.map((name) => name.toLowerCase());
  return !names || Object.keys(keys).every((key) => names.includes(key.toLowerCase()));
}

/** All time up to the end of a level's current bucket. */
export function timeUpTo({ calendar }: Level, now: number): Span {
  return { from: calendar.floor(ALL_TIME.from), to: calendar.next(now) };
}

/** The spans that some of a level's buckets cover. */
export function spansOf({ calendar }: Level, buckets: readonly { readonly bucket: number }[]): Span[] {
  return union(buckets.map(({ bucket }) => ({ from: calendar.floor(bucket), to: calendar.next(bucket) })));
}
