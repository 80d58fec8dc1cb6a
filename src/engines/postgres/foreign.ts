import { ALL_TIME, type Span } from "../../time/span.js";
import type { Query } from "../sql/reader.js";
import { within } from "../sql/select.js";
import type { TimeColumn } from "../sql/source.js";
import type { Bound } from "./catalog.js";
import { tableId } from "./dialect.js";
import { type PlanNode, remoteStatement } from "./explain.js";
import { explainForeign } from "./foreign-rules.js";

/** A span whose bounds can be told from every other constant in a plan, in any zone, grain and date style. */
export const MARK: Span = { from: Date.parse("9876-06-15T00:00:00Z"), to: Date.parse("9876-06-17T00:00:00Z") };
/** Matches `MARK` in a plan: its year, or a count of seconds or milliseconds in it. */
const MARKED = /\b9876\b|\b249[45]\d{8}(000)?\b/;

export interface ForeignScan {
  readonly node: PlanNode;
  /** The nodes that run locally, on the rows that `node` fetches. */
  readonly above: readonly PlanNode[];
}

/** A read of the source between two times. By default they rule out no partition, and the later one is `MARK.to`. */
export function boundedRead(
  { dialect, source }: Bound,
  time: TimeColumn,
  list: string = time.sql,
  span: Span = { from: ALL_TIME.from, to: MARK.to },
): string {
  return `SELECT ${list} FROM ${tableId(source.table.name)} WHERE ${within(dialect, time.sql, time.axis, [span])}`;
}

/** Plans a SELECT without running it. */
export async function foreignScans({ source }: Bound, query: Query, select: string): Promise<ForeignScan[]> {
  const [row] = await query(`${explainForeign(source.table.wrappers)} ${select}`);
  const walk = (node: PlanNode, above: readonly PlanNode[]): ForeignScan[] =>
    node["Node Type"] === "Foreign Scan"
      ? [{ node, above }]
      : (node.Plans ?? []).flatMap((child) => walk(child, [...above, node]));
  return (JSON.parse(row?.["QUERY PLAN"] ?? "[]") as { Plan: PlanNode }[]).flatMap(({ Plan }) => walk(Plan, []));
}

/** For a plan of a query bounded by `MARK`: whether this scan fetches rows that the bounds rule out. */
export function isUnbounded({ source }: Bound, { node, above }: ForeignScan): boolean {
  const remote = remoteStatement(node);
  if (MARKED.test(String(remote))) return false;
  if (remote !== undefined && node["Relation Name"] === source.table.name.name) return true;
  return [node, ...above].some((each) => MARKED.test(`${each.Filter} ${each["Join Filter"]}`));
}
