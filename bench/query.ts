// A week by day with the live tail: `query` beside a GROUP BY over the source and TimescaleDB's real-time aggregates.
// Usage: npx jiti bench/query.ts [--rows N] [--rounds N]
import { deepStrictEqual } from "node:assert";
import { parseArgs } from "node:util";
import pg from "pg";
import { count, createTidemark, defineRollup, sql, sum } from "../src/index.js";
import { startPostgres } from "../test/servers/postgres.js";
import { DAY, MINUTE, rollup, SETTINGS, timestamp } from "./peers/contender.js";
import { interleave, passesOf, time } from "./timing.js";
import { DAYS, insertCalls, loadWorkload, query, ROWS } from "./workload.js";

const { values } = parseArgs({ options: { rows: { type: "string" }, rounds: { type: "string" } } });
const [rows, rounds] = [Number(values.rows ?? ROWS), Number(values.rounds ?? 500)];

/** The last tick is at the middle of a day and of an hour, so each level has an average number of rows to give. */
const TICK = Math.floor(Date.now() / DAY - 1) * DAY + 750 * MINUTE;
/** A minute of rows has come since. */
const NOW = TICK + MINUTE;
const WEEK = { from: TICK - 750 * MINUTE - 6 * DAY, to: TICK - 750 * MINUTE + DAY };
const IN_WEEK = `ge_time >= ${timestamp(WEEK.from)} AND ge_time < ${timestamp(WEEK.to)}`;
const SHAPES = { "7 totals": [], "7 days of 50 keys": ["app_id", "interface_code"] };
const MEASURES = ["calls", "failures", "latency"];
const LATE_ROWS = 50;

interface Contender {
  readonly name: string;
  readonly ask: () => Promise<Record<string, any>[]>;
}

/** With no lookback, the source is read from the last tick on, as it is by an aggregate with no offset. */
const JOBS = [
  { label: "Tidemark", name: "calls", lookback: undefined },
  { label: "Tidemark, no lookback", name: "newest_calls", lookback: "0s" },
] as const;

const DEFINITIONS = JOBS.map(({ name, lookback }) =>
  defineRollup({
    name,
    lookback,
    source: { table: "calls", timeColumn: "ge_time" },
    target: `${name}_1m`,
    timeZone: "UTC",
    dimensions: ["app_id", "interface_code"],
    measures: { calls: count(), failures: count({ where: sql`result_status = 0` }), latency: sum("latency_ms") },
    levels: { "1h": `${name}_1h`, "1d": `${name}_1d` },
  }),
);

const SUMS = MEASURES.map((name) => `sum(${name})::bigint AS ${name}`).join(", ");

/**
 * A real-time aggregate reads the source only after the time that it has materialized, so it misses a late row before
 * that. `query` counts those of the last five minutes, its default `lookback`. So TimescaleDB races twice: refreshed as
 * far as it can be, and with the `end_offset` that gives the same answers as `query`.
 */
const AGGREGATES = [
  { name: "TimescaleDB, no offset", prefix: "newest", refreshedTo: TICK },
  { name: "TimescaleDB, 5m offset", prefix: "offset", refreshedTo: TICK - 5 * MINUTE },
];

/** Each aggregate reads the one below, and adds what that has not materialized. */
async function setUpTimescale(run: (text: string) => Promise<unknown>): Promise<void> {
  await run("CREATE EXTENSION timescaledb");
  await run("CREATE TABLE timescale (LIKE calls)");
  await run("SELECT create_hypertable('timescale', by_range('ge_time', INTERVAL '1 day'))");
  await run("INSERT INTO timescale SELECT * FROM calls");
  const above = (input: string, width: string): string =>
    `SELECT time_bucket('${width}', ge_time) AS ge_time, app_id, interface_code, ${SUMS} FROM ${input} GROUP BY 1, 2, 3`;
  for (const { prefix, refreshedTo } of AGGREGATES) {
    for (const [grain, select] of Object.entries({
      "1m": rollup("timescale", "", "time_bucket('1m', ge_time)"),
      "1h": above(`${prefix}_1m`, "1h"),
      "1d": above(`${prefix}_1h`, "1d"),
    })) {
      await run(`CREATE MATERIALIZED VIEW ${prefix}_${grain} WITH (timescaledb.continuous,
        timescaledb.materialized_only = false, timescaledb.create_group_indexes = false) AS ${select} WITH NO DATA`);
      await run(`CALL refresh_continuous_aggregate('${prefix}_${grain}', NULL, ${timestamp(refreshedTo)})`);
    }
  }
}

function comparable(answer: readonly Record<string, any>[], keys: readonly string[]): string[] {
  return answer.map((row) =>
    [new Date(row.time).toISOString(), ...[...keys, ...MEASURES].map((name) => row[name])].join(" "),
  );
}

const server = await startPostgres({ settings: SETTINGS });
const { url } = server;
const client = new pg.Client(url);
const tidemark = await createTidemark({ connections: { default: url }, jobs: DEFINITIONS });
try {
  const [timescale] = await query(
    url,
    "SELECT default_version AS version FROM pg_available_extensions WHERE name = 'timescaledb'",
  );
  if (timescale) await query(url, "ALTER SYSTEM SET shared_preload_libraries = timescaledb");
  await server.restart();
  await client.connect();
  const run = async (text: string) => (await client.query(text)).rows;
  await loadWorkload(url, { rows, to: TICK });
  await passesOf(tidemark.run({ now: new Date(TICK) }));
  if (timescale) await setUpTimescale(run);
  await run(insertCalls(Math.ceil(rows / DAYS / 1440), TICK, NOW));
  if (timescale) await run(`INSERT INTO timescale SELECT * FROM calls WHERE ge_time >= ${timestamp(TICK)}`);
  await run("VACUUM ANALYZE");

  const figures: Record<string, Record<string, number>> = {};
  let contenders: Contender[] = [];
  for (const [shape, keys] of Object.entries(SHAPES)) {
    const places = ["1", ...keys].join(", ");
    const select = (bucket: string, measures: string, table: string, isGrouped = true): string =>
      `SELECT ${[`${bucket} AS time`, ...keys, measures].join(", ")} FROM ${table} WHERE ${IN_WEEK}` +
      `${isGrouped ? ` GROUP BY ${places}` : ""} ORDER BY ${places}`;
    const plain = "count(*) AS calls, sum(1 - result_status) AS failures, sum(latency_ms) AS latency";
    const source = {
      name: "GROUP BY",
      ask: () => run(select("date_bin('1d', ge_time, '2000-01-01Z')", plain, "calls")),
    };
    const options = { from: new Date(WEEK.from), to: new Date(WEEK.to), step: "1d", groupBy: keys };
    const fromDays = (prefix: string): string =>
      select("ge_time", keys.length > 0 ? MEASURES.join(", ") : SUMS, `${prefix}_1d`, keys.length === 0);
    contenders = [
      ...JOBS.map(({ label, name }) => ({ name: label, ask: async () => (await tidemark.query(name, options)).rows })),
      ...(timescale ? AGGREGATES : []).map(({ name, prefix }) => ({ name, ask: () => run(fromDays(prefix)) })),
    ];
    const expected = comparable(await source.ask(), keys);
    deepStrictEqual(expected.length, keys.length > 0 ? 350 : 7, "too few rows to give each key one every day");
    const measure = async ({ name, ask }: Contender): Promise<number> => {
      let answer: Record<string, any>[] = [];
      const ms = await time(async () => (answer = await ask()));
      deepStrictEqual(comparable(answer, keys), expected, `${name} gave another answer than the GROUP BY`);
      return ms;
    };
    const medians = {
      ...(await interleave([source], { rounds: 5 }, measure)),
      ...(await interleave(contenders, { rounds, warmUp: rounds }, measure)),
    };
    const row = [
      ...Object.entries(medians).map(([name, ms]) => [`${name}, ms`, Number(ms.toFixed(2))]),
      ...Object.entries(medians)
        .filter(([name]) => !name.startsWith("Tidemark"))
        .map(([name, ms]) => [`${name} / Tidemark`, Number((ms / medians.Tidemark).toFixed(2))]),
    ] as [string, number][];
    for (const [name, figure] of row) figures[name] = { ...figures[name], [shape]: figure };
  }
  // The ordinary workload has late rows. Only the contenders that read the last five minutes can count them.
  await run(insertCalls(LATE_ROWS, TICK - 4 * MINUTE, TICK));
  if (timescale) await run(insertCalls(LATE_ROWS, TICK - 4 * MINUTE, TICK).replace("INTO calls", "INTO timescale"));
  const [{ n }] = await run(`SELECT count(*) AS n FROM calls WHERE ${IN_WEEK}`);
  for (const { name, ask } of contenders) {
    const counted = (await ask()).reduce((total, { calls }) => total + Number(calls), 0);
    figures[`${name}, ms`][`late rows missed, of ${LATE_ROWS}`] = Number(n) - counted;
  }
  const [{ server_version: version }] = await run("SHOW server_version");
  const peer = timescale ? `TimescaleDB ${timescale.version}` : "TimescaleDB is not installed";
  console.log(
    `${rows.toLocaleString("en-US")} rows on PostgreSQL ${version}; ${peer}. Every timed answer equals the GROUP BY.`,
  );
  console.table(figures);
} finally {
  await Promise.all([client.end(), tidemark.close()]);
  await server.stop();
}
