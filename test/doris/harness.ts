import { count, createTidemark, defineRollup, sum } from "tidemark";
import { expect, inject, onTestFinished } from "vitest";
import { compileJob } from "../../src/define/compile.js";
import { createDorisDatabase } from "../../src/engines/doris/database.js";
import { connectDoris, startDoris } from "./double/index.js";

export const mariadbUrl = inject("mariadbUrl");

export const BY_DAY = "AUTO PARTITION BY RANGE (date_trunc(ts, 'day')) () DISTRIBUTED BY HASH (ts) BUCKETS 1";
export const EVENTS = `CREATE TABLE events (ts DATETIME(3) NOT NULL, k VARCHAR(16) NULL, v BIGINT NULL) DUPLICATE KEY (ts) ${BY_DAY}`;
/** A target as a person would have made it, with no sequence column. */
export const ADOPTED = `CREATE TABLE totals (ts DATETIME NOT NULL, k VARCHAR(16) NULL, n BIGINT NOT NULL, s BIGINT NULL) UNIQUE KEY (ts, k) ${BY_DAY}`;

/** A load of no rows, which asks about its label. */
export const isSpend = ({ sql }) => sql.includes("no_rows.*");
const loadInto = (name) => (sent) => sent.kind === "insert" && sent.table === name && !isSpend(sent);
export const DATA_LOAD = loadInto("dw.totals");
export const STATE_LOAD = loadInto("tidemark.jobs");

/** `10:01` is that time on 2025-03-10, and `03-09 10:01` the day before. */
export const at = (time) => (time.includes(" ") ? `2025-${time}` : `2025-03-10 ${time}`);

export const job = (options = {}) =>
  defineRollup({
    name: "totals",
    source: { table: "events", timeColumn: "ts", retention: "forever" },
    target: "totals",
    sweeps: false,
    ...(!options.query && { dimensions: ["k"], measures: { n: count(), s: sum("v") } }),
    ...options,
  });

/** A double with an `events` table. Everything made from it is closed when the test ends. */
export async function setUp({ tables = [EVENTS], onEnd = onTestFinished, ...options } = {}) {
  const doris = await startDoris({ mariadbUrl, ...options });
  const last = doris.frontEnds.at(-1);
  const client = await connectDoris(doris.url.replace(doris.frontEnds[0].host, last.host));
  client.on("error", () => {});
  const opened = [];
  onEnd(async () => {
    client.destroy();
    await doris.stop();
    await Promise.all(opened.map((each) => each.close()));
  });
  const rows = async (sql) =>
    (await client.query({ sql, rowsAsArray: true, typeCast: (field) => field.string("utf8") }))[0];
  await rows("SET delete_without_partition = true");
  for (const table of tables) await rows(table);
  const keep = (each) => opened[opened.push(each) - 1];

  return {
    doris,
    rows,
    /** Each row is a time and the other columns. */
    insert: (...list) =>
      client.query("INSERT INTO events VALUES ?", [list.map(([time, ...rest]) => [at(time), ...rest])]),
    open: async (definition = job(), connection = {}) =>
      keep(
        await createTidemark({
          connections: { default: { url: doris.url, ...connection } },
          jobs: [definition].flat(),
        }),
      ),
    engine: (connection = {}) => keep(createDorisDatabase({ url: doris.url, ...connection })),
    expectEqualToSource: async (table = "totals", unit = "minute") => {
      expect(await rows(`SELECT ts, k, n, s FROM ${table} ORDER BY 1, 2`)).toEqual(
        await rows(
          `SELECT CAST(date_trunc(ts, '${unit}') AS DATETIME), k, count(*), sum(v) FROM events GROUP BY 1, 2 ORDER BY 1, 2`,
        ),
      );
    },
  };
}

/** A job that has run once, at 10:01, and has two more rows to count. */
export async function running({ definition = job(), connection = {}, ...options } = {}) {
  const scene = await setUp(options);
  await scene.insert(["10:00:10", "a", 1], ["10:00:20", null, 2]);
  const tidemark = await scene.open(definition, connection);
  expectSuccess(await tidemark.run({ now: at("10:01") }));
  await scene.insert(["10:00:30", "a", 4], ["10:01:10", "b", 8]);
  const tick = async (time = "10:02") => (await tidemark.run({ kind: "tick", now: at(time) })).passes[0];
  const writerOn = (engine) => engine.target.bind(compileJob(definition));
  return { ...scene, tidemark, tick, writerOn };
}

export function expectSuccess({ passes }) {
  expect(passes.filter(({ outcome }) => outcome !== "success")).toEqual([]);
  expect(passes).not.toEqual([]);
}

/** What the double received while some work ran. */
export async function sentDuring(doris, work) {
  const from = doris.log.length;
  await work();
  return doris.log.slice(from);
}

export const bothWays = (name) => [{ [name]: false }, { [name]: true }];
