import { DAY } from "../time/duration.js";
import { isTimeless } from "../time/grain.js";
import { hull, type Span } from "../time/span.js";
import type { BoundJob, Level, Origin } from "./level.js";
import type { FormerLevel, Progress } from "./progress.js";

/** By level: the table that it is still taking its history from. */
export function pendingFormers(levels: Progress["levels"]): Map<string, FormerLevel[]> {
  return new Map(Object.entries(levels).flatMap(([name, { carry }]) => (carry?.from ? [[name, [carry.from]]] : [])));
}

/**
 * By level: the tables that may give it history after a change. A rebuilt level has its own. A new one that reads the
 * source has those of the levels that the job drops, if they counted the same rows.
 */
export function formersAfterChange(
  levels: readonly Level[],
  previous: Progress["levels"],
  rekeyed: readonly string[],
): Map<string, FormerLevel[]> {
  const all = Object.entries(previous).map(([name, { signature }]) => ({ name, signature }));
  const dropped = all.filter((former) => !levels.some(({ name }) => name === former.name));
  const formers = pendingFormers(previous);
  for (const { name, input, signature } of levels) {
    const alike = dropped.filter((former) => former.signature.rows === signature.rows);
    if (rekeyed.includes(name))
      formers.set(
        name,
        all.filter((former) => former.name === name),
      );
    else if (!input && !Object.hasOwn(previous, name)) formers.set(name, alike.reverse());
  }
  return formers;
}

/** The measures, and the columns of a query or a copy, that a job has or has had, in lower case. */
export function knownColumns({ levels, formerMeasures = {} }: Progress): string[] {
  const stored = Object.values(levels).flatMap(({ signature: { measures, parts } }) => [
    ...Object.keys(measures),
    ...(parts?.outputs ?? []),
  ]);
  return [...new Set([...stored, ...Object.keys(formerMeasures)].map((name) => name.toLowerCase()))];
}

const MAX_EDGE_SAMPLES = 500;

/** Why the origin's rows in these spans cannot be carried over, if they cannot. */
export function obstacleTo({ calendar, signature }: Level, origin: Origin, spans: readonly Span[]): string | undefined {
  const whole = hull(spans);
  if (origin.obstacle || !whole || isTimeless(calendar.grain) || signature.parts?.shape === "sync")
    return origin.obstacle;
  // Two zones may agree for only a part of each year.
  const step = Math.max(DAY, Math.ceil((whole.to - whole.from) / MAX_EDGE_SAMPLES));
  for (let time = whole.from; time < whole.to; time += step) {
    const edges = [calendar.floor(time), calendar.next(time)];
    if (edges.some((edge) => origin.calendar.floor(edge) !== edge))
      return `its buckets in ${origin.calendar.zone.name} do not fit in those of ${calendar.zone.name}`;
  }
  return undefined;
}

/** Keeps `Signature.parts` up to date, since they can change without a change of definition. */
export function recordParts({ levels }: Pick<BoundJob, "levels">, progress: Progress): void {
  for (const { name, signature } of levels) {
    const state = progress.levels[name];
    if (state) state.signature = { ...state.signature, parts: signature.parts };
  }
}
