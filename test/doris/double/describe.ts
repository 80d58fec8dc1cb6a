import type { Column, Table, View } from "./catalog.js";
import { refuse } from "./errors.js";
import { parseQuery } from "./parser.js";
import { plan } from "./queries.js";
import { parseProperties } from "./schemas.js";
import type { Execution, Statement } from "./session.js";
import { createTableText, texts } from "./show.js";
import type { Tokens } from "./tokens.js";
import { typeText } from "./types.js";

/** Async materialized views. Each is kept as a plain view, so it is never stale. Doris gives it a key of its own. */
const materialized = new WeakSet<Table | View>();

function defaultText({ default: fallback }: Column): string | null {
  return fallback ? (fallback.kind === "literal" ? fallback.value : "CURRENT_TIMESTAMP") : null;
}

export function parseDescribe(t: Tokens): Statement {
  const path = t.path();
  const listsIndexes = t.accept("all");
  const run = ({ cluster, session }: Execution) => {
    const found = cluster.catalog.get(path, session.database);
    // The double has no rollups, so there is only the base index.
    if (listsIndexes)
      return texts(
        ["IndexName", "Field"],
        found.columns.map(({ name }, i) => [i === 0 ? found.name : "", name]),
      );
    const keyLength = found.kind === "table" ? found.keyLength : Number(materialized.has(found));
    // Every column of an external table is shown as a key.
    const isExternal = found.database.includes(".");
    const rows = found.columns.map((column, i) => {
      const isKey = String(isExternal || i < keyLength);
      return [column.name, typeText(column.type), column.nullable ? "Yes" : "No", isKey, defaultText(column), ""];
    });
    return texts(["Field", "Type", "Null", "Key", "Default", "Extra"], rows);
  };
  return { kind: "describe", path, run };
}

export function parseShowCreate(t: Tokens): Statement {
  if (t.accept("database")) {
    const name = t.name();
    const run = ({ cluster }: Execution) => {
      cluster.catalog.database(name);
      return texts(["Database", "Create Database"], [[name, `CREATE DATABASE \`${name}\``]]);
    };
    return { kind: "show create database", run };
  }
  const asksForView = t.accept("materialized", "view");
  if (!asksForView) t.expect("table");
  const path = t.path();
  const run = ({ cluster: { catalog }, session }: Execution) => {
    const found = catalog.get(path, session.database);
    if (materialized.has(found) !== asksForView) {
      refuse(
        asksForView
          ? "only support async materialized view"
          : "not support async materialized view, please use `show create materialized view`",
      );
    }
    if (!asksForView && found.kind === "view")
      return texts(["View", "Create View"], [[found.name, `CREATE VIEW \`${found.name}\` AS ${found.text}`]]);
    if (!asksForView)
      return texts(["Table", "Create Table"], [[found.name, createTableText(catalog.table(path, session.database))]]);
    const ddl = `CREATE MATERIALIZED VIEW ${found.name}\nDUPLICATE KEY(\`${found.columns[0].name}\`)`;
    return texts(["Materialized View", "Create Materialized View"], [[found.name, ddl]]);
  };
  return { kind: "show create table", path, run };
}

export function parseMaterializedView(t: Tokens): Statement {
  const path = t.path();
  t.expect("build", "immediate", "refresh", "complete", "on", "manual", "distributed", "by", "random", "buckets");
  t.integer();
  parseProperties(t);
  t.expect("as");
  const query = parseQuery(t);
  const run = ({ cluster: { catalog }, session }: Execution) => {
    const place = catalog.qualify(path, session.database);
    const columns = plan(query, session).columns.map((column) => ({ ...column, nullable: true }));
    const view: View = {
      ...place,
      kind: "view",
      definedIn: session.database,
      query,
      text: "",
      columnNames: undefined,
      columns,
    };
    materialized.add(view);
    catalog.database(place.database).set(place.name, view);
  };
  return { kind: "create view", path, run };
}
