import type { Level } from "../../plan/level.js";
import { fromPosition } from "../../time/axis.js";
import type { Calendar } from "../../time/calendar.js";
import { clip, type Span } from "../../time/span.js";
import type { Row, Slice } from "../reader.js";
import { quoteTable } from "./dialect.js";
import { type BoundTables, countSlot, keyOf, layoutOf } from "./layout.js";
import { bucketOf, expectedRows, indent, selectSource, within } from "./select.js";

type Query = (sql: string) => Promise<Row[]>;

/** As `Reader.rowCounts`. */
export async function rowCounts(
  bound: BoundTables,
  query: Query,
  table: Level | "source",
  calendar: Calendar,
  spans: readonly Span[],
  isFiltered: boolean = false,
): Promise<Map<number, number>> {
  const { source } = bound;
  const layout = table === "source" ? undefined : layoutOf(bound, table);
  const [{ dialect }, time] = layout ? [bound, layout.time] : [source, source.time];
  const readsAsJob = isFiltered && !layout;
  if (!time || (readsAsJob && clip(spans, { from: bound.since ?? -Infinity }).length === 0)) return new Map();
  const column = readsAsJob ? source.resolve(time.name).sql : dialect.id(time.name);
  const { axis } = dialect.timeColumn(time.axis);
  const bucket = dialect.position(axis, bucketOf(dialect, column, calendar, time.axis, axis, spans));
  const count = layout && countSlot(layout);
  const total = count ? `sum(coalesce(${dialect.id(count.name)}, 1))` : "count(*)";
  const columns = `${bucket} AS found, ${total} AS n`;
  const counted = readsAsJob
    ? selectSource(bound, { calendar }, [columns], spans)
    : `SELECT ${columns} FROM ${quoteTable(dialect, layout?.table ?? source.table.name)}\n` +
      `WHERE ${within(dialect, column, time.axis, spans)}`;
  const rows = await query(`${counted}\nGROUP BY 1`);
  return new Map(rows.flatMap(({ found, n }) => (found ? [[fromPosition(axis, Number(found)), Number(n)]] : [])));
}

/** As `Reader.repeatsKey`. */
export async function repeatsKey(bound: BoundTables, query: Query, slice: Slice): Promise<boolean> {
  const key = keyOf(layoutOf(bound, slice.level)).map(({ alias }) => alias);
  const rows = `(\n${indent(expectedRows(bound, slice))}\n) expected_rows`;
  return (
    (await query(`SELECT 1 AS found FROM ${rows} GROUP BY ${key.join(", ")} HAVING count(*) > 1 LIMIT 1`)).length > 0
  );
}
