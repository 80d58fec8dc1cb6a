import type { Span } from "../../../time/span.js";
import type { Reader, Turn } from "../../engine.js";
import { layoutOf } from "../../sql/layout.js";
import { stagedReader, type StagedSlice, type Stager } from "../../sql/scratch.js";
import { isKeyless } from "../../sql/sync-compare.js";
import { checkMoves, mayRepeatKeys } from "../../transfer/repeated-keys.js";
import type { JobAccess } from "../access.js";
import { COLUMN_EXISTS, NO_TABLE, says, UNFIT_ROWS } from "../errors.js";
import { createJobsView } from "../jobs-view.js";
import { DuplicateTarget } from "../keyless/duplicate.js";
import { isNumbered, numberedStatement } from "../keyless/numbered.js";
import type { Lease } from "../lease/lease.js";
import { recordIds } from "../ownership/identity.js";
import { planSwap } from "../schema/swap.js";
import { checkTargetPolicies } from "../watch.js";
import { deleteSpan } from "./remove.js";
import { diagnose, estimateWritten, movedFrom, replaceStatement } from "./replace.js";
import { checkFit } from "./row-checks.js";

async function replace({ bound, settings, query }: JobAccess, lease: Lease, slice: StagedSlice): Promise<number> {
  if (mayRepeatKeys(bound)) await checkMoves(bound, slice, await movedFrom(bound, slice, query), query);
  const permit = await lease.permit(bound.levels.findIndex(({ name }) => name === slice.level.name));
  const hasKey = !isKeyless(bound.levels[0]);
  try {
    const sql = (hasKey ? replaceStatement : numberedStatement)(bound, slice, permit);
    const written = await lease.load(permit, sql, settings);
    return written ?? (await estimateWritten(bound, slice, permit, query));
  } catch (error) {
    // The missing table may be the state table, which the load's guard reads.
    if (says(error, NO_TABLE)) await lease.confirm();
    throw (hasKey && says(error, UNFIT_ROWS) && (await diagnose(bound, slice, query))) || error;
  }
}

async function alter({ client, settings }: JobAccess, lease: Lease, statements: readonly string[]): Promise<void> {
  for (const sql of statements) {
    await lease.confirm();
    await client.send(sql, settings).catch((error: unknown) => {
      // Doris has no ADD COLUMN IF NOT EXISTS.
      if (!(sql.startsWith("ALTER TABLE") && says(error, COLUMN_EXISTS))) throw error;
    });
  }
}

export function createTurn(job: JobAccess, lease: Lease, reader: Reader, stage: Stager): Turn {
  const staged = stagedReader(reader, stage);
  let expectsChanges = false;
  let policyCheck: Promise<void> | undefined;
  // A load costs a label and a version even if it writes nothing, so compare first unless changes are likely.
  const write = async (slice: StagedSlice): Promise<number> => {
    const [finest] = job.bound.levels;
    if (isKeyless(finest)) {
      await checkFit(job.bound, slice, job.query);
      if (!isNumbered(finest)) return new DuplicateTarget(job, lease).replace(slice);
    }
    const isLikely = expectsChanges || slice.isVacant || slice.isHistory;
    if (!isLikely && (await reader.compare(slice)).buckets.length === 0) return 0;
    const rows = await replace(job, lease, slice);
    expectsChanges = rows > 0;
    return rows;
  };
  return {
    ...staged,
    clock: lease.clock,
    progress: lease.progress,
    async compare(slice) {
      // A sweep's comparison is long, and would be wasted if another runner claimed the job meanwhile.
      await lease.hold();
      // A hidden row that should go shows as no difference, so no write would ever check for it.
      if (!slice.isTick) await (policyCheck ??= checkTargetPolicies(job, job.bound.levels));
      const comparison = await staged.compare(slice);
      expectsChanges = comparison.buckets.length > 0;
      return comparison;
    },
    begin: async (progress) => lease.begin(progress),
    exclusion: {
      reserve(progress) {
        lease.begin(progress);
        return lease.hold();
      },
    },
    async recordIdentities(taken, progress) {
      const tables = [...taken.map(({ table }) => table), ...job.bound.levels.map(({ target }) => target)];
      await recordIds(job.client, tables, progress);
      await createJobsView(job.state);
    },
    save: (progress) => lease.save(progress),
    replace: async (slice) => ({ rows: await stage(slice, write) }),
    async remove(slice) {
      // A DELETE tells no count. It takes no label either, but removed time is never written, so it cannot come too late.
      const { rows } = await reader.totals(slice, "stored");
      await alter(job, lease, [deleteSpan(layoutOf(job.bound, slice.level), slice.spans[0] as Span)]);
      return rows - (await reader.totals(slice, "stored")).rows;
    },
    alter: (statements) => alter(job, lease, statements),
    async swap(keptSuffix) {
      await lease.hold();
      const { statements, kept } = await planSwap(job, lease.progress, keptSuffix);
      await alter(job, lease, statements);
      return kept;
    },
  };
}
