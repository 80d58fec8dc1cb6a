import { type Kind, KINDS } from "../plan/progress.js";
import type { Moment } from "../time/moment.js";
import { PASS_WAIT_MS } from "./pass.js";
import type { PassReport } from "./report.js";
import type { JobRunner } from "./runner.js";

interface DueOptions {
  /** Just this kind, due or not. */
  readonly kind: Kind | undefined;
  readonly now: Moment | undefined;
  readonly shouldStop: () => boolean;
  readonly isCancelled: (kind: Kind) => boolean;
}

/** Runs each kind that is due, once. */
export async function runDue(runner: JobRunner, options: DueOptions): Promise<PassReport[]> {
  const { kind: only, now, shouldStop } = options;
  const reports: PassReport[] = [];
  for (const kind of only ? [only] : KINDS) {
    // The tick always takes a turn, which also tells what else is due.
    if (!only && kind !== "tick" && (shouldStop() || !runner.isDue(kind, false))) continue;
    let wasCancelled = false;
    const isCancelled = (): boolean => (wasCancelled = options.isCancelled(kind));
    const report = await runner.pass({ kind, now, onlyIfDue: !only, waitMs: PASS_WAIT_MS, shouldStop, isCancelled });
    if (report) reports.push(report);
    else if (!wasCancelled) runner.session.events.emit("notDue", runner.session.job.name, kind);
    // Continue after FAILED or TOO_BIG. Any other error would fail the remaining kinds too.
    if (report?.errorCode && !["FAILED", "TOO_BIG"].includes(report.errorCode)) break;
  }
  return reports;
}
