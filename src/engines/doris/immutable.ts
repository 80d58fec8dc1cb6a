// Doris skips the rows that a load or a DELETE sends to a partition with "mutable" = "false", and reports success.
import { TidemarkError } from "../../errors.js";
import { widenAll } from "../../plan/owed.js";
import { DAY } from "../../time/duration.js";
import { isTimeless } from "../../time/grain.js";
import { ALL_TIME, intersect } from "../../time/span.js";
import type { Slice, Turn } from "../engine.js";
import { layoutOf } from "../sql/layout.js";
import type { JobAccess } from "./access.js";
import { id, tableId } from "./dialect.js";
import { rangeOf } from "./reader.js";

/** An immutable partition is no fault while its rows are right, so only a difference in it is refused. */
async function checkMutable({ bound, query }: JobAccess, turn: Turn, slice: Slice): Promise<void> {
  const { table, time } = layoutOf(bound, slice.level);
  const immutable = (await query(`SHOW PARTITIONS FROM ${tableId(table)}`))
    .filter((row) => row.IsMutable === "false")
    .map((row) => {
      const { from, to } = rangeOf(row, time);
      const span = { from: Number.isNaN(from) ? ALL_TIME.from : from, to: Number.isNaN(to) ? ALL_TIME.to : to };
      return { name: row.PartitionName ?? "", ...span };
    });
  const spans = intersect(slice.spans, widenAll(slice.level, intersect(slice.spans, immutable)));
  if (spans.length === 0) return;
  const { buckets } = await turn.compare({ ...slice, spans });
  const names = immutable
    .filter(({ from, to }) => buckets.some(({ bucket }) => from <= bucket && bucket < to))
    .map(({ name }) => name);
  if (names.length === 0) return;
  const message = `rows of "${slice.level.name}" must change in the immutable partition ${names.join(", ")}, where Doris would skip them`;
  throw new TidemarkError("FAILED", message, {
    hint:
      `Run: ALTER TABLE ${tableId(table)} MODIFY PARTITION (${names.map(id).join(", ")}) SET ("mutable" = "true"); ` +
      'To keep those rows as they are, declare "source.retention" or "close".',
  });
}

/**
 * Makes a turn fail rather than write in vain. A steady tick sends no statement for this: its rows are recent, and the
 * next sweep finds any that were skipped.
 */
export function refusingImmutable(job: JobAccess, turn: Turn): Turn {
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
      if (hasCompared || isOld || slice.keys || slice.without) await checkMutable(job, turn, slice);
      return turn.replace(slice);
    },
  };
}
