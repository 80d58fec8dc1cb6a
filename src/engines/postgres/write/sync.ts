import { hasCode, TidemarkError } from "../../../errors.js";
import type { Slice } from "../../engine.js";
import type { ProbeReader } from "../../probe.js";
import { quoteTable } from "../../sql/dialect.js";
import { mayRound } from "../../sql/fit.js";
import { type BoundTables, keyOf, type Layout, layoutOf, type Slot, slotsOf } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { computedRows, expectedRows, indent, storedFilter } from "../../sql/select.js";
import { comparable, countedRows, movesRows, probingBuckets } from "../../sql/sync-compare.js";
import { splitReader } from "../../transfer/stream.js";
import type { PostgresTable } from "../catalog.js";
import { id, verbatim } from "../dialect.js";
import { hasState } from "../errors.js";

export function columnList(slots: readonly Slot[]): string {
  return slots.map(({ name }) => id(name)).join(", ");
}

/** All but the columns that the target generates. Those are still compared, so `verify` shows one that comes out wrong. */
export function writtenSlots(layout: Layout): Slot[] {
  const columns = (layout.existing as PostgresTable | undefined)?.columns ?? [];
  return slotsOf(layout).filter(
    (slot) => !columns.some(({ name, generated }) => name === slot.name && generated === "expression"),
  );
}

/** `rows` is a SELECT of every slot, in order. A copy keeps the source's ids, even in an identity column. */
export function insertInto({ job, dialect }: BoundTables, layout: Layout, rows: string): string {
  const overriding = job.shape.type === "sync" ? " OVERRIDING SYSTEM VALUE" : "";
  const [all, written] = [slotsOf(layout), writtenSlots(layout)];
  const aliases = (slots: readonly Slot[]): string => slots.map(({ alias }) => alias).join(", ");
  const select =
    written.length === all.length
      ? rows
      : `SELECT ${aliases(written)} FROM (\n${indent(rows)}\n) whole (${aliases(all)})`;
  return `INSERT INTO ${quoteTable(dialect, layout.table)} (${columnList(written)})${overriding}\n${select}`;
}

/**
 * Replaces a slice that has no key: every copy of a row whose count differs is deleted, and inserted anew. Rows are
 * compared whole and then found by a hash, where a collision only rewrites a row that was right.
 */
export function replaceKeyless(bound: BoundTables, slice: Slice): string {
  const layout = layoutOf(bound, slice.level);
  const mark = (column: (slot: Slot) => string): string => {
    const parts = slotsOf(layout).map((slot) => comparable(bound, layout, slot, column(slot)));
    return `hashtextextended(ROW(${parts.join(", ")})::text COLLATE "C", 0)`;
  };
  // The planner takes an array to be short, so it always hashes this, and never scans it for each row.
  const isChanged = (column: (slot: Slot) => string): string =>
    `(${mark(column)} IN (SELECT unnest(ARRAY(SELECT mark FROM changed)))) IS TRUE`;
  const changed = [
    `SELECT ${mark(({ alias }) => alias)} AS mark, n_expected, n_stored`,
    `FROM (\n${indent(countedRows(bound, slice, "TABLE expected"))}\n) counted`,
    "WHERE n_expected <> n_stored",
  ];
  const stale = [...storedFilter(bound, slice), "EXISTS (SELECT FROM changed)", isChanged(({ name }) => id(name))];
  const fresh = [
    // Counting the deleted rows makes them go first, in case the target has a key of its own.
    "SELECT * FROM expected WHERE (SELECT count(*) FROM removed) >= 0 AND EXISTS (SELECT FROM changed)",
    `  AND ${isChanged(({ alias }) => alias)}`,
  ];
  const removed = `DELETE FROM ${quoteTable(bound.dialect, layout.table)}\nWHERE ${stale.join("\n  AND ")}\nRETURNING 1`;
  return [
    `WITH expected AS MATERIALIZED (\n${indent(expectedRows(bound, slice))}`,
    `), changed AS (\n${indent(changed.join("\n"))}`,
    `), removed AS (\n${indent(removed)}`,
    `), written AS (\n${indent(insertInto(bound, layout, fresh.join("\n")))}`,
    ")",
    "SELECT coalesce(sum(abs(n_expected - n_stored)), 0) AS n FROM changed",
  ].join("\n");
}

/** The columns of an adopted target whose types are not the job's own. */
export function retyped({ job, remote }: BoundTables, layout: Layout): Slot[] {
  const isSync = job.shape.type === "sync";
  if (layout.input || (!isSync && !remote)) return [];
  return slotsOf(layout).filter((slot) => slot.type !== slot.field.type && (isSync || slot !== layout.time));
}

/** Refuses a value that its column would round, cut or not take. Postgres would do the first two in silence. */
export async function checkFit(bound: BoundTables, slice: Slice, query: Query): Promise<void> {
  const layout = layoutOf(bound, slice.level);
  for (const slot of retyped(bound, layout)) {
    const { alias, name, type, field } = slot;
    const isExact = bound.job.shape.type === "sync" || keyOf(layout).includes(slot) || !mayRound(field);
    const form = (value: string): string =>
      field.family === "text" || field.family === "other" ? verbatim(value) : value;
    const stored = `CAST(${alias} AS ${type})`;
    const changes = isExact
      ? `${form(`CAST(${stored} AS ${field.type})`)} IS DISTINCT FROM ${form(alias)}`
      : `${stored}::text IS NULL AND ${alias} IS NOT NULL`;
    const misfit = (cause?: TidemarkError): TidemarkError =>
      new TidemarkError(
        "FAILED",
        `a value does not fit the column "${name}" of "${layout.name}", which is ${type}${cause ? ` (${cause.message})` : ""}, so nothing was written`,
        {
          hint: `Run: ALTER TABLE ${quoteTable(bound.dialect, layout.table)} ALTER ${id(name)} TYPE ${field.type};`,
          quotes: cause,
        },
      );
    const found = await query(
      `SELECT 1 AS found FROM (\n${indent(computedRows(bound, slice))}\n) computed WHERE ${changes} LIMIT 1`,
    ).catch((error: unknown) => {
      // A value that is out of range or malformed, or no cast at all.
      const isMisfit = hasState(error, "22003", "22007", "22008", "22P02", "23514", "42846");
      throw isMisfit && hasCode(error, "FAILED", "BAD_JOB") ? misfit(error) : error;
    });
    if (found.length > 0) throw misfit();
  }
}

/** The same reader for a sync, or for a job whose source is in another database. Others are left as they are. */
export function copyingReader(bound: BoundTables, query: Query, reader: ProbeReader): ProbeReader {
  return splitReader(bound, {
    ...reader,
    probe: probingBuckets(bound, reader),
    // The comparison's own casts would fail without naming the column.
    compare: (slice) => checkFit(bound, slice, query).then(() => reader.compare(slice)),
  });
}

/** Lanes would wait for each other on a row that moves, and would each take a connection of a remote source. */
export function suitsLanes({ remote, levels }: BoundTables): boolean {
  return !remote && !movesRows(levels[0]);
}
