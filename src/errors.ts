/**
 * - `BAD_USAGE`, `BAD_JOB`: the user must change something; the command exits 2.
 * - `UNREACHABLE`, `TRANSIENT`: a passing fault, worth another try.
 * - `TOO_BIG`: a statement ran out of time or memory, so a smaller chunk may succeed.
 * - `BUSY`: another runner holds the job.
 * - `LOCKED`: another session holds a lock that the job needs, or waited for one that the job held.
 * - `FAILED`: any other refusal by the database.
 */
export type ErrorCode =
  "BAD_USAGE" | "BAD_JOB" | "UNREACHABLE" | "TRANSIENT" | "TOO_BIG" | "BUSY" | "LOCKED" | "FAILED";

/** A failure whose message names the cause and whose `hint` names the remedy. */
export class TidemarkError extends Error {
  override readonly name = "TidemarkError";
  readonly code: ErrorCode;
  readonly hint: string | undefined;

  constructor(code: ErrorCode, message: string, options: { hint?: string | undefined; cause?: unknown } = {}) {
    super(message, options.cause === undefined ? {} : { cause: options.cause });
    this.code = code;
    this.hint = options.hint;
  }
}

/** Thrown when a chunk was too big and the next will be smaller. */
export class ChunkSplit extends Error {}

export function badJob(message: string, hint: string): TidemarkError {
  return new TidemarkError("BAD_JOB", message, { hint });
}

export function badUsage(message: string, hint: string): TidemarkError {
  return new TidemarkError("BAD_USAGE", message, { hint });
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is TidemarkError {
  return error instanceof TidemarkError && codes.includes(error.code);
}

/** The cause, then the remedy. */
export function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  if (!(error instanceof TidemarkError) || !error.hint) return error.message;
  return `${error.message.replace(/\.$/, "")}. ${error.hint}`;
}
