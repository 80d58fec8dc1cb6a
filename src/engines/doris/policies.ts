// Only an administrator may list row policies. But the plan of a bare SELECT shows any that apply to the one who asks.
import { formatTableName, type TableName } from "../../define/job.js";
import { badJob, hasCode, SourceChanged } from "../../errors.js";
import { hash } from "../../hash.js";
import type { Watch } from "../sql/dialect.js";
import type { Query } from "../sql/reader.js";
import { tableId } from "./dialect.js";
import { DENIED, says } from "./errors.js";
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

/** As an entry of `Inputs.policies`. Unset if the plan filters only on Doris's own columns, or is a view's. */
export function policyIn(plan: string): string | undefined {
  // A view's own filter looks the same.
  if (/Logical(View|SubQueryAlias)/.test(plan)) return undefined;
  const filter = [...plan.matchAll(/LogicalFilter.*?predicates=(.*)/g)].map(([, predicates]) => predicates).join(" ");
  const columns = filter.match(/[^\s()]+#\d+/g) ?? [];
  if (columns.every((column) => column.startsWith("__DORIS_"))) return undefined;
  // The numbers of columns and the order of conditions may change from one plan to the next.
  return hash(
    filter
      .replaceAll(/#\d+/g, "")
      .split(/[\s()]+/)
      .sort(),
  );
}

async function readPolicies(query: Query, tables: readonly TableName[]): Promise<Record<string, string>> {
  const policies: [string, string][] = [];
  // The loop also visits what is added on the way.
  const byId = new Map(tables.map((table) => [tableId(table), table]));
  for (const [quoted, table] of byId) {
    const rows = await query(`EXPLAIN ANALYZED PLAN SELECT 1 FROM ${quoted}`).catch((error: unknown) => {
      // A table that cannot be read fails the job's own statements, with a better message.
      if (hasCode(error, "BAD_JOB", "FAILED")) return [];
      throw error;
    });
    const plan = rows.flatMap((row) => Object.values(row)).join("\n");
    // The tables beneath a view are asked one by one.
    for (const [, schema = "", name = ""] of plan.matchAll(/LogicalOlapScan \( qualified=internal\.([^.]+)\.(.+?), /g))
      byId.set(tableId({ schema, name }), { schema, name });
    const policy = policyIn(plan);
    if (policy) policies.push([`"${table.name}"`, policy]);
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
