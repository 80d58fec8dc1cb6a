import fc from "fast-check";
import { avg, count, max, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { Connections } from "../../src/app/connections.js";
import { DAY, HOUR, SECOND } from "../../src/time/duration.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { rollup } from "../support/world.js";
import { crashAt, startProcess } from "./process.js";

/** Histories for each engine. Unset, a few are run. */
const SEEDS = Number(process.env.TIDEMARK_TEST_SEEDS ?? 0);
const RETENTION = 4 * DAY;
const UNITS = { "1m": "minute", "1h": "hour", "1d": "day", "1w": "week", "1mo": "month" };
const EXTRAS = { c: [count("v"), "count(v)"], top: [max("v"), "max(v)"], mean: [avg("v"), "avg(v)"] };

const step = fc.record({
  wait: fc.integer({ min: HOUR, max: 3 * DAY }),
  events: fc.array(fc.tuple(fc.nat(999), fc.integer({ min: 1, max: 1000 })), { minLength: 3, maxLength: 6 }),
  extras: fc.subarray(Object.keys(EXTRAS)),
  grains: fc.option(fc.subarray(["1m", "1h", "1w"]), { freq: 2 }),
  track: fc.option(fc.constantFrom("xid", "none"), { freq: 2 }),
  crash: fc.option(fc.nat(40), { freq: 2 }),
  prunes: fc.boolean(),
  runs: fc.constantFrom(true, true, false),
});

/** The job changes at every step, while the source expires. Its days and months are there throughout. */
async function live(db, seed) {
  const steps = fc.sample(step, { seed, numRuns: 7, unbiased: true });
  const connections = new Connections({ default: db.connection }, ".");
  onTestFinished(() => connections.close());
  const engine = (await connections.database("default")).target;
  for (const table of ["e", "all_rows"]) await db.table(table);
  const stored = (ms) => new Date(ms).toISOString().slice(0, 23).replace("T", " ");
  let now = Date.parse("2025-01-27T00:00Z");
  let expiredBefore = now - RETENTION;
  let [grains, isTracked] = [["1h", "1d", "1mo"], false];
  const log = [];
  const extrasIn = new Map();
  for (const [index, { wait, events, extras, crash, prunes, runs, ...next }] of steps.entries()) {
    const rows = events.map(([where, v]) => [stored(now + Math.floor((where * wait) / 1000)), v]);
    for (let t = now; t < now + wait; t += 12 * HOUR) rows.push([stored(t), 1]);
    for (const table of ["e", "all_rows"]) await db.insert(table, ...rows);
    now += wait;
    const chosen = next.grains && [...next.grains, "1d", "1mo"];
    // A dropped level's table is not taken back if it lacks a column.
    for (const grain of chosen?.filter((each) => !grains.includes(each)) ?? []) {
      if (extras.some((name) => !extrasIn.get(grain)?.includes(name))) await db.sql(`DROP TABLE IF EXISTS e_${grain}`);
    }
    if (chosen) grains = Object.keys(UNITS).filter((grain) => chosen.includes(grain));
    for (const grain of grains) extrasIn.set(grain, extras);
    if (next.track) isTracked = next.track === "xid" && db.dialect === "postgres";
    const job = rollup({
      source: { retention: `${Math.floor((Date.now() - expiredBefore) / SECOND)}s` },
      ...{ grain: grains[0], target: `e_${grains[0]}`, ...(isTracked && { track: { by: "xid" } }) },
      measures: { n: count(), s: sum("v"), ...Object.fromEntries(extras.map((name) => [name, EXTRAS[name][0]])) },
      levels: Object.fromEntries(grains.slice(1).map((grain) => [grain, `e_${grain}`])),
    });
    log.push({
      now: stored(now),
      expiredBefore: stored(expiredBefore),
      grains,
      extras,
      isTracked,
      crash,
      prunes,
      runs,
    });
    await crashAt(crash ?? 0, engine, (view) => startProcess(view, job).apply({ now }));
    await startProcess(engine, job).apply({ now });
    if (!runs && index < steps.length - 1) continue;
    await startProcess(engine, job).run({ now });
    for (const grain of grains.filter((each) => each === "1d" || each === "1mo")) {
      const bucket = db.trunc(UNITS[grain]);
      const plain = (value) => db.query(`SELECT ${bucket} AS b, ${value} AS x FROM all_rows GROUP BY 1`);
      const held = (value, where = "1 = 1") => db.query(`SELECT ts, ${value} AS x FROM e_${grain} WHERE ${where}`);
      const story = `${grain} after ${JSON.stringify(log)}`;
      expect([await held("n"), await held("s")], story).toEqual([await plain("count(*)"), await plain("sum(v)")]);
      const recent = `ts >= '${stored(expiredBefore + 2 * DAY)}'`;
      for (const name of extras) {
        const filled = `(${name} IS NOT NULL OR ${recent})`;
        expect(await plain(`round(${EXTRAS[name][1]}, 3)`), `${name} in ${story}`).toEqual(
          expect.arrayContaining(await held(`round(${name}, 3)`, filled)),
        );
      }
    }
    expiredBefore = Math.max(expiredBefore, now - RETENTION);
    await db.sql(`DELETE FROM e WHERE ts < '${stored(expiredBefore)}'`);
    for (const grain of prunes ? grains.slice(0, grains.indexOf("1d")) : [])
      await db.sql(`DELETE FROM e_${grain} WHERE ts < '${stored(expiredBefore - 2 * DAY)}'`);
  }
}

for (const [database, few] of [
  [postgres, 3],
  [dorisDouble, 1],
]) {
  describe.skipIf(!database.available)(`on ${database.name}, a job that keeps changing keeps its history`, () => {
    test.each(Array.from({ length: SEEDS || few }, (_, seed) => seed))("history %i", async (seed) => {
      await live(await database.open(), seed);
    });
  });
}
