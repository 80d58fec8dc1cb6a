import type { TableName } from "../../../define/job.js";
import { hasCode } from "../../../errors.js";
import { isRebuilding, type Layout } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import type { Bound } from "../catalog.js";
import { id, literal, tableId } from "../dialect.js";
import { enforce } from "../enforce.js";
import { checkIdentities, recordSwap } from "../ownership/identity.js";
import { type Relation, readRelation } from "./relation.js";
import { cannotRebuild, checkRebuild, planRebuild, type Rebuild } from "./rebuild.js";
import { quickStatements, repointViews, slowStatements, withSuffix } from "./rebuild-statements.js";

/** A name for the old table that nothing has. Two long names may be the same once they are cut to fit the suffix. */
async function nameKept(query: Query, target: TableName, suffix: string, chosen: TableName[]): Promise<TableName> {
  for (let copy = 1; ; copy++) {
    const kept = { ...target, name: withSuffix(target.name, copy === 1 ? suffix : `${suffix}_${copy}`) };
    if (chosen.some((other) => tableId(other) === tableId(kept))) continue;
    if ((await query(`SELECT WHERE to_regclass(${literal(tableId(kept))}) IS NOT NULL`)).length === 0) return kept;
  }
}

/** Puts each rebuilt table in its target's place, with all that is on the target now. Returns the old tables' names. */
export async function swap(
  query: Query,
  bound: Bound,
  rollingViews: readonly TableName[],
  keptSuffix: string,
  isRehearsal = false,
): Promise<TableName[]> {
  // A rehearsal comes before the set-up has recorded its tables.
  const check = (...tables: TableName[]): string => (isRehearsal ? "" : enforce(checkIdentities(bound.state, tables)));
  const run = async (layout: Layout, statements: readonly string[]): Promise<void> => {
    for (const statement of statements) {
      await query(statement).catch((error: unknown) => {
        throw hasCode(error, "BAD_JOB", "FAILED") ? cannotRebuild(layout, error.message) : error;
      });
    }
  };
  const read = async (layout: Layout, mode: string): Promise<Rebuild> => {
    await query(`LOCK TABLE ${tableId(layout.target)} IN ${mode} MODE`);
    const rebuild = planRebuild(layout, (await readRelation(query, layout.target)) as Relation, rollingViews);
    checkRebuild(bound, rebuild);
    return rebuild;
  };

  const prepared: { layout: Layout; built: Relation; kept: TableName }[] = [];
  for (const layout of bound.levels.filter(isRebuilding)) {
    if (!(await readRelation(query, layout.target))) {
      await query(`LOCK TABLE ${tableId(layout.table)}; ${check(layout.table)}
        ALTER TABLE ${tableId(layout.table)} RENAME TO ${id(layout.target.name)}; ${recordSwap(bound.state, layout.target)}`);
      continue;
    }
    // This lock lets readers in, but no change to the target's indexes, columns or constraints.
    const rebuild = await read(layout, "SHARE UPDATE EXCLUSIVE");
    await query(`LOCK TABLE ${tableId(layout.table)}; ${check(layout.target, layout.table)}`);
    const built = (await readRelation(query, layout.table)) as Relation;
    await run(layout, slowStatements(rebuild, built));
    const chosen = prepared.map(({ kept }) => kept);
    prepared.push({ layout, built, kept: await nameKept(query, layout.target, keptSuffix, chosen) });
  }

  // Grants and views may have changed meanwhile. All are read before any rename, since one view may name two targets.
  const locked = [];
  for (const { layout, built, kept } of prepared) {
    locked.push({ rebuild: await read(layout, "ACCESS EXCLUSIVE"), built, kept });
  }
  for (const { rebuild, built, kept } of locked) {
    const statements = [...quickStatements(rebuild, built, kept), recordSwap(bound.state, rebuild.layout.target)];
    await run(rebuild.layout, [statements.join(";\n")]);
  }
  for (const { rebuild } of locked) await run(rebuild.layout, repointViews(rebuild));
  return locked.map(({ kept }) => kept);
}
