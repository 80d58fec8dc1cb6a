import { Connection } from "../../dist/engines/mysql-wire/connection.js";
import { time } from "../timing.js";
import type { Scratch } from "./scratch.js";

/** Every statement that this process sends during `work`. */
async function statementsOf(work: () => Promise<unknown>): Promise<string[]> {
  const sent: string[] = [];
  const original = Object.getOwnPropertyDescriptor(Connection.prototype, "query") as PropertyDescriptor;
  Connection.prototype.query = function (sql, patienceMs) {
    sent.push(sql);
    return original.value.call(this, sql, patienceMs);
  };
  await work().finally(() => Object.defineProperty(Connection.prototype, "query", original));
  return sent;
}

/** The back ends' own count. It covers every client, so the cluster must be otherwise idle. */
async function rowsScanned(scratch: Scratch): Promise<number> {
  let total = 0;
  for (const { Host: host, HttpPort: port } of await scratch.run("SHOW BACKENDS")) {
    const metrics = await (await fetch(`http://${host}:${port}/metrics`)).text();
    total += Number(/^doris_be_query_scan_rows (\d+)/m.exec(metrics)?.[1]);
  }
  return total;
}

/** The most partitions of `source` that one of the statements plans to read. */
async function partitionsPlanned(scratch: Scratch, statements: readonly string[], source: string): Promise<number> {
  let most = 0;
  // The check of row policies is only an EXPLAIN, which reads nothing.
  for (const sql of statements.filter((each) => each.includes(source) && !each.startsWith("EXPLAIN"))) {
    const rows = await scratch.run(`EXPLAIN ${sql.slice(sql.indexOf("SELECT"))}`);
    const scans = rows
      .flatMap((row) => Object.values(row))
      .join("\n")
      .split("TABLE: ");
    for (const scan of scans.filter((each) => each.startsWith(scratch.path(source)))) {
      most = Math.max(most, Number(/partitions=(\d+)/.exec(scan)?.[1]));
    }
  }
  return most;
}

/** What some work costs the server. `countsScans` needs a real cluster, whose back ends can be reached over HTTP. */
export async function costOf(scratch: Scratch, source: string, countsScans: boolean, work: () => Promise<unknown>) {
  const before = countsScans ? await rowsScanned(scratch) : NaN;
  let ms = 0;
  const sent = await statementsOf(async () => (ms = await time(work)));
  const scanned = countsScans ? (await rowsScanned(scratch)) - before : NaN;
  const loads = sent.filter((sql) => sql.startsWith("INSERT"));
  const stateLoads = loads.filter((sql) => sql.split(" ")[2].includes(scratch.stateDatabase));
  return {
    "rows scanned": scanned,
    "source partitions": await partitionsPlanned(scratch, sent, source),
    statements: sent.length,
    "labels beside the targets": loads.length - stateLoads.length,
    "state labels": stateLoads.length,
    ms: Math.round(ms),
  };
}
