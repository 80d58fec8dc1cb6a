import { formatTableName, type TableName, viewsOf } from "../../../define/job.js";
import { badJob, hasCode, TidemarkError } from "../../../errors.js";
import type { SchemaPlan, Turn } from "../../engine.js";
import type { Catalog, TableInfo } from "../../sql/dialect.js";
import { isRebuilding } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { viewSelects } from "../../sql/views.js";
import { type Bound, inStateSchema, type PostgresTable, type Server } from "../catalog.js";
import { changes, missingIdentities } from "../ddl.js";
import { id, tableId } from "../dialect.js";
import { hasState } from "../errors.js";
import { copyAccess } from "../ownership/privileges.js";
import { type Connection, queryOn } from "../session/driver.js";
import { addMissingBins } from "./digest-bins.js";
import { hashRawSet, type RawSet } from "./raw-sets.js";
import { checkRebuild, planRebuild, type Rebuild, rebuildNotes } from "./rebuild.js";
import { readRelation } from "./relation.js";
import { swap } from "./swap.js";
import { widenHeader } from "./widen.js";

/** All that a job does to the definitions of its tables and views. */
export interface Schema extends Pick<SchemaPlan, "changes" | "upgrades" | "views" | "notes"> {
  /** Throws while the targets hold their state in a form that no comparison can read. */
  checkComparable(): void;
  on(connection: Connection): Pick<Turn, "alter" | "rehearse" | "swap">;
}

export async function readSchema(
  query: Query,
  catalog: Catalog<PostgresTable>,
  server: Server,
  bound: Bound,
  rawSets: readonly RawSet[],
): Promise<Schema> {
  const { job, levels } = bound;
  const views: TableName[] = [];
  for (const view of viewsOf(job)) views.push(await locateView(bound, catalog, view));
  const rebuilds: Rebuild[] = [];
  for (const layout of levels.filter(isRebuilding)) {
    const old = await readRelation(query, layout.target);
    if (old) rebuilds.push(planRebuild(layout, old, views));
  }
  const written = [...levels.filter(({ existing }) => existing), ...rawSets].map(({ table }) => table);
  const identities = await missingIdentities(query, written);
  const upgrades = addMissingBins(bound, rebuilds);
  let hasRawSets = rawSets.length > 0;

  const viewStatements: SchemaPlan["views"] = (lacksOf) =>
    Object.fromEntries(
      viewSelects(bound, lacksOf).map(({ view, select }, index) => [
        formatTableName(view),
        [viewHeader(views[index] as TableName) + select],
      ]),
    );

  return {
    notes: [
      ...rebuilds.flatMap(rebuildNotes),
      ...rawSets.map(
        ({ table, measure }) =>
          `The values that ${formatTableName(table)} keeps for ${measure} are replaced by hashes.`,
      ),
    ],
    changes() {
      for (const rebuild of rebuilds) checkRebuild(bound, rebuild);
      return [...upgrades, ...identities, ...rawSets.map(hashRawSet), ...changes(bound, server, rebuilds)];
    },
    upgrades,
    views: viewStatements,
    checkComparable() {
      if (hasRawSets)
        throw badJob("its targets hold the sets of an earlier release", `Run "tidemark apply ${job.name}" first.`);
    },
    on(connection) {
      const send = queryOn(connection, job.timeout);
      const alter = async (statements: readonly string[]): Promise<void> => {
        for (const statement of statements) {
          const view = views.find((each) => statement.startsWith(viewHeader(each)));
          if (view) await replaceView(connection, job.timeout, view, statement.slice(viewHeader(view).length));
          else if (levels.some((level) => statement.startsWith(widenHeader(level))))
            await widen(connection, job.timeout, views, statement);
          else await send(statement);
        }
        hasRawSets = false;
      };
      return {
        alter,
        swap: (keptSuffix) => swap(send, bound, views, keptSuffix),
        async rehearse() {
          await send("SAVEPOINT rehearsal");
          await swap(send, bound, views, "__old_rehearsal", true);
          await alter(Object.values(viewStatements(() => ({ blankBefore: {}, missing: [], seams: [] }))).flat());
          await send("ROLLBACK TO rehearsal; RELEASE rehearsal");
        },
      };
    },
  };
}

/** Postgres changes no column that a view reads, so meanwhile the rolling views read nothing. */
async function widen(
  connection: Connection,
  timeoutMs: number,
  views: readonly TableName[],
  statement: string,
): Promise<void> {
  const query = queryOn(connection, timeoutMs);
  const selects = new Map<TableName, string>();
  for (const view of views) {
    const old = await readRelation(query, view);
    if (old?.kind !== "v") continue;
    const [row] = await query(`SELECT rtrim(pg_get_viewdef(${old.oid}), ';') AS text`);
    selects.set(view, row?.text ?? "");
    const nulls = old.columns.map(({ name, type }) => `NULL::${type} AS ${id(name)}`);
    await replaceView(connection, timeoutMs, view, `SELECT ${nulls.join(", ")}`);
  }
  await query(statement).catch((error: unknown) => {
    if (!hasCode(error, "BAD_JOB", "FAILED")) throw error;
    throw new TidemarkError("BAD_JOB", `a target cannot take the source's new type: ${error.message}`, {
      hint: hasState(error, "0A000")
        ? "Drop that, apply, and then create it again."
        : "Give that measure a new name, or name a new target.",
      quotes: error,
    });
  });
  for (const [view, select] of selects) await replaceView(connection, timeoutMs, view, select);
}

/** Where a rolling view is, found as `Owners.locate` finds it for the job's claim, or else where it will be created. */
async function locateView(bound: Bound, catalog: Catalog<TableInfo>, view: TableName): Promise<TableName> {
  const found = await catalog.table(view);
  if (found) return found.name;
  if (view.schema === bound.state.name) throw inStateSchema(view);
  return { ...view, schema: view.schema ?? (await catalog.defaultSchema()) };
}

/** The start of the statement that creates a view. Without `security_invoker` it would bypass its target's policies. */
function viewHeader(view: TableName): string {
  return `CREATE OR REPLACE VIEW ${tableId(view)} WITH (security_invoker = true) AS\n`;
}

/**
 * Creates or replaces a view, and keeps all that is on it. Postgres replaces a view in place only if its columns stay
 * where they are, so new ones go last. When one goes or changes its type, the view is made anew, unless something uses it.
 */
async function replaceView(connection: Connection, timeoutMs: number, view: TableName, select: string): Promise<void> {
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
