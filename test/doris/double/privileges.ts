import { refuse } from "./errors.js";
import type { Execution, Session, Statement } from "./session.js";
import type { Tokens } from "./tokens.js";

/** A user from CREATE USER, whose grants are enforced. */
export interface Account {
  password: string;
  /** By `database.table` or `database.*`: rights such as "select". */
  grants: Map<string, Set<string>>;
}

/** By kind of statement. Any other that names a table takes any right on it. */
const NEEDED: Record<string, string> = {
  insert: "load",
  update: "load",
  delete: "load",
  truncate: "load",
  "create table": "create",
  "create view": "create",
  "alter table": "alter",
  "alter view": "alter",
  "drop table": "drop",
  "drop view": "drop",
};

/** Refuses unless the user has this right on a table, or any right if none is named. */
export function checkRight({ cluster, user, database: current }: Session, path: string[], right?: string): void {
  const grants = cluster.accounts.get(user)?.grants;
  if (!grants) return;
  const { database, name } = cluster.catalog.qualify(path, current);
  const held = [name, "*"].flatMap((table) => [...(grants.get(`${database}.${table}`) ?? [])]);
  if (right ? held.includes(right) : held.length > 0) return;
  refuse(`${(right ?? "describe").toUpperCase()} command denied to user '${user}'@'%' for table '${name}'`, 1142);
}

/** A query's tables are checked as it is planned. */
export function checkStatement(session: Session, { kind, path }: Statement): void {
  if (path && kind !== "select") checkRight(session, path, NEEDED[kind]);
  if (kind === "create database" && session.cluster.accounts.has(session.user)) refuse("Access denied for user", 1044);
}

export function maySee({ cluster, user }: Session, database: string): boolean {
  const grants = cluster.accounts.get(user)?.grants;
  return !grants || [...grants.keys()].some((scope) => scope.startsWith(`${database}.`));
}

/** The cells of SHOW GRANTS. */
export function grantCells({ grants }: Account): Record<string, string> {
  const cell = (wantsDatabases: boolean) =>
    [...grants]
      .filter(([scope]) => scope.endsWith(".*") === wantsDatabases)
      .map(
        ([scope, rights]) =>
          `internal.${scope.replace(".*", "")}: ${[...rights].map((right) => `${right}_priv`).join(",")}`,
      )
      .join("; ");
  return { DatabasePrivs: cell(true), TablePrivs: cell(false) };
}

function parseUser(t: Tokens): string {
  const user = t.take("string");
  if (t.accept("@")) t.take("string");
  return user;
}

export function parseCreateUser(t: Tokens): Statement {
  const user = parseUser(t);
  t.expect("identified", "by");
  const password = t.take("string");
  return {
    kind: "create user",
    run: ({ cluster }) => void cluster.accounts.set(user, { password, grants: new Map() }),
  };
}

export function parseDropUser(t: Tokens): Statement {
  const user = parseUser(t);
  return { kind: "drop user", run: ({ cluster }) => void cluster.accounts.delete(user) };
}

export function parseGrant(t: Tokens): Statement {
  const rights = t.list(() => t.take("word").toLowerCase().replace("_priv", ""));
  t.expect("on");
  const [database, table] = t.list(() => (t.accept("*") ? "*" : t.name()), ".");
  t.expect("to");
  const user = parseUser(t);
  const run = ({ cluster: { accounts, catalog } }: Execution) => {
    const { grants } = accounts.get(user) ?? refuse(`user '${user}'@'%' does not exist`);
    if (!catalog.databases.has(database)) refuse(`database: ${database} does not exist`);
    if (table !== "*") catalog.get([database, table], undefined);
    const scope = `${database}.${table}`;
    grants.set(scope, new Set([...(grants.get(scope) ?? []), ...rights]));
  };
  return { kind: "grant", run };
}
