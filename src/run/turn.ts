import type { Turn, Tables } from "../engines/engine.js";
import { ChunkSplit, hasCode } from "../errors.js";
import { keepBefore, protectedSpans } from "../plan/horizon.js";
import { isTimeless, type Level, readersOf } from "../plan/level.js";
import { isDue } from "../plan/open.js";
import { blankBefore, noteWrite, forgive, owe, owedBy, pay, stateOf, widenAll } from "../plan/owed.js";
import { copyProgress, type Progress } from "../plan/progress.js";
import { countersOf, recordPass } from "../plan/record.js";
import { ALL_TIME, coarsen, hull, intersect, type Span, subtract, totalLength, union } from "../time/span.js";
import { type Chunk, nextChunk, type Paces } from "./chunks.js";
import { advanceCursor } from "./cursor.js";
import { foresee } from "./foresight.js";
import { readAnchors } from "./history.js";
import { openPass } from "./opening.js";
import { durationOf, type PassRequest, type PassState } from "./pass.js";
import { inferHorizon } from "./infer.js";
import { noticePruning, rememberFirsts } from "./pruning.js";
import { countRepairs } from "./repairs.js";
import { followWrite, type Scene } from "./survey.js";
import { type Written, writeSlice } from "./write.js";

const SPANS_REPORTED = 20;

/** One turn of a pass: a chunk of what each level owes, and the same time at every level above it. */
export class PassTurn {
  readonly #turn: Turn;
  readonly #writer: Tables;
  readonly #paces: Paces;
  readonly #request: PassRequest;
  readonly #pass: PassState;
  readonly #scene: Scene;
  readonly #progress: Progress;

  /** It changes `pass` and the scene's progress, so both must be copies that a failed turn can throw away. */
  constructor(turn: Turn, scene: Scene & { bound: Tables }, paces: Paces, request: PassRequest, pass: PassState) {
    this.#turn = turn;
    this.#writer = scene.bound;
    this.#paces = paces;
    this.#request = request;
    this.#pass = pass;
    this.#scene = scene;
    this.#progress = scene.progress;
  }

  /** False when there was nothing to do, and nothing was saved. */
  async take(): Promise<boolean> {
    const { kind, onlyIfDue } = this.#request;
    const isOpening = this.#pass.openedAt === undefined;
    if (isOpening && onlyIfDue && !isDue(this.#writer, this.#progress, kind, this.#scene.now)) return false;
    const advance = kind === "tick" ? this.#turn.advance : undefined;
    // A purge is looked for last, after any query that may be slow. Only a tick by window has none to come.
    const isByWindow = kind === "tick" && !this.#writer.job.track;
    const unwritten = await foresee(this.#scene, this.#turn, isByWindow);
    const losses = await readAnchors(unwritten);
    this.#pass.notes.push(...losses);
    await noticePruning(unwritten);
    if (isOpening) await this.#open();
    const isBehind = advance !== undefined && (await advanceCursor(this.#scene, advance, this.#pass));
    await inferHorizon(isByWindow ? unwritten : this.#scene);
    const work = await this.#choose();
    if ([...work.values()].some(({ spans }) => spans.length > 0)) await this.#turn.begin(this.#owing(work));
    for (const [level, chunk] of work) {
      await this.#pay(level, chunk, kind === "backfill" && losses.length === 0 && !level.input).catch(
        (error: unknown) => {
          throw hasCode(error, "TOO_BIG") && this.#split(work) ? new ChunkSplit() : error;
        },
      );
    }
    await rememberFirsts(this.#scene);
    this.#conclude(isBehind);
    await this.#turn.save(this.#progress);
    return true;
  }

  async #open(): Promise<void> {
    const { kind, spans, force, keys } = this.#request;
    const { now } = this.#scene;
    const { levels } = this.#writer;
    this.#pass.openedAt = now;
    if (spans) {
      this.#pass.todo = Object.fromEntries(levels.map((level) => [level.name, spans(this.#writer, level, now)]));
      // Another runner may pay what is owed, and would know nothing of a force or a key.
      if (!force && !keys) for (const level of levels) owe(this.#progress, level, kind, this.#queue(level));
    } else {
      await openPass(this.#scene, kind);
    }
    const finest = levels.map((level) => this.#queue(level)).find((queue) => queue.length > 0);
    if (!isTimeless(levels[0])) this.#pass.span = hull(finest ?? []);
  }

  /** What this pass still has to do at a level. */
  #queue(level: Level): Span[] {
    return (
      (this.#pass.todo ? this.#pass.todo[level.name] : stateOf(this.#progress, level).owed[this.#request.kind]) ?? []
    );
  }

  #dequeue(level: Level, spans: readonly Span[]): void {
    if (this.#pass.todo) this.#pass.todo[level.name] = subtract(this.#queue(level), spans);
    if (!this.#request.keys) forgive(this.#progress, level, this.#request.kind, spans);
  }

  #spare(level: Level, spans: readonly Span[]): void {
    this.#dequeue(level, spans);
    const named = intersect(spans, this.#beyondRepair(level) ?? spans);
    if (named.length === 0) return;
    this.#pass.spared[level.name] = coarsen([...(this.#pass.spared[level.name] ?? []), ...named], SPANS_REPORTED);
  }

  /** A level whose input is being rebuilt gets its spans again when that is done, except these. */
  #beyondRepair(level: Level): Span[] | undefined {
    const { input } = level;
    const state = input && stateOf(this.#progress, input);
    if (!input || !state?.owed.backfill) return undefined;
    return input.input ? [] : widenAll(level, intersect(state.lost ?? [], this.#protected(input)));
  }

  #protected(level: Level): Span[] {
    const forced = this.#request.force ? (this.#pass.span ?? ALL_TIME) : undefined;
    return protectedSpans(this.#writer, this.#progress, level, this.#scene.clock, forced);
  }

  async #choose(): Promise<Map<Level, Chunk>> {
    const work = new Map<Level, Chunk>();
    for (const level of this.#writer.levels) {
      if (!level.input) this.#spare(level, intersect(this.#queue(level), this.#protected(level)));
      const own = await nextChunk(this.#scene, level, this.#queue(level), this.#paces.of(this.#writer, level).size);
      const below = widenAll(level, (level.input && work.get(level.input)?.spans) ?? []);
      work.set(level, { spans: union([...own.spans, ...below]), skipped: subtract(own.skipped, below) });
    }
    return work;
  }

  /** Progress as it must stand if the runner dies among this turn's writes. */
  #owing(work: Map<Level, Chunk>): Progress {
    const owing = copyProgress(this.#progress);
    for (const [level, { spans }] of work) {
      if (level.input) owe(owing, level, this.#request.kind, spans);
      noteWrite(owing, level, spans);
    }
    return owing;
  }

  async #pay(level: Level, chunk: Chunk, isHistory: boolean): Promise<void> {
    const { kind, force, keys } = this.#request;
    const progress = this.#progress;
    const held = level.input ? this.#protected(level) : [];
    this.#spare(level, intersect([...chunk.spans, ...chunk.skipped], held));
    const [spans, skipped] = [subtract(chunk.spans, held), subtract(chunk.skipped, held)];
    let spared: Span[] = [];
    if (spans.length > 0) {
      const startedAt = performance.now();
      const written = await writeSlice(
        this.#turn,
        { level, spans, keys, blankBefore: blankBefore(progress, level), isHistory },
        {
          compareFirst: !level.input && (kind === "hourly" || kind === "daily"),
          keepBefore: force ? -Infinity : keepBefore(this.#writer, level, this.#scene.now),
          isRefiltered: progress.isRefiltered ?? false,
          mayBeVacant: kind === "backfill",
        },
      );
      this.#paces.of(this.#writer, level).took(totalLength(spans), performance.now() - startedAt);
      await this.#count(level, spans, written);
      spared = written.spared;
      this.#spare(level, spared);
    }
    const done = subtract([...spans, ...skipped], spared);
    this.#dequeue(level, done);
    if (keys) return;
    pay(progress, level, done);
    if (!level.input) this.#pass.doneMs += totalLength(spans);
    // The levels above may hold rows, or wait on a hole, where this one had nothing to do.
    for (const reader of skipped.length > 0 ? readersOf(this.#writer, level) : []) {
      const above = widenAll(reader, skipped);
      owe(progress, reader, kind, above);
      if (this.#pass.todo) this.#pass.todo[reader.name] = union([...this.#queue(reader), ...above]);
    }
  }

  async #count(level: Level, spans: readonly Span[], written: Written): Promise<void> {
    const { rows } = written;
    const { kind } = this.#request;
    const progress = this.#progress;
    this.#pass.rowsWritten += rows;
    countersOf(progress, kind).rowsWritten += rows;
    if (rows === 0) return;
    noteWrite(progress, level, spans);
    const newest = level.calendar.floor((hull(spans) as Span).to - 1);
    if ((stateOf(progress, level).anchor ?? -Infinity) < newest) await followWrite(this.#scene, level, written.newest);
    if (level === this.#writer.levels[0]) countRepairs(this.#scene, this.#pass, kind, spans, written);
  }

  #split(work: Map<Level, Chunk>): boolean {
    return [...work]
      .map(([level, { spans }]) => this.#paces.of(this.#writer, level).split(totalLength(spans)))
      .includes(true);
  }

  #conclude(isBehind: boolean): void {
    const { kind, force, keys, shouldStop } = this.#request;
    const pass = this.#pass;
    const progress = this.#progress;
    const { levels } = this.#writer;
    const queues = levels.map((level) => ({ level, left: totalLength(this.#queue(level)) }));
    const sum = (some: typeof queues): number => some.reduce((total, { left }) => total + left, 0);
    pass.leftMs = sum(queues.filter(({ level }) => !level.input)) || sum(queues) || Number(isBehind);
    pass.isFinished = pass.leftMs === 0 || (shouldStop?.() ?? false);
    if (owedBy(progress, "backfill").length === 0) delete progress.isRefiltered;
    if (!pass.isFinished) return;
    // Only a span that reaches the horizon vouches for all the time between.
    const { span } = pass;
    if (force && !keys && pass.leftMs === 0 && span && progress.horizon !== undefined && span.to >= progress.horizon) {
      progress.horizon = Math.min(progress.horizon, span.from);
    }
    const { rowsWritten, repaired } = pass;
    const at = this.#scene.now;
    recordPass(progress, {
      kind,
      outcome: "success",
      at,
      span,
      rowsWritten,
      durationMs: durationOf(pass),
      ...(repaired.length > 0 && { repaired }),
    });
  }
}
