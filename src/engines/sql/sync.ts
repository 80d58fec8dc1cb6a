import { findNamed, suggest } from "../../define/fields.js";
import type { Dimension, Job, SyncShape } from "../../define/job.js";
import { badJob } from "../../errors.js";
import { type Catalog, type ColumnInfo, type Dialect, type TableInfo, verbatim } from "./dialect.js";
import type { Field, Fields } from "./fields.js";
import type { Layout, Slot } from "./layout.js";
import type { BoundSource } from "./source.js";

/** What Tidemark adds to tables for its own use means nothing in a copy. */
const OWN_COLUMNS = /^tidemark_(epoch|xid)$/;

/** The columns that a sync copies, each under its name in the target. */
export async function syncedFields(
  job: Job,
  { columns, keyColumns }: SyncShape,
  source: BoundSource,
  catalog: Catalog<TableInfo>,
): Promise<Fields & { time: ColumnInfo | undefined }> {
  const asked: readonly Dimension[] =
    columns ??
    source.table.columns.filter(({ name }) => !OWN_COLUMNS.test(name)).map(({ name }) => ({ name, column: name }));
  const resolved = asked.map(({ name, column }) => {
    const { sql, info } = source.resolve(column);
    return { name: name ?? info?.name ?? (column as string).replace(/^.*\./, ""), sql, info };
  });
  const [{ grain, timeColumn }] = job.targets;
  const own = grain.unit === "all" ? undefined : source.time;
  if (own && !resolved.some(({ sql }) => sql === own.sql)) resolved.unshift({ ...own, info: own });
  const timeAt = resolved.findIndex(({ sql }) => sql === own?.sql);

  // The constant has the database check the filter and the joins, even when no column needs describing.
  const computed = resolved.filter(({ info }) => !info);
  const list = [...computed.map(({ sql }) => sql), "1"].map((sql, index) => `${sql} AS c${index}`);
  const where = source.where ? ` WHERE ${source.where}` : "";
  const types = await catalog.describe(`SELECT ${list.join(", ")} FROM ${source.from}${where}`, source.zone);

  const all = resolved.map((column, index): Field => {
    const { type, family, nullable } = column.info ?? (types[computed.indexOf(column)] as ColumnInfo);
    const isTime = index === timeAt;
    return {
      name: (isTime && timeColumn) || column.name,
      type,
      family,
      nullable: !isTime && (nullable || job.source.join !== undefined),
      fromRows: column.sql,
    };
  });
  const names = all.map(({ name }) => name);
  const keys = keyColumns.map((name) => {
    const key = findNamed(all, name) ?? (own && findNamed([own], name) && all[timeAt]);
    if (key) return key;
    throw badJob(`the key column "${name}" is not one that it copies`, suggest(name, names));
  });
  // Under the source's collation a key would match its old spelling in the target, whose unique key then takes both.
  const exact = (key: Field): Field => {
    const { info } = resolved[all.indexOf(key)] ?? {};
    return info && "folds" in info && info.folds ? { ...key, fromRows: verbatim(source.dialect, key.fromRows) } : key;
  };
  return {
    time: all[timeAt],
    keys: [...new Set(keys)].map(exact),
    values: all.filter((field) => !keys.includes(field)),
  };
}

/** A sync's slots. Its time is each row's own, and is one of the values unless it is part of the key. */
export function placeSynced(
  dialect: Dialect,
  source: BoundSource,
  fields: Fields,
  timeName: string | undefined,
  place: (field: Field, alias: string) => Slot,
): Pick<Layout, "time" | "keys" | "values"> {
  const field = [...fields.keys, ...fields.values].find(({ name }) => name === timeName);
  const given = source.time?.axis;
  const axis = given && (given.type === "epoch" ? given : dialect.timeColumn(given).axis);
  const time = field && axis && { ...place(field, "t"), nullable: false, axis, inexact: false };
  return {
    time,
    keys: fields.keys.filter((key) => key !== field).map((key, index) => place(key, `k${index}`)),
    values: fields.values.map((value, index) =>
      time && value === field ? time : { ...place(value, `v${index}`), inexact: false, verbatim: true },
    ),
  };
}
