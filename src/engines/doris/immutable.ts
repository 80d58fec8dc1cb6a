// Doris skips the rows that a load or a DELETE sends to a partition with "mutable" = "false", and reports success.
import { TidemarkError } from "../../errors.js";
import { widenAll } from "../../plan/owed.js";
import { DAY } from "../../time/duration.js";
import { isTimeless } from "../../time/grain.js";
import { ALL_TIME, intersect, type Span } from "../../time/span.js";
import type { Turn } from "../engine.js";
import { type Layout, layoutOf } from "../sql/layout.js";
import type { StagedSlice, Stager } from "../sql/scratch.js";
import { indent, within } from "../sql/select.js";
import { countedRows } from "../sql/sync-compare.js";
import type { JobAccess } from "./access.js";
import { id, tableId } from "./dialect.js";
import { rangeOf } from "./reader.js";

/** The error for a write that these partitions stand in the way of. */
export function immutableError({ table }: Layout, names: readonly string[], message: string): TidemarkError {
  return new TidemarkError("FAILED", message, {
    hint:
      `Run: ALTER TABLE ${tableId(table)} MODIFY PARTITION (${names.map(id).join(", ")}) SET ("mutable" = "true"); ` +
      'To keep those rows as they are, declare "source.retention" or "close".',
  });
}

/** Whether each of `ranges` has a row that must change. A rollup's row lies at the start of its bucket. */
async function bucketsDifferIn(job: JobAccess, slice: StagedSlice, ranges: readonly Span[]): Promise<boolean[]> {
  const { buckets } = await job.reader.compare(slice);
  return ranges.map(({ from, to }) => buckets.some(({ bucket }) => from <= bucket && bucket < to));
}

/** The same for a sync, whose rows keep their own times, so that a range may hold only a part of a bucket. */
async function rowsDifferIn(
  { bound, query }: JobAccess,
  slice: StagedSlice,
  ranges: readonly Span[],
): Promise<boolean[]> {
  const { time } = layoutOf(bound, slice.level);
  const columns = ranges.map((range, index) => {
    const isInside = time ? within(bound.dialect, time.alias, time.axis, [range]) : "TRUE";
    return `max(CASE WHEN ${isInside} THEN 1 ELSE 0 END) AS differs_${index}`;
  });
  const [row] = await query(
    `SELECT ${columns.join(",\n  ")}\nFROM (\n${indent(countedRows(bound, slice))}\n) counted\nWHERE n_expected <> n_stored`,
  );
  return ranges.map((_, index) => row?.[`differs_${index}`] === "1");
}

/**
 * An immutable partition is no fault while its rows are right, so only a difference in it is refused. `stage` may be
 * left out for a slice that has been staged.
 */
export async function checkMutable(job: JobAccess, slice: StagedSlice, stage?: Stager): Promise<void> {
  const { bound, query } = job;
  const layout = layoutOf(bound, slice.level);
  const immutable = (await query(`SHOW PARTITIONS FROM ${tableId(layout.table)}`))
    .filter((row) => row.IsMutable === "false")
    .map((row) => {
      const { from, to } = rangeOf(row, layout.time);
      const span = { from: Number.isNaN(from) ? ALL_TIME.from : from, to: Number.isNaN(to) ? ALL_TIME.to : to };
      return { name: row.PartitionName ?? "", ...span };
    })
    .filter((range) => intersect(slice.spans, [range]).length > 0);
  const spans = intersect(slice.spans, widenAll(slice.level, intersect(slice.spans, immutable)));
  if (spans.length === 0) return;
  const differIn = bound.job.shape.type === "sync" ? rowsDifferIn : bucketsDifferIn;
  const compare = (part: StagedSlice): Promise<boolean[]> => differIn(job, part, immutable);
  const differs = await (stage ? stage({ ...slice, spans }, compare) : compare({ ...slice, spans }));
  const names = immutable.filter((_, index) => differs[index]).map(({ name }) => name);
  if (names.length === 0) return;
  const message = `rows of "${slice.level.name}" must change in the immutable partition ${names.join(", ")}, where Doris would skip them`;
  throw immutableError(layout, names, message);
}

/**
 * Makes a turn fail rather than write in vain. A steady tick sends no statement for this: its rows are recent, and the
 * next sweep finds any that were skipped.
 */
export function refusingImmutable(job: JobAccess, turn: Turn, stage: Stager): Turn {
  const recent = (turn.progress?.watermarks.tick ?? turn.clock) - DAY;
  let hasCompared = false;
  return {
    ...turn,
    compare(slice) {
      hasCompared = true;
      return turn.compare(slice);
    },
    async replace(slice) {
      const { calendar } = slice.level;
      const isOld = isTimeless(calendar.grain) || (slice.spans[0]?.from ?? Infinity) < calendar.floor(recent);
      if (!slice.isTick || hasCompared || isOld) await checkMutable(job, slice, stage);
      return turn.replace(slice);
    },
  };
}
