import type { NamedMeasure } from "../../../define/job.js";
import { fromPosition } from "../../../time/axis.js";
import { ALL_TIME, type Span } from "../../../time/span.js";
import { type Columns, type Field, measuresOf } from "../../sql/fields.js";
import { type BoundTables, keyOf, type Layout, type Slot } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { indent } from "../../sql/select.js";
import { id, tableId } from "../dialect.js";
import { hasColumn } from "./bind.js";

/**
 * A measure that is added later has missed the rows that a bucket already counts, and NULL alone cannot say so, since
 * a sum of NULLs is NULL too. So it gets a column with this suffix, true where it must stay NULL.
 */
const BLANK = "__blank";

export function blankColumn(measure: string): string {
  return measure + BLANK;
}

/** Marks every row that is there, without rewriting the table. */
export function addBlankColumn({ table }: Layout, measure: string): string[] {
  const [alter, column] = [`ALTER TABLE ${tableId(table)}`, id(blankColumn(measure))];
  return [
    `${alter} ADD COLUMN IF NOT EXISTS ${column} boolean NOT NULL DEFAULT true`,
    `${alter} ALTER ${column} SET DEFAULT false`,
  ];
}

/** Those that have a `blankColumn`, or get one because the table lacks them. */
function lateMeasures(layout: Layout): NamedMeasure[] {
  return layout.values.flatMap(({ field: { measure, isState } }) =>
    measure &&
    !isState &&
    (hasColumn(layout, blankColumn(measure.name)) || (layout.existing && !hasColumn(layout, measure.name)))
      ? [measure]
      : [],
  );
}

/** For the jobs that follow the queue, once the table has been altered. */
export async function blankSpans(
  { dialect, levels: [layout] }: BoundTables,
  query: Query,
): Promise<Record<string, Span[]>> {
  const { table, time, calendar } = layout;
  const last = time ? dialect.position(time.axis, `max(${id(time.name)})`) : "max(0)";
  const blanks: [string, Span[]][] = [];
  for (const { name } of lateMeasures(layout)) {
    const [row] = await query(`SELECT ${last} AS last FROM ${tableId(table)} WHERE ${id(blankColumn(name))}`);
    if (!row?.last) continue;
    const to = time ? calendar.next(fromPosition(time.axis, Number(row.last))) : ALL_TIME.to;
    blanks.push([name, [{ from: ALL_TIME.from, to }]]);
  }
  return Object.fromEntries(blanks);
}

/** A layout and its new rows, changed so that a merge leaves late measures NULL in the buckets that came before them. */
export function withBlanks(layout: Layout, rows: string): { layout: Layout; rows: string } {
  const late = lateMeasures(layout);
  if (late.length === 0) return { layout, rows };
  const { time } = layout;
  // A new key in an old bucket is blank too, or a total over that bucket would be partial.
  const isBlank = ({ name }: NamedMeasure): string =>
    time
      ? `t IN (SELECT t FROM (SELECT DISTINCT t FROM fresh) bucket WHERE (SELECT true FROM ${tableId(layout.table)} old` +
        ` WHERE old.${id(time.name)} = bucket.t AND old.${id(blankColumn(name))} LIMIT 1))`
      : "false";
  // Shared state is whole wherever any of its measures is.
  const isLate = ({ field }: Slot): boolean => measuresOf(field).every((measure) => late.includes(measure));
  const columns = [
    ...keyOf(layout).map(({ alias }) => alias),
    ...layout.values.map((slot) =>
      isLate(slot)
        ? `CASE WHEN NOT (${measuresOf(slot.field).map(isBlank).join(" AND ")}) THEN ${slot.alias} END`
        : slot.alias,
    ),
    ...late.map(isBlank),
  ];
  const values = layout.values.map((slot) => (isLate(slot) ? { ...slot, field: unlessBlank(slot.field) } : slot));
  return {
    layout: { ...layout, values: [...values, ...late.map(blankSlot)] },
    rows: `WITH fresh AS (\n${indent(rows)}\n)\nSELECT ${columns.join(",\n  ")}\nFROM fresh`,
  };
}

function wasBlank({ name }: NamedMeasure, column: Columns): string {
  return `bool_or(${column(blankColumn(name))})`;
}

function unlessBlank(field: Field): Field {
  const isBlank = (column: Columns): string =>
    measuresOf(field)
      .map((measure) => wasBlank(measure, column))
      .join(" AND ");
  return {
    ...field,
    fromPair: undefined,
    fromBuckets: (column) => `CASE WHEN NOT (${isBlank(column)}) THEN ${field.fromBuckets?.(column)} END`,
  };
}

function blankSlot(measure: NamedMeasure): Slot {
  const column = { name: blankColumn(measure.name), type: "boolean", family: "other", nullable: false } as const;
  const field: Field = { ...column, measure, fromRows: "false", fromBuckets: (of) => wasBlank(measure, of) };
  return { ...column, field, alias: column.name, exists: true };
}
