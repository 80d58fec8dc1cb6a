import assert from "node:assert/strict";
import { count, createTidemark, defineRollup } from "../../dist/index.js";
import { DAY, MINUTE } from "../peers/contender.js";
import { median, passesOf } from "../timing.js";
import { costOf } from "./cost.js";
import { datetime, Scratch } from "./scratch.js";

const DAYS = 60;
const SEED_ROWS = 1000;
const NEW_ROWS = 100;

export interface RaceOptions {
  readonly rows: number;
  readonly rounds: number;
  readonly countsScans: boolean;
}

/** The median cost of our tick, with three levels, and of the scheduled statement that it replaces, with one. */
export async function raceOnDoris(serverUrl: string, { rows, rounds, countsScans }: RaceOptions) {
  const scratch = new Scratch(serverUrl);
  const job = defineRollup({
    name: "bench",
    source: { table: scratch.path("calls"), timeColumn: "ge_time", timeZone: "UTC" },
    target: scratch.path("tidemark_1m"),
    levels: { "1h": scratch.path("tidemark_1h"), "1d": scratch.path("tidemark_1d") },
    measures: { calls: count() },
  });
  const tidemark = await createTidemark({ connections: { default: scratch.connection }, jobs: [job] });
  const insert = (count: number, from: number, length: number) => {
    const values = Array.from({ length: count }, (_, at) => `(${datetime(from + (at * length) / count)}, ${at % 10})`);
    return scratch.insert("calls", `VALUES ${values.join(", ")}`);
  };
  const rollup = (unit: string, where = "") =>
    `SELECT date_trunc(ge_time, '${unit}') AS bucket_at, count(*) AS calls FROM ${scratch.path("calls")} ${where} GROUP BY 1`;
  // Just after noon, so that the day and the hour have rows, and no sweep falls due.
  let now = Math.floor(Date.now() / DAY - 1) * DAY + DAY / 2 + 10 * MINUTE;

  async function fill(): Promise<void> {
    await scratch.table("calls", "app_id INT NOT NULL", "DUPLICATE KEY (ge_time)");
    await scratch.table("subquery_1m", "calls BIGINT NOT NULL", "UNIQUE KEY (ge_time)");
    // The first rows are doubled until there are enough, each copy a little earlier.
    const gapSeconds = (DAYS * DAY) / SEED_ROWS / 1000;
    await insert(SEED_ROWS, now - DAYS * DAY + gapSeconds * 1000 - 1000, DAYS * DAY);
    for (let copies = 1; copies * SEED_ROWS < rows; copies *= 2) {
      const earlier = `seconds_add(ge_time, -${Math.ceil(gapSeconds / 2 / copies)})`;
      await scratch.insert("calls", `SELECT ${earlier}, app_id FROM ${scratch.path("calls")}`);
    }
    await scratch.insert("subquery_1m", rollup("minute"));
    await passesOf(tidemark.run({ now: new Date(now) }));
  }

  const anchor = `(SELECT minutes_add(max(ge_time), -5) FROM ${scratch.path("subquery_1m")})`;
  const tick = () => passesOf(tidemark.run({ kind: "tick", now: new Date(now) }));
  const contenders = {
    "subquery anchor": () => scratch.insert("subquery_1m", rollup("minute", `WHERE ge_time >= ${anchor}`)),
    "our tick, new rows": tick,
    "our tick, nothing new": tick,
  };

  async function race() {
    await fill();
    const samples = Object.keys(contenders).map(() => [] as Record<string, number>[]);
    // The first round warms up.
    for (let round = 0; round <= rounds; round++) {
      await insert(NEW_ROWS, (now += MINUTE) - MINUTE, MINUTE);
      for (const [index, work] of Object.values(contenders).entries()) {
        const cost = await costOf(scratch, "calls", countsScans, work);
        if (round > 0) samples[index].push(cost);
      }
    }
    const targets = { subquery_1m: "minute", tidemark_1m: "minute", tidemark_1h: "hour", tidemark_1d: "day" };
    for (const [table, unit] of Object.entries(targets)) {
      assert.equal(
        await scratch.countDifferences(`SELECT ge_time, calls FROM ${scratch.path(table)}`, rollup(unit)),
        0,
      );
    }
    const medians = (costs: Record<string, number>[]) =>
      Object.fromEntries(Object.keys(costs[0]).map((name) => [name, median(costs.map((cost) => cost[name]))]));
    return Object.fromEntries(Object.keys(contenders).map((name, index) => [name, medians(samples[index])]));
  }

  return scratch.use(() => race().finally(() => tidemark.close()));
}
