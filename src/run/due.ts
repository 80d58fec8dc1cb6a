import { KINDS, type Kind } from "../plan/progress.js";
import type { Moment } from "../time/moment.js";
import type { PassReport } from "./report.js";
import { PATIENCE_MS, type Runner } from "./runner.js";

export interface DueOptions {
  /** Just this kind, due or not. */
  readonly kind: Kind | undefined;
  readonly now: Moment | undefined;
  readonly shouldStop: () => boolean;
  readonly isCalledOff: (kind: Kind) => boolean;
}

/** Runs each kind that is due, once. */
export async function runDue(runner: Runner, options: DueOptions): Promise<PassReport[]> {
  const { kind: only, now, shouldStop } = options;
  const reports: PassReport[] = [];
  for (const kind of only ? [only] : KINDS) {
    // The tick always takes a turn, which also tells what else is due.
    if (!only && kind !== "tick" && (shouldStop() || !runner.isDue(kind, false))) continue;
    let wasCalledOff = false;
    const isCalledOff = (): boolean => (wasCalledOff = options.isCalledOff(kind));
    const report = await runner.pass({ kind, now, onlyIfDue: !only, waitMs: PATIENCE_MS, shouldStop, isCalledOff });
    if (report) reports.push(report);
    else if (!wasCalledOff) runner.events.emit("notDue", runner.job.name, kind);
    // Only a fault in the data may spare the other kinds.
    if (report?.errorCode && !["FAILED", "TOO_BIG"].includes(report.errorCode)) break;
  }
  return reports;
}
