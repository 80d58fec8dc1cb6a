// Sweeps skip a partition of the source whose stamp has not changed. That says nothing about the targets, which a user
// or a late load may have changed. So each daily sweep reads a part of what is skipped all the same.
import type { Partition } from "../../plan/open.js";
import type { Recheck } from "../../plan/progress.js";
import type { Calendar } from "../../time/calendar.js";
import { MINUTE } from "../../time/duration.js";
import type { Span } from "../../time/span.js";
import type { JobContext } from "./context.js";

/** A round takes this many daily sweeps at most. */
export const MAX_ROUND_DAYS = 30;
/** How long after its timeout a load may still become visible. */
const LATE_LOAD_MS = 2 * MINUTE;

/** The partitions that a sweep may stamp, and skip while the stamp stays the same. */
export async function skippablePartitions({
  tables: { job },
  reader,
  progress,
  clock,
}: JobContext): Promise<Partition[]> {
  // Another table can change a bucket while the source's partitions stay as they are.
  if (job.shape.type !== "measures" || job.source.join) return [];
  const partitions = await reader.partitions();
  // If the state was lost, nobody has waited for the last load of the tables' former owner.
  const mayLoadLand = clock < (progress.retakenAt ?? progress.createdAt) + job.timeout + LATE_LOAD_MS;
  // Without the audit, nothing would ever read a skipped partition again.
  return mayLoadLand || job.audit === undefined ? [] : partitions;
}

/**
 * Today's share of a round through `history`, and what is left of that round. Rounds go oldest first, so that a growing
 * history never puts a bucket's next turn off. The first share also has all the time before `history`.
 */
export function nextRecheck(
  calendar: Calendar,
  history: Span,
  last: Recheck | undefined,
): { share: Partial<Span>; left: Recheck | undefined } {
  const begun = last && { from: last.from };
  const sweepsLeft = last?.sweepsLeft ?? MAX_ROUND_DAYS;
  if (sweepsLeft <= 1) return { share: { ...begun }, left: undefined };
  const from = Math.max(last?.from ?? -Infinity, history.from);
  const to = calendar.floor(from + Math.max(history.to - from, 0) / sweepsLeft);
  return { share: { ...begun, to }, left: { from: to, sweepsLeft: sweepsLeft - 1 } };
}
