import type { EventEmitter } from "node:events";
import type { Kind, Progress } from "../plan/progress.js";
import type { PassReport } from "./report.js";

interface Advance {
  readonly job: string;
  readonly kind: Kind | "verify";
  /** Event time covered, and still to cover. */
  readonly doneMs: number;
  readonly leftMs: number;
}

export type RunEvents = EventEmitter<{
  /** A pass has ended. `isRecorded` is false when its outcome could not be stored in progress. */
  pass: [report: PassReport, isRecorded: boolean];
  /** A pass took its turn, and found that it was not due. */
  notDue: [job: string, kind: Kind];
  /** Progress as it was just read or saved. */
  progress: [job: string, progress: Progress];
  advance: [advance: Advance];
  /** An error that is about to be retried. */
  retry: [job: string, error: unknown];
}>;
