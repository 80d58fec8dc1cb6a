import { viewsOf } from "../../../define/job.js";
import { fault, ok, type Verdict } from "../../findings.js";
import type { BoundTables } from "../../sql/layout.js";
import { DorisCatalog } from "../catalog.js";
import { createDatabase } from "../ddl.js";
import { id } from "../dialect.js";
import type { Client } from "../session/client.js";

interface Need {
  /** Unset for Doris's own. */
  readonly catalog?: string | undefined;
  readonly database: string;
  /** Unset when it must be held on the whole database. */
  readonly table?: string;
  readonly rights: readonly ("SELECT" | "LOAD" | "CREATE" | "ALTER" | "DROP")[];
}

/** For a database where a job makes tables that last only as long as a pass. */
const SCRATCH: Need["rights"] = ["SELECT", "LOAD", "CREATE", "DROP"];

export function needsOf(
  { job, source, remote, levels, stages = [] }: BoundTables,
  stateDatabase: string,
  defaultDatabase: string,
): Need[] {
  const targets = levels.flatMap((level): Need[] => {
    const { schema: database = "", name: table } = level.table;
    if (!level.existing) return [{ database, rights: ["SELECT", "LOAD", "CREATE"] }];
    return [
      { database, rights: ["LOAD"] },
      { database, table, rights: ["SELECT"] },
    ];
  });
  const views = viewsOf(job).map(
    (view): Need => ({ database: view.schema ?? defaultDatabase, rights: ["CREATE", "ALTER"] }),
  );
  const { catalog, schema: database = "", name: table } = source.table.name;
  const scratch = remote || stages.length > 0 ? [{ database: stateDatabase, rights: SCRATCH }] : [];
  const reading: Need[] = remote ? [] : [{ catalog, database, table, rights: ["SELECT"] }];
  return [...reading, ...targets, ...views, ...scratch];
}

/** A cell of SHOW GRANTS reads `internal.dw: Select_priv,Load_priv; internal.mysql: Select_priv`. */
function rightsIn(cell: string | null | undefined, path: readonly string[]): string {
  const covers = (entry: string): boolean => {
    const parts = entry.replace("default_cluster:", "").replace(/:.*/s, "").trim().split(".");
    return parts.length === path.length && parts.every((part, index) => ["*", "%", path[index]].includes(part));
  };
  return (cell ?? "").split(";").filter(covers).join(";");
}

export async function checkGrants(client: Client, needs: readonly Need[], purpose: string): Promise<Verdict> {
  const [row = {}] = await client.rows("SHOW GRANTS");
  const user = row.UserIdentity ?? "";
  const lacking = needs.flatMap(({ catalog, database, table, rights }) => {
    const path = [catalog ?? "internal", database];
    const held = [
      row.GlobalPrivs,
      rightsIn(row.CatalogPrivs, path.slice(0, 1)),
      rightsIn(row.DatabasePrivs, path),
      table && rightsIn(row.TablePrivs, [...path, table]),
    ].join(";");
    const absent = rights.filter((right) => !new RegExp(`\\b(admin|${right})_priv`, "i").test(held));
    const on = `${catalog ? `${id(catalog)}.` : ""}${id(database)}.${table ? id(table) : "*"}`;
    const grant = `${absent.map((right) => `${right}_PRIV`).join(", ")} ON ${on}`;
    return absent.length > 0 ? [{ grant, database: table ? undefined : database }] : [];
  });
  if (lacking.length === 0) return ok(`${user} may ${purpose}`);
  const grants = [...new Set(lacking.map(({ grant }) => grant))];
  // Doris refuses a grant on a database that does not exist, and does not list one that this user has no right on.
  const listed = await client.names("SHOW DATABASES");
  const unlisted = new Set(
    lacking.flatMap(({ database }) => (database && !listed.includes(database) ? [database] : [])),
  );
  const statements = [...[...unlisted].map(createDatabase), ...grants.map((grant) => `GRANT ${grant} TO ${user}`)];
  return fault(`SHOW GRANTS gives ${user} no ${grants.join(" and no ")}`, `Run: ${statements.join("; ")};`);
}

export function checkStateGrants(client: Client, database: string, rights: Need["rights"]): Promise<Verdict> {
  return checkGrants(client, [{ database, rights }], `keep progress in the database ${database}`);
}

export async function checkStateCreation(client: Client, database: string): Promise<Verdict | undefined> {
  const exists = await new DorisCatalog(client).table({ schema: database, name: "jobs" });
  return exists ? undefined : checkStateGrants(client, database, ["SELECT", "LOAD", "CREATE"]);
}

/** As `checkStateCreation`, but a user that may load no table is no runner, and so lacks nothing. */
export async function checkRunnerCreation(client: Client, database: string): Promise<Verdict | undefined> {
  const verdict = await checkStateCreation(client, database);
  if (verdict?.remedy === undefined) return verdict;
  const [row = {}] = await client.rows("SHOW GRANTS");
  const held = [row.GlobalPrivs, row.CatalogPrivs, row.DatabasePrivs, row.TablePrivs].join(";");
  return /\bload_priv/i.test(held) ? verdict : undefined;
}
