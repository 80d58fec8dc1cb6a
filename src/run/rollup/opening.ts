import { openSweep, openTick, watermarkOf } from "../../plan/open.js";
import { bucketsOf, levelProgress, owe } from "../../plan/owed.js";
import type { Kind } from "../../plan/progress.js";
import { firstIn, type JobContext } from "./context.js";

/** Owes what a pass of this kind must cover. A re-run brings its own spans. */
export async function openPass(context: JobContext, kind: Kind): Promise<void> {
  const { tables, reader, progress, now } = context;
  const { job } = tables;
  if (kind === "tick") {
    const since = watermarkOf(progress, kind, now) - job.rhythms.tick.lookback;
    openTick(tables, progress, now, job.track?.by === "arrival" ? await reader.arrivals(since) : []);
  } else if (kind === "hourly" || kind === "daily") {
    // Another table can change a bucket while the source's partitions stay as they are.
    const readsSourceAlone = job.shape.type === "measures" && !job.source.join;
    openSweep(tables, progress, kind, now, readsSourceAlone ? await reader.partitions() : []);
  } else if (kind === "backfill" && progress.pending?.includes(kind)) {
    await oweEarlierRows(context);
  }
  const pending = progress.pending?.filter((each) => each !== kind) ?? [];
  if (pending.length > 0) progress.pending = pending;
  else delete progress.pending;
}

/** History may be loaded between `apply` and the first run. */
async function oweEarlierRows(context: JobContext): Promise<void> {
  const { tables, progress, now } = context;
  const from = await firstIn(context, "source");
  if (from === undefined) return;
  for (const level of tables.levels.filter(({ input }) => !input)) {
    const to = levelProgress(progress, level).owed.backfill?.[0]?.from ?? progress.createdAt;
    owe(progress, level, "backfill", bucketsOf(tables, level, [{ from, to }], now));
  }
}
