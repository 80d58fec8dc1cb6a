// One daemon runs 100 one-minute jobs on a real Doris under live writes, to see that compaction keeps up with them.
// Usage: npx jiti bench/doris/daemon.ts doris://… [minutes]
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { count, createTidemark, defineRollup, sql } from "../../dist/index.js";
import { MINUTE } from "../peers/contender.js";
import { passesOf } from "../timing.js";
import { datetime, Scratch } from "./scratch.js";

const JOBS = 100;
const minutes = Number(process.argv[3] ?? 15);
const scratch = new Scratch(process.argv[2]);
const source = scratch.path("calls");
const jobs = Array.from({ length: JOBS }, (_, app) =>
  defineRollup({
    name: `calls_${app}`,
    source: { table: source, timeColumn: "ge_time", timeZone: "UTC", where: sql`app_id = ${app}` },
    target: scratch.path(`calls_${app}`),
    measures: { calls: count() },
  }),
);
const write = () =>
  scratch.insert("calls", `VALUES ${jobs.map((_, app) => `(${datetime(Date.now())}, ${app})`).join(", ")}`);

async function mostVersions(table: string): Promise<number> {
  return Math.max(...(await scratch.run(`SHOW TABLETS FROM ${table}`)).map((tablet) => Number(tablet.VersionCount)));
}

await scratch.use(async () => {
  await scratch.table("calls", "app_id INT NOT NULL", "DUPLICATE KEY (ge_time)");
  await write();
  const open = () =>
    createTidemark({
      connections: { default: scratch.connection },
      jobs,
      metrics: { listen: false },
    });
  const [daemon, tidemark] = [await open(), await open()];
  try {
    await passesOf(daemon.run());
    const before = (await tidemark.status()).jobs;
    await daemon.start();
    const most = { state: 0, target: 0 };
    for (const end = Date.now() + minutes * MINUTE; Date.now() < end; await sleep(15_000)) {
      await write();
      most.state = Math.max(most.state, await mostVersions(`${scratch.stateDatabase}.jobs`));
      most.target = Math.max(most.target, await mostVersions(scratch.path("calls_0")));
    }
    await daemon.close();
    // Progress keeps a job's last 20 passes, which holds all of a run of the default length.
    const passes = (await tidemark.status()).jobs.flatMap((job, index) =>
      job.passes.filter(({ at }) => at > before[index].passes[0].at),
    );
    const failures = passes.filter(({ outcome }) => outcome !== "success");
    await passesOf(tidemark.run({ kind: "tick" }));
    let differences = 0;
    for (const app of jobs.keys()) {
      differences += await scratch.countDifferences(
        `SELECT ge_time, calls FROM ${scratch.path(`calls_${app}`)}`,
        `SELECT date_trunc(ge_time, 'minute'), count(*) FROM ${source} WHERE app_id = ${app} GROUP BY 1`,
      );
    }
    console.log({ passes: passes.length, failures, "most versions in a tablet": most, differences });
    assert.equal(failures.length + differences, 0);
  } finally {
    await Promise.all([daemon.close(), tidemark.close()]);
  }
});
