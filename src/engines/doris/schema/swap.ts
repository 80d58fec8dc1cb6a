import type { TableName } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import type { Layout } from "../../sql/layout.js";
import type { DorisCatalog } from "../catalog.js";
import { dorisDialect, id, tableId } from "../dialect.js";

/**
 * The statements that put rebuilt tables in their targets' places, and the names that the old ones get. A new table
 * takes the kept name before the exchange, so that no crash leaves old rows under the name of a rebuild.
 */
export async function planSwap(
  levels: readonly Layout[],
  keptSuffix: string,
  catalog: DorisCatalog,
): Promise<{ statements: string[]; kept: TableName[] }> {
  const statements: string[] = [];
  const kept: TableName[] = [];
  for (const { table, target } of levels) {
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
