import { formatTableName, type TableName } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import type { Catalog, TableInfo } from "../../sql/dialect.js";
import { STATE_SCHEMA } from "../catalog.js";
import { id, tableId } from "../dialect.js";
import { type Connection, queryOn } from "../session/driver.js";
import { hasState } from "../errors.js";
import { copyAccess } from "../ownership/privileges.js";
import { readRelation } from "./relation.js";

/** Where a rolling view is, found as `Owners.locate` finds it for the job's claim, or else where it will be created. */
export async function locateView(catalog: Catalog<TableInfo>, view: TableName): Promise<TableName> {
  const found = await catalog.table(view);
  if (found) return found.name;
  if (view.schema === STATE_SCHEMA) throw inStateSchema(view);
  return { ...view, schema: view.schema ?? (await catalog.defaultSchema()) };
}

export function inStateSchema(table: TableName): Error {
  return badJob(`"${formatTableName(table)}" would be created among Tidemark's own tables`, "Name another schema.");
}

/** The start of the statement that creates a view. Without `security_invoker` it would bypass its target's policies. */
export function viewHeader(view: TableName): string {
  return `CREATE OR REPLACE VIEW ${tableId(view)} WITH (security_invoker = true) AS\n`;
}

/**
 * Creates or replaces a view, and keeps all that is on it. Postgres replaces a view in place only if its columns stay
 * where they are, so new ones go last. When one goes or changes its type, the view is made anew, unless something uses it.
 */
export async function replaceView(
  connection: Connection,
  timeoutMs: number,
  view: TableName,
  select: string,
): Promise<void> {
  const query = queryOn(connection, timeoutMs);
  const old = await readRelation(query, view);
  if (old?.kind !== "v") {
    await query(viewHeader(view) + select);
    return;
  }
  const options = old.options.filter((option) => !option.startsWith("security_invoker"));
  const keepOptions = options.length > 0 ? [`ALTER VIEW ${tableId(view)} SET (${options.join(", ")})`] : [];
  const described = await connection.query(`SELECT * FROM (${select}) rolling WHERE FALSE`, timeoutMs);
  const wanted = described.columns.map(({ name }) => name);
  const present = old.columns.map(({ name }) => name);
  const lost = present.filter((name) => !wanted.includes(name));
  if (lost.length === 0) {
    const order = [...new Set([...present, ...wanted])];
    const isInOrder = order.every((name, index) => name === wanted[index]);
    const ordered = isInOrder ? select : `SELECT ${order.map(id).join(", ")} FROM (${select}) rolling`;
    try {
      await query(["SAVEPOINT view", viewHeader(view) + ordered, ...keepOptions, "RELEASE view"].join(";\n"));
      return;
    } catch (error) {
      if (!hasState(error, "42P16")) throw error;
      await query("ROLLBACK TO view; RELEASE view");
    }
  }
  if (old.dependants.length > 0) {
    const change = lost.length > 0 ? `lose ${lost.join(", ")}` : "change the type of a column";
    throw badJob(
      `the rolling view "${formatTableName(view)}" would ${change}, and is used by ${old.dependants.map(({ description }) => description).join(", ")}`,
      "Give the rolling view a new name in the job. Or drop what uses it, apply, and then create that again.",
    );
  }
  const create = [`DROP VIEW ${tableId(view)}`, viewHeader(view) + select];
  await query([...create, ...keepOptions, ...copyAccess(old, view, wanted)].join(";\n"));
}
