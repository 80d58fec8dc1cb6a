// Chooses the tables that answer a query. Pure.
import type { Answers, Part, Selection } from "../engines/answers.js";
import type { BoundJob, Level } from "../plan/level.js";
import { Calendar } from "../time/calendar.js";
import { isTimeless, parseGrain } from "../time/grain.js";
import { clip, intersect, type Span, subtract, totalLength, union } from "../time/span.js";
import { cutBuckets, narrowAll } from "./edges.js";
import type { Frame, Request } from "./request.js";
import type { Supply } from "./supply.js";

const ONE_DAY = parseGrain("1d");

/** All that a choice depends on. */
export interface Setting {
  readonly bound: BoundJob;
  readonly answers: Answers;
  readonly supply: Supply;
  readonly request: Request;
}

export interface Choice extends Selection, Frame {
  /** The time that no table can give. The choice is an answer only if this is empty. */
  readonly lacking: readonly Span[];
}

function dimensionsOf({ answers }: Setting, level: Level): string[] {
  const own = level.dimensions?.map((name) => name.toLowerCase());
  return answers.dimensions.map(({ name }) => name).filter((name) => own?.includes(name.toLowerCase()) ?? true);
}

export function hasDimensions(setting: Setting, level: Level): boolean {
  const own = dimensionsOf(setting, level);
  return setting.request.dimensions.every((name) => own.includes(name));
}

/** Whether each group of the answer is just one of a level's. */
export function hasSameGroups(setting: Setting, level: Level): boolean {
  const { groupBy, where } = setting.request;
  const isPinned = (name: string): boolean =>
    groupBy.some((column) => column.name === name) ||
    where.some(({ dimension, values }) => dimension === name && values.length <= 1);
  return hasDimensions(setting, level) && dimensionsOf(setting, level).every(isPinned);
}

/** Whether a level's buckets are those of the frame, except where `cutBuckets` says otherwise. */
export function hasSameBuckets({ calendar }: Level, { step, range }: Frame): boolean {
  if (!isTimeless(step.grain)) return calendar.grain.name === step.grain.name;
  return calendar.floor(range.from) === range.from && calendar.next(range.from) === range.to;
}

/** The coarsest first, and of one grain, the one with the fewest dimensions. */
function smallestFirst(setting: Setting): Level[] {
  const size = (level: Level): number => dimensionsOf(setting, level).length;
  return setting.bound.levels.toSorted(
    (a, b) => Math.sign(b.calendar.grain.ms - a.calendar.grain.ms) || size(a) - size(b),
  );
}

/** A level's buckets that lie inside `spans`, and inside one bucket of the step each. */
export function fitting(calendar: Calendar, frame: Frame, spans: readonly Span[]): Span[] {
  return spans.length === 0 ? [] : narrowAll(calendar, subtract(spans, cutBuckets(calendar, frame)));
}

function sourceOf(supply: Supply, measures: readonly string[]): Span[] {
  return subtract(supply.source, supply.lacking(measures));
}

/** The part of a frame that the source can give. */
function readableSource(setting: Setting, frame: Frame, measures: readonly string[]): Span[] {
  const { bound, answers, supply } = setting;
  const spans = clip(sourceOf(supply, measures), frame.range);
  if (bound.job.shape.type === "query") {
    // Only the grains that the job has are known to suit its SQL.
    const level = bound.levels.find(({ calendar }) => calendar.grain.name === frame.step.grain.name);
    const isSuited = level && hasSameBuckets(level, frame) && hasSameGroups(setting, level);
    return isSuited ? fitting(level.calendar, frame, spans) : [];
  }
  const isByDay = answers.isSourceByDay && !isTimeless(bound.levels[0].calendar.grain);
  return isByDay ? fitting(new Calendar(ONE_DAY, bound.zone), frame, spans) : spans;
}

/** The whole buckets of the step that lie inside these spans. */
function wholeSteps({ step, range }: Frame, spans: readonly Span[]): Span[] {
  if (!isTimeless(step.grain)) return narrowAll(step, spans);
  return subtract([range], spans).length === 0 ? [range] : [];
}

function touchedSteps({ step, range }: Frame, spans: readonly Span[]): Span[] {
  return clip(
    clip(spans, range).map((span) => step.widen(span)),
    range,
  );
}

function choiceOf(
  frame: Frame,
  measures: readonly string[],
  isMerged: boolean,
  parts: Part[],
  lacking: Span[],
): Choice {
  return { ...frame, measures, isMerged, lacking, parts: parts.filter(({ spans }) => spans.length > 0) };
}

/** Each piece of time comes from the smallest level that has it, and the pieces of a bucket are merged. */
function mergedChoice(setting: Setting, frame: Frame, measures: readonly string[]): Choice {
  const { answers, supply } = setting;
  const source = readableSource(setting, frame, measures);
  const fresh = clip(supply.fresh, frame.range);
  let left = subtract([frame.range], fresh);
  const parts: Part[] = [];
  for (const table of smallestFirst(setting)) {
    if (subtract(left, supply.blank).length === 0) break;
    if (!hasDimensions(setting, table) || !measures.every((measure) => answers.merges(table, measure))) continue;
    const spans = fitting(table.calendar, frame, intersect(left, supply.level(table, measures)));
    parts.push({ table, spans: spans.filter((span) => subtract([span], supply.blank).length > 0) });
    left = subtract(left, spans);
  }
  left = union([...fresh, ...subtract(left, supply.blank)]);
  parts.push({ table: "source", spans: intersect(left, source) });
  return choiceOf(frame, measures, true, parts, subtract(left, source));
}

/** Each bucket comes whole from a level that has just that bucket and those groups, or else from the source. */
function exactChoice(setting: Setting, frame: Frame, measures: readonly string[]): Choice {
  const { supply } = setting;
  const readable = readableSource(setting, frame, measures);
  const source = wholeSteps(frame, union([...readable, ...clip(supply.blank, frame.range)]));
  const fresh = touchedSteps(frame, supply.fresh);
  let left = subtract(touchedSteps(frame, subtract([frame.range], supply.blank)), fresh);
  const parts: Part[] = [];
  for (const table of smallestFirst(setting)) {
    if (!hasSameBuckets(table, frame) || !hasSameGroups(setting, table)) continue;
    const spans = wholeSteps(frame, fitting(table.calendar, frame, intersect(left, supply.level(table, measures))));
    parts.push({ table, spans });
    left = subtract(left, spans);
  }
  left = union([...fresh, ...left]);
  parts.push({ table: "source", spans: intersect(intersect(left, source), readable) });
  return choiceOf(frame, measures, false, parts, subtract(left, source));
}

function sourceLength({ parts }: Choice): number {
  return totalLength(parts.find(({ table }) => table === "source")?.spans ?? []);
}

/** Leaves out the buckets at each end in which nothing was counted, so that a long range costs little. */
function trimmed({ step, range }: Frame, { blank }: Supply): Frame {
  const spans = touchedSteps({ step, range }, subtract([range], blank));
  const [from = range.from, to = range.from] = [spans[0]?.from, spans.at(-1)?.to];
  return { step, range: { from, to } };
}

export function choose(setting: Setting, given: Frame, measures: readonly string[]): Choice {
  const { answers, bound, supply } = setting;
  const frame = trimmed(given, supply);
  if (frame.range.from === frame.range.to) return choiceOf(frame, measures, true, [], []);
  const mergesIn = (table: Level | "source"): boolean => measures.every((measure) => answers.merges(table, measure));
  if (!mergesIn("source")) return exactChoice(setting, frame, measures);
  const merged = mergedChoice(setting, frame, measures);
  if (bound.levels.every(mergesIn)) return merged;
  // An adopted table has values without the state that merging needs.
  const exact = exactChoice(setting, frame, measures);
  const isBetter =
    exact.lacking.length === 0 && (merged.lacking.length > 0 || sourceLength(exact) < sourceLength(merged));
  return isBetter ? exact : merged;
}

/** Whether each table could still give its part, by progress that was read later. */
export function stillHolds({ parts, measures }: Selection, supply: Supply): boolean {
  return parts.every(
    ({ table, spans }) =>
      subtract(spans, table === "source" ? sourceOf(supply, measures) : supply.level(table, measures)).length === 0,
  );
}
