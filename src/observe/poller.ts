import type { Progress } from "../plan/progress.js";
import { SECOND } from "../time/duration.js";
import type { ObservedJob } from "./observed-job.js";

const PERIOD_MS = 5 * SECOND;
const READS_PER_PERIOD = 25;

interface Watched {
  readonly observed: ObservedJob;
  readonly read: () => Promise<Progress | undefined>;
}

/**
 * Rereads progress between passes, to learn what other runners did: one job at a time, the least recent first, and
 * at a rate that does not grow with the number of jobs. Returns a function that stops it.
 */
export function pollProgress(
  watched: readonly Watched[],
  onRead: (observed: ObservedJob, progress: Progress | undefined) => void,
): () => void {
  const triedAt = new Map<ObservedJob, number>();
  const lastAttempt = ({ observed }: Watched): number =>
    Math.max(observed.readAtMonotonic, triedAt.get(observed) ?? -Infinity);
  let isStopped = false;
  let timer: NodeJS.Timeout | undefined;

  const round = async (): Promise<void> => {
    const due = watched.filter((each) => performance.now() - lastAttempt(each) > PERIOD_MS / 2);
    for (const { observed, read } of due
      .sort((a, b) => lastAttempt(a) - lastAttempt(b) || 0)
      .slice(0, READS_PER_PERIOD)) {
      triedAt.set(observed, performance.now());
      const before = observed.progress;
      // A failed read is ignored, because the next pass reports the same error.
      const answer = await read().then(
        (progress) => ({ progress }),
        () => undefined,
      );
      if (isStopped) return;
      if (!answer) break;
      // A turn that ended during the read may have newer progress, and a counter must never go down.
      if (observed.progress === before) onRead(observed, answer.progress);
    }
    timer = setTimeout(() => void round(), PERIOD_MS).unref();
  };
  void round();
  return () => {
    isStopped = true;
    clearTimeout(timer);
  };
}
