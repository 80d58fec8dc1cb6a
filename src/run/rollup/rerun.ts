// What a re-run would change, and what a forced one did change.
import type { Slice, Totals } from "../../engines/reader.js";
import { badJob } from "../../errors.js";
import { MAX_SLICE_SPANS, type Pace } from "../../plan/chunk.js";
import { expire } from "../../plan/expiry.js";
import { splitByInput } from "../../plan/keep.js";
import { fromSource, type Level } from "../../plan/level.js";
import { blanksOf, marked, pay, widenAll } from "../../plan/owed.js";
import { newProgress } from "../../plan/progress.js";
import { isTimeless } from "../../time/grain.js";
import { formatTime } from "../../time/moment.js";
import { coarsen, hull, intersect, type Span, subtract, union } from "../../time/span.js";
import { reportHeld } from "../holds.js";
import type { JobWithEngine } from "../ownership/job-engine.js";
import { newPass, type PassRequest, type PassState, planningTime } from "../pass.js";
import { type LevelChange, type PassReport, reportPass, reportTime } from "../report.js";
import type { RerunChoices, RerunSelection } from "../runner.js";
import type { Session } from "../session.js";
import { paceIn, type Paces } from "./chunks.js";
import { coverageOf, type JobContext, upToNow } from "./context.js";
import { eachComparison, type Guard, guardedSpans, guardFor, holdAtOnce, holdLosses } from "./guard.js";
import { inspect } from "./inspect.js";
import { detectPruning } from "./pruning.js";
import { rerunRequest } from "./selection.js";
import { lookForVanishedRows } from "./vanished.js";

export async function rerun(
  session: Session,
  selection: RerunSelection,
  { force, dryRun }: RerunChoices,
  runPass: (request: PassRequest) => Promise<PassReport | undefined>,
): Promise<PassReport> {
  const { request, context } = await session.read(async () => {
    const found = await readContext(session, selection);
    return { context: found, request: { ...rerunRequest(found, selection), force } };
  });
  const { tables, now } = context;
  const own = request.spans?.(tables, tables.levels[0], now) ?? [];
  const notes = own.length === 0 ? [nothingDone(context)] : [];
  const isBuilt = tables.schema.missing.length === 0;
  if (dryRun) {
    if (!isBuilt) throw badJob("its targets have not been built yet", `Run "tidemark run ${tables.job.name}" first.`);
    return withNotes(await forecast(session, context, request), notes);
  }
  const slices = tables.levels.map((level) => ({ level, spans: widenAll(level, own), keys: request.keys }));
  const measure = async (): Promise<Totals[]> => {
    const totals: Totals[] = [];
    for (const slice of slices) totals.push(await session.read(() => tables.read.totals(slice, "stored")));
    return totals;
  };
  const before = force && isBuilt && own.length > 0 ? await measure() : undefined;
  const report = withNotes((await runPass(request)) as PassReport, notes);
  if (!before || report.outcome !== "success") return report;
  const after = await measure();
  const changes = slices.map((slice, index) => reportChange(slice, before[index] as Totals, after[index] as Totals));
  return { ...report, changes };
}

async function readContext(own: JobWithEngine, { now: moment }: RerunSelection): Promise<JobContext> {
  const { tables, stored } = await inspect(own, false);
  const clock = await own.engine.now();
  const now = planningTime(moment, tables.zone, clock);
  return { tables, reader: tables.read, progress: stored ?? newProgress(now), now, clock };
}

function nothingDone({ tables: { since, job } }: JobContext): string {
  const isOpen = job.shape.type === "sync" && job.shape.closedOnly;
  const reasons = [
    ...(since === undefined ? [] : [`before the job's since, ${formatTime(since)}`]),
    ...(isOpen ? ["in a bucket that has not closed"] : []),
  ];
  return `Nothing was done, because the whole span is ${reasons.join(", or ")}.`;
}

function withNotes(report: PassReport, notes: readonly string[]): PassReport {
  return notes.length > 0 ? { ...report, notes: [...(report.notes ?? []), ...notes] } : report;
}

function reportChange({ level, spans }: Slice, before: Totals, after: Totals): LevelChange {
  const span = isTimeless(level.calendar.grain) ? undefined : hull(spans);
  return {
    target: level.name,
    from: reportTime(span?.from),
    to: reportTime(span?.to),
    rowsBefore: before.rows,
    rowsAfter: after.rows,
    ...(before.count !== undefined && { countBefore: before.count, countAfter: after.count ?? 0 }),
  };
}

/** Goes through the levels as the re-run would, on progress that is never saved. */
async function forecast(session: Session, context: JobContext, request: PassRequest): Promise<PassReport> {
  const { tables, reader, progress, now } = context;
  const { levels } = tables;
  const own = request.spans?.(tables, levels[0], now) ?? [];
  const pass: PassState = { ...newPass(), span: isTimeless(levels[0].calendar.grain) ? undefined : hull(own) };
  await session.read(async () => {
    await detectPruning(context);
    await lookForVanishedRows(context, "tick");
  });
  expire(tables, progress, coverageOf(context));
  const paces: Paces = new Map();
  const coverage = coverageOf(context, { forced: request.force ? hull(own) : undefined, forcedKeys: request.keys });
  const paceOf = (level: Level): Pace => paceIn(paces, tables, level);
  const guard: Guard = { context, coverage, kind: "rerun", verdicts: pass.verdicts, paceOf };
  const written = new Map<Level, Slice>();
  const reached = new Map<Level, Span[]>();
  const changes: LevelChange[] = [];
  for (const level of own.length > 0 ? levels : []) {
    const assumed = level.input && written.get(level.input);
    const below = widenAll(level, level.input ? (reached.get(level.input) ?? []) : own);
    const asked = subtract(below, coverage.removed(level));
    pass.spared[level.name] = intersect(asked, coverage.protected(level));
    const whole = { level, spans: widenAll(level, own), keys: request.keys };
    const before = await session.read(() => reader.totals(whole, "stored"));
    const after = { rows: before.rows, count: before.count ?? 0 };
    const slices: Slice[] = [];
    for (const { level: as, spans: part } of splitByInput(progress, level, asked)) {
      const spans = await session.read(() =>
        unheld(guardFor(guard, as, request.keys), as, coverage.writable(as, part)),
      );
      if (!request.keys) pay(progress, as, spans);
      // Past this many spans the statement would be too long, so the figures take in the narrowest holds too.
      const joined = upToNow(context, as, coarsen(spans, MAX_SLICE_SPANS));
      if (joined.length === 0) continue;
      const slice = { ...whole, level: as, spans: joined, ...blanksOf(progress, as) };
      slices.push({ ...slice, assumed: as.input && assumed });
    }
    for (const slice of slices) {
      const stored = await session.read(() => reader.totals(slice, "stored"));
      const expected = await session.read(() => reader.totals(slice, "expected"));
      after.rows += expected.rows - stored.rows;
      after.count += (expected.count ?? 0) - (stored.count ?? 0);
    }
    const spans = union(slices.flatMap((slice) => slice.spans));
    reached.set(level, union([...spans, ...intersect(below, coverage.removed(level))]));
    // The level above can assume only one slice, so two are both read from the source.
    if (slices[0]) written.set(level, slices[1] ? { ...whole, level: fromSource(level), spans } : slices[0]);
    changes.push(reportChange(whole, before, after));
  }
  const held = reportHeld(progress, levels, (level) =>
    intersect(marked(progress, level, "held"), widenAll(level, own)),
  );
  if (!request.force) pass.held = held;
  return { ...reportPass(tables.job.name, "rerun", pass), changes, dryRun: true };
}

/** Those of these spans that the guard would let a re-run replace. */
async function unheld(guard: Guard, level: Level, spans: Span[]): Promise<Span[]> {
  const held = holdAtOnce(guard, level, spans);
  const guarded = level.input ? [] : guardedSpans(guard, level, subtract(spans, held), -Infinity);
  await eachComparison(guard, level, guarded, false, async (part, buckets) => {
    held.push(...(await holdLosses(guard, level, part, buckets)));
  });
  return subtract(spans, held);
}
