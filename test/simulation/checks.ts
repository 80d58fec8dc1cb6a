// What must hold after each step's sweeps. A check also moves the model on to what the tables now count.
import assert from "node:assert/strict";
import { DAY, HOUR } from "../../src/time/duration.js";
import { bucketOf, inputOf, type Level, MEASURES } from "./job.js";
import { checkClosing, checkRemoval, checkStandIn, countsBeforeRemoval, type LastCount } from "./lifecycle.js";
import { type Counted, groupBy, type Model } from "./model.js";

type Span = { readonly from: number; readonly to: number };

export interface StoredRow {
  readonly t: number;
  readonly key: string;
  readonly values: Readonly<Record<string, number | null>>;
}

/** What a user can see. */
export interface Seen {
  readonly tables: ReadonlyMap<string, readonly StoredRow[]>;
  readonly state: string;
  readonly held: readonly (Span & { readonly target: string })[];
  readonly gaps: readonly (Span & { readonly target: string })[];
  readonly failures: readonly { readonly errorCode?: string; readonly error?: string }[];
  /** By table. */
  readonly removedBefore: ReadonlyMap<string, number>;
  readonly closedThrough: number;
  /** The span of a `rerun --force` that has just run. */
  readonly forced?: Span | undefined;
}

const iso = (time: number) => new Date(time).toISOString();
const isIn = (spans: readonly Span[], time: number) => spans.some(({ from, to }) => time >= from && time < to);

function rowsOf(model: Model, level: Level, rows: readonly Counted[]): Map<string, Record<string, number>> {
  const valuesOf = (group: Counted[]) =>
    Object.fromEntries(model.job.measures.map((name) => [name, MEASURES[name].of(group.map(({ row }) => row))]));
  return new Map([...groupBy(rows, (each) => model.keyOf(level, each))].map(([key, own]) => [key, valuesOf(own)]));
}

/** Whether a bucket's stored rows are a GROUP BY over these. A measure that came later may be NULL, but never partial. */
export function isCountOf(
  model: Model,
  level: Level,
  bucket: number,
  stored: readonly StoredRow[],
  rows: readonly Counted[],
) {
  const expected = rowsOf(model, level, rows);
  const matches = (name: string, value: number | null, wanted: number) =>
    value === null ? bucket < (model.blankBefore.get(name) ?? -Infinity) : Math.abs(value - wanted) < 1e-6;
  return (
    new Set(stored.map(({ key }) => key)).size === stored.length &&
    stored.length === expected.size &&
    stored.every(({ key, values }) => {
      const wanted = expected.get(key);
      return wanted && Object.entries(values).every(([name, value]) => matches(name, value, wanted[name]));
    })
  );
}

/** Each bucket is right, or it is as it was and is expired or named as held. Returns the rows that the level counts. */
function checkBuckets(model: Model, seen: Seen, level: Level, lastCounts: readonly LastCount[]): Counted[] {
  const { job } = model;
  const byBucket = (rows: readonly Counted[]) => groupBy(rows, ({ row }) => bucketOf(job, level.grain, row.t));
  const finer = inputOf(job, level);
  const finest = model.counted.get(job.levels[0].table) ?? [];
  const [source, before] = [model.countable(), model.counted.get(level.table) ?? []].map(byBucket);
  const merged = byBucket(finer ? (model.counted.get(finer.table) ?? []) : []);
  const edgeOf = (each: Level) => seen.removedBefore.get(each.table) ?? -Infinity;
  const below = byBucket(finest);
  const stored = groupBy(seen.tables.get(level.table) ?? [], ({ t }) => bucketOf(job, level.grain, t));
  const [held, gaps] = [seen.held, seen.gaps].map((spans) => spans.filter(({ target }) => target === level.table));
  const firstLeft = Math.min(...(seen.tables.get(job.levels[0].table) ?? []).map(({ t }) => t));
  return [...new Set([stored, source, merged, below, before].flatMap((rows) => [...rows.keys()]))].flatMap((bucket) => {
    if (bucket < edgeOf(level)) return [];
    const isDirect = !finer || bucket < edgeOf(finer);
    // Only where nothing has been removed does the finest level have all that the others count.
    const input = isDirect ? source : bucket < Math.max(...job.levels.map(edgeOf)) ? merged : below;
    const [right, old, own] = [input.get(bucket) ?? [], before.get(bucket) ?? [], stored.get(bucket) ?? []];
    const isPruned = bucket < model.prunedBefore;
    if (isPruned && level === job.levels[0] && own.length === 0) return old;
    const isClosed = model.isClosed(level, bucket);
    const isExpired = isDirect && (bucket < model.horizon || isClosed) && model.sweptAt !== undefined;
    const isForced = seen.forced !== undefined && isIn([seen.forced], bucket);
    const allowed: Counted[][] = [];
    // A prune leaves no trace of where it ended, so it may have reached as far as the first row that is left.
    const isCutOff = !isDirect && model.prunedBefore > -Infinity && bucket < firstLeft && isIn(gaps, bucket);
    const place = `${level.table} ${bucket}`;
    if (!isDirect && isIn(held, bucket)) model.waited.add(place);
    // The hold that it waited for has expired, with the finer rows lost.
    const isStranded = model.waited.has(place) && isIn(gaps, bucket);
    if (isExpired || isPruned || isCutOff || isStranded || isIn(held, bucket)) allowed.push(old);
    // Its input was added too late to be filled here.
    if (!isDirect && model.lateTables.has(finer.table) && input === merged && bucket < model.frozenBefore)
      allowed.push(old);
    if (!isExpired || isForced) allowed.unshift(right);
    // It was merged from a finer level in the same run that then removed that one.
    const wasMerged = finer && isDirect && bucket >= model.removedFrom(finer);
    for (const { level: each, rows } of wasMerged ? lastCounts : [])
      if (job.levels.indexOf(each) < job.levels.indexOf(level) && bucket >= model.removedFrom(each))
        allowed.push(byBucket(rows).get(bucket) ?? []);
    // A level that was added after its time had expired takes it from the finest.
    if (isExpired && level !== job.levels[0] && own[0]?.values.u === null) allowed.push(below.get(bucket) ?? []);
    const found = allowed.find((rows) => isCountOf(model, level, bucket, own, rows));
    if (found) return found;
    const show = (rows: Iterable<[string, object]>) => JSON.stringify([...rows].sort(([a], [b]) => a.localeCompare(b)));
    const state = isExpired ? "expired" : isIn(held, bucket) ? "held" : "neither expired nor held";
    return assert.fail(
      `${level.table} is wrong at ${iso(bucket)}, which is ${state}.\n` +
        `  stored: ${show(own.map(({ key, values }) => [key, values]))}\n` +
        allowed.map((rows) => `  wanted: ${show(rowsOf(model, level, rows))}`).join("\n"),
    );
  });
}

/** No purge takes a row out of a table, unless that was forced. */
function checkNothingErased(
  model: Model,
  { forced, removedBefore }: Seen,
  level: Level,
  after: readonly Counted[],
): void {
  const ids = new Set(after.map(({ row }) => row.id));
  const edge = removedBefore.get(level.table) ?? -Infinity;
  const kept = (model.counted.get(level.table) ?? []).filter(({ row }) => row.t >= edge);
  const erased = kept.find(
    ({ row }) => model.guarded.has(row.id) && !ids.has(row.id) && !(forced && isIn([forced], row.t)),
  );
  assert.ok(
    !erased,
    `${level.table} has lost the purged row ${JSON.stringify(erased?.row)} of ${erased && iso(erased.row.t)}`,
  );
}

/** A row that was on time and expired uncounted is in a named gap, and there is no gap without such a cause. */
function checkGaps(model: Model, { gaps, held }: Seen): void {
  const { job } = model;
  for (const { id, t, j } of [...model.source, ...model.purged]) {
    const level = job.levels.find((each) => t >= model.removedFrom(each));
    if (!level) continue;
    const { table, grain } = level;
    const ids = new Set(model.counted.get(table)?.map(({ row }) => row.id));
    const own = gaps.filter(({ target }) => target === table);
    const isMissed = model.fresh.has(id) && !ids.has(id) && !(job.isFiltered && j === "q");
    if (isMissed && bucketOf(job, grain, t) < model.horizon)
      assert.ok(isIn(own, t), `the row of ${iso(t)} expired uncounted, and no gap is named there`);
  }
  assert.ok(model.mayHaveGaps || gaps.length === 0, `a gap is named with no cause: ${JSON.stringify(gaps)}`);
  if (held.length > 0) model.mayHaveGaps = true;
}

/** A hold fails the job, has a cause, and ends with the command that it prints. */
function checkHolds(model: Model, { held, failures, state, forced }: Seen): void {
  // A standing hold cannot tell the rows that a new filter leaves out from those that have not come back.
  const rows = model.wasHeld ? model.countable().map(({ row }) => row) : model.source;
  // With no count, a hold cannot tell that the expired day beside it is all that is missing.
  const reach = model.wasHeld && model.job.shape !== "measures" ? DAY : 0;
  // A rebuild cannot tell whether the levels above had counted the purged rows of a bucket that it holds.
  const finest = held.filter(({ target }) => target === model.job.levels[0].table);
  const lacksRows = model.wasHeld && model.purged.some(({ t }) => t >= model.horizon && isIn(finest, t));
  model.wasHeld = held.length > 0;
  assert.equal(
    failures.length > 0,
    held.length > 0,
    `holds ${JSON.stringify(held)}, failures ${JSON.stringify(failures)}`,
  );
  if (held.length === 0) return;
  assert.notEqual(state, "ok");
  assert.ok(!forced, "a hold has outlasted the command that it printed");
  const source = new Map(rows.map((row) => [row.id, row]));
  const hasLeft = ({ row }: Counted) => source.get(row.id)?.t !== row.t || source.get(row.id)?.k !== row.k;
  const hasCause = ({ table, grain }: Level) =>
    model.counted
      .get(table)
      ?.some((each) => bucketOf(model.job, grain, each.row.t) >= model.horizon - reach && hasLeft(each));
  // With no count, carried rows and new values look like losses, which can keep the day beside the horizon held.
  const isBesideHorizon = ({ to }: Span) => to <= model.dayOf(model.horizon) + 2 * DAY;
  assert.ok(
    lacksRows || model.job.levels.some(hasCause) || (reach > 0 && held.every(isBesideHorizon)),
    `the source has all its rows, but these are held: ${JSON.stringify(held)}`,
  );
}

export function check(model: Model, seen: Seen): void {
  const { job } = model;
  if (model.sweptAt !== undefined && model.horizon > model.dayOf(model.sweptAt - HOUR)) model.mayHaveGaps = true;
  const unfilledTo = Math.max(model.frozenBefore, ...seen.held.map(({ to }) => to));
  for (const [measure, to] of model.blankBefore) if (to === Infinity) model.blankBefore.set(measure, unfilledTo);
  const other = seen.failures.find(({ errorCode }) => errorCode !== "HELD");
  assert.ok(!other, `a pass failed: ${other?.error}`);
  const lastCounts = countsBeforeRemoval(model);
  for (const level of job.levels) {
    const counted = checkBuckets(model, seen, level, lastCounts);
    checkNothingErased(model, seen, level, counted);
    checkStandIn(model, seen, level, counted);
    model.counted.set(level.table, counted);
  }
  checkRemoval(model, seen);
  checkClosing(model, seen);
  checkHolds(model, seen);
  checkGaps(model, seen);
  model.fresh.clear();
  model.isRefiltered = false;
  model.sweptAt = model.now;
  model.firstRowSeen = Math.min(...model.source.map(({ t }) => t));
}
