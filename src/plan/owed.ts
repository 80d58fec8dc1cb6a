import { ALL_TIME, clip, coarsen, intersect, type Span, subtract, union } from "../time/span.js";
import { lacksIn, nulledIn } from "./lacks.js";
import { type BoundJob, type Level } from "./level.js";
import { KINDS, type Kind, type LevelProgress, type Progress } from "./progress.js";
import { noteReadKeys } from "./unkeyed.js";

/** Beyond this, the nearest spans are joined, so that progress stays small. */
const MAX_OWED_SPANS = 500;
/** A tick may owe more: joining scattered changes would make it read all the rows between them. */
export const MAX_TICK_SPANS = 5000;

export function levelProgress(progress: Progress, level: Level): LevelProgress {
  progress.levels[level.name] ??= { signature: level.signature, owed: {} };
  return progress.levels[level.name] as LevelProgress;
}

export function widenAll(level: Level, spans: readonly Span[]): Span[] {
  return union(union(spans).map((span) => level.calendar.widen(span)));
}

/** The whole buckets that these spans touch, from `since` to the current one. Future rows wait for their time. */
export function bucketsOf(bound: BoundJob, level: Level, spans: readonly Span[], now: number): Span[] {
  const [{ shape }, { calendar }] = [bound.job, bound.levels[0]];
  const end = shape.type === "sync" && shape.closedOnly ? calendar.floor(now) : calendar.next(now);
  const to = bound.cursor ? ALL_TIME.to : end;
  return widenAll(level, clip(spans, { from: bound.since ?? ALL_TIME.from, to }));
}

export function owe(progress: Progress, level: Level, kind: Kind, spans: readonly Span[]): void {
  const { owed } = levelProgress(progress, level);
  const all = coarsen([...(owed[kind] ?? []), ...spans], kind === "tick" ? MAX_TICK_SPANS : MAX_OWED_SPANS);
  if (all.length > 0) owed[kind] = all;
}

export function dropOwed(progress: Progress, level: Level, kind: Kind, spans: readonly Span[]): void {
  const { owed } = levelProgress(progress, level);
  const left = subtract(owed[kind] ?? [], spans);
  if (left.length > 0) owed[kind] = left;
  else delete owed[kind];
}

/** The lists of spans in a level's progress. */
export type Mark = "held" | "unread" | "gaps" | "unfilled" | "adopted" | "refilled" | "lost" | "removed" | "vouched";

export function marked(progress: Progress, level: Level, name: Mark): Span[] {
  return progress.levels[level.name]?.[name] ?? [];
}

export function mark(progress: Progress, level: Level, name: Mark, spans: readonly Span[]): void {
  const all = coarsen([...marked(progress, level, name), ...spans], MAX_OWED_SPANS);
  if (all.length > 0) levelProgress(progress, level)[name] = all;
}

export function unmark(progress: Progress, level: Level, name: Mark, spans: readonly Span[]): void {
  const [state, left] = [levelProgress(progress, level), subtract(marked(progress, level, name), spans)];
  if (left.length > 0) state[name] = left;
  else delete state[name];
}

/** What any level has so marked. */
export function markedAnywhere(progress: Progress, name: Mark): Span[] {
  return union(Object.values(progress.levels).flatMap((state) => state[name] ?? []));
}

/** What one level owes to any kind of pass, held spans included. */
export function owedAt(progress: Progress, level: Level): Span[] {
  return union([...Object.values(progress.levels[level.name]?.owed ?? {}).flat(), ...marked(progress, level, "held")]);
}

/** Records a replace: no kind owes these spans any more, and they lose every mark but `gaps`. */
export function pay(progress: Progress, level: Level, spans: readonly Span[]): void {
  for (const kind of KINDS) dropOwed(progress, level, kind, spans);
  const state = levelProgress(progress, level);
  // While a newer span lacks a measure, the levels above get NULL for it here, so backfill must come by again.
  const filled = intersect(Object.values(state.blank ?? {}).flat(), spans);
  const owedTo = (level.bypassed ? owedBy(progress, "backfill") : state.owed.backfill)?.at(-1)?.to ?? -Infinity;
  if (!level.input) owe(progress, level, "backfill", clip(filled, { to: owedTo }));
  for (const name of ["held", "unread", "unfilled", "adopted", "refilled", "lost", "vouched"] as const)
    unmark(progress, level, name, spans);
  if (!level.input) noteReadKeys(progress, spans);
  const cutoffs = new Map(Object.entries(blankBefore(progress, level)));
  const whole = (measure: string): readonly Span[] => {
    const cutoff = cutoffs.get(measure);
    return cutoff === undefined ? spans : clip(spans, { from: level.calendar.ceil(cutoff) });
  };
  const blank = Object.entries(state.blank ?? {})
    .map(([measure, holes]) => [measure, subtract(holes, whole(measure))] as const)
    .filter(([, holes]) => holes.length > 0);
  if (blank.length > 0) state.blank = Object.fromEntries(blank);
  else delete state.blank;
  for (const [measure, holes] of Object.entries(nulledIn(progress, level)))
    addBlank(state, measure, intersect(holes, spans));
}

/** What any level owes, for one kind or for all. It leaves out what is only held. */
export function owedBy(progress: Progress, kind?: Kind): Span[] {
  const kinds = kind ? [kind] : KINDS;
  return union(Object.values(progress.levels).flatMap(({ owed }) => kinds.flatMap((each) => owed[each] ?? [])));
}

/** Where a level's own rows lack a measure. */
export function blankOf({ blank = {} }: LevelProgress, measure: string): Span[] {
  return new Map(Object.entries(blank)).get(measure) ?? [];
}

/** Records that a level's rows in these spans lack a measure. */
export function addBlank(state: LevelProgress, measure: string, holes: readonly Span[]): void {
  const known = blankOf(state, measure);
  if (holes.length > 0) state.blank = { ...state.blank, [measure]: union([...known, ...holes]) };
}

/** By measure: the time before which a level's own rows may lack it. */
export function blankIn(progress: Progress, level: Level): Record<string, number> {
  const cutoffs = new Map(Object.entries(blankBefore(progress, level)));
  for (const [measure, holes] of Object.entries(progress.levels[level.name]?.blank ?? {})) {
    cutoffs.set(measure, Math.max(cutoffs.get(measure) ?? -Infinity, ...holes.map(({ to }) => to)));
  }
  for (const { measures, to } of lacksIn(progress))
    for (const measure of measures) cutoffs.set(measure, Math.max(cutoffs.get(measure) ?? -Infinity, to));
  return Object.fromEntries(cutoffs);
}

/** By measure: buckets of this level that start earlier would hold only part of it, so they hold NULL. */
export function blankBefore(progress: Progress, level: Level): Record<string, number> {
  return level.input ? blankIn(progress, level.input) : {};
}

/** Where a level's measures are written as NULL, as a `Slice` has it. */
export function blanksOf(
  progress: Progress,
  level: Level,
): { blankBefore: Record<string, number>; blankAt?: Record<string, Span[]> } {
  const isMixed = !level.input && lacksIn(progress).length > 0;
  return { blankBefore: blankBefore(progress, level), ...(isMixed && { blankAt: nulledIn(progress, level) }) };
}

/** Forgets the first bucket if a write may have changed it, and records from when dropped measures are stale. */
export function noteWrite(progress: Progress, level: Level, written: readonly Span[]): void {
  const from = written[0]?.from ?? Infinity;
  const state = levelProgress(progress, level);
  if (!level.input && from < (progress.countedFrom ?? -Infinity)) delete progress.countedFrom;
  if (from <= (state.first ?? -Infinity)) delete state.first;
  for (const former of level.input || written.length === 0 ? [] : Object.values(progress.formerMeasures ?? {})) {
    if (former.hash) former.staleFrom = Math.min(former.staleFrom ?? from, from);
  }
}
