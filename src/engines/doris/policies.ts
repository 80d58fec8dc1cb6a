// Only an administrator may list row policies. But the plan of a bare SELECT shows any that apply to the one who asks.
import { formatTableName, type TableName } from "../../define/job.js";
import { badJob, SourceChanged, TidemarkError } from "../../errors.js";
import { hash } from "../../hash.js";
import type { Watch } from "../sql/dialect.js";
import type { Query } from "../sql/reader.js";
import { tableId } from "./dialect.js";
import { DENIED, fallbackOn, NO_TABLE, says } from "./errors.js";
import type { Client } from "./session/client.js";

/** The names of a table's row policies, for any user. Undefined if this user may not list them. */
export async function listPolicies(client: Client, { schema, name }: TableName): Promise<string[] | undefined> {
  const isSame = (text: string | null | undefined, other = ""): boolean => text?.toLowerCase() === other.toLowerCase();
  try {
    return (await client.rows("SHOW ROW POLICY"))
      .filter((row) => isSame(row.DbName?.replace(/^default_cluster:/, ""), schema) && isSame(row.TableName, name))
      .map((row) => row.PolicyName ?? "");
  } catch (error) {
    if (says(error, DENIED)) return undefined;
    throw error;
  }
}

/** A row policy stays with its table's name, so whoever may read the whole database would see all rows of a copy. */
export async function checkCopyable(client: Client, table: TableName): Promise<void> {
  const policies = await listPolicies(client, table);
  const name = formatTableName(table);
  if (!policies) {
    throw badJob(
      `adopting ${name} saves the rows that would change, and this user cannot see whether it has a row policy, which would not guard them`,
      'Run "tidemark plan" and "tidemark apply --adopt" as a user with ADMIN_PRIV. The job itself then runs without it. Or name a new target.',
    );
  }
  if (policies.length === 0) return;
  throw badJob(
    `${name} has the row policy ${policies.join(", ")}, which would not guard the rows that adopting it saves`,
    "Name a new target, and create the policy on it too. Or drop the policy, adopt the table, and create the policy on it and on the saved table.",
  );
}

/** An operator, a condition on Doris's own columns, or one that every row meets. */
const HIDES_NOTHING = /^(AND|OR|TRUE|1 = 1)$|__DORIS_/i;
const VIEW = /Logical(View|SubQueryAlias)/;
const SCAN = /Logical\w+Scan \( qualified=([^.]+)\.([^.]+)\.(.+?), /g;

/** As an entry of `Inputs.policies`. Unset if the plan hides no row, or is a view's. */
function policyIn(plan: string): string | undefined {
  // A view's own filter looks the same.
  if (VIEW.test(plan)) return undefined;
  // The numbers of columns and the order of conditions may change from one plan to the next.
  const terms = [...plan.matchAll(/LogicalFilter.*?predicates=(.*)/g)]
    .flatMap(([, predicates = ""]) => predicates.replaceAll(/#\d+|[()]/g, "").split(/ (AND|OR) /))
    .map((term) => term.trim());
  return terms.every((term) => HIDES_NOTHING.test(term)) ? undefined : hash(terms.sort());
}

async function explain(query: Query, tables: readonly TableName[]): Promise<string> {
  const select = tables.map((table) => `SELECT 1 FROM ${tableId(table)}`).join(" UNION ALL ");
  const rows = await query(`EXPLAIN ANALYZED PLAN ${select}`).catch(async (error: unknown) => {
    // Doris 2.1 hands a statement that fails to its old planner, which cannot parse this one. The SELECT gives the cause.
    if (says(error, /Syntax error/i)) await query(`SELECT * FROM (${select}) every_table LIMIT 0`);
    throw error;
  });
  return rows.flatMap((row) => Object.values(row)).join("\n");
}

/**
 * Throws if a policy hides rows of a job's own tables from its user. A hidden row would be copied again, left stale,
 * lost in an overwrite, or left out of a coarser level. It takes one statement, unless a table is missing.
 */
export async function refuseHiddenRows(query: Query, tables: readonly TableName[]): Promise<void> {
  const distinct = [...new Map(tables.map((table) => [tableId(table), table])).values()];
  const [first] = distinct;
  if (!first) return;
  const plan = await explain(query, distinct).catch(fallbackOn(NO_TABLE, undefined));
  if (plan !== undefined && !policyIn(plan)) return;
  if (distinct.length > 1) {
    for (const table of distinct) await refuseHiddenRows(query, [table]);
  } else if (plan !== undefined) {
    throw new TidemarkError(
      "FAILED",
      `a row policy hides rows of the target ${formatTableName(first)} from this user, so the job cannot keep it right`,
      { hint: "Run the job as a user that sees all of the target's rows, or give that policy only to its readers." },
    );
  }
}

async function planOf(query: Query, table: TableName, isBeneathView: boolean): Promise<string> {
  try {
    return await explain(query, [table]);
  } catch (error) {
    if (!says(error, DENIED) && !says(error, NO_TABLE)) throw error;
    // A table that cannot be read fails the job's own statements, with a better message.
    if (!isBeneathView || !says(error, DENIED)) return "";
    // Doris 2.1 shows this plan to any user. Where it does not, the view would still be read, under any policy.
    const [row] = await query("SHOW GRANTS");
    throw badJob(
      `it reads ${formatTableName(table)} through a view, and cannot see whether a row policy hides rows there`,
      `Run: GRANT SELECT_PRIV ON ${tableId(table)} TO ${row?.UserIdentity};`,
    );
  }
}

async function readPolicies(query: Query, tables: readonly TableName[]): Promise<Record<string, string>> {
  const policies = new Map<string, string>();
  // The loop also visits what is added on the way.
  const byId = new Map(tables.map((table) => [tableId(table), table]));
  for (const table of byId.values()) {
    const plan = await planOf(query, table, !tables.includes(table));
    // The tables beneath a view are asked one by one.
    for (const [, catalog, schema, name = ""] of VIEW.test(plan) ? plan.matchAll(SCAN) : []) {
      const scanned = { ...(catalog !== "internal" && { catalog }), schema, name };
      if (!byId.has(tableId(scanned))) byId.set(tableId(scanned), scanned);
    }
    const policy = policyIn(plan);
    if (policy) policies.set(`"${policies.has(`"${table.name}"`) ? formatTableName(table) : table.name}"`, policy);
  }
  return Object.fromEntries(policies);
}

export async function withPolicies(watch: Watch, query: Query): Promise<Watch> {
  const tables = (watch.tables ?? []).map(({ name }) => name);
  const policies = await readPolicies(query, tables);
  return {
    ...watch,
    policies,
    async checkPolicies() {
      if (hash(await readPolicies(query, tables)) !== hash(policies)) throw new SourceChanged();
    },
  };
}
