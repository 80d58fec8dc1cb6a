// What `erase` does to a job that keeps its source, beyond the steps in run/erase/.
import type { Erasure } from "../../engines/erasure.js";
import type { Pace } from "../../plan/chunk.js";
import { type Level } from "../../plan/level.js";
import { sweepsOf, waitsForSweeps, windowOf } from "../../plan/open.js";
import { bucketsOf, levelProgress, marked, noteWrite, owe, widenAll } from "../../plan/owed.js";
import { copyProgress } from "../../plan/progress.js";
import { noteRewrite, noteWriting, settleRewrites } from "../../plan/rewrites.js";
import { ALL_TIME, type Span, subtract, union } from "../../time/span.js";
import { type Erasable, eraseJob, type EraseOutcome, type EraseRequest } from "../erase/erase.js";
import { type Extents, type Recomputed, recomputeLevels, type Recomputing } from "../erase/recompute.js";
import type { Unreached } from "../erase/report.js";
import type { Found } from "../erase/tables.js";
import { COMMAND_WAIT_MS, type PassRequest } from "../pass.js";
import type { PassReport } from "../report.js";
import type { Session } from "../session.js";
import { readAnchor } from "./anchors.js";
import { newPace, nextChunk, tryChunk } from "./chunks.js";
import { coverageOf, firstIn, type JobContext, type TurnContext, upToNow } from "./context.js";
import { forgetDays } from "./day-counts.js";
import { inspect } from "./inspect.js";
import { detectPruning, rememberCountedFrom, rememberFirsts } from "./pruning.js";

/** What the runner lends to an erase. */
export interface Turns {
  turn<T>(work: (context: TurnContext) => Promise<T>): Promise<T>;
  pass(request: PassRequest): Promise<PassReport | undefined>;
}

type Tools = Pick<Recomputing, "erasure" | "extents" | "paceOf">;

/** A query may give a key from any table, so only running it tells whether it still gives this one. */
async function queryGives(session: Session, context: JobContext, erasure: Erasure): Promise<boolean> {
  const { tables, reader, now } = context;
  const [level] = tables.levels;
  const [keys, pace] = [erasure.keysAt(level), newPace(tables, level)];
  const from = (await session.read(() => firstIn(context, "source"))) ?? now;
  const stored = coverageOf(context).writable(level, await session.read(() => erasure.daysIn(level, "keyed")));
  for (let left = bucketsOf(tables, level, [{ from, to: now + 1 }, ...stored], now); left.length > 0; ) {
    const { spans } = await nextChunk(context, level, left, pace);
    const totals = await tryChunk(pace, spans, () =>
      session.read(() => reader.totals({ level, spans, keys }, "expected")),
    );
    if (totals?.rows) return true;
    if (totals) left = subtract(left, spans);
  }
  return false;
}

async function recompute(context: JobContext, tools: Tools, replace: Recomputing["replace"]): Promise<Recomputed[]> {
  const { tables, reader, progress } = context;
  const firsts = new Map(tables.levels.map((level) => [level, tools.extents.all.get(level.name)?.[0]?.from]));
  const coverage = coverageOf(context, { firsts });
  const source: Recomputing["source"] = {
    doubtful: (level) => [
      ...coverage.unverifiable(level),
      ...marked(progress, level, "held"),
      ...marked(progress, level, "refilled"),
    ],
    expired: (level) =>
      widenAll(level, [
        ...coverage.expired(level),
        { from: ALL_TIME.from, to: level.calendar.floor(tables.since ?? ALL_TIME.from) },
      ]),
    closed: (level) => widenAll(level, [{ from: ALL_TIME.from, to: progress.closedThrough ?? ALL_TIME.from }]),
    upToNow: (level, spans) => upToNow(context, level, spans),
  };
  const compare: Recomputing["compare"] = (slice) => reader.compare(slice);
  return recomputeLevels({ ...tools, levels: tables.levels, progress, compare, replace, source });
}

async function write(context: TurnContext, tools: Tools, found: readonly Found[]): Promise<Recomputed[]> {
  const { tables, turn, progress } = context;
  // Afterwards, a first bucket that the user has deleted could not be told from one that was erased.
  await detectPruning(context);
  const days = union([...tools.extents.keyed.values()].flat());
  const written = days.length > 0 ? tables.levels : [];
  for (const level of written) {
    noteWrite(progress, level, widenAll(level, days));
    // A level that loses all its rows here has not been emptied by its user.
    delete levelProgress(progress, level).anchor;
  }
  // The guard would take the key's source rows for a purge.
  forgetDays(context, days);
  settleRewrites(progress, tables.job);
  const [owing, coverage] = [copyProgress(progress), coverageOf(context)];
  noteWriting(owing, "revision", Object.fromEntries(written.map((level) => [level.name, widenAll(level, days)])));
  for (const level of written) noteRewrite(progress, level.name, "revision", widenAll(level, days));
  for (const level of written.filter(({ input }) => input))
    owe(
      owing,
      level,
      "rerun",
      subtract(widenAll(level, days), [...coverage.unverifiable(level), ...coverage.bypassed(level)]),
    );
  await turn.begin?.(owing);
  const recomputed = await recompute(context, tools, (slice) => turn.replace(slice));
  // A rebuild carries rows from the tables that no level writes, so those go first.
  const ordered = found.toSorted((a, b) => Number(a.level !== undefined) - Number(b.level !== undefined));
  await turn.alter(ordered.map(({ deletion }) => deletion));
  for (const level of written) await readAnchor(context, level);
  await rememberFirsts(context);
  await rememberCountedFrom(context);
  await turn.save(progress);
  return recomputed;
}

/** What an ordinary re-run must look at: holds, whose cause may be gone, and time that the keyed levels have not read yet. */
function unsettled({ tables, progress, now }: JobContext, erasure: Erasure, level: Level): Span[] {
  const isLagging = tables.levels.some((each) => erasure.keysAt(each) && waitsForSweeps(tables, each));
  const windows = sweepsOf(tables.job).map(([kind]) => windowOf(tables, progress, kind, now));
  const recent = isLagging && !level.input && !erasure.keysAt(level) ? windows.slice(0, 1) : [];
  const counted = recent.map(({ from }) => ({ from, to: progress.watermarks.tick + 1 }));
  return union([...marked(progress, level, "held"), ...bucketsOf(tables, level, counted, now)]);
}

async function settle(context: JobContext, erasure: Erasure, turns: Turns): Promise<Unreached[]> {
  const { levels } = context.tables;
  const todo = new Map(levels.map((level) => [level.name, unsettled(context, erasure, level)]));
  if (![...todo.values()].some((spans) => spans.length > 0)) return [];
  const spans = (_: unknown, level: Level): Span[] => todo.get(level.name) ?? [];
  const { error, errorCode } = (await turns.pass({ kind: "rerun", spans, waitMs: COMMAND_WAIT_MS })) ?? {};
  // A hold that has another cause stands, and `status` shows it.
  return error && errorCode !== "HELD"
    ? [{ table: null, reason: `the re-run that ends its holds failed: ${error}` }]
    : [];
}

export function eraseRollup(session: Session, request: EraseRequest, turns: Turns): Promise<EraseOutcome> {
  const paces = new Map<string, Pace>();
  return eraseJob(session, request, async (): Promise<Erasable | undefined> => {
    const { engine, job } = session;
    if (!(await engine.state.read(job.name))) return undefined;
    const { tables, stored: progress } = await inspect(session, false);
    if (!progress) return undefined;
    const clock = await engine.now();
    const context = { tables, reader: tables.read, progress, now: clock, clock };
    const erasure = await tables.erasure(request.keys);
    const paceOf = (level: Level): Pace => {
      if (!paces.has(level.name)) paces.set(level.name, newPace(tables, level));
      return paces.get(level.name) as Pace;
    };
    const toolsFor = (extents: Extents): Tools => ({ erasure, extents, paceOf });
    return {
      erasure,
      progress,
      levels: tables.levels,
      engine,
      sourceHasRows: () =>
        job.shape.type === "query"
          ? queryGives(session, context, erasure)
          : session.read(() => erasure.sourceHasRows()),
      forecast: (extents) =>
        session.read(async () => {
          if (tables.schema.missing.length > 0) return [];
          await detectPruning(context);
          return recompute(context, toolsFor(extents), async () => {});
        }),
      write: (extents, found) =>
        turns.turn(async (turn) => {
          // The tables have other names now. The next search finds them.
          if (turn.progress.rebuilding?.suffix !== progress.rebuilding?.suffix) return [];
          return write(turn, toolsFor(extents), found);
        }),
      finish: () => settle(context, erasure, turns),
    };
  });
}
