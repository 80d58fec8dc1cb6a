import type { Probe, Slice } from "../reader.js";
import type { ProbeReader } from "../probe.js";
import { verbatim } from "./dialect.js";
import { type BoundTables, keyOf, type Layout, layoutOf, type Slot, slotsOf } from "./layout.js";
import { expectedRows, indent, storedRows } from "./select.js";

export function isKeyless(layout: Layout): boolean {
  return keyOf(layout).length === 0;
}

/** Whether one of its rows can leave a span for another, and still be the same row. */
export function movesRows(layout: Layout): boolean {
  return layout.time !== undefined && !isKeyless(layout) && !keyOf(layout).includes(layout.time);
}

/** A value in a form that is equal only to the same value spelt the same way. Time stays a time. */
export function comparable({ dialect }: BoundTables, layout: Layout, slot: Slot, column: string = slot.alias): string {
  return slot === layout.time ? column : verbatim(dialect, column);
}

/** The rows of both sides under the slots' aliases, with `is_expected`, which is 0 for those of the target. */
function bothSides(bound: BoundTables, slice: Slice, expected: string = expectedRows(bound, slice)): string {
  const layout = layoutOf(bound, slice.level);
  const columns = slotsOf(layout).map((slot) => `${comparable(bound, layout, slot)} AS ${slot.alias}`);
  const side = (rows: string, isExpected: number, name: string): string =>
    `SELECT ${columns.join(", ")}, ${isExpected} AS is_expected\nFROM (\n${indent(rows)}\n) ${name}`;
  return `${side(expected, 1, "expected_rows")}\nUNION ALL\n${side(storedRows(bound, slice), 0, "stored_rows")}`;
}

/** Each distinct row of a keyless slice, and its copies on each side as `n_expected` and `n_stored`. */
export function countedRows(bound: BoundTables, slice: Slice, expected?: string): string {
  const columns = slotsOf(layoutOf(bound, slice.level)).map(({ alias }) => alias);
  return [
    `SELECT ${columns.join(", ")}, sum(is_expected) AS n_expected, sum(1 - is_expected) AS n_stored`,
    `FROM (\n${indent(bothSides(bound, slice, expected))}\n) both_sides`,
    `GROUP BY ${columns.join(", ")}`,
  ].join("\n");
}

/** A sync's target holds each row's own time, where the runner expects a bucket's. */
export function probingBuckets(bound: BoundTables, reader: ProbeReader): ProbeReader["probe"] {
  return async (table, end, span) => probedBucket(bound, table, await reader.probe(table, end, span));
}

export function probedBucket({ job }: BoundTables, table: Probe[0], found: number | undefined): number | undefined {
  return job.shape.type !== "sync" || table === "source" || found === undefined ? found : table.calendar.floor(found);
}
