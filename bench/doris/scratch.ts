import { randomBytes } from "node:crypto";
import { Client, QUERY_PORT } from "../../dist/engines/doris/session/client.js";
import { load } from "../../dist/engines/doris/lease/load.js";
import { parseAddress } from "../../dist/engines/mysql-wire/address.js";

const SETTINGS = { zone: "UTC", timeout: 3_600_000 };

export function datetime(ms: number): string {
  return `'${new Date(ms).toISOString().slice(0, 19).replace("T", " ")}'`;
}

/** Two databases of its own on someone's server: one for tables, and one for Tidemark's state. */
export class Scratch {
  readonly database = `tidemark_bench_${randomBytes(4).toString("hex")}`;
  readonly stateDatabase = `${this.database}_state`;
  readonly connection: { url: string; stateDatabase: string; replicas: number; buckets: number };
  readonly #client: Client;
  #loads = 0;

  constructor(url: string) {
    this.connection = { url, stateDatabase: this.stateDatabase, replicas: 1, buckets: 1 };
    this.#client = new Client(parseAddress(url, [], QUERY_PORT));
  }

  /** Runs `work`, and drops the databases whatever happens. */
  async use<T>(work: () => Promise<T>): Promise<T> {
    // Without FORCE their rows would fill the recycle bin for a day.
    const drops = [this.database, this.stateDatabase].map((name) => `DROP DATABASE IF EXISTS ${name} FORCE`);
    await this.run(`CREATE DATABASE ${this.database}`);
    console.error(`If this is cut short, run: ${drops.join("; ")};`);
    try {
      return await work();
    } finally {
      for (const drop of drops) await this.run(drop);
      this.#client.close();
    }
  }

  path(table: string): string {
    return `${this.database}.${table}`;
  }

  async run(sql: string) {
    return (await this.#client.send(sql, SETTINGS)).rows;
  }

  /** A table whose first column, `ge_time`, gives each day a partition. */
  table(name: string, columns: string, key: string) {
    return this.run(`CREATE TABLE ${this.path(name)} (ge_time DATETIME NOT NULL, ${columns}) ${key}
      AUTO PARTITION BY RANGE (date_trunc(ge_time, 'day')) () DISTRIBUTED BY HASH (ge_time) BUCKETS 1
      PROPERTIES ("replication_num" = "1")`);
  }

  /** Returns once the rows are visible, as Tidemark's own loads do. */
  insert(name: string, rows: string) {
    const label = { database: this.database, label: `bench_${++this.#loads}`, table: this.path(name) };
    return load(this.#client, label, `INSERT INTO ${label.table} WITH LABEL ${label.label} ${rows}`, SETTINGS);
  }

  /** How many rows one SELECT gives that the other does not. It holds both in memory. */
  async countDifferences(first: string, second: string): Promise<number> {
    const balance = new Map<string, number>();
    for (const [select, weight] of [
      [first, 1],
      [second, -1],
    ] as const) {
      for (const row of await this.run(select)) {
        const key = JSON.stringify(Object.values(row));
        balance.set(key, (balance.get(key) ?? 0) + weight);
      }
    }
    return [...balance.values()].reduce((sum, count) => sum + Math.abs(count), 0);
  }
}
