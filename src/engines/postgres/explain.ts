// Plans, as EXPLAIN (FORMAT JSON) gives them.
import type { Row } from "../engine.js";

export interface PlanNode {
  readonly "Node Type": string;
  readonly "Parent Relationship"?: string;
  readonly "Plan Rows"?: number;
  readonly Schema?: string | undefined;
  readonly "Relation Name"?: string;
  /** In place of those two, for a join or an aggregate that is pushed down. */
  readonly Relations?: string;
  /** Set by postgres_fdw alone. */
  readonly "Remote SQL"?: string;
  readonly "Index Name"?: string;
  readonly "Index Cond"?: string;
  readonly Filter?: string;
  readonly "Join Filter"?: string;
  readonly Plans?: readonly PlanNode[];
}

/** Extensions nest their plans under keys of their own, so every branch is followed. */
export function nodesIn(value: unknown): PlanNode[] {
  if (typeof value !== "object" || value === null) return [];
  return [...("Node Type" in value ? [value as PlanNode] : []), ...Object.values(value).flatMap(nodesIn)];
}

/** Each wrapper has its own name for the statement that it sends, and some do not show it. */
export function remoteStatement(node: PlanNode): string | undefined {
  return Object.entries(node).find(([name]) => /^\w+ (SQL|query)$/i.test(name))?.[1] as string | undefined;
}

/** Every node of the plan in a reply, each before those beneath it. */
export function planNodes([row]: readonly Row[]): PlanNode[] {
  return nodesIn(JSON.parse(row?.["QUERY PLAN"] ?? ""));
}
