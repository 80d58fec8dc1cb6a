// A grant on a database covers every table in it, and a row policy guards only the table that it names. So Doris cannot
// keep a copy from those who may not read its source.
import { formatTableName } from "../../../define/job.js";
import type { JobAccess } from "../access.js";
import { listPolicies } from "../policies.js";
import { dorisOwners } from "./owners.js";

/** Why a reader of `database` may not be allowed to read the job's source. */
async function whyUnsafe(job: JobAccess, database: string | undefined): Promise<string | undefined> {
  const { remote, source } = job.bound;
  if (remote) return "its source is on another connection";
  const named = (source.watch.tables ?? [source.table]).map(({ name }) => name);
  const tables = [...named, ...(await dorisOwners(job).withBaseTables(named))];
  const outside = tables.find(({ catalog, schema = database }) => catalog !== undefined || schema !== database);
  if (outside) return `${formatTableName(outside)} is in another database`;
  for (const [name, table] of new Map(tables.map((each) => [formatTableName(each), each]))) {
    const policies = await listPolicies(job.client, { schema: database, name: table.name });
    if (!policies) return `${name} may have a row policy, which only a user with ADMIN_PRIV can list`;
    if (policies.length > 0) return `${name} has a row policy`;
  }
  return undefined;
}

/** As `Tables.exposure`. */
export async function exposureOf(job: JobAccess): Promise<string | undefined> {
  if (job.bound.job.shape.type !== "sync") return undefined;
  const [{ name, target }] = job.bound.levels;
  const why = await whyUnsafe(job, target.schema);
  return (
    why && `anyone with SELECT_PRIV on ${target.schema}.* can read every row that is copied to ${name}, and ${why}`
  );
}
