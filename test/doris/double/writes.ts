import { type Column, columnIndex, rangeOf, type Table } from "./catalog.js";
import { refuse } from "./errors.js";
import { compile, sameName } from "./expressions.js";
import { load } from "./loads.js";
import { overwrite } from "./overwrite.js";
import {
  COMPARISONS,
  type Expression,
  literal,
  parseExpression,
  parsePartitions,
  parseQuery,
  type Query,
} from "./parser.js";
import { bareScope, plan } from "./queries.js";
import { bind, fitRows, outsideImmutable, partitionsFor, writeSql } from "./rows.js";
import type { Execution, Statement } from "./session.js";
import type { Tokens } from "./tokens.js";
import { TINYINT, type Type } from "./types.js";
import type { Value } from "./values.js";
import type { Reply } from "./wire.js";

type Bound = (Column | undefined)[];

function checkShape(bound: Bound, given: { type: Type }[]): void {
  if (given.length !== bound.length) refuse("Column count doesn't match value count");
  given.forEach(({ type }, i) => {
    const to = bound[i]?.type ?? TINYINT;
    if (type.name !== "null" && (type.name === "bitmap") !== (to.name === "bitmap")) {
      refuse(`can not cast from origin type ${type.name} to target type=${to.name}`);
    }
  });
}

function loadRows(execution: Execution, table: Table, bound: Bound, read: () => Promise<Value[][]>, label?: string) {
  const { cluster, session } = execution;
  return load(execution, table, label, async () => {
    const input = await read();
    const fitting = fitRows(table, bound, input, session);
    const rows = outsideImmutable(table, fitting);
    return {
      partitions: partitionsFor(table, rows, cluster),
      sql: rows.length ? writeSql(table, rows, cluster.switches) : undefined,
      loaded: rows.length,
      filtered: input.length - fitting.length,
    };
  });
}

/**
 * A 2.1.7 back end crashes when it shuffles rows for an old and a new partition, and a column's nullability differs
 * from the table's. The double knows only that a CASE is nullable. It fails the load, and does so every time.
 */
function checkShuffle({ session }: Execution, table: Table, bound: Bound, query: Query, rows: Value[][]): void {
  if (!table.unique || !table.partitionBy || session.get("enable_strict_consistency_dml") === "false") return;
  const differs = query.items.some(
    (item, i) =>
      "expression" in item && "name" in item.expression && item.expression.name === "case" && !bound[i]?.nullable,
  );
  const time = bound.indexOf(table.columns[table.partitionBy.column]);
  const exists = new Set(rows.map((row) => table.partitions.has(rangeOf(table, String(row[time]))?.[0] ?? "")));
  if (differs && exists.size > 1) refuse("the back end crashed with SIGSEGV");
}

async function insertQuery(
  execution: Execution,
  table: Table,
  bound: Bound,
  query: Query,
  label?: string,
): Promise<Reply> {
  const { cluster, session, signal } = execution;
  const { sql, columns, empty } = plan(query, session);
  checkShape(bound, columns);
  // A follower does not forward this variable, so the global value counts.
  const most = Number(cluster.switches.globals.sql_select_limit ?? Infinity);
  const read = async () => {
    const rows = (await cluster.storage.run(sql, signal)).slice(0, most);
    checkShuffle(execution, table, bound, query, rows);
    return rows;
  };
  if (!empty) return loadRows(execution, table, bound, read, label);
  if (cluster.switches.provenEmptyInsertUsesLabel) await loadRows(execution, table, bound, async () => [], label);
  else await execution.running();
  return {};
}

function insertValues(execution: Execution, table: Table, bound: Bound, tuples: Expression[][], label?: string) {
  const { cluster, session, signal } = execution;
  const scope = bareScope(session);
  const compiled = tuples.map((tuple) => tuple.map((e) => compile(e, scope)));
  for (const tuple of compiled) checkShape(bound, tuple);
  const read = async () => {
    const rows: Value[][] = [];
    for (const tuple of compiled) {
      const values = tuple.map(({ value }) => value);
      const sql = () => `SELECT ${tuple.map((each, i) => `${each.sql} AS c${i}`).join(", ")}`;
      rows.push(values.includes(undefined) ? (await cluster.storage.run(sql(), signal))[0] : (values as Value[]));
    }
    return rows;
  };
  return loadRows(execution, table, bound, read, label);
}

function parseOverwrite(t: Tokens): Statement {
  const [path, partitions] = [t.path(), parsePartitions(t)];
  const label = t.accept("with", "label") ? t.name() : undefined;
  const [names, query] = [t.names(), parseQuery(t)];
  const run = (execution: Execution) => {
    const { cluster, session, signal } = execution;
    const table = cluster.catalog.table(path, session.database);
    const bound = bind(table, names);
    const { sql, columns, empty } = plan(query, session);
    checkShape(bound, columns);
    const read = async () => fitRows(table, bound, await cluster.storage.run(sql, signal), session);
    return overwrite(execution, table, partitions, label, empty ? undefined : read);
  };
  return { kind: "insert", path, label, run };
}

export function parseInsert(t: Tokens): Statement {
  if (t.accept("overwrite", "table")) return parseOverwrite(t);
  t.expect("into");
  const path = t.path();
  const label = t.accept("with", "label") ? t.name() : undefined;
  const names = t.at("(") && !t.at("(", "select") ? t.names() : undefined;
  const tuple = () => t.parenthesized(() => t.list(() => parseExpression(t)));
  const source = t.accept("values") ? t.list(tuple) : parseQuery(t);
  const run = (execution: Execution) => {
    const table = execution.cluster.catalog.table(path, execution.session.database);
    const bound = names ? bind(table, names) : [...table.columns];
    if (Array.isArray(source)) return insertValues(execution, table, bound, source, label);
    return insertQuery(execution, table, bound, source, label);
  };
  return { kind: "insert", path, label, run };
}

const columnsOf = (table: Table) => table.columns.map(({ name }): Expression => ({ kind: "column", path: [name] }));

function selection(path: string[], expressions: Expression[], where: Expression): Query {
  return { items: expressions.map((expression) => ({ expression, name: "" })), from: [{ of: { path } }], where };
}

/** As on Doris, an UPDATE is an INSERT that reads the table, with no lock. */
export function parseUpdate(t: Tokens): Statement {
  const path = t.path();
  t.expect("set");
  const assignments = t.list(() => {
    const name = t.name();
    t.expect("=");
    return { name, value: parseExpression(t) };
  });
  t.expect("where");
  const where = parseExpression(t);
  const run = (execution: Execution) => {
    const table = execution.cluster.catalog.table(path, execution.session.database);
    if (!table.unique) refuse("Only unique table could be updated.");
    const values = columnsOf(table);
    for (const { name, value } of assignments) {
      const index = columnIndex(table.columns, name);
      values[index] = index < table.keyLength ? refuse("Only value columns of unique table could be updated") : value;
    }
    return insertQuery(execution, table, [...table.columns], selection(path, values, where));
  };
  return { kind: "update", path, run };
}

/** Whether a filter is the one kind that a DUPLICATE KEY table takes: columns against literals, joined by AND. */
function isDeletePredicate(e: Expression): boolean {
  if (e.kind !== "operator") return false;
  if (e.name === "and") return e.args.every(isDeletePredicate);
  const [subject, ...rest] = e.args;
  if (e.name === "not") return subject.kind === "operator" && subject.name === "in" && isDeletePredicate(subject);
  const simple = [...COMPARISONS, "in", "is null", "is not null"].includes(e.name) && e.name !== "<=>";
  return simple && subject.kind === "column" && rest.every(({ kind }) => kind === "literal");
}

function mentions(e: Expression, column: string): boolean {
  if (e.kind === "column") return sameName(e.path.at(-1) ?? "", column);
  return e.kind === "operator" && e.args.some((arg) => mentions(arg, column));
}

export function parseDelete(t: Tokens): Statement {
  t.expect("from");
  const path = t.path();
  t.expect("where");
  const where = parseExpression(t);
  const run = (execution: Execution) => {
    const { cluster, session } = execution;
    const table = cluster.catalog.table(path, session.database);
    const tombstones = selection(path, [...columnsOf(table), literal("1", TINYINT)], where);
    if (table.unique) return insertQuery(execution, table, [...table.columns, undefined], tombstones);

    if (!isDeletePredicate(where))
      refuse("Where clause only supports compound predicate, binary predicate, is_null predicate or in predicate");
    const key = table.partitionBy && table.columns[table.partitionBy.column].name;
    const partitions = new Set(plan(tombstones, session).scans[0].partitions);
    if (key && !(mentions(where, key) && partitions.size > 0) && session.get("delete_without_partition") === "false") {
      refuse(
        "This is a range or list partitioned table. You should specify partition in delete stmt, or set delete_without_partition to true",
      );
    }
    const fields = table.columns.map((column, i) => ({ ...column, owner: [table.database, table.name], sql: `c${i}` }));
    const sql = `DELETE FROM ${table.storage} WHERE ${compile(where, bareScope(session, fields)).sql}`;
    return load(execution, table, undefined, async () => ({ sql, partitions, loaded: 0, filtered: 0 }));
  };
  return { kind: "delete", path, run };
}
