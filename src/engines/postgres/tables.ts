import type { Job } from "../../define/job.js";
import { TidemarkError } from "../../errors.js";
import { SECOND } from "../../time/duration.js";
import type { BindOptions, Tables } from "../engine.js";
import { bindTables } from "../sql/bind.js";
import { SINGLETON } from "../sql/fields.js";
import { findMislabelled } from "../sql/mislabelled.js";
import type { Query } from "../sql/reader.js";
import { timeChecks } from "../sql/time-checks.js";
import { blameAlteredTable } from "../sql/watch.js";
import { fieldImporter } from "../transfer/fields.js";
import { sourceQuery } from "../transfer/stream.js";
import type { Sketches } from "./aggregates.js";
import { postgresAnswers } from "./answers.js";
import { MIN_VERSION, postgresCatalog, readServer, type Server, timeAccess } from "./catalog.js";
import { bindCitus, configureWorkers, withWorkerSettings } from "./citus.js";
import { checkComparisonLimits } from "./ddl.js";
import { postgresDialect } from "./dialect.js";
import { hasState } from "./errors.js";
import { hashKeys, isEntryTooLong } from "./schema/long-keys.js";
import { readSchema } from "./schema/plan.js";
import { findRawSets, withHashedSets } from "./schema/raw-sets.js";
import { relabel } from "./schema/relabel.js";
import { ask, type Driver, jobSettings, keptAlive, queryOn, readClock, settings } from "./session/driver.js";
import { readProgress } from "./state.js";
import { postgresImporter } from "./transfer/portable.js";
import { withLock } from "./write/lock.js";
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

export async function postgresTables(plain: Driver, job: Job, options?: BindOptions): Promise<Tables> {
  const { server, sketches } = await openServer(plain);
  const query: Query = (sql) => ask(plain, sql);
  const stored = postgresCatalog(plain, server);
  const rawSets = await findRawSets(query, stored, await readProgress(plain, job.name));
  const catalog = withHashedSets(stored, rawSets);
  const importer = options?.remote && (await postgresImporter(plain, options.remote.typeSystem === "postgres"));
  const binding = { ...options, importFields: importer && fieldImporter(importer) };
  const laidOut = await bindTables(job, postgresDialect(sketches), catalog, binding).catch(async (error: unknown) => {
    const source = hasState(error, "42501") && !options?.remote && (await stored.table(job.source.table));
    throw source ? await (await import("./doctor/grants.js")).withSourceGrant(query, source.name, error) : error;
  });
  const tables = { ...laidOut, state: plain.state };
  checkComparisonLimits(tables);
  const xid = await xidTracking(plain, server, tables, options?.adding !== undefined);
  const citus = server.installed.includes("citus") ? await bindCitus(plain, xid.bound) : undefined;
  const bound = citus?.bound ?? xid.bound;
  const onWorkers = settings(bound.zone, job.timeout);
  const driver = citus ? withWorkerSettings(plain, onWorkers) : plain;
  const locking = { job: job.name, settings: jobSettings(bound) };
  const scratch = postgresScratch(driver, bound, citus);
  const schema = await readSchema(query, catalog, server, bound, rawSets);
  const mislabelled = options?.mendsLabels ? await findMislabelled(bound, query) : [];
  const check = checkTables(bound);
  const takeTurn: Tables["turn"] = (work, waitMs) =>
    withLock(plain, { ...locking, waitMs, read: xid.read, check }, async (lock) => {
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
      notes: [...bound.notes, ...schema.notes],
      changes: () => [...schema.changes(), ...mislabelled.flatMap(relabel), ...xid.changes],
      upgrades: schema.upgrades ?? [],
      views: schema.views,
    },
    answers: () => postgresAnswers(driver, tables, scratch.read),
    cursor: xid.cursor,
    timeChecks: timeChecks(
      tables,
      sourceQuery(tables, (sql) => ask(driver, sql, job.timeout)),
      () => readClock(plain),
    ),
    replay: bound.source.watch.replay,
    sourceTable: bound.source.table.name,
    adoption: postgresAdoption(driver, xid.cursor ? tables : bound, scratch),
    keyColumns: bound.levels[0].keys.filter(({ field }) => field !== SINGLETON).map(({ name }) => name),
    chunkGoalMs: citus?.chunkGoalMs ?? 2 * SECOND,
    scansSource: timeAccess(bound) === "scan",
    examine: async () => (await import("./doctor/checks.js")).examineJob(driver, bound),
    erasure: async (keys) => (await import("./erasure.js")).postgresErasure(driver, stored, tables, keys),
    explain: (slice) => scratch.explain(slice, (staged) => replaceStatement(bound, staged)),
    turn: (work, waitMs) =>
      takeTurn(work, waitMs).catch(async (error: unknown) => {
        if (!isEntryTooLong(error)) return blameAlteredTable(bound.source.watch, error);
        throw await withLock(plain, { ...locking, waitMs }, ({ connection }) =>
          hashKeys(queryOn(connection, job.timeout), bound, error),
        );
      }),
  };
}
