import { randomBytes } from "node:crypto";
import { TidemarkError } from "../../errors.js";
import { SECOND } from "../../time/duration.js";
import { quoteTable, type TableInfo } from "../sql/dialect.js";
import type { BoundTables } from "../sql/layout.js";
import type { ScratchSet, Step } from "../sql/scratch.js";
import type { PostgresTable, Server } from "./catalog.js";
import { id, literal } from "./dialect.js";
import { ask, type Connection, type Driver, QUICK_MS } from "./session/driver.js";
import { hasState } from "./errors.js";
import { IDLE_MS } from "./write/lock.js";
import { settings } from "./session/settings.js";

type Bound = BoundTables<PostgresTable>;

/** Making and dropping a stage's shards can take seconds, which a chunk must outweigh. */
const STAGED_CHUNK_GOAL_MS = 20 * SECOND;

/** ANALYZE samples each shard by itself. At the usual 100, that would take as long as a window over the stage. */
const SHARD_STATISTICS = 5;

/** A distributed table that a stage can share its layout with. */
interface Spread {
  readonly table: string;
  readonly column: string;
  readonly type: string;
}

/** What differs for one job in a database that has Citus. */
export class Citus {
  /** The job's tables, as Citus can read them. */
  readonly bound: Bound;
  readonly #source: Spread | undefined;

  private constructor(bound: Bound, source: Spread | undefined) {
    this.bound = bound;
    this.#source = source;
  }

  static async find(driver: Driver, server: Server, bound: Bound): Promise<Citus | undefined> {
    if (!server.installed.includes("citus")) return undefined;
    if (bound.remote) return new Citus(bound, undefined);
    const table = quoteTable({ id }, bound.source.table.name);
    const [row] = await ask(
      driver,
      `SELECT attname AS name, format_type(atttypid, -1) AS type FROM pg_dist_partition
      JOIN pg_attribute ON attrelid = logicalrelid AND attname = column_to_column_name(logicalrelid, partkey)
      JOIN pg_type t ON t.oid = atttypid AND attcollation = typcollation
      WHERE logicalrelid = to_regclass(${literal(table)}) AND partmethod = 'h'`,
    );
    return new Citus(gatherForTopK(bound), row && { table, column: row.name ?? "", type: row.type ?? "" });
  }

  get chunkGoalMs(): number | undefined {
    return this.bound.stages?.some(({ distributeBy }) => distributeBy) ? STAGED_CHUNK_GOAL_MS : undefined;
  }

  /** Gives the workers the job's zone and timeout for the rest of a transaction. */
  share(connection: Connection): Promise<void> {
    return share(connection, this.#settings);
  }

  /** The same driver, with `share` in every transaction. */
  driver(driver: Driver): Driver {
    return sharing(driver, this.#settings);
  }

  get #settings(): string {
    return settings(this.bound.zone, this.bound.job.timeout);
  }

  /**
   * Like `local`, but a step with `distributeBy` is an unlogged distributed table, since a temporary one cannot be
   * distributed. It too is made and dropped in one transaction, so nobody else ever sees it.
   */
  scratch(local: ScratchSet, steps: readonly Step[], token: string = randomBytes(6).toString("hex")): ScratchSet {
    const { schema } = this.bound.levels[0].table;
    const table = (step: Step): string =>
      step.distributeBy ? quoteTable({ id }, { schema, name: `tidemark_${token}_${step.name}` }) : local.table(step);
    const spreadOf = (step: Step): Spread | undefined => {
      const column = step.columns.find(({ name }) => name === step.distributeBy);
      return column && { table: table(step), column: column.name, type: column.type };
    };
    return {
      table,
      create: (step, select) => {
        const spread = spreadOf(step);
        if (!spread || select === undefined) return local.create(step, select);
        // Tables spread by one column can be joined on it only if they are colocated.
        const twin = [this.#source, ...steps.slice(0, steps.indexOf(step)).map(spreadOf)].find(
          (other) => other?.column === spread.column && other.type === spread.type,
        );
        return [
          `CREATE UNLOGGED TABLE ${spread.table} AS\n${select}\nWITH NO DATA`,
          `ALTER TABLE ${spread.table} ${step.columns.map(({ name }) => `ALTER ${id(name)} SET STATISTICS ${SHARD_STATISTICS}`).join(", ")}`,
          `SELECT create_distributed_table(${literal(spread.table)}, ${literal(spread.column)}, ` +
            `colocate_with => ${literal(twin?.table ?? "none")})`,
          `INSERT INTO ${spread.table}\n${select}`,
          `ANALYZE ${spread.table}`,
        ];
      },
      drop: (made) => made.map((step) => `DROP TABLE ${table(step)}`),
    };
  }
}

/**
 * Without a job's settings, workers would work out dates in their own zone. Citus passes on the whole message that
 * holds a SET, so this one holds nothing else.
 */
async function share(connection: Connection, configure: string): Promise<void> {
  const propagate = (value: string): string => `SET LOCAL citus.propagate_set_commands = '${value}';`;
  await connection.query(`${propagate("local")} ${configure} ${propagate("none")}`, QUICK_MS);
}

/** The same driver, with `configure` on the workers in every transaction. They already run a statement in parallel. */
export function sharing(driver: Driver, configure: string): Driver {
  return {
    lanes: 1,
    close: () => driver.close(),
    connect: (work) =>
      driver.connect(async (connection) => {
        let began: "nobody" | "work" | "driver" = "nobody";
        const query: Connection["query"] = async (sql, timeoutMs) => {
          if (began !== "nobody") return connection.query(sql, timeoutMs);
          began = sql.startsWith("BEGIN") ? "work" : "driver";
          const begin = `BEGIN; SET LOCAL idle_in_transaction_session_timeout = ${IDLE_MS}`;
          const reply = await connection.query(began === "work" ? sql : begin, timeoutMs);
          await share(connection, configure);
          return began === "work" ? reply : connection.query(sql, timeoutMs);
        };
        const result = await work({ ...connection, query });
        if ((began as string) === "driver") await connection.query("COMMIT", QUICK_MS);
        return result;
      }),
  };
}

/** Citus cannot plan the subquery in `topK` over shards, so those rows are brought to the coordinator first. */
export function gatherForTopK<Table extends TableInfo>(bound: BoundTables<Table>): BoundTables<Table> {
  const { fields, source } = bound;
  if (!fields.some(({ measure }) => measure?.type === "topK")) return bound;
  return { ...bound, source: { ...source, table: { ...source.table, fence: "OFFSET 0" } } };
}

/** Adds the remedy to Citus's refusal of a row that it cannot place. */
export function explainUnplaced(error: unknown, step: Step | undefined): never {
  if (!step?.distributeBy || !hasState(error, "22004")) throw error;
  throw new TidemarkError("FAILED", `Citus cannot distribute a row whose "${step.distributeBy}" is NULL`, {
    hint: "Give that column a stand-in with coalesce(), or leave such rows out.",
  });
}
