import { createHash, randomUUID } from "node:crypto";
import mysql from "mysql2";
import { type Column, columnIndex, type Partition, rangeOf, type Table } from "./catalog.js";
import { refuse } from "./errors.js";
import { compile, sameName } from "./expressions.js";
import { bareScope } from "./queries.js";
import { checkDistinct, checkReplicas } from "./schemas.js";
import type { Cluster, Session } from "./session.js";
import type { Switches } from "./switches.js";
import { isText } from "./types.js";
import { convert, type Value } from "./values.js";

export const DELETE_SIGN = "__DORIS_DELETE_SIGN__";

/** A whole row, in the table's types. */
export interface Row {
  values: Value[];
  deleted: boolean;
}

/** The columns that an INSERT names. The delete sign is the one with no entry. */
export function bind(table: Table, names: string[]): (Column | undefined)[] {
  checkDistinct(names.map((name) => ({ name })));
  const bound = names.map((name) =>
    table.unique && sameName(name, DELETE_SIGN) ? undefined : table.columns[columnIndex(table.columns, name)],
  );
  table.columns.forEach((column, i) => {
    if (bound.includes(column) || column.default?.kind === "call") return;
    if (i === table.sequenceColumn)
      refuse(`Table ${table.name} has sequence column, need to specify the sequence column`);
    if (!column.nullable && !column.default) refuse(`Column has no default value. column=${column.name}`);
  });
  return bound;
}

/** The column and the reason are only behind the URL. */
const UNQUALIFIED =
  "[DATA_QUALITY_ERROR]Encountered unqualified data, stop processing. url: http://127.0.0.1:8040/api/_load_error_log";

function fit(value: Value, { type, nullable }: Column, zone: string, cutsText: boolean): Value | undefined {
  if (value === null) return nullable ? null : undefined;
  if (!isText(type) || type.size === 0 || Buffer.byteLength(value) <= type.size) return convert(value, type, zone);
  // Streaming holds back a character that the cut has split.
  return cutsText ? new TextDecoder().decode(Buffer.from(value).subarray(0, type.size), { stream: true }) : undefined;
}

/** Fills in defaults and converts. A row that does not fit fails a strict load, and is otherwise left out. */
export function fitRows(table: Table, bound: (Column | undefined)[], input: Value[][], session: Session): Row[] {
  const { zone } = session;
  const strict = !session.turnedOff("enable_insert_strict");
  const cutsText = !session.turnedOff("enable_insert_value_auto_cast");
  const sign = bound.indexOf(undefined);
  const sources = table.columns.map((column) => ({
    column,
    index: bound.indexOf(column),
    fallback: (column.default && compile(column.default, bareScope(session)).value) ?? null,
  }));
  return input.flatMap((given) => {
    const values = sources.map(({ column, index, fallback }) => {
      const value = index < 0 ? fallback : given[index];
      const fitted = fit(value, column, zone, cutsText);
      if (fitted !== undefined || !strict) return fitted;
      return refuse(UNQUALIFIED);
    });
    if (given[sign] === null && session.cluster.switches.nullDeleteSignFails) {
      if (!strict) return [];
      refuse(UNQUALIFIED);
    }
    return values.includes(undefined) ? [] : [{ values: values as Value[], deleted: Number(given[sign] ?? 0) !== 0 }];
  });
}

/** A load skips the rows of an immutable partition, and does not count them as filtered. */
export function outsideImmutable(table: Table, rows: Row[]): Row[] {
  if (![...table.partitions.values()].some(({ isImmutable }) => isImmutable)) return rows;
  const timeOf = ({ values }: Row) => String(values[table.partitionBy?.column ?? 0]);
  return rows.filter((row) => !table.partitions.get(rangeOf(table, timeOf(row))?.[0] ?? "")?.isImmutable);
}

/** The partitions that the rows go to, created where they are missing. */
export function partitionsFor(table: Table, rows: Row[], { catalog, switches }: Cluster): Set<Partition> {
  const { partitionBy } = table;
  if (!partitionBy) return new Set(rows.length ? table.partitions.values() : []);
  const hours = new Set(rows.map(({ values }) => String(values[partitionBy.column]).slice(0, 13)));
  const partitions = [...hours].map((hour) => {
    const range = rangeOf(table, hour);
    const existing = table.partitions.get(range?.[0] ?? "");
    if (!existing && table.partitions.size >= switches.maxAutoPartitions) {
      refuse(`create partition failed. partition numbers exceeded limit of variable max_auto_partition_num`);
    }
    if (!existing) checkReplicas(table, switches.backends);
    return existing ?? catalog.addPartition(table, range);
  });
  return new Set(partitions);
}

/** One MariaDB statement that appends the rows, or upserts them by key and sequence. */
export function writeSql(table: Table, rows: Row[], switches: Switches): string {
  const rowKey = ({ values }: Row) => {
    const key = values.slice(0, table.keyLength);
    const identity = key.includes(null) && !switches.nullKeysAreEqual ? randomUUID() : JSON.stringify(key);
    return createHash("md5").update(identity).digest("base64");
  };
  const ordered = table.unique && switches.duplicateKeyWinner === "first" ? rows.toReversed() : rows;
  const tuples = ordered.map(
    (row) => `(${mysql.escape([...row.values, row.deleted, table.unique ? rowKey(row) : null])})`,
  );
  const names = [...rows[0].values.map((_, i) => `c${i}`), "deleted"];
  const insert = `INSERT INTO ${table.storage} (${names.join(", ")}, row_key) VALUES ${tuples.join(", ")}`;
  if (!table.unique) return insert;

  // Assignments see those before them, so the sequence column is assigned last.
  const sequence = table.sequenceColumn === undefined ? undefined : `c${table.sequenceColumn}`;
  const wins = sequence ? `${sequence} IS NULL OR VALUES(${sequence}) >= ${sequence}` : "TRUE";
  const updates = names
    .toSorted((a, b) => Number(a === sequence) - Number(b === sequence))
    .map((name) => `${name} = IF(${wins}, VALUES(${name}), ${name})`);
  return `${insert} ON DUPLICATE KEY UPDATE ${updates.join(", ")}`;
}
