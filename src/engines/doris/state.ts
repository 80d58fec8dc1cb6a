import type { TableName } from "../../define/job.js";
import { hasCode, TidemarkError } from "../../errors.js";
import { hash } from "../../hash.js";
import { MINUTE, SECOND } from "../../time/duration.js";
import type { Row } from "../engine.js";
import { createDatabase, createUniqueTable } from "./ddl.js";
import { quote, tableId } from "./dialect.js";
import { NO_DATABASE, NO_TABLE, says } from "./errors.js";
import { type Label, load } from "./lease/load.js";
import { type Client, METADATA } from "./session/client.js";
import { parseDateTime } from "./types.js";

export const STATE_DATABASE = "tidemark";

/** How long a lease lasts if it is not renewed. */
export const LEASE_MS: number = 1.5 * MINUTE;

const MAX_SPENT_LABELS = 100;

/**
 * Every load adds a version to each tablet of its partition, and Doris refuses loads at 2,000 versions that are not
 * compacted. So the jobs are spread over partitions. The number is a stored format.
 */
const SHARDS = 64;

/** A job's lease and progress. Every change to it is a compare-and-swap on `epoch`. */
export interface Holder {
  /** Rises with every write, and is 0 when there is no row. */
  readonly epoch: number;
  /** The turn that wrote the row. */
  readonly owner: string;
  /** By the server's clock. 0 once it is released. */
  readonly expires: number;
  /** The loads that may be running, or on their way. */
  readonly loads: readonly Label[];
  readonly progress: string | null;
}

/** The last runner to have asked for the next turn. */
export type Waiter = Pick<Holder, "epoch" | "owner" | "expires">;

const NO_HOLDER: Holder = { epoch: 0, owner: "", expires: 0, loads: [], progress: null };

const COLUMNS = {
  job_name: "VARCHAR(512) NOT NULL",
  part: "VARCHAR(16) NOT NULL",
  epoch_ms: "BIGINT NOT NULL",
  owner_id: "VARCHAR(64) NOT NULL",
  expires_s: "BIGINT NOT NULL",
  loads: "STRING NOT NULL",
  progress: "STRING NULL",
};

function shardOf(job: string): number {
  return Number.parseInt(hash(job).slice(0, 8), 16) % SHARDS;
}

/** A label is short and allows few characters, so the job's name is cut, and its hash is added. */
export function labelPrefix(job: string): string {
  return `tidemark_${job.toLowerCase().replace(/\W/g, "_").slice(0, 40)}_${hash(job).slice(0, 8)}`;
}

function parseHolder(row: Row | undefined): Holder {
  if (!row) return NO_HOLDER;
  return {
    epoch: Number(row.epoch_ms),
    owner: row.owner_id ?? "",
    expires: Number(row.expires_s) * SECOND,
    loads: JSON.parse(row.loads ?? "[]") as Label[],
    progress: row.progress ?? null,
  };
}

/** The table of leases and progress: for each job a `holder` row and, after contention, a `waiter` row. */
export class StateTable {
  readonly client: Client;
  readonly database: string;
  readonly #name: TableName;
  readonly #replicas: number | undefined;
  /** A table from format 1 has no `shard` column, and is used as it is. Unset until a read has shown which it is. */
  #hasShards: boolean | undefined;

  constructor(client: Client, database: string, replicas: number | undefined) {
    this.client = client;
    this.database = database;
    this.#name = { schema: database, name: "jobs" };
    this.#replicas = replicas;
  }

  async now(): Promise<number> {
    return parseDateTime((await this.client.rows("SELECT now(3) AS utc_now"))[0]?.utc_now);
  }

  /** A job's rows, and the server's clock. */
  async read(job: string): Promise<{ holder: Holder; waiter: Waiter; clock: number }> {
    const sql =
      "SELECT now(3) AS utc_now, job_rows.* FROM (SELECT 1 AS one) one_row\n" +
      `LEFT JOIN (SELECT * FROM ${this.#rowsOf(job)}) job_rows ON TRUE`;
    try {
      const rows = await this.client.rows(sql);
      this.#hasShards = rows.some((row) => "shard" in row);
      const part = (name: string): Holder => parseHolder(rows.find((row) => row.part === name));
      return { holder: part("holder"), waiter: part("waiter"), clock: parseDateTime(rows[0]?.utc_now) };
    } catch (error) {
      // The table may have been replaced by one with or without `shard`.
      if (hasCode(error, "BAD_JOB")) this.#hasShards = undefined;
      if (!says(error, NO_TABLE)) throw error;
      return { holder: NO_HOLDER, waiter: NO_HOLDER, clock: await this.now() };
    }
  }

  /** A condition that is true, in the snapshot of the statement that holds it, while this turn has the lease. */
  heldBy(job: string, owner: string): string {
    return `(SELECT count(*) FROM ${this.#holderRow(job)} AND owner_id = ${quote(owner)} AND expires_s > 0) = 1`;
  }

  /**
   * Writes `next` if the row's epoch is still `from`, and returns the row that then stands. All who read one epoch use
   * one label, so one of them commits. The statement also checks the epoch, since Doris forgets labels.
   */
  async compareAndSet(job: string, from: number, next: Holder): Promise<Holder> {
    const expires = next.expires > 0 ? `CAST(unix_timestamp() AS BIGINT) + ${LEASE_MS / SECOND}` : "0";
    const values = [
      ...["'holder'", next.epoch, quote(next.owner), expires],
      ...[quote(JSON.stringify(next.loads)), next.progress === null ? "NULL" : quote(next.progress)],
    ];
    const table = tableId(this.#name);
    // A label can be spent while the epoch is still `from`: after a lost load, or if the row was deleted or restored.
    for (let spent = 0; spent < MAX_SPENT_LABELS; spent++) {
      const label = `${labelPrefix(job)}_state_${from}_${spent}`;
      const send = (): Promise<number | undefined> => {
        const row = this.#rowOf(job, values);
        const sql = [
          `INSERT INTO ${table} WITH LABEL ${label} ${row.columns}`,
          `SELECT ${row.values.map((value, index) => `${value} AS c${index}`).join(", ")}`,
          `FROM (SELECT coalesce(max(epoch_ms), 0) AS seen FROM ${this.#holderRow(job)}) latest`,
          `WHERE seen = ${from}`,
        ].join("\n");
        return load(this.client, { database: this.database, label, table }, sql, METADATA);
      };
      const written = await send().catch(async (error: unknown) => {
        if (!says(error, NO_TABLE)) throw error;
        await this.#create();
        return send();
      });
      if (written === 1) return next;
      const { holder } = await this.read(job);
      if (holder.epoch !== from) return holder;
    }
    throw new TidemarkError("FAILED", `writes to ${table} have no effect`, {
      hint: "Check the server's clock. If it went back after a row was deleted there, drop that table.",
    });
  }

  async addWaiter(job: string, owner: string, clock: number, forMs: number): Promise<void> {
    const expires = Math.ceil((clock + forMs) / SECOND);
    const { columns, values } = this.#rowOf(job, ["'waiter'", clock, quote(owner), expires, "'[]'", "NULL"]);
    await this.client.send(`INSERT INTO ${tableId(this.#name)} ${columns}\nVALUES (${values.join(", ")})`);
  }

  /** `rest` has a value for each of `COLUMNS` after the job's name. */
  #rowOf(job: string, rest: readonly (string | number)[]): { columns: string; values: (string | number)[] } {
    const hasShards = this.#hasShards ?? true;
    return {
      columns: `(${[...(hasShards ? ["shard"] : []), ...Object.keys(COLUMNS)].join(", ")})`,
      values: [...(hasShards ? [shardOf(job)] : []), quote(job), ...rest],
    };
  }

  #rowsOf(job: string): string {
    const shard = this.#hasShards ? `shard = ${shardOf(job)} AND ` : "";
    return `${tableId(this.#name)} WHERE ${shard}job_name = ${quote(job)}`;
  }

  #holderRow(job: string): string {
    return `${this.#rowsOf(job)} AND part = 'holder'`;
  }

  async #create(): Promise<void> {
    this.#hasShards = true;
    const shape = {
      columns: ["shard INT NOT NULL", ...Object.entries(COLUMNS).map((column) => column.join(" "))],
      key: ["shard", "job_name", "part"],
      partitioning: "AUTO PARTITION BY LIST (shard) ()",
      hashed: ["job_name"],
      sequence: "epoch_ms",
    };
    const table = createUniqueTable(this.#name, shape, { replicas: this.#replicas, buckets: 1 });
    // Creating a database takes a wider grant, so it is tried only when there is none.
    await this.client.send(table).catch(async (error: unknown) => {
      if (!says(error, NO_DATABASE)) throw error;
      await this.client.send(createDatabase(this.database));
      await this.client.send(table);
    });
  }
}
