import { ChunkSplit, hasCode, TidemarkError } from "../../../errors.js";
import { stateHas } from "../../../measures/traits.js";
import { widenAll } from "../../../plan/owed.js";
import { type Axis, fromPosition } from "../../../time/axis.js";
import { DAY, MINUTE } from "../../../time/duration.js";
import { isTimeless } from "../../../time/grain.js";
import { ALL_TIME, clip, intersect, type Span, subtract } from "../../../time/span.js";
import type { Advanced, AdvancedAtOnce, AtOnce, Reader } from "../../engine.js";
import { probe } from "../../probe.js";
import { decodable } from "../../sql/encoded-time.js";
import { type BoundTables, merges } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { within } from "../../sql/select.js";
import { id, literal } from "../dialect.js";
import { queryOn } from "../session/driver.js";
import type { JobLock } from "../write/lock.js";
import { mergeAtOnce } from "./at-once.js";
import { clearLog, idList, moveCursor, newlySeen, parseSnapshot, type Snapshot, upTo } from "./cursor.js";
import { type BlankBefore, merge, type NewRows, newRows } from "./merge.js";
import { selectRanges, spansOf } from "./ranges.js";
import { nextId, type Tracked } from "./tracked.js";
import { selectUnlogged, spansOfTables } from "./unlogged.js";

const MAX_BATCH = 1_000_000;
const MIN_BATCH = 1000;
const MAX_STEADY_BATCH = 250_000;
/** After `mergeAtOnce` has run out of time, this many ticks go step by step. Each try would lose that time again. */
const TICKS_AFTER_TIMEOUT = 60;
/** For times further apart than this, bucket edges are worked out only where there are rows. */
const MAX_HULL_MS = 800 * DAY;

interface Batch extends NewRows {
  readonly count: number;
  readonly isBehind: boolean;
  /** The log of changes is not empty. */
  readonly hasLog: boolean;
  /** The value of `selectUnlogged`. */
  readonly unlogged: string | null | undefined;
}

/** Moves one job's cursor, a batch at a time. */
export class Advancer {
  readonly #bound: BoundTables;
  readonly #tracked: Tracked;
  /** Unset for the grain "all". */
  readonly #time: { readonly sql: string; readonly axis: Axis } | undefined;
  /** A digest merged in steps differs from one built whole, so a quantile would always show as drift. */
  readonly canMerge: boolean;
  #batch = MAX_BATCH;
  /** The last batch was small and only added rows, so the next is likely to suit `mergeAtOnce`. */
  #isSteady = true;
  #ticksToWait = 0;

  constructor(bound: BoundTables, tracked: Tracked) {
    const { source, levels, fields } = bound;
    const [base] = levels;
    this.#bound = bound;
    this.#tracked = tracked;
    if (source.time && !isTimeless(base.calendar.grain)) this.#time = { ...source.time, sql: id(source.time.name) };
    this.canMerge =
      !bound.dedupe &&
      fields.every(({ measure }) => (!measure || stateHas(measure, "isExact")) && merges(base, fields, measure)) &&
      !base.values.some(({ isLossy }) => isLossy);
  }

  /** `last` must have been read after the lock was taken. */
  async advance(
    lock: JobLock,
    reader: Reader,
    last: Snapshot,
    blank: BlankBefore,
    skipped: readonly Span[],
  ): Promise<Advanced> {
    const query = queryOn(lock.connection, this.#bound.job.timeout);
    try {
      const batch = await this.#nextBatch(query, last);
      const { next, isBehind, spans, hasLog } = batch;
      // One transaction cannot be split. If even that is too much, its buckets are replaced, in chunks.
      const isMerging = this.canMerge && this.#batch >= MIN_BATCH;
      // The log is read now and its buckets replaced afterwards, so no change can fall between the two.
      const touched = hasLog ? await this.#touched(query, reader, last, next) : [];
      if (batch.unlogged) touched.push(...(await this.#unlogged(query, reader, batch.unlogged)));
      // Where old rows have gone, the new ones may be the same rows loaded again, so they must not be added.
      const excluded = isMerging ? intersect(spans, widenAll(this.#bound.levels[0], [...skipped, ...touched])) : spans;
      const rest = { ...batch, spans: subtract(spans, excluded) };
      const merged =
        rest.spans.length > 0 ? await merge(this.#bound, this.#tracked, query, rest, blank) : { rows: 0, merged: [] };
      const unmerged = excluded.length > 0 ? intersect(await this.#bucketsOfRows(query, last, next), excluded) : [];
      this.#moveCursor(lock, next, hasLog);
      if (!isMerging || !isBehind) this.#batch = MAX_BATCH;
      this.#isSteady = !isBehind && batch.count <= MAX_STEADY_BATCH && touched.length + unmerged.length === 0;
      return { ...merged, touched: [...touched, ...unmerged], isBehind };
    } catch (error) {
      if (!hasCode(error, "TOO_BIG") || this.#batch < MIN_BATCH) throw error;
      this.#batch = Math.floor(this.#batch / 32);
      throw new ChunkSplit();
    }
  }

  /** `next` must have been taken after the lock. Unset if the last batch shows that it is not worth a try. */
  async advanceAtOnce(
    lock: JobLock,
    last: Snapshot,
    next: Snapshot,
    asked: AtOnce,
  ): Promise<AdvancedAtOnce | undefined> {
    this.#ticksToWait = Math.max(this.#ticksToWait - 1, 0);
    if (!this.#isSteady || this.#ticksToWait > 0 || next.xmax < last.xmax) return undefined;
    this.#isSteady = false;
    const { advanced, hasLog, answers } = await mergeAtOnce(this.#bound, this.#tracked, lock, last, next, asked).catch(
      (error: unknown) => {
        if (!hasCode(error, "TOO_BIG")) throw error;
        this.#ticksToWait = TICKS_AFTER_TIMEOUT;
        throw new ChunkSplit();
      },
    );
    if (!advanced) return { answers };
    this.#isSteady = true;
    this.#moveCursor(lock, next, hasLog);
    return { answers, advanced };
  }

  #moveCursor(lock: JobLock, next: Snapshot, hasLog: boolean): void {
    lock.later("SET LOCAL enable_sort = DEFAULT; SET LOCAL enable_seqscan = DEFAULT");
    lock.later(moveCursor(this.#tracked, next));
    if (hasLog) lock.later(clearLog(this.#tracked));
  }

  /** Takes a snapshot, or a step toward it, and finds the buckets of the rows that are new in it. */
  async #nextBatch(query: Query, last: Snapshot): Promise<Batch> {
    const { dialect, levels, since } = this.#bound;
    const { sql: table } = this.#tracked;
    const time = this.#time;
    const xid = id(this.#tracked.column);
    const select = `SELECT ${[xid, ...(time ? [time.sql] : [])].join(", ")} FROM ${table}`;
    const ends = (["min", "max"] as const).map((end) =>
      time
        ? `${dialect.position(time.axis, `${end}(${decodable(time.axis, time.sql)})`)} AS ${end}`
        : `min(0) AS ${end}`,
    );
    const [row] = await query(
      `SET LOCAL enable_seqscan = off; SELECT pg_current_snapshot() AS snapshot, count(*) AS n, max(${xid}) AS newest, ${ends.join(", ")},
        EXISTS (SELECT FROM ${this.#tracked.state.sql}.touched WHERE stream = ${literal(this.#tracked.stream)}) AS has_log,
        ${selectUnlogged(this.#tracked, last)} AS unlogged
      FROM (
        (${select} WHERE ${xid} >= '${last.xmax}' AND ${xid} < ${nextId(this.#tracked)} ORDER BY ${xid} LIMIT ${Math.max(this.#batch, 1)})
        ${last.open.length > 0 ? `UNION ALL ${select} WHERE ${xid} IN (${idList(last.open)})` : ""}
      ) new_rows`,
    );
    const snapshot = parseSnapshot(row?.snapshot ?? "");
    if (snapshot.xmax < last.xmax) throw new TidemarkError("TRANSIENT", "the cursor is ahead of this server");
    const cut = BigInt(row?.newest ?? 0) + 1n;
    const isBehind = Number(row?.n) >= this.#batch && cut > last.xmax;
    const next = isBehind ? upTo(snapshot, cut) : snapshot;
    const [min, max] = [Number(row?.min), Number(row?.max)];
    const isCompact = min > ALL_TIME.from + DAY && max < ALL_TIME.to - DAY && max - min <= MAX_HULL_MS;
    const timeOf = (position: number): number => (time ? fromPosition(time.axis, position) : ALL_TIME.from);
    let spans: Span[] = [];
    // The limit may have cut the last transaction's rows short.
    if (isBehind || !isCompact) spans = await this.#bucketsOfRows(query, last, next);
    else if (row?.min) spans = [{ from: timeOf(min), to: timeOf(max) + 1 }];
    spans = widenAll(levels[0], clip(spans, { from: time ? (since ?? -Infinity) : -Infinity }));
    return {
      last,
      next,
      spans,
      count: Number(row?.n),
      isBehind,
      hasLog: row?.has_log === "t",
      unlogged: row?.unlogged,
    };
  }

  async #bucketsOfRows(query: Query, last: Snapshot, next: Snapshot): Promise<Span[]> {
    const time = this.#time;
    if (!time) return [ALL_TIME];
    const minute = `floor(${this.#bound.dialect.position(time.axis, time.sql)} / ${MINUTE})::int8`;
    const isUsable = within(this.#bound.dialect, time.sql, time.axis, [ALL_TIME]);
    const minutes = `SELECT DISTINCT ${minute} AS m FROM ${newRows(this.#tracked, last, next)} AND ${isUsable}`;
    const ranges = `(SELECT range_agg(int8range(m, m + 1)) FROM (${minutes}) minutes)`;
    const [row] = await query(`SELECT ${selectRanges(ranges)} AS spans`);
    return spansOf(row?.spans, time.axis, MINUTE);
  }

  /** Where updates, deletes and truncations have happened. */
  async #touched(query: Query, reader: Reader, last: Snapshot, next: Snapshot): Promise<Span[]> {
    const [row] = await query(
      `WITH entries AS (SELECT minutes FROM ${this.#tracked.state.sql}.touched WHERE stream = ${literal(this.#tracked.stream)} AND ${newlySeen("xid", last, next)})
      SELECT bool_or(minutes IS NULL) AS anywhere, ${selectRanges("(SELECT range_agg(minutes) FROM entries)")} AS spans FROM entries`,
    );
    const time = this.#time;
    if (!time) return row?.anywhere ? [ALL_TIME] : [];
    const spans = spansOf(row?.spans, time.axis, MINUTE);
    return row?.anywhere === "t" ? [...spans, await this.#history(reader)] : spans;
  }

  async #unlogged(query: Query, reader: Reader, oids: string): Promise<Span[]> {
    if (!this.#time) return [ALL_TIME];
    const spans = await spansOfTables(this.#bound, query, oids);
    return spans.length > 0 ? clip(spans, await this.#history(reader)) : [];
  }

  /** All the time that the source or the target has rows for. */
  async #history(reader: Reader): Promise<Span> {
    const times: number[] = [];
    for (const table of ["source", this.#bound.levels[0]] as const) {
      for (const end of ["first", "last"] as const)
        times.push(...[await probe(reader, table, end, ALL_TIME)].filter((found) => found !== undefined));
    }
    return { from: Math.min(...times), to: Math.max(...times) + 1 };
  }
}
