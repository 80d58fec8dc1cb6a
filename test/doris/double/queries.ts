import { insertJobs } from "./accounts.js";
import { cast, notBitmap, type Typed } from "./casts.js";
import { type Partition, partitionsNamed, rowsOf, type Table } from "./catalog.js";
import { refuse } from "./errors.js";
import { aggregates, compile, type Field, findField, orderSql, type Scope, sameName } from "./expressions.js";
import { informationSchema } from "./information-schema.js";
import { sqlOf } from "./operators.js";
import type { Expression, Query, Source } from "./parser.js";
import { policyQuery } from "./policies.js";
import { checkRight } from "./privileges.js";
import { prune } from "./pruning.js";
import type { Session } from "./session.js";
import { BIGINT, commonType, isInteger, type Type } from "./types.js";

/** A query for MariaDB, whose columns are called c0, c1 and so on. */
export interface Relation {
  sql: string;
  columns: { name: string; type: Type }[];
  /** Whether planning alone shows that it has no rows. */
  empty?: boolean;
}

export interface Plan extends Relation {
  scans: { table: Table; partitions: Partition[] }[];
  /** The conditions of joins that have no equality, which Doris runs as nested loops. */
  loops: Expression[];
  views: string[];
}

interface Context {
  session: Session;
  /** Where bare table names are looked up. A view brings its own. */
  database: string | undefined;
  ctes: Map<string, Relation>;
  scans: Plan["scans"];
  loops: Plan["loops"];
  views: Plan["views"];
  /** False beneath a view. */
  checksRights: boolean;
  /** The table whose row policies are being applied. */
  filtered?: Table;
  nextAlias: () => string;
}

interface Input {
  source: Source;
  sql: string;
  fields: Field[];
  table?: Table;
  empty?: boolean;
}

function newContext(session: Session): Context {
  let aliases = 0;
  return {
    session,
    database: session.database,
    ctes: new Map(),
    scans: [],
    loops: [],
    views: [],
    checksRights: true,
    nextAlias: () => `s${aliases++}`,
  };
}

export function plan(query: Query, session: Session, checksRights = true): Plan {
  const context = { ...newContext(session), checksRights };
  return { ...select(query, context), scans: context.scans, loops: context.loops, views: context.views };
}

function scopeOf(fields: Field[], context: Context, outer?: Scope): Scope {
  return { session: context.session, fields, outer, subquery: (query, scope) => select(query, context, scope) };
}

/** The scope of an expression outside any query. */
export const bareScope = (session: Session, fields: Field[] = []) => scopeOf(fields, newContext(session));

export function renamed(relation: Relation, names: string[] | undefined): Relation {
  if (names && names.length !== relation.columns.length) refuse("the column list and the query differ in length");
  return {
    ...relation,
    columns: relation.columns.map((column, i) => ({ ...column, name: names?.[i] ?? column.name })),
  };
}

function union(branches: Relation[], distinct: boolean): Relation {
  const [first] = branches;
  if (branches.length === 1) return first;
  if (branches.some(({ columns }) => columns.length !== first.columns.length)) {
    refuse("Operands have unequal number of columns");
  }
  const columns = first.columns.map(({ name }, i) => ({
    name,
    type: commonType(branches.map((branch) => branch.columns[i].type)),
  }));
  const selects = branches.map((branch) => {
    const items = branch.columns.map(({ type }, i) => cast({ sql: `c${i}`, type }, columns[i].type));
    return `SELECT ${outputSql(items)} FROM (${branch.sql}) b`;
  });
  return { sql: selects.join(distinct ? " UNION " : " UNION ALL "), columns, empty: branches.every((b) => b.empty) };
}

function input(source: Source, context: Context): Input {
  const alias = context.nextAlias();
  const of = ({ sql, columns, empty }: Relation, names: string[]): Input => {
    const owner = source.alias === undefined ? names : [source.alias];
    const fields = columns.map(({ name, type }, i) => ({ name, type, owner, sql: `${alias}.c${i}` }));
    return { source, sql: `(${sql}) ${alias}`, fields, empty };
  };

  if (source.numbers) {
    const sql = `SELECT CAST(seq AS SIGNED) AS c0 FROM seq_0_to_${source.numbers.count - 1}`;
    return of({ sql, columns: [{ name: source.numbers.column, type: BIGINT }] }, []);
  }
  if ("branches" in source.of) {
    if (source.alias === undefined) refuse("Every derived table must have its own alias");
    const branches = source.of.branches.map((branch) => select(branch, context));
    return of(union(branches, source.of.distinct), []);
  }
  const { path, partitions } = source.of;
  const { catalog } = context.session.cluster;
  const cte = path.length === 1 && context.ctes.get(path[0]);
  if (cte) return of(cte, path);
  if (path[0] === "numbers()") {
    return of({ sql: "SELECT 0 AS c0", columns: [{ name: "number", type: BIGINT }] }, path);
  }
  if (path[0] === "jobs()") return of(insertJobs(context.session), path);
  if (sameName(path.at(-2) ?? "", "information_schema")) return of(informationSchema(path.at(-1) ?? "", catalog), path);

  const { database, name } = catalog.qualify(path, context.database);
  const found = catalog.get(path, context.database);
  if (context.checksRights) checkRight(context.session, [database, name], "select");
  const names = [found.database, found.name];
  if (found.kind === "view") {
    context.views.push(found.name);
    const view = select(found.query, { ...context, database: found.definedIn, ctes: new Map(), checksRights: false });
    return of(renamed(view, found.columnNames), names);
  }
  const shown = context.filtered !== found && policyQuery(found, context.session);
  if (shown) return of(select(shown, { ...context, filtered: found }), names);
  const sql = `SELECT * FROM ${found.storage} WHERE NOT deleted AND ${rowsOf(found, partitionsNamed(found, partitions))}`;
  return { ...of({ sql, columns: found.columns }, names), table: found };
}

const outputSql = (items: Typed[]) => items.map(({ sql }, i) => `${sql} AS c${i}`).join(", ");

/** Notes which partitions are read, and says whether that leaves the input with no rows. */
function scan({ table, fields, empty }: Input, where: Expression | undefined, scope: Scope, context: Context) {
  if (!table) return empty;
  const all = [...table.partitions.values()];
  const partitions =
    where && table.partitionBy?.unit ? prune(all, fields[table.partitionBy.column], where, scope) : all;
  context.scans.push({ table, partitions });
  return partitions.length === 0;
}

function hasEquality(e: Expression): boolean {
  return e.kind === "operator" && (["=", "<=>"].includes(e.name) || (e.name === "and" && e.args.some(hasEquality)));
}

function select(query: Query, parent: Context, outer?: Scope): Relation {
  const context = { ...parent, ctes: new Map(parent.ctes) };
  for (const [name, value] of query.variables ?? []) context.session.set(name, value, "statement");
  for (const cte of query.ctes ?? []) context.ctes.set(cte.name, renamed(select(cte.query, context), cte.columns));

  const inputs = query.from.map((source) => input(source, context));
  const fields = inputs.flatMap((each) => each.fields);
  const rows = scopeOf(fields, context, outer);
  const from = inputs.map(({ source: { join, on }, sql }) => {
    if (on && !hasEquality(on)) context.loops.push(on);
    return `${join ? `${join} JOIN` : "FROM"} ${sql}${on ? ` ON ${compile(on, rows).sql}` : ""}`;
  });

  const items = query.items.flatMap((item): { name: string; expression: Expression }[] => {
    if ("expression" in item) return [item];
    const chosen = fields.filter(({ owner }) => item.allOf === undefined || owner.at(-1) === item.allOf);
    if (chosen.length === 0) refuse(`unknown qualifier: ${item.allOf ?? "*"}`);
    // Columns of a sub-select may share a name, so each is reached through a name of its own.
    return chosen.map(({ name, sql }) => ({ name, expression: { kind: "column", path: [sql] } }));
  });
  rows.fields = [...fields, ...fields.map((field) => ({ ...field, name: field.sql }))];
  const named = (name: string) => items.find((item) => sameName(item.name, name))?.expression;
  const resolve = (e: Expression, scope: Scope) => {
    if (e.kind !== "literal" || !isInteger(e.type)) return compile(e, scope);
    const item = items[Number(e.value) - 1] ?? refuse(`ordinal exceeds number of items in select list: ${e.value}`);
    return compile(item.expression, { ...scope, alias: undefined });
  };

  // GROUP BY prefers a column to an alias, ORDER BY an alias, and HAVING a column that is a key.
  const grouping = { ...rows, alias: (name: string) => (findField([name], fields) ? undefined : named(name)) };
  const keys = query.groupBy?.map((key) => notBitmap(resolve(key, grouping)));
  const aggregated = keys || [...items.map((item) => item.expression), query.having].some((e) => e && aggregates(e));
  const groups: Scope = { ...rows, keys: aggregated ? new Set(keys?.map((key) => key.sql)) : undefined };
  const isKey = (name: string) => fields.some((field) => sameName(field.name, name) && groups.keys?.has(field.sql));
  const having: Scope = { ...groups, having: true, alias: (name) => (isKey(name) ? undefined : named(name)) };

  const output = items.map((item) => compile(item.expression, groups));
  const { constantGroupGivesRow } = context.session.cluster.switches;
  const dropsKeys = constantGroupGivesRow && keys?.every(({ value }) => value !== undefined);
  const clauses = [
    `SELECT ${query.distinct ? "DISTINCT " : ""}${outputSql(output)}`,
    from.join(" ") || "FROM DUAL",
    query.where && `WHERE ${compile(query.where, rows).sql}`,
    keys && !dropsKeys && `GROUP BY ${sqlOf(keys)}`,
    query.having && `HAVING ${compile(query.having, having).sql}`,
    orderSql(query.orderBy ?? [], (by) => resolve(by, { ...groups, alias: named })),
    query.limit !== undefined && `LIMIT ${query.limit} OFFSET ${query.offset ?? 0}`,
  ];

  const [firstIsEmpty] = inputs.map((each) => query.limit === 0 || scan(each, query.where, rows, context));
  const noRows = firstIsEmpty && query.from.every(({ join }) => join !== "right");
  return {
    sql: clauses.filter(Boolean).join(" "),
    columns: items.map(({ name }, i) => ({ name, type: output[i].type })),
    empty: query.limit === 0 || (noRows && !(aggregated && (!keys || dropsKeys))),
  };
}
