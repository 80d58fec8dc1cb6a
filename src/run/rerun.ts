import { findNamed, suggest } from "../define/fields.js";
import { LIMITS, overLimit } from "../define/limits.js";
import type { Row, Tables } from "../engines/engine.js";
import { badUsage } from "../errors.js";
import { bucketsOf } from "../plan/owed.js";
import { DAY } from "../time/duration.js";
import { formatTime, type Moment, resolveMoment } from "../time/moment.js";
import { type Span, totalLength } from "../time/span.js";
import type { PassRequest } from "./pass.js";
import { inspect, planningTime } from "./prepare.js";
import type { PassReport } from "./report.js";
import type { Runner } from "./runner.js";

/** A person who asked for a span waits for it. */
export const RERUN_WAIT_MS = DAY;

export interface Selection {
  readonly from?: Moment | undefined;
  readonly to?: Moment | undefined;
  readonly keys?: Readonly<Row> | undefined;
  readonly now?: Moment | undefined;
}

/** Resolves a selection's times, either of which may be left open, and checks it against the job. */
export function resolveSelection(writer: Tables, { from, to, keys = {} }: Selection, now: number): Partial<Span> {
  const [start, end] = [from, to].map((moment) => moment && resolveMoment(moment, writer.zone, now));
  if (start !== undefined && end !== undefined && start >= end) {
    throw badUsage(
      `the span from ${formatTime(start)} to ${formatTime(end)} is empty`,
      "Make --to later than --from. It is not included.",
    );
  }
  if (start !== undefined && start >= writer.levels[0].calendar.next(now)) {
    throw badUsage(
      `--from ${formatTime(start)} is in the future`,
      "Future rows wait for their time. Give an earlier one.",
    );
  }
  const columns = writer.keyColumns.map((name) => ({ name }));
  const unknown = Object.keys(keys).find((name) => !findNamed(columns, name));
  if (unknown !== undefined)
    throw badUsage(`"${unknown}" is not one of its key columns`, suggest(unknown, writer.keyColumns));
  return { ...(start !== undefined && { from: start }), ...(end !== undefined && { to: end }) };
}

/** Other jobs pass over time that has no rows. A query may read any table, so it must be run for every bucket. */
function checkQuerySpan(writer: Tables, span: Span, now: number): void {
  if (writer.job.shape.type !== "query") return;
  const [finest] = writer.levels;
  const buckets = Math.ceil(totalLength(bucketsOf(writer, finest, [span], now)) / finest.calendar.grain.ms);
  if (buckets <= LIMITS.queryRerunBuckets) return;
  throw badUsage(
    `the span has ${overLimit(buckets, `buckets of ${finest.calendar.grain.name}`, LIMITS.queryRerunBuckets)}`,
    "A query is run for every bucket, so start --from where its data starts.",
  );
}

/** Replaces a span at every level. Throws for a selection that makes no sense, before anything is written. */
export async function rerun(
  runner: Runner,
  selection: Selection & Record<"from" | "to", Moment>,
  force: boolean,
): Promise<PassReport> {
  const { engine, job } = runner;
  const span = await runner.read(async () => {
    const { writer } = await inspect(engine, job, false);
    const time = planningTime(selection.now, writer.zone, await engine.now());
    const asked = resolveSelection(writer, selection, time) as Span;
    checkQuerySpan(writer, asked, time);
    return asked;
  });
  // A level above is redone as its input is, and so never where the input was spared.
  const spans: PassRequest["spans"] = (bound, level, now) => (level.input ? [] : bucketsOf(bound, level, [span], now));
  const request = {
    kind: "rerun",
    now: selection.now,
    keys: selection.keys,
    spans,
    force,
    waitMs: RERUN_WAIT_MS,
  } as const;
  return (await runner.pass(request)) as PassReport;
}
