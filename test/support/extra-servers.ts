import { randomBytes } from "node:crypto";
import { afterAll, inject } from "vitest";
import { MYSQL_VERSIONS, mysqlInstalled, startMysql } from "../servers/mysql.js";
import { createDatabase, newestPostgresInstalled, startPostgres } from "../servers/postgres.js";
import type { Database } from "./databases.js";
import { World } from "./world.js";

/** Starts a server when a test first asks for it, and stops it after the file. Call this at the top of the file. */
export function onDemand<Server extends { stop: () => Promise<unknown> }>(start: () => Promise<Server>) {
  let started: Promise<Server> | undefined;
  afterAll(async () => {
    await (await started)?.stop();
  });
  return () => (started ??= start());
}

/** For what only a recent PostgreSQL has. Call this at the top of the file. */
export function newestPostgres(): Database {
  const server = onDemand(() => startPostgres({ newest: true }));
  return {
    name: "the newest PostgreSQL",
    dialect: "postgres",
    available: newestPostgresInstalled,
    open: async () => World.open("postgres", { url: await createDatabase((await server()).url) }),
  };
}

/** An empty database, whose default collation folds case. */
export async function openMysql(serverUrl: string): Promise<World> {
  const name = `test_${randomBytes(6).toString("hex")}`;
  const server = await World.open("mysql", { url: serverUrl });
  await server.sql(`CREATE DATABASE ${name}`);
  return World.open("mysql", { url: `${serverUrl}/${name}` });
}

/** MariaDB, then each version of MySQL. Call this at the top of the file. */
export function mysqlSources() {
  const mariadbUrl = inject("mariadbUrl");
  return [
    { name: "MariaDB", available: mariadbUrl !== undefined, open: () => openMysql(mariadbUrl!) },
    ...MYSQL_VERSIONS.map((version) => {
      const server = onDemand(() => startMysql(version));
      const open = async () => openMysql((await server()).url);
      return { name: `MySQL ${version}`, available: mysqlInstalled(version), open };
    }),
  ];
}

/** A table of the numbers `seq` from 1 to `count`, at most 10,000, that both MySQL and MariaDB can read. */
export function sequence(count: number): string {
  const digits = `(${Array.from({ length: 10 }, (_, digit) => `SELECT ${digit} AS d`).join(" UNION ALL ")})`;
  const seq = "1 + a.d + 10 * b.d + 100 * c.d + 1000 * e.d";
  return `(SELECT ${seq} AS seq FROM ${digits} a, ${digits} b, ${digits} c, ${digits} e WHERE ${seq} <= ${count}) numbers`;
}
