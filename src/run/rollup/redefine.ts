import type { DefinitionChange } from "../../plan/definition.js";
import { markRemoved, removedBefore } from "../../plan/keep.js";
import { type Level, levelsAbove, readersOf } from "../../plan/level.js";
import {
  addBlank,
  blankBefore,
  blankOf,
  bucketsOf,
  levelProgress,
  mark,
  marked,
  owe,
  widenAll,
} from "../../plan/owed.js";
import type { FormerMeasure, LevelProgress, Progress } from "../../plan/progress.js";
import { isTimeless } from "../../time/grain.js";
import { clip, intersect, type Span, subtract, union } from "../../time/span.js";
import { readAnchor } from "./anchors.js";
import { coverageOf, firstIn, type JobContext } from "./context.js";
import { markLostHistory, markUnfillable, oweBypassed, oweHistory } from "./history.js";
import { startAtKeep } from "./keep.js";

type Levels = Readonly<Record<string, LevelProgress>>;

/** Updates progress for a changed definition, and owes what the change affects. */
export async function applyChange(context: JobContext, change: DefinitionChange): Promise<void> {
  const { tables, progress, now } = context;
  const previous = progress.levels;
  const isKept = ({ name }: Level): boolean => Object.hasOwn(previous, name) && !change.rekeyed.includes(name);
  const gone = Object.entries(previous).filter(([name]) => !tables.levels.some((level) => level.name === name));
  const goneStates = gone.map(([, state]) => state);
  const added = addedFrom(context, change);
  // A bucket that was written while a measure was dropped holds only part of that measure.
  const returning = Object.entries(progress.formerMeasures ?? {}).filter(([measure]) => added.has(measure));
  const staleFrom = Math.min(...returning.map(([, former]) => former.staleFrom ?? Infinity));
  progress.levels = {};
  if (!tables.job.close) reopen(progress);
  else if (progress.closedThrough !== undefined && change.changes.some(({ type }) => type !== "keep"))
    progress.redefinedBefore = progress.closedThrough;
  if (change.newSource) {
    progress.isRefiltered = true;
    delete progress.dayPeaks?.own;
  }
  for (const level of tables.levels) {
    const kept = isKept(level) ? previous[level.name] : undefined;
    if (kept) progress.levels[level.name] = { ...structuredClone(kept), signature: level.signature };
    else await startLevel(context, level, previous);
    // An upper level is recomputed along with its input, so its values before the horizon stay as they are.
    const history = !kept || (change.newRows && !level.input) ? await oweHistory(context, level) : [];
    if (kept && change.newRows) await oweBypassed(context, level);
    // What a dropped level still owed would have been passed up to this one.
    const debts = goneStates.flatMap(({ owed }) => Object.values(owed).flat());
    if (kept) owe(progress, level, "backfill", bucketsOf(tables, level, debts, now));
    else inherit(context, level, goneStates, history);
    if (!previous[level.name] && levelProgress(progress, level).anchor === undefined) markUnfillable(context, level);
    if (kept && level.input)
      owe(progress, level, "backfill", bucketsOf(tables, level, [{ from: staleFrom, to: now + 1 }], now));
    if (kept && !levelsAbove(tables, level).every(isKept)) await owePruned(context, level);
    if (kept && readersOf(tables, level).some(({ name }) => !Object.hasOwn(previous, name)))
      await markPruned(context, level);
    const awaited = [...(kept?.awaits ?? []), ...change.newlyMerged].filter((name) => name in level.signature.measures);
    if (kept && level.input && awaited.length > 0) levelProgress(progress, level).awaits = [...new Set(awaited)];
    else delete levelProgress(progress, level).awaits;
    if (added.size > 0) await markAdded(context, level, added, kept ? history : []);
  }
  // The table of a level that returns is stale, so its first bucket proves nothing.
  const returned = tables.levels.filter(({ name }) => progress.formerLevels?.includes(name));
  await markLostHistory(context, new Map(returned.map((level) => [level, undefined])));
  rememberFormer(context, change, previous);
}

function reopen(progress: Progress): void {
  for (const name of ["closedThrough", "unclosed", "afterClose", "redefinedBefore"] as const) delete progress[name];
}

/** What `keep` has removed from a level stays removed in its new table. */
async function startLevel(context: JobContext, level: Level, previous: Levels): Promise<void> {
  const { progress } = context;
  await readAnchor(context, level);
  const edgeOf = (state: LevelProgress | undefined): number => state?.removed?.at(-1)?.to ?? -Infinity;
  if (!previous[level.name]) {
    // A new level must hold what the levels above may need from it, so it starts no later than its input.
    const limit = level.input ? removedBefore(progress, level.input) : edgeOf(Object.values(previous)[0]);
    return startAtKeep(context, level, limit);
  }
  const edge = edgeOf(previous[level.name]);
  if (edge > -Infinity && !isTimeless(level.calendar.grain)) markRemoved(progress, level, level.calendar.floor(edge));
}

/** A new table needs all the history there is, so the levels below it owe what was pruned from them. */
async function owePruned(context: JobContext, level: Level): Promise<void> {
  const { tables, progress, now } = context;
  const [from, to] = [await firstIn(context, level.input ?? "source"), await firstIn(context, level)];
  if (from !== undefined && to !== undefined && from < to)
    owe(progress, level, "backfill", bucketsOf(tables, level, [{ from, to }], now));
}

/** A level may have been pruned before its `first` was recorded. A new level must not take what is left of its oldest bucket for all of it. */
async function markPruned(context: JobContext, level: Level): Promise<void> {
  const { countedFrom } = context.progress;
  const first = await firstIn(context, level);
  if (countedFrom === undefined || first === undefined || level.calendar.next(countedFrom) > first) return;
  const pruned = widenAll(level, [{ from: countedFrom, to: first }]);
  const missing = subtract(pruned, marked(context.progress, level, "removed"));
  mark(context.progress, level, "lost", intersect(missing, coverageOf(context).expired(level)));
}

/** By added measure: the time from which stored rows lack it. One that returns lacks only what it missed. */
function addedFrom({ tables, progress }: JobContext, change: DefinitionChange): Map<string, number> {
  const formers = new Map(Object.entries(progress.formerMeasures ?? {}));
  return new Map(
    change.addedMeasures.map((measure) => {
      const former = formers.get(measure);
      const isTakenBack =
        former !== undefined && !former.isMissed && former.hash === tables.levels[0].signature.measures[measure];
      return [measure, isTakenBack ? (former.staleFrom ?? Infinity) : -Infinity];
    }),
  );
}

/** A level that is new to the job lacks what its input lacks. If it holds rows, it may be a dropped one renamed. */
function inherit(context: JobContext, level: Level, gone: readonly LevelProgress[], history: Span[]): void {
  const state = levelProgress(context.progress, level);
  if (isTimeless(level.calendar.grain)) return;
  for (const [measure, to] of Object.entries(blankBefore(context.progress, level)))
    addBlank(state, measure, widenAll(level, clip(history, { to })));
  // A level above may now read this one, and must not take a bucket that was never built for an empty one.
  const lost = level.input && levelProgress(context.progress, level.input).lost;
  if (lost) state.lost = widenAll(level, lost);
  const twin = gone.find(({ signature }) => signature.key === level.signature.key);
  if (!twin || state.anchor === undefined) return;
  for (const [measure, holes] of Object.entries(twin.blank ?? {})) addBlank(state, measure, holes);
  if (twin.lost) state.lost = twin.lost;
}

/** Each level records where its own rows lack a measure, since the level below may be dropped later. */
async function markAdded(
  context: JobContext,
  level: Level,
  added: ReadonlyMap<string, number>,
  history: readonly Span[],
): Promise<void> {
  if (level.input && isTimeless(level.calendar.grain)) return;
  const state = levelProgress(context.progress, level);
  const first = await firstIn(context, level);
  const stored = widenAll(level, [...history, ...(first === undefined ? [] : [{ from: first, to: context.now + 1 }])]);
  for (const [measure, from] of added) addBlank(state, measure, widenAll(level, clip(stored, { from })));
}

function rememberFormer({ tables, progress }: JobContext, change: DefinitionChange, previous: Levels): void {
  const { measures } = tables.levels[0].signature;
  const states = Object.values(previous);
  const formers = new Map<string, FormerMeasure>(Object.entries(progress.formerMeasures ?? {}));
  for (const name of change.addedMeasures) if (formers.has(name)) formers.set(name, {});
  for (const [name, hash] of Object.entries(states[0]?.signature.measures ?? {})) {
    if (change.addedMeasures.includes(name)) formers.set(name, {});
    if (Object.hasOwn(measures, name)) continue;
    const holes = union(states.flatMap((state) => blankOf(state, name)));
    formers.set(name, { hash, ...(holes[0] && { staleFrom: holes[0].from }) });
  }
  for (const name of states[0]?.signature.parts?.outputs ?? [])
    if (!tables.levels[0].signature.parts?.outputs?.includes(name)) formers.set(name, {});
  if (change.rekeyed.length > 0 || tables.levels.some(({ name }) => !Object.hasOwn(previous, name)))
    for (const [name, former] of formers) if (former.hash) formers.set(name, { ...former, isMissed: true });
  if (formers.size > 0) progress.formerMeasures = Object.fromEntries(formers);
  const levels = [...(progress.formerLevels ?? []), ...Object.keys(previous)].filter(
    (name) => !tables.levels.some((level) => level.name === name),
  );
  if (levels.length > 0) progress.formerLevels = levels;
  else delete progress.formerLevels;
}
