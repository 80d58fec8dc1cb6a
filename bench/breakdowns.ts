// Backfills three daily breakdowns: as levels of one job, and as three jobs. Exits 1 if the one job misses its goals.
// Usage: npm run build && npx jiti bench/breakdowns.ts [--rows N] [--rounds N]
import assert from "node:assert/strict";
import { parseArgs } from "node:util";
import { count, createTidemark, defineRollup, sql, sum } from "../dist/index.js";
import { startPostgres } from "../test/servers/postgres.js";
import { waitUntil } from "../test/servers/process.js";
import { interleave, passesOf, time } from "./timing.js";
import { countDifferences, loadWorkload, query } from "./workload.js";

const GOAL = 0.6;
/** Probes for the first and last row read a few more than the source has. */
const MAX_READINGS = 1.05;
const DIMENSIONS = ["app_id", "interface_code", "result_status"];

const { values } = parseArgs({
  options: { rows: { type: "string", default: "3000000" }, rounds: { type: "string", default: "3" } },
});
const [rows, rounds] = [Number(values.rows), Number(values.rounds)];

const shared = {
  source: { table: "calls", timeColumn: "ge_time", timeZone: "UTC" },
  grain: "1d",
  measures: { calls: count(), failures: count({ where: sql`result_status = 0` }), latency: sum("latency_ms") },
} as const;

const CONTENDERS = [
  {
    name: "one job",
    jobs: [
      defineRollup({
        ...shared,
        name: "all",
        target: "by_all",
        dimensions: DIMENSIONS,
        levels: DIMENSIONS.map((name) => ({ grain: "1d", table: `by_${name}`, dimensions: [name] })),
      }),
    ],
  },
  {
    name: "three jobs",
    jobs: DIMENSIONS.map((name) => defineRollup({ ...shared, name, target: `by_${name}`, dimensions: [name] })),
  },
];

const server = await startPostgres({ fsync: true });
const { url } = server;

/** A session reports what it has read when it ends, so this waits for all others to end. */
async function sourceRowsRead(): Promise<number> {
  const others = "SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
  await waitUntil("the other sessions to end", async () => (await query(url, others)).length === 0);
  const [{ n }] = await query(
    url,
    "SELECT seq_tup_read + idx_tup_fetch AS n FROM pg_stat_user_tables WHERE relname = 'calls'",
  );
  return Number(n);
}

try {
  await loadWorkload(url, { rows, days: 30 });
  const readings: Record<string, number> = {};
  const ms = await interleave(CONTENDERS, { rounds }, async ({ name, jobs }) => {
    const tables = ["all", ...DIMENSIONS].map((each) => `by_${each}`);
    await query(url, `DROP TABLE IF EXISTS ${tables.join(", ")}; DROP SCHEMA IF EXISTS tidemark CASCADE`);
    const before = await sourceRowsRead();
    const tidemark = await createTidemark({ connections: { default: url }, jobs });
    const took = await time(() => passesOf(tidemark.run({ kind: "backfill" }))).finally(() => tidemark.close());
    const read = ((await sourceRowsRead()) - before) / rows;
    console.log(`${name}: ${Math.round(took)} ms, and the source read ${read.toFixed(2)} times`);
    if (readings[name] === undefined) await checkTargets();
    readings[name] = Math.max(read, readings[name] ?? 0);
    return took;
  });
  const ratio = ms["one job"] / ms["three jobs"];
  console.log(`medians: ${Math.round(ms["one job"])} ms against ${Math.round(ms["three jobs"])} ms`);
  console.log(`ratio ${ratio.toFixed(2)}, and the goal is ${GOAL}`);
  if (ratio > GOAL || readings["one job"] > MAX_READINGS) process.exitCode = 1;
} finally {
  await server.stop();
}

async function checkTargets(): Promise<void> {
  for (const name of DIMENSIONS) {
    const oracle = `SELECT date_trunc('day', ge_time, 'UTC'), ${name}, count(*),
      count(*) FILTER (WHERE result_status = 0), sum(latency_ms) FROM calls GROUP BY 1, 2`;
    const stored = `SELECT ge_time, ${name}, calls, failures, latency FROM by_${name}`;
    assert.equal(await countDifferences(url, stored, oracle), 0);
  }
}
