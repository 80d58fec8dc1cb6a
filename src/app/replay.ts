import { readFile } from "node:fs/promises";
import type { JobDefinition } from "../define/definition.js";
import { count, max, sum } from "../measures/index.js";
import { defineRollup } from "../define/rollup.js";
import { EARTHQUAKES_COUNTED, insertEarthquakes } from "../engines/samples.js";
import { TidemarkError } from "../errors.js";
import { SCHEDULED_KINDS, type ScheduledKind } from "../plan/progress.js";
import { floorTo } from "../time/calendar.js";
import { DAY, HOUR, MINUTE } from "../time/duration.js";
import type { Tidemark, VerifyResult } from "./api.js";

const DATA = new URL("../../data/earthquakes.csv", import.meta.url);
/** A tick per replayed minute would take too long to watch. */
const STEP = 30 * MINUTE;
const DAILY_AT = 3.5 * HOUR;

export const EARTHQUAKE_JOB: JobDefinition = defineRollup({
  name: "earthquakes",
  source: { table: "earthquakes", timeColumn: "occurred_at", timeZone: "UTC" },
  target: "earthquakes_1m",
  dimensions: ["network"],
  measures: { events: count(), strongest: max("magnitude"), felt_reports: sum("felt") },
  schedule: `*/${STEP / MINUTE} * * * *`,
});

export interface ReplayResult {
  readonly events: number;
  readonly counted: number;
  /** Events by the kind of pass that first counted them, and how many such passes ran. */
  readonly byKind: Record<ScheduledKind, { passes: number; events: number }>;
  /** What a job that only rereads the five minutes before its newest bucket ends up with. */
  readonly windowAlone: number;
  readonly verify: VerifyResult;
}

interface Quake {
  readonly occurred: number;
  readonly published: number;
  readonly fields: readonly string[];
}

async function readEarthquakes(): Promise<Quake[]> {
  const lines = (await readFile(DATA, "utf8")).trim().split(/\r?\n/).slice(1);
  return lines
    .map((line) => line.split(","))
    .map((fields) => ({ occurred: Date.parse(fields[0] ?? ""), published: Date.parse(fields[1] ?? ""), fields }));
}

export interface ReplayOptions {
  readonly kinds?: readonly ScheduledKind[];
  readonly stepMs?: number;
  readonly onStep?: (done: number, total: number) => void;
}

/** Feeds the events to the table `earthquakes` as they were published, and runs the job on that clock. */
export async function replay(tidemark: Tidemark, options: ReplayOptions = {}): Promise<ReplayResult> {
  const { kinds = SCHEDULED_KINDS, stepMs = STEP, onStep } = options;
  const quakes = await readEarthquakes();
  const start = floorTo(quakes[0]?.published ?? 0, stepMs);
  // It ends with the first daily sweep after the last arrival.
  const end = floorTo((quakes.at(-1)?.published ?? 0) - DAILY_AT, DAY) + DAY + DAILY_AT;
  const byKind = { tick: { passes: 0, events: 0 }, hourly: { passes: 0, events: 0 }, daily: { passes: 0, events: 0 } };
  let counted = 0;
  for (let now = start; now <= end; now += stepMs) {
    const arrived = quakes.filter(({ published }) => published > now - stepMs && published <= now);
    if (arrived.length > 0) await tidemark.sql(insertEarthquakes(arrived.map(({ fields }) => fields)));
    // Each kind is run by name, so that the events it adds can be counted before the next.
    const isDue = { tick: true, hourly: now % HOUR === 0, daily: now % DAY === DAILY_AT };
    for (const kind of kinds.filter((each) => isDue[each])) {
      const [pass] = (await tidemark.run({ kind, now: new Date(now) })).passes;
      if (pass?.outcome !== "success") throw new TidemarkError("FAILED", `the replay failed: ${pass?.error}`);
      const total = pass.rowsWritten > 0 ? Number((await tidemark.sql(EARTHQUAKES_COUNTED)).rows[0]?.events) : counted;
      byKind[kind].passes += 1;
      byKind[kind].events += total - counted;
      counted = total;
    }
    onStep?.(now - start, end - start);
  }
  const verify = await tidemark.verify({ now: new Date(end) });
  return { events: quakes.length, counted, byKind, windowAlone: windowAlone(quakes), verify };
}

/** Follows the usual hand-written job, run every minute: WHERE time > (newest bucket - 5 minutes). */
function windowAlone(quakes: readonly Quake[]): number {
  const minuteOf = ({ published }: Quake): number => Math.ceil(published / MINUTE);
  let anchor = -Infinity;
  let counted = 0;
  for (const minute of new Set(quakes.map(minuteOf))) {
    const seen = quakes.filter((quake) => minuteOf(quake) === minute && quake.occurred > anchor - 5 * MINUTE);
    counted += seen.length;
    anchor = Math.max(anchor, ...seen.map(({ occurred }) => floorTo(occurred, MINUTE)));
  }
  return counted;
}
