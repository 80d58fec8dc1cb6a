// Fills levels from their origins. It goes before all other writes, so that none of them meets an empty table.
import { ChunkSplit, hasCode } from "../../../errors.js";
import { obstacleTo } from "../../../plan/carry.js";
import { cutChunk, type Pace } from "../../../plan/chunk.js";
import { closedSpans } from "../../../plan/close.js";
import { bypassedSpans } from "../../../plan/keep.js";
import { type Level, type Origin, readersOf } from "../../../plan/level.js";
import {
  addBlank,
  dropOwed,
  levelProgress,
  mark,
  marked,
  noteWrite,
  owe,
  owedBy,
  unmark,
  widenAll,
} from "../../../plan/owed.js";
import { type Carry, copyProgress, type Kind, KINDS } from "../../../plan/progress.js";
import { noteCarriedKeys } from "../../../plan/unkeyed.js";
import type { Write } from "../../../plan/writes.js";
import { isTimeless } from "../../../time/grain.js";
import { ALL_TIME, clip, hull, intersect, type Span, subtract, totalLength, union } from "../../../time/span.js";
import { readAnchor } from "../anchors.js";
import { newPace } from "../chunks.js";
import type { JobContext, PassContext } from "../context.js";
import { countRows } from "../counts.js";
import { before, extentOf, keepsHistory, lostFromStart, readsFrom } from "./source-loss.js";
import { beyondReach, refusalOf, type Survey, surveyHistory } from "./survey.js";
import { noteRewrite } from "../../../plan/rewrites.js";

/** Records what a survey found in the progress of the new tables, and owes it. */
export function startCarrying(
  { tables, progress }: JobContext,
  { needs, holes }: Survey,
  choices: Pick<Carry, "mayDrop" | "isTrusted">,
): void {
  for (const { level, origin, spans, extent, end, obstacle, state: former } of needs) {
    const state = levelProgress(progress, level);
    const isRebuilt = origin.name === level.name;
    // An empty closed period must not pass for a final one.
    if (obstacle && extent && level.name === tables.levels[0].name)
      mark(progress, level, "gaps", intersect(widenAll(level, [extent]), closedSpans(tables, progress, level)));
    if (obstacle ? !isRebuilt : !extent && !origin.former) continue;
    const lost = widenAll(level, holes.get(level) ?? []);
    const blank = former?.blank ?? {};
    state.carry = { from: origin.former, spans: obstacle ? [] : [...spans], released: [], lost, blank, ...choices };
    for (const name of ["gaps", "unread", "unfilled"] as const) mark(progress, level, name, former?.[name] ?? []);
    if (obstacle) continue;
    // A new table starts as lost wherever a level above has rows, but after its old rows it lacks nothing. A hold there
    // would otherwise keep the levels above from taking the last rows that are carried.
    const empty = subtract([{ from: end, to: ALL_TIME.to }], widenAll(level, [...lost, ...(former?.lost ?? [])]));
    if (former) unmark(progress, level, "lost", empty);
    if (!extent) continue;
    mark(progress, level, "held", widenAll(level, intersect(former?.held ?? [], spans)));
    // Adopted rows that the backfill was about to replace are no evidence of a purge in the new table either.
    const unchecked = intersect(former?.adopted ?? [], former?.owed.backfill ?? []);
    mark(progress, level, "adopted", widenAll(level, intersect(unchecked, spans)));
    owe(progress, level, "backfill", intersect(spans, widenAll(level, [extent])));
    // What is carried must not be replaced from an input that has only a part of it.
    if (!level.input) continue;
    // A new input lacks the time before all history too, but this level does not.
    unmark(progress, level, "lost", subtract(clip(spans, { to: level.calendar.floor(extent.from) }), lost));
    mark(progress, level.input, "lost", intersect(holes.get(level.input) ?? [], spans));
  }
}

/** For tables that were emptied: each takes again what its origin can give. */
export async function carryAgain(context: JobContext, emptied: readonly Level[]): Promise<void> {
  const { progress } = context;
  for (const level of emptied) {
    const { carry } = levelProgress(progress, level);
    const extent = carry?.from && level.origin && (await extentOf(context, level.origin, carry.spans));
    if (!extent) continue;
    carry.released = [];
    owe(progress, level, "backfill", intersect(carry.spans, widenAll(level, [extent])));
  }
  const fromFiner = emptied.filter(({ origin }) => origin && !origin.former);
  startCarrying(context, await surveyHistory(context, fromFiner), {});
}

/** Rows may expire or be purged while a table is filled. What backfill has not reached by then is carried too. */
async function followSource(context: PassContext, level: Level, origin: Origin, carry: Carry): Promise<void> {
  const { tables, progress, request } = context;
  const state = levelProgress(progress, level);
  const unfilled = subtract(state.owed.backfill ?? [], carry.spans);
  const owed = level.input ? intersect(unfilled, bypassedSpans(progress, level)) : unfilled;
  if (owed.length === 0 || isTimeless(origin.calendar.grain)) return;
  const gone = [
    ...beyondReach(context, state),
    ...(keepsHistory(context) ? await lostFromStart(context, [origin]) : []),
  ];
  const extent = await extentOf(context, origin, intersect(owed, widenAll(level, gone)));
  if (!extent) return;
  const obstacle = obstacleTo(level, origin, [extent]);
  if (!obstacle) carry.spans = union([...carry.spans, ...intersect(owed, widenAll(level, [extent]))]);
  const refusal = refusalOf(tables.job.name, [{ level, origin, extent, obstacle }]);
  if (refusal && !carry.mayDrop && !request.dropHistory) throw refusal;
}

/** Carries one chunk, if any is owed. Returns false, with nothing written, if none is. */
export async function carryChunk(context: PassContext, paces: Map<string, Pace>): Promise<boolean> {
  const { tables, progress } = context;
  if (!progress.rebuilding && owedBy(progress, "backfill").length === 0) finishCarrying(context);
  for (const level of tables.levels) {
    const [{ origin }, state] = [level, levelProgress(progress, level)];
    if (!state.carry || !origin) continue;
    if (state.carry.from) await followSource(context, level, origin, state.carry);
    const spans = subtract(state.carry.spans, state.carry.released);
    // The finer level reads the source for it.
    if (!state.carry.from) unmark(progress, level, "unread", spans);
    const owed = intersect(Object.values(state.owed).flat(), spans);
    if (owed.length === 0) continue;
    const key = `${level.name} from its origin`;
    const pace = paces.get(key) ?? newPace(tables, level);
    paces.set(key, pace);
    await carryNewest(context, level, origin, owed, pace);
    return true;
  }
  return false;
}

async function carryNewest(
  context: PassContext,
  level: Level,
  origin: Origin,
  owed: Span[],
  pace: Pace,
): Promise<void> {
  const { tables, turn, progress, request, pass } = context;
  const state = levelProgress(progress, level);
  const carried = state.carry as Carry;
  const { from, lost } = carried;
  const whole = hull(owed) as Span;
  const lasts = await context.reader.bounds(
    (origin.obstacle ? [] : [origin, level]).map((each) => [each, "last", whole]),
  );
  // A copy's old buckets may be longer than its new ones.
  const endOf = (last: number): number =>
    isTimeless(origin.calendar.grain)
      ? level.calendar.next(last)
      : Math.max(level.calendar.next(last), level.calendar.ceil(origin.calendar.next(last)));
  const to = Math.max(...lasts.map((last) => (last === undefined ? -Infinity : endOf(last))));
  const spans = cutChunk(level.calendar, clip(owed, { to }), pace.size);
  const done = clip(owed, { from: spans[0]?.from ?? -Infinity });
  const blank = Object.entries(from ? carried.blank : (progress.levels[origin.name]?.blank ?? {}));
  if (spans.length > 0) {
    await turn.begin?.(copyProgress(progress));
    const cutoffs = blank.map(([measure, holes]) => [measure, (hull(holes) as Span).to] as const);
    const slice = { level, spans, isCarried: true, blankBefore: origin.isMerged ? Object.fromEntries(cutoffs) : {} };
    const startedAt = performance.now();
    const { rows } = await turn.replace(slice).catch((error: unknown) => {
      throw hasCode(error, "TOO_BIG") && pace.split(totalLength(spans)) ? new ChunkSplit() : error;
    });
    pace.took(totalLength(spans), performance.now() - startedAt);
    countRows(context, rows);
    noteWrite(progress, level, spans);
    noteRewrite(progress, level.name, "revision", spans);
    await readAnchor(context, level);
  }
  noteCarriedKeys(progress, origin, spans, carried.isTrusted);
  const edited = carried.isTrusted ? [] : origin.editedValues;
  for (const measure of [...origin.newValues, ...origin.stateless, ...edited]) addBlank(state, measure, spans);
  for (const [measure, holes] of blank) addBlank(state, measure, intersect(widenAll(level, holes), spans));
  unmark(progress, level, "lost", done);
  mark(progress, level, "lost", intersect(lost, done));
  const kind = intersect(state.owed.backfill ?? [], done).length > 0 ? "backfill" : request.kind;
  for (const each of KINDS) dropOwed(progress, level, each, done);
  if (pass.todo) pass.todo[level.name] = subtract(pass.todo[level.name] ?? [], done);
  const unexpired = subtract(spans, widenAll(level, [before(readsFrom(context))]));
  const doubted = level.input
    ? union([
        ...intersect(spans, marked(progress, level, "held")),
        ...intersect(unexpired, bypassedSpans(progress, level)),
      ])
    : unexpired;
  carried.released = union([...carried.released, ...doubted]);
  mark(progress, level, "held", doubted);
  oweTo(context, level, kind, doubted);
  for (const reader of readersOf(tables, level)) oweTo(context, reader, kind, widenAll(reader, done));
  followFinerLevels(context, [{ level, spans }], kind);
}

function oweTo({ progress, request, pass }: PassContext, level: Level, kind: Kind, spans: readonly Span[]): void {
  owe(progress, level, kind, spans);
  if (pass.todo && kind === request.kind) pass.todo[level.name] = union([...(pass.todo[level.name] ?? []), ...spans]);
}

/** A bucket that was filled from a finer level goes on following it, until `--force` computes it from the source. */
export function followFinerLevels(
  context: PassContext,
  writes: readonly Pick<Write, "level" | "spans">[],
  kind: Kind = context.request.kind,
): void {
  const { tables, progress, request } = context;
  const writtenTo = (name: string): readonly Span[] => writes.find(({ level }) => level.name === name)?.spans ?? [];
  for (const level of tables.levels) {
    const [{ origin }, { carry: state }] = [level, levelProgress(progress, level)];
    if (!state || state.from || !origin) continue;
    if (request.force && !request.keys) state.spans = subtract(state.spans, writtenTo(level.name));
    state.spans = subtract(state.spans, widenAll(level, progress.levels[origin.name]?.lost ?? []));
    oweTo(
      context,
      level,
      kind,
      intersect(subtract(state.spans, state.released), widenAll(level, writtenTo(origin.name))),
    );
  }
}

/** Once the new tables are whole. Only a level that follows a finer one goes on carrying. */
export function finishCarrying({ progress }: JobContext): void {
  for (const state of Object.values(progress.levels)) {
    const { carry } = state;
    if (carry && (carry.from || subtract(carry.spans, carry.released).length === 0)) delete state.carry;
  }
}
