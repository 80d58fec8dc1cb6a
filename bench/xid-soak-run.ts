import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { type Process, Project } from "../test/operations/project.js";
import { postgresBin } from "../test/servers/postgres.js";
import { waitUntil } from "../test/servers/process.js";
import { countDifferences, query } from "./workload.js";

const HISTORY = 20_000;
const UNITS = { "1m": "minute", "1h": "hour", "1d": "day" };
const KEYS = { by_k: "k", by_parity: "v % 2" };

// Sweeps are off and nothing is repaired, so a row missed or doubled once stays wrong.
const job = (name: string) => `defineRollup({
  name: "${name}",
  source: { table: "events", timeColumn: "ts", retention: "forever" },
  target: "${name}_1m",
  dimensions: { key: sql\`${KEYS[name]}\` },
  measures: { n: count(), s: sum("v"), top: max("v") },
  levels: { "1h": "${name}_1h", "1d": "${name}_1d" },
  schedule: "* * * * * *",
  sweeps: false,
  track: { by: "xid" },
})`;
const jobFile = (...names: string[]) =>
  `import { count, defineRollup, max, sql, sum } from "tidemark";\nexport default [${names.map(job).join(", ")}];`;

const TIME = "now() + INTERVAL '1 hour' - random() ^ 4 * INTERVAL '3 days'";
const INSERT = `INSERT INTO events (ts, k, v) VALUES (${TIME}, nullif(floor(random() * 5), 0), random() * 1000);`;
const SOME_ROW = "id = (SELECT max(id) - :back FROM events)";
const BACK = "\\set back random_exponential(0, 5000, 8)";

/** pgbench scripts, by weight. Each transaction changes one old row at most, so none can deadlock. */
const SCRIPTS: [weight: number, lines: string[]][] = [
  [40, [INSERT]],
  [20, ["BEGIN;", INSERT, "\\sleep 5 ms", INSERT, INSERT, "COMMIT;"]],
  [8, ["BEGIN;", INSERT, INSERT, "ROLLBACK;"]],
  [10, ["BEGIN;", "SAVEPOINT a;", INSERT, "RELEASE a;", "SAVEPOINT b;", INSERT, "ROLLBACK TO b;", INSERT, "COMMIT;"]],
  [1, [BACK, "BEGIN;", INSERT, `UPDATE events SET v = v + 1 WHERE ${SOME_ROW};`, "\\sleep 2 s", INSERT, "COMMIT;"]],
  [12, [BACK, `UPDATE events SET ts = ${TIME}, k = 9, v = v + 7 WHERE ${SOME_ROW};`]],
  [9, [BACK, `DELETE FROM events WHERE ${SOME_ROW};`]],
];

/** Two runners, killed at random, race under pgbench. A second job joins halfway. Nothing is repaired at the end. */
export async function runSoak(url: string, seconds: number) {
  await query(
    url,
    `CREATE TABLE events (id bigserial PRIMARY KEY, ts timestamptz NOT NULL, k int, v int NOT NULL);
    INSERT INTO events (ts, k, v) SELECT ${TIME}, i % 5, i % 1000 FROM generate_series(1, ${HISTORY}) i;
    CREATE INDEX ON events (ts)`,
  );
  const folder = mkdtempSync(join(tmpdir(), "tidemark-pgbench-"));
  const scripts = SCRIPTS.flatMap(([weight, lines], index) => {
    writeFileSync(join(folder, `${index}.sql`), `${lines.join("\n")}\n`);
    return ["--file", `${join(folder, `${index}.sql`)}@${weight}`];
  });
  const [first, both] = [new Project(jobFile("by_k")), new Project(jobFile("by_k", "by_parity"))];
  const succeed = async (run: Process) => assert.equal(await run.exit, 0, run.lines.join("\n"));
  try {
    await succeed(first.spawn(url, "apply"));
    let [project, isWriting, kills, ticks] = [first, true, 0, 0];
    const options = ["--no-vacuum", "--client=8", `--time=${seconds}`, "--random-seed=1", ...scripts, url];
    const writing = promisify(execFile)(postgresBin("pgbench"), options).finally(() => (isWriting = false));
    const joining = sleep(seconds * 500).then(async () => {
      await succeed(both.spawn(url, "apply", "by_parity"));
      project = both;
    });
    const keepKilling = async () => {
      while (isWriting) {
        const runner = project.spawn(url, "start");
        // On a busy machine, starting can take as long as the writers run, so some runner must get to tick all the same.
        const hasTicked = () => runner.passes("success", "tick").length > 0;
        await waitUntil("a runner's first tick", () => hasTicked() || (!isWriting && ticks > 0));
        await sleep(Math.random() * 3000);
        await runner.stop("SIGKILL");
        assert.deepEqual(runner.passes("failure"), []);
        ticks += runner.passes("success", "tick").length;
        kills += 1;
      }
    };
    const [{ stdout }] = await Promise.all([writing, joining, keepKilling(), keepKilling()]);
    await succeed(both.spawn(url, "run", "--kind", "tick"));
    await succeed(both.spawn(url, "run"));
    const levels = [];
    for (const [name, key] of Object.entries(KEYS)) {
      for (const [grain, unit] of Object.entries(UNITS)) {
        const oracle = `SELECT date_trunc('${unit}', ts), ${key}, count(*), sum(v), max(v) FROM events GROUP BY 1, 2`;
        const target = `${name}_${grain}`;
        levels.push({
          target,
          differences: await countDifferences(url, `SELECT ts, key, n, s, top FROM ${target}`, oracle),
        });
      }
    }
    return { transactions: Number(/actually processed: (\d+)/.exec(stdout)?.[1]), kills, ticks, levels };
  } finally {
    await Promise.all([first.remove(), both.remove()]);
    rmSync(folder, { recursive: true });
  }
}
