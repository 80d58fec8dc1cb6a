import type { Level } from "../../plan/level.js";

/**
 * The smallest of the levels that another could read: the coarsest, and of those the one with the fewest dimensions.
 * `candidates` are in the job's order. A level that was added later may have less history than the `former` input, so
 * it takes that one's place only if it is built from it.
 */
export function chooseInput<Candidate extends Level>(
  candidates: readonly Candidate[],
  former: string | undefined,
): Candidate | undefined {
  const kept = candidates.find(({ name }) => name === former);
  return candidates
    .filter((level) => !kept || isBuiltFrom(level, kept))
    .reduce<Candidate | undefined>((best, level) => (!best || isSmaller(level, best) ? level : best), undefined);
}

function isBuiltFrom(level: Level | undefined, origin: Level): boolean {
  return level !== undefined && (level === origin || isBuiltFrom(level.input, origin));
}

function isSmaller(a: Level, b: Level): boolean {
  const [aMs, bMs] = [a.calendar.grain.ms, b.calendar.grain.ms];
  return aMs === bMs ? (a.dimensions?.length ?? Infinity) < (b.dimensions?.length ?? Infinity) : aMs > bMs;
}
