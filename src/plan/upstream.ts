// What the progress of a job means for another job, whose source is one of its tables.
import { Calendar } from "../time/calendar.js";
import { HOUR } from "../time/duration.js";
import { ALL_TIME, clip, coarsen, type Span, subtract, union } from "../time/span.js";
import { Zone } from "../time/zone.js";
import type { Link, RewriteKind, Wait } from "./dependency-state.js";
import { editionOf } from "./editions.js";
import { ALL_COLUMNS, lacksIn, namesOf, spanOf } from "./lacks.js";
import { staleAfter } from "./open.js";
import { type Kind, type LevelProgress, type Progress, SCHEDULED_KINDS, type TableParts } from "./progress.js";
import { isResetSince, rewrittenSince } from "./rewrites.js";
import { unkeyedIn } from "./unkeyed.js";

/** No two zones are further apart. */
const MAX_ZONE_DISTANCE = 26 * HOUR;
const MAX_WAITED_SPANS = 50;

/** An upstream's progress, read before the turn that acts on it. */
export interface Look {
  readonly link: Link;
  readonly upstream: Progress;
}

/** The upstreams' progress, and the job's own as it was known before that was read. */
export interface Looks {
  readonly looks: readonly Look[];
  readonly known: Progress;
}

/** A job's key is its name, perhaps with a schema. */
export function nameOfKey(key: string): string {
  return key.replace(/@.*$/s, "");
}

export function identityOf({ createdAt, tables = {} }: Progress): string {
  return `${Object.values(tables).sort()[0]}@${createdAt}`;
}

function stateOf({ link, upstream }: Look): LevelProgress {
  return upstream.levels[link.level] as LevelProgress;
}

/** Whether the job buckets its source by the upstream's own time column. If not, a span there says nothing here. */
export function isAligned(look: Look, own: TableParts | undefined): boolean {
  const theirs = stateOf(look).signature.parts;
  return own?.grain !== undefined && theirs?.grain !== undefined && own.timeColumn === theirs.timeColumn;
}

/** How far apart the two jobs' readings of one stored time may be. */
function marginOf(look: Look, own: TableParts | undefined): number {
  const { zone, columnZone } = stateOf(look).signature.parts ?? {};
  return own?.columnZone === undefined || [zone, columnZone].includes(own.columnZone) ? 0 : MAX_ZONE_DISTANCE;
}

/** Unset for a copy, whose rows keep their own times, and for a table with no time. */
function calendarOf(look: Look): Calendar | undefined {
  const { grain, zone, shape } = stateOf(look).signature.parts ?? {};
  return grain && zone && shape !== "sync" ? new Calendar(grain, Zone.named(zone)) : undefined;
}

/** The times of the job's source rows that depend on these spans of the upstream. */
function spread(look: Look, own: TableParts | undefined, spans: readonly Span[]): Span[] {
  if (!isAligned(look, own)) return spans.length > 0 ? [ALL_TIME] : [];
  const [calendar, margin] = [calendarOf(look), marginOf(look, own)];
  const whole = clip(spans, ALL_TIME).map((span) => calendar?.widen(span) ?? span);
  return clip(
    whole.map(({ from, to }) => ({ from: from - margin, to: to + look.link.window + margin })),
    ALL_TIME,
  );
}

/** The followed level, and those that it may be computed from. A queue's rollups do not read each other. */
function feedingLevels(look: Look): [string, LevelProgress][] {
  const length = ({ signature }: LevelProgress): number => signature.parts?.grain?.ms ?? Infinity;
  return Object.entries(look.upstream.levels).filter(
    ([name, state]) => name === look.link.level || (!look.upstream.queue && length(state) <= length(stateOf(look))),
  );
}

/** Whether any of the upstream's history may still be missing. */
export function isFilling({ upstream }: Look): boolean {
  const owesHistory = Object.values(upstream.levels).some(({ owed }) => owed.backfill !== undefined);
  return (
    !upstream.queue && (owesHistory || Boolean(upstream.pending?.length) || upstream.following?.isFirstFill === true)
  );
}

/** The time up to which the upstream has counted. `before` is the last answer. */
export function countedThrough(look: Look, own: TableParts | undefined, before: number = ALL_TIME.from): number {
  const { pending, watermarks, standby, following } = look.upstream;
  // A queue that is being drained may still hold rows of any time since it was last found empty.
  if (pending?.includes("tick")) return before;
  const time = Math.min(
    watermarks.tick,
    standby?.replayed.tick ?? Infinity,
    ...feedingLevels(look).map(([, { unread }]) => unread?.[0]?.from ?? Infinity),
    ...(following?.links ?? []).map(({ through }) => through),
  );
  const edge = isAligned(look, own) ? (calendarOf(look)?.floor(time) ?? time) : time;
  return Math.max(edge - marginOf(look, own), ALL_TIME.from);
}

/** Why an upstream does not count the newest rows, if it does not. */
function stoppage({ upstream }: Look, now: number): "paused" | "stale" | undefined {
  const { pausedAt, schedule, watermarks } = upstream;
  if (pausedAt !== undefined) return "paused";
  return schedule && now - watermarks.tick > staleAfter(schedule) ? "stale" : undefined;
}

/** `now` is the time of the follower's own last pass. */
export function waitsFor(look: Look, own: TableParts | undefined, through: number, now: number): Wait[] {
  const { link, upstream } = look;
  const { pending = [], rebuilding, queue, rewrites, following } = upstream;
  const levels = feedingLevels(look);
  const all = (pick: (state: LevelProgress, name: string) => readonly Span[] | undefined): Span[] =>
    levels.flatMap(([name, state]) => pick(state, name) ?? []);
  // The old table is not written while a new one is built.
  const isBehind = rebuilding !== undefined || pending.length > 0;
  const owedTo = (kinds: readonly Kind[], writes: RewriteKind): Span[] => {
    const writing = rewrites?.writing?.kind === writes ? rewrites.writing.levels : {};
    return all(({ owed }, name) => [...kinds.flatMap((kind) => owed[kind] ?? []), ...(writing[name] ?? [])]);
  };
  const behind = [{ from: queue ? through : ALL_TIME.from, to: ALL_TIME.to }];
  const lists = new Map<string, { cause: Omit<Wait, keyof Span>; spans: Span[] }>();
  const add = (cause: Omit<Wait, keyof Span>, spans: readonly Span[]): void => {
    const key = `${cause.reason} ${cause.isRoutine} ${cause.job}`;
    lists.set(key, { cause, spans: [...(lists.get(key)?.spans ?? []), ...spans] });
  };
  const { job } = link;
  const [held, gaps] = [all((state) => state.held), all((state) => state.gaps)];
  add({ job, reason: "owed" }, isBehind ? behind : owedTo(["rerun", "backfill"], "revision"));
  add({ job, reason: "owed", isRoutine: true }, isBehind ? [] : owedTo(SCHEDULED_KINDS, "routine"));
  const reason = stoppage(look, now);
  if (reason && !isBehind) add({ job, reason, isRoutine: true }, [{ from: through, to: ALL_TIME.to }]);
  add({ job, reason: "held" }, held);
  add({ job, reason: "gap" }, gaps);
  for (const { from, to, ...cause } of following?.waits ?? []) add(cause, [{ from, to }]);
  return [...lists.values()].flatMap(({ cause, spans }) => {
    const times = spread(look, own, subtract(spans, stateOf(look).removed ?? []));
    return coarsen(times, MAX_WAITED_SPANS).map((span) => ({ ...cause, ...span }));
  });
}

/** A measure or a dimension of the followed table, or `ALL_COLUMNS`. */
export interface UpstreamColumn {
  readonly name: string;
  readonly edition: number;
  /** The job's source rows before this time lack its values, or have those of an earlier definition. */
  readonly cutoff: number | undefined;
  readonly isSetApart: boolean;
}

export function columnsOf(look: Look, own: TableParts | undefined): UpstreamColumn[] {
  const { upstream } = look;
  const { measures, parts } = stateOf(look).signature;
  const blank = feedingLevels(look).flatMap(([, state]) => Object.entries(state.blank ?? {}));
  const edited = [...Object.keys(upstream.setApart?.measures ?? {}), ...(upstream.setApart?.dimensions ?? [])];
  const names = [...Object.keys({ ...measures, ...parts?.keys }), ...(parts?.outputs ?? []), ALL_COLUMNS];
  return [...new Set(names)].map((name) => {
    const isIt = (other: string): boolean => other.toLowerCase() === name.toLowerCase();
    const passed = lacksIn(upstream).filter((lack) => namesOf(lack).some(isIt));
    const holes = [
      ...blank.flatMap(([measure, spans]) => (isIt(measure) ? spans : [])),
      ...unkeyedIn(upstream, name),
      ...passed.map(spanOf),
    ];
    return {
      name,
      edition: editionOf(upstream, name),
      cutoff: union(spread(look, own, holes)).at(-1)?.to,
      isSetApart: edited.some(isIt) || passed.some(({ isSetApart }) => isSetApart),
    };
  });
}

/** What the upstream has rewritten after the write numbered `seen`, in the job's own time. */
export interface News {
  readonly routine: Span[];
  readonly revised: Span[];
  /** The upstream did write all of this, so rows that have gone from it were meant to go. */
  readonly vouched: Span[];
}

export function newsOf(look: Look, own: TableParts | undefined, seen: number): News {
  const { link, upstream } = look;
  const routine = rewrittenSince(upstream, link.level, "routine", seen);
  const revised = rewrittenSince(upstream, link.level, "revision", seen);
  const reset = isResetSince(upstream, seen, link.window > 0) ? [ALL_TIME] : [];
  const history = spread(look, own, [...revised.spans, ...reset]);
  // Reading all history after each of the upstream's ticks would cost too much.
  if (!isAligned(look, own)) return { routine: [], revised: history, vouched: [] };
  const exact = subtract([...routine.exact, ...revised.exact], stateOf(look).removed ?? []);
  return {
    routine: spread(look, own, routine.spans),
    revised: history,
    vouched: marginOf(look, own) > 0 ? [] : spread(look, own, exact),
  };
}

/** The time before which the upstream's `keep` has removed rows, or may remove them at any moment. */
export function removedBefore(look: Look, own: TableParts | undefined, now: number): number | undefined {
  const { removed, signature } = stateOf(look);
  const edge = Math.max(removed?.at(-1)?.to ?? -Infinity, now - (signature.keep ?? Infinity));
  return edge === -Infinity ? undefined : edge + look.link.window + marginOf(look, own);
}

/** How long the upstream keeps the rows that a bucket here needs. */
export function keptFor(look: Look): number {
  return (stateOf(look).signature.keep ?? Infinity) - look.link.window;
}

/** The time that a job's source does not have yet, or lacks rows in. */
export function awaitedSpans({ following }: Progress): Span[] {
  return union(following?.waits ?? []);
}

/** The time up to which every upstream has counted. */
export function upstreamThrough({ following }: Progress): number {
  return Math.min(...(following?.links ?? []).map(({ through }) => through));
}
