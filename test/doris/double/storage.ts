import { randomBytes } from "node:crypto";
import mysql from "mysql2/promise";
import { DorisError } from "./errors.js";
import { STORED_FUNCTIONS } from "./stored-functions.js";
import type { Value } from "./values.js";

const SETTINGS = `SET NAMES utf8mb4 COLLATE utf8mb4_nopad_bin, time_zone = '+00:00', sql_mode = 'TIME_ROUND_FRACTIONAL',
  div_precision_increment = 12, group_concat_max_len = 16777216, max_sort_length = 8192, innodb_strict_mode = 0`;

/** One double's private MariaDB database. */
export class Storage {
  private readonly pool: mysql.Pool;
  private readonly database: string;

  private constructor(url: string, database: string) {
    this.database = database;
    this.pool = mysql.createPool({
      uri: url,
      database,
      connectionLimit: 8,
      rowsAsArray: true,
      typeCast: false,
      trace: false,
    });
    this.pool.pool.on("connection", (connection) => connection.query(SETTINGS, () => {}));
  }

  static async open(url: string): Promise<Storage> {
    const database = `doris_${randomBytes(6).toString("hex")}`;
    const connection = await mysql.createConnection(url);
    await connection.query(`CREATE DATABASE ${database} COLLATE utf8mb4_nopad_bin`).finally(() => connection.end());
    const storage = new Storage(url, database);
    for (const sql of STORED_FUNCTIONS) await storage.run(sql);
    return storage;
  }

  /** Runs one statement, which reads one snapshot and writes atomically. Aborting `signal` kills it. */
  async run(sql: string, signal?: AbortSignal): Promise<Value[][]> {
    const connection = await this.pool.getConnection();
    const kill = () => {
      connection.destroy();
      this.pool.query(`KILL ${connection.threadId}`).catch(() => {});
    };
    try {
      signal?.throwIfAborted();
      signal?.addEventListener("abort", kill);
      const [rows] = await unlessAborted(connection.query(sql), signal);
      if (!Array.isArray(rows)) return [];
      return (rows as unknown as ({ toString(): string } | null)[][]).map((row) =>
        row.map((cell) => cell?.toString() ?? null),
      );
    } catch (error) {
      throw error instanceof DorisError ? error : new DorisError(`the Doris double's MariaDB says: ${String(error)}`);
    } finally {
      signal?.removeEventListener("abort", kill);
      connection.release();
    }
  }

  async close(): Promise<void> {
    await this.run(`DROP DATABASE ${this.database}`).finally(() => this.pool.end());
  }
}

export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    work.then(resolve, reject);
    signal?.throwIfAborted();
    signal?.addEventListener("abort", () => reject(signal.reason));
  });
}
