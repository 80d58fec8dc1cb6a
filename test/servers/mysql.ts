import { rm } from "node:fs/promises";
import { join } from "node:path";
import mysql from "mysql2/promise";
import { findCondaProgram, notInstalled } from "./conda.js";
import { freePort, runProgram, serverFolder, startServer } from "./process.js";
import { createOrCopy } from "./templates.js";

export const MYSQL_VERSIONS = ["8.4", "9"] as const;
export type MysqlVersion = (typeof MYSQL_VERSIONS)[number];

export function mysqlInstalled(version: MysqlVersion): boolean {
  return findCondaProgram(`mysql-${version}`, "mysqld") !== undefined;
}

export interface MysqlServer {
  url: string;
  port: number;
  /** Holds the certificates that the server made for itself, such as ca.pem. */
  dataFolder: string;
  stop: () => Promise<void>;
}

/** Most of these make it smaller and quicker. Logins, TLS and SQL are as on a stock server. */
const SETTINGS = [
  "--skip-name-resolve",
  // Oracle's default. conda-forge builds 8.4 with utf8mb3.
  "--character-set-server=utf8mb4",
  "--collation-server=utf8mb4_0900_ai_ci",
  "--skip-log-bin",
  "--performance-schema=OFF",
  "--innodb-redo-log-capacity=32M",
  "--innodb-flush-log-at-trx-commit=0",
  "--innodb-flush-method=nosync",
  "--innodb-doublewrite=OFF",
  "--max-allowed-packet=256M",
  "--max-connections=500",
];

/** A throw-away server on loopback, in UTC. The user root needs no password. */
export async function startMysql(version: MysqlVersion, settings: string[] = []): Promise<MysqlServer> {
  const program = findCondaProgram(`mysql-${version}`, "mysqld");
  if (!program) throw new Error(notInstalled(`mysql-${version}`));
  const folder = serverFolder("mysql");
  const dataFolder = join(folder.path, "data");
  const common = ["--no-defaults", `--datadir=${dataFolder}`, `--tmpdir=${folder.path}`, ...SETTINGS];
  await createOrCopy(`mysql-${version}`, dataFolder, async () => {
    await runProgram(program, [...common, "--initialize-insecure"], folder.path);
    // Without it, each server makes up a UUID of its own.
    await rm(join(dataFolder, "auto.cnf"));
  });

  const port = await freePort();
  const socketPath = join(folder.path, "socket");
  const listen = ["--bind-address=127.0.0.1", `--port=${port}`, `--socket=${socketPath}`, "--mysqlx=OFF"];
  const running = await startServer({
    program,
    args: [...common, ...listen, "--default-time-zone=+00:00", ...settings],
    cwd: folder.path,
    logFile: join(folder.path, "mysql.log"),
    async ready() {
      const connection = await mysql.createConnection({ socketPath, user: "root" });
      try {
        await connection.query("RENAME USER root@localhost TO root@'%'");
      } finally {
        await connection.end();
      }
    },
  });
  return { url: `mysql://root@127.0.0.1:${port}`, port, dataFolder, stop: () => running.stop().then(folder.remove) };
}
