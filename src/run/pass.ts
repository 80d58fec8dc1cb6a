import type { Row } from "../engines/engine.js";
import type { BoundJob, Level } from "../plan/level.js";
import type { Kind } from "../plan/progress.js";
import type { Moment } from "../time/moment.js";
import type { Span } from "../time/span.js";

export interface PassRequest {
  readonly kind: Kind;
  readonly now?: Moment | undefined;
  /** Do nothing unless the kind is due. */
  readonly onlyIfDue?: boolean;
  /** Spans that a person asked for, in place of what the kind owes. */
  readonly spans?: (bound: BoundJob, level: Level, now: number) => Span[];
  /** Replace even what the horizon protects. */
  readonly force?: boolean | undefined;
  readonly keys?: Readonly<Row> | undefined;
  /** How long to wait for another runner to let go of the job. */
  readonly waitMs: number;
  /** How long to keep trying while a table is locked. Default: the job's `timeout`. */
  readonly lockPatienceMs?: number | undefined;
  /** Asked after each chunk. What is left stays owed. */
  readonly shouldStop?: () => boolean;
  /** Asked when a chunk gets its place, which may be long after it joined the queue. */
  readonly isCalledOff?: () => boolean;
}

/** What a pass has done in the turns that committed. */
export interface PassState {
  readonly startedAt: number;
  /** The moment that it was planned for, once it has opened. */
  openedAt: number | undefined;
  /** For a pass with spans of its own: what is left, by level. */
  todo: Record<string, Span[]> | undefined;
  span: Span | undefined;
  rowsWritten: number;
  repaired: Span[];
  /** By level. */
  spared: Record<string, Span[]>;
  notes: string[];
  /** Time covered and time left, over the levels that do the reading. */
  doneMs: number;
  leftMs: number;
  isFinished: boolean;
}

export function newPass(): PassState {
  return {
    startedAt: performance.now(),
    openedAt: undefined,
    todo: undefined,
    span: undefined,
    rowsWritten: 0,
    repaired: [],
    spared: {},
    notes: [],
    doneMs: 0,
    leftMs: 0,
    isFinished: false,
  };
}

export function durationOf({ startedAt }: PassState): number {
  return Math.round(performance.now() - startedAt);
}
