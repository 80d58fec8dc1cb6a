import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { count, createTidemark, defineRollup } from "../../dist/index.js";
import { Client } from "../../dist/engines/doris/client.js";
import { QUERY_PORT } from "../../dist/engines/doris/engine.js";
import { load } from "../../dist/engines/doris/load.js";
import { parseAddress } from "../../dist/engines/mysql-wire/address.js";
import { interleave, passesOf, time } from "../timing.js";
import { DAY, MINUTE } from "./contender.js";

const SEED_ROWS = 1000;
const SETTINGS = { zone: "UTC", timeout: 60 * MINUTE };

function datetime(ms: number): string {
  return `'${new Date(ms).toISOString().slice(0, 19).replace("T", " ")}'`;
}

/** Our tick against the scheduled statement that it replaces, in a database of its own, which it drops again. */
export async function raceOnDoris(serverUrl: string, rows: number, rounds: number): Promise<Record<string, number>> {
  const database = `tidemark_bench_${randomBytes(4).toString("hex")}`;
  const job = defineRollup({
    name: "bench",
    source: { table: `${database}.calls`, timeColumn: "ge_time", timeZone: "UTC" },
    target: `${database}.tidemark_1m`,
    measures: { calls: count() },
  });
  const connection = { url: serverUrl, stateDatabase: database, replicas: 1 };
  const tidemark = await createTidemark({ connections: { default: connection }, jobs: [job] });
  // The peer gets what a tick has: an open connection, the same session, and a wait until its rows are visible.
  const client = new Client(parseAddress(serverUrl, [], QUERY_PORT));
  const run = async (text: string) => (await client.send(text, SETTINGS)).rows;
  let loads = 0;
  const fill = (name: string, select: string) => {
    const label = `bench_${++loads}`;
    return load(
      client,
      { database, label, table: `${database}.${name}` },
      `INSERT INTO ${database}.${name} WITH LABEL ${label} ${select}`,
      SETTINGS,
    );
  };
  const table = (name: string, columns: string, key: string) =>
    run(`CREATE TABLE ${database}.${name} (ge_time DATETIME NOT NULL, ${columns}) ${key} KEY (ge_time)
      AUTO PARTITION BY RANGE (date_trunc(ge_time, 'day')) () DISTRIBUTED BY HASH (ge_time) BUCKETS 4
      PROPERTIES ("replication_num" = "1")`);
  const insert = (from: number, length: number) => {
    const values = Array.from(
      { length: SEED_ROWS },
      (_, index) => `(${datetime(from + (index * length) / SEED_ROWS)}, ${index % 10})`,
    );
    return fill("calls", `VALUES ${values.join(", ")}`);
  };
  const rollup = (where: string) =>
    `SELECT date_trunc(ge_time, 'minute') AS bucket_at, count(*) AS calls FROM ${database}.calls ${where} GROUP BY date_trunc(ge_time, 'minute')`;
  let now = Math.floor(Date.now() / DAY - 1) * DAY;
  await run(`CREATE DATABASE ${database}`);
  console.error(`If this is cut short, run: DROP DATABASE ${database} FORCE;`);
  try {
    await table("calls", "app_id INT NOT NULL", "DUPLICATE");
    await table("subquery_1m", "calls BIGINT NOT NULL", "UNIQUE");
    // A week of rows, doubled until there are enough, each copy a little earlier.
    await insert(now - 7 * DAY, 7 * DAY);
    for (let copies = 1; copies * SEED_ROWS < rows; copies *= 2) {
      await fill("calls", `SELECT seconds_add(ge_time, -${Math.ceil(302 / copies)}), app_id FROM ${database}.calls`);
    }
    await fill("subquery_1m", rollup(""));
    await passesOf(tidemark.run({ now: new Date(now) }));
    const anchor = `(SELECT minutes_add(max(ge_time), -5) FROM ${database}.subquery_1m)`;
    const contenders = [
      { name: "tidemark", tick: () => passesOf(tidemark.run({ kind: "tick", now: new Date(now) })) },
      {
        name: "subquery",
        tick: () => fill("subquery_1m", rollup(`WHERE ge_time >= ${anchor}`)),
      },
    ];
    const before = () => insert((now += MINUTE) - MINUTE, MINUTE);
    const medians = await interleave(contenders, { rounds, warmUp: 1, before }, ({ tick }) => time(tick));
    const expected = await run(`${rollup("")} ORDER BY 1`);
    for (const { name } of contenders) {
      assert.deepEqual(
        await run(`SELECT ge_time AS bucket_at, calls FROM ${database}.${name}_1m ORDER BY 1`),
        expected,
      );
    }
    return medians;
  } finally {
    await tidemark.close();
    // Without FORCE its rows would fill the recycle bin for a day.
    await run(`DROP DATABASE ${database} FORCE`).finally(() => client.close());
  }
}
