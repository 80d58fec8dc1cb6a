import { LIMITS, overLimit } from "../../../define/limits.js";
import { TidemarkError } from "../../../errors.js";
import { MAX_SLICE_SPANS } from "../../../plan/chunk.js";
import { spansOf } from "../../../plan/level.js";
import { coarsen, intersect, type Span, subtract } from "../../../time/span.js";
import type { Slice } from "../../engine.js";
import type { Layout } from "../../sql/layout.js";
import type { JobAccess } from "../access.js";
import type { DorisTable } from "../catalog.js";
import { DENIED, says, UNFIT_ROWS } from "../errors.js";
import { checkMutable } from "../immutable.js";
import type { Lease } from "../lease/lease.js";
import { refuseHiddenRows } from "../policies.js";
import { addMissingPartitions, automaticUnit, listPartitions } from "./partitions.js";
import { checkSettingsKept } from "./settings.js";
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
      // An overwrite creates no automatic partition. An append would, but readers would see its rows beside the old ones.
      if (!(await this.#addPartitions(slice, error))) throw error;
      await this.#overwrite(slice, surplus);
    }
  }

  /** Returns whether any was missing. `cause` is the overwrite's error. */
  async #addPartitions(slice: Slice, cause: unknown): Promise<boolean> {
    const { name } = this.#layout;
    const table = await this.#table();
    const unit = automaticUnit(this.#layout, table);
    if (!unit) {
      if (!/^(AUTO )?PARTITION BY/m.test(table.ddl)) return false;
      throw new TidemarkError(
        "FAILED",
        `a changed bucket has a row that fits no partition of "${name}", or not its columns, so it was left as it is`,
        {
          hint:
            "Add the partition with ALTER TABLE … ADD PARTITION, since an overwrite creates none. " +
            "Or name a new target for Tidemark to create.",
          cause,
        },
      );
    }
    const statements = await addMissingPartitions(this.#job, slice, unit);
    for (const sql of statements) {
      await this.#lease.confirm();
      await this.#job.client.send(sql, this.#job.settings).catch((error: unknown) => {
        if (!says(error, DENIED)) throw error;
        throw new TidemarkError(
          "FAILED",
          `a changed bucket needs a partition of "${name}" that this user may not add`,
          {
            hint: `Grant it ALTER_PRIV on that table, or run: ${statements.join("; ")};`,
            cause: error,
          },
        );
      });
    }
    return statements.length > 0;
  }

  /** As it is now: a column that was added since the job was bound must keep its values too. */
  async #table(): Promise<DorisTable> {
    const table = await this.#job.catalog.exactly(this.#layout.table);
    if (!table) throw new TidemarkError("TRANSIENT", `the target "${this.#layout.name}" has gone`);
    return table;
  }

  async #overwrite(slice: Slice, surplus: readonly Span[]): Promise<void> {
    const { bound, query } = this.#job;
    const all = await listPartitions(this.#layout, query);
    const concerned = all.filter(({ mayHold }) => surplus.some(mayHold));
    const rewrite = { slice, partitions: concerned.length < all.length ? concerned.map(({ name }) => name) : [] };
    if (slice.isTick) await this.#checkSize(rewrite);
    const table = await this.#table();
    checkSettingsKept(this.#layout, table, concerned);
    const permit = await this.#lease.permit(0, "overwrite");
    // The turn's own check may be minutes old, and an overwrite would erase the hidden rows.
    await refuseHiddenRows(query, [this.#layout.table]);
    await this.#lease
      .load(permit, overwriteStatement(bound, rewrite, table.columns, permit), this.#job.settings)
      .catch(async (error: unknown) => {
        // The guard fails the load with an error that does not say why.
        await this.#lease.confirm();
        throw error;
      });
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

  async #append(slice: Slice): Promise<number | undefined> {
    // Even a tick checks, or a bucket that spans partitions could get only some of its rows.
    if (slice.isTick) await checkMutable(this.#job, slice);
    const permit = await this.#lease.permit(0);
    return this.#lease.load(permit, appendStatement(this.#job.bound, slice, permit), this.#job.settings);
  }
}
