// What must hold of `keep` and `close`, by the rules in docs/lifecycle.md.
import assert from "node:assert/strict";
import { DAY } from "../../src/time/duration.js";
import type { Seen } from "./checks.js";
import { bucketOf, inputOf, type Level } from "./job.js";
import { type Counted, groupBy, type Model } from "./model.js";

const iso = (time: number) => (Number.isFinite(time) ? new Date(time).toISOString() : String(time));

/** What a level may have counted by the time that a sweep removes its rows. */
export interface LastCount {
  readonly level: Level;
  readonly rows: Counted[];
}

export function countsBeforeRemoval(model: Model): LastCount[] {
  const { job } = model;
  const counts: LastCount[] = [];
  for (const level of job.levels) {
    const isFrozen = ({ row }: Counted) => bucketOf(job, level.grain, row.t) < model.frozenBefore;
    const old = model.counted.get(level.table) ?? [];
    const own = [...old.filter(isFrozen), ...model.countable().filter((each) => !isFrozen(each))];
    counts.push({ level, rows: own });
    // Where it merges a finer level, it also has that one's buckets from the horizon to its own next edge.
    const finer = inputOf(job, level);
    const below = counts.findLast((each) => each.level === finer);
    if (!below) continue;
    const isMerged = ({ row }: Counted) => bucketOf(job, level.grain, row.t) >= model.removedFrom(finer);
    counts.push({ level, rows: [...own.filter((each) => !isMerged(each)), ...below.rows.filter(isMerged)] });
  }
  return counts;
}

/** No row goes before its time, and with no hold, none stays a whole coarse bucket longer. */
export function checkRemoval(model: Model, seen: Seen): void {
  const { job, now } = model;
  for (const level of job.levels) {
    const { table, keep = Infinity } = level;
    const [edge, due] = [seen.removedBefore.get(table), now - keep * DAY];
    assert.ok(edge <= Math.max(due, model.removedFrom(level)), `${table} is removed up to ${iso(edge)}, too early`);
    assert.ok(!seen.tables.get(table).some(({ t }) => t < edge), `${table} has rows that are removed`);
    if (due > -Infinity && seen.held.length === 0) {
      const latest = Math.min(...job.levels.map(({ grain }) => bucketOf(job, grain, due)));
      assert.ok(edge >= latest, `${table} is removed only up to ${iso(edge)}`);
    }
    model.removedBefore.set(table, edge);
  }
}

/** A period closes when it is due, unless it or an earlier one has a hold or a gap. */
export function checkClosing(model: Model, { closedThrough, held, gaps, removedBefore }: Seen): void {
  const { job, now, closedThrough: before } = model;
  const due = job.close ? bucketOf(job, job.close.period, now - job.close.after * DAY) : -Infinity;
  assert.ok(before <= closedThrough && closedThrough <= due, `closed through ${iso(closedThrough)}, due ${iso(due)}`);
  const obstacles = [...held, ...gaps].filter(({ to }) => to > before);
  // A gap of the finest level becomes one of the whole coarser bucket when `keep` removes it.
  const isWidened = ({ target, from, to }: Seen["gaps"][number]): boolean => {
    // `status` lists it in pieces where it overlaps a finer gap.
    const next = gaps.find((each) => each.target === target && each.from === to);
    if (next) return isWidened({ target, from, to: next.to });
    return to > closedThrough && from < removedBefore.get(job.levels[0].table);
  };
  const closedOver = obstacles.find((span) => Math.max(span.from, before) < closedThrough && !isWidened(span));
  assert.ok(!closedOver, `closed over ${JSON.stringify(closedOver)}`);
  if (obstacles.length === 0 && model.source.some(({ t }) => t < due))
    assert.equal(iso(closedThrough), iso(due), "a period that is due has not closed");
  model.closedThrough = closedThrough;
}

/**
 * Where the finest level was removed, a level that reads the source loses no row that is older than all the source has.
 * With a count, it loses no half of a day, and nothing of a longer bucket.
 */
export function checkStandIn(model: Model, { forced, removedBefore }: Seen, level: Level, after: Counted[]): void {
  const { job } = model;
  const edge = Math.min(
    ...[job.levels[0], inputOf(job, level) ?? job.levels[0]].map((each) => model.removedFrom(each)),
  );
  const unit = ["1w", "1mo"].includes(level.grain) ? level.grain : "1d";
  const byUnit = (rows: Counted[]) => groupBy(rows, ({ row }) => bucketOf(job, unit, row.t));
  const isJudged = ({ row: { t } }: Counted) =>
    t < edge && t >= removedBefore.get(level.table) && !(forced && t >= forced.from && t < forced.to);
  const [ids, left] = [new Set(after.map(({ row }) => row.id)), byUnit(after)];
  const firstRow = Math.min(...model.source.map(({ t }) => t));
  for (const [start, old] of byUnit(model.counted.get(level.table) ?? [])) {
    const lost = old.filter((each) => isJudged(each) && !ids.has(each.row.id));
    const bucket = (t: number) => bucketOf(job, level.grain, t);
    const hasVanished = lost.some(({ row }) => model.purged.includes(row) && bucket(row.t) < bucket(firstRow));
    const isCounted = job.shape === "measures" && !model.isRefiltered && old.every(isJudged);
    const hasShrunk = isCounted && (unit === "1d" ? 2 : 1) * (left.get(start)?.length ?? 0) < old.length;
    assert.ok(!hasVanished && !hasShrunk, `${level.table} has lost ${lost.length} rows at ${iso(start)}`);
  }
}
