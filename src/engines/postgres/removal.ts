import type { TableName } from "../../define/job.js";
import { TidemarkError } from "../../errors.js";
import { hasSameTables, isStoredJob } from "../../plan/ownership.js";
import { parseProgress } from "../../plan/progress.js";
import type { Dropping, Removal } from "../removal.js";
import type { Query } from "../sql/reader.js";
import { literal, tableId } from "./dialect.js";
import { enforce } from "./enforce.js";
import { fallbackOn } from "./errors.js";
import { checkIdentities } from "./ownership/identity.js";
import { ask, type Driver, queryOn, QUICK_MS } from "./session/driver.js";
import { NO_STATE } from "./state.js";
import { type JobLock, withLock } from "./write/lock.js";

function listOf(tables: readonly TableName[]): string {
  return tables.map(tableId).join(", ");
}

/** The statements that drop a job's tables. With no CASCADE, they fail if anything of the user's depends on one. */
function dropStatements({ state }: Driver, job: string, { views, tables, sharedLetters }: Dropping): string[] {
  return [
    ...(views.length > 0 ? [`DROP VIEW ${listOf(views)};`] : []),
    ...(tables.length > 0
      ? [`LOCK TABLE ${listOf(tables)};`, enforce(checkIdentities(state, tables)), `DROP TABLE ${listOf(tables)};`]
      : []),
    ...(sharedLetters ? [`DELETE FROM ${tableId(sharedLetters)} WHERE job = ${literal(job)};`] : []),
  ];
}

function forgetStatements({ state }: Driver, job: string, { released }: Dropping): string {
  const names = released.map(({ schema = "", name }) => `(${literal(schema)}, ${literal(name)})`);
  const [own, cursors] = [`job = ${literal(job)}`, `${state.sql}.cursors`];
  return [
    `DELETE FROM ${state.sql}.touched t WHERE stream IN (SELECT stream FROM ${cursors} WHERE ${own})
      AND NOT EXISTS (SELECT FROM ${cursors} WHERE stream = t.stream AND NOT ${own})`,
    `DELETE FROM ${cursors} WHERE ${own}`,
    ...(names.length > 0
      ? [`DELETE FROM ${state.sql}.owned_tables WHERE (schema_name, table_name) IN (${names.join(", ")})`]
      : []),
    `DELETE FROM ${state.sql}.progress WHERE ${own}`,
  ].join(";\n");
}

export function postgresRemoval(driver: Driver): Removal {
  const query: Query = (sql) => ask(driver, sql);
  const uninstall = (): Promise<typeof import("./xid/uninstall.js")> => import("./xid/uninstall.js");
  return {
    async list() {
      const rows = await query(`SELECT job, document FROM ${driver.state.sql}.progress ORDER BY job`).catch(
        fallbackOn(NO_STATE, []),
      );
      const all = rows.map(({ job, document }) => [job as string, parseProgress(document as string)] as const);
      return new Map(all.filter(([, progress]) => isStoredJob(progress)));
    },
    async tablesIn(schema) {
      const rows = await query(`SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname = ${literal(schema)} AND relkind IN ('r', 'p')`);
      return rows.map(({ relname }) => relname as string);
    },
    async columnsOf(table) {
      const rows = await query(
        `SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(${literal(tableId(table))}) AND attnum > 0`,
      );
      return rows.map(({ attname }) => attname as string);
    },
    async dependents(relations) {
      const rows = await query(`
        WITH named AS (SELECT to_regclass(name) AS oid FROM unnest(ARRAY[${relations.map((each) => literal(tableId(each))).join(", ")}]) name),
          own AS (SELECT oid FROM named UNION SELECT relid FROM named, pg_partition_tree(oid))
        SELECT 'the view ' || ev_class::regclass AS name FROM pg_depend JOIN pg_rewrite r ON r.oid = objid
          WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass AND ev_type = '1'
            AND refobjid IN (TABLE own) AND ev_class NOT IN (TABLE own)
        UNION SELECT format('the foreign key %I of %s', conname, conrelid::regclass) FROM pg_constraint
          WHERE contype = 'f' AND confrelid IN (TABLE own) AND conrelid NOT IN (TABLE own)
        ORDER BY 1`);
      return rows.map(({ name }) => name as string);
    },
    hasOtherLetters: async (job, table) =>
      (await query(`SELECT FROM ${tableId(table)} WHERE job <> ${literal(job)} LIMIT 1`)).length > 0,
    untracking: async (job) => (await uninstall()).planUntracking(driver, job),
    async remove(job, dropping, waitMs) {
      const inTurn = (work: (lock: JobLock) => string): Promise<void> =>
        withLock(driver, { job, waitMs }, async (lock) => {
          if (!hasSameTables(lock.progress, dropping.progress))
            throw new TidemarkError("TRANSIENT", "its progress was changed by another command");
          const statements = work(lock);
          if (statements) await queryOn(lock.connection, QUICK_MS)(statements);
        });
      // Freeing the source may take long, or fail. The pause keeps runners from making the tables again meanwhile.
      await inTurn((lock) => {
        if (lock.progress) lock.save({ pausedAt: lock.clock, ...lock.progress });
        return dropStatements(driver, job, dropping).join("\n");
      });
      await (await uninstall()).untrack(driver, job);
      await inTurn(() => forgetStatements(driver, job, dropping));
    },
  };
}
