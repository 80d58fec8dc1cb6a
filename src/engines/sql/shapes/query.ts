import { findNamed, suggest } from "../../../define/fields.js";
import type { Job, Shape } from "../../../define/job.js";
import type { Sql } from "../../../define/sql.js";
import { badJob } from "../../../errors.js";
import { DAY } from "../../../time/duration.js";
import { isTimeless } from "../../../time/grain.js";
import type { ColumnInfo } from "../dialect.js";
import type { Field } from "../fields.js";
import type { BoundShape, BoundTables, Slot } from "../layout.js";
import type { ScratchTables } from "../scratch.js";
import { aliased, indent, labelledIn, renderQuery, select } from "../select.js";
import { type BoundSource, calendarOf } from "../source.js";
import { describeQueries } from "../stages.js";
import { bucketAxis, bucketed } from "./buckets.js";

/** A rollup whose rows come from the user's own `query`. */
export async function bindQuery(
  job: Job,
  shape: Extract<Shape, { type: "query" }>,
  source: BoundSource,
  remote: BoundTables["remote"],
): Promise<BoundShape> {
  const { dialect, zone } = source;
  const [base] = job.targets;
  const calendar = calendarOf(source, base);
  const output = source.time && dialect.timeColumn(bucketAxis(source, base.timeAs, source.time.axis)).axis;
  const sample = (query: Sql, tables?: ScratchTables): string =>
    renderQuery(query, source, calendar, output, [calendar.widen({ from: DAY, to: 3 * DAY })], undefined, tables);
  const { stages, columns } = await describeQueries(shape, source, sample);

  const timeName = isTimeless(base.grain) ? undefined : (base.timeColumn ?? source.time?.name);
  const time = timeName === undefined ? undefined : findColumn(columns, timeName, "time");
  const keys = shape.keyColumns.map((name) => findColumn(columns, name, "key"));
  const values = columns.filter((column) => column !== time && !keys.includes(column));
  // The query does its own grouping, so keys that the source's collation has merged cannot be told apart again.
  for (const key of keys.filter(({ family }) => family === "text")) {
    const remedy = await remote?.folding(sample(shape.query), key, { zone, timeout: job.timeout });
    if (remedy === undefined) continue;
    throw badJob(
      `the query's key "${key.name}" has a collation in which different texts are equal, so keys would merge`,
      `Select it, and group by it, as ${remedy}.`,
    );
  }

  const toField = (column: ColumnInfo): Field => ({ ...column, nullable: true, fromRows: dialect.id(column.name) });
  return {
    ...bucketed(source),
    fields: { keys: keys.map(toField), values: values.map(toField) },
    stages,
    rows({ since }, layout, spans, tables) {
      const expression = (slot: Slot): string =>
        slot === layout.time ? dialect.id(time?.name ?? "") : slot.field.fromRows;
      const inner = renderQuery(shape.query, source, layout.calendar, layout.time?.axis, spans, since, tables);
      // Whatever the query does, nothing may be written outside the span.
      const where = layout.time
        ? [labelledIn(dialect, expression(layout.time), layout.time.axis, layout.calendar, spans)]
        : [];
      return select(aliased(layout, expression), `(\n${indent(inner)}\n) user_query`, where);
    },
  };
}

function findColumn(columns: readonly ColumnInfo[], name: string, role: string): ColumnInfo {
  const column = findNamed(columns, name);
  if (column) return column;
  const names = columns.map((each) => each.name);
  throw badJob(`the query returns no ${role} column "${name}"`, `Name one so with AS. ${suggest(name, names)}`);
}
