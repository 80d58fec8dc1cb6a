import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { count, createTidemark, defineRollup, sum } from "../dist/index.js";
import { postgresBin } from "../test/servers/postgres.js";
import { passesOf } from "./timing.js";
import { countDifferences, query } from "./workload.js";

const HISTORY_SECONDS = 60 * 86_400;
const WARM_UP_MS = 3000;
const ALONE_MS = 5000;

interface Options {
  readonly rows: number;
  /** 0 for a plain table. */
  readonly partitions: number;
  /** Statements a second. */
  readonly rate: number;
}

/** The source's rows lie `step` seconds apart, from `from`. All are in epoch seconds. */
interface History {
  readonly from: number;
  readonly step: number;
  readonly rows: number;
}

async function createSource(url: string, { rows, partitions }: Options): Promise<History> {
  const step = Math.max(Math.floor(HISTORY_SECONDS / rows), 1);
  const from = Math.floor(Date.now() / 1000) - step * rows;
  await query(
    url,
    `CREATE TABLE events (ts timestamptz NOT NULL, app int NOT NULL, region int NOT NULL, v int NOT NULL)
    ${partitions > 0 ? "PARTITION BY RANGE (ts)" : ""}; CREATE INDEX ON events (ts)`,
  );
  const edge = (index: number): string =>
    index === partitions ? "MAXVALUE" : `to_timestamp(${from + Math.floor((index * step * rows) / partitions)})`;
  const creations = Array.from(
    { length: partitions },
    (_, index) =>
      `CREATE TABLE events_${index} PARTITION OF events FOR VALUES FROM (${edge(index)}) TO (${edge(index + 1)})`,
  );
  while (creations.length > 0) await query(url, creations.splice(0, 100).join("; "));
  await query(
    url,
    `INSERT INTO events SELECT to_timestamp(${from} + i::bigint * ${step}), i % 5, i % 3, i % 100
    FROM generate_series(0, ${rows - 1}) i`,
  );
  await query(url, "VACUUM ANALYZE events");
  return { from, step, rows };
}

/** One statement to a transaction: inserts at the present, and updates and deletes anywhere in the history. */
function startPgbench(url: string, { from, step, rows }: History, rate: number) {
  const folder = mkdtempSync(join(tmpdir(), "tidemark-pgbench-"));
  const someRow = `\\set at ${from} + ${step} * random(0, ${rows - 1})\n`;
  const scripts = {
    "insert.sql@8": "INSERT INTO events (ts, app, region, v) VALUES (now(), 1, 1, 1);",
    "update.sql@1": `${someRow}UPDATE events SET v = v + 1 WHERE ts = to_timestamp(:at);`,
    "delete.sql@1": `${someRow}DELETE FROM events WHERE ts = to_timestamp(:at);`,
  };
  for (const [name, text] of Object.entries(scripts)) writeFileSync(join(folder, name.split("@")[0]), `${text}\n`);
  const files = Object.keys(scripts).map((name) => `--file=${name}`);
  const child = spawn(postgresBin("pgbench"), ["-n", "-c4", "-T86400", `-R${rate}`, "--log", ...files, url], {
    cwd: folder,
    stdio: ["ignore", "ignore", "pipe"],
  });
  let stderr = "";
  child.stderr.on("data", (data) => (stderr += data));
  const closed = once(child, "close");
  return async function stop() {
    // This is how pgbench's own timer ends a run.
    child.kill("SIGALRM");
    const [code] = await closed;
    const lines = readdirSync(folder)
      .filter((name) => name.startsWith("pgbench_log"))
      .flatMap((name) => readFileSync(join(folder, name), "utf8").trim().split("\n"))
      .map((line) => line.split(" "));
    rmSync(folder, { recursive: true });
    // A deadlock is logged as "failed". Any other error ends its client, and the run's exit code tells.
    const errors = [
      ...lines.filter(([, , latency]) => latency === "failed").map(() => "a deadlock or a serialization failure"),
      ...(code === 0 ? [] : (stderr.match(/^.*client \d+ .*$/gm) ?? [stderr])),
    ];
    const statements = lines
      .filter(([, , latency]) => latency !== "failed")
      .map(([, , latency, , seconds, micros, lag]) => ({
        endedAt: Number(seconds) * 1000 + Number(micros) / 1000,
        // Under a rate, latency counts from the scheduled start, and `lag` is the part before the statement was sent.
        ms: (Number(latency) - Number(lag)) / 1000,
      }));
    return { errors, statements };
  };
}

function open(url: string, dimensions: string[]) {
  const job = defineRollup({
    name: "events",
    source: { table: "events", timeColumn: "ts", retention: "forever" },
    target: "events_1h",
    grain: "1h",
    dimensions,
    measures: { n: count(), s: sum("v") },
    levels: { "1d": "events_1d" },
    track: { by: "xid" },
  });
  return createTidemark({ connections: { default: url }, jobs: [job] });
}

/** Runs pgbench against a source while it is set up for tracking, backfilled, rebuilt and swept. */
export async function measureWriters(url: string, options: Options) {
  const history = await createSource(url, options);
  const [first, changed] = [await open(url, ["app"]), await open(url, ["app", "region"])];
  const apply = async (tidemark: typeof first): Promise<void> => {
    const result = await tidemark.apply();
    assert.equal(result.errors, undefined, JSON.stringify(result.errors));
  };
  const work = {
    "pgbench alone": () => sleep(ALONE_MS),
    "apply by xid": () => apply(first),
    backfill: () => passesOf(first.run({ kind: "backfill" })),
    rebuild: () => apply(changed),
    "tick and sweep": async () => {
      for (const kind of ["tick", "daily"] as const) await passesOf(changed.run({ kind }));
    },
  };
  const spans: { phase: string; from: number; to: number }[] = [];
  const stop = startPgbench(url, history, options.rate);
  let written: Awaited<ReturnType<typeof stop>>;
  try {
    try {
      await sleep(WARM_UP_MS);
      for (const [phase, run] of Object.entries(work)) {
        const from = Date.now();
        await run();
        spans.push({ phase, from, to: Date.now() });
      }
    } finally {
      written = await stop();
    }
    await passesOf(changed.run({ kind: "tick" }));
  } finally {
    await Promise.all([first.close(), changed.close()]);
  }
  const phases = spans.map(({ phase, from, to }) => {
    const during = written.statements.filter(({ endedAt, ms }) => endedAt >= from && endedAt - ms <= to);
    const longestMs = Math.ceil(during.reduce((longest, { ms }) => Math.max(longest, ms), 0));
    return { phase, seconds: Math.round((to - from) / 100) / 10, statements: during.length, longestMs };
  });
  const differences = await countDifferences(
    url,
    "SELECT ts, app, region, n, s FROM events_1h",
    "SELECT date_trunc('hour', ts), app, region, count(*), sum(v) FROM events GROUP BY 1, 2, 3",
  );
  return { phases, errors: written.errors, differences };
}
