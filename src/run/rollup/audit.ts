// The audit: after its own window, each daily sweep goes on through older history, in rounds.
import { probe } from "../../engines/probe.js";
import type { Pace } from "../../plan/chunk.js";
import { horizonOf } from "../../plan/coverage.js";
import { type LevelSpans, removedBefore, witnesses } from "../../plan/keep.js";
import type { Level } from "../../plan/level.js";
import type { Partition } from "../../plan/open.js";
import { bucketsOf, marked, owe, owedAt, widenAll } from "../../plan/owed.js";
import type { Audit, Recheck } from "../../plan/progress.js";
import { DAY } from "../../time/duration.js";
import { isTimeless } from "../../time/grain.js";
import { clip, hull, intersect, type Span, subtract, totalLength, union } from "../../time/span.js";
import { nextChunk } from "./chunks.js";
import { comparableClosed } from "./close.js";
import { coverageOf, firstIn, type JobContext } from "./context.js";
import { MAX_ROUND_DAYS, nextRecheck } from "./partitions.js";

/** The day that expires before the next sweep, and one more in case that is late. */
const EXPIRING_MS = 2 * DAY;
/** Stamps are saved with every tick, so only the newest partitions get one. Rounds read the others. */
const MAX_STAMPS = 1000;

/** Starts today's shift, and a new round if the last is finished. `windowFrom` is where the sweep's own window starts. */
export async function openAudit(
  context: JobContext,
  windowFrom: number,
  partitions: readonly Partition[],
): Promise<void> {
  const { tables, progress, now, clock } = context;
  const { job, levels, zone } = tables;
  const [base] = levels;
  if (job.audit === undefined) {
    delete progress.audit;
    return;
  }
  const before = base.calendar.floor(windowFrom);
  const { history, wholeFrom } = await historyOf(context, before);
  const last: Audit = progress.audit ?? { todo: [], before, startedAt: now };
  const stampOf = ({ span }: Partition): string | undefined => last.stamps?.[span.from];
  const spansOf = (some: readonly Partition[]): Span[] => some.map(({ span }) => span);

  const moved = partitions.filter((each) => ![undefined, each.stamp].includes(stampOf(each)));
  oweToSweep(context, intersect(history, spansOf(moved)), []);
  // A partition that has not changed says nothing about a target that has been pruned.
  const lost = levels.flatMap((level) => marked(progress, level, "lost"));
  const unchanged = subtract(clip(spansOf(partitions.filter(stampOf)), { from: wholeFrom }), lost);
  const unread = widenAll(base, subtract(history, [...unchanged, ...owedAt(progress, base)]));
  // A round that is under way takes in any older rows that have been imported.
  const added = clip(unread, { to: last.todo[0]?.from ?? Infinity });
  const todo = union([...intersect(last.todo, history), ...added]);

  // Each stamp is saved together with the debt to read its partition.
  const stamped = partitions
    .filter((each) => stampOf(each) || subtract(intersect([each.span], history), added).length === 0)
    .filter(({ span }) => span.from <= now && span.to > (history[0]?.from ?? before))
    .sort((a, b) => a.span.from - b.span.from)
    .slice(-MAX_STAMPS);
  const horizon = typeof job.source.retention === "object" ? undefined : horizonOf(job, progress, clock, zone);
  const isExpiring = horizon !== undefined && horizon !== progress.horizon;
  const expiringTo = isExpiring ? base.calendar.ceil(horizon + EXPIRING_MS) : -Infinity;
  const length = await lengthOf(context, history);
  const inWindow = clip(spansOf(partitions.filter(({ span }) => span.to <= now)), { from: before });
  const skipped = union([...intersect(history, unchanged), ...inWindow]);
  const recheck = oweRecheck(context, skipped, before - length, expiringTo);
  progress.audit = {
    startedAt: last.startedAt,
    ...(last.finishedAt !== undefined && { finishedAt: last.finishedAt }),
    ...(stamped.length > 0 && { stamps: Object.fromEntries(stamped.map(({ span, stamp }) => [span.from, stamp])) }),
    ...(recheck && { recheck }),
    todo,
    before,
    shift: {
      expiring: clip([...unread, ...todo], { to: expiringTo }),
      timeLeft: job.audit,
      lengthLeft: Math.ceil(length / MAX_ROUND_DAYS),
    },
  };
}

/** Owes today's share of the `skipped` time, and what of it is about to expire. Returns what is left of the round. */
function oweRecheck(context: JobContext, skipped: Span[], from: number, expiringTo: number): Recheck | undefined {
  const { tables, progress, now } = context;
  if (skipped.length === 0) return undefined;
  const { share, left } = nextRecheck(tables.levels[0].calendar, { from, to: now }, progress.audit?.recheck);
  oweToSweep(context, clip(skipped, share), left ? clip(skipped, { from: left.from }) : []);
  oweToSweep(context, clip(skipped, { to: expiringTo }), []);
  return left;
}

/** The audit also goes through closed time, which is only compared. */
function readable(context: JobContext, level: Level, spans: readonly Span[]): Span[] {
  return union([...coverageOf(context).writable(level, spans), ...intersect(spans, comparableClosed(context, level))]);
}

/** The time that the audit covers, and the time from which every level has rows. */
async function historyOf(context: JobContext, before: number): Promise<{ history: Span[]; wholeFrom: number }> {
  const { tables, progress, now } = context;
  const [base] = tables.levels;
  const firsts = new Map<string, number>();
  const timed = tables.levels.filter(({ calendar }) => !isTimeless(calendar.grain));
  for (const level of timed) firsts.set(level.name, (await firstIn(context, level)) ?? Infinity);
  const lost = tables.levels.flatMap((level) => marked(progress, level, "lost").map(({ from }) => from));
  const counting = witnesses(tables, progress);
  const stored = counting.map(({ level }) => firsts.get(level.name) ?? Infinity);
  const oldest = Math.min((await firstIn(context, "source")) ?? Infinity, ...stored, ...lost);
  const from = Math.max(oldest, progress.trustedBefore ?? -Infinity);
  const kept = intersect(
    bucketsOf(tables, base, [{ from, to: before }], now),
    counting.flatMap(({ spans }) => spans),
  );
  // A level whose first bucket is in the partition of the source's first row, or is where `keep` has left it, lacks nothing.
  const starts = timed.map((level) => {
    const first = firsts.get(level.name) as number;
    return first <= removedBefore(progress, level) + DAY ? -Infinity : first;
  });
  const wholeFrom = Math.max(...starts) <= oldest ? -Infinity : Math.max(...starts);
  return { history: readable(context, base, kept), wholeFrom };
}

/** The length of a history without its stray first rows. One from 1970 would make a thirtieth of it nearly two years. */
async function lengthOf({ reader }: JobContext, history: readonly Span[]): Promise<number> {
  const { from = 0, to = 0 } = hull(history) ?? {};
  for (let start = from; start < to; ) {
    const next = await probe(reader, "source", "first", { from: start + Math.ceil((to - start) / MAX_ROUND_DAYS), to });
    if (next === undefined || next < (start + to) / 2 || to - start < MAX_ROUND_DAYS * DAY) return to - start;
    start = next;
  }
  return 0;
}

/** A coarser level that reads the source gets each bucket once: when none of it is left in `later`. */
function oweToSweep(context: JobContext, spans: readonly Span[], later: readonly Span[]): void {
  const { tables, progress, now } = context;
  for (const level of tables.levels.filter(({ input }) => !input)) {
    const buckets = subtract(bucketsOf(tables, level, spans, now), widenAll(level, later));
    owe(progress, level, "daily", readable(context, level, buckets));
  }
}

/** The level that sets the size of the next chunk, and its buckets in `left`. Of the stand-ins, that is the coarsest. */
function readerOf({ tables, progress }: JobContext, left: readonly Span[]): LevelSpans {
  const [base, ...others] = witnesses(tables, progress).map(({ level, spans }) => ({
    level,
    spans: widenAll(level, intersect(left, spans)),
  })) as [LevelSpans];
  return [base, ...others.reverse()].find(({ spans }) => spans.length > 0) ?? { ...base, spans: [...left] };
}

/** Owes the audit's next chunk to the daily sweep. */
export async function oweAuditChunk(context: JobContext, paceOf: (level: Level) => Pace): Promise<void> {
  const { audit } = context.progress;
  if (!audit?.shift) return;
  const { shift } = audit;
  const isExpiring = shift.expiring.length > 0;
  const left = isExpiring ? shift.expiring : audit.todo;
  const { level, spans: own } = readerOf(context, left);
  const { spans, skipped } = await nextChunk(context, level, own, paceOf(level));
  const taken = intersect([...spans, ...skipped], [...left, ...audit.todo]);
  shift.lengthLeft -= totalLength(intersect(spans, audit.todo));
  shift.expiring = subtract(shift.expiring, taken);
  audit.todo = subtract(audit.todo, taken);
  oweToSweep(context, taken, isExpiring ? [] : audit.todo);
}

/** After a turn of the daily sweep that leaves nothing owed. Returns how much event time today's shift may still read. */
export function settleAudit({ progress: { audit }, now }: JobContext): number {
  if (!audit?.shift) return 0;
  const { expiring, timeLeft, lengthLeft } = audit.shift;
  const left = totalLength([...expiring, ...(timeLeft > 0 || lengthLeft > 0 ? audit.todo : [])]);
  if (left > 0) return left;
  delete audit.shift;
  if (audit.todo.length === 0) audit.finishedAt = now;
  return 0;
}
