import { TidemarkError } from "../../errors.js";
import type { Source } from "../engine.js";
import type { Value } from "../portable.js";
import { BATCH_CHARACTERS, type Reading, type RowSink, sizeOf } from "../source.js";
import type { BoundTables } from "../sql/layout.js";
import type { Query } from "../sql/reader.js";
import { type Bound, postgresCatalog, readServer } from "./catalog.js";
import { gatherForSubqueries, withWorkerSettings } from "./citus.js";
import { id, postgresDialect, verbatim } from "./dialect.js";
import { enforce } from "./enforce.js";
import { foreignReader } from "./reader.js";
import { ask, type Driver, keptAlive, QUICK_MS, settings, transaction, type Work } from "./session/driver.js";
import { portableTypes } from "./transfer/portable.js";

const FIRST_FETCH = 16;

/** Text must mean the same to the target, whatever this server's defaults are. */
function configure({ zone, timeout }: Reading): string {
  return `${settings(zone, timeout)} SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres;`;
}

function beginReading(reading: Reading): string {
  const idleMs = Math.max(reading.timeout, QUICK_MS);
  return `BEGIN READ ONLY; ${configure(reading)} SET LOCAL idle_in_transaction_session_timeout = ${idleMs}`;
}

/** Limits the wait for a database with few connections. Their holder may be waiting for this turn: a deadlock. */
function withWaitLimit(driver: Driver): Driver {
  if (driver.lanes > 1) return driver;
  const message = `${driver.isEmbedded ? "the embedded database" : "the application's pool"} stayed busy`;
  const connect = <T>(work: Work<T>): Promise<T> =>
    new Promise((resolve, reject) => {
      let late: Error | undefined;
      const giveUp = (): void => reject((late = new TidemarkError("TRANSIENT", message)));
      const timer = setTimeout(giveUp, QUICK_MS * (1 + Math.random()));
      const lent = driver.connect((connection) => {
        clearTimeout(timer);
        return late ? Promise.reject(late) : work(connection);
      });
      lent.finally(() => clearTimeout(timer)).then(resolve, reject);
    });
  return { lanes: 1, isEmbedded: driver.isEmbedded, state: driver.state, connect, close: () => driver.close() };
}

export async function postgresSource(own: Driver): Promise<Source> {
  const driver = withWaitLimit(own);
  const server = await readServer(driver);
  const portable = await portableTypes(driver);
  const has = (extension: string): boolean => server.installed.includes(extension);
  const dialect = postgresDialect({ hll: has("hll"), tdigest: has("tdigest") });
  const driverFor = ({ zone, timeout }: Reading): Driver =>
    has("citus") ? withWorkerSettings(driver, settings(zone, timeout)) : driver;
  // `bound` has the dialect of the target, which may be another engine.
  const asPostgres = (bound: BoundTables): Bound => ({ ...bound, dialect, state: driver.state }) as Bound;
  const queryFor =
    (reading: Reading): Query =>
    (sql) =>
      ask(driverFor(reading), `${configure(reading)} ${sql}`, reading.timeout);
  const inTransaction = (reading: Reading, work: Work<void>): Promise<void> =>
    transaction(driverFor(reading), beginReading(reading), `${enforce(reading.watch?.select)}COMMIT`, work);
  const copy: Source["copy"] = (select, reading, sink) =>
    inTransaction(reading, ({ copyOut }) =>
      (copyOut as NonNullable<typeof copyOut>)(`COPY (${select}) TO STDOUT`, sink, reading.timeout),
    );
  return {
    dialect,
    catalog: postgresCatalog(driver, server),
    typeSystem: "postgres",
    adapt: has("citus") ? gatherForSubqueries : undefined,
    portable,
    spell(expression, type) {
      const { kind } = portable(type);
      if (kind === "instant") return `${expression} AT TIME ZONE 'UTC'`;
      return kind === "boolean" ? `${expression}::int` : kind === "text" ? `${expression}::text` : expression;
    },
    async folding(select, { name, type }, reading) {
      const collation = `pg_collation_for((SELECT ${id(name)} FROM (${select}) described LIMIT 0))`;
      const loose = `SELECT 1 FROM pg_collation WHERE NOT collisdeterministic AND oid = ${collation}::regcollation`;
      const folds = type.endsWith("citext") || (await queryFor(reading)(loose)).length > 0;
      return folds ? verbatim(id(name)) : undefined;
    },
    reader: (bound, reading) => foreignReader(asPostgres(bound), queryFor(reading)),
    examine: async (bound) => (await import("./doctor/checks.js")).examineSource(driver, asPostgres(bound)),
    rows: (select, reading, sink) =>
      inTransaction(reading, (connection) => keptAlive(connection, fetchAll(select, reading, sink))),
    copy: (await driver.connect(async ({ copyOut }) => copyOut !== undefined)) ? copy : undefined,
  };
}

/** Sizes each fetch by the rows of the last, so that wide rows come a few at a time. */
function fetchAll(select: string, { timeout }: Reading, sink: RowSink): Work<void> {
  return async ({ query }) => {
    await query(`SET LOCAL cursor_tuple_fraction = 1; DECLARE tidemark_rows NO SCROLL CURSOR FOR ${select}`, timeout);
    for (let count = FIRST_FETCH; ; ) {
      const rows = (await query(`FETCH ${count} FROM tidemark_rows`, timeout)).rows as Value[][];
      if (rows.length > 0) await sink(rows);
      if (rows.length < count) return;
      const size = rows.reduce((sum, row) => sum + sizeOf(row), 0);
      count = Math.min(Math.ceil((count * BATCH_CHARACTERS) / size), 8 * count);
    }
  };
}
