import pg from "pg";
import { count, defineQueueRollup, sum } from "tidemark";
import { expect, onTestFinished } from "vitest";
import { succeeds } from "../support/world.js";

/** Drains `q(ts, v)` into `q_1m(ts, n, s)`. `rollup` changes that one rollup. */
export function queue({ source, rollup, ...options }: any = {}) {
  return defineQueueRollup({
    name: "q",
    source: { table: "q", timeColumn: "ts", timeZone: "UTC", ...source },
    rollups: [{ target: "q_1m", measures: { n: count(), s: sum("v") }, ...rollup }],
    ...options,
  });
}

/** Applies a job that has never been applied, and returns the error of that, if any. */
async function applyIfNew(tidemark) {
  const [status] = (await tidemark.status()).jobs;
  return status?.queue ? undefined : (await tidemark.apply()).errors?.[0].error;
}

export async function drain(tidemark) {
  expect(await applyIfNew(tidemark)).toBeUndefined();
  return (await succeeds(tidemark.run({ kind: "tick" })))[0];
}

/** The error of a first apply, or else of a tick, that must fail. */
export async function failure(tidemark) {
  return (await applyIfNew(tidemark)) ?? (await tidemark.run({ kind: "tick" })).passes[0].error;
}

export async function connect(url) {
  const client = new pg.Client({ connectionString: url }).on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

/** Returns a way to get every payload that has been committed on a channel so far. */
export async function listen(url, channel) {
  const client = await connect(url);
  const payloads: string[] = [];
  client.on("notification", ({ payload }) => payloads.push(payload));
  await client.query(`LISTEN ${channel}; LISTEN fence`);
  return async () => {
    // Notifications come in the order of their commits, and a session's own before its reply.
    await client.query("NOTIFY fence, 'fence'");
    return payloads.filter((payload) => payload !== "fence");
  };
}
