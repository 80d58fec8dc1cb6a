// A keyed sync takes a key that turns up at another time for a row that has moved. It has only if the source no longer
// has that key at the old time.
import { TidemarkError } from "../../errors.js";
import { MAX_SLICE_SPANS } from "../../plan/chunk.js";
import { fromPosition } from "../../time/axis.js";
import { ALL_TIME, type Span, union } from "../../time/span.js";
import type { Slice } from "../reader.js";
import { verbatim } from "../sql/dialect.js";
import type { BoundTables } from "../sql/layout.js";
import type { Query } from "../sql/reader.js";
import { computedRows, expectedRows, indent } from "../sql/select.js";
import { movesRows } from "../sql/sync-compare.js";
import { sourceQuery } from "./stream.js";

/** Past this many old times, one reading of the whole source costs less than a look at each. */
export const MAX_MOVES = 5000;

/** Whether the job is such a sync, and its source's database does not itself keep the key unique. */
export function mayRepeatKeys({ job, source, levels: [layout] }: BoundTables): boolean {
  if (!movesRows(layout)) return false;
  const names = layout.keys.map(({ field }) => field.input?.name);
  const isEnforced = source.table.enforcedKeys?.some((key) => key.every((name) => names.includes(name)));
  return job.source.join !== undefined || !isEnforced;
}

export function repeatedKey({ job }: BoundTables): TidemarkError {
  const key = (job.shape.type === "measures" ? [] : job.shape.keyColumns).map((name) => `"${name}"`).join(" and ");
  return new TidemarkError("FAILED", `two rows of the source have the same ${key}, so nothing was written`, {
    hint: 'Remove one, or add columns to "keyColumns" until they identify one row.',
  });
}

/** `positions` are the old times of the rows that the slice's write would move. `own` reads the targets' database. */
export async function checkMoves(
  bound: BoundTables,
  { level, spans }: Slice,
  positions: readonly number[],
  own: Query,
): Promise<void> {
  const { remote, source, levels } = bound;
  const [{ time, keys }] = levels;
  if (!time) return;
  const times = positions.map((position) => fromPosition(time.axis, position));
  // A time in the hour that clocks repeat or skip is found only with the whole of its bucket.
  const around = (at: number): Span =>
    time.axis.type === "instant" ? { from: at, to: at + 1 } : level.calendar.widen({ from: at, to: at + 1 });
  const left = times.length > MAX_MOVES ? [ALL_TIME] : union(times.map(around));
  const key = keys.map(({ alias, field }) =>
    remote && field.family === "text" ? verbatim(source.dialect, alias) : alias,
  );
  while (left.length > 0) {
    const slice = { level, spans: union([...spans, ...left.splice(0, MAX_SLICE_SPANS)]) };
    const rows = remote ? computedRows(remote.adapt?.(bound) ?? bound, slice) : expectedRows(bound, slice);
    const select = `SELECT 1 AS found FROM (\n${indent(rows)}\n) copied GROUP BY ${key.join(", ")} HAVING count(*) > 1 LIMIT 1`;
    if ((await sourceQuery(bound, own)(select)).length > 0) throw repeatedKey(bound);
  }
}
