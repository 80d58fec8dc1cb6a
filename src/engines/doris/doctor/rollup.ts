import { defineRollup } from "../../../define/rollup.js";
import { avg, count, countDistinct, last, max, quantile, sum, topK } from "../../../measures/index.js";
import { formatPosition } from "../../../time/axis.js";
import { floorTo } from "../../../time/calendar.js";
import { HOUR, MINUTE, SECOND } from "../../../time/duration.js";
import type { Trial } from "../../engine.js";
import { createDorisDatabase } from "../database.js";
import { expectSame, type Sandbox } from "./sandbox.js";

/** Runs a job through the whole engine, and checks it against plain SQL and against values worked out beforehand. */
export async function tryRollup(sandbox: Sandbox, trial: Trial): Promise<void> {
  const { database, options } = sandbox;
  const source = await sandbox.table({
    columns: [
      "id BIGINT NOT NULL",
      "ts DATETIME NOT NULL",
      "k VARCHAR(8) NULL",
      "v BIGINT NULL",
      "seq BIGINT NOT NULL",
    ],
    key: ["id"],
  });
  const job = defineRollup({
    name: "doctor",
    source: { table: `${database}.${source.name}`, timeColumn: "ts", timeZone: "UTC", retention: "forever" },
    target: `${database}.minutes`,
    dimensions: ["k"],
    measures: {
      n: count(),
      total: sum("v"),
      mean: avg("v"),
      most: max("v"),
      newest: last("v"),
      kinds: countDistinct("v"),
      middle: quantile("v", 0.5),
      usual: topK("v", 1),
    },
    levels: { "1h": `${database}.hours` },
    sweeps: false,
    timeout: "1m",
  });
  const engine = createDorisDatabase({ ...options, stateDatabase: database, buckets: 1 });
  try {
    const start = floorTo(await engine.now(), HOUR) - 2 * HOUR;
    const insert = (...rows: [id: number, after: number, k: string, v: number | "NULL"][]): Promise<unknown> => {
      const values = rows.map(([id, after, k, v]) => `(${id}, '${formatPosition(start + after)}', ${k}, ${v}, 1)`);
      return sandbox.load(source.path, `(id, ts, k, v, seq) VALUES ${values.join(", ")}`);
    };
    const check = async (known: string): Promise<void> => {
      await trial.rollUp(engine.target, job);
      for (const unit of ["minute", "hour"]) {
        const table = sandbox.path(`${unit}s`);
        const plain = `SELECT date_trunc(ts, '${unit}') AS t, k, count(*) AS n, sum(v) AS total FROM ${source.path} GROUP BY 1, 2`;
        expectSame(
          `the ${unit}s`,
          await sandbox.read(`SELECT ts, k, n, total FROM ${table}`),
          await sandbox.read(plain),
        );
      }
      const measures = `SELECT mean, most, newest, kinds, middle, usual FROM ${sandbox.path("minutes")} WHERE k = 'a'`;
      expectSame("the measures", await sandbox.read(measures), [known]);
    };
    await insert(
      [1, 0, "'a'", 5],
      [2, SECOND, "'a'", 5],
      [3, 2 * SECOND, "'a'", -1],
      [4, 3 * SECOND, "'a'", "NULL"],
      [5, MINUTE, "NULL", 2],
      [6, HOUR, "'b'", 3],
    );
    await check('3 5 -1 2 5 [{"value":5,"count":2}]');
    await insert([7, 4 * SECOND, "'a'", 1], [8, MINUTE, "NULL", 4]);
    await sandbox.client.send(`DELETE FROM ${source.path} WHERE id = 6`);
    await check('2.5 5 1 3 3 [{"value":5,"count":2}]');
  } finally {
    await engine.close();
  }
}
