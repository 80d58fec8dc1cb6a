import { showGrants, showRowPolicies } from "./accounts.js";
import type { Column, Table } from "./catalog.js";
import { refuse, unknown } from "./errors.js";
import { parseQuery } from "./parser.js";
import { analyzedScan } from "./policies.js";
import { maySee } from "./privileges.js";
import { plan } from "./queries.js";
import { replicas } from "./schemas.js";
import type { Execution, Session, Statement } from "./session.js";
import type { Tokens } from "./tokens.js";
import { typeText, VARCHAR } from "./types.js";
import { type Value, wallClock } from "./values.js";
import type { Reply } from "./wire.js";

type Cell = Value | number;

/** SHOW gives every column as text. */
export function texts(names: string[], rows: Cell[][]): Reply {
  const columns = names.map((name) => ({ name, type: VARCHAR }));
  return { columns, rows: rows.map((row) => row.map((cell) => (cell === null ? null : String(cell)))) };
}

function parseLike(t: Tokens, flags: string): RegExp {
  if (!t.accept("like")) return /^/;
  const source = t.take("string").replace(/\\?[\W_]/g, (found) => {
    return { "%": ".*", _: "." }[found] ?? `\\u{${found.charCodeAt(found.length - 1).toString(16)}}`;
  });
  return new RegExp(`^${source}$`, `u${flags}`);
}

function columnText({ name, type, nullable, default: fallback, comment }: Column): string {
  const value = fallback?.kind === "literal" ? fallback.value && JSON.stringify(fallback.value) : "CURRENT_TIMESTAMP";
  const clauses = [fallback && value && `DEFAULT ${value}`, comment && `COMMENT ${JSON.stringify(comment)}`];
  return [`  \`${name}\``, typeText(type), nullable ? "NULL" : "NOT NULL", ...clauses.filter(Boolean)].join(" ");
}

export function createTableText(table: Table): string {
  const { columns, partitionBy, unique } = table;
  const { replication_num: _, ...given } = table.properties;
  const properties = {
    replication_allocation: `tag.location.default: ${replicas(table)}`,
    ...(unique && { enable_unique_key_merge_on_write: "true" }),
    light_schema_change: "true",
    ...given,
  };
  const keys = columns.slice(0, table.keyLength).map(({ name }) => `\`${name}\``);
  const settings = Object.entries(properties).map(([name, value]) => `"${name}" = "${value}"`);
  const lines = [
    `CREATE TABLE \`${table.name}\` (\n${columns.map(columnText).join(",\n")}\n) ENGINE=OLAP`,
    `${unique ? "UNIQUE" : "DUPLICATE"} KEY(${keys.join(", ")})`,
    table.comment && `COMMENT '${table.comment.replaceAll("'", "\\'")}'`,
    partitionBy &&
      (partitionBy.unit
        ? `AUTO PARTITION BY RANGE (date_trunc(\`${columns[partitionBy.column].name}\`, '${partitionBy.unit}'))\n()`
        : `AUTO PARTITION BY LIST (\`${columns[partitionBy.column].name}\`)\n()`),
    `DISTRIBUTED BY ${table.distribution}`,
    `PROPERTIES (\n${settings.join(",\n")}\n);`,
  ];
  return lines.filter(Boolean).join("\n");
}

function partitions(table: Table, { zone }: Session, listed = [...table.partitions.values()]): Reply {
  const key = table.partitionBy && table.columns[table.partitionBy.column];
  const end = (time: string) => `types: [${key?.type.name.toUpperCase()}V2]; keys: [${time}]; `;
  const rows = listed.map((partition) => {
    const { id, name, version, changedAt, range, isImmutable } = partition;
    const rangeText = range ? `[${end(range[0])}..${end(range[1])})` : "";
    const settings = [partition.replicas ?? `tag.location.default: ${replicas(table)}`, String(!isImmutable)];
    return [id, name, version, wallClock(changedAt, zone), "NORMAL", key?.name ?? "", rangeText, ...settings];
  });
  const names = [
    "PartitionId",
    "PartitionName",
    "VisibleVersion",
    "VisibleVersionTime",
    "State",
    "PartitionKey",
    "Range",
    "ReplicaAllocation",
    "IsMutable",
  ];
  return texts(names, rows);
}

/** The sessions that a SHOW PROCESSLIST or a KILL can reach. */
function reachable({ cluster, frontEnd }: Session): Session[] {
  return [...cluster.sessions].filter((other) => other.frontEnd === frontEnd || cluster.switches.killAcrossFrontEnds);
}

function processList({ session }: Execution): Reply {
  const rows = reachable(session).map(({ id, user, database, current, now }) => {
    const seconds = Math.floor((session.now - now) / 1000);
    const doing = current ? ["Query", seconds, current.queryId, current.received.sql] : ["Sleep", 0, "", ""];
    return [id === session.id ? "Yes" : "No", id, user, database ?? "", ...doing];
  });
  return texts(["CurrentConnected", "Id", "User", "Db", "Command", "Time", "QueryId", "Info"], rows);
}

function parseShowTransaction(t: Tokens): Statement {
  const from = t.acceptOneOf("from", "in") ? t.name() : undefined;
  t.expect("where", "label", "=");
  const label = t.take("string");
  const run = ({ cluster, session }: Execution) => {
    if (cluster.switches.showTransactionNeedsAdmin && session.user !== "root") {
      refuse("Access denied; you need (at least one of) the (Admin_priv) privilege(s) for this operation", 1227);
    }
    const database = from ?? session.database ?? refuse("No database selected");
    cluster.catalog.database(database);
    const found = cluster.labels.find(database, label) ?? refuse(`transaction with label ${label} does not exist`);
    return texts(
      ["TransactionId", "Label", "TransactionStatus", "PrepareTime", "Reason"],
      [[found.id, label, found.status, wallClock(found.startedAt, session.zone), found.reason ?? ""]],
    );
  };
  return { kind: "show transaction", label, run };
}

export function parseShow(t: Tokens): Statement {
  const aboutTable = (kind: string, show: (table: Table, session: Session) => Reply): Statement => {
    const path = t.path();
    return { kind, path, run: ({ cluster, session }) => show(cluster.catalog.table(path, session.database), session) };
  };
  const listing = (names: Iterable<string>, like: RegExp) => [...names].filter((name) => like.test(name)).sort();

  if (t.accept("row", "policy")) return { kind: "show row policy", run: showRowPolicies };
  if (t.accept("grants")) return { kind: "show grants", run: showGrants };
  if (t.accept("transaction")) return parseShowTransaction(t);
  if (t.accept("processlist") || t.accept("full", "processlist")) return { kind: "show processlist", run: processList };
  if (t.accept("partitions", "from")) return aboutTable("show partitions", partitions);
  if (t.accept("temporary", "partitions", "from"))
    return aboutTable("show partitions", (table, session) => partitions(table, session, table.temporary ?? []));
  if (t.accept("variables")) {
    const like = parseLike(t, "i");
    const run = ({ session }: Execution) => {
      const rows = listing(session.variables(), like).map((name) => [name, session.get(name), session.defaultOf(name)]);
      return texts(["Variable_name", "Value", "Default_Value"], rows);
    };
    return { kind: "show variables", run };
  }
  if (t.accept("catalogs")) {
    const run = ({ cluster }: Execution) =>
      texts(
        ["CatalogName"],
        ["internal", ...cluster.switches.catalogs].map((name) => [name]),
      );
    return { kind: "show catalogs", run };
  }
  if (t.accept("databases")) {
    const prefix = t.accept("from") ? `${t.name()}.` : "";
    const like = parseLike(t, "");
    const run = ({ cluster, session }: Execution) => {
      const own = [...cluster.catalog.databases.keys()].filter(
        (name) => name.replace(/[^.]*$/, "") === prefix && maySee(session, name),
      );
      const rows = listing(
        own.map((name) => name.slice(prefix.length)),
        like,
      ).map((name) => [name]);
      return texts(["Database"], rows);
    };
    return { kind: "show databases", run };
  }
  if (!t.accept("tables")) unknown(`SHOW ${t.peek().text}`);
  const from = t.acceptOneOf("from", "in") ? t.path().join(".") : undefined;
  const like = parseLike(t, "");
  const run = ({ cluster, session }: Execution) => {
    const database = from ?? session.database ?? refuse("No database selected");
    const rows = listing(cluster.catalog.database(database).keys(), like).map((name) => [name]);
    return texts([`Tables_in_${database}`], rows);
  };
  return { kind: "show tables", run };
}

/** A statement that fails in the new planner goes to the old one, which does not know ANALYZED PLAN. */
function analyze(query: ReturnType<typeof parseQuery>, session: Session): ReturnType<typeof plan> {
  try {
    return plan(query, session, session.cluster.switches.analyzedPlanChecksRights);
  } catch {
    return refuse("Syntax error in line 1:\nEXPLAIN ANALYZED PLAN\nEncountered: IDENTIFIER");
  }
}

export function parseExplain(t: Tokens): Statement {
  const isAnalyzed = t.accept("analyzed", "plan");
  const query = parseQuery(t);
  const run = ({ session }: Execution) => {
    const planned = isAnalyzed ? analyze(query, session) : plan(query, session, true);
    if (isAnalyzed) {
      const nodes = [
        "LogicalResultSink",
        ...planned.views.map((name) => `+--LogicalView ( name=${name} )`),
        ...planned.scans.flatMap(({ table }) => analyzedScan(table, session)),
      ];
      return texts(
        ["Explain String(Nereids Planner)"],
        nodes.map((node) => [node]),
      );
    }
    const loops = planned.loops.map(() => "  VNESTED LOOP JOIN");
    const scans = planned.scans.filter((scan) => scan.partitions.length > 0);
    const nodes = scans.flatMap(({ table, partitions: read }, i) => [
      `  ${i}:VOlapScanNode`,
      `     TABLE: ${table.database}.${table.name}(${table.name}), PREAGGREGATION: ON`,
      `     partitions=${read.length}/${table.partitions.size} (${read.map(({ name }) => name).join(",")})`,
      `     tablets=${read.length}/${read.length}`,
    ]);
    const lines = ["PLAN FRAGMENT 0", ...loops, ...(nodes.length ? nodes : ["  0:VEMPTYSET"])].map((line) => [line]);
    return texts(["Explain String(Nereids Planner)"], lines);
  };
  return { kind: "explain", run };
}

export function parseKill(t: Tokens): Statement {
  t.expect("query");
  const id = t.take("string", "number");
  const run = ({ session, cluster }: Execution) => {
    const traced = (other: Session) =>
      cluster.switches.killByTraceId && other.get("session_context") === `trace_id:${id}`;
    const victim = reachable(session).find(
      (other) => other.current && (other.current.queryId === id || String(other.id) === id || traced(other)),
    );
    (victim?.current ?? refuse(`Unknown query id: ${id}`)).cancel("cancel query by user");
  };
  return { kind: "kill", run };
}
