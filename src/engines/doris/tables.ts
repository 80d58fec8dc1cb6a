import type { Job, TableName } from "../../define/job.js";
import { TidemarkError } from "../../errors.js";
import { SECOND } from "../../time/duration.js";
import { ALL_TIME } from "../../time/span.js";
import type { Probe, Turn, Tables, BindOptions } from "../engine.js";
import { withBounds } from "../probe.js";
import { bindTables } from "../sql/bind.js";
import { SINGLETON } from "../sql/fields.js";
import { isRebuilding, layoutOf } from "../sql/layout.js";
import type { Query } from "../sql/reader.js";
import { type StagedSlice, stagedReader } from "../sql/scratch.js";
import { stagingOf } from "../sql/stages.js";
import { isKeyless, probedBucket, probingBuckets } from "../sql/sync-compare.js";
import { fieldImporter } from "../transfer/fields.js";
import { splitReader } from "../transfer/stream.js";
import { dorisAdoption } from "./ownership/adoption.js";
import { recordIds } from "./ownership/identity.js";
import { DorisCatalog } from "./catalog.js";
import type { Client, Settings } from "./session/client.js";
import { createDatabase, FENCE, type Placement, viewStatements } from "./ddl.js";
import { dorisDialect, id, tableId } from "./dialect.js";
import { COLUMN_EXISTS, NO_TABLE, says, UNFIT_ROWS } from "./errors.js";
import { changesTo } from "./schema/changes.js";
import { appendStatement, KeylessTarget } from "./keyless/target.js";
import type { Lease, Scope } from "./lease/lease.js";
import { load } from "./lease/load.js";
import { dorisImporter } from "./transfer/portable.js";
import { canProbeAll, dorisReader, probeAll } from "./reader.js";
import { carryOver, checkRebuild, readRebuilds, rebuildNote } from "./schema/rebuild.js";
import { diagnose, estimateWritten, isFenced, replaceStatement } from "./write/replace.js";
import { DorisScratch } from "./write/scratch.js";
import { labelPrefix, type StateTable } from "./state.js";
import type { StreamLoader } from "./transfer/stream-load.js";
import { planSwap } from "./schema/swap.js";
import { transferTo } from "./transfer/staging.js";
import type { Turns } from "./lease/turns.js";

/** A turn's two state loads take about a second, and every load leaves a version to compact. */
const CHUNK_GOAL_MS = 15 * SECOND;

/** What the jobs of one engine share. */
export interface Cluster {
  readonly client: Client;
  readonly state: StateTable;
  readonly turns: Turns;
  readonly placement: Placement;
  readonly streamLoader?: StreamLoader | undefined;
}

export async function dorisWriter(cluster: Cluster, job: Job, options?: BindOptions): Promise<Tables> {
  const { client, state, turns, placement } = cluster;
  const catalog = new DorisCatalog(client);
  const bound = await bindTables(job, dorisDialect, catalog, { ...options, importFields: fieldImporter(dorisImporter) });
  const { levels, zone } = bound;
  const settings: Settings = { zone: zone.name, timeout: job.timeout };
  const query: Query = (sql) => client.rows(sql, settings);
  const own = dorisReader(bound, query);
  const reader = splitReader(bound, { ...own, probe: probingBuckets(bound, own) });
  const keyless = isKeyless(levels[0])
    ? new KeylessTarget(bound, { client, catalog, placement, settings, reader })
    : undefined;
  const scratch = new DorisScratch(cluster, settings, transferTo(bound, cluster.streamLoader) ?? stagingOf(bound));
  const rebuilds = await readRebuilds(client, catalog, levels);

  const scope: Scope = {
    job: job.name,
    levels,
    async lastEpoch() {
      let last = 0;
      for (const { table } of levels.filter((level) => level.existing && isFenced(level))) {
        const [row] = await query(`SELECT max(${id(FENCE)}) AS latest FROM ${tableId(table)}`);
        last = Math.max(last, Number(row?.latest ?? 0));
      }
      return last;
    },
  };

  async function replace(lease: Lease, slice: StagedSlice): Promise<number> {
    const permit = await lease.permit(levels.indexOf(layoutOf(bound, slice.level)));
    try {
      const sql = replaceStatement(bound, slice, permit);
      const written = await load(client, permit, sql, settings, () => lease.doubt(permit));
      return written ?? (await estimateWritten(bound, slice, permit, query));
    } catch (error) {
      // The table that has gone may be the state table.
      if (says(error, NO_TABLE)) await lease.confirm();
      throw (says(error, UNFIT_ROWS) && (await diagnose(bound, slice, query))) || error;
    }
  }

  async function alter(lease: Lease, statements: readonly string[]): Promise<void> {
    for (const sql of statements) {
      await lease.confirm();
      await client.send(sql, settings).catch((error: unknown) => {
        // Doris has no ADD COLUMN IF NOT EXISTS.
        if (!(sql.startsWith("ALTER TABLE") && says(error, COLUMN_EXISTS))) throw error;
      });
    }
  }

  async function swap(lease: Lease, keptSuffix: string): Promise<TableName[]> {
    await lease.hold();
    const rebuilt = levels.filter(isRebuilding);
    // A swap that was cut short has moved its tables, and they have since been created anew.
    for (const level of rebuilt.filter(({ name }) => lease.progress?.levels[name]?.anchor !== undefined)) {
      if ((await reader.probe(level, "last", ALL_TIME)) !== undefined) continue;
      throw new TidemarkError("FAILED", `the rebuilt table "${level.table.name}" has lost its rows`, {
        hint: "The next run fills it again, and then swaps it in.",
      });
    }
    // The targets may have gained an index or a policy while their new tables were filled.
    for (const rebuild of await readRebuilds(client, catalog, levels)) checkRebuild(rebuild);
    const { statements, kept } = await planSwap(rebuilt, keptSuffix, catalog);
    await alter(lease, statements);
    return kept;
  }

  async function probeTogether(probes: readonly Probe[]): Promise<(number | undefined)[]> {
    const found = await probeAll(bound, query, probes);
    return probes.map(([table], index) => probedBucket(bound, table, found[index]));
  }

  const batched = withBounds(reader, canProbeAll(bound) ? probeTogether : undefined);

  function turnOf(lease: Lease): Turn {
    const stage = scratch.stager(() => lease.hold());
    const staged = stagedReader(batched, stage);
    let expectsChanges = false;
    // A load costs a label and a version even if it writes nothing, so look first unless changes are likely.
    const write = async (slice: StagedSlice): Promise<number> => {
      if (keyless) return keyless.replace(lease, slice);
      const isLikely = expectsChanges || slice.isVacant || slice.isHistory;
      if (!isLikely && (await reader.compare(slice)).buckets.length === 0) return 0;
      const rows = await replace(lease, slice);
      expectsChanges = rows > 0;
      return rows;
    };
    return {
      ...staged,
      clock: lease.clock,
      progress: lease.progress,
      async compare(slice) {
        // A sweep's comparison is long, and would be wasted if another runner claimed the job meanwhile.
        await lease.hold();
        const comparison = await staged.compare(slice);
        expectsChanges = comparison.buckets.length > 0;
        return comparison;
      },
      begin: async (progress) => lease.begin(progress),
      exclusion: {
reserve(progress) {
        lease.begin(progress);
        return lease.hold();
      },
},
      recordIdentities: (taken, progress) =>
        recordIds(client, [...taken.map(({ table }) => table), ...levels.map(({ target }) => target)], progress),
      save: (progress) => lease.save(progress),
      replace: async (slice) => ({ rows: await stage(slice, write) }),
      alter: (statements) => alter(lease, statements),
      swap: (keptSuffix) => swap(lease, keptSuffix),
    };
  }

  const unfenced = levels.filter((level) => !keyless && !isFenced(level));
  return {
    ...{ job, zone, levels, since: bound.since },
    read: stagedReader(batched, scratch.stager()),
    sourceTable: bound.source.table.name,
    adoption: dorisAdoption(client, bound, settings, scratch.stager()),
    keyColumns: levels[0].keys.filter(({ field }) => field !== SINGLETON).map(({ name }) => name),
    chunkGoalMs: CHUNK_GOAL_MS,
    schema: {
      missing: levels.filter(({ existing }) => !existing),
      notes: [
        ...bound.notes,
        ...rebuilds.map(rebuildNote),
        ...unfenced.map(({ name }) => `${name} has no sequence column, so it is written unfenced.`),
      ],
      changes() {
        for (const rebuild of rebuilds) checkRebuild(rebuild);
        const tables = levels.flatMap((level) => changesTo(bound, level, placement));
        return [
          ...[...catalog.absentDatabases].map(createDatabase),
          ...tables.map((sql) => rebuilds.reduce(carryOver, sql)),
        ];
      },
      views: (blankBefore) => viewStatements(bound, blankBefore),
    },
    examine: async () => (await import("./doctor/job.js")).examineJob(cluster, bound),
    explain: (slice) =>
      scratch.explain(slice, (staged) =>
        (keyless ? appendStatement : replaceStatement)(bound, staged, {
          database: "",
          table: "",
          label: `${labelPrefix(job.name)}_turn`,
          epoch: 0,
          guard: state.heldBy(job.name, "turn"),
        }),
      ),
    turn: (work, waitMs) =>
      turns.take(scope, waitMs, async (lease) => {
        const turn = turnOf(lease);
        return work(keyless ? await keyless.withRecovery(lease, turn) : turn);
      }),
  };
}
