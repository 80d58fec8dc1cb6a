// Decides, before anything is changed, what history each new table must take from its origin.
import { probe } from "../../../engines/probe.js";
import { badJob, describeError, type TidemarkError } from "../../../errors.js";
import { obstacleTo } from "../../../plan/carry.js";
import { bypassedSpans } from "../../../plan/keep.js";
import type { Level, Origin } from "../../../plan/level.js";
import { blankIn, widenAll } from "../../../plan/owed.js";
import type { LevelProgress, Progress } from "../../../plan/progress.js";
import { isTimeless } from "../../../time/grain.js";
import { formatTime } from "../../../time/moment.js";
import { ALL_TIME, clip, hull, intersect, type Span, subtract, union } from "../../../time/span.js";
import type { JobContext } from "../context.js";
import { before, extentOf, keepsHistory, lostDays, lostFromStart, readsFrom } from "./source-loss.js";

/** What one level needs from its origin. */
export interface Need {
  readonly level: Level;
  readonly origin: Origin;
  /** The time that its input cannot give, and that which is older than all rows. */
  readonly spans: readonly Span[];
  /** Where the origin has rows in `spans`. Unset if it has none there. */
  readonly extent: Span | undefined;
  /** The end of the origin's last bucket. */
  readonly end: number;
  readonly obstacle: string | undefined;
  /** The origin's own progress, if it is a former table. */
  readonly state: LevelProgress | undefined;
}

export interface Survey {
  readonly needs: readonly Need[];
  /** By level: the time in which it will lack rows that a level above has counted. */
  readonly holes: ReadonlyMap<Level, readonly Span[]>;
}

/** A table that has history today, under the level that it stands for. */
interface Witness {
  readonly level: Level;
  readonly table: Level;
  readonly extent: Span;
  readonly state: LevelProgress | undefined;
}

async function witnessesOf(context: JobContext, fresh: readonly Level[]): Promise<Witness[]> {
  const witnesses: Witness[] = [];
  for (const level of context.tables.levels) {
    const isFresh = fresh.includes(level);
    const table = !isFresh ? level : level.origin?.former && level.origin;
    const extent = table && (await extentOf(context, table));
    if (table && extent) witnesses.push({ level, table, extent, state: context.progress.levels[table.name] });
  }
  return witnesses;
}

/** The time in which a table lacks rows that were counted: it has been pruned, or has less history than a coarser one. */
function prunedFrom({ table, extent, state }: Witness, witnesses: readonly Witness[]): Span[] {
  if (isTimeless(table.calendar.grain)) return [];
  const isShort = witnesses.some((other) => other.table.calendar.next(other.extent.from) <= extent.from);
  const isPruned = (isShort && !state?.removed) || (state?.first ?? Infinity) < extent.from;
  return union([...(state?.lost ?? []), ...(state?.removed ?? []), ...(isPruned ? [before(extent.from)] : [])]);
}

/** The time that a level may not read from the source. A first backfill reads even what has expired. */
export function beyondReach(context: JobContext, state: LevelProgress | undefined): Span[] {
  return subtract([before(readsFrom(context))], state?.unfilled ?? []);
}

/** The time that has been counted, and that the source cannot give again. */
async function goneFromSource(context: JobContext, witnesses: readonly Witness[]): Promise<Span[]> {
  const timed = witnesses.filter(({ table }) => !isTimeless(table.calendar.grain));
  const [finest] = timed;
  if (!finest) return [];
  const { table, extent } = finest;
  const gone = [...beyondReach(context, finest.state), ...(finest.state?.held ?? [])];
  if (keepsHistory(context)) {
    gone.push(...(await lostFromStart(context, [table, ...timed.slice(1).map((each) => each.table)])));
    gone.push(...(await lostDays(context, table, subtract([extent], widenAll(table, gone)))));
  }
  return clip(gone, { from: prunedFrom(finest, timed)[0]?.from ?? extent.from });
}

/** What the source cannot give again to a level that must read it, because `keep` has removed a finer one. */
async function goneWhereRemoved(
  context: JobContext,
  level: Level,
  witnesses: readonly Witness[],
  gone: readonly Span[],
): Promise<Span[]> {
  const { tables, progress } = context;
  // The finest table so far may be one that the job now drops.
  const removed = Object.values(progress.levels)[0]?.removed ?? [];
  const found = [...gone];
  const own = witnesses.filter((each) => each.level === level);
  for (const { table, extent } of own.length > 0 ? own : witnesses) {
    const unseen = subtract(intersect([extent], widenAll(table, removed)), widenAll(table, gone));
    if (level === tables.levels[0] || unseen.length === 0 || !keepsHistory(context)) continue;
    found.push(...(await lostFromStart(context, [table])), ...(await lostDays(context, table, unseen, true)));
  }
  return intersect(found, [...bypassedSpans(progress, level), ...(level.input ? [] : widenAll(level, removed))]);
}

/**
 * `fresh` are the levels whose tables are new or empty. The context's progress is that of the tables as they are today,
 * before any change of definition.
 */
export async function surveyHistory(context: JobContext, fresh: readonly Level[]): Promise<Survey> {
  const needs: Need[] = [];
  const holes = new Map<Level, Span[]>();
  if (!fresh.some(({ origin }) => origin)) return { needs, holes };
  const witnesses = await witnessesOf(context, fresh);
  if (witnesses.length === 0) return { needs, holes };
  const gone = await goneFromSource(context, witnesses);
  for (const level of context.tables.levels) {
    const witness = witnesses.find((each) => each.level === level);
    const held = witness?.state?.held ?? [];
    const readsSource = !level.input || bypassedSpans(context.progress, level).length > 0;
    const removed = readsSource ? await goneWhereRemoved(context, level, witnesses, gone) : [];
    const missing = widenAll(level, [...held, ...removed, ...(level.input ? (holes.get(level.input) ?? []) : gone)]);
    const need = fresh.includes(level) ? await needOf(context, level, missing, witnesses, holes) : undefined;
    if (need) needs.push(need);
    const pruned = witness && !need?.obstacle ? prunedFrom(witness, witnesses) : missing;
    const unmergeable = witness ? withoutState(context.progress, witness, need, witnesses) : [];
    const isFilled = need && !need.origin.former && !need.obstacle;
    holes.set(level, intersect(missing, isFilled ? subtract(missing, need.spans) : [...pruned, ...unmergeable]));
  }
  return { needs, holes };
}

/** Where a table has a measure's values, but not the state from which the levels above could make theirs. */
function withoutState(progress: Progress, own: Witness, need: Need | undefined, all: readonly Witness[]): Span[] {
  if (need?.origin.stateless.length) return [ALL_TIME];
  const awaited = all.filter(({ level }) => level.input === own.level).flatMap(({ state }) => state?.awaits ?? []);
  const cutoffs = Object.entries(blankIn(progress, own.table)).filter(([measure]) => awaited.includes(measure));
  return cutoffs.map(([, to]) => before(to));
}

async function needOf(
  context: JobContext,
  level: Level,
  missing: readonly Span[],
  witnesses: readonly Witness[],
  holes: ReadonlyMap<Level, readonly Span[]>,
): Promise<Need | undefined> {
  const { origin } = level;
  const witness = witnesses.find((each) => (origin?.former ? each.level === level : each.level.name === origin?.name));
  if (!origin || !witness) return undefined;
  const own = widenAll(level, [witness.extent]);
  const end = (hull(own) as Span).to;
  let spans = clip(missing, { to: end });
  if (!level.input) {
    const firstRow = (await probe(context.reader, "source", "first", ALL_TIME)) ?? Infinity;
    const empty = before(level.calendar.floor(Math.min(firstRow, witness.extent.from)));
    // Time that has expired after the origin's last bucket is empty, and not lost: the levels above must go on over it.
    const unread = widenAll(level, beyondReach(context, witness.state));
    spans = union([...spans, ...unread, empty]);
  }
  // A bucket of which the finer level has only a part is left out.
  if (!origin.former) spans = subtract(intersect(spans, own), widenAll(level, holes.get(witness.level) ?? []));
  // A table that is taken over keeps its own rows.
  const adopted = origin.former?.name === level.name ? undefined : await extentOf(context, level);
  if (adopted) spans = subtract(spans, [adopted]);
  const extent = await extentOf(context, witness.table, spans);
  const obstacle = extent && (obstacleTo(level, origin, [extent]) ?? (await repeatedKey(context, level, extent)));
  return { level, origin, spans, extent, end, obstacle, state: origin.former && witness.state };
}

async function repeatedKey({ reader }: JobContext, level: Level, extent: Span): Promise<string | undefined> {
  const slice = { level, spans: widenAll(level, [extent]), isCarried: true };
  const repeats = level.origin?.mayRepeatKeys && (await reader.repeatsKey(slice));
  return repeats ? "several of its rows have the same values in the new key" : undefined;
}

function describeSpan({ calendar }: Level, { from, to }: Span): string {
  return isTimeless(calendar.grain) ? "" : ` from ${formatTime(from)} to ${formatTime(to)}`;
}

/** Only a rebuild takes history away. A level with a new name leaves the old table as it is. */
function isLoss({ level, origin, obstacle }: Loss): boolean {
  return obstacle !== undefined && origin.former?.name === level.name;
}

type Loss = Pick<Need, "level" | "origin" | "extent" | "obstacle"> & Partial<Pick<Need, "state">>;

function describeLoss({ level, origin, extent, obstacle }: Loss): string {
  return `${level.name} would lose its history${describeSpan(origin, extent as Span)}, which cannot be computed again or carried over: ${obstacle}`;
}

/** The refusal of a change that would lose history, if this one would. */
export function refusalOf(job: string, needs: readonly Loss[]): TidemarkError | undefined {
  const losses = needs.filter(isLoss);
  if (losses.length === 0) return undefined;
  // Only the definition that counted a held bucket can tell whether its rows are back.
  const isHeld = losses.some(({ state }) => state?.held !== undefined);
  const held = isHeld
    ? "Buckets are held. If their rows are back, end the hold first with a daily sweep under the old definition. "
    : "";
  return badJob(
    losses.map(describeLoss).join("; "),
    `${held}Name a new target, which leaves this one as it is. Or run "tidemark apply ${job} --drop-history", which starts the new table without that history, and keeps the old one under another name.`,
  );
}

/** What `plan` and `apply` tell of it. */
export function historyNotes(job: string, { needs }: Survey, dropHistory: boolean): string[] {
  const refusal = dropHistory ? undefined : refusalOf(job, needs);
  const notes = needs.flatMap(({ level, origin, extent, obstacle }) => {
    if (!extent || (refusal && obstacle)) return [];
    const span = describeSpan(origin, extent);
    if (obstacle) return `${level.name} starts without the history that ${origin.name} has${span}: ${obstacle}.`;
    const from = origin.name === level.name ? "its old table" : origin.name;
    const nulls = [...origin.newKeys, ...origin.newValues];
    const verb = nulls.length === 1 ? "is" : "are";
    return `${level.name} takes its history${span} from ${from}, since it cannot be computed again.${nulls.length > 0 ? ` There, ${nulls.join(", ")} ${verb} NULL.` : ""}`;
  });
  return refusal ? [`apply will refuse this change, because ${describeError(refusal)}`, ...notes] : notes;
}
