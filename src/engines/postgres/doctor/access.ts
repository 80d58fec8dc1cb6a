import { formatTableName } from "../../../define/job.js";
import { ok, type Verdict, warning } from "../../findings.js";
import { quoteTable } from "../../sql/dialect.js";
import { type CheckContext, recentRead } from "../../sql/doctor.js";
import type { TimeColumn } from "../../sql/source.js";
import type { PostgresTable } from "../catalog.js";
import { id, literal } from "../dialect.js";

/** How the planner would find a span's rows, and the indexes or tables that it names. */
export interface Access {
  readonly type: "index" | "partitions" | "remote" | "scan";
  readonly names: readonly string[];
}

type PlanNode = Partial<
  Record<"Node Type" | "Relation Name" | "Schema" | "Index Name" | "Index Cond" | "Filter" | "Remote SQL", string>
>;

/** Extensions nest their plans under keys of their own, so every branch is followed. */
function nodesIn(value: unknown): PlanNode[] {
  if (typeof value !== "object" || value === null) return [];
  return [...("Node Type" in value ? [value as PlanNode] : []), ...Object.values(value).flatMap(nodesIn)];
}

/** A B-tree that has the column in second place is also offered, but is then read from end to end. */
async function seeks({ query }: CheckContext, scan: PlanNode): Promise<boolean> {
  for (const index of nodesIn(scan).filter((node) => node["Index Cond"])) {
    const rows = await query(
      `SELECT pg_get_indexdef(c.oid, 1, true) AS leading, m.amname FROM pg_class c JOIN pg_am m ON m.oid = c.relam
      JOIN pg_namespace n ON n.oid = c.relnamespace
      WHERE c.relname = ${literal(index["Index Name"] ?? "")} AND n.nspname = ${literal(scan.Schema ?? "")}`,
    );
    const bounds = (leading: string): boolean =>
      leading.includes("(") || [".", "("].some((before) => index["Index Cond"]?.includes(`${before}${leading} >=`));
    if (rows.every(({ amname, leading }) => amname !== "btree" || bounds(leading ?? ""))) return true;
  }
  return false;
}

export async function accessBy(patient: CheckContext<PostgresTable>, column: TimeColumn): Promise<Access> {
  const { dialect, source } = patient.bound;
  const [row] = await patient.query(`EXPLAIN (VERBOSE, FORMAT JSON) ${recentRead(patient, column)}`);
  const all = nodesIn(JSON.parse(row?.["QUERY PLAN"] ?? "")).filter((node) => node["Relation Name"]);
  // A view may also read lookup tables, which no bound reaches.
  const bounded = all.filter((scan) => JSON.stringify(scan).includes(">="));
  const scans = bounded.length > 0 ? bounded : all;
  const isRemote = (scan: PlanNode): boolean => scan["Node Type"] === "Foreign Scan" && !scan.Filter?.includes(">=");
  const tables = (nodes: PlanNode[]): string[] => nodes.map((node) => `${node.Schema}.${node["Relation Name"]}`);
  const whole: PlanNode[] = [];
  for (const scan of scans) if (!isRemote(scan) && !(await seeks(patient, scan))) whole.push(scan);

  if (scans.length > 0 && whole.length === 0) {
    if (scans.some(isRemote)) return { type: "remote", names: tables(scans.filter(isRemote)) };
    return { type: "index", names: [...new Set(scans.flatMap(nodesIn).flatMap((node) => node["Index Name"] ?? []))] };
  }
  const [tree] = await patient.query(
    `SELECT count(*) AS leaves FROM pg_partition_tree(${literal(quoteTable(dialect, source.table.name))}) WHERE isleaf`,
  );
  const prunes = scans.length === 0 || scans.length < Number(tree?.leaves);
  return prunes ? { type: "partitions", names: tables(scans) } : { type: "scan", names: tables(whole) };
}

export function judgeAccess({ bound }: CheckContext<PostgresTable>, column: TimeColumn, access: Access): Verdict {
  const { table } = bound.source;
  const names = access.names.slice(0, 3).join(", ") + (access.names.length > 3 ? " and more" : "");
  if (access.type === "index") return ok(`a tick finds its rows by "${column.name}" through ${names}`);
  if (access.type === "partitions") return ok(`"${column.name}" prunes a tick to ${names || "no partition at all"}`);
  if (access.type === "remote") return ok(`bounds on "${column.name}" reach the server of ${names}, and its indexes`);
  // A partitioned table cannot be indexed concurrently.
  const create = `CREATE INDEX${table.kind === "p" ? "" : " CONCURRENTLY"}`;
  return warning(
    `every tick reads all of ${names}, since no index or partitioning leads with "${column.name}"`,
    ["v", "f"].includes(table.kind)
      ? `Index the column behind "${column.name}", and have ${formatTableName(table.name)} pass it on unchanged.`
      : `Run: ${create} ON ${quoteTable(bound.dialect, table.name)} (${id(column.name)});`,
  );
}
