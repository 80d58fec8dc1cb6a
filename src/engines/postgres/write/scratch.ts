import type { Reader, Row, Slice } from "../../engine.js";
import type { Adoption } from "../../ownership.js";
import { copyChanging, countChanging } from "../../sql/changing.js";
import {
  explainScratch,
  isStaged,
  lowestSlice,
  type ScratchSet,
  stagedReader,
  type StagedSlice,
  type Stager,
  type Staging,
  type Step,
  withScratch,
} from "../../sql/scratch.js";
import { stagingOf } from "../../sql/stages.js";
import type { Bound } from "../catalog.js";
import { type Citus, explainNullShardKey } from "../citus.js";
import { id } from "../dialect.js";
import { postgresReader } from "../reader.js";
import {
  ask,
  type Connection,
  type Driver,
  IDLE_MS,
  jobSettings,
  queryOn,
  settings,
  transaction,
} from "../session/driver.js";
import { transferTo } from "../transfer/load.js";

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
 * PgBouncer can meet it, and a crash leaves nothing. A load must not leave that transaction idle for `IDLE_MS`.
 * A job with no stages and a local source needs none, and its slices pass through unchanged.
 */
export interface Scratch {
  explain(slice: Slice, statement: (slice: StagedSlice) => string): string;
  /** `connection` must be in a transaction. Its rollback drops the tables after a failure. */
  on(connection: Connection): Stager;
  /** Reads outside a turn. A comparison that needs scratch tables gets a transaction of its own. */
  readonly read: Reader;
}

export function postgresScratch(driver: Driver, bound: Bound, citus: Citus | undefined): Scratch {
  const { job, zone } = bound;
  const staging: Staging<Connection> | undefined = transferTo(bound) ?? stagingOf(bound);
  const set = (token?: string): ScratchSet => citus?.scratch(TEMPORARY, staging?.steps ?? [], token) ?? TEMPORARY;
  const on = (connection: Connection): Stager => {
    const run = (statement: string, step?: Step): Promise<unknown> =>
      connection.query(statement, job.timeout).catch((error: unknown) => explainNullShardKey(error, step));
    const space = { ...set(), via: connection, run, abandon: async (): Promise<void> => {} };
    return (slice, work) => (isStaged(staging, slice) ? withScratch(staging, space, slice, work) : work(slice));
  };
  const unstaged = postgresReader(bound, (sql) => ask(driver, `${jobSettings(bound)} ${sql}`, job.timeout));
  const read = <T>(slice: Slice, work: (reader: Reader) => Promise<T>): Promise<T> => {
    if (!isStaged(staging, slice)) return work(unstaged);
    const begin = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = ${IDLE_MS};
          ${settings(zone, job.timeout)}`;
    return transaction(driver, begin, "ROLLBACK", (connection) =>
      work(stagedReader(postgresReader(bound, queryOn(connection, job.timeout)), on(connection))),
    );
  };
  return {
    explain: (slice, statement) => explainScratch(staging, set("stage"), slice, statement),
    on,
    read: {
      ...unstaged,
      compare: (slice) => read(slice, (reader) => reader.compare(slice)),
      differences: (slice, limit) => read(slice, (reader) => reader.differences(slice, limit)),
      totals: (slice, side) => read(lowestSlice(slice), (reader) => reader.totals(slice, side)),
    },
  };
}

/** `bound` must read the whole source: a job tracked by xid has no cursor before it is set up. */
export function postgresAdoption(driver: Driver, bound: Bound, scratch: Scratch): Adoption {
  const send = (slice: Slice, statement: (staged: StagedSlice) => string): Promise<Row[]> =>
    transaction(driver, `BEGIN ISOLATION LEVEL READ COMMITTED; ${jobSettings(bound)}`, "COMMIT", (connection) =>
      scratch.on(connection)(slice, (staged) => queryOn(connection, bound.job.timeout)(statement(staged))),
    );
  return {
    countChanging: async (slice) => Number((await send(slice, (staged) => countChanging(bound, staged)))[0]?.n),
    async copyChanging(slice, copy) {
      await send(slice, (staged) => copyChanging(bound, staged, copy));
    },
  };
}
