import type { Job } from "../../define/job.js";
import { TidemarkError } from "../../errors.js";
import { SECOND } from "../../time/duration.js";
import type { BindOptions, Tables } from "../engine.js";
import { bindTables } from "../sql/bind.js";
import type { Query } from "../sql/reader.js";
import { fieldImporter } from "../transfer/fields.js";
import type { Sketches } from "./aggregates.js";
import { type Bound, MIN_VERSION, postgresCatalog, readServer, type Server } from "./catalog.js";
import { bindCitus, configureWorkers, withWorkerSettings } from "./citus.js";
import { checkComparisonLimits } from "./ddl.js";
import { postgresDialect } from "./dialect.js";
import { hashKeys, isEntryTooLong } from "./schema/long-keys.js";
import { readSchema } from "./schema/plan.js";
import { findRawSets, withHashedSets } from "./schema/raw-sets.js";
import { ask, type Driver, jobSettings, keptAlive, queryOn, settings } from "./session/driver.js";
import { readProgress } from "./state.js";
import { postgresImporter } from "./transfer/portable.js";
import { withLock } from "./write/lock.js";
import { roundsSum } from "./write/merge.js";
import { replaceStatement } from "./write/replace.js";
import { postgresAdoption, postgresScratch } from "./write/scratch.js";
import { checkTables, createTurn } from "./write/turn.js";
import { xidTracking } from "./xid/tracking.js";

/** Refuses a server that is too old, and finds which sketches it can store. */
export async function openServer(driver: Driver): Promise<{ server: Server; sketches: Sketches }> {
  const server = await readServer(driver);
  if (server.version < MIN_VERSION) {
    throw new TidemarkError("FAILED", "this PostgreSQL is older than 15", { hint: "Upgrade it." });
  }
  const available = [...server.installed, ...server.creatable];
  return { server, sketches: { hll: available.includes("hll"), tdigest: available.includes("tdigest") } };
}

/** Warns of columns that may round a sum. A job across databases refuses each rounded value instead. */
function roundingNotes(bound: Bound): string[] {
  return (bound.remote ? [] : bound.levels).flatMap(({ name, values }) =>
    values
      .filter((slot) => roundsSum(bound, slot))
      .map((slot) => `${name} holds ${slot.name} as ${slot.type}, which may round it. ${slot.field.type} would not.`),
  );
}

export async function postgresTables(plain: Driver, job: Job, options?: BindOptions): Promise<Tables> {
  const { server, sketches } = await openServer(plain);
  const query: Query = (sql) => ask(plain, sql);
  const stored = postgresCatalog(plain, server);
  const rawSets = await findRawSets(query, stored, await readProgress(plain, job.name));
  const catalog = withHashedSets(stored, rawSets);
  const importer = options?.remote && (await postgresImporter(plain, options.remote.typeSystem === "postgres"));
  const binding = { ...options, importFields: importer && fieldImporter(importer) };
  const tables = await bindTables(job, postgresDialect(sketches), catalog, binding);
  checkComparisonLimits(tables);
  const xid = await xidTracking(plain, server, tables, options?.adding !== undefined);
  const citus = server.installed.includes("citus") ? await bindCitus(plain, xid.bound) : undefined;
  const bound = citus?.bound ?? xid.bound;
  const onWorkers = settings(bound.zone, job.timeout);
  const driver = citus ? withWorkerSettings(plain, onWorkers) : plain;
  const locking = { job: job.name, settings: jobSettings(bound) };
  const scratch = postgresScratch(driver, bound, citus);
  const schema = await readSchema(query, catalog, server, bound, rawSets);
  const beforeCommit = checkTables(bound);
  const takeTurn: Tables["turn"] = (work, waitMs) =>
    withLock(plain, { ...locking, waitMs, read: xid.read, beforeCommit }, async (lock) => {
      if (citus) await configureWorkers(lock.connection, onWorkers);
      if (bound.remote) {
        return keptAlive(lock.connection, (connection) =>
          work(createTurn(driver, bound, schema, scratch, { ...lock, connection })),
        );
      }
      const turn = createTurn(driver, bound, schema, scratch, lock);
      return work(xid.wrapTurn?.(turn, lock) ?? turn);
    });
  return {
    ...bound,
    read: {
      ...scratch.read,
      async compare(slice) {
        schema.checkComparable();
        return scratch.read.compare(slice);
      },
    },
    schema: {
      missing: bound.levels.filter(({ existing }) => !existing),
      notes: [...bound.notes, ...roundingNotes(bound), ...schema.notes],
      changes: () => [...schema.changes(), ...xid.changes],
      views: schema.views,
    },
    cursor: xid.cursor,
    sourceTable: bound.source.table.name,
    adoption: postgresAdoption(driver, xid.cursor ? tables : bound, scratch),
    keyColumns: bound.levels[0].keys.map(({ name }) => name),
    chunkGoalMs: citus?.chunkGoalMs ?? 2 * SECOND,
    examine: async () => (await import("./doctor/checks.js")).examineJob(driver, bound),
    explain: (slice) => scratch.explain(slice, (staged) => replaceStatement(bound, staged)),
    turn: (work, waitMs) =>
      takeTurn(work, waitMs).catch(async (error: unknown) => {
        if (!isEntryTooLong(error)) throw error;
        throw await withLock(plain, { ...locking, waitMs }, ({ connection }) =>
          hashKeys(queryOn(connection, job.timeout), bound, error),
        );
      }),
  };
}
