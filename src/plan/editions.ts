// A column's edition rises with each edit that sets its old values apart, and falls when `--trust-history` takes that back.
// So a follower can tell whether its own old buckets still mean the same, however late it looks.
import type { Progress } from "./progress.js";

export function editionOf({ editions = {} }: Progress, name: string): number {
  return new Map(Object.entries(editions)).get(name.toLowerCase()) ?? 0;
}

export function moveEditions(progress: Progress, names: readonly string[], by: number): void {
  for (const name of by === 0 ? [] : names)
    progress.editions = { ...progress.editions, [name.toLowerCase()]: editionOf(progress, name) + by };
}
