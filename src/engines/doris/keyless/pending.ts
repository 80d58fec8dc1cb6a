// Release 0.1.0 saved some buckets' new rows in a pending table, deleted those buckets, and loaded the saved rows. If it
// crashed after the DELETE, that table may be their only copy.
import type { TableName } from "../../../define/job.js";
import { TidemarkError } from "../../../errors.js";
import { hash } from "../../../hash.js";
import { definitionChange } from "../../../plan/definition.js";
import { activeProgress, owns } from "../../../plan/ownership.js";
import { fromPosition } from "../../../time/axis.js";
import type { Turn } from "../../engine.js";
import { isRebuilding } from "../../sql/layout.js";
import { within } from "../../sql/select.js";
import { isKeyless } from "../../sql/sync-compare.js";
import type { JobAccess } from "../access.js";
import type { DorisTable } from "../catalog.js";
import { dropTable } from "../ddl.js";
import { dorisDialect, id, quote, tableId } from "../dialect.js";
import type { Lease } from "../lease/lease.js";

export function pendingTableOf({ schema, name }: TableName): TableName {
  return { schema, name: `tidemark_pending_${hash([name])}` };
}

/** A condition on the time that the pending rows cover: whole buckets, if they are known to be the job's. */
async function coveredBy({ bound, query }: JobAccess, pending: DorisTable, hasSameBuckets: boolean): Promise<string> {
  const [{ time, calendar }] = bound.levels;
  const [column] = pending.key.map(id);
  if (!column) return "TRUE";
  const axis = hasSameBuckets ? time?.axis : undefined;
  const edge = (end: string): string => (axis ? dorisDialect.position(axis, `${end}(${column})`) : `${end}(${column})`);
  const [row] = await query(
    `SELECT ${edge("min")} AS earliest, ${edge("max")} AS latest FROM ${tableId(pending.name)}`,
  );
  if (!row?.earliest || !row.latest) return "FALSE";
  if (!axis) return `${column} >= ${quote(row.earliest)} AND ${column} <= ${quote(row.latest)}`;
  const span = { from: fromPosition(axis, Number(row.earliest)), to: fromPosition(axis, Number(row.latest)) + 1 };
  return within(dorisDialect, column, axis, [calendar.widen(span)]);
}

/**
 * Returns whether there was a pending table. If the target has rows in its time, the DELETE never ran or the load did.
 * The buckets are still owed either way.
 */
async function finish(job: JobAccess, lease: Lease, target: TableName, hasSameBuckets: boolean): Promise<boolean> {
  const pending = await job.catalog.exactly(pendingTableOf(target));
  if (!pending) return false;
  const [into, from] = [tableId(target), tableId(pending.name)];
  const table = await job.catalog.exactly(target);
  if (table && table.model !== "UNIQUE") {
    const permit = { ...(await lease.permit(0)), table: into };
    const list = pending.columns.map(({ name }) => id(name)).join(", ");
    const isDeleted = `(SELECT count(*) FROM ${into} WHERE ${await coveredBy(job, pending, hasSameBuckets)}) = 0`;
    const rows = `SELECT ${list} FROM ${from}\nWHERE ${isDeleted} AND ${permit.guard}`;
    await lease.load(permit, `INSERT INTO ${into} WITH LABEL ${permit.label} (${list})\n${rows}`, job.settings);
  }
  // This also shows that the load passed its guard.
  await lease.confirm();
  await job.client.send(dropTable(pending.name));
  return true;
}

/**
 * Finishes such a rewrite before anything is concluded from the target. That happens at once only if the stored progress
 * is this job's as it is now. Any other turn is refused by its runner, or is a set-up, which calls `alter` once it has
 * taken the target.
 */
export async function finishingPending(job: JobAccess, lease: Lease, turn: Turn): Promise<Turn> {
  const [layout] = job.bound.levels;
  const isRebuiltCopy = job.bound.job.shape.type === "sync" && isRebuilding(layout);
  if (!isRebuiltCopy && (!isKeyless(layout) || layout.existing?.model === "UNIQUE")) return turn;
  const progress = activeProgress(lease.progress);
  if (progress && owns(progress, layout.target) && definitionChange(job.bound, progress).changes.length === 0) {
    await finish(job, lease, layout.table, true);
    return turn;
  }
  return {
    ...turn,
    async alter(statements) {
      // What the rebuild will carry over was surveyed without the pending rows.
      if (isRebuiltCopy && (await finish(job, lease, layout.target, false)))
        throw new TidemarkError("TRANSIENT", "a rewrite that release 0.1.0 left unfinished had to be finished first");
      await finish(job, lease, layout.table, false);
      return turn.alter(statements);
    },
  };
}
