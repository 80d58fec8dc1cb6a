import { createTidemark, defineSync } from "tidemark";
import { expect, inject, onTestFinished } from "vitest";
import { startDoris } from "../doris/double/index.js";
import { openMysql } from "../support/extra-servers.js";
import { at, World } from "../support/world.js";

/** A copy of `e` into `c`. */
export function sync({ source, ...options }: any = {}) {
  return defineSync({
    name: "c",
    source: { table: "e", timeColumn: "ts", timeZone: "UTC", ...source },
    target: "c",
    ...options,
  });
}

/** The same, into `c` on the connection `to`. */
export function syncTo(options: any = {}) {
  return sync({ target: { table: "c", connection: "to" }, ...options });
}

/**
 * A runner whose default connection is one database, and whose connection `to` is another. Its copies on Doris are
 * applied. One that cannot be is refused again by its first pass.
 */
export async function between(from, to, ...jobs) {
  const tidemark = await createTidemark({ connections: { default: from.connection, to: to.connection }, jobs });
  onTestFinished(() => tidemark.close());
  const copies = jobs.filter(({ type }) => type === "sync").map(({ options }) => options.name);
  if (to.dialect === "doris" && copies.length > 0) await tidemark.apply({ jobs: copies, now: at("10:00") });
  return tidemark;
}

/** An empty database on MariaDB, whose default collation folds case and trailing spaces. */
export function openMariadb() {
  return openMysql(inject("mariadbUrl"));
}

/** An empty Doris double, and the means to give it faults. With `http`, rows from elsewhere go by Stream Load. */
export async function openDoris({ http = false, ...options } = {}) {
  const doris = await startDoris({ mariadbUrl: inject("mariadbUrl"), ...options });
  onTestFinished(() => doris.stop());
  return {
    doris,
    world: await World.open("doris", { url: doris.url, ...(http && { streamLoad: doris.streamLoad.url }) }),
  };
}

/** Runs what is due, and returns the first failure's message. */
export async function failure(tidemark, now = "10:05", kind?: string) {
  const { passes } = await tidemark.run({ now: at(now), kind });
  const failed = passes.find(({ outcome }) => outcome === "failure");
  expect(failed).toBeDefined();
  return failed.error;
}

export const written = (passes) => passes.reduce((sum, { rowsWritten }) => sum + rowsWritten, 0);

/** The doctor's errors. */
export const faultsIn = ({ findings }) => findings.filter(({ severity }) => severity === "error");
