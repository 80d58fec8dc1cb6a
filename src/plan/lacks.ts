// What a follower cannot give, because a column of its source was added or edited later. `run/follow/lacks.ts` finds that.
import type { Uses } from "../define/named-columns.js";
import { ALL_TIME, type Span, union } from "../time/span.js";
import type { Lack } from "./dependency-state.js";
import type { Level } from "./level.js";
import type { Progress } from "./progress.js";

/** What a job lacks, for its own followers, where it lacks a column that decides which rows it counts. */
export const ALL_COLUMNS = "*";

/** The columns of the job's own tables that depend on a column of its source. */
export function namesOf({ measures, dimensions, isWhole }: Uses): readonly string[] {
  return isWhole ? [ALL_COLUMNS] : [...measures, ...dimensions];
}

export function lacksIn({ following }: Progress): readonly Lack[] {
  return following?.lacks ?? [];
}

export function spanOf({ to }: Lack): Span {
  return { from: ALL_TIME.from, to };
}

export function describeColumn(column: string): string {
  return column === ALL_COLUMNS ? "a column in the source" : `the column ${column}`;
}

/** Those that matter to a reader of these measures and dimensions. */
export function lacksFor(progress: Progress, measures: readonly string[], dimensions: readonly string[]): Lack[] {
  return lacksIn(progress).filter(
    (lack) =>
      lack.isWhole ||
      measures.some((name) => lack.measures.includes(name)) ||
      dimensions.some((name) => lack.dimensions.includes(name.toLowerCase())),
  );
}

/** The buckets that have rows from both sides of one of these times. A seam that is not known may be in any. */
export function straddling({ calendar }: Level, seams: readonly number[]): Span[] {
  return union(seams.map((to) => calendar.widen({ from: to < ALL_TIME.to ? to : ALL_TIME.from, to })));
}

/**
 * By measure: the buckets that a level writes as NULL for a lack. One that reads the source keeps its older values, since
 * the upstream's `keep` may leave it the only table that has them.
 */
export function nulledIn(progress: Progress, level: Level): Record<string, Span[]> {
  const nulled = new Map<string, Span[]>();
  for (const lack of level.signature.parts?.shape === "measures" ? lacksIn(progress) : []) {
    const spans = level.input ? [level.calendar.widen(spanOf(lack))] : straddling(level, lack.seams);
    for (const measure of lack.measures) nulled.set(measure, union([...(nulled.get(measure) ?? []), ...spans]));
  }
  return Object.fromEntries(nulled);
}

/** Records that `--force` has computed this span from the source. The next turn finds what the source still lacks. */
export function noteForced(progress: Progress, { from, to }: Span): void {
  if (!progress.following?.lacks) return;
  const lacks = progress.following.lacks.map((lack) => ({
    ...lack,
    seams: lack.seams.filter((seam) => seam <= from || seam > to),
    ...(lack.kept !== undefined && lack.kept <= to && { kept: Math.min(lack.kept, from) }),
  }));
  progress.following = { ...progress.following, lacks };
}
