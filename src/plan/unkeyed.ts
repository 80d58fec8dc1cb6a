// Carried history has NULL for a dimension that was added later, and the old values of one that was edited. A query must
// not take those for the rows' own.
import { intersect, type Span, subtract, union } from "../time/span.js";
import type { Origin } from "./level.js";
import type { Progress } from "./progress.js";

/** Where the job's tables do not know this dimension's values. */
export function unkeyedIn({ unkeyed = [] }: Progress, dimension: string): Span[] {
  return union(unkeyed.filter((span) => span.dimension === dimension.toLowerCase()));
}

function addUnkeyed(progress: Progress, name: string, spans: readonly Span[]): void {
  const dimension = name.toLowerCase();
  const others = (progress.unkeyed ?? []).filter((span) => span.dimension !== dimension);
  const own = union([...unkeyedIn(progress, dimension), ...spans]);
  if (own.length > 0) progress.unkeyed = [...others, ...own.map((span) => ({ ...span, dimension }))];
}

/** Records that these spans were carried from an origin. A renamed dimension lacks what it lacked before. */
export function noteCarriedKeys(progress: Progress, origin: Origin, spans: readonly Span[], isTrusted?: boolean): void {
  const { newKeys, editedKeys, renamedKeys } = origin;
  for (const name of [...newKeys, ...(isTrusted ? [] : editedKeys)]) addUnkeyed(progress, name, spans);
  for (const { from, to } of renamedKeys) addUnkeyed(progress, to, intersect(unkeyedIn(progress, from), spans));
}

export function forgetUnkeyed(progress: Progress, name: string): void {
  const left = progress.unkeyed?.filter(({ dimension }) => dimension !== name.toLowerCase());
  if (left?.length) progress.unkeyed = left;
  else delete progress.unkeyed;
}

/** Records that these spans were computed from the source. */
export function noteReadKeys(progress: Progress, spans: readonly Span[]): void {
  const left = progress.unkeyed?.flatMap((span) =>
    subtract([span], spans).map((part) => ({ ...part, dimension: span.dimension })),
  );
  if (left?.length) progress.unkeyed = left;
  else delete progress.unkeyed;
}
