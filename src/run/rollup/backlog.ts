import type { Coverage } from "../../plan/coverage.js";
import { type Level, readersOf } from "../../plan/level.js";
import { dropOwed, levelProgress, owe, pay, widenAll } from "../../plan/owed.js";
import { ALL_TIME, coarsen, type Span, subtract, totalLength, union } from "../../time/span.js";
import { coverageOf, type PassContext } from "./context.js";

const MAX_SPARED_SPANS = 20;

export function passCoverage(context: PassContext): Coverage {
  const { force, keys } = context.request;
  return coverageOf(context, { forced: force ? (context.pass.span ?? ALL_TIME) : undefined, forcedKeys: keys });
}

/** What a pass still has to do at a level: the rest of its own spans if it has some, or else what its kind owes. */
export function backlogOf({ progress, request, pass }: PassContext, level: Level): Span[] {
  return (pass.todo ? pass.todo[level.name] : levelProgress(progress, level).owed[request.kind]) ?? [];
}

/** Counts the levels that read the source, or all levels once those are done. */
export function backlogLength(context: PassContext): number {
  const { levels } = context.tables;
  const sum = (some: readonly Level[]): number =>
    some.reduce((total, level) => total + totalLength(backlogOf(context, level)), 0);
  return sum(levels.filter(({ input }) => !input)) || sum(levels);
}

function remove(context: PassContext, level: Level, spans: readonly Span[]): void {
  const { progress, request, pass } = context;
  if (pass.todo) pass.todo[level.name] = subtract(backlogOf(context, level), spans);
  if (!request.keys) dropOwed(progress, level, request.kind, spans);
}

/** Takes spans off the backlog without a write, and reports those that backfill will not bring back. */
export function spare(context: PassContext, level: Level, spans: readonly Span[]): void {
  const { spared } = context.pass;
  remove(context, level, spans);
  const reported = passCoverage(context).permanent(level, spans);
  if (reported.length > 0) spared[level.name] = coarsen([...(spared[level.name] ?? []), ...reported], MAX_SPARED_SPANS);
}

/** Takes spans off the backlog that now equal their input. `skipped` are those of them that needed no write. */
export function markDone(context: PassContext, level: Level, done: readonly Span[], skipped: readonly Span[]): void {
  const { tables, progress, request, pass } = context;
  remove(context, level, done);
  // A write of some keys leaves the other keys owed.
  if (request.keys) return;
  pay(progress, level, done);
  // The levels above may have rows, or a lost span, where this one had nothing to do.
  for (const reader of skipped.length > 0 ? readersOf(tables, level) : []) {
    const above = widenAll(reader, skipped);
    owe(progress, reader, request.kind, above);
    if (pass.todo) pass.todo[reader.name] = union([...backlogOf(context, reader), ...above]);
  }
}
