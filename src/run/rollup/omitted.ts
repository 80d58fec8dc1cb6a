// Records what the tables lack at their start, and what a rebuild has carried, so that rolling views can leave it out.
import { probe } from "../../engines/probe.js";
import { levelProgress, widenAll } from "../../plan/owed.js";
import { noteCarriedKeys } from "../../plan/unkeyed.js";
import { noteOmitted, viewedLevels } from "../../plan/windows.js";
import { ALL_TIME, clip, hull, intersect, subtract } from "../../time/span.js";
import { coverageOf, type JobContext, type PassContext } from "./context.js";

/** Records the rows that `since` leaves out. That is stored, because a purge may take them from the source. */
export async function rememberOmitted({ tables, reader, progress, request }: PassContext): Promise<void> {
  const { since } = tables;
  if (since === undefined || (request.kind === "tick" && progress.omitted)) return;
  for (const level of viewedLevels(tables)) {
    // A table may have history from before `since`.
    const { first = since } = levelProgress(progress, level);
    const to = first < level.calendar.floor(since) ? first : since;
    if ((progress.firstRow ?? Infinity) >= to) continue;
    const last = await probe(reader, "source", "last", { from: ALL_TIME.from, to });
    if (last !== undefined) noteOmitted(progress, { from: Math.min(progress.firstRow ?? last, last), to: last + 1 });
  }
}

/** At a swap: records the history that `--drop-history` has left out of the new tables. */
export function noteDroppedHistory({ tables: { levels }, progress, now }: JobContext): void {
  const { first: to = now, carry } = levelProgress(progress, levels[0]);
  const former = carry?.mayDrop && carry.from ? progress.rebuilding?.previous[carry.from.name] : undefined;
  if (former?.first === undefined) return;
  // The oldest row may have been anywhere in its bucket, so only that bucket's end is sure to come after it.
  const from = former.first + (former.signature.parts?.grain?.ms ?? 1) - 1;
  if (from < to) noteOmitted(progress, { from, to });
}

/** At a swap: carrying skips the empty time between its chunks, which would pass for time that has the new keys. */
export function joinCarriedKeys(context: JobContext): void {
  const { tables, progress } = context;
  const whole = hull(viewedLevels(tables).flatMap((level) => widenAll(level, progress.unkeyed ?? [])));
  for (const level of tables.levels) {
    const { carry } = levelProgress(progress, level);
    if (!whole || !carry?.from || !level.origin) continue;
    const carried = clip(subtract(carry.spans, carry.released), whole);
    // A coarser bucket may end in time that the finest level has read from the source.
    const spans = level.input ? intersect(carried, coverageOf(context).expired(tables.levels[0])) : carried;
    noteCarriedKeys(progress, level.origin, spans, carry.isTrusted);
  }
}
