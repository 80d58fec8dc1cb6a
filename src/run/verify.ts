import type { Difference, Tables } from "../engines/engine.js";
import { probe } from "../engines/probe.js";
import { badJob, hasCode } from "../errors.js";
import { horizonOf, protectedSpans, supersededSpans } from "../plan/horizon.js";
import { isTimeless, type Level, spansOf } from "../plan/level.js";
import { sweepsOf, waitsForSweeps, watermarkOf } from "../plan/open.js";
import { blankBefore, bucketsOf, widenAll } from "../plan/owed.js";
import { newProgress } from "../plan/progress.js";
import { clip, coarsen, hull, intersect, type Span, subtract, totalLength } from "../time/span.js";
import { nextChunk, Paces } from "./chunks.js";
import { noticePruning } from "./pruning.js";
import { inspect, planningTime } from "./prepare.js";
import { type JobError, reportSpan, reportTime, type SpanReport } from "./report.js";
import { RERUN_WAIT_MS, resolveSelection, type Selection } from "./rerun.js";
import type { Runner } from "./runner.js";
import { inferHorizon } from "./infer.js";
import { past, type Scene } from "./survey.js";

const SPANS_REPORTED = 200;

export interface VerifySelection extends Selection {
  readonly show: number;
  readonly repair: boolean;
}

/** Counts are of target rows. After a repair they are of what is left. */
export interface LevelReport {
  readonly job: string;
  readonly target: string;
  /** What was compared. Null when nothing was, or the level has no time. */
  readonly from: string | null;
  readonly to: string | null;
  readonly compared: number;
  readonly missing: number;
  readonly extra: number;
  readonly different: number;
  /** Where they differ. Past 200, the nearest are joined. */
  readonly spans: readonly SpanReport[];
  /** Asked for but not compared, because the input may no longer be whole. */
  readonly spared?: readonly SpanReport[];
  /** The newest differences, if any were asked for. */
  readonly rows?: readonly Difference[];
  /** After a repair: how many rows differed before it. */
  readonly found?: number;
}

type Comparison = { report: LevelReport; differing: Span[] };

function differencesIn({ missing, extra, different }: LevelReport): number {
  return missing + extra + different;
}

export async function verify(
  runner: Runner,
  selection: VerifySelection,
): Promise<{ levels: LevelReport[]; errors: JobError[] }> {
  const before = await compareLevels(runner, selection);
  if (!selection.repair) return { levels: before.map(({ report }) => report), errors: [] };
  const differing = new Map(before.map(({ report, differing: spans }) => [report.target, spans]));
  const isClean = before.every(({ report }) => differencesIn(report) === 0);
  const { now, keys } = selection;
  const spans = (_: unknown, level: Level): Span[] => differing.get(level.name) ?? [];
  const pass = isClean ? undefined : await runner.pass({ kind: "rerun", now, keys, spans, waitMs: RERUN_WAIT_MS });
  const after = isClean ? before : await compareLevels(runner, selection);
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

async function compareLevels(runner: Runner, selection: VerifySelection): Promise<Comparison[]> {
  const { engine, job } = runner;
  const scene = await runner.read(async (): Promise<Scene & { bound: Tables }> => {
    const { writer, stored } = await inspect(engine, job, false);
    const [missing] = writer.cursor?.isValid === false ? writer.levels : writer.schema.missing;
    if (missing)
      throw badJob(`the target "${missing.name}" has not been built yet`, `Run "tidemark run ${job.name}" first.`);
    const clock = await engine.now();
    const now = planningTime(selection.now, writer.zone, clock);
    const found = { bound: writer, reader: writer.read, progress: stored ?? newProgress(now), now, clock };
    await noticePruning(found);
    await inferHorizon(found);
    return found;
  });
  const asked = resolveSelection(scene.bound, selection, scene.now);
  const comparisons: Comparison[] = [];
  for (const level of scene.bound.levels) {
    const { spans, spared } = await runner.read(() => rangeOf(scene, level, asked));
    comparisons.push(await compareLevel(runner, scene, level, spans, spared, selection));
  }
  return comparisons;
}

/** By default: from the horizon to where late rows are no longer expected. */
async function rangeOf(scene: Scene, level: Level, asked: Partial<Span>): Promise<{ spans: Span[]; spared: Span[] }> {
  const { bound, reader, progress, now, clock } = scene;
  const { job } = bound;
  const { calendar, input } = level;
  const all = past(level, now);
  if (isTimeless(level))
    return {
      spans: subtract([all], protectedSpans(bound, progress, level, clock).length > 0 && input ? [all] : []),
      spared: [],
    };
  const supplied = await probe(reader, input ?? "source", "first", all);
  const first = Math.min(supplied ?? Infinity, (await probe(reader, level, "first", all)) ?? Infinity);
  const refreshed = waitsForSweeps(bound, level) ? sweepsOf(job).map(([kind]) => kind) : (["tick"] as const);
  const settled = Math.max(...refreshed.map((kind) => watermarkOf(progress, kind, now))) - job.rhythms.tick.lookback;
  // A level that reads another is written with it, so even its open bucket can be compared.
  const to = asked.to ?? (input ? settled : calendar.floor(settled));
  const spans = bucketsOf(bound, level, [{ from: Math.max(asked.from ?? first, first), to }], now);
  const horizon = horizonOf(job, progress, clock) ?? -Infinity;
  // Behind the horizon a finer level may have been purged too, and a repair must not copy that upward.
  const purged = input ? widenAll(level, [{ from: all.from, to: Math.min(horizon, supplied ?? Infinity) }]) : [];
  const isPurged = first < calendar.floor(supplied ?? all.to);
  const held = [
    ...protectedSpans(bound, progress, level, clock),
    ...supersededSpans(progress, level),
    ...(isPurged ? purged : []),
  ];
  const start = asked.from === undefined && horizon > all.from ? calendar.floor(horizon) : -Infinity;
  return {
    spans: clip(subtract(spans, held), { from: start }),
    spared: asked.from === undefined ? [] : intersect(spans, held),
  };
}

async function compareLevel(
  runner: Runner,
  scene: Scene & { bound: Tables },
  level: Level,
  spans: Span[],
  spared: Span[],
  { keys, show }: VerifySelection,
): Promise<Comparison> {
  const { bound: writer, progress } = scene;
  const pace = new Paces().of(writer, level);
  const totals = { compared: 0, missing: 0, extra: 0, different: 0 };
  const rows: Difference[] = [];
  let differing: Span[] = [];
  for (let left = spans, doneMs = 0; left.length > 0; ) {
    const chunk = await runner.read(() => nextChunk(scene, level, left, pace.size));
    const slice = { level, spans: chunk.spans, keys, blankBefore: blankBefore(progress, level) };
    if (slice.spans.length > 0) {
      const startedAt = performance.now();
      const found = await runner
        .read(() => writer.read.compare(slice))
        .catch((error: unknown) => {
          if (!hasCode(error, "TOO_BIG") || !pace.split(totalLength(slice.spans))) throw error;
        });
      if (!found) continue;
      pace.took(totalLength(slice.spans), performance.now() - startedAt);
      totals.compared += found.compared;
      for (const bucket of found.buckets)
        for (const what of ["missing", "extra", "different"] as const) totals[what] += bucket[what];
      differing = coarsen([...differing, ...spansOf(level, found.buckets)], SPANS_REPORTED);
      if (found.buckets.length > 0 && rows.length < show)
        rows.push(...(await runner.read(() => writer.read.differences(slice, show - rows.length))));
    }
    left = subtract(left, [...chunk.spans, ...chunk.skipped]);
    doneMs += totalLength(chunk.spans);
    runner.events.emit("advance", { job: writer.job.name, kind: "verify", doneMs, leftMs: totalLength(left) });
  }
  const range = isTimeless(level) ? undefined : hull(spans);
  const report = {
    job: writer.job.name,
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
