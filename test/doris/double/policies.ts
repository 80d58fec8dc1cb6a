import type { Table } from "./catalog.js";
import { parseExpression, parseQuery, type Query } from "./parser.js";
import type { Execution, Session, Statement } from "./session.js";
import { Tokens } from "./tokens.js";

export function parseCreatePolicy(t: Tokens): Statement {
  const name = t.name();
  t.expect("on");
  const [database, table] = t.list(() => t.name(), ".");
  t.expect("as", "restrictive", "to");
  const user = t.name();
  t.expect("using");
  const { start } = t.peek();
  parseExpression(t);
  const policy = { name, database, table, user, using: t.since(start) };
  return { kind: "create row policy", run: ({ cluster }) => void cluster.switches.rowPolicies.push(policy) };
}

export function parseDropPolicy(t: Tokens): Statement {
  const name = t.name();
  t.expect("on");
  t.list(() => t.name(), ".");
  t.expect("for");
  t.name();
  const run = ({ cluster: { switches } }: Execution) => {
    switches.rowPolicies = switches.rowPolicies.filter((policy) => policy.name !== name);
  };
  return { kind: "drop row policy", run };
}

/** The condition that this session's policies put on a table. Empty if there is none. */
export function conditionOn({ database, name }: Table, { cluster, user }: Session): string {
  return cluster.switches.rowPolicies
    .filter((policy) => policy.user === user && policy.database === database && policy.table === name)
    .map(({ using }) => using)
    .join(" AND ");
}

/** The rows that those policies show. */
export function policyQuery(table: Table, session: Session): Query | undefined {
  const condition = conditionOn(table, session);
  if (!condition) return undefined;
  return parseQuery(new Tokens(`SELECT * FROM \`${table.database}\`.\`${table.name}\` WHERE ${condition}`));
}

/** The lines of EXPLAIN ANALYZED PLAN for a table, with its columns numbered as Doris does. */
export function analyzedScan(table: Table, session: Session): string[] {
  const numbered = conditionOn(table, session).replace(/\w+/g, (word) => {
    const index = table.columns.findIndex(({ name }) => name === word);
    return index < 0 ? word : `${word}#${index}`;
  });
  return [
    ...(numbered ? [`+--LogicalFilter[11] ( predicates=${numbered} )`] : []),
    `+--LogicalOlapScan ( qualified=internal.${table.database}.${table.name}, indexName=<index_not_selected> )`,
  ];
}
