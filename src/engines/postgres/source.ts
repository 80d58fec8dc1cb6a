import { setTimeout as sleep } from "node:timers/promises";
import { TidemarkError } from "../../errors.js";
import type { Source } from "../engine.js";
import type { BoundTables } from "../sql/layout.js";
import { type Query, sqlReader } from "../sql/reader.js";
import type { Value } from "../portable.js";
import { BATCH_CHARACTERS, type Reading, type Sink, sizeOf } from "../source.js";
import { PostgresCatalog, type PostgresTable, readServer } from "./catalog.js";
import { gatherForTopK, sharing } from "./citus.js";
import { id, postgresDialect, verbatim } from "./dialect.js";
import { ask, type Connection, type Driver, QUICK_MS } from "./session/driver.js";
import { foreignReader } from "./foreign/reader.js";
import { keptAlive } from "./session/keep-alive.js";
import { portableTypes } from "./transfer/portable.js";
import { settings } from "./session/settings.js";

const FIRST_FETCH = 16;

/** Text must mean the same to the target, whatever this server's defaults are. */
function configure({ zone, timeout }: Reading): string {
  return `${settings(zone, timeout)} SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres;`;
}

/** Gives up on a database that has one connection, if its borrower keeps it. That one may be waiting for this turn. */
function impatient(driver: Driver): Driver {
  if (driver.lanes > 1) return driver;
  const connect = async <T>(work: (connection: Connection) => Promise<T>): Promise<T> => {
    const waiting = new AbortController();
    let isLate = false;
    const overdue = sleep(QUICK_MS * (1 + Math.random()), undefined, { signal: waiting.signal }).then(
      () => {
        isLate = true;
        throw new TidemarkError("TRANSIENT", "the embedded database stayed busy");
      },
      () => new Promise<never>(() => {}),
    );
    const lent = driver.connect((connection) => {
      waiting.abort();
      return isLate ? overdue : work(connection);
    });
    return Promise.race([lent, overdue]).finally(() => waiting.abort());
  };
  return { lanes: 1, connect, close: () => driver.close() };
}

export async function postgresSource(own: Driver): Promise<Source> {
  const driver = impatient(own);
  const server = await readServer(driver);
  const portable = await portableTypes(driver);
  const has = (extension: string): boolean => server.installed.includes(extension);
  const dialect = postgresDialect({ hll: has("hll"), tdigest: has("tdigest") });
  const driverFor = ({ zone, timeout }: Reading): Driver =>
    has("citus") ? sharing(driver, settings(zone, timeout)) : driver;
  const queryFor =
    (reading: Reading): Query =>
    (sql) =>
      ask(driverFor(reading), `${configure(reading)} ${sql}`, reading.timeout);
  const inTransaction = (reading: Reading, work: (connection: Connection) => Promise<void>): Promise<void> =>
    driverFor(reading).connect(async (connection) => {
      const idle = `SET LOCAL idle_in_transaction_session_timeout = ${Math.max(reading.timeout, QUICK_MS)}`;
      await connection.query(`BEGIN READ ONLY; ${configure(reading)} ${idle}`, QUICK_MS);
      await work(connection);
      await connection.query("COMMIT", QUICK_MS);
    });
  const copy: Source["copy"] = (select, reading, sink) =>
    inTransaction(reading, ({ copyOut }) =>
      (copyOut as NonNullable<typeof copyOut>)(`COPY (${select}) TO STDOUT`, sink, reading.timeout),
    );
  return {
    dialect,
    catalog: new PostgresCatalog(driver, server),
    typeSystem: "postgres",
    adapt: has("citus") ? gatherForTopK : undefined,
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
    reader: (bound, reading) => ({
      ...foreignReader(
        { ...bound, dialect } as BoundTables<PostgresTable>,
        queryFor(reading),
        sqlReader(bound, queryFor(reading)),
      ),
      partitions: async () => [],
    }),
    examine: async (bound) =>
      (await import("./doctor/checks.js")).examineSource(driver, { ...bound, dialect } as BoundTables<PostgresTable>),
    rows: (select, reading, sink) =>
      inTransaction(reading, (connection) => keptAlive(connection, (alive) => fetchAll(alive, select, reading, sink))),
    copy: (await driver.connect(async ({ copyOut }) => copyOut !== undefined)) ? copy : undefined,
  };
}

/** Sizes each fetch by the rows of the last, so that wide rows come a few at a time. */
async function fetchAll(
  connection: Connection,
  select: string,
  reading: Reading,
  sink: Sink<Value[][]>,
): Promise<void> {
  await connection.query(
    `SET LOCAL cursor_tuple_fraction = 1; DECLARE tidemark_rows NO SCROLL CURSOR FOR ${select}`,
    reading.timeout,
  );
  for (let count = FIRST_FETCH; ; ) {
    const rows = (await connection.query(`FETCH ${count} FROM tidemark_rows`, reading.timeout)).rows as Value[][];
    if (rows.length > 0) await sink(rows);
    if (rows.length < count) return;
    const size = rows.reduce((sum, row) => sum + sizeOf(row), 0);
    count = Math.min(Math.ceil((count * BATCH_CHARACTERS) / size), 8 * count);
  }
}
