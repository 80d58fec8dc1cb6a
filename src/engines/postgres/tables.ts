import type { Job } from "../../define/job.js";
import { TidemarkError } from "../../errors.js";
import { SECOND } from "../../time/duration.js";
import type { Reader, Replaced, Slice, Turn, Tables, BindOptions } from "../engine.js";
import { withBounds } from "../probe.js";
import { bindTables } from "../sql/bind.js";
import type { Dialect } from "../sql/dialect.js";
import { type BoundTables, isRebuilding } from "../sql/layout.js";
import { probeAll, type Query, sqlReader } from "../sql/reader.js";
import { stagedReader } from "../sql/scratch.js";
import { stagingOf } from "../sql/stages.js";
import { fieldImporter } from "../transfer/fields.js";
import { postgresAdoption } from "./ownership/adoption.js";
import { PostgresCatalog, type PostgresTable, readServer, type Server } from "./catalog.js";
import { Citus } from "./citus.js";
import { postgresDialect } from "./dialect.js";
import { ask, type Connection, type Driver, queryOn } from "./session/driver.js";
import { foreignReader } from "./foreign/reader.js";
import { checkIdentities, recordIdentities } from "./ownership/identity.js";
import { keptAlive } from "./session/keep-alive.js";
import { runInLanes } from "./write/lanes.js";
import { checkComparisonLimits } from "./schema/limits.js";
import { loadVacant, transferTo } from "./transfer/load.js";
import type { Hold, JobLocks } from "./write/lock.js";
import { hashKeys, isEntryTooLong } from "./schema/long-keys.js";
import { rounds } from "./write/merge.js";
import { lockTables } from "./ownership/owners.js";
import { postgresImporter } from "./transfer/portable.js";
import { findRawSets, withHashedSets } from "./schema/raw-sets.js";
import { replaced, replaceStatement } from "./write/replace.js";
import { readSchema, type Schema } from "./schema/read.js";
import { PostgresScratch } from "./write/scratch.js";
import { jobSettings } from "./session/settings.js";
import { readProgress } from "./state.js";
import { checkFit, copyingReader, suitsLanes } from "./write/sync.js";
import { xidTracking } from "./xid/tracking.js";

export const OLDEST_VERSION = 150_000;

function hasExtension({ installed, creatable }: Server, name: string): boolean {
  return [...installed, ...creatable].includes(name);
}

/** Refuses a server that is too old, and finds which sketches it can store. */
export async function openServer(driver: Driver): Promise<{ server: Server; dialect: Dialect }> {
  const server = await readServer(driver);
  if (server.version < OLDEST_VERSION) {
    throw new TidemarkError("FAILED", "this PostgreSQL is older than 15", { hint: "Upgrade it." });
  }
  const dialect = postgresDialect({ hll: hasExtension(server, "hll"), tdigest: hasExtension(server, "tdigest") });
  return { server, dialect };
}

/** A target made before hll was installed holds exact counts, and goes on doing so. */
function predatesHll({ fields, levels: [{ values }] }: BoundTables): boolean {
  const sketches = fields.filter(({ type }) => type === "hll");
  return (
    sketches.some((field) => !values.some((slot) => slot.field === field)) &&
    !values.some(({ field, exists }) => exists && sketches.includes(field))
  );
}

/** A job across databases refuses each such value instead. */
function roundingNotes(bound: BoundTables): string[] {
  return (bound.remote ? [] : bound.levels).flatMap(({ name, values }) =>
    values
      .filter((slot) => rounds(bound, slot))
      .map((slot) => `${name} holds ${slot.name} as ${slot.type}, which may round it. ${slot.field.type} would not.`),
  );
}

export async function postgresTables(plain: Driver, locks: JobLocks, job: Job, options?: BindOptions): Promise<Tables> {
  const { server, dialect } = await openServer(plain);
  const query: Query = (sql) => ask(plain, sql);
  const stored = new PostgresCatalog(plain, server);
  const rawSets = await findRawSets(query, stored, await readProgress(plain, job.name));
  const catalog = withHashedSets(stored, rawSets);
  const importer = options?.remote && (await postgresImporter(plain, options.remote.typeSystem === "postgres"));
  const binding = { ...options, importFields: importer && fieldImporter(importer) };
  const sketched = await bindTables(job, dialect, catalog, binding);
  const tables = predatesHll(sketched)
    ? await bindTables(job, postgresDialect({ hll: false, tdigest: hasExtension(server, "tdigest") }), catalog, binding)
    : sketched;
  checkComparisonLimits(tables);
  const xid = await xidTracking(plain, server, tables, options?.adding !== undefined);
  const citus = await Citus.find(plain, server, xid.bound);
  const bound = citus?.bound ?? xid.bound;
  const driver = citus?.driver(plain) ?? plain;
  const configure = jobSettings(bound);
  const scratch = new PostgresScratch(driver, bound, transferTo(bound) ?? stagingOf(bound), citus);
  const unstaged = reader(bound, (sql) => ask(driver, `${configure} ${sql}`, job.timeout));
  const outside = scratch.outsideTurn(unstaged, (query) => reader(bound, query));
  const schema = await readSchema(query, catalog, server, bound, rawSets);
  const beforeCommit = checkTables(bound);
  const takeTurn: Tables["turn"] = (work, waitMs) =>
    locks.hold(job.name, waitMs, { settings: configure, read: xid.cursor, beforeCommit }, async (hold) => {
      await citus?.share(hold.connection);
      if (bound.remote) {
        return keptAlive(hold.connection, (connection) =>
          work(createTurn(driver, bound, schema, scratch, { ...hold, connection })),
        );
      }
      const turn = createTurn(driver, bound, schema, scratch, hold);
      return work(xid.join?.(turn, hold) ?? turn);
    });
  return {
    ...bound,
    read: {
      ...outside,
      async compare(slice) {
        schema.checkComparable();
        return outside.compare(slice);
      },
    },
    schema: {
      missing: bound.levels.filter(({ existing }) => !existing),
      notes: [...bound.notes, ...roundingNotes(bound), ...schema.notes],
      changes: () => [...schema.changes(), ...xid.changes],
      views: schema.views,
    },
    cursor: xid.tracking,
    sourceTable: bound.source.table.name,
    adoption: postgresAdoption(driver, xid.tracking ? tables : bound, scratch),
    keyColumns: bound.levels[0].keys.map(({ name }) => name),
    chunkGoalMs: citus?.chunkGoalMs ?? 2 * SECOND,
    examine: async () => (await import("./doctor/checks.js")).examineJob(driver, bound),
    explain: (slice) => scratch.explain(slice, (staged) => replaceStatement(bound, staged)),
    turn: (work, waitMs) =>
      takeTurn(work, waitMs).catch(async (error: unknown) => {
        if (!isEntryTooLong(error)) throw error;
        throw await locks.hold(job.name, waitMs, { settings: configure }, ({ connection }) =>
          hashKeys(queryOn(connection, job.timeout), bound, error),
        );
      }),
  };
}

function checkTables({ levels }: BoundTables): string {
  return checkIdentities([
    ...levels.map(({ target }) => target),
    ...levels.filter(isRebuilding).map(({ table }) => table),
  ]);
}

function reader(bound: BoundTables<PostgresTable>, query: Query): Reader {
  const plain = { ...sqlReader(bound, query), partitions: async () => [] };
  return withBounds(
    copyingReader(bound, query, bound.remote ? plain : foreignReader(bound, query, plain)),
    probesPlainly(bound) ? (probes) => probeAll(bound, query, probes) : undefined,
  );
}

/** Whether `reader` leaves probes as they are. */
function probesPlainly({ remote, source, job }: BoundTables<PostgresTable>): boolean {
  return !remote && source.table.wrappers.length === 0 && job.shape.type !== "sync";
}

function createTurn(
  driver: Driver,
  bound: BoundTables<PostgresTable>,
  schema: Schema,
  scratch: PostgresScratch,
  hold: Hold,
): Turn {
  const { job } = bound;
  const query = queryOn(hold.connection, job.timeout);
  const write = async (connection: Connection, slice: Slice): Promise<Replaced> => {
    const rows = await loadVacant(bound, slice, connection);
    if (rows !== undefined) return { rows };
    const send = queryOn(connection, job.timeout);
    return scratch.on(connection)(slice, async (staged) => {
      await checkFit(bound, staged, send);
      return replaced(bound, staged, (await send(replaceStatement(bound, staged)))[0]);
    });
  };
  const readerOn = (connection: Connection): Reader =>
    stagedReader(reader(bound, queryOn(connection, job.timeout)), scratch.on(connection));
  const inLanes = <T>(slice: Slice, take: (connection: Connection, piece: Slice) => Promise<T>): Promise<T[]> =>
    slice.isHistory && suitsLanes(bound)
      ? runInLanes(driver, hold.connection, {
          job: job.name,
          settings: jobSettings(bound),
          beforeCommit: checkTables(bound),
          calendar: slice.level.calendar,
          spans: slice.spans,
          take: (connection, spans) => take(connection, { ...slice, spans }),
        })
      : Promise.all([take(hold.connection, slice)]);
  return {
    ...readerOn(hold.connection),
    async compare(slice) {
      const parts = await inLanes(slice, (connection, piece) => readerOn(connection).compare(piece));
      return {
        compared: parts.reduce((sum, { compared }) => sum + compared, 0),
        buckets: parts.flatMap(({ buckets }) => buckets).sort((a, b) => a.bucket - b.bucket),
      };
    },
    clock: hold.clock,
    progress: hold.progress,
    // The writes and the last save commit together, so nothing needs saving before them.
    begin: async () => {},
    save: async (progress) => hold.save(progress),
    recordIdentities: (tables) => recordIdentities(query, tables),
    exclusion: { lockTables: (written, read) => lockTables(query, written, read) },
    async replace(slice) {
      const parts = await inLanes(slice, write);
      // Lanes come after the newest part of a history has been written, so they seldom move an anchor.
      return parts.length === 1 ? (parts[0] as Replaced) : { rows: parts.reduce((sum, { rows }) => sum + rows, 0) };
    },
    ...schema.on(hold.connection),
  };
}
