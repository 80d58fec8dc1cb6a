import { setTimeout as sleep } from "node:timers/promises";
import type { TableName } from "../../../define/job.js";
import { hash } from "../../../hash.js";
import { definitionChange } from "../../../plan/definition.js";
import { spansOf } from "../../../plan/level.js";
import { bucketsOf, owe } from "../../../plan/owed.js";
import { owns, activeProgress } from "../../../plan/ownership.js";
import type { Progress } from "../../../plan/progress.js";
import { type Axis, formatPosition, fromPosition, toPosition } from "../../../time/axis.js";
import { ALL_TIME, coarsen, intersect, type Span, subtract } from "../../../time/span.js";
import type { Slice, Turn } from "../../engine.js";
import type { ProbeReader } from "../../probe.js";
import { type BoundTables, type Layout, slotsOf } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { expectedRows, indent } from "../../sql/select.js";
import { bothSides } from "../../sql/sync-compare.js";
import type { DorisCatalog, DorisTable } from "../catalog.js";
import { BRIEF, type Client, isLost, patience, type Settings } from "../session/client.js";
import { dropTable, type Placement } from "../ddl.js";
import { dorisDialect, id, quote, tableId } from "../dialect.js";
import { createDuplicateTable } from "./statements.js";
import type { Lease, Permit } from "../lease/lease.js";
import { load } from "../lease/load.js";
import { checkFit } from "../write/row-checks.js";

/** Each rewrite takes five statements, so nearby buckets share one. */
const MOST_REWRITES = 4;

/** One load that adds the copies of each row that the target lacks. */
export function appendStatement(bound: BoundTables, slice: Slice, permit: Permit): string {
  const [layout] = bound.levels;
  if (slice.isVacant) return insert(layout, layout.table, expectedRows(bound, slice), permit);
  const aliases = slotsOf(layout)
    .map(({ alias }) => alias)
    .join(", ");
  const numbered = [
    `SELECT ${aliases}, is_expected,`,
    `  row_number() OVER (PARTITION BY ${aliases}, is_expected ORDER BY is_expected) AS copy_number,`,
    `  sum(1 - is_expected) OVER (PARTITION BY ${aliases}) AS n_stored`,
    `FROM (\n${indent(bothSides(bound, slice))}\n) both_sides`,
  ].join("\n");
  return insert(layout, layout.table, numbered, permit, "is_expected = 1 AND copy_number > n_stored AND ");
}

function insert(layout: Layout, table: TableName, rows: string, { label, guard }: Permit, filter: string = ""): string {
  const slots = slotsOf(layout);
  return [
    `INSERT INTO ${tableId(table)} WITH LABEL ${label} (${slots.map(({ name }) => id(name)).join(", ")})`,
    `SELECT ${slots.map(({ alias }) => alias).join(", ")}`,
    `FROM (\n${indent(rows)}\n) new_rows`,
    `WHERE ${filter}${guard}`,
  ].join("\n");
}

/** A DUPLICATE KEY table's DELETE takes only plain literals. */
function plainBound(axis: Axis, time: number): string {
  const position = toPosition(axis, time);
  if (axis.type === "epoch") return String(Math.ceil(position / axis.unitMs));
  return quote(formatPosition(position).slice(0, axis.type === "date" ? 10 : undefined));
}

interface Access {
  readonly client: Client;
  readonly catalog: DorisCatalog;
  readonly placement: Placement;
  readonly settings: Settings;
  readonly reader: ProbeReader;
}

/**
 * Writes a sync to a DUPLICATE KEY table. Adding rows is one load. Removing any takes a DELETE and then a load, so the
 * span's new rows are first saved in a pending table, from which any later turn can finish the work. The source is not
 * needed for that, so rows survive a crash even if the horizon passes them meanwhile.
 */
export class KeylessTarget {
  readonly #bound: BoundTables<DorisTable>;
  readonly #layout: Layout<DorisTable>;
  readonly #access: Access;
  readonly #pending: TableName;
  readonly #query: Query;

  constructor(bound: BoundTables<DorisTable>, access: Access) {
    this.#bound = bound;
    [this.#layout] = bound.levels;
    this.#access = access;
    const { schema, name } = this.#layout.table;
    this.#pending = { schema, name: `tidemark_pending_${hash([name])}` };
    this.#query = (sql) => access.client.rows(sql, access.settings);
  }

  async replace(lease: Lease, slice: Slice): Promise<number> {
    await checkFit(this.#bound, slice, this.#query);
    const append = (part: Slice): Promise<number | undefined> =>
      this.#load(lease, (permit) => appendStatement(this.#bound, part, permit));
    if (slice.isVacant) return (await append(slice)) ?? 1;
    const { buckets } = await this.#access.reader.compare(slice);
    const stale = intersect(
      coarsen(
        spansOf(
          this.#layout,
          buckets.filter(({ extra }) => extra > 0),
        ),
        MOST_REWRITES,
      ),
      slice.spans,
    );
    for (const span of stale) await this.#rewrite(lease, slice, span);
    const lacking = subtract(intersect(coarsen(spansOf(this.#layout, buckets), MOST_REWRITES), slice.spans), stale);
    if (lacking.length > 0) await append({ ...slice, spans: lacking });
    return buckets.reduce((sum, { missing, extra }) => sum + missing + extra, 0);
  }

  /**
   * Finishes a rewrite that was cut short, before anything is concluded from the target. The pending table may be in use
   * by a job that has adopted the target, so this happens at once only if the stored progress is this job's as it is now.
   * Any other turn is refused by its runner, or is a set-up, which calls `alter` once it has taken the target.
   */
  async withRecovery(lease: Lease, turn: Turn): Promise<Turn> {
    const progress = this.#progressAsOwner(lease);
    if (progress && definitionChange(this.#bound, progress).changes.length === 0) {
      await this.#recover(lease);
      return turn;
    }
    return { ...turn, alter: (statements) => this.#recover(lease).then(() => turn.alter(statements)) };
  }

  #progressAsOwner(lease: Lease): Progress | undefined {
    const progress = activeProgress(lease.progress);
    return progress && owns(progress, this.#layout.target) ? progress : undefined;
  }

  async #recover(lease: Lease): Promise<void> {
    const { catalog } = this.#access;
    if (!(await catalog.exactly(this.#pending))) return;
    // Claiming waits for the loads of the last holder.
    await lease.hold();
    const [pending, target] = [await catalog.exactly(this.#pending), await catalog.exactly(this.#layout.table)];
    if (!pending) return;
    const { time, calendar } = this.#layout;
    const edge = (aggregate: string): string =>
      time ? dorisDialect.position(time.axis, `${aggregate}(${id(time.name)})`) : "0";
    const [row] = await this.#query(
      `SELECT count(*) AS n, ${edge("min")} AS earliest, ${edge("max")} AS latest FROM ${tableId(this.#pending)}`,
    );
    // One load fills it, so it is whole or empty. If it is empty, nothing that should stay has been deleted.
    if (target && Number(row?.n) > 0) {
      const [from = 0, last = 0] = [row?.earliest, row?.latest].map(
        (at) => time && fromPosition(time.axis, Number(at)),
      );
      if (time) await this.#oweHistoryIfEmpty(lease);
      await this.#finish(lease, calendar.widen({ from, to: last + 1 }), pending.columns);
    } else {
      await this.#drop(lease);
    }
  }

  /** The runner rebuilds a target that it finds empty, and the pending rows would hide that from it for good. */
  async #oweHistoryIfEmpty(lease: Lease): Promise<void> {
    const { reader } = this.#access;
    const progress = this.#progressAsOwner(lease);
    if (!progress || (await reader.probe(this.#layout, "first", ALL_TIME)) !== undefined) return;
    const reached = Math.max(...Object.values(progress.watermarks));
    const past = { from: ALL_TIME.from, to: this.#layout.calendar.next(reached) };
    const from = await reader.probe("source", "first", past);
    if (from === undefined) return;
    owe(progress, this.#layout, "backfill", bucketsOf(this.#bound, this.#layout, [{ ...past, from }], reached));
    lease.begin(progress);
    await lease.hold();
  }

  async #rewrite(lease: Lease, slice: Slice, span: Span): Promise<void> {
    const { client, placement } = this.#access;
    await lease.confirm();
    await client.send(createDuplicateTable(this.#layout, this.#pending, placement));
    const rows = expectedRows(this.#bound, { ...slice, spans: [span] });
    await this.#load(lease, (permit) => insert(this.#layout, this.#pending, rows, permit));
    await this.#finish(lease, span, slotsOf(this.#layout));
  }

  async #finish(lease: Lease, span: Span, columns: readonly { readonly name: string }[]): Promise<void> {
    const { table, time } = this.#layout;
    const removal = time
      ? `DELETE FROM ${tableId(table)} WHERE ${id(time.name)} >= ${plainBound(time.axis, span.from)} AND ${id(time.name)} < ${plainBound(time.axis, span.to)}`
      : `TRUNCATE TABLE ${tableId(table)}`;
    await this.#sendUnguarded(lease, removal);
    const list = columns.map(({ name }) => id(name)).join(", ");
    await this.#load(
      lease,
      ({ label, guard }) =>
        `INSERT INTO ${tableId(table)} WITH LABEL ${label} (${list})\nSELECT ${list} FROM ${tableId(this.#pending)}\nWHERE ${guard}`,
    );
    await this.#drop(lease);
  }

  #drop(lease: Lease): Promise<void> {
    return this.#sendUnguarded(lease, dropTable(this.#pending));
  }

  /**
   * These statements take neither a label nor a guard. So each follows a look at the lease, which also shows that the
   * load before it passed its guard, and gets less time than a lease has left.
   */
  async #sendUnguarded(lease: Lease, sql: string): Promise<void> {
    const { client, settings } = this.#access;
    const brief = { ...settings, timeout: Math.min(settings.timeout, BRIEF.timeout) };
    await lease.confirm();
    const overAt = performance.now() + patience(brief);
    await client.send(sql, brief).catch(async (error: unknown) => {
      // It may still be running, and would remove the rows that the next try writes.
      if (isLost(error)) await sleep(Math.max(overAt - performance.now(), 0));
      throw error;
    });
  }

  async #load(lease: Lease, statement: (permit: Permit) => string): Promise<number | undefined> {
    const permit = await lease.permit(0);
    return load(this.#access.client, permit, statement(permit), this.#access.settings, () => lease.doubt(permit));
  }
}
