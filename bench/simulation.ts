// Runs the seeded histories of test/simulation/, and prints a running count. Exits 1 if any of them fails.
// Usage: npx jiti bench/simulation.ts [histories] [first seed] [URL of a Doris or PostgreSQL server]
// With no URL it starts a PostgreSQL of its own. On a given server it touches only databases that it creates and drops.
import { randomBytes } from "node:crypto";
import { startPostgres } from "../test/servers/postgres.js";
import { Simulation } from "../test/simulation/history.js";

const [histories = 100, firstSeed = 0] = process.argv.slice(2, 4).map(Number);
// The tables are tiny, so most of the server's work is planning. Each history leaves dead rows in the catalogs.
const settings = { jit: "off", full_page_writes: "off", join_collapse_limit: "1", autovacuum_naptime: "10s" };
const server = process.argv[4] ? undefined : await startPostgres({ settings });
const url = process.argv[4] ?? server.url;
const dialect = url.startsWith("doris") ? "doris" : "postgres";
const name = `tidemark_simulation_${randomBytes(4).toString("hex")}`;
const stateDatabase = `${name}_state`;

const admin = new Simulation(dialect, { url });
await admin.sql(`CREATE DATABASE ${name}`);
const own = Object.assign(new URL(url), { pathname: `/${name}` }).href;
const simulation = new Simulation(dialect, { url: own, ...(dialect === "doris" && { stateDatabase, buckets: 1 }) });
let isStopped = false;
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => (isStopped = true));

const failed: number[] = [];
const startedAt = performance.now();
try {
  for (let done = 1; done <= histories && !isStopped; done++) {
    const seed = firstSeed + done - 1;
    await simulation.live(seed).catch((error: Error) => {
      failed.push(seed);
      console.log(`${error.message}\n`);
    });
    if (done % Math.ceil(histories / 100) !== 0 && done < histories) continue;
    const { user, system } = process.cpuUsage();
    const each = (ms: number): string => `${(ms / 1000 / done).toFixed(2)} s`;
    const cost = `${each(performance.now() - startedAt)} each, with ${each((user + system) / 1000)} of the runner's CPU`;
    console.log(`${done} of ${histories} histories, ${failed.length} failed; ${cost}`);
  }
} finally {
  await simulation.close();
  if (dialect === "postgres") await admin.sql(`DROP DATABASE ${name}`);
  else for (const each of [name, stateDatabase]) await admin.sql(`DROP DATABASE IF EXISTS ${each} FORCE`);
  await admin.close();
  await server?.stop();
}
console.table(simulation.tally);
if (failed.length > 0) console.log(`Failed seeds: ${failed.join(", ")}`);
process.exitCode = failed.length > 0 ? 1 : 0;
