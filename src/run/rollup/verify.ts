import { probe } from "../../engines/probe.js";
import type { Difference } from "../../engines/reader.js";
import { badJob, TidemarkError } from "../../errors.js";
import { changedAfterClose } from "../../plan/close.js";
import { horizonOf } from "../../plan/coverage.js";
import { expire, markUnread } from "../../plan/expiry.js";
import { bypassedSpans, type LevelSpans, splitByInput } from "../../plan/keep.js";
import { type Level, spansOf, timeUpTo } from "../../plan/level.js";
import { sweepsOf, waitsForSweeps, watermarkOf } from "../../plan/open.js";
import { blanksOf, bucketsOf, widenAll } from "../../plan/owed.js";
import { newProgress } from "../../plan/progress.js";
import { isTimeless } from "../../time/grain.js";
import { clip, coarsen, hull, intersect, type Span, subtract, totalLength, union } from "../../time/span.js";
import { reportGaps, reportHeld } from "../holds.js";
import { COMMAND_WAIT_MS, type PassRequest, planningTime } from "../pass.js";
import {
  type JobError,
  type LevelReport,
  type NotCompared,
  type PassReport,
  reportError,
  reportSpan,
  reportTime,
  type VerifyReport,
} from "../report.js";
import type { VerifySelection } from "../runner.js";
import type { Session } from "../session.js";
import { nextChunk, paceIn, type Paces, tryChunk } from "./chunks.js";
import { coverageOf, firstIn, type JobContext, upToNow } from "./context.js";
import { inspect } from "./inspect.js";
import { countUncounted } from "./opening.js";
import { detectPruning } from "./pruning.js";
import { resolveSelection } from "./selection.js";

const MAX_REPORTED_SPANS = 200;

type Range = { spans: Span[]; spared: Span[]; notCompared: NonNullable<LevelReport["notCompared"]> };
/** `suspect` is what a repair should look at: the buckets that differ, and those that are held. */
type Comparison = { report: LevelReport; suspect: Span[] };

function differencesIn({ missing, extra, different }: LevelReport): number {
  return missing + extra + different;
}

export async function verify(
  session: Session,
  selection: VerifySelection,
  runPass: (request: PassRequest) => Promise<PassReport | undefined>,
): Promise<VerifyReport> {
  const { comparisons: before, errors: unverified } = await compareLevels(session, selection);
  if (!selection.repair) return { levels: before.map(({ report }) => report), errors: unverified };
  const suspects = new Map(before.map(({ report, suspect }) => [report.target, suspect]));
  const isClean = before.every(({ suspect }) => suspect.length === 0);
  const { now, keys } = selection;
  const spans = (_: unknown, level: Level): Span[] => suspects.get(level.name) ?? [];
  const pass = isClean ? undefined : await runPass({ kind: "rerun", now, keys, spans, waitMs: COMMAND_WAIT_MS });
  const after = isClean ? before : (await compareLevels(session, selection)).comparisons;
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
  // The levels name what is still held.
  return {
    levels,
    errors: job && error && errorCode && errorCode !== "HELD" ? [{ job, error, errorCode }] : unverified,
  };
}

async function compareLevels(
  session: Session,
  selection: VerifySelection,
): Promise<{ comparisons: Comparison[]; errors: JobError[] }> {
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
    if (stored) markUnread(tables, stored, coverageOf(found), now);
    expire(tables, found.progress, coverageOf(found));
    return found;
  });
  const comparisons: Comparison[] = [];
  for (const level of context.tables.levels) comparisons.push(await compareLevel(session, context, level, selection));
  const [finest] = comparisons as [Comparison];
  const uncounted = await session.read(() => countUncounted(context));
  if (uncounted > 0) finest.report = { ...finest.report, uncounted };
  const isEmpty = comparisons.every(({ report }) => report.compared === 0 && !report.held && !report.gaps);
  const hasRows = isEmpty && (uncounted > 0 || (await session.read(() => firstIn(context, "source"))) !== undefined);
  return { comparisons, errors: hasRows ? [reportError(job.name, nothingCompared(finest.report))] : [] };
}

/** A table of zeros would pass for a clean result. */
function nothingCompared({ notCompared = [] }: LevelReport): TidemarkError {
  const reasons = [...new Set(notCompared.map(({ reason }) => reason))].join(" or ");
  const why = reasons ? `what was asked for is ${reasons}` : "none of them is counted in what was asked for";
  return new TidemarkError("FAILED", `nothing was compared, although the source has rows: ${why}`, {
    hint: "Choose the span with --from and --to.",
  });
}

/** By default: from the horizon to where late rows are no longer expected. */
async function rangeOf(context: JobContext, level: Level, asked: Partial<Span>): Promise<Range> {
  const { tables, progress, now, clock } = context;
  const { job } = tables;
  const { calendar, input } = level;
  const all = timeUpTo(level, now);
  if (isTimeless(level.calendar.grain))
    return { spans: subtract([all], coverageOf(context).unverifiable(level)), spared: [], notCompared: [] };
  const firsts = new Map<Level | "source", number | undefined>();
  const isBypassed = bypassedSpans(progress, level).length > 0;
  for (const table of [input ?? "source", level, ...(isBypassed ? (["source"] as const) : [])] as const)
    firsts.set(table, await probe(context.reader, table, "first", all));
  const first = Math.min(...[...firsts.values()].map((time) => time ?? Infinity));
  const refreshed = waitsForSweeps(tables, level) ? sweepsOf(job).map(([kind]) => kind) : (["tick"] as const);
  const completeTo = Math.max(...refreshed.map((kind) => watermarkOf(progress, kind, now))) - job.rhythms.tick.lookback;
  // A level that reads another is written with it, so even its open bucket can be compared.
  const to = asked.to ?? (input ? completeTo : calendar.floor(completeTo));
  const from = Math.max(asked.from ?? first, first);
  const spans = bucketsOf(tables, level, [{ from, to }], now);
  const horizon = horizonOf(job, progress, clock, tables.zone) ?? -Infinity;
  // Closed time is compared too, for `afterClose`.
  const coverage = coverageOf({ ...context, progress: { ...progress, closedThrough: undefined } }, { firsts });
  const excluded = coverage.unverifiable(level);
  const start = asked.from === undefined && horizon > all.from ? calendar.floor(horizon) : -Infinity;
  const compared = clip(subtract(spans, excluded), { from: start });
  const removed = coverage.removed(level);
  const left = subtract(spans, [...compared, ...removed]);
  const reasons: [NotCompared, Span[]][] = [
    ["before since", subtract(clip([{ from, to }], { to: tables.since ?? -Infinity }), spans)],
    ["removed", intersect(spans, removed)],
    ["expired", intersect(left, coverage.expired(level))],
    ["input incomplete", subtract(left, coverage.expired(level))],
    ["too recent", asked.to === undefined ? subtract([{ from: Math.max(from, to), to: all.to }], spans) : []],
  ];
  return {
    spans: compared,
    spared: asked.from === undefined ? [] : intersect(subtract(spans, removed), excluded),
    notCompared: reasons.flatMap(([reason, some]) => some.map((span) => ({ ...reportSpan(span), reason }))),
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
  const { spans, spared, notCompared } = await session.read(() => rangeOf(context, level, asked));
  const paces: Paces = new Map();
  const totals = { compared: 0, missing: 0, extra: 0, different: 0 };
  const rows: Difference[] = [];
  let [differing, afterClose]: [Span[], Span[]] = [[], []];
  const closed = coverageOf(context).closed(level);
  for (let left = spans, doneMs = 0; left.length > 0; ) {
    const next = splitByInput(progress, level, left).find((part) => part.spans.length > 0) as LevelSpans;
    const pace = paceIn(paces, tables, next.level);
    const open = next.level.input ? next.spans : subtract(next.spans, closed);
    const isClosed = open.length === 0;
    const chunk = await session.read(() => nextChunk(context, next.level, isClosed ? next.spans : open, pace));
    const slice = {
      level: next.level,
      spans: upToNow(context, next.level, chunk.spans),
      keys,
      ...blanksOf(progress, next.level),
    };
    if (slice.spans.length > 0) {
      const found = await tryChunk(pace, slice.spans, () => session.read(() => tables.read.compare(slice)));
      if (!found) continue;
      totals.compared += found.compared;
      const [buckets, late] = isClosed ? [[], changedAfterClose(progress, found.buckets)] : [found.buckets, []];
      afterClose = coarsen([...afterClose, ...spansOf(level, late)], MAX_REPORTED_SPANS);
      for (const bucket of buckets)
        for (const what of ["missing", "extra", "different"] as const) totals[what] += bucket[what];
      differing = coarsen([...differing, ...spansOf(level, buckets)], MAX_REPORTED_SPANS);
      if (buckets.length > 0 && rows.length < show)
        rows.push(...(await session.read(() => tables.read.differences(slice, show - rows.length))));
    }
    left = subtract(left, [...chunk.spans, ...chunk.skipped]);
    doneMs += totalLength(chunk.spans);
    session.events.emit("advance", { job: tables.job.name, kind: "verify", doneMs, leftMs: totalLength(left) });
  }
  const range = isTimeless(level.calendar.grain) ? undefined : hull(spans);
  const coverage = coverageOf(context);
  const [heldIn, gapsIn] = [
    withCauses(tables.levels, asked, (each) => coverage.held(each)),
    withCauses(tables.levels, asked, (each) => coverage.gaps(each)),
  ];
  const held = reportHeld(progress, tables.levels, heldIn).filter(({ target }) => target === level.name);
  const gaps = reportGaps(progress, tables.levels, gapsIn).filter(({ target }) => target === level.name);
  const report = {
    job: tables.job.name,
    target: level.name,
    from: reportTime(range?.from),
    to: reportTime(range?.to),
    ...totals,
    spans: differing.map(reportSpan),
    ...(spared.length > 0 && { spared: spared.map(reportSpan) }),
    ...(notCompared.length > 0 && { notCompared }),
    ...(held.length > 0 && { held: held.map(({ from, to }) => ({ from, to })) }),
    ...(gaps.length > 0 && { gaps: gaps.map(({ from, to }) => ({ from, to })) }),
    ...(afterClose.length > 0 && { afterClose: afterClose.map(reportSpan) }),
    ...(show > 0 && { rows }),
  };
  return {
    report,
    suspect: union([...intersect(differing, spans), ...widenAll(level, clip(coverage.held(level), asked))]),
  };
}

/**
 * Each level's spans in what was asked for, and in the coarser buckets that are listed for it. Without the finer span
 * that a coarser one follows from, the printed command would force that whole bucket, and erase its expired part.
 */
function withCauses(
  levels: readonly Level[],
  asked: Partial<Span>,
  spansOf: (level: Level) => Span[],
): (level: Level) => Span[] {
  const listed = union(levels.flatMap((level) => widenAll(level, clip(spansOf(level), asked))));
  return (level) => widenAll(level, intersect(spansOf(level), listed));
}
