import { ChunkSplit, hasCode } from "../../errors.js";
import { recordParts } from "../../plan/carry.js";
import type { Pace } from "../../plan/chunk.js";
import { expire } from "../../plan/expiry.js";
import { recordKeeps } from "../../plan/keep.js";
import { noteForced } from "../../plan/lacks.js";
import type { Level } from "../../plan/level.js";
import { isDue, scheduledAt } from "../../plan/open.js";
import { noteWrite, owe, owedBy } from "../../plan/owed.js";
import { copyProgress, isSweep, type Progress } from "../../plan/progress.js";
import { noteWriting, rewriteKind, settleRewrites } from "../../plan/rewrites.js";
import { scheduleOf } from "../../plan/summary.js";
import { chooseWrites, type Write } from "../../plan/writes.js";
import { isTimeless } from "../../time/grain.js";
import { hull, type Span, subtract, totalLength } from "../../time/span.js";
import { oweAuditChunk, settleAudit } from "./audit.js";
import { backlogLength, backlogOf, passCoverage, spare } from "./backlog.js";
import { followCancel } from "./cancel.js";
import { carryChunk, followFinerLevels } from "./carry/fill.js";
import { ChangedKeys } from "./changed-keys.js";
import { checkTables } from "./check-tables.js";
import { nextChunk, paceIn, type Paces } from "./chunks.js";
import { closePeriods, compareClosed, noteUnclosed, oweClosing, setAfterClose } from "./close.js";
import { coverageOf, type PassContext } from "./context.js";
import { recordOutcome } from "./counts.js";
import { advanceCursor } from "./cursor.js";
import { guardFor } from "./guard.js";
import { removeOldRows } from "./keep.js";
import { rememberOmitted } from "./omitted.js";
import { countUncounted, openPass } from "./opening.js";
import { rememberCountedFrom, rememberFirsts } from "./pruning.js";
import { lookForVanishedRows, watchHolds } from "./vanished.js";
import { writeChunk } from "./write.js";
import { follow, updateFrom } from "../follow/follow.js";

/**
 * One turn of a pass: a chunk of what each level owes, and the same time at every level above it. It saves what is
 * owed, replaces, and saves what is done. Returns false when the pass was not due.
 */
export async function takeTurn(context: PassContext, paces: Paces): Promise<boolean> {
  const { tables, turn, progress, now, request, pass } = context;
  const isOpening = pass.openedAt === undefined;
  const isIdle = (): boolean => isOpening && request.onlyIfDue === true && !isDue(tables, progress, request.kind, now);
  const update = context.upstream && updateFrom(context, context.upstream);
  if (isIdle() && !update?.isUrgent) return false;
  const startedAt = performance.now();
  const { kind } = request;
  recordParts(tables, progress);
  recordKeeps(tables, progress);
  progress.schedule = scheduleOf(tables.job);
  settleRewrites(progress, tables.job);
  if (update) await follow(context, update, isIdle() ? "tick" : kind);
  if (isIdle()) {
    await turn.save(progress);
    return false;
  }
  const { hasEmptied, sourceAnswers, advanced } = await checkTables(context);
  const changed = kind === "tick" ? new ChangedKeys(tables.levels, progress) : undefined;
  if (isOpening) await open(context);
  followCancel(context);
  if (await carryChunk(context, paces)) {
    await conclude(context, paces, true);
    await turn.save(progress);
    return true;
  }
  const isBehind = changed !== undefined && (await advanceCursor(context, changed, advanced));
  if (!tables.cursor) delete progress.caughtUpAt;
  else if (kind === "tick" && !isBehind) progress.caughtUpAt = now;
  // A pass with spans of its own leaves what it happens to notice to the next tick.
  await lookForVanishedRows(context, pass.todo ? "tick" : kind, sourceAnswers);
  expire(tables, progress, coverageOf(context));

  const paceOf = (level: Level): Pace => paceIn(paces, tables, level);
  if (kind === "daily" && progress.audit?.shift && backlogLength(context) === 0) {
    pass.isAuditing = true;
    await oweAuditChunk(context, paceOf);
  }
  const guard = { context, coverage: passCoverage(context), kind, verdicts: pass.verdicts, paceOf };
  if (isSweep(kind)) await compareClosed(context, guard);
  const writes = await chooseWrites(
    tables.levels,
    guard.coverage,
    (level) => backlogOf(context, level),
    (level, owed) => nextChunk(context, level, owed, paceOf(level)),
  );
  for (const { level, spared } of writes) spare(context, level, spared);
  changed?.beforeWrites(progress);
  if (writes.some(({ spans }) => spans.length > 0)) await turn.begin?.(progressDuring(context, writes));
  const changedSpans = new Map<string, Span[]>();
  try {
    for (const write of writes) {
      // The history of a target that was just found emptied has not been saved as owed by an earlier turn.
      const isHistory = kind === "backfill" && !hasEmptied && !write.level.input;
      await writeChunk(context, guardFor(guard, write.level, request.keys), write, isHistory, changed, changedSpans);
    }
  } catch (error) {
    if (!hasCode(error, "TOO_BIG")) throw error;
    const splits = writes.map(({ level, spans }) => paceOf(level).split(totalLength(spans)));
    throw splits.includes(true) ? new ChunkSplit() : error;
  }

  if (pass.isAuditing && progress.audit?.shift)
    progress.audit.shift.timeLeft -= Math.ceil(performance.now() - startedAt);
  followFinerLevels(context, writes);
  await rememberFirsts(context);
  await conclude(context, paces, isBehind);
  await turn.save(progress);
  return true;
}

/** An audit that was stopped goes on without the sweep's window being read again. */
function resumesAudit({ tables: { job, zone }, progress, now, request: { kind, onlyIfDue } }: PassContext): boolean {
  const isStopped = kind === "daily" && job.audit !== undefined && progress.audit?.shift !== undefined;
  return isStopped && onlyIfDue === true && scheduledAt(job, zone, progress, kind, now) > now;
}

async function open(context: PassContext): Promise<void> {
  const { tables, progress, now, request, pass } = context;
  const { kind, spans, force, keys } = request;
  const { levels } = tables;
  pass.openedAt = now;
  if (spans) {
    pass.todo = Object.fromEntries(levels.map((level) => [level.name, spans(tables, level, now)]));
    // Another runner may pay what is owed, and it would not know about `force` or `keys`.
    if (!force && !keys) for (const level of levels) owe(progress, level, kind, backlogOf(context, level));
  } else if (!resumesAudit(context)) {
    const isFirstBackfill = kind === "backfill" && progress.pending?.includes(kind);
    await openPass(context, kind);
    if (isSweep(kind)) await oweClosing(context, kind);
    if (isFirstBackfill || isSweep(kind)) progress.uncounted = await countUncounted(context);
  }
  const finest = levels.map((level) => backlogOf(context, level)).find((backlog) => backlog.length > 0);
  if (!isTimeless(levels[0].calendar.grain)) pass.span = hull(finest ?? []);
}

/** The progress that must be stored in case the runner dies between these writes. */
function progressDuring({ progress, request }: PassContext, writes: readonly Write[]): Progress {
  const owing = copyProgress(progress);
  for (const { level, spans, passed } of writes) {
    if (level.input || level.bypassed) owe(owing, level, request.kind, [...spans, ...passed]);
    noteWrite(owing, level, spans);
  }
  noteWriting(
    owing,
    rewriteKind(request.kind),
    Object.fromEntries(writes.map(({ level, spans }) => [level.name, spans])),
  );
  return owing;
}

async function conclude(context: PassContext, paces: Paces, isBehind: boolean): Promise<void> {
  const { tables, progress, request, pass } = context;
  if (backlogLength(context) === 0) closePeriods(context);
  pass.leftMs = backlogLength(context) || Number(isBehind) || (request.kind === "daily" ? settleAudit(context) : 0);
  if (pass.leftMs === 0 && request.kind === "daily") pass.leftMs = await removeOldRows(context, paces);
  pass.isFinished = pass.leftMs === 0 || (request.shouldStop?.() ?? false);
  if (owedBy(progress, "backfill").length === 0) delete progress.isRefiltered;
  if (request.force && !request.keys && pass.leftMs === 0 && pass.span) {
    // A span that stops short of the stored horizon says nothing about the time in between.
    if (pass.span.to >= (progress.horizon ?? Infinity))
      progress.horizon = Math.min(progress.horizon as number, pass.span.from);
    delete progress.countedFrom;
    noteForced(progress, pass.span);
    setAfterClose(context, subtract(progress.afterClose ?? [], [pass.span]));
  }
  progress.zone = tables.zone.name;
  await rememberCountedFrom(context);
  if (!pass.isFinished) return;
  await watchHolds(context);
  await rememberOmitted(context);
  if (isSweep(request.kind)) noteUnclosed(context);
  recordOutcome(context);
}
