import { probe } from "../../engines/probe.js";
import type { Difference } from "../../engines/reader.js";
import { badJob } from "../../errors.js";
import { horizonOf } from "../../plan/coverage.js";
import { type Level, spansOf, timeUpTo } from "../../plan/level.js";
import { sweepsOf, waitsForSweeps, watermarkOf } from "../../plan/open.js";
import { blankBefore, bucketsOf } from "../../plan/owed.js";
import { newProgress } from "../../plan/progress.js";
import { isTimeless } from "../../time/grain.js";
import { clip, coarsen, hull, intersect, type Span, subtract, totalLength } from "../../time/span.js";
import { COMMAND_WAIT_MS, type PassRequest, planningTime } from "../pass.js";
import { type LevelReport, type PassReport, reportSpan, reportTime, type VerifyReport } from "../report.js";
import type { VerifySelection } from "../runner.js";
import type { Session } from "../session.js";
import { newPace, nextChunk, tryChunk } from "./chunks.js";
import { coverageOf, type JobContext } from "./context.js";
import { detectPurge } from "./history.js";
import { inspect } from "./inspect.js";
import { detectPruning } from "./pruning.js";
import { resolveSelection } from "./selection.js";

const MAX_REPORTED_SPANS = 200;

type Range = { spans: Span[]; spared: Span[] };
type Comparison = { report: LevelReport; differing: Span[] };

function differencesIn({ missing, extra, different }: LevelReport): number {
  return missing + extra + different;
}

export async function verify(
  session: Session,
  selection: VerifySelection,
  runPass: (request: PassRequest) => Promise<PassReport | undefined>,
): Promise<VerifyReport> {
  const before = await compareLevels(session, selection);
  if (!selection.repair) return { levels: before.map(({ report }) => report), errors: [] };
  const differing = new Map(before.map(({ report, differing: spans }) => [report.target, spans]));
  const isClean = before.every(({ report }) => differencesIn(report) === 0);
  const { now, keys } = selection;
  const spans = (_: unknown, level: Level): Span[] => differing.get(level.name) ?? [];
  const pass = isClean ? undefined : await runPass({ kind: "rerun", now, keys, spans, waitMs: COMMAND_WAIT_MS });
  const after = isClean ? before : await compareLevels(session, selection);
  const levels = after.map(({ report }, index): LevelReport => {
    const { report: first } = before[index] as Comparison;
    const spared = [
      ...(report.spared ?? []),
      ...(pass?.spared ?? []).filter(({ target }) => target === report.target).map(({ from, to }) => ({ from, to })),
    ];
    return {
      ...report,
      ...(first.rows && { rows: first.rows }),
      ...(spared.length > 0 && { spared }),
      found: differencesIn(first),
    };
  });
  const { job, error, errorCode } = pass ?? {};
  return { levels, errors: job && error && errorCode ? [{ job, error, errorCode }] : [] };
}

async function compareLevels(session: Session, selection: VerifySelection): Promise<Comparison[]> {
  const { engine, job } = session;
  const context = await session.read(async (): Promise<JobContext> => {
    const { tables, stored } = await inspect(session, false);
    const [missing] = tables.cursor?.isValid === false ? tables.levels : tables.schema.missing;
    if (missing)
      throw badJob(`the target "${missing.name}" has not been built yet`, `Run "tidemark run ${job.name}" first.`);
    const clock = await engine.now();
    const now = planningTime(selection.now, tables.zone, clock);
    const found = { tables, reader: tables.read, progress: stored ?? newProgress(now), now, clock };
    await detectPruning(found);
    await detectPurge(found);
    return found;
  });
  const comparisons: Comparison[] = [];
  for (const level of context.tables.levels) comparisons.push(await compareLevel(session, context, level, selection));
  return comparisons;
}

/** By default: from the horizon to where late rows are no longer expected. */
async function rangeOf(context: JobContext, level: Level, asked: Partial<Span>): Promise<Range> {
  const { tables, progress, now, clock } = context;
  const { job } = tables;
  const { calendar, input } = level;
  const all = timeUpTo(level, now);
  if (isTimeless(level.calendar.grain))
    return { spans: subtract([all], coverageOf(context).unverifiable(level)), spared: [] };
  const firsts = new Map<Level | "source", number | undefined>();
  for (const table of [input ?? "source", level] as const)
    firsts.set(table, await probe(context.reader, table, "first", all));
  const first = Math.min(...[...firsts.values()].map((time) => time ?? Infinity));
  const refreshed = waitsForSweeps(tables, level) ? sweepsOf(job).map(([kind]) => kind) : (["tick"] as const);
  const completeTo = Math.max(...refreshed.map((kind) => watermarkOf(progress, kind, now))) - job.rhythms.tick.lookback;
  // A level that reads another is written with it, so even its open bucket can be compared.
  const to = asked.to ?? (input ? completeTo : calendar.floor(completeTo));
  const spans = bucketsOf(tables, level, [{ from: Math.max(asked.from ?? first, first), to }], now);
  const horizon = horizonOf(job, progress, clock) ?? -Infinity;
  const excluded = coverageOf(context, { firsts }).unverifiable(level);
  const start = asked.from === undefined && horizon > all.from ? calendar.floor(horizon) : -Infinity;
  return {
    spans: clip(subtract(spans, excluded), { from: start }),
    spared: asked.from === undefined ? [] : intersect(spans, excluded),
  };
}

async function compareLevel(
  session: Session,
  context: JobContext,
  level: Level,
  selection: VerifySelection,
): Promise<Comparison> {
  const { tables, progress, now } = context;
  const { keys, show } = selection;
  const asked = resolveSelection(tables, selection, now);
  const { spans, spared } = await session.read(() => rangeOf(context, level, asked));
  const pace = newPace(tables, level);
  const totals = { compared: 0, missing: 0, extra: 0, different: 0 };
  const rows: Difference[] = [];
  let differing: Span[] = [];
  for (let left = spans, doneMs = 0; left.length > 0; ) {
    const chunk = await session.read(() => nextChunk(context, level, left, pace.size));
    const slice = { level, spans: chunk.spans, keys, blankBefore: blankBefore(progress, level) };
    if (slice.spans.length > 0) {
      const found = await tryChunk(pace, slice.spans, () => session.read(() => tables.read.compare(slice)));
      if (!found) continue;
      totals.compared += found.compared;
      for (const bucket of found.buckets)
        for (const what of ["missing", "extra", "different"] as const) totals[what] += bucket[what];
      differing = coarsen([...differing, ...spansOf(level, found.buckets)], MAX_REPORTED_SPANS);
      if (found.buckets.length > 0 && rows.length < show)
        rows.push(...(await session.read(() => tables.read.differences(slice, show - rows.length))));
    }
    left = subtract(left, [...chunk.spans, ...chunk.skipped]);
    doneMs += totalLength(chunk.spans);
    session.events.emit("advance", { job: tables.job.name, kind: "verify", doneMs, leftMs: totalLength(left) });
  }
  const range = isTimeless(level.calendar.grain) ? undefined : hull(spans);
  const report = {
    job: tables.job.name,
    target: level.name,
    from: reportTime(range?.from),
    to: reportTime(range?.to),
    ...totals,
    spans: differing.map(reportSpan),
    ...(spared.length > 0 && { spared: spared.map(reportSpan) }),
    ...(show > 0 && { rows }),
  };
  return { report, differing: intersect(differing, spans) };
}
