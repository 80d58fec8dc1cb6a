import { parseAlter, parseCreate, parseDrop, parseTruncate } from "./ddl.js";
import { parseDescribe, parseMaterializedView, parseShowCreate } from "./describe.js";
import { refuse } from "./errors.js";
import { parseQuery } from "./parser.js";
import { parseCreatePolicy, parseDropPolicy } from "./policies.js";
import { parseCreateUser, parseDropUser, parseGrant } from "./privileges.js";
import { plan } from "./queries.js";
import type { Execution, Statement } from "./session.js";
import { parseExplain, parseKill, parseShow } from "./show.js";
import { parseShowLoad } from "./show-load.js";
import { Tokens } from "./tokens.js";
import { display } from "./values.js";
import { parseDelete, parseInsert, parseUpdate } from "./writes.js";

function parseSelect(t: Tokens): Statement {
  const query = parseQuery(t);
  const run = async ({ cluster, session, signal, running }: Execution) => {
    const { sql, columns } = plan(query, session);
    const rows = await cluster.storage.run(sql, signal);
    await running();
    // MariaDB tends to return sorted rows, which Doris never promises.
    if (!query.orderBy?.length) rows.reverse();
    return { columns, rows: rows.map((row) => row.map((value, i) => display(value, columns[i].type))) };
  };
  const first = query.from[0]?.of;
  return { kind: "select", path: first && "path" in first ? first.path : undefined, run };
}

function parseSet(t: Tokens): Statement {
  const assignments = t.list(() => {
    t.accept("session");
    const name = t.take("word", "quoted", "variable").replace(/^@@(session\.)?/i, "");
    t.expect("=");
    return { name, value: t.take("string", "number", "word") };
  });
  return { kind: "set", run: ({ session }) => assignments.forEach(({ name, value }) => session.set(name, value)) };
}

function parseUse(t: Tokens): Statement {
  const isGroup = t.accept("@");
  const name = t.name();
  const run = ({ cluster, session }: Execution) => {
    if (isGroup) {
      session.computeGroup = cluster.switches.computeGroups.includes(name) ? name : refuse(`Cluster ${name} not exist`);
      return;
    }
    cluster.catalog.database(name);
    session.database = name;
  };
  return { kind: "use", run };
}

/** By their first words. */
const PARSERS: Record<string, (t: Tokens) => Statement> = {
  insert: parseInsert,
  update: parseUpdate,
  delete: parseDelete,
  "create row policy": parseCreatePolicy,
  "drop row policy": parseDropPolicy,
  "create user": parseCreateUser,
  "create materialized view": parseMaterializedView,
  create: parseCreate,
  "drop user": parseDropUser,
  drop: parseDrop,
  alter: parseAlter,
  truncate: parseTruncate,
  grant: parseGrant,
  desc: parseDescribe,
  "show create": parseShowCreate,
  "show load": parseShowLoad,
  show: parseShow,
  explain: parseExplain,
  kill: parseKill,
  set: parseSet,
  use: parseUse,
  sync: () => ({ kind: "sync", run: () => {} }),
};

/** All the statements in a query. One that does not parse refuses them all. */
export function parseStatements(sql: string): (Statement & { sql: string })[] {
  const t = new Tokens(sql);
  const statements = [];
  do {
    const { start } = t.peek();
    const word = Object.keys(PARSERS).find((words) => t.accept(...words.split(" ")));
    statements.push({ ...(word ? PARSERS[word](t) : parseSelect(t)), sql: t.since(start) });
    if (!t.at(";") && t.peek().kind !== "end") t.mismatch("{<EOF>, ';'}");
    while (t.accept(";"));
  } while (t.peek().kind !== "end");
  return statements;
}
