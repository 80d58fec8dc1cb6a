import { refuse } from "./errors.js";
import { relation } from "./information-schema.js";
import { grantCells } from "./privileges.js";
import type { Relation } from "./queries.js";
import type { Execution, Session } from "./session.js";
import { VARCHAR } from "./types.js";
import type { Reply } from "./wire.js";

const SCOPES = ["GlobalPrivs", "CatalogPrivs", "DatabasePrivs", "TablePrivs"];

function grantsOf({ cluster, user }: Session): Record<string, string> {
  const account = cluster.accounts.get(user);
  if (account) return grantCells(account);
  return cluster.switches.grants[user] ?? { GlobalPrivs: "Node_priv,Admin_priv" };
}

export function showGrants({ session }: Execution): Reply {
  return {
    columns: ["UserIdentity", ...SCOPES].map((name) => ({ name, type: VARCHAR })),
    rows: [[`'${session.user}'@'%'`, ...SCOPES.map((scope) => grantsOf(session)[scope] ?? null)]],
  };
}

export function showRowPolicies({ session }: Execution): Reply {
  if (!grantsOf(session).GlobalPrivs?.includes("Admin_priv")) {
    refuse("Access denied; you need (at least one of) the (ADMIN) privilege(s) for this operation", 1227);
  }
  return {
    columns: ["PolicyName", "DbName", "TableName"].map((name) => ({ name, type: VARCHAR })),
    rows: session.cluster.switches.rowPolicies.map(({ name, database, table }) => [name, database, table]),
  };
}

/** The table function jobs("type" = "insert"). */
export function insertJobs(session: Session): Relation {
  if (!grantsOf(session).GlobalPrivs?.includes("Admin_priv")) refuse("only ADMIN priv can operate");
  return relation<Record<string, string>>(
    {
      Name: [VARCHAR, (job) => job.name],
      Status: [VARCHAR, (job) => job.status],
      ExecuteSql: [VARCHAR, (job) => job.sql],
    },
    session.cluster.switches.insertJobs,
  );
}
