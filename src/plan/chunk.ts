import type { Calendar } from "../time/calendar.js";
import { DAY, HOUR } from "../time/duration.js";
import { type Span, union } from "../time/span.js";

/** These limit the length of a statement, and the reply of a comparison, which has a row per bucket. */
export const MAX_SLICE_SPANS = 200;
const MAX_CHUNK_BUCKETS = 50_000;
const MAX_CHUNK_MS = 800 * DAY;
const MAX_GROWTH = 4;
/** A chunk is quick if it takes under this share of its goal. */
const QUICK_SHARE = 1 / 20;

export interface Chunk {
  readonly spans: Span[];
  /** Owed spans that are newer than `spans`, and need no write because both input and target are empty there. */
  readonly skipped: Span[];
}

/** The newest `size` of what is owed, on bucket edges, and never less than one bucket. */
export function cutChunk(calendar: Calendar, owed: readonly Span[], size: number): Span[] {
  const chunk: Span[] = [];
  let room = size;
  for (const { from, to } of union(owed).reverse().slice(0, MAX_SLICE_SPANS)) {
    const start = to - from <= room ? from : calendar.ceil(to - room);
    if (start < to) chunk.push({ from: start, to });
    else if (chunk.length === 0) chunk.push({ from: calendar.floor(to - 1), to });
    if (start > from) break;
    room -= to - from;
  }
  return union(chunk);
}

/** Sizes a level's chunks from how long the last ones took. */
export class Pace {
  #size: number;
  #goalMs: number;
  #last: { length: number; tookMs: number } | undefined;
  /** How many of the last chunks, in a row, were cut by `shrinkTo`. `#isCut` is for the one under way. */
  #cuts = 0;
  #isCut = false;
  readonly #bucket: number;
  readonly #firstSize: number;
  readonly #maxSize: number;
  readonly #maxGoalMs: number;

  /** With an infinite `goalMs`, chunks start at their largest, and only the job's `timeout` makes them smaller. */
  constructor(calendar: Calendar, goalMs: number, timeout: number) {
    this.#bucket = Math.min(calendar.grain.ms, MAX_CHUNK_MS / 2);
    this.#maxSize = Math.min(MAX_CHUNK_BUCKETS * this.#bucket, MAX_CHUNK_MS);
    // A tick may cover two buckets, and a clock change may make one of them longer.
    this.#firstSize = Math.min(Math.max(HOUR, 2.1 * this.#bucket), this.#maxSize);
    this.#size = goalMs === Infinity ? this.#maxSize : this.#firstSize;
    this.#maxGoalMs = timeout / 4;
    this.#goalMs = Math.min(goalMs, this.#maxGoalMs);
  }

  get size(): number {
    return this.#size;
  }

  /**
   * Whether the last chunk does not show what one of this length will take. A quick one may have had few rows, and the
   * first that was cut may have had them all at one end. The second lies in dense history, however quick it is.
   */
  isUnmeasured(length: number): boolean {
    const isQuick = (this.#last?.tookMs ?? 0) < this.#goalMs * QUICK_SHARE;
    return length > this.#firstSize && (this.#cuts === 0 ? isQuick : this.#cuts === 1);
  }

  /** For a chunk that was cut short, since it had too many rows. */
  shrinkTo(length: number): void {
    this.#isCut = true;
    this.#size = Math.max(Math.min(length, this.#size), this.#bucket);
  }

  took(length: number, tookMs: number): void {
    [this.#cuts, this.#isCut] = [this.#isCut ? this.#cuts + 1 : 0, false];
    const last = this.#last;
    const isSlow = tookMs > this.#goalMs;
    // A small chunk that was quick does not show how long a full one takes.
    if (!isSlow && length < this.#size / 2) return;
    // If a shorter chunk is no quicker, as on a source with no index, shrinking would only multiply the cost.
    if (isSlow && last && length <= last.length / 1.5 && tookMs > last.tookMs * 0.75) {
      this.#goalMs = Math.min(2 * tookMs, this.#maxGoalMs);
    }
    this.#last = { length, tookMs };
    const fitting = length * Math.min(this.#goalMs / Math.max(tookMs, 1), MAX_GROWTH);
    this.#size = Math.ceil(Math.min(Math.max(fitting, length / MAX_GROWTH, this.#bucket), this.#maxSize));
  }

  /** Shrinks the size after a chunk ran out of time or memory. False when it cannot be smaller. */
  split(length: number): boolean {
    if (length < 2 * this.#bucket || this.#size <= this.#bucket) return false;
    this.#size = Math.max(Math.floor(Math.min(length, this.#size) / MAX_GROWTH), this.#bucket);
    this.#last = undefined;
    return true;
  }
}
