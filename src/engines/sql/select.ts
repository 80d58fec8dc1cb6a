import { findNamed } from "../../define/fields.js";
import type { Column, Sql } from "../../define/sql.js";
import { type Axis, toPosition } from "../../time/axis.js";
import type { Calendar } from "../../time/calendar.js";
import { isTimeless } from "../../time/grain.js";
import { ALL_TIME, clip, hull, type Span, union } from "../../time/span.js";
import { type Stride, strides } from "../../time/stride.js";
import { UTC } from "../../time/zone.js";
import type { Slice } from "../reader.js";
import { amongFilter, seeksKeys } from "./among.js";
import { withoutCopies } from "./dedupe.js";
import { type ColumnType, type Dialect, quoteTable, type SourceDialect } from "./dialect.js";
import { isRealDate } from "./encoded-time.js";
import { blankSpansOf, cutoffOf, isOwnBitmap, SINGLETON } from "./fields.js";
import { withoutKey } from "./key-match.js";
import {
  asCompared,
  type BoundTables,
  keyOf,
  type Layout,
  layoutOf,
  type OriginLayout,
  type Slot,
  slotsOf,
} from "./layout.js";
import { render } from "./render.js";
import type { ScratchTables, StagedSlice } from "./scratch.js";
import { type BoundSource, quotePath } from "./source.js";

export function indent(sql: string): string {
  // Indenting would change a string that spans lines, so SQL that may hold one is left as it is.
  const mayHoldOne = /\$\w*\$|\\/.test(sql) || /['"`]/.test(sql.replace(/(['"`])[^'"`\n]*\1/g, ""));
  return mayHoldOne ? sql : `  ${sql.replaceAll("\n", "\n  ")}`;
}

/** Constant bounds on a bare column, so that indexes and partitions prune. */
export function within(dialect: SourceDialect, column: string, axis: Axis, spans: readonly Span[]): string {
  const bound = (time: number): string => dialect.constant(axis, toPosition(axis, time));
  const range = ({ from, to }: Span): string => `${column} >= ${bound(from)} AND ${column} < ${bound(to)}`;
  const whole = hull(spans) as Span;
  const each = spans.length === 1 ? [] : [`(${spans.map(range).join(" OR ")})`];
  return [range(whole), ...each, ...isRealDate(axis, column)].join(" AND ");
}

/** Picks the buckets of `spans` by their labels. A span may end inside today, and a date would round that end down. */
export function labelledIn(
  dialect: SourceDialect,
  column: string,
  axis: Axis,
  calendar: Calendar,
  spans: readonly Span[],
): string {
  const whole = axis.type === "date" ? union(spans.map((span) => calendar.widen(span))) : spans;
  return within(dialect, column, axis, whole);
}

/** The label of the bucket that holds `column`. The CASE is a binary search of the strides. */
function label(dialect: SourceDialect, column: string, input: Axis, output: Axis, among: readonly Stride[]): string {
  const half = Math.floor(among.length / 2);
  const middle = among[half] as Stride;
  if (half > 0) {
    const [before, after] = [among.slice(0, half), among.slice(half)].map((part) =>
      label(dialect, column, input, output, part),
    );
    return `CASE WHEN ${column} < ${dialect.constant(input, middle.from)} THEN ${before} ELSE ${after} END`;
  }
  const { step } = middle;
  return step === undefined
    ? dialect.constant(output, middle.label)
    : dialect.bucket(column, { ...middle, step }, input, output);
}

export function bucketOf(
  dialect: SourceDialect,
  column: string,
  calendar: Calendar,
  input: Axis,
  output: Axis,
  spans: readonly Span[],
): string {
  return label(dialect, column, input, output, strides(calendar, input, output, spans));
}

/** The condition on the source's time. The grain "all" has none, so it also counts rows with no usable time. */
function sourceBounds(
  source: BoundSource,
  column: string,
  calendar: Calendar,
  spans: readonly Span[],
  since?: number,
): string[] {
  if (!source.time || (isTimeless(calendar.grain) && since === undefined)) return [];
  return [within(source.dialect, column, source.time.axis, clip(spans, { from: since ?? -Infinity }))];
}

/** A job's `query` or one of its stages, with its placeholders filled in for `spans`. */
export function renderQuery(
  query: Sql,
  source: BoundSource,
  calendar: Calendar,
  output: Axis | undefined,
  spans: readonly Span[],
  since?: number,
  tables?: ScratchTables,
): string {
  const { dialect, time, zone } = source;
  const name = (column: Column): string =>
    typeof column === "string"
      ? quotePath(dialect, findNamed(source.table.columns, column.trim())?.name ?? column.trim())
      : `(${render(dialect, zone, column)})`;
  const rows = render(dialect, zone, query, {
    stage: tables,
    inSpan: (column) => `(${sourceBounds(source, name(column), calendar, spans, since)[0] ?? "TRUE"})`,
    bucket: (column) =>
      time && output && !isTimeless(calendar.grain)
        ? `(${bucketOf(dialect, name(column), calendar, time.axis, output, spans)})`
        : dialect.constant({ type: "wall", zone: UTC }, 0),
  });
  // What is built around the query must not reach the foreign server through it.
  return source.table.hasOwnRules ? `SELECT * FROM (\n${indent(rows)}\n) fenced ${source.table.fence}` : rows;
}

export function select(columns: readonly string[], from: string, where: readonly string[]): string {
  return [
    `SELECT ${columns.join(",\n  ")}`,
    `FROM ${from}`,
    ...(where.length > 0 ? [`WHERE ${where.join("\n  AND ")}`] : []),
  ].join("\n");
}

/** A SELECT list with one item for each slot. */
export function aliased(layout: Layout, expression: (slot: Slot) => string): string[] {
  return slotsOf(layout).map((slot) => `${slot.field === SINGLETON ? "1" : expression(slot)} AS ${slot.alias}`);
}

/** Groups a SELECT of `aliased` columns by the level's key. */
export function grouped(dialect: SourceDialect, layout: Layout, rows: string): string {
  const key = layout.keys[0]?.field === SINGLETON ? [] : keyOf(layout);
  if (key.length === 0) return rows;
  const having = dialect.mayMakeEmptyGroup ? "\nHAVING count(*) > 0" : "";
  return `${rows}\nGROUP BY ${key.map((_, index) => index + 1).join(", ")}${having}`;
}

/** The SELECT that `rows` gives for a layout, arranged so that values that have a `fromState` read their state, which is then computed once. */
export function stateFirst(layout: Layout, rows: (layout: Layout) => string): string {
  const aliases = new Map(layout.values.map(({ field, alias }) => [field.name, alias]));
  const later = layout.values.filter(
    ({ field: { fromState, uses = [] } }) =>
      fromState &&
      uses.every(({ aggregates, nameOf }) => aggregates.every(({ suffix }) => aliases.has(nameOf(suffix)))),
  );
  if (later.length === 0) return rows(layout);
  const inner = rows({ ...layout, values: layout.values.filter((slot) => !later.includes(slot)) });
  const value = (slot: Slot): string =>
    (later.includes(slot) && slot.field.fromState?.((name) => `states.${aliases.get(name)}`)) || slot.alias;
  return select(aliased(layout, value), `(\n${indent(inner)}\n) states`, []);
}

/** A SELECT of `columns` from the source's rows in `spans`, with the job's joins and filter, and then `conditions`. */
export function selectSource(
  { job, source, since, dedupe, shape }: BoundTables,
  { calendar }: Pick<Layout, "calendar">,
  columns: readonly string[],
  spans: readonly Span[],
  conditions: readonly string[] = [],
): string {
  const { dialect, time, table } = source;
  const bounds = sourceBounds(source, time?.sql ?? "", calendar, spans, since);
  const filter = source.where ? [source.where] : [];
  if (!table.fence && !dedupe) return select(columns, source.from, [...bounds, ...filter, ...conditions]);
  const name = quoteTable(dialect, table.name);
  const joins = source.from.slice(name.length);
  const asSource = (rows: string): string => `(\n${indent(rows)}\n) ${dialect.id(table.name.name)}`;
  // The filter may name a lookup table, so it must come after a join. It also comes after `dedupe`.
  const [inner, outer] =
    job.source.join || dedupe || table.hasOwnRules ? [bounds, filter] : [[...bounds, ...filter], []];
  const read = table.fence ? asSource(`${select(["*"], name, inner)}\n${table.fence}`) : name;
  if (!dedupe) return select(columns, read + joins, [...outer, ...conditions]);
  const among = [...(table.fence ? [] : inner), ...(dedupe.among ? [dedupe.among] : [])];
  const jobSql = [...[...shape.fields.keys, ...shape.fields.values].map(({ fromRows }) => fromRows), ...filter, joins];
  const rows = withoutCopies(source, dedupe, (list) => indent(select(list, read, among)), jobSql.join("\n"));
  return select(columns, asSource(rows) + joins, [...outer, ...conditions]);
}

/** A slot's value from the rows of a finer level, known as `finer`. */
export function merged(dialect: Dialect, input: Layout, { field }: Slot): string {
  const column = (name: string): string =>
    `finer.${dialect.id(slotsOf(input).find((slot) => slot.field.name === name)?.name ?? name)}`;
  return field.fromBuckets?.(column) ?? column(field.name);
}

/** A level's whole table as it would be once this slice had been replaced. */
function tableAfter(bound: BoundTables, slice: Slice): string {
  const { dialect } = bound;
  const layout = layoutOf(bound, slice.level);
  const names = slotsOf(layout).map(({ name }) => dialect.id(name));
  const isReplaced = storedFilter(bound, slice).join(" AND ") || "TRUE";
  const kept = select(names, quoteTable(dialect, layout.table), [`CASE WHEN ${isReplaced} THEN 1 ELSE 0 END = 0`]);
  return `(\n${indent(`${kept}\nUNION ALL\n${expectedRows(bound, slice)}`)}\n)`;
}

function fromLevel(bound: BoundTables, layout: Layout, input: Layout, slice: Slice): string {
  const { spans, assumed, among = {}, without } = slice;
  const { dialect, remote } = bound;
  const { time } = input;
  const column = time ? `finer.${dialect.id(time.name)}` : "";
  const expression = (slot: Slot): string =>
    time && slot === layout.time
      ? bucketOf(dialect, column, layout.calendar, time.axis, layout.time.axis, spans)
      : merged(dialect, input, slot);
  const from = `${assumed ? tableAfter(bound, assumed) : quoteTable(dialect, input.table)} finer`;
  const isInSpans = (name: string, axis: Axis): string => within(dialect, name, axis, layout.time ? spans : [ALL_TIME]);
  const where = time ? [isInSpans(column, time.axis)] : [];
  // The index starts with the time, so it can go straight to a key only within one bucket.
  if (time && dialect.distinctTimes && seeksKeys(layout, input, among)) {
    const name = dialect.id(time.name);
    const times = dialect.distinctTimes(quoteTable(dialect, input.table), name, isInSpans(name, time.axis));
    where.push(`${column} = ANY (${times})`);
  }
  where.push(...withoutKey(dialect, input, without, ({ name }) => `finer.${dialect.id(name)}`));
  const rows = (inner: Layout): string => grouped(dialect, inner, select(aliased(inner, expression), from, where));
  // `fromState` is in the source's dialect.
  return remote ? rows(layout) : stateFirst(layout, rows);
}

/** A level's rows from its origin. What the origin lacks is NULL. */
function fromOrigin({ dialect }: BoundTables, layout: Layout, origin: OriginLayout, spans: readonly Span[]): string {
  const { time, isMerged } = origin;
  const column = ({ name }: Slot): string => `finer.${dialect.id(name)}`;
  const expression = (slot: Slot): string => {
    if (!time || slot !== time || !layout.time)
      return isMerged && origin.values.includes(slot) ? merged(dialect, origin, slot) : column(slot);
    return !isMerged && slot.family === layout.time.family
      ? column(slot)
      : bucketOf(dialect, column(slot), layout.calendar, time.axis, layout.time.axis, spans);
  };
  const given = layout.time ? origin : { ...origin, time: undefined };
  const where = time ? [within(dialect, column(time), time.axis, layout.time ? spans : [ALL_TIME])] : [];
  const rows = select(aliased(given, expression), `${quoteTable(dialect, origin.table)} finer`, where);
  const converted = aliased(layout, (slot) => {
    const from = slotsOf(given).find(({ alias }) => alias === slot.alias);
    if (from && (slot === layout.time || from.type === slot.type)) return slot.alias;
    return dialect.cast(from?.alias ?? "NULL", { ...slot, ...(from && { field: from }) });
  });
  return select(converted, `(\n${indent(isMerged ? grouped(dialect, given, rows) : rows)}\n) carried`, []);
}

/** A breakdown may lack a key. Any of its rows may then count that key's rows, so none is left out. */
function keyFilter(dialect: Dialect, layout: Layout, slice: Slice, column: (slot: Slot) => string): string[] {
  const { keys = {}, without } = slice;
  if (without) return withoutKey(dialect, layout, without, column);
  return Object.entries(keys).flatMap(([name, value]) => {
    const slot = findNamed(layout.keys, name);
    if (!slot) return [];
    return `${column(slot)} ${value === null ? "IS NULL" : `= ${dialect.cast(dialect.literal(value, UTC), slot)}`}`;
  });
}

/** What a slice's input gives, under the slots' aliases and in its own types. */
export function computedRows(bound: BoundTables, slice: StagedSlice): string {
  const layout = layoutOf(bound, slice.level);
  if (slice.isCarried && layout.origin) return fromOrigin(bound, layout, layout.origin, slice.spans);
  if (slice.via) return fromLevel(bound, layout, layoutOf(bound, slice.via), slice);
  if (layout.input) return fromLevel(bound, layout, layout.input, slice);
  return slice.staged?.(slice) ?? bound.shape.rows(bound, layout, slice.spans);
}

/** What a slice should hold, under the slots' aliases and in the target's types. */
export function expectedRows(bound: BoundTables, slice: StagedSlice): string {
  const { dialect } = bound;
  const layout = layoutOf(bound, slice.level);
  const inner = computedRows(bound, slice);
  const value = (slot: Slot): string => {
    const cutoff = cutoffOf(slot.field, slice.blankBefore);
    const typed = dialect.cast(slot.alias, asCompared(slot));
    const mixed = slot.nullable && !isOwnBitmap(slot.field) ? blankSpansOf(slot.field, slice.blankAt) : [];
    if (mixed.length > 0) {
      const isMixed = layout.time ? within(dialect, "t", layout.time.axis, mixed) : "TRUE";
      return `CASE WHEN NOT (${isMixed}) THEN ${typed} END`;
    }
    if (cutoff === undefined) return typed;
    const isWhole =
      layout.time && within(dialect, "t", layout.time.axis, [{ from: layout.calendar.ceil(cutoff), to: ALL_TIME.to }]);
    return `CASE WHEN ${isWhole ?? "FALSE"} THEN ${typed} END`;
  };
  const columns = slotsOf(layout).map((slot) => `${value(slot)} AS ${slot.alias}`);
  return select([columns.join(", ")], `(\n${indent(inner)}\n) computed`, [
    ...keyFilter(dialect, layout, slice, value),
    ...amongFilter(dialect, layout, slice, ({ alias }) => alias),
  ]);
}

/** The conditions that pick a slice's rows out of its target. */
export function storedFilter(bound: BoundTables, slice: Slice): string[] {
  const { dialect } = bound;
  const layout = layoutOf(bound, slice.level);
  const { time } = layout;
  return [
    ...(time ? [labelledIn(dialect, dialect.id(time.name), time.axis, layout.calendar, slice.spans)] : []),
    ...keyFilter(dialect, layout, slice, ({ name }) => dialect.id(name)),
    ...amongFilter(dialect, layout, slice, ({ name }) => dialect.id(name)),
  ];
}

/** A value of the slot's column, in the type of its field. */
export function asGiven(dialect: Dialect, value: string, slot: Slot): string {
  const to: ColumnType & { field: ColumnType } = { ...slot.field, field: slot };
  return dialect.cast(value, to);
}

/** A SELECT list of a target's columns as they are compared, under the slots' aliases. */
export function storedColumns({ dialect }: BoundTables, layout: Layout): string[] {
  return slotsOf(layout).map((slot) => {
    const column = dialect.id(slot.name);
    return `${slot.isLossy ? asGiven(dialect, column, slot) : column} AS ${slot.alias}`;
  });
}

/** What a slice does hold, under the slots' aliases. */
export function storedRows(bound: BoundTables, slice: Slice): string {
  const layout = layoutOf(bound, slice.level);
  const columns = storedColumns(bound, layout).join(", ");
  return select([columns], quoteTable(bound.dialect, layout.table), storedFilter(bound, slice));
}

/** A slice's expected and stored rows side by side, as `Dialect.pairs` describes. */
export function pairedRows(bound: BoundTables, slice: Slice): string {
  const layout = layoutOf(bound, slice.level);
  return bound.dialect.pairs(
    expectedRows(bound, slice),
    storedRows(bound, slice),
    keyOf(layout),
    layout.values.map(asCompared),
  );
}
