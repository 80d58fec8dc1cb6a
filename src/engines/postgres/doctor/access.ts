import { formatTableName } from "../../../define/job.js";
import { ok, type Verdict, warning } from "../../findings.js";
import { type CheckContext, recentRead } from "../../sql/doctor.js";
import { computedRows, renderQuery } from "../../sql/select.js";
import type { TimeColumn } from "../../sql/source.js";
import { inlineStages } from "../../sql/stages.js";
import type { Bound, PostgresTable } from "../catalog.js";
import { id, literal, tableId } from "../dialect.js";
import { nodesIn, type PlanNode, planNodes } from "../explain.js";
import { boundedRead, foreignScans, isUnbounded, MARK } from "../foreign.js";

export type PostgresContext = CheckContext<PostgresTable> & { readonly bound: Bound };

/** How the planner would find a span's rows, and the indexes or tables that it names. */
export interface Access {
  readonly type: "index" | "partitions" | "remote" | "scan";
  readonly names: readonly string[];
}

/** A B-tree that has the column in second place is also offered, but is then read from end to end. */
async function seeks({ query }: PostgresContext, scan: PlanNode): Promise<boolean> {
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

export async function accessBy(context: PostgresContext, column: TimeColumn): Promise<Access> {
  const { source } = context.bound;
  const plan = await context.query(`EXPLAIN (VERBOSE, FORMAT JSON) ${recentRead(context, column)}`);
  const all = planNodes(plan).filter((node) => node["Relation Name"]);
  // A view may also read lookup tables, which no bound reaches.
  const bounded = all.filter((scan) => JSON.stringify(scan).includes(">="));
  const scans = bounded.length > 0 ? bounded : all;
  const isRemote = (scan: PlanNode): boolean => scan["Node Type"] === "Foreign Scan" && !scan.Filter?.includes(">=");
  const tables = (nodes: PlanNode[]): string[] => nodes.map((node) => `${node.Schema}.${node["Relation Name"]}`);
  const whole: PlanNode[] = [];
  for (const scan of scans) if (!isRemote(scan) && !(await seeks(context, scan))) whole.push(scan);

  if (scans.length > 0 && whole.length === 0) {
    if (scans.some(isRemote)) return { type: "remote", names: tables(scans.filter(isRemote)) };
    return { type: "index", names: [...new Set(scans.flatMap(nodesIn).flatMap((node) => node["Index Name"] ?? []))] };
  }
  const [tree] = await context.query(
    `SELECT count(*) AS leaves FROM pg_partition_tree(${literal(tableId(source.table.name))}) WHERE isleaf`,
  );
  const prunes = scans.length === 0 || scans.length < Number(tree?.leaves);
  return prunes ? { type: "partitions", names: tables(scans) } : { type: "scan", names: tables(whole) };
}

export function checkAccess({ bound }: PostgresContext, column: TimeColumn, access: Access): Verdict {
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
      : `Run: ${create} ON ${tableId(table.name)} (${id(column.name)});`,
  );
}

/** Reads the plans of a job's queries to see that their bounds reach a foreign source. No row is fetched. */
export async function checkPushdown({ bound, query }: PostgresContext): Promise<Verdict[]> {
  const { job, source, levels, stages = [] } = bound;
  if (source.table.wrappers.length === 0) return [];
  const timeless = levels.find(({ input, time }) => !input && !time && bound.since === undefined);
  const verdicts: Verdict[] = [];
  if (timeless) {
    const message = `${timeless.name} has the grain "all", so each refresh reads the whole foreign source`;
    const remedy = 'Unless that is small, use a grain, and build "all" as a level of measures that can be merged.';
    verdicts.push(warning(message, remedy));
  }
  const [level] = levels;
  if (!source.time || !level.time) return verdicts;
  const spans = [level.calendar.widen(MARK)];
  const own =
    job.shape.type === "query"
      ? inlineStages(source.dialect, stages, job.shape.query, (piece, tables) =>
          renderQuery(piece, source, level.calendar, level.time?.axis, spans, undefined, tables),
        )
      : computedRows(bound, { level, spans });
  const scans = [
    ...(await foreignScans(bound, query, boundedRead(bound, source.time))),
    ...(await foreignScans(bound, query, own)),
  ];
  const unbounded = scans.filter((scan) => isUnbounded(bound, scan));
  const names = unbounded.map(
    ({ node }) => node.Relations ?? formatTableName({ schema: node.Schema, name: node["Relation Name"] ?? "" }),
  );
  const bounds = `bounds on "${source.time.name}"`;
  return [
    ...verdicts,
    unbounded.length === 0
      ? ok(`${bounds} reach the remote server, where that column needs an index`)
      : warning(
          `${bounds} do not reach the server of ${[...new Set(names)].join(", ")}, so every tick brings all of its rows over`,
          "Name a column that the foreign table has as it is, in a type that its wrapper can compare. " +
            "In place of a conversion, set source.timeZone or source.timeUnit.",
        ),
  ];
}
