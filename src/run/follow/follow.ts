// Owes what a job's upstreams have rewritten. The debt is saved together with how far they have been followed.
import { isDeepStrictEqual } from "node:util";
import { formatTableName } from "../../define/job.js";
import { badJob } from "../../errors.js";
import type { FollowedLink, Following } from "../../plan/dependency-state.js";
import { moveEditions } from "../../plan/editions.js";
import { lacksIn } from "../../plan/lacks.js";
import { oweChanges } from "../../plan/open.js";
import { bucketsOf, mark, markedAnywhere, owe } from "../../plan/owed.js";
import { isSweep, type Kind, type Progress } from "../../plan/progress.js";
import {
  countedThrough,
  identityOf,
  isAligned,
  isFilling,
  keptFor,
  type Look,
  type Looks,
  type News,
  newsOf,
  removedBefore,
  waitsFor,
} from "../../plan/upstream.js";
import { isTimeless } from "../../time/grain.js";
import { ALL_TIME, clip, intersect, type Span } from "../../time/span.js";
import { coverageOf, firstIn, type JobContext } from "../rollup/context.js";
import { markUnfilled } from "../rollup/history.js";
import { abandonedLacks, followColumns, type FollowedColumns, oweLacks } from "./lacks.js";

/** What following the upstreams would change. */
export interface Update extends News {
  readonly following: Following;
  readonly moves: FollowedColumns["moves"];
  /** Some upstream had not counted this time when the job last read it. */
  readonly uncounted: readonly Span[];
  /** It must not wait for the job's schedule. */
  readonly isUrgent: boolean;
}

const NO_NEWS: News = { routine: [], revised: [], vouched: [] };

function followed({ following }: Progress, { link, upstream }: Look): FollowedLink | undefined {
  return following?.links.find(
    ({ table, createdAt }) =>
      createdAt === upstream.createdAt && formatTableName(table) === formatTableName(link.table),
  );
}

function countOf({ upstream }: Look): number {
  return upstream.rewrites?.count ?? 0;
}

/** Whether the job is new, or has been waiting for an upstream's history ever since it was. */
function isInFirstFill(progress: Progress): boolean {
  if (progress.following) return progress.following.isFirstFill === true;
  return progress.pending?.includes("backfill") === true && markedAnywhere(progress, "adopted").length === 0;
}

/** Rows that `keep` removes must only ever end whole buckets, which can then be left as they are. */
function checkKeep({ tables: { levels }, now }: JobContext, look: Look): void {
  const own = levels[0].signature.parts;
  if (removedBefore(look, own, now) === undefined) return;
  const fact = `the job "${look.link.job}" removes old rows from ${look.link.level}`;
  if (!isAligned(look, own)) {
    throw badJob(
      `${fact}, and this job does not bucket them by that table's time, so it would lose them too`,
      'Read a level that has no "keep", or give this job a grain, with that time as source.timeColumn.',
    );
  }
  const long = levels.find(({ input, calendar }) => !input && calendar.grain.ms > keptFor(look));
  if (!long) return;
  throw badJob(
    `${fact} before a ${long.calendar.grain.name} bucket of ${long.name} is whole`,
    'Read a level that keeps more. Or use a finer grain, and put this one in "levels", with measures that merge.',
  );
}

export function refuseCycle(progress: Progress, { link, upstream }: Look): void {
  if (!upstream.following?.lineage?.includes(identityOf(progress))) return;
  throw badJob(
    `it depends on itself: it reads a table of "${link.job}", which follows this job`,
    "Give one of these jobs a source that none of them writes.",
  );
}

function followLink(context: JobContext, look: Look, known: Progress): News & { link: FollowedLink } {
  const { tables, progress } = context;
  const own = tables.levels[0].signature.parts;
  const last = followed(progress, look);
  const { job, table, level, window, isElsewhere, viewed } = look.link;
  const link = {
    ...{ job, table, level, window, ...(isElsewhere && { isElsewhere }), ...(viewed && { viewed }) },
    createdAt: look.upstream.createdAt,
    seen: countOf(look),
    through: countedThrough(look, own, last?.through),
  };
  // Even a new job owes all at its first look, since the upstream may have written since the job was set up.
  // An upstream whose count has gone back was restored from a backup.
  if (!last || link.seen < (followed(known, look)?.seen ?? 0)) return { ...NO_NEWS, revised: [ALL_TIME], link };
  // What is written during a rebuild is not in the table yet. A job that is not aligned reads all, so it does so once.
  if (look.upstream.rebuilding || (!isAligned(look, own) && isFilling(look)))
    return { ...NO_NEWS, link: { ...link, seen: last.seen } };
  return { ...newsOf(look, own, last.seen), link };
}

/** Undefined if another runner of the job has followed a later look. */
export function updateFrom(context: JobContext, { looks, known }: Looks): Update | undefined {
  const { tables, progress } = context;
  const before = progress.following;
  const isOvertaken = (look: Look): boolean =>
    countOf(look) >= (followed(known, look)?.seen ?? 0) && countOf(look) < (followed(progress, look)?.seen ?? 0);
  if (
    looks.some(isOvertaken) ||
    (before?.links.length ?? 0) > Math.max(looks.length, known.following?.links.length ?? 0)
  )
    return undefined;
  for (const look of looks) {
    refuseCycle(progress, look);
    checkKeep(context, look);
  }
  const own = tables.levels[0].signature.parts;
  const each = looks.map((look) => ({
    look,
    ...followLink(context, look, known),
    ...followColumns(context, look, followed(progress, look)),
  }));
  const lacks = [...each.flatMap((news) => news.lacks), ...abandonedLacks(context, looks)];
  const waits = each.flatMap(({ look, link }) => waitsFor(look, own, link.through, context.now));
  const lineage = looks.flatMap(({ upstream }) => [identityOf(upstream), ...(upstream.following?.lineage ?? [])]);
  // Rows that an upstream has removed do not come back when that job is dropped.
  const kept = looks.length === 0 && before?.source === progress.source ? before?.horizon : undefined;
  const horizon = Math.max(
    kept ?? -Infinity,
    ...looks.map((look) => removedBefore(look, own, context.now) ?? -Infinity),
  );
  const following: Following = {
    source: progress.source,
    links: each.map(({ link, columns }) => ({ ...link, columns })),
    ...(waits.length > 0 && { waits }),
    ...(lacks.length > 0 && { lacks }),
    ...(horizon > -Infinity && { horizon }),
    ...(lineage.length > 0 && { lineage: [...new Set(lineage)] }),
    ...(isInFirstFill(progress) && looks.some(isFilling) && { isFirstFill: true }),
  };
  const all = (name: keyof News): Span[] => each.flatMap((news) => news[name]);
  const lasts = looks.map((look) => followed(progress, look));
  // Nothing tells what an upstream that has gone wrote last.
  const isAbandoned = before?.source === progress.source && before?.links.some((link) => !lasts.includes(link));
  const revised = [...all("revised"), ...(isAbandoned ? [ALL_TIME] : [])];
  const open = { from: progress.closedThrough ?? ALL_TIME.from };
  const uncounted = looks.flatMap((look, index) => {
    const from = lasts[index]?.through ?? ALL_TIME.from;
    return from > ALL_TIME.from && isAligned(look, own) ? clip([{ from, to: context.now }], open) : [];
  });
  const isUrgent = revised.length > 0 || !isDeepStrictEqual([waits, lacks], [before?.waits ?? [], lacksIn(progress)]);
  const moves = each.flatMap((news) => news.moves);
  return { following, moves, uncounted, routine: all("routine"), revised, vouched: all("vouched"), isUrgent };
}

/** A revision may reach far beyond the rows, and a `query` job would work through all that time. */
async function withinHistory(context: JobContext, spans: readonly Span[]): Promise<Span[]> {
  const { tables, progress } = context;
  const [base] = tables.levels;
  if (spans.length === 0 || isTimeless(base.calendar.grain)) return [...spans];
  const firsts = [await firstIn(context, "source"), await firstIn(context, base)];
  const from = Math.min(...firsts.map((first) => first ?? Infinity));
  const isAll = spans.some((span) => span.from <= ALL_TIME.from);
  return clip(spans, { from: Math.max(from, (isAll ? progress.trustedBefore : undefined) ?? from) });
}

/**
 * Routine writes are owed to `kind`, if that is a sweep, or else to the tick.
 * Revisions may be long, so they go to the backfill.
 */
export async function follow(context: JobContext, update: Update, kind: Kind): Promise<void> {
  const { tables, progress, now } = context;
  const [base] = tables.levels;
  const isFirstFill = isInFirstFill(progress);
  const formerLacks = lacksIn(progress);
  progress.following = update.following;
  for (const { names, by } of update.moves) moveEditions(progress, names, by);
  const readers = tables.levels.filter(({ input }) => !input);
  const revised = await withinHistory(context, update.revised);
  for (const level of readers) {
    const buckets = bucketsOf(tables, level, revised, now);
    owe(progress, level, "backfill", buckets);
    // A new job reads all that its source has, expired or not, however late that is filled.
    if (isFirstFill) markUnfilled(context, level, buckets);
    // The job's ticks found nothing there. Once it has expired, the upstream's rows come too late, so it is a gap.
    const uncounted = bucketsOf(tables, level, update.uncounted, now);
    mark(progress, level, "unread", intersect(uncounted, coverageOf(context).protected(level)));
  }
  await oweLacks(context, formerLacks, (spans) => withinHistory(context, spans));
  if (isSweep(kind)) {
    for (const level of readers) owe(progress, level, kind, bucketsOf(tables, level, update.routine, now));
  } else oweChanges(tables, progress, now, update.routine);
  if (update.vouched.length === 0 || isTimeless(base.calendar.grain)) return;
  const owed = bucketsOf(tables, base, [...revised, ...update.routine], now);
  mark(progress, base, "vouched", intersect(update.vouched, coverageOf(context).writable(base, owed)));
}
