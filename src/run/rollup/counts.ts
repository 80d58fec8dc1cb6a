import type { BucketComparison } from "../../engines/reader.js";
import { spansOf } from "../../plan/level.js";
import { windowOf } from "../../plan/open.js";
import { countersOf, recordLateness, recordPass } from "../../plan/record.js";
import { coarsen, type Span } from "../../time/span.js";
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
    recordLateness(progress, now - bucket, missing + extra + different);
    counters.repairedRows += missing + extra + different;
  }
  if (kind === "rerun") counters.repairedRows += rows;
  const repaired = kind === "rerun" ? spans : spansOf(base, repairs);
  pass.repaired = coarsen([...pass.repaired, ...repaired], MAX_REPAIRED_SPANS);
}

export function recordSuccess({ progress, now, request: { kind }, pass }: PassContext): void {
  const { span, rowsWritten, repaired } = pass;
  const figures = { at: now, span, rowsWritten, durationMs: durationOf(pass) };
  recordPass(progress, { kind, outcome: "success", ...figures, ...(repaired.length > 0 && { repaired }) });
}
