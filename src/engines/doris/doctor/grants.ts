import { fault, ok, type Verdict } from "../../findings.js";
import type { BoundTables } from "../../sql/layout.js";
import { isKeyless } from "../../sql/sync-compare.js";
import type { Client } from "../client.js";
import { id } from "../dialect.js";

interface Need {
  readonly database: string;
  /** Unset when it must be held on the whole database. */
  readonly table?: string;
  readonly rights: readonly ("SELECT" | "LOAD" | "CREATE" | "DROP")[];
}

/** For a database where a job makes tables that last only as long as a pass. */
const SCRATCH: Need["rights"] = ["SELECT", "LOAD", "CREATE", "DROP"];

export function needsOf({ source, remote, levels, stages = [] }: BoundTables, stateDatabase: string): Need[] {
  const targets = levels.flatMap((level): Need[] => {
    const { schema: database = "", name: table } = level.table;
    // Its pending table stands beside it.
    if (isKeyless(level)) return [{ database, rights: SCRATCH }];
    if (!level.existing) return [{ database, rights: ["SELECT", "LOAD", "CREATE"] }];
    return [
      { database, rights: ["LOAD"] },
      { database, table, rights: ["SELECT"] },
    ];
  });
  const { schema: database = "", name: table } = source.table.name;
  const scratch = remote || stages.length > 0 ? [{ database: stateDatabase, rights: SCRATCH }] : [];
  const reading: Need[] = remote ? [] : [{ database, table, rights: ["SELECT"] }];
  return [...reading, ...targets, ...scratch];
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
  const lacking = needs.flatMap(({ database, table, rights }) => {
    const held = [
      row.GlobalPrivs,
      rightsIn(row.CatalogPrivs, ["internal"]),
      rightsIn(row.DatabasePrivs, ["internal", database]),
      table && rightsIn(row.TablePrivs, ["internal", database, table]),
    ].join(";");
    const absent = rights.filter((right) => !new RegExp(`\\b(admin|${right})_priv`, "i").test(held));
    const on = `${id(database)}.${table ? id(table) : "*"}`;
    return absent.length > 0 ? [`${absent.map((right) => `${right}_PRIV`).join(", ")} ON ${on}`] : [];
  });
  if (lacking.length === 0) return ok(`${user} may ${purpose}`);
  const grants = [...new Set(lacking)];
  return fault(
    `SHOW GRANTS gives ${user} no ${grants.join(" and no ")}`,
    `Run: ${grants.map((grant) => `GRANT ${grant} TO ${user};`).join(" ")}`,
  );
}
