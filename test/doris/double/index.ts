import mysql from "mysql2/promise";
import pLimit from "p-limit";
import { Catalog } from "./catalog.js";
import { Clock } from "./clock.js";
import { DorisError } from "./errors.js";
import { type Fault, type Hook, type Match, matches, type Received } from "./faults.js";
import { Labels } from "./labels.js";
import type { Cluster } from "./session.js";
import { Storage } from "./storage.js";
import { type StreamLoads, startStreamLoad } from "./stream-load.js";
import { DEFAULT_SWITCHES, type Switches } from "./switches.js";
import { type FrontEnd, startFrontEnd } from "./wire.js";

export { type Fault, type Gate, gate, type Received } from "./faults.js";
export type { Switches } from "./switches.js";

export interface DorisOptions extends Partial<Switches> {
  mariadbUrl: string;
  frontEnds?: number;
  /** Root's password. None by default. */
  password?: string;
  /** Other users and their passwords. Every user may do everything, unless a switch says otherwise. */
  users?: Record<string, string>;
}

export interface Doris {
  /** The first front end, and the empty database `dw`. */
  url: string;
  frontEnds: FrontEnd[];
  /** The HTTP address for Stream Load, and the loads that it has taken. */
  streamLoad: { url: string; loads: StreamLoads };
  /** May be changed at any time. */
  switches: Switches;
  clock: Clock;
  /** Every statement received, in order. */
  log: Received[];
  /** How many loads have committed to `database.table`. */
  loads: (table: string) => number;
  /** Shows each statement to a hook, which may return a fault. Returns a function that removes the hook. */
  onStatement: (hook: Hook) => () => void;
  /** Applies a fault to the next statement that matches, and settles when that arrives. */
  once: (match: Match, fault: Fault) => Promise<Received>;
  evictLabels: (database?: string) => void;
  /** Purges tombstones, and with them their sequence values. */
  compact: () => Promise<void>;
  stop: () => Promise<void>;
}

const DATABASE = "dw";

/**
 * Starts a stand-in for Apache Doris that keeps its rows in MariaDB and refuses whatever it does not know.
 * It tests retries and recovery. Only a real server shows that Doris accepts a statement.
 */
export async function startDoris(options: DorisOptions): Promise<Doris> {
  const { mariadbUrl, frontEnds: count = 1, password = "", users, ...chosen } = options;
  const switches = { ...structuredClone(DEFAULT_SWITCHES), ...chosen };
  const clock = new Clock();
  const stopping = new AbortController();
  const cluster: Cluster = {
    switches,
    clock,
    catalog: new Catalog(clock),
    storage: await Storage.open(mariadbUrl),
    labels: new Labels(clock, switches),
    accounts: new Map(),
    sessions: new Set(),
    hooks: new Set(),
    log: [],
    loads: new Map(),
    exclusively: pLimit(1),
    stopped: stopping.signal,
  };
  const { catalog, storage, hooks } = cluster;
  for (const name of [DATABASE, ...switches.catalogs.map((outside) => `${outside}.${DATABASE}`)])
    catalog.databases.set(name, new Map());
  const frontEnds = await Promise.all(
    Array.from({ length: count }, (_, index) => startFrontEnd(cluster, index, { ...users, root: password })),
  );

  const streamLoad = await startStreamLoad(cluster, password);

  const onStatement = (hook: Hook) => {
    hooks.add(hook);
    return () => void hooks.delete(hook);
  };
  return {
    url: `doris://root${password && `:${encodeURIComponent(password)}`}@${frontEnds[0].host}/${DATABASE}`,
    frontEnds,
    streamLoad,
    switches,
    clock,
    log: cluster.log,
    loads: (table) => cluster.loads.get(table) ?? 0,
    onStatement,
    once: (match, fault) =>
      new Promise((resolve) => {
        const remove = onStatement((statement) => {
          if (!matches(match, statement)) return undefined;
          remove();
          resolve(statement);
          return fault;
        });
      }),
    evictLabels: (database) => cluster.labels.evict(database),
    compact: () =>
      cluster.exclusively(async () => {
        for (const table of catalog.all()) {
          if (table.kind === "view") continue;
          await storage.run(`DELETE FROM ${table.storage} WHERE deleted`);
          if (switches.compactionChangesVersions) catalog.touch(table.partitions.values());
        }
      }),
    stop: async () => {
      if (stopping.signal.aborted) return;
      stopping.abort(new DorisError("the server has stopped"));
      streamLoad.stop();
      await Promise.all(frontEnds.map((frontEnd) => frontEnd.stop()));
      await cluster.exclusively(() => storage.close());
    },
  };
}

/** A client for fixtures and checks, on the double or a real server. Times and big numbers arrive as text. */
export function connectDoris(url: string): Promise<mysql.Connection> {
  const uri = url.replace(/^doris:/, "mysql:");
  return mysql.createConnection({ uri, dateStrings: true, supportBigNumbers: true, bigNumberStrings: true });
}
