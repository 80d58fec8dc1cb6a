import { markUnread } from "../../plan/expiry.js";
import { levelsAbove } from "../../plan/level.js";
import { openSweep, openTick, watermarkOf, windowOf } from "../../plan/open.js";
import { bucketsOf, levelProgress, marked, owe, widenAll } from "../../plan/owed.js";
import { isScheduled, isSweep, type Kind } from "../../plan/progress.js";
import { recordReplay } from "../../plan/standby.js";
import { isTimeless } from "../../time/grain.js";
import { ALL_TIME, union } from "../../time/span.js";
import { openAudit } from "./audit.js";
import { coverageOf, firstIn, type JobContext } from "./context.js";
import { markUnfilled } from "./history.js";
import { skippablePartitions } from "./partitions.js";

/** Owes what a pass of this kind must cover. A re-run brings its own spans. */
export async function openPass(context: JobContext, kind: Kind): Promise<void> {
  const { tables, reader, progress, now } = context;
  const { job } = tables;
  // Read first, so that all which the pass then reads is at least as new.
  const replay = isScheduled(kind) ? await tables.replay?.() : undefined;
  const before = isScheduled(kind) ? watermarkOf(progress, kind, now) : now;
  if (kind === "tick") {
    const since = watermarkOf(progress, kind, now) - job.rhythms.tick.lookback;
    markUnread(tables, progress, coverageOf(context), now);
    openTick(tables, progress, now, job.track?.by === "arrival" ? await reader.arrivals(since) : []);
  } else if (isSweep(kind)) {
    const partitions = await skippablePartitions(context);
    const window = windowOf(tables, progress, kind, now);
    openSweep(tables, progress, kind, now, partitions);
    if (kind === "daily") {
      // Rows may have come back where no probe watches.
      for (const level of tables.levels) owe(progress, level, kind, marked(progress, level, "held"));
      // The audit skips the finest level's holds, and each level that reads the source must name them too.
      for (const level of tables.levels.filter(({ input }) => !input))
        owe(progress, level, kind, widenAll(level, marked(progress, tables.levels[0], "held")));
      await openAudit(context, window.from, partitions);
    }
  } else if (kind === "backfill" && progress.pending?.includes(kind)) {
    await oweEarlierRows(context);
  }
  if (isScheduled(kind)) recordReplay(progress, kind, replay, before, now);
  const pending = progress.pending?.filter((each) => each !== kind) ?? [];
  if (pending.length > 0) progress.pending = pending;
  else delete progress.pending;
}

/** The source's rows that are in no bucket: they have no usable time, or wait for theirs. */
export async function countUncounted({ tables: { levels, cursor }, reader, now }: JobContext): Promise<number> {
  const { calendar } = levels[0];
  return isTimeless(calendar.grain) ? 0 : reader.uncounted(cursor ? ALL_TIME.to : calendar.next(now));
}

/** History may be loaded between `apply` and the first run. */
async function oweEarlierRows(context: JobContext): Promise<void> {
  const { tables, progress, now } = context;
  const from = await firstIn(context, "source");
  if (from === undefined) return;
  for (const level of tables.levels.filter(({ input }) => !input)) {
    // Where the level is removed, those above it owe its history.
    const owing = [level, ...(marked(progress, level, "removed").length > 0 ? levelsAbove(tables, level) : [])];
    const [owed] = union(owing.flatMap((each) => levelProgress(progress, each).owed.backfill ?? []));
    const to = owed?.from ?? progress.createdAt;
    const earlier = bucketsOf(tables, level, [{ from, to }], now);
    owe(progress, level, "backfill", earlier);
    if (progress.horizon === undefined) markUnfilled(context, level, earlier);
  }
}
