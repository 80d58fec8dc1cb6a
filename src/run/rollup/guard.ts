// Gathers the evidence that the rules in plan/guard.ts need, and marks what they hold.
import { probe } from "../../engines/probe.js";
import type { Probe } from "../../engines/reader.js";
import { ChunkSplit, hasCode } from "../../errors.js";
import type { Pace } from "../../plan/chunk.js";
import { type Coverage, hasHorizon } from "../../plan/coverage.js";
import { wholeDays } from "../../plan/day-counts.js";
import {
  type BucketComparison,
  changesStoredRows,
  confirmedVanished,
  daysOf,
  halvedSpans,
  isHalved,
  keepsRows,
  losesRows,
  lostForGood,
  storedRows,
  withDaysAround,
} from "../../plan/guard.js";
import { standIns, standInSpans } from "../../plan/keep.js";
import { hasKeys, type Level, spansOf } from "../../plan/level.js";
import { longestLookback } from "../../plan/open.js";
import { blanksOf, mark, marked, widenAll } from "../../plan/owed.js";
import type { Kind } from "../../plan/progress.js";
import { DAY } from "../../time/duration.js";
import { isTimeless } from "../../time/grain.js";
import { clip, hull, intersect, type Span, subtract, totalLength, union } from "../../time/span.js";
import type { Verdicts } from "../pass.js";
import { nextChunk } from "./chunks.js";
import { coverageOf, firstIn, type JobContext, upToNow } from "./context.js";
import { type DayVerdict, hasEveryRow, judgeDays } from "./day-counts.js";
import { purgedOldest } from "./oldest-rows.js";
import { shrinkingSpans } from "./stand-in.js";
import { lookForVanishedRows } from "./vanished.js";

/** With losses in more separate spans than this, their days are read without probing first. */
const MAX_PROBED_SPANS = 100;

/** What the guard needs of a pass, or of a dry run. */
export interface Guard {
  readonly context: JobContext;
  readonly coverage: Coverage;
  readonly kind: Kind;
  readonly verdicts: Verdicts;
  paceOf(level: Level): Pace;
}

/** A `--force` of some keys does not vouch for a breakdown that mixes them with others. */
export function guardFor(guard: Guard, level: Level, keys: object | undefined): Guard {
  return hasKeys(level, keys) ? guard : { ...guard, coverage: coverageOf(guard.context) };
}

function within(level: Level, buckets: readonly BucketComparison[], spans: readonly Span[]): BucketComparison[] {
  const whole = widenAll(level, spans);
  return buckets.filter(({ bucket }) => whole.some(({ from, to }) => from <= bucket && bucket < to));
}

function hold({ context: { progress } }: Guard, level: Level, spans: readonly Span[]): Span[] {
  if (subtract(spans, marked(progress, level, "held")).length > 0) delete progress.watched;
  mark(progress, level, "held", spans);
  return [...spans];
}

/** Holds those of these spans that need no comparison, because what the finest level knows is enough. */
export function holdAtOnce(guard: Guard, level: Level, spans: readonly Span[]): Span[] {
  const { tables, progress } = guard.context;
  const [base] = tables.levels;
  if (level.input) return [];
  const known = [...lostForGood(progress, base), ...(level === base ? [] : marked(progress, base, "held"))];
  const purged = subtract(guard.coverage.writable(base, known), guard.coverage.forced);
  return hold(guard, level, intersect(spans, widenAll(level, purged)));
}

/** The part of a write that must be compared and judged first. `oldest` is where the level's whole backlog starts. */
export function guardedSpans(guard: Guard, level: Level, spans: readonly Span[], oldest: number): Span[] {
  const { context, coverage, kind } = guard;
  const { tables, progress, now } = context;
  if (isTimeless(tables.levels[0].calendar.grain)) return [];
  const unforced = widenAll(level, subtract(spans, coverage.forced));
  const doubted = intersect(unforced, doubts(context, level));
  // A tick follows the deletes in its usual window, and so saves a comparison.
  const usualFrom = tables.cursor ? level.calendar.floor(now - tables.job.rhythms.tick.lookback) : -Infinity;
  const isUsualTick = kind === "tick" && oldest >= Math.max(usualFrom, now - DAY);
  if (hasHorizon(tables.job)) return level.input || isUsualTick ? doubted : unforced;
  // With "forever", only what the audit covers is guarded, and a re-run follows the source there too.
  const audited = kind === "daily" && !level.input ? unforced : kind === "rerun" ? [] : doubted;
  return widenAll(level, clip(audited, { to: progress.audit?.before ?? -Infinity }));
}

/** A tick of weeks or months must count their days. Where those have lost nothing, that takes the comparison's place. */
export async function isClearedByCount(
  { context, kind }: Guard,
  level: Level,
  spans: readonly Span[],
): Promise<boolean> {
  const { tables, progress } = context;
  if (kind !== "tick" || level !== tables.levels[0] || level.calendar.grain.ms <= DAY || progress.isRefiltered)
    return false;
  const unsure = [...doubts(context, level), ...marked(progress, level, "adopted")];
  return intersect(spans, unsure).length === 0 && hasEveryRow(context, spans);
}

/** Holds what a replace of `spans` must leave as it is, and returns that. `differing` is from comparing them. */
export async function holdLosses(
  guard: Guard,
  level: Level,
  spans: readonly Span[],
  differing: readonly BucketComparison[],
): Promise<Span[]> {
  const { context, kind } = guard;
  const { tables, progress } = context;
  const [base] = tables.levels;
  const changing = within(level, differing, spans).filter((each) => storedRows(each) > 0);
  if (changing.length === 0) return [];
  if (level === base) {
    // A purge may have committed since the turn began.
    if (changing.some(losesRows)) await lookForVanishedRows(context, kind === "rerun" ? "tick" : kind);
    await judgeDayBefore(guard, changing.filter(losesRows));
    const vanished = confirmedVanished(progress, level, spans, changing);
    const rest = subtract(spans, vanished);
    const { lost, verdict } = await judgeByDays(guard, level, rest, differing);
    const others = subtract(rest, verdict.intact);
    const halved = await holdHalved(guard, level, others, within(level, changing, others), false, verdict);
    return union([...vanished, ...halved, ...hold(guard, level, lost)]);
  }
  if (level.input) return holdHalved(guard, level, spans, changing);
  // A month may grow while one of its days is purged, so the finest level's days decide.
  const days = subtract(guard.coverage.writable(base, spansOf(level, changing)), guard.coverage.forced);
  const stored = { from: (await firstIn(context, base)) ?? Infinity, to: base.calendar.next(context.now) };
  await eachComparison(guard, base, clip(days, stored), false, (part, buckets) =>
    holdLosses(guard, base, part, buckets),
  );
  const unknown = widenAll(level, [...marked(progress, base, "lost"), ...marked(progress, level, "refilled")]);
  const own = await holdHalved(guard, level, spans, within(level, changing, unknown));
  const alone = await holdAsStandIn(guard, level, spans, changing);
  return union([...holdAtOnce(guard, level, spans), ...own, ...alone]);
}

/** Where `keep` has removed the finest level, each level that reads the source is judged by its own rows. */
async function holdAsStandIn(
  guard: Guard,
  level: Level,
  all: readonly Span[],
  differing: readonly BucketComparison[],
): Promise<Span[]> {
  const { context, kind } = guard;
  const { tables, progress } = context;
  const spans = intersect(all, standInSpans(tables, progress, level));
  const changing = within(level, differing, spans).filter((each) => storedRows(each) > 0);
  if (changing.length === 0) return [];
  if (changing.some(losesRows)) await lookForVanishedRows(context, kind === "rerun" ? "tick" : kind);
  const vanished = confirmedVanished(progress, level, spans, changing);
  const rest = subtract(spans, vanished);
  const left = within(level, changing, rest);
  const found =
    level.calendar.grain.ms > DAY
      ? hold(guard, level, await shrinkingSpans(context, level, left, await asEvidence(context, level, left)))
      : await holdHalved(guard, level, rest, left, true);
  const { lost } = await judgeByDays(guard, level, rest, differing);
  return union([...vanished, ...found, ...hold(guard, level, lost)]);
}

/** A purge that ends in the finest level's first day shows only in the day before, which its stand-ins have. */
async function judgeDayBefore(guard: Guard, losing: readonly BucketComparison[]): Promise<void> {
  const { tables, progress } = guard.context;
  const around = withDaysAround(tables.levels[0], spansOf(tables.levels[0], losing));
  for (const { level, spans } of standIns(tables, progress)) {
    const unforced = subtract(intersect(around, spans), guard.coverage.forced);
    await eachComparison(
      guard,
      level,
      guard.coverage.writable(level, widenAll(level, unforced)),
      false,
      (part, found) => holdAsStandIn(guard, level, part, found),
    );
  }
}

/** The holds on the other side of the edge of `keep`: the stand-ins' for the finest level, and the other way round. */
function holdsAcrossEdge({ tables, progress }: JobContext, level: Level, standsIn: boolean): Span[] {
  const [base] = tables.levels;
  if (standsIn) return marked(progress, base, "held");
  const others = level === base ? standIns(tables, progress) : [];
  const held = others.flatMap((each) => marked(progress, each.level, "held"));
  return intersect(held, marked(progress, base, "removed"));
}

/** `lost` are the buckets that would lose rows in a day which the source has mostly lost. */
async function judgeByDays(
  guard: Guard,
  level: Level,
  spans: readonly Span[],
  differing: readonly BucketComparison[],
): Promise<{ lost: Span[]; verdict: DayVerdict }> {
  const { context, coverage, kind } = guard;
  const { tables, progress } = context;
  const { ms } = level.calendar.grain;
  const own = within(level, differing, spans);
  const standing = marked(progress, level, "held");
  // New rows may make up for lost ones in a long bucket, and so may those that a new filter lets in.
  const doubted = new Set(ms > DAY || progress.isRefiltered ? own : within(level, own, standing));
  // With no count, any late row looks like a loss, and a tick must not read whole days for each.
  const isLate = ({ counts, extra }: BucketComparison): boolean =>
    kind === "tick" && ms < DAY && !counts && extra === 0;
  const isCopy = tables.job.shape.type === "sync";
  const losing = own
    .map((each) => ({ ...each, different: isCopy ? 0 : each.different, isDoubted: doubted.has(each) }))
    .filter((each) => changesStoredRows(each) && (each.isDoubted || (losesRows(each) && !isLate(each))));
  const days = wholeDays(level, spansOf(level, losing));
  const around = ms > DAY ? [] : withDaysAround(level, days);
  // A tick may be the first to meet the end of a purge, so it looks beside a sure loss too.
  const shrunk = losing.filter(({ counts, extra }) => (counts?.stored ? counts.expected < counts.stored : extra > 0));
  const suspect = [...wholeDays(level, standing), ...withDaysAround(level, wholeDays(level, spansOf(level, shrunk)))];
  const beside = kind === "tick" ? intersect(around, suspect) : around;
  const verdict = await judgeDays(context, coverage, union([...days, ...beside]));
  const unexplained = subtract(spansOf(level, losing), [...verdict.purged, ...verdict.intact]);
  const purged = [...verdict.purged, ...(await purgedOldest(context, coverage, level, unexplained))];
  const lost = purged.flatMap((span) => hull(spansOf(level, within(level, losing, [span]))) ?? []);
  const starts = new Set(losing.map(({ bucket }) => bucket));
  const others = own.filter(({ bucket }) => !starts.has(bucket));
  return { lost: subtract(intersect(lost, spans), spansOf(level, others)), verdict };
}

async function holdHalved(
  guard: Guard,
  level: Level,
  spans: readonly Span[],
  changing: readonly BucketComparison[],
  standsIn: boolean = false,
  { purged, intact }: DayVerdict = { purged: [], intact: [] },
): Promise<Span[]> {
  const { context, coverage, verdicts } = guard;
  const evidence = await asEvidence(context, level, changing);
  // A late row does not end a hold, even if it makes up the count of its bucket.
  const standing = new Set(within(level, evidence, marked(context.progress, level, "held")));
  const losing = evidence.filter((each) => losesRows(each) || (standing.has(each) && changesStoredRows(each)));
  const { judged = [], held = [] } = verdicts[level.name] ?? {};
  const days = union(spansOf(level, losing).map((span) => daysOf(level).widen(span)));
  const unjudged = subtract(days, judged);
  const across = holdsAcrossEdge(context, level, standsIn);
  const isBesideHold = within(level, losing, withDaysAround(level, across)).length > 0;
  if (unjudged.length === 0 || !(isBesideHold || (await isSuspect(context, level, spans, losing))))
    return intersect(held, spans);

  const buckets: BucketComparison[] = [];
  const around = subtract(coverage.writable(level, withDaysAround(level, unjudged)), [
    ...(level.input ? [] : coverage.forced),
    ...intact,
    ...coverage.removed(level),
  ]);
  // Only the finest level is guarded everywhere. Beside this write, another may just be waiting for its own.
  const own = standsIn ? standInSpans(context.tables, context.progress, level) : doubts(context, level);
  const read = level === context.tables.levels[0] ? around : intersect(around, [...days, ...own]);
  await eachComparison(guard, level, read, true, async (_, found) => {
    for (const bucket of await asEvidence(context, level, found)) buckets.push(bucket);
  });
  // A hold does not end just because the purged day beside it has expired.
  const beside = withDaysAround(level, marked(context.progress, level, "held"));
  const expired = intersect(coverage.expired(level), beside);
  // With no count, carried rows look lost even after a reload. Only the expired time can show that the purge is undone.
  const isUndone = !losing.some(({ counts }) => counts?.stored) && (await isReloaded(guard, level, expired));
  const halved = halvedSpans(
    level,
    buckets,
    [...purged, ...(isUndone ? [] : expired), ...across],
    context.now,
    standsIn,
  );
  const isForever = !hasHorizon(context.tables.job);
  const limit = isForever ? level.calendar.ceil(context.progress.audit?.before ?? context.now) : Infinity;
  const found = hold(guard, level, clip(intersect(halved, read), { to: limit }));
  verdicts[level.name] = { judged: union([...judged, ...days]), held: union([...held, ...found]) };
  return intersect([...held, ...found], spans);
}

/** Whether a level has rows in these spans, and the source has them all. */
async function isReloaded(guard: Guard, level: Level, spans: readonly Span[]): Promise<boolean> {
  const stored: BucketComparison[] = [];
  await eachComparison(guard, level, spans, true, async (_, found) => {
    for (const bucket of found) if (storedRows(bucket) > 0) stored.push(bucket);
  });
  return stored.length > 0 && stored.every(keepsRows);
}

function doubts({ progress }: JobContext, level: Level): Span[] {
  return [...marked(progress, level, "held"), ...marked(progress, level, "refilled")];
}

/** Whether these losses may be part of a purge. Only then is it worth reading their whole days. */
async function isSuspect(
  context: JobContext,
  level: Level,
  spans: readonly Span[],
  losing: readonly BucketComparison[],
): Promise<boolean> {
  const { reader, progress } = context;
  if (losing.some((bucket) => isHalved([bucket]))) return true;
  if (within(level, losing, withDaysAround(level, marked(progress, level, "held"))).length > 0) return true;
  if (level.input || isTimeless(level.calendar.grain)) return false;
  // A purge may have left rows in one of these spans, and have emptied the bucket beside it.
  const shrunk = spans.filter((span) => within(level, losing, [span]).length > 0);
  if (shrunk.length > MAX_PROBED_SPANS) return true;
  const beside = await reader.bounds(
    shrunk.flatMap((span): Probe[] => {
      const around = hull(withDaysAround(level, [span])) as Span;
      return [
        [level, "last", { from: around.from, to: span.from }],
        [level, "first", { from: span.to, to: around.to }],
      ];
    }),
  );
  const stored = spansOf(
    level,
    beside.flatMap((bucket) => (bucket === undefined ? [] : [{ bucket }])),
  );
  return (await reader.bounds(stored.map((span) => ["source", "first", span]))).includes(undefined);
}

/** Leaves out of a comparison what comes from the job's own past, and so says nothing about the source. */
async function asEvidence(
  { tables, reader, progress }: JobContext,
  level: Level,
  buckets: readonly BucketComparison[],
): Promise<BucketComparison[]> {
  const { shape } = tables.job;
  const counts = (shape.type === "measures" ? shape.measures : []).filter(({ type }) => type === "count");
  const blank = Object.entries(progress.levels[level.name]?.blank ?? {});
  const redefined = blank.flatMap(([measure, holes]) => (counts.some(({ name }) => name === measure) ? holes : []));
  const adopted = marked(progress, level, "adopted");
  const miscounted = new Set(within(level, buckets, [...redefined, ...adopted]));
  // `apply --adopt` has saved the rows that differ, and recent ones are more likely wrong than purged.
  const recent = clip(adopted, { from: (progress.retakenAt ?? progress.createdAt) - longestLookback(tables.job) });
  const agreed = new Set(within(level, buckets, recent));
  // A new filter does not explain the loss of rows that were missed before it.
  const held = new Set(within(level, buckets, marked(progress, level, "held")));
  const evidence: BucketComparison[] = [];
  let nextRow = -Infinity;
  for (const each of buckets) {
    // A copied row that has new values is still in the source.
    const own = shape.type === "sync" ? { ...each, different: 0 } : each;
    const { counts: _, ...plain } = own;
    const { bucket, compared, extra } = each;
    const unchanged = { ...plain, extra: 0, different: 0 };
    if (agreed.has(each) || held.has(each) || !progress.isRefiltered) {
      evidence.push(agreed.has(each) ? unchanged : miscounted.has(each) ? plain : own);
      continue;
    }
    // A new filter or query may take away any rows. Only a bucket in which the source has none has been purged.
    if (extra === compared && nextRow < bucket) {
      const to = level.calendar.next((buckets.at(-1) ?? each).bucket);
      nextRow = (await probe(reader, "source", "first", { from: bucket, to })) ?? Infinity;
    }
    const isPurged = extra === compared && nextRow >= level.calendar.next(bucket);
    evidence.push(isPurged ? plain : unchanged);
  }
  return evidence;
}

/** Compares spans a chunk at a time, newest first. */
export async function eachComparison(
  guard: Guard,
  level: Level,
  spans: readonly Span[],
  listsAll: boolean,
  take: (spans: Span[], buckets: BucketComparison[]) => Promise<unknown>,
): Promise<void> {
  const { context } = guard;
  const pace = guard.paceOf(level);
  for (let left = union(spans); left.length > 0; ) {
    const chunk = await nextChunk(context, level, left, pace);
    left = subtract(left, [...chunk.spans, ...chunk.skipped]);
    if (chunk.spans.length === 0) continue;
    const startedAt = performance.now();
    const slice = { level, spans: upToNow(context, level, chunk.spans), listsAll };
    if (slice.spans.length === 0) continue;
    const { buckets } = await context.reader
      .compare({ ...slice, ...blanksOf(context.progress, level) })
      .catch((error: unknown) => {
        throw hasCode(error, "TOO_BIG") && pace.split(totalLength(chunk.spans)) ? new ChunkSplit() : error;
      });
    pace.took(totalLength(chunk.spans), performance.now() - startedAt);
    await take(chunk.spans, buckets);
  }
}
