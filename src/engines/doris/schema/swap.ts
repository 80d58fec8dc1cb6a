import type { TableName } from "../../../define/job.js";
import { badJob, TidemarkError } from "../../../errors.js";
import type { Progress } from "../../../plan/progress.js";
import { ALL_TIME } from "../../../time/span.js";
import { isRebuilding } from "../../sql/layout.js";
import type { JobAccess } from "../access.js";
import { dorisDialect, id, tableId } from "../dialect.js";
import { checkRebuild, readRebuilds } from "./rebuild.js";

/**
 * The statements that put rebuilt tables in their targets' places, and the names that the old ones get. A new table
 * takes the kept name before the exchange, so that no crash leaves old rows under the name of a rebuild.
 */
export async function planSwap(
  { bound, client, catalog, reader }: JobAccess,
  progress: Progress | undefined,
  keptSuffix: string,
): Promise<{ statements: string[]; kept: TableName[] }> {
  const rebuilt = bound.levels.filter(isRebuilding);
  // A swap that was cut short has moved its tables, and they have since been created anew.
  for (const level of rebuilt.filter(({ name }) => progress?.levels[name]?.anchor !== undefined)) {
    if ((await reader.probe(level, "last", ALL_TIME)) !== undefined) continue;
    throw new TidemarkError("FAILED", `the rebuilt table "${level.table.name}" has lost its rows`, {
      hint: "The next run fills it again, and then swaps it in.",
    });
  }
  // The targets may have gained an index or a policy while their new tables were filled.
  for (const rebuild of await readRebuilds(client, catalog, bound.levels)) checkRebuild(rebuild);
  const statements: string[] = [];
  const kept: TableName[] = [];
  for (const { table, target } of rebuilt) {
    const taken = new Set((await catalog.tablesIn(target.schema ?? "")).map(({ name }) => name));
    if (!taken.has(target.name)) {
      statements.push(`ALTER TABLE ${tableId(table)} RENAME ${id(target.name)}`);
      continue;
    }
    let name = target.name + keptSuffix;
    for (let copy = 2; taken.has(name); copy++) name = `${target.name}${keptSuffix}_${copy}`;
    if (Buffer.byteLength(name) > dorisDialect.maxNameBytes) {
      throw badJob(
        `the name "${name}", for keeping the old table, is too long for Doris`,
        "Name a new target instead.",
      );
    }
    statements.push(
      `ALTER TABLE ${tableId(table)} RENAME ${id(name)}`,
      `ALTER TABLE ${tableId(target)} REPLACE WITH TABLE ${id(name)} PROPERTIES ("swap" = "true")`,
    );
    kept.push({ ...target, name });
  }
  return { statements, kept };
}
