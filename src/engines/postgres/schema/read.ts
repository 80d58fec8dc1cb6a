import { formatTableName, type TableName } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import type { Turn, SchemaPlan } from "../../engine.js";
import type { Catalog } from "../../sql/dialect.js";
import { type BoundTables, isRebuilding } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { rollingSelect } from "../../sql/rolling.js";
import type { PostgresTable, Server } from "../catalog.js";
import { changes } from "../ddl.js";
import { type Connection, queryOn } from "../session/driver.js";
import { hashRawSet, type RawSet } from "./raw-sets.js";
import { checkRebuild, planRebuild, type Rebuild, rebuildNotes } from "./rebuild.js";
import { swap } from "./swap.js";
import { readRelation } from "./relation.js";
import { missingIdentities } from "./replication.js";
import { locateView, replaceView, viewHeader } from "./views.js";

/** All that a job does to the definitions of its tables and views. */
export interface Schema extends Pick<SchemaPlan, "changes" | "views" | "notes"> {
  /** Throws while the targets hold their state in a form that no comparison can read. */
  checkComparable(): void;
  on(connection: Connection): Pick<Turn, "alter" | "rehearse" | "swap">;
}

export async function readSchema(
  query: Query,
  catalog: Catalog<PostgresTable>,
  server: Server,
  bound: BoundTables<PostgresTable>,
  rawSets: readonly RawSet[],
): Promise<Schema> {
  const { job, levels } = bound;
  const views: TableName[] = [];
  for (const { view } of job.rollingViews) views.push(await locateView(catalog, view));
  const rebuilds: Rebuild[] = [];
  for (const layout of levels.filter(isRebuilding)) {
    const old = await readRelation(query, layout.target);
    if (old) rebuilds.push(planRebuild(layout, old, views));
  }
  const written = [...levels.filter(({ existing }) => existing), ...rawSets].map(({ table }) => table);
  const identities = await missingIdentities(query, written);
  let hasRawSets = rawSets.length > 0;

  const viewStatements: SchemaPlan["views"] = (blankBefore) =>
    Object.fromEntries(
      job.rollingViews.map((rolling, index) => [
        formatTableName(rolling.view),
        [viewHeader(views[index] as TableName) + rollingSelect(bound, rolling, blankBefore)],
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
      return [...identities, ...rawSets.map(hashRawSet), ...changes(bound, server, rebuilds)];
    },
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
          await alter(Object.values(viewStatements(() => ({}))).flat());
          await send("ROLLBACK TO rehearsal; RELEASE rehearsal");
        },
      };
    },
  };
}
