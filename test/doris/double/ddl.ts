import mysql from "mysql2";
import { type Partition, rangeOf, type Schema, type Table, type View } from "./catalog.js";
import { refuse, unknown } from "./errors.js";
import { parseQuery } from "./parser.js";
import { plan, renamed } from "./queries.js";
import {
  checkColumnNames,
  checkDistinct,
  checkReplicas,
  parseColumn,
  parseComment,
  parseProperties,
  parseSchema,
} from "./schemas.js";
import type { Cluster, Execution, Statement } from "./session.js";
import type { Tokens } from "./tokens.js";
import { isTime, storageType } from "./types.js";

type Change = (execution: Execution) => Promise<unknown> | void;

function ddl(kind: string, path: string[] | undefined, change: Change): Statement {
  const run = async (execution: Execution) => {
    await execution.running();
    await execution.cluster.exclusively(async () => change(execution));
  };
  return { kind, path, run };
}

const allowsUnicode = ({ session }: Execution) => session.get("enable_unicode_name_support") === "true";

function checkName(what: string, name: string, isUnicode = false): string {
  return (isUnicode ? /^\p{L}[-\w\p{L}]{0,63}$/u : /^[a-zA-Z][-\w]{0,63}$/).test(name)
    ? name
    : refuse(`Incorrect ${what} name '${name}'`);
}

/** Where a new table or view goes, or undefined if it exists and that is allowed. */
function vacancy(execution: Execution, path: string[], mayExist: boolean) {
  const { cluster, session } = execution;
  const place = cluster.catalog.qualify(path, session.database);
  if (!cluster.catalog.database(place.database).has(checkName("table", place.name, allowsUnicode(execution))))
    return place;
  return mayExist ? undefined : refuse(`Table '${place.name}' already exists`, 1050);
}

async function createTable(cluster: Cluster, place: { database: string; name: string }, schema: Schema) {
  const { catalog, storage, switches } = cluster;
  // The default is first checked when a partition is made.
  const isGiven = Object.keys(schema.properties).some((name) => name.startsWith("replication_"));
  if (isGiven || !schema.partitionBy) checkReplicas(schema, switches.backends);
  const table: Table = {
    ...schema,
    ...place,
    kind: "table",
    columns: [...schema.columns],
    storage: `t${catalog.nextId()}`,
    partitions: new Map(),
    published: Promise.resolve(),
  };
  const parts = [
    ...table.columns.map(({ type }, i) => `c${i} ${storageType(type)}`),
    "deleted BOOLEAN NOT NULL",
    `row_key CHAR(24) CHARACTER SET ascii COLLATE ascii_bin${table.unique ? " UNIQUE" : ""}`,
    ...table.columns.flatMap(({ type }, i) => (isTime(type) ? [`INDEX (c${i})`] : [])),
  ];
  await storage.run(`CREATE TABLE ${table.storage} (${parts.join(", ")})`);
  if (!table.partitionBy) catalog.addPartition(table, undefined);
  catalog.database(table.database).set(table.name, table);
}

async function drop({ catalog, storage }: Cluster, found: Table | View): Promise<void> {
  catalog.database(found.database).delete(found.name);
  if (found.kind === "view") return;
  found.dropped = true;
  await storage.run(`DROP TABLE ${found.storage}`);
}

export function parseCreate(t: Tokens): Statement {
  const replace = t.accept("or", "replace");
  const what = replace ? t.acceptOneOf("view") : t.acceptOneOf("database", "table", "view");
  if (!what) unknown(`CREATE ${t.peek().text}`);
  const mayExist = t.accept("if", "not", "exists");

  if (what === "database") {
    const name = checkName(what, t.name());
    return ddl("create database", undefined, ({ cluster: { catalog } }) => {
      if (!catalog.databases.has(name)) catalog.databases.set(name, new Map());
      else if (!mayExist) refuse(`Can't create database '${name}'; database exists`, 1007);
    });
  }

  const path = t.path();
  if (what === "table") {
    const shape = t.accept("like") ? t.path() : parseSchema(t);
    return ddl("create table", path, async (execution) => {
      const { cluster, session } = execution;
      const place = vacancy(execution, path, mayExist);
      const schema = Array.isArray(shape) ? cluster.catalog.table(shape, session.database) : shape;
      checkColumnNames(schema.columns, allowsUnicode(execution));
      if (place) await createTable(cluster, place, schema);
    });
  }

  return parseView(t, path, replace ? "replace" : mayExist ? "keep" : "create");
}

function parseView(t: Tokens, path: string[], mode: "create" | "keep" | "replace" | "alter"): Statement {
  const columnNames = t.at("(") ? t.names() : undefined;
  parseComment(t);
  t.expect("as");
  const { start } = t.peek();
  const query = parseQuery(t);
  const text = t.since(start);
  return ddl(mode === "alter" ? "alter view" : "create view", path, (execution) => {
    const { cluster, session } = execution;
    const columns = renamed(plan(query, session), columnNames).columns.map((column) => ({ ...column, nullable: true }));
    checkDistinct(columns);
    const place = cluster.catalog.qualify(path, session.database);
    const database = cluster.catalog.database(place.database);
    if (mode === "alter" && cluster.catalog.get(path, session.database).kind !== "view") {
      refuse(`ALTER VIEW not allowed on a table:${place.database}.${place.name}`);
    }
    const replaces = (mode === "replace" || mode === "alter") && database.get(place.name)?.kind === "view";
    if (replaces || vacancy(execution, path, mode === "keep")) {
      database.set(place.name, {
        ...place,
        kind: "view",
        definedIn: session.database,
        query,
        text,
        columnNames,
        columns,
      });
    }
  });
}

export function parseDrop(t: Tokens): Statement {
  const what = t.acceptOneOf("database", "table", "view") ?? unknown(`DROP ${t.peek().text}`);
  const mayLack = t.accept("if", "exists");
  const path = what === "database" ? [t.name()] : t.path();
  if (what !== "view") t.accept("force");

  if (what === "database") {
    return ddl("drop database", undefined, async ({ cluster }) => {
      const [name] = path;
      if (mayLack && !cluster.catalog.databases.has(name)) return;
      for (const found of cluster.catalog.database(name).values()) await drop(cluster, found);
      cluster.catalog.databases.delete(name);
      cluster.labels.evict(name);
    });
  }
  return ddl(`drop ${what}`, path, async ({ cluster, session }) => {
    const { database, name } = cluster.catalog.qualify(path, session.database);
    const found = cluster.catalog.database(database).get(name);
    if (found?.kind === what) await drop(cluster, found);
    else if (found) refuse(`'${database}.${name}' is not ${what.toUpperCase()}`);
    else if (!mayLack) refuse(`Unknown table '${name}' in ${database}`);
  });
}

export function parseTruncate(t: Tokens): Statement {
  t.expect("table");
  const path = t.path();
  return ddl("truncate", path, async ({ cluster: { catalog, storage }, session }) => {
    const table = catalog.table(path, session.database);
    await storage.run(`DELETE FROM ${table.storage}`);
    for (const { range } of table.partitions.values()) catalog.addPartition(table, range);
  });
}

type Alteration = (table: Table, execution: Execution) => Promise<void> | void;

export function parseAlter(t: Tokens): Statement {
  if (t.accept("view")) return parseView(t, t.path(), "alter");
  t.expect("table");
  const path = t.path();
  const steps = t.at("add", "column") ? t.list(() => parseAddColumns(t)) : [parseAlteration(t)];
  return ddl("alter table", path, async (execution) => {
    const table = execution.cluster.catalog.table(path, execution.session.database);
    for (const step of steps) await step(table, execution);
  });
}

function parseAddColumns(t: Tokens): Alteration {
  t.expect("add", "column");
  const columns = t.at("(") ? t.parenthesized(() => t.list(() => parseColumn(t))) : [parseColumn(t)];
  return async (table, execution) => {
    const { cluster } = execution;
    checkColumnNames(columns, allowsUnicode(execution));
    checkDistinct([...table.columns, ...columns]);
    const additions = columns.map(({ name, type, nullable, default: fallback }, i) => {
      if (fallback && fallback.kind !== "literal") unknown("adding a column whose default is not a constant");
      const value = type.name === "bitmap" ? "" : (fallback?.value ?? null);
      if (value === null && !nullable) refuse(`Field '${name}' doesn't have a default value`);
      return `ADD c${table.columns.length + i} ${storageType(type)} DEFAULT ${mysql.escape(value)}`;
    });
    await cluster.storage.run(`ALTER TABLE ${table.storage} ${additions.join(", ")}`);
    table.columns.push(...columns);
  };
}

function rename({ catalog }: Cluster, table: Table, name: string): void {
  const database = catalog.database(table.database);
  if (database.get(table.name) === table) database.delete(table.name);
  table.name = name;
  database.set(name, table);
}

function parseAddPartition(t: Tokens): Alteration {
  const isTemporary = t.accept("temporary");
  t.expect("partition");
  const mayExist = t.accept("if", "not", "exists");
  const name = t.name();
  t.expect("values", "[");
  const [from, to] = t.list(() => t.parenthesized(() => t.take("string")));
  t.expect(")");
  return (table, { cluster: { catalog, clock } }) => {
    if (rangeOf(table, from)?.join() !== [from, to].join()) unknown("a partition that is not an automatic one");
    const partition: Partition = { id: catalog.nextId(), name, version: 1, changedAt: clock.now(), range: [from, to] };
    if (isTemporary) table.temporary = [...(table.temporary ?? []), partition];
    else if (!table.partitions.has(from)) table.partitions.set(from, partition);
    else if (!mayExist) refuse(`Duplicate partition name ${name}`);
  };
}

function parseAlteration(t: Tokens): Alteration {
  if (t.accept("rename")) {
    const name = t.name();
    return (table, execution) => {
      vacancy(execution, [table.database, name], false);
      rename(execution.cluster, table, name);
    };
  }
  if (t.accept("replace", "with", "table")) {
    const otherName = t.name();
    const { swap = "true", ...others } = parseProperties(t);
    if (Object.keys(others).length) refuse(`Unknown properties: ${Object.keys(others).join(", ")}`);
    return async (table, { cluster }) => {
      rename(cluster, cluster.catalog.table([otherName], table.database), table.name);
      rename(cluster, table, otherName);
      if (swap === "false") await drop(cluster, table);
    };
  }
  if (t.accept("modify", "partition")) {
    const names = t.parenthesized(() => t.list(() => t.name()));
    t.expect("set");
    const setting = t.parenthesized(() => {
      const name = t.take("string");
      t.expect("=");
      const value = t.take("string");
      return name === "mutable" ? { isImmutable: value === "false" } : { replicas: value };
    });
    return (table) => {
      for (const each of table.partitions.values()) if (names.includes(each.name)) Object.assign(each, setting);
    };
  }
  if (t.accept("add")) return parseAddPartition(t);
  if (t.accept("drop", "temporary", "partition")) {
    const name = t.name();
    return (table) => {
      const left = table.temporary?.filter((each) => each.name !== name);
      table.temporary = left?.length ? left : undefined;
    };
  }
  if (!t.accept("drop", "partition")) unknown(`ALTER TABLE … ${t.peek().text}`);
  const mayLack = t.accept("if", "exists");
  const name = t.name();
  t.accept("force");
  return async (table, { cluster }) => {
    const range = [...table.partitions.values()].find((partition) => partition.name === name)?.range;
    if (!range) return mayLack ? undefined : refuse(`Error in list of partitions to ${name}`);
    const column = `c${table.partitionBy?.column}`;
    await cluster.storage.run(
      `DELETE FROM ${table.storage} WHERE ${column} >= '${range[0]}' AND ${column} < '${range[1]}'`,
    );
    table.partitions.delete(range[0]);
  };
}
