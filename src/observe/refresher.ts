import type { Progress } from "../plan/progress.js";
import { SECOND } from "../time/duration.js";
import type { Card } from "./card.js";

const PERIOD_MS = 5 * SECOND;
const READS_PER_PERIOD = 25;

export interface Watched {
  readonly card: Card;
  readonly read: () => Promise<Progress | undefined>;
}

/**
 * Rereads progress between passes, to learn what other runners did: one job at a time, the least recent first, and
 * at a rate that does not grow with the number of jobs. Returns a function that stops it.
 */
export function keepFresh(
  watched: readonly Watched[],
  onRead: (card: Card, progress: Progress | undefined) => void,
): () => void {
  const triedAt = new Map<Card, number>();
  const lastLook = ({ card }: Watched): number => Math.max(card.readAtMonotonic, triedAt.get(card) ?? -Infinity);
  let isStopped = false;
  let timer: NodeJS.Timeout | undefined;

  const round = async (): Promise<void> => {
    const due = watched.filter((each) => performance.now() - lastLook(each) > PERIOD_MS / 2);
    for (const { card, read } of due.sort((a, b) => lastLook(a) - lastLook(b) || 0).slice(0, READS_PER_PERIOD)) {
      triedAt.set(card, performance.now());
      const before = card.progress;
      // Passes report the database's faults.
      const answer = await read().then(
        (progress) => ({ progress }),
        () => undefined,
      );
      if (isStopped) return;
      if (!answer) break;
      // A turn that ended meanwhile may know better, and a counter must never step back.
      if (card.progress === before) onRead(card, answer.progress);
    }
    timer = setTimeout(() => void round(), PERIOD_MS).unref();
  };
  void round();
  return () => {
    isStopped = true;
    clearTimeout(timer);
  };
}
