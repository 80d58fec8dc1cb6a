// How long the application's writes wait while Tidemark works. Fails if one fails, or takes over half a second.
// Usage: npx jiti bench/writers.ts [--rows N] [--partitions N] [--rate N]
import { parseArgs } from "node:util";
import { createDatabase, startPostgres } from "../test/servers/postgres.js";
import { measureWriters } from "./writers-run.js";

const MAX_WAIT_MS = 500;

const { values } = parseArgs({
  options: {
    rows: { type: "string", default: "3000000" },
    partitions: { type: "string", default: "1500" },
    rate: { type: "string", default: "200" },
  },
});

// The default number of connections, since it sizes the server's table of locks.
const server = await startPostgres({ fsync: true, settings: { max_connections: "100", shared_buffers: "1GB" } });
try {
  for (const partitions of [0, Number(values.partitions)]) {
    const options = { rows: Number(values.rows), partitions, rate: Number(values.rate) };
    const { phases, errors, differences } = await measureWriters(await createDatabase(server.url), options);
    console.log(partitions === 0 ? "A plain table" : `${partitions} partitions`);
    console.table(phases);
    console.log(`Failed statements: ${errors.length}. Rows that differ from a GROUP BY: ${differences}.`);
    for (const error of errors) console.log(error);
    const isSlow = phases.some(({ statements, longestMs }) => statements === 0 || longestMs > MAX_WAIT_MS);
    if (isSlow || errors.length > 0 || differences > 0) process.exitCode = 1;
  }
} finally {
  await server.stop();
}
