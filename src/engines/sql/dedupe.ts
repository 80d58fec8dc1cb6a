import type { Job } from "../../define/job.js";
import { badJob, hasCode } from "../../errors.js";
import { type ColumnInfo, quoteTable, verbatim } from "./dialect.js";
import type { BoundSource } from "./source.js";

const COPY_NUMBER = "tidemark_copy";

/** A job's `source.dedupe`, as SQL. */
export interface Dedupe {
  readonly keys: readonly string[];
  /** Limits the rows that can stand for their copies. The job's own filter does not: it is applied afterwards. */
  readonly among?: string;
}

export async function bindDedupe({ source: { dedupe } }: Job, source: BoundSource): Promise<Dedupe | undefined> {
  if (!dedupe) return undefined;
  const { dialect, catalog, table, zone } = source;
  try {
    const keys = dedupe.key.map((column) => source.resolve(column).sql);
    const list = keys.map((key, index) => `${key} AS c${index}`).join(", ");
    // The window makes the database refuse a key that it cannot compare.
    const select = `SELECT ${list}, row_number() OVER (PARTITION BY ${keys.join(", ")} ORDER BY ${keys[0]}) AS n`;
    const types = await catalog.describe(`${select} FROM ${quoteTable(dialect, table.name)}`, zone);
    // Two ids that differ only by letter case are two events, whatever the column's collation says.
    return { keys: keys.map((key, index) => (types[index]?.family === "text" ? verbatim(dialect, key) : key)) };
  } catch (error) {
    throw hasCode(error, "BAD_JOB") ? badJob(`source.dedupe.key: ${error.privateMessage}`, error.hint ?? "") : error;
  }
}

/**
 * A SELECT of one copy of each event in the source rows that `selectRows` reads, which must be whole buckets.
 * `jobSql` is all the SQL that will read the result, at any level. Copies are sorted by the columns that it names, so
 * that every pass and every level picks the same one.
 */
export function withoutCopies(
  source: BoundSource,
  { keys }: Dedupe,
  selectRows: (columns: string[]) => string,
  jobSql: string,
): string {
  const { dialect, time } = source;
  const columns = namedColumns(source, jobSql);
  const order = columns.flatMap((column) => (column.name === time?.name ? [] : (sortKey(source, column) ?? [])));
  const partition = [...(time ? [time.sql] : []), ...keys].join(", ");
  const number = `row_number() OVER (PARTITION BY ${partition} ORDER BY ${order.join(", ") || keys[0]})`;
  // As in a unique constraint, a NULL key equals no other: nothing shows that two such rows are one event.
  const copy = `CASE WHEN ${keys.map((key) => `${key} IS NULL`).join(" OR ")} THEN 1 ELSE ${number} END`;
  const names = columns.map(({ name }) => dialect.id(name));
  const numbered = selectRows([...names, `${copy} AS ${COPY_NUMBER}`]);
  return `SELECT ${names.join(", ") || COPY_NUMBER} FROM (\n${numbered}\n) copies WHERE ${COPY_NUMBER} = 1`;
}

/** It may find too many, which only costs time. SQL that takes the row whole, as in `to_json(e.*)`, names them all. */
function namedColumns({ dialect, table, time }: BoundSource, jobSql: string): readonly ColumnInfo[] {
  const text = jobSql.toLowerCase();
  const word = (name: string): string => {
    const escaped = dialect
      .id(name)
      .slice(1, -1)
      .toLowerCase()
      .replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
    return String.raw`(?<!\w)${escaped}(?!\w)`;
  };
  const takesRow = new RegExp(String.raw`${word(table.name.name)}(?!["\x60]?\s*\.\s*[^\s*])`).test(text);
  return table.columns.filter(({ name }) => takesRow || name === time?.name || new RegExp(word(name)).test(text));
}

function sortKey(source: BoundSource, column: ColumnInfo): string | undefined {
  const { dialect } = source;
  const { sql } = source.resolve(column.name);
  if (column.family === "other" && dialect.sortable) return dialect.sortable(sql, column);
  return column.family === "other" || column.family === "text" ? verbatim(dialect, sql) : sql;
}
