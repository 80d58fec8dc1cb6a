import fc from "fast-check";
import { DateTime } from "luxon";
import { avg, count, max, min, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { Connections } from "../../src/app/connections.js";
import { DAY, HOUR, MINUTE, SECOND } from "../../src/time/duration.js";
import { dorisDouble, embedded, postgres } from "../support/databases.js";
import { rollup } from "../support/world.js";
import { crashAt, startProcess } from "./process.js";

/** Histories for each engine. Unset, a few are run. */
const SEEDS = Number(process.env.TIDEMARK_TEST_SEEDS ?? 0);
const RETENTION = 2 * DAY;

/** Each history runs through one of these moments: a clock change, or the end of a month or year. */
const PLACES = [
  ["America/Havana", "2024-11-03T05:00Z"],
  ["Australia/Lord_Howe", "2024-04-06T15:00Z"],
  ["America/New_York", "2024-11-03T06:00Z"],
  ["Asia/Kathmandu", "2024-12-31T18:15Z"],
  ["America/Sao_Paulo", "2018-11-04T03:00Z"],
  ["Asia/Kolkata", "2024-02-29T18:30Z"],
  ["Europe/Berlin", "2024-03-31T01:00Z"],
  ["America/Sao_Paulo", "2018-02-18T02:00Z"],
  ["Australia/Lord_Howe", "2024-10-05T15:30Z"],
  ["Pacific/Chatham", "2024-09-28T14:00Z"],
  ["Pacific/Apia", "2011-12-30T10:00Z"],
];
/** The time column: an instant, or zoneless and written in the job's zone or in UTC. */
const COLUMNS = ["instant", "local", "utc"];
const UNITS = { "1m": "minute", "1h": "hour", "1d": "day", "1w": "week", "1mo": "month", "1y": "year" };

const fraction = fc.integer({ min: 0, max: 999 }).map((n) => n / 1000);
const event = fc.record({
  when: fc.constantFrom("on time", "on time", "late", "at the change"),
  where: fraction,
  k: fc.constantFrom("a", "b", null),
  v: fc.option(fc.integer({ min: -1000, max: 1000 })),
});
const step = fc.record({
  wait: fc.oneof(fc.integer({ min: MINUTE, max: HOUR }), fc.integer({ min: HOUR, max: 2 * DAY })),
  events: fc.array(event, { minLength: 3, maxLength: 12 }),
  deletes: fc.array(fraction, { maxLength: 3 }),
  crash: fc.option(fc.nat(70), { freq: 3 }),
  expires: fc.boolean(),
});
const history = fc.record({
  grains: fc.constantFrom(["1m", "1h", "1d"], ["1m", "1d", "1mo"], ["1h", "1d", "1w", "1y"], ["1d", "1w", "1mo"]),
  lead: fc.integer({ min: 0, max: DAY }),
  steps: fc.array(step, { minLength: 5, maxLength: 6 }),
});

/** A time's bucket, in the database's own words. */
function bucketOf(db, column, zone, grain, ts = "ts") {
  const unit = UNITS[grain];
  if (column === "local") return db.trunc(unit, ts);
  const instant = column === "utc" ? `(${ts} AT TIME ZONE 'UTC')` : ts;
  const local = db.trunc(unit, `${instant} AT TIME ZONE '${zone}'`);
  // An hour that repeats is two buckets. Where clocks change within an hour, that bucket is only longer or shorter.
  const repeats = unit === "minute" || (unit === "hour" && !/Howe|Chatham/.test(zone));
  return repeats ? `date_trunc('${unit}', ${instant}, '${zone}')` : local;
}

async function live(db, seed) {
  const [{ grains, lead, steps }] = fc.sample(history, { seed, numRuns: 1, unbiased: true });
  const [zone, moment] = PLACES[seed % PLACES.length];
  const column = db.dialect === "doris" ? "local" : COLUMNS[seed % COLUMNS.length];
  const connections = new Connections({ default: db.connection }, ".");
  onTestFinished(() => connections.close());
  const engine = (await connections.database("default")).target;
  const columns = { ts: column === "instant" ? "time" : "local", id: "bigint", k: "text", v: "bigint" };
  for (const table of ["e", "all_rows"]) await db.table(table, columns);

  const columnZone = column === "local" ? zone : "UTC";
  const stored = (ms) => DateTime.fromMillis(ms, { zone: columnZone }).toFormat("yyyy-MM-dd HH:mm:ss.SSS");
  const change = Date.parse(moment);
  let now = change - lead;
  let expiredBefore = now - RETENTION;
  const job = () =>
    rollup({
      // Retention goes by the real clock.
      source: { timeZone: columnZone, retention: `${Math.floor((Date.now() - expiredBefore) / SECOND)}s` },
      ...{ timeZone: zone, grain: grains[0], target: `e_${grains[0]}`, dimensions: ["k"] },
      measures: { n: count(), s: sum("v"), low: min("v"), top: max("v"), mean: avg("v") },
      levels: Object.fromEntries(grains.slice(1).map((grain) => [grain, `e_${grain}`])),
    });
  const margin = grains[0] === "1d" ? DAY + 2 * HOUR : 3 * HOUR;
  const sweep = async () => {
    const runner = startProcess(engine, job());
    await runner.run({ now, mayHold: true });
    const [{ held = [] }] = await runner.run({ now, kind: "daily", mayHold: true });
    // A few deletes can halve a day that has few rows. They were meant, so they are forced.
    for (const { from, to } of held)
      await runner.rerun({ from: Date.parse(from), to: Date.parse(to), now, force: true });
    for (const grain of grains) {
      const bucket = bucketOf(db, column, zone, grain);
      expect(
        await db.query(`SELECT ${bucket} AS b, k, n, s, low, top, round(mean, 3) AS mean FROM e_${grain}`),
        grain,
      ).toEqual(
        await db.query(
          `SELECT ${bucket} AS b, k, count(*) AS n, sum(v) AS s, min(v) AS low, max(v) AS top, round(avg(v), 3) AS mean FROM all_rows GROUP BY 1, 2`,
        ),
      );
    }
  };

  let rows = [];
  let id = 0;
  for (const { wait, events, deletes, crash, expires } of steps) {
    const horizon = expiredBefore + margin;
    const times = {
      "on time": [now, wait],
      late: [horizon, now - horizon],
      "at the change": [change - HOUR, 2 * HOUR],
    };
    now += wait;
    const added = events
      .map(({ when, where, k, v }) => ({ t: Math.floor(times[when][0] + where * times[when][1]), id: id++, k, v }))
      .filter(({ t }) => t >= horizon && t <= now);
    rows.push(...added);
    // Deleting the source's first rows is a purge, and history outlives those.
    const first = Math.min(...rows.map(({ t }) => t));
    const deletable = rows.filter(({ t }) => t >= Math.max(horizon, first + margin));
    const deleted = deletes.flatMap((where) => deletable[Math.floor(where * deletable.length)]?.id ?? []);
    rows = rows.filter((row) => !deleted.includes(row.id));
    for (const table of ["e", "all_rows"]) {
      if (added.length > 0) await db.insert(table, ...added.map((row) => [stored(row.t), row.id, row.k, row.v]));
      if (deleted.length > 0) await db.sql(`DELETE FROM ${table} WHERE id IN (${deleted.join(", ")})`);
    }
    await crashAt(crash ?? Infinity, engine, (view) => startProcess(view, job()).run({ now, mayHold: true }));
    if (!expires) continue;
    await sweep();
    expiredBefore = Math.max(expiredBefore, now - RETENTION);
    const expired = rows.filter(({ t }) => t < expiredBefore).map((row) => row.id);
    rows = rows.filter(({ t }) => t >= expiredBefore);
    if (expired.length > 0) await db.sql(`DELETE FROM e WHERE id IN (${expired.join(", ")})`);
    await startProcess(engine, job()).run({ now, kind: "tick" });
  }
  await sweep();
  expect(await db.rows(`e_${grains[0]}`)).not.toEqual([]);
}

for (const [database, few] of [
  [postgres, 6],
  [embedded(), 2],
  [dorisDouble, 1],
]) {
  describe.skipIf(!database.available)(
    `on ${database.name}, every level equals a GROUP BY over the rows not deleted`,
    () => {
      test.each(Array.from({ length: SEEDS || few }, (_, seed) => seed))("history %i", async (seed) => {
        await live(await database.open(), seed);
      });
    },
  );
}
