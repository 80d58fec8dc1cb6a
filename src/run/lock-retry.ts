import pRetry from "p-retry";
import { hasCode } from "../errors.js";
import { SECOND } from "../time/duration.js";

const PAUSES = { retries: Infinity, minTimeout: 200, maxTimeout: 2 * SECOND, randomize: true };

/** Repeats `work` while it fails with LOCKED, until `patienceMs` after the first such failure. */
export function retryWhileLocked<T>(
  work: () => Promise<T>,
  patienceMs: number,
  onRetry: (error: unknown) => void,
): Promise<T> {
  let deadline: number | undefined;
  return pRetry(work, {
    ...PAUSES,
    shouldRetry({ error }) {
      if (!hasCode(error, "LOCKED")) return false;
      deadline ??= performance.now() + patienceMs;
      if (performance.now() >= deadline) return false;
      onRetry(error);
      return true;
    },
  });
}
