// What must hold right after `erase`, by the rules in docs/removal.md.
import assert from "node:assert/strict";
import type { Unreached } from "../../src/run/erase/report.js";
import { isCountOf, type StoredRow } from "./checks.js";
import { bucketOf, dimensionsOf, inputOf, type Level } from "./job.js";
import { type Counted, groupBy, type Model } from "./model.js";

export interface Key {
  readonly dimension: string;
  readonly value: string | null;
}

function isNamed(unreached: readonly Unreached[], { table }: Level, bucket: number): boolean {
  const spans = unreached.flatMap((each) => (each.table === table ? (each.spans ?? []) : []));
  return spans.some(({ from, to }) => Date.parse(to) > bucket && Date.parse(from) <= bucket);
}

/** Each bucket has lost the key's rows and no others, or is named. It moves the model on to what the tables now count. */
export function checkErasure(
  model: Model,
  { dimension, value }: Key,
  tables: ReadonlyMap<string, readonly StoredRow[]>,
  unreached: readonly Unreached[],
  earlier: readonly Unreached[],
): void {
  const { job } = model;
  const column = job.dimensions[dimension];
  // A row that was carried over has NULL there.
  const isPicked = ({ row, unknown }: Counted) => (unknown.includes(column) ? null : row[column]) === value;
  for (const level of job.levels) {
    const byBucket = (rows: readonly Counted[] = []) => groupBy(rows, ({ row }) => bucketOf(job, level.grain, row.t));
    const [before, source] = [model.counted.get(level.table), model.countable()].map(byBucket);
    const merged = byBucket(model.counted.get(inputOf(job, level)?.table));
    const stored = groupBy(tables.get(level.table), ({ t }) => bucketOf(job, level.grain, t));
    const hasColumn = dimension in dimensionsOf(job, level);
    const counted = [...new Set([...before.keys(), ...stored.keys()])].flatMap((bucket) => {
      const [old = [], own = []] = [before.get(bucket), stored.get(bucket)];
      const rest = old.filter((each) => !isPicked(each));
      if (level === job.levels[0] && bucket < model.prunedBefore && own.length === 0) return rest;
      const allowed = [rest];
      // A repeat cannot name again what an `earlier` report for this key has named.
      if (!hasColumn && isNamed([...unreached, ...earlier], level, bucket)) allowed.push(old);
      // It may also have caught up, as a pass would.
      if (inputOf(job, level)) allowed.push(merged.get(bucket) ?? []);
      const current = bucket >= model.horizon && !model.isClosed(level, bucket) && (source.get(bucket) ?? []);
      if (current) allowed.push(current);
      // By xid, a row that came since the last tick waits for the next.
      if (current && job.track === "xid")
        allowed.push(current.filter(({ row }) => old.some((each) => each.row.id === row.id)));
      const found = allowed.find((rows) => isCountOf(model, level, bucket, own, rows));
      const place = `${level.table} at ${new Date(bucket).toISOString()}`;
      assert.ok(found, `erase has left ${place} wrong: ${JSON.stringify({ own, rest })}`);
      const isCarried = hasColumn && found.some(({ unknown }) => unknown.includes(column));
      assert.ok(!isCarried || isNamed(unreached, level, bucket), `erase does not name the carried rows of ${place}`);
      return found;
    });
    model.counted.set(level.table, counted);
  }
}
