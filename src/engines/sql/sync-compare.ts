import { fromPosition } from "../../time/axis.js";
import { formatTime } from "../../time/moment.js";
import type { Difference, Probe, Row, Slice } from "../engine.js";
import type { ProbeReader } from "../probe.js";
import { verbatim } from "./dialect.js";
import { type BoundTables, keyOf, type Layout, layoutOf, type Slot, slotsOf } from "./layout.js";
import type { Query } from "./reader.js";
import { bucketOf, expectedRows, indent, storedRows } from "./select.js";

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
export function bothSides(bound: BoundTables, slice: Slice, expected: string = expectedRows(bound, slice)): string {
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

/** A row that has moved is missing from one bucket and extra in another, so here time is always part of the key. */
function pairedByTime(bound: BoundTables, slice: Slice): string {
  const { time, keys, values } = layoutOf(bound, slice.level);
  const others = values.filter((slot) => slot !== time);
  return bound.dialect.pairs(
    expectedRows(bound, slice),
    storedRows(bound, slice),
    time ? [time, ...keys] : keys,
    others,
  );
}

/** A sync's rows counted by bucket, as `bucket_at`, `n_keys`, `n_missing`, `n_extra` and `n_differing`. */
export function syncCounts(bound: BoundTables, slice: Slice): string {
  const { dialect } = bound;
  const layout = layoutOf(bound, slice.level);
  const { time, calendar } = layout;
  const output = time && dialect.timeColumn(time.axis).axis;
  const bucket =
    time && output && dialect.position(output, bucketOf(dialect, "t", calendar, time.axis, output, slice.spans));
  const [counts, rows] = isKeyless(layout)
    ? [
        "sum(greatest(n_expected, n_stored)) AS n_keys, sum(greatest(n_expected - n_stored, 0)) AS n_missing,\n" +
          "  sum(greatest(n_stored - n_expected, 0)) AS n_extra, sum(abs(n_expected - n_stored)) AS n_differing",
        countedRows(bound, slice),
      ]
    : [
        "count(*) AS n_keys,\n  sum(1 - in_stored) AS n_missing, sum(1 - in_expected) AS n_extra, sum(differs) AS n_differing",
        pairedByTime(bound, slice),
      ];
  return [
    `SELECT ${bucket ?? "0"} AS bucket_at, ${counts}`,
    `FROM (\n${indent(rows)}\n) paired`,
    ...(bucket ? ["GROUP BY 1"] : []),
  ].join("\n");
}

/** With no key, the whole row is shown as one, and what differs is its number of copies. */
export async function syncDifferences(
  bound: BoundTables,
  query: Query,
  slice: Slice,
  limit: number,
): Promise<Difference[]> {
  const layout = layoutOf(bound, slice.level);
  const { time, keys } = layout;
  const values = layout.values.filter((slot) => slot !== time);
  const [rows, condition, identity] = isKeyless(layout)
    ? [countedRows(bound, slice), "n_expected <> n_stored", values]
    : [pairedByTime(bound, slice), "differs = 1", keys];
  const order = [...(time ? ["t DESC"] : []), ...identity.map(({ alias }) => alias)];
  const found = await query(
    `SELECT *${time ? `, ${bound.dialect.position(time.axis, "t")} AS found` : ""}\nFROM (\n${indent(rows)}\n) paired\n` +
      `WHERE ${condition} ORDER BY ${order.join(", ")} LIMIT ${limit}`,
  );
  return found.map((row) => {
    const pick = (slots: readonly Slot[], prefix: string): Row =>
      Object.fromEntries(slots.map(({ name, alias }) => [name, row[prefix + alias] ?? null]));
    const side = (name: "stored" | "expected"): Row | null => {
      if (!isKeyless(layout)) return row[`in_${name}`] === "1" ? pick(values, `${name[0]}_`) : null;
      return row[`n_${name}`] === "0" ? null : { copies: row[`n_${name}`] ?? null };
    };
    const when = time && { [time.name]: formatTime(fromPosition(time.axis, Number(row.found))) };
    return { key: { ...when, ...pick(identity, "") }, stored: side("stored"), expected: side("expected") };
  });
}

/** A sync's target holds each row's own time, where the runner expects a bucket's. */
export function probingBuckets(bound: BoundTables, reader: ProbeReader): ProbeReader["probe"] {
  return async (table, end, span) => probedBucket(bound, table, await reader.probe(table, end, span));
}

export function probedBucket({ job }: BoundTables, table: Probe[0], found: number | undefined): number | undefined {
  return job.shape.type !== "sync" || table === "source" || found === undefined ? found : table.calendar.floor(found);
}
