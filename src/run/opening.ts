import { probe } from "../engines/probe.js";
import { openSweep, openTick, watermarkOf } from "../plan/open.js";
import { bucketsOf, owe, stateOf } from "../plan/owed.js";
import type { Kind } from "../plan/progress.js";
import { past, type Scene } from "./survey.js";

/** Owes what a pass of this kind must cover. A re-run brings its own spans. */
export async function openPass(scene: Scene, kind: Kind): Promise<void> {
  const { bound, reader, progress, now } = scene;
  const { job } = bound;
  if (kind === "tick") {
    const since = watermarkOf(progress, kind, now) - job.rhythms.tick.lookback;
    openTick(bound, progress, now, job.track?.by === "arrival" ? await reader.arrivals(since) : []);
  } else if (kind === "hourly" || kind === "daily") {
    // Another table can change a bucket while the source's partitions stay as they are.
    const readsSourceAlone = job.shape.type === "measures" && !job.source.join;
    openSweep(bound, progress, kind, now, readsSourceAlone ? await reader.partitions() : []);
  } else if (kind === "backfill" && progress.pending?.includes(kind)) {
    await oweEarlierRows(scene);
  }
  const pending = progress.pending?.filter((each) => each !== kind) ?? [];
  if (pending.length > 0) progress.pending = pending;
  else delete progress.pending;
}

/** History may be loaded between `apply` and the first run. */
async function oweEarlierRows({ bound, reader, progress, now }: Scene): Promise<void> {
  const from = await probe(reader, "source", "first", past(bound.levels[0], now));
  if (from === undefined) return;
  for (const level of bound.levels.filter(({ input }) => !input)) {
    const to = stateOf(progress, level).owed.backfill?.[0]?.from ?? progress.createdAt;
    owe(progress, level, "backfill", bucketsOf(bound, level, [{ from, to }], now));
  }
}
