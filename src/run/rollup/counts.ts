import type { BucketComparison } from "../../engines/reader.js";
import { spansOf } from "../../plan/level.js";
import { windowOf } from "../../plan/open.js";
import { marked, markedAnywhere } from "../../plan/owed.js";
import { isScheduled } from "../../plan/progress.js";
import { countersOf, recordLateness, recordPass } from "../../plan/record.js";
import { ALL_TIME, coarsen, intersect, type Span } from "../../time/span.js";
import { holdError, reportHeld } from "../holds.js";
import { durationOf } from "../pass.js";
import type { PassContext } from "./context.js";

const MAX_REPAIRED_SPANS = 4;

export function countRows({ progress, request, pass }: PassContext, rows: number): void {
  pass.rowsWritten += rows;
  countersOf(progress, request.kind).rowsWritten += rows;
}

/** Records what a sweep or a re-run repaired by writing these spans of the finest level. */
export function countRepairs(
  { tables, progress, now, request: { kind }, pass }: PassContext,
  spans: readonly Span[],
  { rows, differing }: { rows: number; differing: readonly BucketComparison[] },
): void {
  if (kind === "tick" || kind === "backfill") return;
  const [base] = tables.levels;
  const counters = countersOf(progress, kind);
  // What the next tick would have counted anyway is not a repair.
  const tickFrom = base.calendar.floor(windowOf(tables, progress, "tick", now).from);
  const repairs = kind === "rerun" ? [] : differing.filter(({ bucket }) => bucket < tickFrom);
  for (const { bucket, missing, extra, different } of repairs) {
    // What the audit finds is more often a correction than a late row, and no lookback would have caught it.
    if (!pass.isAuditing) recordLateness(progress, now - bucket, missing + extra + different);
    counters.repairedRows += missing + extra + different;
  }
  if (kind === "rerun") counters.repairedRows += rows;
  const repaired = kind === "rerun" ? spans : spansOf(base, repairs);
  pass.repaired = coarsen([...pass.repaired, ...repaired], MAX_REPAIRED_SPANS);
}

/** A pass fails while a hold stands. A re-run or a backfill answers only for its own span. */
export function recordOutcome({ tables, progress, now, request, pass }: PassContext): void {
  const { kind } = request;
  const { span, rowsWritten, repaired } = pass;
  const own = isScheduled(kind) ? [ALL_TIME] : span && !request.force ? [span] : [];
  const isHeld = intersect(markedAnywhere(progress, "held"), own).length > 0;
  pass.held = isHeld ? reportHeld(progress, tables.levels, (level) => marked(progress, level, "held")) : [];
  const figures = { kind, at: now, span, rowsWritten, durationMs: durationOf(pass) };
  const outcome = isHeld
    ? ({ outcome: "failure", error: holdError(tables.job.name, pass.held).message } as const)
    : ({ outcome: "success" } as const);
  recordPass(progress, { ...figures, ...outcome, ...(repaired.length > 0 && { repaired }) }, isHeld);
}
