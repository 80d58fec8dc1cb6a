import type { Progress, ScheduledKind } from "./progress.js";

/** How far a source that is a standby has come. */
export interface Replay {
  /** When the last transaction that it has replayed committed. Unset if it has replayed none since it started. */
  readonly at: number | undefined;
  /** It is connected to its primary, and has replayed all that it has received. */
  readonly isCaughtUp: boolean;
}

/**
 * Records that a pass of this kind, opened `now`, sees only what the source has replayed. `before` is the watermark that
 * the pass found. With no `replay`, the source is no standby.
 */
export function recordReplay(
  progress: Progress,
  kind: ScheduledKind,
  replay: Replay | undefined,
  before: number,
  now: number,
): void {
  const { [kind]: _, ...replayed } = progress.standby?.replayed ?? {};
  if (replay) {
    const at = Math.min(replay.at ?? before, now);
    progress.standby = { replayed: { ...replayed, [kind]: at }, lagMs: replay.isCaughtUp ? 0 : now - at };
  } else if (Object.keys(replayed).length > 0) progress.standby = { replayed, lagMs: 0 };
  else delete progress.standby;
}
