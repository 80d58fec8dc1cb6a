// What has really happened in one history. It knows nothing of how Tidemark keeps its progress.
import { DAY, HOUR, MINUTE } from "../../src/time/duration.js";
import { bucketOf, dimensionsOf, horizonOf, type Job, type Level, type Row } from "./job.js";

/** A row as it was when a table counted it. `unknown` are the columns that were no dimension then, or since. */
export interface Counted {
  readonly row: Row;
  readonly unknown: readonly string[];
}

export class Model {
  job: Job;
  now: number;
  /** When the last sweep ran. Unset before the first. */
  sweptAt: number | undefined;
  /** The time of the source's oldest row at that sweep. */
  firstRowSeen = Infinity;
  /** The rows that the source has. */
  source: Row[] = [];
  /** The rows that a purge has taken. They are still history, unlike those deleted as mistakes. */
  purged: Row[] = [];
  /** By table: the rows that it counts. */
  readonly counted = new Map<string, Counted[]>();
  /** The ids of the rows that were on time, and have not been through a sweep. */
  readonly fresh = new Set<number>();
  /** The ids of the purged rows that no table may lose. */
  readonly guarded = new Set<number>();
  /** By measure: it may be NULL in buckets that start before this time. Infinity until the next check. */
  readonly blankBefore = new Map<string, number>();
  /** The finest table's rows before this time were deleted by hand. */
  prunedBefore = -Infinity;
  /** Whether some time has expired while it was unread or held. */
  mayHaveGaps = false;
  /** Whether the last sweep left a hold. */
  wasHeld = false;
  /** The buckets, as `table start`, that have been held because the level below was. */
  readonly waited = new Set<string>();
  /** By table: the time before which its rows were removed, as of the last check. */
  readonly removedBefore = new Map<string, number>();
  /** The tables that were added after finer rows had been removed, and so may lack what has expired there. */
  readonly lateTables = new Set<string>();
  /** As of the last check. */
  closedThrough = -Infinity;
  /** Whether the filter has changed since the last check. */
  isRefiltered = false;
  #nextId = 1;

  constructor(job: Job, now: number) {
    [this.job, this.now] = [job, now];
  }

  get horizon(): number {
    return horizonOf(this.job, this.now);
  }

  /** No pass computes the finest level again before this time. */
  get frozenBefore(): number {
    return Math.max(this.horizon, this.closedThrough);
  }

  isClosed({ grain }: Level, bucket: number): boolean {
    return this.closedThrough > -Infinity && bucket < bucketOf(this.job, grain, this.closedThrough);
  }

  removedFrom({ table }: Level): number {
    return this.removedBefore.get(table) ?? -Infinity;
  }

  newId(): number {
    return this.#nextId++;
  }

  dayOf(time: number): number {
    return bucketOf(this.job, "1d", time);
  }

  /** The source's rows that pass the job's filter. */
  countable(): Counted[] {
    return this.source.filter(({ j }) => !this.job.isFiltered || j !== "q").map((row) => ({ row, unknown: [] }));
  }

  /** Whether a table counts a row that has expired or has left the source. */
  mayLoseHistory(): boolean {
    const times = new Map(this.source.map(({ id, t }) => [id, t]));
    const isGone = ({ row }: Counted) => times.get(row.id) !== row.t || this.dayOf(row.t) < this.frozenBefore;
    return this.job.levels.some(({ table }) => this.counted.get(table)?.some(isGone));
  }

  /** Follows a change of definition that `apply` has taken. */
  redefine(job: Job): void {
    const before = this.job;
    const unknown = ["k", "j"].filter((column) => !Object.values(before.dimensions).includes(column));
    const finest = this.counted.get(before.levels[0].table) ?? [];
    const removed = Math.max(...before.levels.map((level) => this.removedFrom(level)));
    for (const level of job.levels) {
      const isLate = !this.counted.has(level.table) && removed > -Infinity;
      if (isLate) this.lateTables.add(level.table);
      const whole = finest.filter(({ row }) => bucketOf(job, level.grain, row.t) >= removed);
      const rows = this.counted.get(level.table) ?? whole;
      const isCopy = job.shape === "sync";
      this.counted.set(
        level.table,
        rows.map((each) => (isCopy ? each : { ...each, unknown: [...new Set([...each.unknown, ...unknown])] })),
      );
    }
    const isNewLevel = job.levels.some(({ table }) => !before.levels.some((level) => level.table === table));
    for (const measure of job.measures) {
      if (!before.measures.includes(measure) || (measure === "u" && isNewLevel))
        this.blankBefore.set(measure, Infinity);
    }
    // A growing bucket is a gap if it must now read the source, and that has expired.
    if (removed > -Infinity && job.levels.length !== before.levels.length) this.mayHaveGaps = true;
    if (!job.close) this.closedThrough = -Infinity;
    this.isRefiltered = job.isFiltered !== before.isFiltered || job.track !== before.track;
    this.job = job;
  }

  /**
   * Marks the purged rows that must be kept, by the rule in docs/guarantees.md: they are older than all that the source
   * has, or their day, or the one beside it, is left with under half of its rows. A smaller delete is a correction.
   */
  guardPurgedRows(isRedefined: boolean): void {
    const { job } = this;
    const counted = this.counted.get(job.levels[0].table) ?? [];
    const rowsByDay = (rows: readonly Counted[]): Map<number, number> => {
      const days = groupBy(rows, ({ row }) => this.dayOf(row.t));
      return new Map(
        [...days].map(([day, own]) => [day, groupBy(own, (each) => this.keyOf(job.levels[0], each)).size]),
      );
    };
    const left = rowsByDay(isRedefined ? this.source.map((row) => ({ row, unknown: [] })) : this.countable());
    // Rows of two definitions cannot be compared, so then only a day that has none left counts.
    const halved = [...rowsByDay(counted)]
      .filter(
        ([day, stored]) =>
          day >= this.frozenBefore && (isRedefined ? !left.has(day) : 2 * (left.get(day) ?? 0) < stored),
      )
      .map(([day]) => day);
    const firstRow = Math.min(...this.source.map(({ t }) => t));
    // An import of older rows is a reload, as far as anyone can tell, and what it leaves out is judged anew.
    if (firstRow < this.firstRowSeen) for (const { id, t } of this.purged) if (t >= firstRow) this.guarded.delete(id);
    const bucket = (t: number) => bucketOf(job, job.levels[0].grain, t);
    const countIn = (rows: readonly Counted[], t: number) =>
      rows.filter(({ row }) => bucket(row.t) === bucket(t)).length;
    // Where a purge of expired rows ends inside the first bucket that has not expired, only fewer rows can show that.
    const isTraceable = (t: number) =>
      bucket(t) < bucket(firstRow) ||
      bucket(this.firstRowSeen) >= this.frozenBefore ||
      (!isRedefined && countIn(this.countable(), t) < countIn(counted, t));
    const ids = new Set(counted.map(({ row }) => row.id));
    const added = this.countable().flatMap(({ row }) => (ids.has(row.id) ? [] : [row]));
    // A row that an update moved before the purge has left its old bucket as a correction.
    const countedIn = new Map(counted.map(({ row }) => [row.id, bucket(row.t)]));
    for (const { id, t } of this.purged.filter((row) => countedIn.get(row.id) === bucket(row.t))) {
      // Old rows that arrive around a purged day may fill it up, which looks like a reload.
      const isRefilled = added.some((row) => Math.abs(this.dayOf(row.t) - this.dayOf(t)) <= DAY);
      if (isRefilled && t >= firstRow) this.guarded.delete(id);
      const reach = isRedefined ? 0 : DAY;
      // A bucket in which new rows make up for the purged ones looks as if its rows had been updated.
      const isMadeUp = job.shape === "measures" && countIn(this.countable(), t) >= countIn(counted, t);
      // A tick follows the deletes in its window, which reaches back to the anchor.
      const isTicked = bucket(t) >= bucket((this.sweptAt ?? Infinity) - 6 * HOUR - 5 * MINUTE);
      if ((isMadeUp || isTicked) && t >= firstRow) this.guarded.delete(id);
      else if ((t < firstRow && isTraceable(t)) || halved.some((day) => Math.abs(day - this.dayOf(t)) <= reach))
        this.guarded.add(id);
    }
  }

  /** The key of the target row that counts a row. */
  keyOf(level: Level, { row, unknown }: Counted): string {
    const { job } = this;
    const time = job.shape === "sync" ? row.t : bucketOf(job, level.grain, row.t);
    const keys = Object.values(dimensionsOf(job, level)).map((column) =>
      unknown.includes(column) ? null : row[column],
    );
    return [new Date(time).toISOString(), ...keys.map(String)].join(" ");
  }
}

export function groupBy<T, K>(items: readonly T[], keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    groups.set(key, [...(groups.get(key) ?? []), item]);
  }
  return groups;
}
