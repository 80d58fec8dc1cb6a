import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import pg from "pg";
import { findCondaProgram, notInstalled } from "./conda.js";
import { findProgram, freePort, runProgram, serverFolder, startServer } from "./process.js";

const DEBIAN = "/usr/lib/postgresql";
const debianFolders = (existsSync(DEBIAN) ? readdirSync(DEBIAN) : [])
  .sort((a, b) => Number(b) - Number(a))
  .map((version) => join(DEBIAN, version, "bin"));
const newestServer = findCondaProgram("postgresql", "postgres");
/** With TIDEMARK_TEST_POSTGRES=newest, every suite runs on conda-forge's server in place of the system's. */
const NEWEST_BY_DEFAULT = process.env.TIDEMARK_TEST_POSTGRES === "newest";
const systemServer = findProgram("postgres", debianFolders);

/** Asking for the newest server by name is never met with a skip: `postgresBin` fails if it is missing. */
export const postgresInstalled = NEWEST_BY_DEFAULT || systemServer !== undefined;
export const newestPostgresInstalled = newestServer !== undefined;

/** The path of a program that comes with the server, such as pg_dump. */
export function postgresBin(name: string, newest = NEWEST_BY_DEFAULT): string {
  const server = newest ? newestServer : systemServer;
  if (!server) {
    throw new Error(newest ? notInstalled("postgresql") : "PostgreSQL is not installed: apt-get install postgresql");
  }
  return join(dirname(realpathSync(server)), name);
}

const HBA = ["host all,replication postgres 127.0.0.1/32 trust", "host all all 127.0.0.1/32 md5"];
const SIGNALS = { fast: "SIGINT", immediate: "SIGQUIT" } as const;
type ShutdownMode = keyof typeof SIGNALS;

export interface PostgresServer {
  url: string;
  port: number;
  logFile: string;
  /** "immediate" is a crash, followed by recovery. */
  restart: (mode?: ShutdownMode) => Promise<void>;
  /** Shuts down, keeping the data and the port for `resume`. */
  pause: (mode?: ShutdownMode) => Promise<void>;
  resume: () => Promise<void>;
  stop: () => Promise<void>;
}

async function execute(url: string, sql: string): Promise<void> {
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 30_000 });
  await client.connect();
  try {
    await client.query(sql);
  } finally {
    await client.end();
  }
}

/** A throw-away cluster on loopback. The user postgres needs no password; any other does. */
export async function startPostgres(
  options: {
    settings?: Record<string, string>;
    fsync?: boolean;
    newest?: boolean;
    /** The lines of pg_hba.conf. */
    hba?: string[];
    standbyOf?: PostgresServer;
  } = {},
): Promise<PostgresServer> {
  const { newest, hba = HBA, standbyOf } = options;
  const create = postgresBin(standbyOf ? "pg_basebackup" : "initdb", newest);
  const folder = serverFolder("postgres");
  const data = join(folder.path, "data");
  const logFile = join(folder.path, "postgres.log");
  const how = standbyOf
    ? ["-d", standbyOf.url, "--write-recovery-conf", "--checkpoint=fast"]
    : ["-U", "postgres", "-E", "UTF8", "--no-locale"];
  await runProgram(create, ["-D", data, "--no-sync", ...how], folder.path);
  writeFileSync(join(data, "pg_hba.conf"), `${hba.join("\n")}\n`);

  const port = await freePort();
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const settings = {
    port,
    listen_addresses: "127.0.0.1",
    unix_socket_directories: "",
    timezone: "UTC",
    max_connections: 200,
    fsync: options.fsync ? "on" : "off",
    ...options.settings,
  };
  const launch = () =>
    startServer({
      program: postgresBin("postgres", newest),
      args: ["-D", data, ...Object.entries(settings).flatMap(([name, value]) => ["-c", `${name}=${value}`])],
      cwd: folder.path,
      logFile,
      ready: () => execute(url, "SELECT 1"),
      killSignal: SIGNALS.immediate,
    });

  let running: Awaited<ReturnType<typeof launch>> | undefined = await launch();
  const pause = async (mode: ShutdownMode = "fast") => {
    await running?.stop(SIGNALS[mode]);
    running = undefined;
  };
  const resume = async () => {
    running ??= await launch();
  };
  return {
    url,
    port,
    logFile,
    pause,
    resume,
    restart: (mode) => pause(mode).then(resume),
    stop: () => pause("immediate").then(folder.remove),
  };
}

/** The URL of a new, empty database on that server. "file_copy" costs less, but forces checkpoints. */
export async function createDatabase(
  serverUrl: string,
  strategy: "wal_log" | "file_copy" = "wal_log",
): Promise<string> {
  const name = `test_${randomBytes(6).toString("hex")}`;
  await execute(serverUrl, `CREATE DATABASE ${name} STRATEGY ${strategy}`);
  const url = new URL(serverUrl);
  url.pathname = name;
  return url.href;
}
