import { type Axis, toPosition } from "./axis.js";
import { Calendar } from "./calendar.js";
import { DAY } from "./duration.js";
import { MONTHS_IN } from "./grain.js";
import type { Span } from "./span.js";
import { UTC } from "./zone.js";

/**
 * A stretch of evenly spaced buckets, in positions of the input column. The first is stored as `label`, a position
 * of the target's column, and each later one `step` further on. Without `step` it is a single bucket.
 */
export interface Stride {
  readonly from: number;
  readonly to: number;
  readonly label: number;
  readonly step: number | undefined;
}

/**
 * Describes the buckets of some spans in plain arithmetic. SQL then needs no zone rules, so a database whose rules
 * differ from the runner's cannot put a row outside the span that read it.
 */
export function strides(calendar: Calendar, input: Axis, output: Axis, spans: readonly Span[]): Stride[] {
  const { grain, zone } = calendar;
  const found = [input, output].every((axis) => "zone" in axis && axis.zone.name === zone.name)
    ? // Both columns hold the local clock, so the buckets are those of a zone with no changes.
      spans.flatMap(({ from, to }) => {
        const span = { from: toPosition(input, from), to: toPosition(input, to) };
        return stridesIn(new Calendar(grain, UTC), { type: "instant" }, { type: "instant" }, span);
      })
    : spans.flatMap((span) => stridesIn(new Calendar(grain, zone), input, output, span));
  const joined: Stride[] = [];
  for (const stride of found) {
    const last = joined.at(-1);
    if (last && continues(last, stride)) joined[joined.length - 1] = { ...last, to: stride.to };
    else joined.push(stride);
  }
  return joined;
}

function stridesIn(calendar: Calendar, input: Axis, output: Axis, span: Span): Stride[] {
  const { grain } = calendar;
  const step = grain.unit in MONTHS_IN ? undefined : grain.ms;
  const around = { from: span.from - DAY, to: span.to + 1 };
  const breaks = [calendar.zone, ...("zone" in input ? [input.zone] : [])]
    .flatMap((zone) => zone.changes(around))
    .flatMap(({ at, shift }) => [at, at + Math.max(-shift, 0)])
    .sort((a, b) => a - b);
  const found: Stride[] = [];
  for (let start = span.from; start < span.to; ) {
    const nextBreak = breaks.find((time) => time >= start);
    const evenUntil = nextBreak === undefined ? span.to : Math.min(span.to, calendar.floor(nextBreak - 1));
    const even = step !== undefined && evenUntil > start;
    const end = even ? evenUntil : calendar.next(start);
    const [from, to] = [toPosition(input, start), toPosition(input, end)];
    if (from < to) {
      found.push({ from, to, label: toPosition(output, start), step: even || to - from === step ? step : undefined });
    }
    start = end;
  }
  return found;
}

function continues(first: Stride, second: Stride): boolean {
  const distance = second.from - first.from;
  return (
    first.step !== undefined &&
    first.step === second.step &&
    distance % first.step === 0 &&
    second.label - first.label === distance
  );
}
