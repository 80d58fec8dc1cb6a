import { findNamed, suggest } from "../../../define/fields.js";
import type { Dimension, Job, SyncShape } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import { holdsIntegers } from "../../../time/axis.js";
import { isTimeless } from "../../../time/grain.js";
import type { Row, Slice } from "../../reader.js";
import { type ColumnInfo, verbatim } from "../dialect.js";
import { type Field, type Fields, typesOf } from "../fields.js";
import { type BoundShape, type BoundTables, layoutOf, type Slots, type TargetContext, toSlot } from "../layout.js";
import { aliased, bucketOf, expectedRows, indent, selectSource, storedRows } from "../select.js";
import type { BoundSource } from "../source.js";
import { countedRows, isKeyless } from "../sync-compare.js";
import { PAIR_COUNTS, parsePair } from "./buckets.js";

/** The columns that Tidemark adds for its own use. They mean nothing in a copy. */
function isOwnColumn(name: string, all: readonly ColumnInfo[]): boolean {
  // Tidemark adds `tidemark_row` only beside `tidemark_epoch`. Alone, it is the user's.
  if (name === "tidemark_row") return all.some((column) => column.name === "tidemark_epoch");
  return /^tidemark_(epoch|xid)$/.test(name);
}

/** A copy of the source's rows, with no grouping. */
export async function bindSync(job: Job, shape: SyncShape, source: BoundSource): Promise<BoundShape> {
  const { timeName, ...fields } = await copiedFields(job, shape, source);
  return {
    fields,
    slots: (context) => slots(source, timeName, context),
    rows: (bound, layout, spans) =>
      selectSource(
        bound,
        layout,
        aliased(layout, ({ field }) => field.fromRows),
        spans,
      ),
    counts,
    differences,
  };
}

/** The columns that a sync copies, each under its name in the target. */
async function copiedFields(
  job: Job,
  { columns, keyColumns }: SyncShape,
  source: BoundSource,
): Promise<Fields & { timeName: string | undefined }> {
  const asked: readonly Dimension[] =
    columns ??
    source.table.columns
      .filter(({ name }) => !isOwnColumn(name, source.table.columns))
      .map(({ name }) => ({ name, column: name }));
  const resolved = asked.map(({ name, column }) => {
    const { sql, info } = source.resolve(column);
    return { name: name ?? info?.name ?? (column as string).replace(/^.*\./, ""), sql, info };
  });
  const [{ grain, timeColumn }] = job.targets;
  const own = isTimeless(grain) ? undefined : source.time;
  if (own && !resolved.some(({ sql }) => sql === own.sql)) resolved.unshift({ ...own, info: own });
  const timeAt = resolved.findIndex(({ sql }) => sql === own?.sql);

  // The constant 1 makes the database check the filter and the joins, even when no column is computed.
  const computed = resolved.filter(({ info }) => !info);
  const types = await typesOf(source, [...computed.map(({ sql }) => sql), "1"]);

  const all = resolved.map((column, index): Field => {
    const { type, family, nullable } = column.info ?? (types[computed.indexOf(column)] as ColumnInfo);
    const isTime = index === timeAt;
    return {
      name: (isTime && timeColumn) || column.name,
      type,
      family,
      nullable: !isTime && (nullable || job.source.join !== undefined),
      fromRows: column.sql,
      input: column.info,
    };
  });
  const names = all.map(({ name }) => name);
  const keys = keyColumns.map((name) => {
    const key = findNamed(all, name) ?? (own && findNamed([own], name) && all[timeAt]);
    if (key) return key;
    throw badJob(`the key column "${name}" is not one that it copies`, suggest(name, names));
  });
  // In a collation that folds, a respelt key would match its old row, and the target would then keep both spellings.
  const exact = (key: Field): Field => {
    const { info } = resolved[all.indexOf(key)] ?? {};
    return info && "folds" in info && info.folds ? { ...key, fromRows: verbatim(source.dialect, key.fromRows) } : key;
  };
  return {
    timeName: all[timeAt]?.name,
    keys: [...new Set(keys)].map(exact),
    values: all.filter((field) => !keys.includes(field)),
  };
}

/** A sync's time is each row's own, and is one of the values unless it is part of the key. */
function slots(source: BoundSource, timeName: string | undefined, { dialect, fields, existing }: TargetContext): Slots {
  const field = [...fields.keys, ...fields.values].find(({ name }) => name === timeName);
  const given = source.time?.axis;
  const axis = given && (holdsIntegers(given) ? given : dialect.timeColumn(given).axis);
  const time = field && axis && { ...toSlot(existing, field, "t"), nullable: false, axis };
  return {
    time,
    keys: fields.keys
      .filter((key) => key !== field)
      .map((key, index) => ({ ...toSlot(existing, key, `k${index}`), verbatim: hasSpellings(key) })),
    values: fields.values.map((value, index) =>
      time && value === field ? time : { ...toSlot(existing, value, `v${index}`), verbatim: true },
    ),
  };
}

/** Whether a key can be respelt and stay the same key, as 1.0 is 1.00. */
function hasSpellings({ type, family }: Field): boolean {
  return family === "text"
    ? /^(citext|bpchar)$/.test(type)
    : ["decimal", "float", "other"].includes(family) && type !== "uuid";
}

/** A row that has moved is missing from one bucket and extra in another, so here time is always part of the key. */
function pairedByTime(bound: BoundTables, slice: Slice): string {
  const { time, keys, values } = layoutOf(bound, slice.level);
  const [key, others] = [time ? [time, ...keys] : keys, values.filter((slot) => slot !== time)];
  return bound.dialect.pairs(expectedRows(bound, slice), storedRows(bound, slice), key, others);
}

const COPY_COUNTS =
  "sum(greatest(n_expected, n_stored)) AS n_keys, sum(greatest(n_expected - n_stored, 0)) AS n_missing,\n" +
  "  sum(greatest(n_stored - n_expected, 0)) AS n_extra, sum(abs(n_expected - n_stored)) AS n_differing";

function counts(bound: BoundTables, slice: Slice): string {
  const { dialect } = bound;
  const layout = layoutOf(bound, slice.level);
  const { time, calendar } = layout;
  const output = time && dialect.timeColumn(time.axis).axis;
  const bucket =
    time && output && dialect.position(output, bucketOf(dialect, "t", calendar, time.axis, output, slice.spans));
  const [columns, rows] = isKeyless(layout)
    ? [COPY_COUNTS, countedRows(bound, slice)]
    : [`count(*) AS n_keys,\n  ${PAIR_COUNTS}`, pairedByTime(bound, slice)];
  return `SELECT ${bucket ?? "0"} AS bucket_at, ${columns}\nFROM (\n${indent(rows)}\n) paired${bucket ? "\nGROUP BY 1" : ""}`;
}

/** With no key, the whole row is shown as the key, and what differs is its number of copies. */
function differences(bound: BoundTables, slice: Slice): ReturnType<BoundShape["differences"]> {
  const layout = layoutOf(bound, slice.level);
  const { time, keys } = layout;
  const values = layout.values.filter((slot) => slot !== time);
  const [rows, condition, identity] = isKeyless(layout)
    ? [countedRows(bound, slice), "n_expected <> n_stored", values]
    : [pairedByTime(bound, slice), "differs = 1", keys];
  const order = [...(time ? ["t DESC"] : []), ...identity.map(({ alias }) => alias)];
  const copies = (count: string | null = null): Row | null => (count === "0" ? null : { copies: count });
  return {
    sql:
      `SELECT *${time ? `, ${bound.dialect.position(time.axis, "t")} AS found` : ""}\nFROM (\n${indent(rows)}\n) paired\n` +
      `WHERE ${condition} ORDER BY ${order.join(", ")}`,
    parse: (row) => ({
      ...parsePair(row, time, identity, values),
      ...(isKeyless(layout) && { stored: copies(row.n_stored), expected: copies(row.n_expected) }),
    }),
  };
}
