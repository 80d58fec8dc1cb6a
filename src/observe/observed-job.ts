import type { Job } from "../define/job.js";
import { owedBy } from "../plan/owed.js";
import { isScheduled, type Kind, type Progress } from "../plan/progress.js";
import type { PassReport } from "../run/report.js";
import { type Span, union } from "../time/span.js";

const MAX_REPAIRED_SPANS = 40;

/** A failure that could not be stored in progress, so only this process knows of it. */
interface UnrecordedFailure {
  readonly error: string;
  /** How many passes of its kind progress held at the time, if it had been read. */
  readonly after: number | undefined;
}

function passCount(progress: Progress, kind: Kind): number {
  return (progress.counters[kind]?.success ?? 0) + (progress.counters[kind]?.failure ?? 0);
}

/** The latest that this process knows of one job. Metrics and the status page read this, and never the database. */
export class ObservedJob {
  /** A file's path, when the file does not load. */
  readonly name: string;
  /** Unset when its definition is bad. */
  readonly job: Job | undefined;
  readonly unrecorded = new Map<Kind, UnrecordedFailure>();
  progress: Progress | undefined;
  /** When `progress` was last read from the database, even if there was none. */
  readAt: number | undefined;
  /** The same moment by `performance.now()`, which a step of the host's clock does not move. */
  readAtMonotonic = -Infinity;
  /** The spans that passes repaired. They are collected here, because progress keeps only the last few passes. */
  repaired: Span[] = [];

  constructor(name: string, job: Job | undefined) {
    this.name = name;
    this.job = job;
  }

  noteProgress(progress: Progress | undefined): void {
    this.progress = progress;
    this.readAt = Date.now();
    this.readAtMonotonic = performance.now();
    if (!progress) return;
    const repairs = progress.passes.flatMap(({ repaired = [] }) => repaired);
    if (repairs.length > 0) this.repaired = union([...this.repaired, ...repairs]).slice(-MAX_REPAIRED_SPANS);
    // Another runner may have done the pass that failed here.
    for (const [kind, { after }] of this.unrecorded) {
      const willRun = isScheduled(kind) || owedBy(progress, kind).length > 0;
      if (after !== passCount(progress, kind) || !willRun) this.unrecorded.delete(kind);
    }
  }

  /** Clears the failure of a kind that is not due, as no later pass would clear it. Returns whether there was one. */
  noteNotDue(kind: Kind): boolean {
    return this.unrecorded.delete(kind);
  }

  notePass({ kind, outcome, error = "" }: PassReport, isRecorded: boolean): void {
    if (isRecorded) this.unrecorded.delete(kind);
    else if (outcome === "failure") this.noteFailure(kind, error);
  }

  noteFailure(kind: Kind, error: string): void {
    const after = this.progress && passCount(this.progress, kind);
    // A bad definition stops every kind, but is reported only under "tick".
    this.unrecorded.set(this.job ? kind : "tick", { error, after });
  }
}
