import type { Progress } from "./progress.js";

const REMOVED = "an earlier release stored this error, and its text was removed because it may quote a row";

/** Format 1 stored errors as the database gave them, and nothing tells which of them hold values of rows. */
export function withoutStoredErrors(progress: Progress): Progress {
  const { passes, queue } = progress;
  return {
    ...progress,
    passes: passes.map((pass) => (pass.error === undefined ? pass : { ...pass, error: REMOVED })),
    ...(queue?.lastError !== undefined && { queue: { ...queue, lastError: REMOVED } }),
  };
}
