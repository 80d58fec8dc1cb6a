import type { Job } from "../../define/job.js";
import { SECOND } from "../../time/duration.js";
import type { BindOptions, Tables } from "../engine.js";
import { withBounds } from "../probe.js";
import { bindTables } from "../sql/bind.js";
import { SINGLETON } from "../sql/fields.js";
import { findMislabelled } from "../sql/mislabelled.js";
import type { Query } from "../sql/reader.js";
import { stagedReader } from "../sql/scratch.js";
import { stagingOf } from "../sql/stages.js";
import { isKeyless, probingBuckets } from "../sql/sync-compare.js";
import { timeChecks } from "../sql/time-checks.js";
import { blameAlteredTable } from "../sql/watch.js";
import { fieldImporter } from "../transfer/fields.js";
import { sourceQuery, splitReader } from "../transfer/stream.js";
import type { Cluster } from "./access.js";
import { dorisAnswers } from "./answers.js";
import { DorisCatalog } from "./catalog.js";
import { createDatabase, EPOCH_COLUMN, viewStatements } from "./ddl.js";
import { dorisDialect, id, tableId } from "./dialect.js";
import { isNumbered, numberedStatement } from "./keyless/numbered.js";
import { finishingPending } from "./keyless/pending.js";
import { appendStatement } from "./keyless/statements.js";
import type { Scope } from "./lease/lease.js";
import { dorisAdoption } from "./ownership/adoption.js";
import { refusingImmutable } from "./immutable.js";
import { exposureOf } from "./ownership/exposure.js";
import { batchedProbes, dorisReader } from "./reader.js";
import { changesTo, hasEpochColumn } from "./schema/changes.js";
import { carryOver, checkRebuild, readRebuilds, rebuildNote } from "./schema/rebuild.js";
import { relabel } from "./schema/relabel.js";
import type { Settings } from "./session/client.js";
import { labelPrefix } from "./state.js";
import { dorisImporter } from "./transfer/portable.js";
import { transferTo } from "./transfer/staging.js";
import { checkBeforeWrite, checkTargetPolicies, watchingTurns } from "./watch.js";
import { replaceStatement } from "./write/replace.js";
import { ScratchTables } from "./write/scratch.js";
import { createTurn } from "./write/turn.js";

/** A turn's two state loads take about a second, and every load leaves a version to compact. */
const CHUNK_GOAL_MS = 15 * SECOND;

export async function dorisTables(cluster: Cluster, job: Job, options?: BindOptions): Promise<Tables> {
  const { client, state, turns, placement } = cluster;
  const catalog = new DorisCatalog(client);
  const bound = await bindTables(job, dorisDialect, catalog, {
    ...options,
    importFields: fieldImporter(dorisImporter),
  });
  const { levels, zone } = bound;
  const settings: Settings = { zone: zone.name, timeout: job.timeout };
  const query: Query = (sql) => client.rows(sql, settings);
  const own = dorisReader(bound, query);
  const reader = splitReader(bound, { ...own, probe: probingBuckets(bound, own) });
  const access = { ...cluster, bound, catalog, settings, query, reader };
  const keyless = isKeyless(levels[0]);
  const scratch = new ScratchTables(access, transferTo(access) ?? stagingOf(bound));
  const rebuilds = await readRebuilds(client, catalog, levels);

  const mislabelled = options?.mendsLabels ? await findMislabelled(bound, query) : [];

  const scope: Scope = {
    job: job.name,
    levels,
    async lastEpoch() {
      let last = 0;
      for (const { table } of levels.filter((level) => level.existing && hasEpochColumn(level))) {
        const [row] = await query(`SELECT max(${id(EPOCH_COLUMN)}) AS latest FROM ${tableId(table)}`);
        last = Math.max(last, Number(row?.latest ?? 0));
      }
      return last;
    },
  };
  const checkedScope: Scope = { ...scope, beforeWrite: checkBeforeWrite(access) };
  const existingLevels = levels.filter(({ existing }) => existing);
  const setUpScope: Scope = { ...scope, beforeWrite: () => checkTargetPolicies(access, existingLevels) };

  const batched = withBounds(reader, batchedProbes(bound, query));
  const watchingTypes = watchingTurns(access);
  const withoutEpoch = levels.filter((level) => !keyless && !hasEpochColumn(level));
  return {
    ...{ job, zone, levels, since: bound.since },
    read: stagedReader(batched, scratch.stager()),
    answers: () => dorisAnswers(access, batched),
    timeChecks: timeChecks(bound, sourceQuery(bound, query), () => state.now()),
    replay: bound.source.watch.replay,
    sourceTable: bound.source.table.name,
    adoption: dorisAdoption(access, scratch.stager()),
    exposure: () => exposureOf(access),
    keyColumns: levels[0].keys.filter(({ field }) => field !== SINGLETON).map(({ name }) => name),
    chunkGoalMs: CHUNK_GOAL_MS,
    schema: {
      missing: levels.filter(({ existing }) => !existing),
      notes: [
        ...bound.notes,
        ...rebuilds.map(rebuildNote),
        ...withoutEpoch.map(({ name }) => `${name} has no sequence column, so it is written unfenced.`),
      ],
      changes() {
        for (const rebuild of rebuilds) checkRebuild(rebuild);
        const tables = levels.flatMap((level) => changesTo(bound, level, placement));
        return [
          ...[...catalog.absentDatabases].map(createDatabase),
          ...tables.map((sql) => rebuilds.reduce(carryOver, sql)),
          ...mislabelled.map(relabel),
        ];
      },
      views: (lacksOf) => viewStatements(bound, lacksOf),
    },
    examine: async () => (await import("./doctor/job.js")).examineJob(cluster, bound),
    async erasure(keys) {
      const { sqlErasure } = await import("../sql/erasure.js");
      return { ...sqlErasure({ bounds: [bound], catalog, query }, keys), scratch: scratch.leftovers };
    },
    explain(slice) {
      const [label, guard] = [`${labelPrefix(job.name)}_turn`, state.heldBy(job.name, "turn")];
      const permit = { database: "", table: "", label, epoch: 0, guard };
      const statement = isNumbered(levels[0]) ? numberedStatement : keyless ? appendStatement : replaceStatement;
      return scratch.explain(slice, (staged) => statement(bound, staged, permit));
    },
    turn: (work, waitMs, purpose) =>
      turns
        .take(purpose === "set-up" ? setUpScope : checkedScope, waitMs, async (lease) => {
          const stage = scratch.stager(() => lease.hold());
          const turn = refusingImmutable(access, watchingTypes(createTurn(access, lease, batched, stage)), stage);
          return work(await finishingPending(access, lease, turn));
        })
        .catch((error: unknown) => blameAlteredTable(bound.source.watch, error)),
  };
}
