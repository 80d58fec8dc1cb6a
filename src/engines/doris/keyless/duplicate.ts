import { LIMITS, overLimit } from "../../../define/limits.js";
import { TidemarkError } from "../../../errors.js";
import { MAX_SLICE_SPANS } from "../../../plan/chunk.js";
import { spansOf } from "../../../plan/level.js";
import { coarsen, intersect, type Span, subtract } from "../../../time/span.js";
import type { Slice } from "../../engine.js";
import type { Layout } from "../../sql/layout.js";
import type { JobAccess } from "../access.js";
import { tableId } from "../dialect.js";
import { says, UNFIT_ROWS } from "../errors.js";
import type { Lease, Permit } from "../lease/lease.js";
import { policyIn } from "../policies.js";
import { listPartitions } from "./partitions.js";
import { appendStatement, overwriteStatement, type Rewrite, untouchedRows } from "./statements.js";

/**
 * One turn's writes to a DUPLICATE KEY target, which was adopted or made by release 0.1.0. Such a table cannot lose a
 * row and gain another in one load, so the partitions that have surplus rows are overwritten.
 */
export class DuplicateTarget {
  readonly #job: JobAccess;
  readonly #lease: Lease;
  readonly #layout: Layout;

  constructor(job: JobAccess, lease: Lease) {
    this.#job = job;
    this.#lease = lease;
    [this.#layout] = job.bound.levels;
  }

  async replace(slice: Slice): Promise<number> {
    if (slice.isVacant) return (await this.#append(slice)) ?? 1;
    const { buckets } = await this.#job.reader.compare(slice);
    const spansWith = (differing: typeof buckets): Span[] => coarsen(spansOf(this.#layout, differing), MAX_SLICE_SPANS);
    const surplus = spansWith(buckets.filter(({ extra }) => extra > 0));
    const lacking = subtract(intersect(spansWith(buckets), slice.spans), surplus);
    if (lacking.length > 0) await this.#append({ ...slice, spans: lacking });
    const stale = intersect(surplus, slice.spans);
    if (stale.length > 0) await this.#rewrite({ ...slice, spans: stale }, surplus);
    return buckets.reduce((sum, { missing, extra }) => sum + missing + extra, 0);
  }

  /** `surplus` is the slice's time, in whole buckets. */
  async #rewrite(slice: Slice, surplus: readonly Span[]): Promise<void> {
    try {
      await this.#overwrite(slice, surplus);
    } catch (error) {
      if (!says(error, UNFIT_ROWS)) throw error;
      // An overwrite creates no automatic partition. An append does, and fails again if the cause was another.
      await this.#append(slice);
      await this.#overwrite(slice, surplus);
    }
  }

  async #overwrite(slice: Slice, surplus: readonly Span[]): Promise<void> {
    const { bound, catalog, query } = this.#job;
    const all = await listPartitions(this.#layout, query);
    const concerned = all.filter(({ mayHold }) => surplus.some(mayHold));
    const rewrite = { slice, partitions: concerned.length < all.length ? concerned.map(({ name }) => name) : [] };
    if (slice.isTick) await this.#checkSize(rewrite);
    await this.#checkPolicy();
    // A column that was added since the job was bound must keep its values too.
    const table = await catalog.exactly(this.#layout.table);
    if (!table) throw new TidemarkError("TRANSIENT", `the target "${this.#layout.name}" has gone`);
    await this.#load((permit) => overwriteStatement(bound, rewrite, table.columns, permit)).catch(
      async (error: unknown) => {
        // The guard fails the load with an error that does not say why.
        await this.#lease.confirm();
        throw error;
      },
    );
    // Its load can commit and still be thrown away, if the statement is cancelled or the front end stops.
    const ids = new Set((await listPartitions(this.#layout, query)).map(({ id }) => id));
    if (concerned.some(({ id }) => ids.has(id)))
      throw new TidemarkError("TRANSIENT", `Doris did not finish overwriting "${this.#layout.name}"`);
  }

  /** A source whose rows keep changing would make every tick copy the same partition. */
  async #checkSize(rewrite: Rewrite): Promise<void> {
    const { bound, query } = this.#job;
    const [row] = await query(`SELECT count(*) AS n ${untouchedRows(bound, rewrite)}`);
    if (Number(row?.n) <= LIMITS.dorisTickCopyRows) return;
    const rows = overLimit(Number(row?.n), "other rows", LIMITS.dorisTickCopyRows);
    throw new TidemarkError(
      "FAILED",
      `to remove rows from the DUPLICATE KEY table "${this.#layout.name}", a tick would have to copy ${rows}`,
      {
        hint:
          'Set "keyColumns", or name a new target for Tidemark to create: neither copies any row. ' +
          'To copy them this once, use "tidemark rerun" for the time that has changed.',
      },
    );
  }

  async #checkPolicy(): Promise<void> {
    const plan = await this.#job.query(`EXPLAIN ANALYZED PLAN SELECT 1 FROM ${tableId(this.#layout.table)}`);
    if (!policyIn(plan.flatMap((row) => Object.values(row)).join("\n"))) return;
    throw new TidemarkError(
      "FAILED",
      `a row policy hides rows of "${this.#layout.name}" from this user, so overwriting it would erase them`,
      { hint: "Run the job as a user that sees all of the target's rows." },
    );
  }

  #append(slice: Slice): Promise<number | undefined> {
    return this.#load((permit) => appendStatement(this.#job.bound, slice, permit));
  }

  async #load(statement: (permit: Permit) => string): Promise<number | undefined> {
    const permit = await this.#lease.permit(0);
    return this.#lease.load(permit, statement(permit), this.#job.settings);
  }
}
