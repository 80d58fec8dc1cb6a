import { checkLimit, LIMITS } from "./limits.js";

/** By field of a definition: what it holds, and how many of those it may. */
const COLLECTIONS: readonly (readonly [field: string, what: string, limit: number])[] = [
  ["measures", "measures", LIMITS.measures],
  ["dimensions", "dimensions", LIMITS.dimensions],
  ["keyColumns", "keyColumns", LIMITS.dimensions],
  ["columns", "columns", LIMITS.syncColumns],
  ["levels", "levels", LIMITS.levels],
  ["rollingViews", "rolling views", LIMITS.rollingViews],
  ["rollups", "rollups", LIMITS.queueRollups],
  ["notify", "notify rules", LIMITS.notifyRules],
];

function sizeOf(value: unknown): number {
  if (Array.isArray(value)) return value.length;
  return typeof value === "object" && value !== null ? Object.keys(value).length : 0;
}

/** Refuses a definition with too many parts. It comes before the other checks, whose cost grows with each part. */
export function checkSizes(options: unknown): void {
  for (const [field, what, limit] of COLLECTIONS) {
    const size = sizeOf((options as Record<string, unknown> | undefined)?.[field]);
    checkLimit(size, what, limit, "Split it into several jobs.");
  }
}
