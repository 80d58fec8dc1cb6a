import { findNamed, suggest } from "../../define/fields.js";
import { LIMITS, overLimit } from "../../define/limits.js";
import type { Tables } from "../../engines/engine.js";
import { badUsage } from "../../errors.js";
import { bucketsOf, markedAnywhere } from "../../plan/owed.js";
import { formatTime, resolveMoment } from "../../time/moment.js";
import { hull, type Span, totalLength } from "../../time/span.js";
import { COMMAND_WAIT_MS, type PassRequest } from "../pass.js";
import type { RerunSelection, Selection } from "../runner.js";
import type { JobContext } from "./context.js";

/** Resolves a selection's times, either of which may be left open, and checks it against the job. */
export function resolveSelection(tables: Tables, { from, to, keys = {} }: Selection, now: number): Partial<Span> {
  const [start, end] = [from, to].map((moment) => moment && resolveMoment(moment, tables.zone, now));
  if (start !== undefined && end !== undefined && start >= end) {
    throw badUsage(
      `the span from ${formatTime(start)} to ${formatTime(end)} is empty`,
      "Make --to later than --from. It is not included.",
    );
  }
  if (start !== undefined && start >= tables.levels[0].calendar.next(now)) {
    throw badUsage(
      `--from ${formatTime(start)} is in the future`,
      "Future rows wait for their time. Give an earlier one.",
    );
  }
  const columns = tables.keyColumns.map((name) => ({ name }));
  const unknown = Object.keys(keys).find((name) => !findNamed(columns, name));
  if (unknown !== undefined)
    throw badUsage(`"${unknown}" is not one of its key columns`, suggest(unknown, tables.keyColumns));
  return { ...(start !== undefined && { from: start }), ...(end !== undefined && { to: end }) };
}

/** Other jobs skip time that has no rows. A query may read any table, so it must be run for every bucket. */
function checkQuerySpan(tables: Tables, span: Span, now: number): void {
  if (tables.job.shape.type !== "query") return;
  const [finest] = tables.levels;
  const buckets = Math.ceil(totalLength(bucketsOf(tables, finest, [span], now)) / finest.calendar.grain.ms);
  if (buckets <= LIMITS.queryRerunBuckets) return;
  throw badUsage(
    `the span has ${overLimit(buckets, `buckets of ${finest.calendar.grain.name}`, LIMITS.queryRerunBuckets)}`,
    "A query is run for every bucket, so start --from where its data starts.",
  );
}

export function rerunRequest({ tables, progress, now: time }: JobContext, selection: RerunSelection): PassRequest {
  const span = resolveSelection(tables, selection, time) as Span;
  // The command that a hold prints must work, however long its span.
  const held = hull(markedAnywhere(progress, "held"));
  if (!held || span.from < held.from || span.to > held.to) checkQuerySpan(tables, span, time);
  // An upper level is recomputed along with its input, and so never where the input was spared.
  const spans: PassRequest["spans"] = (bound, level, now) => (level.input ? [] : bucketsOf(bound, level, [span], now));
  return { kind: "rerun", now: selection.now, keys: selection.keys, spans, waitMs: COMMAND_WAIT_MS };
}
