// Two runners race on each of several jobs on a real Doris, while runners, the back end and the front end are killed in
// mid-load. Every round ends with a comparison against a plain GROUP BY. Use it only on a cluster that you may crash.
// Usage: npx jiti bench/doris/faults.ts --url doris://… --back-end COMMAND --front-end COMMAND [--faults N] [--seed N]
// Each command must kill that process with SIGKILL, and start it again.
import assert from "node:assert/strict";
import { type ChildProcess, exec, fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs, promisify } from "node:util";
import pRetry from "p-retry";
import { MINUTE } from "../peers/contender.js";
import { datetime, Scratch } from "./scratch.js";

const text = { type: "string" } as const;
const { values } = parseArgs({ options: { url: text, "back-end": text, "front-end": text, faults: text, seed: text } });
assert.ok(values.url && values["back-end"] && values["front-end"], "Give --url, --back-end and --front-end.");

/** A killed runner holds its job for 90 seconds, so several jobs go on at once. */
const JOBS = ["created", "adopted", "copy", "created", "adopted", "copy", "created", "adopted"] as const;
const CYCLE = ["runner", "runner", "back-end", "runner", "runner", "front-end", "runner"] as const;
const START = Date.parse("2025-12-31T23:55:00Z");

let state = Number(values.seed ?? 1);
const below = (limit: number) => (state = (state * 48_271) % 2_147_483_647) % limit;
const faults = Array.from({ length: Number(values.faults ?? 56) }, (_, index) => CYCLE[index % CYCLE.length]);
const scratch = new Scratch(values.url);
const totals = { runner: 0, "back-end": 0, "front-end": 0, rounds: 0, "rows wrong": 0 };
const errors = new Map<string, string>();
let outage: Promise<unknown> | undefined;
/** Sources are changed only while the server is up, so that no change lands after the lookback has passed it. */
let changesUnderWay = 0;

const untilItWorks = <T>(work: () => Promise<T>) => pRetry(work, { retries: 200, factor: 1, minTimeout: 2000 });

async function restart(server: "back-end" | "front-end"): Promise<void> {
  await promisify(exec)(values[server] as string);
  await untilItWorks(() => scratch.insert("alive", `VALUES (${datetime(START)}, 1)`));
  outage = undefined;
}

/** Strikes with the first fault that is possible now. */
function strike(runner: ChildProcess): void {
  const index = faults.findIndex((fault) => fault === "runner" || (!outage && changesUnderWay === 0));
  // A server's fault waits for its turn, but not behind many others.
  if (index < 0 || index > 2) return;
  const [fault] = faults.splice(index, 1);
  totals[fault] += 1;
  if (fault === "runner") runner.kill("SIGKILL");
  else outage = restart(fault);
}

async function history(kind: (typeof JOBS)[number], index: number): Promise<() => Promise<void>> {
  const [events, target, hours] = ["events", "target", "hours"].map((name) => `${name}_${index}`);
  const [source, isCopy] = [scratch.path(events), kind === "copy"];
  const job = { name: `job_${index}`, isCopy, source, target: scratch.path(target), hours: scratch.path(hours) };
  await scratch.table(events, "k INT NOT NULL, v BIGINT NOT NULL", "DUPLICATE KEY (ge_time, k)");
  if (kind === "adopted") await scratch.table(target, "k INT NOT NULL, n BIGINT, s BIGINT", "UNIQUE KEY (ge_time, k)");

  let loadsBeforeFault = Infinity;
  const start = async (): Promise<ChildProcess> => {
    const runner = fork(new URL("runner.mjs", import.meta.url), [
      JSON.stringify({ ...job, connection: scratch.connection }),
    ]);
    await once(runner, "message");
    return runner.on("message", ({ isLoading }: any) => {
      if (isLoading && loadsBeforeFault-- === 0) setTimeout(() => strike(runner), below(150));
    });
  };
  const runners = [await start(), await start()];
  /** Whether the run did all that was due. */
  const run = async (which: number, now: number): Promise<boolean> => {
    if (runners[which].killed) runners[which] = await start();
    const runner = runners[which];
    return new Promise((resolve) => {
      const finish = (passes: any[] | undefined) => {
        runner.off("message", hear).off("exit", fail);
        for (const { errorCode, error } of passes ?? []) {
          if (errorCode)
            errors.set(`${errorCode} ${error.replace(/\w*\d\w*/g, "#").slice(0, 90)}`, `${errorCode} ${error}`);
        }
        resolve(passes?.every(({ outcome }) => outcome === "success") ?? false);
      };
      const hear = ({ passes }: any) => passes && finish(passes);
      const fail = () => finish(undefined);
      runner
        .on("message", hear)
        .on("exit", fail)
        .send({ now }, () => {});
    });
  };
  const change = async (from: number, to: number) => {
    for (let current = outage; current; current = outage) await current;
    changesUnderWay += 1;
    const rows = Array.from(
      { length: 300 },
      () => `(${datetime(from + below(to - from))}, ${below(20)}, ${below(100)})`,
    );
    await untilItWorks(() => scratch.insert(events, `VALUES ${rows.join(", ")}`));
    const span = `ge_time >= ${datetime(from)} AND ge_time < ${datetime(to)}`;
    await untilItWorks(() => scratch.run(`DELETE FROM ${source} WHERE ${span} AND k = ${below(20)}`));
    changesUnderWay -= 1;
  };
  const compare = async () => {
    const rollup = (table: string, unit: string) => [
      `SELECT ge_time, k, n, s FROM ${table}`,
      `SELECT date_trunc(ge_time, '${unit}'), k, count(*), sum(v) FROM ${source} GROUP BY 1, 2`,
    ];
    const pairs = isCopy
      ? [[job.target, source].map((table) => `SELECT ge_time, k, v FROM ${table}`)]
      : [rollup(job.target, "minute"), rollup(job.hours, "hour")];
    for (const [stored, right] of pairs) {
      const wrong = await untilItWorks(() => scratch.countDifferences(stored, right));
      if (wrong > 0) console.error(`${wrong} rows differ: ${stored}`);
      totals["rows wrong"] += wrong;
    }
  };

  let now = START;
  const round = async () => {
    const previous = now;
    now += MINUTE * (1 + below(2));
    await change(previous - MINUTE, now);
    loadsBeforeFault = previous === START ? Infinity : 1 + below(4);
    const done = await Promise.all([run(0, now), run(1, now)]);
    for (let isDone = done.includes(true); !isDone; isDone = await run(below(2), now)) await sleep(15_000);
    await compare();
    totals.rounds += 1;
  };
  await round();
  return async () => {
    while (faults.length > 0) {
      await round();
      console.error(JSON.stringify(totals));
    }
    await outage;
    // A load that landed late would show only now.
    await compare();
    for (const runner of runners) runner.kill();
  };
}

await scratch.use(async () => {
  await scratch.table("alive", "n INT", "DUPLICATE KEY (ge_time)");
  const histories = [];
  for (const [index, kind] of JOBS.entries()) histories.push(await history(kind, index));
  await Promise.all(histories.map((goOn) => goOn()));
});
console.log(totals, "Passes that did not succeed said:", [...errors.values()]);
assert.equal(totals["rows wrong"], 0);
