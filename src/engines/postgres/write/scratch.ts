import type { Reader, Slice } from "../../engine.js";
import type { BoundTables } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import {
  explainScratch,
  isStaged,
  type ScratchSet,
  type StagedSlice,
  type Stager,
  type Staging,
  type Step,
  stagedReader,
  withScratch,
} from "../../sql/scratch.js";
import { type Citus, explainUnplaced } from "../citus.js";
import { id } from "../dialect.js";
import { type Connection, type Driver, QUICK_MS, rowsOf } from "../session/driver.js";
import { IDLE_MS } from "./lock.js";
import { settings } from "../session/settings.js";

function temporaryTable({ name }: Step): string {
  return `pg_temp.${id(`tidemark_${name}`)}`;
}

const TEMPORARY: ScratchSet = {
  table: temporaryTable,
  create(step, select) {
    const table = temporaryTable(step);
    const columns = step.columns.map(({ name, type }) => `${id(name)} ${type}`);
    if (select === undefined) return [`CREATE TEMPORARY TABLE ${table} (${columns.join(", ")}) ON COMMIT DROP`];
    // Autovacuum never sees a temporary table, and later steps' joins need its statistics.
    return [`CREATE TEMPORARY TABLE ${table} ON COMMIT DROP AS\n${select}`, `ANALYZE ${table}`];
  },
  drop: (steps) => [`DROP TABLE ${steps.map(temporaryTable).join(", ")}`],
};

/**
 * A job's scratch tables. Each is created and dropped inside one transaction, so no other lane, runner or client of a
 * PgBouncer can meet it, and a crash leaves nothing. A load gets that transaction's connection, and must not leave it
 * idle for `IDLE_MS`. With no `staging`, everything passes straight through.
 */
export class PostgresScratch {
  readonly #driver: Driver;
  readonly #bound: BoundTables;
  readonly #staging: Staging<Connection> | undefined;
  readonly #citus: Citus | undefined;

  constructor(driver: Driver, bound: BoundTables, staging: Staging<Connection> | undefined, citus?: Citus) {
    this.#driver = driver;
    this.#bound = bound;
    this.#staging = staging;
    this.#citus = citus;
  }

  explain(slice: Slice, statement: (slice: StagedSlice) => string): string {
    return explainScratch(this.#staging, this.#set("stage"), slice, statement);
  }

  /** For a connection that is in a transaction, which a failure ends. */
  on(connection: Connection): Stager {
    const run = (statement: string, step?: Step): Promise<unknown> =>
      connection.query(statement, this.#bound.job.timeout).catch((error: unknown) => explainUnplaced(error, step));
    const space = { ...this.#set(), via: connection, run, abandon: async (): Promise<void> => {} };
    return (slice, work) =>
      isStaged(this.#staging, slice) ? withScratch(this.#staging, space, slice, work) : work(slice);
  }

  /** `reader` for use outside a turn. A staged comparison gets a transaction of its own, and `readerOn` that. */
  outsideTurn(reader: Reader, readerOn: (query: Query) => Reader): Reader {
    const { job, zone } = this.#bound;
    const read = <T>(slice: Slice, ask: (reader: Reader) => Promise<T>): Promise<T> => {
      if (!isStaged(this.#staging, slice)) return ask(reader);
      return this.#driver.connect(async (connection) => {
        await connection.query(
          `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = ${IDLE_MS};
          ${settings(zone, job.timeout)}`,
          QUICK_MS,
        );
        const inside = readerOn(async (sql) => rowsOf(await connection.query(sql, job.timeout)));
        const result = await ask(stagedReader(inside, this.on(connection)));
        await connection.query("ROLLBACK", QUICK_MS);
        return result;
      });
    };
    return {
      ...reader,
      compare: (slice) => read(slice, (each) => each.compare(slice)),
      differences: (slice, limit) => read(slice, (each) => each.differences(slice, limit)),
    };
  }

  #set(token?: string): ScratchSet {
    return this.#citus?.scratch(TEMPORARY, this.#staging?.steps ?? [], token) ?? TEMPORARY;
  }
}
