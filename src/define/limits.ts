import { badJob } from "../errors.js";
import { DAY, MAX_DURATION } from "../time/duration.js";

/** The most that is accepted of each thing. A test keeps the table in docs/limits.md equal to this. */
export const LIMITS = {
  measures: 10_000,
  dimensions: 1000,
  syncColumns: 10_000,
  levels: 100,
  rollingViews: 1000,
  queueRollups: 1000,
  notifyRules: 1000,
  stages: 16,
  fragmentValues: 200_000,
  topK: 1000,
  histogramBounds: 200,
  countByValues: 10_000,
  bloomCapacity: 10_000_000,
  batchSize: 1_000_000,
  durationDays: MAX_DURATION / DAY,
  timeoutDays: 1,

  jobNameLength: 64,
  stageNameLength: 30,
  projectNameLength: 200,
  postgresNameBytes: 63,
  dorisNameBytes: 64,

  /** INDEX_MAX_KEYS. */
  postgresKeyColumns: 32,
  /** MaxHeapAttributeNumber. */
  postgresTableColumns: 1600,
  /** A comparison selects each of them twice, and a select list ends at 1,664 entries. */
  postgresValueColumns: 830,

  dorisTickCopyRows: 10_000_000,
  queryRerunBuckets: 2_000_000_000,
  queryValues: 10_000,
  queryProbes: 200,
  queryCharacters: 1_000_000,
  /** The most that PostgreSQL's protocol can bind. */
  params: 65_535,
  resultRows: 500_000,
  resultBytes: 50_000_000,
  shownDifferences: 1000,
  concurrency: 64,
  importFileBytes: 1024 * 1024,
  importDepth: 200,
  logBacklogBytes: 1_000_000,
} as const;

export function overLimit(count: number, what: string, limit: number): string {
  return `${count.toLocaleString("en-US")} ${what}, and the limit is ${limit.toLocaleString("en-US")}`;
}

/** Refuses a job that has more of something than `limit`. */
export function checkLimit(count: number, what: string, limit: number, hint: string): void {
  if (count > limit) throw badJob(`it has ${overLimit(count, what, limit)}`, hint);
}

/** Refuses a definition with too many parts. Call it before the other checks, whose cost grows with each part. */
export function checkSizes(options: unknown): void {
  for (const [field, what, limit] of [
    ["measures", "measures", LIMITS.measures],
    ["dimensions", "dimensions", LIMITS.dimensions],
    ["keyColumns", "keyColumns", LIMITS.dimensions],
    ["columns", "columns", LIMITS.syncColumns],
    ["levels", "levels", LIMITS.levels],
    ["rollingViews", "rolling views", LIMITS.rollingViews],
    ["rollups", "rollups", LIMITS.queueRollups],
    ["notify", "notify rules", LIMITS.notifyRules],
  ] as const) {
    const value = (options as Record<string, unknown> | undefined)?.[field];
    if (typeof value !== "object" || value === null) continue;
    checkLimit((Array.isArray(value) ? value : Object.keys(value)).length, what, limit, "Split it into several jobs.");
    if (field === "rollups") Object.values(value).forEach(checkSizes);
  }
}
