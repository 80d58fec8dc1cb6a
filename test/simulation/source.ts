// The source table of one history, in each engine's SQL.
import { setTimeout as sleep } from "node:timers/promises";
import { DAY } from "../../src/time/duration.js";
import type { Row } from "./job.js";

export type Dialect = "postgres" | "doris";
export type Sql = (statement: string) => Promise<Record<string, string | null>[]>;

const time = (ms: number) => `'${new Date(ms).toISOString().slice(0, 19).replace("T", " ")}'`;
const text = (value: string | null) => (value === null ? "NULL" : `'${value}'`);

export class Source {
  isRetyped = false;
  readonly isPartitioned: boolean;
  readonly canTrackByXid: boolean;
  readonly #sql: Sql;
  readonly #name: string;
  readonly #isPostgres: boolean;
  /** Where the partitions start. Older rows are in a default partition. */
  #edge: number;

  constructor(sql: Sql, dialect: Dialect, name: string, partitionsFrom: number | undefined) {
    [this.#sql, this.#name, this.#isPostgres] = [sql, name, dialect === "postgres"];
    this.canTrackByXid = this.#isPostgres;
    this.isPartitioned = partitionsFrom !== undefined;
    this.#edge = partitionsFrom ?? 0;
  }

  async create(): Promise<void> {
    const name = this.#name;
    if (!this.#isPostgres) {
      const partitions = this.isPartitioned ? "AUTO PARTITION BY RANGE (date_trunc(ts, 'day')) ()" : "";
      await this.#sql(`CREATE TABLE ${name} (ts DATETIME NOT NULL, id BIGINT NOT NULL, k VARCHAR(8), j VARCHAR(8), v INT,
        arrived DATETIME) UNIQUE KEY (ts, id) ${partitions} DISTRIBUTED BY HASH (id) BUCKETS 1
        PROPERTIES ("replication_num" = "1")`);
      return;
    }
    const columns = "ts timestamptz, id int, k varchar(8), j varchar(8), v int, arrived timestamptz";
    await this.#sql(`CREATE TABLE ${name} (${columns}) ${this.isPartitioned ? "PARTITION BY RANGE (ts)" : ""}`);
    if (!this.isPartitioned) return;
    await this.#sql(
      `CREATE TABLE ${name}_new PARTITION OF ${name} FOR VALUES FROM (${time(this.#edge)}) TO (MAXVALUE)`,
    );
    await this.#sql(`CREATE TABLE ${name}_rest PARTITION OF ${name} DEFAULT`);
  }

  async insert(rows: readonly Row[], now: number, table = this.#name): Promise<void> {
    const values = rows.map(({ t, id, k, j, v }) => `(${time(t)}, ${id}, ${text(k)}, ${text(j)}, ${v}, ${time(now)})`);
    await this.#sql(`INSERT INTO ${table} (ts, id, k, j, v, arrived) VALUES ${values.join(", ")}`);
  }

  async delete(rows: readonly Row[]): Promise<void> {
    await this.#sql(`DELETE FROM ${this.#name} WHERE id IN (${rows.map(({ id }) => id).join(", ")})`);
  }

  async update(row: Row, now: number): Promise<void> {
    // Doris cannot update a key.
    if (!this.#isPostgres) return this.delete([row]).then(() => this.insert([row], now));
    await this.#sql(
      `UPDATE ${this.#name} SET ts = ${time(row.t)}, k = ${text(row.k)}, v = ${row.v} WHERE id = ${row.id}`,
    );
  }

  async truncate(): Promise<void> {
    await this.#sql(`TRUNCATE TABLE ${this.#name}`);
  }

  /** The span of the partition that `attach` will add. */
  nextPartition(): [from: number, to: number] {
    return [this.#edge - 2 * DAY, this.#edge];
  }

  /** Fills a table with these rows and those of its span, and then attaches it. Doris makes its own partitions. */
  async attach(rows: readonly Row[], now: number): Promise<void> {
    const [from, to] = this.nextPartition();
    const [name, table] = [this.#name, `${this.#name}_from_${from / 1000}`];
    this.#edge = from;
    if (!this.#isPostgres) return this.insert(rows, now);
    await this.#sql(`CREATE TABLE ${table} (LIKE ${name})`);
    await this.insert(rows, now, table);
    await this.#sql(`WITH moved AS (DELETE FROM ${name}_rest WHERE ts >= ${time(from)} RETURNING *)
      INSERT INTO ${table} SELECT * FROM moved`);
    await this.#sql(`ALTER TABLE ${name} ATTACH PARTITION ${table} FOR VALUES FROM (${time(from)}) TO (${time(to)})`);
  }

  /** Lets `v` hold fractions and, on PostgreSQL, `k` any text. */
  async retype(): Promise<void> {
    this.isRetyped = true;
    if (this.#isPostgres) {
      await this.#sql(`ALTER TABLE ${this.#name} ALTER v TYPE numeric(12, 2), ALTER k TYPE text`);
      return;
    }
    await this.#sql(`ALTER TABLE ${this.#name} MODIFY COLUMN v DOUBLE`);
    const isDone = async () => (await this.#sql(`DESC ${this.#name}`)).some(({ Type }) => /double/i.test(Type));
    while (!(await isDone())) await sleep(500);
  }

  /** Deletes a target's oldest rows, as its owner might. */
  async prune(target: string, before: number): Promise<void> {
    await this.#sql(`DELETE FROM ${target} WHERE ts < ${time(before)}`);
  }
}
