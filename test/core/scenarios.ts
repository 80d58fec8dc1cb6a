import { count, max, sql, sum } from "tidemark";
import { DAY, HOUR, MINUTE } from "../../src/time/duration.js";
import { at, rollup } from "../support/world.js";
import { startProcess } from "./process.js";

export const time = (text) => Date.parse(at(text));
export const WIDTHS = { e_1m: MINUTE, e_1h: HOUR, e_1d: DAY };

const row = (text, k, v) => ({ t: time(text), k, v });
const ROWS = [
  row("03-08 09:00", "a", 1),
  row("03-08 23:59:30", "b", 2),
  row("03-09 06:10", "a", 4),
  row("03-09 06:10:30", "b", 8),
  row("03-09 18:00", "a", 16),
  row("03-09 22:20", "b", 32),
  row("08:30", "a", 64),
  row("09:59", "b", 128),
];
const LATE = [row("03-09 18:00:10", "a", 256), row("03-09 18:00:20", "b", 512), row("08:31", "b", 1024)];
const SPAN = { from: time("03-08"), to: time("10:00") };
const PURGED = { source: { retention: at("03-09 06:10:15") } };
const WITH_MAX = { measures: { n: count(), s: sum("v"), top: max("v") } };

export function job(options = {}) {
  return rollup({ dimensions: ["k"], levels: { "1h": "e_1h", "1d": "e_1d" }, ...options });
}

/** A plain GROUP BY. */
export function groupBy(rows, width, keyed = true) {
  const groups = new Map();
  for (const { t, k, v, n = 1, s = v } of rows) {
    const key = { t: t - (t % width), k: keyed ? k : undefined };
    const group = groups.get(JSON.stringify(key)) ?? { ...key, n: 0, s: 0, top: v };
    groups.set(JSON.stringify(key), { ...key, n: group.n + n, s: group.s + s, top: Math.max(group.top, v) });
  }
  return [...groups.values()];
}

function fill(engine) {
  engine.clock = time("10:00");
  engine.source = [...ROWS];
}

async function caughtUp(engine, options = {}) {
  fill(engine);
  await startProcess(engine, job(options)).run();
}

function later(engine, clock, ...rows) {
  engine.clock = time(clock);
  engine.source.push(...rows.map((each) => ({ ...each, arrived: engine.clock })));
}

function purge(engine, before) {
  engine.source = engine.source.filter(({ t }) => t >= time(before));
}

const since = (text, rows = ROWS) => rows.filter(({ t }) => t >= time(text));
const run = (process) => process.run();
const applyAndRun = (process) => process.apply().then(() => process.run());

/**
 * `command` is crashed. A plain `run` must then finish it, unless it `isAskedFor`: a person gives that one again.
 * Each target must end as a GROUP BY over `counted`, by default the source, or over its own entry in `only`.
 * A measure that was added is NULL in buckets that start before `blankBefore`.
 */
export const SCENARIOS = {
  "the first run": { given: fill, command: run },
  "a tick after an outage": {
    options: { sweeps: false },
    async given(engine) {
      await caughtUp(engine, { sweeps: false });
      later(engine, "03-11 01:00", row("09:57", "a", 3), row("15:00", "b", 5), row("03-11 00:59", "a", 7));
    },
    command: run,
  },
  "a tick that tracks arrivals": {
    options: { track: { by: "arrival", column: "arrived" } },
    given: (engine) => caughtUp(engine).then(() => later(engine, "10:01", ...LATE)),
    command: run,
  },
  "sweeps over late and deleted rows": {
    async given(engine) {
      await caughtUp(engine);
      later(engine, "03-11 03:30", ...LATE);
      engine.source = engine.source.filter(({ v }) => v !== 32 && v !== 64);
    },
    command: run,
  },
  "a re-run": {
    given: (engine) => caughtUp(engine).then(() => later(engine, "10:01", ...LATE)),
    command: (process) => process.rerun(SPAN),
    isAskedFor: true,
  },
  "a re-run of one key": {
    given: (engine) => caughtUp(engine).then(() => later(engine, "10:01", ...LATE)),
    command: (process) => process.rerun({ ...SPAN, keys: { k: "a" } }),
    isAskedFor: true,
    counted: [...ROWS, LATE[0]],
  },
  "a re-run after a purge": {
    options: PURGED,
    async given(engine) {
      await caughtUp(engine);
      later(engine, "10:01", ...LATE);
      purge(engine, "03-09 06:10:15");
    },
    command: (process) => process.rerun(SPAN),
    isAskedFor: true,
    counted: [...ROWS, ...LATE],
  },
  "a forced re-run after a purge": {
    options: PURGED,
    given: (engine) => caughtUp(engine).then(() => purge(engine, "03-09 06:10:15")),
    command: (process) => process.rerun({ ...SPAN, force: true }),
    isAskedFor: true,
  },
  "sweeps after a purge": {
    options: PURGED,
    async given(engine) {
      await caughtUp(engine);
      later(engine, "03-11 03:30", ...LATE);
      purge(engine, "03-09 06:10:15");
    },
    command: run,
    counted: [...ROWS, ...LATE],
  },
  "a hold that ends when its rows come back": {
    async given(engine) {
      await caughtUp(engine);
      purge(engine, "03-09 12:00");
      await startProcess(engine, job()).run({ kind: "tick", mayHold: true });
      engine.source = [];
      later(engine, "10:01", ...ROWS, row("03-08 09:00:30", "b", 3));
    },
    command: run,
  },
  "an audit that finds old changes": {
    async given(engine) {
      await caughtUp(engine);
      later(engine, "03-20 03:30");
      await startProcess(engine, job()).run();
      later(engine, "03-21 03:30", ...LATE, row("03-01 12:00", "a", 3));
    },
    command: run,
  },
  "the adoption of a target with wrong counts and older history": {
    given(engine) {
      fill(engine);
      const stored = groupBy(ROWS.slice(0, -1), MINUTE).map((each) => (each.s === 16 ? { ...each, n: 9 } : each));
      engine.tables.set("e_1m", stored);
      purge(engine, "03-09 06:10:15");
    },
    command: run,
    counted: ROWS,
  },
  "the adoption of a trusted target that stopped a day ago": {
    given(engine) {
      fill(engine);
      engine.tables.set("e_1m", groupBy(ROWS.slice(0, 4), MINUTE));
    },
    command: (process) => process.apply({ trustHistory: true }).then(() => process.run()),
    isAskedFor: true,
  },
  ...Object.fromEntries(
    [["e_1m"], ["e_1h"], ["e_1m", "e_1h"], ["e_1m", "e_1h", "e_1d"]].map((names) => [
      `the loss of ${names.join(", ")}`,
      {
        async given(engine) {
          await caughtUp(engine);
          later(engine, "10:01", row("10:00:30", "a", 3));
          for (const name of names) engine.tables.delete(name);
        },
        command: run,
      },
    ]),
  ),
  "the loss of the finest level after a purge": {
    options: PURGED,
    async given(engine) {
      await caughtUp(engine);
      purge(engine, "03-09 06:10:15");
      engine.tables.set("e_1m", []);
      later(engine, "03-11 03:30");
    },
    command: run,
    counted: ROWS,
    only: { e_1m: since("03-09 06:11") },
  },
  "a new level": {
    options: PURGED,
    given: (engine) => caughtUp(engine, { levels: { "1d": "e_1d" } }).then(() => purge(engine, "03-09 06:10:15")),
    command: applyAndRun,
    isChange: true,
    counted: ROWS,
  },
  "a new measure after a purge": {
    options: { ...WITH_MAX, ...PURGED },
    given: (engine) => caughtUp(engine).then(() => purge(engine, "03-09 06:10:15")),
    command: applyAndRun,
    isChange: true,
    counted: ROWS,
    blankBefore: time("03-09 06:11"),
  },
  "a new measure, and a re-run ahead of its backfill": {
    options: WITH_MAX,
    given: caughtUp,
    async command(process) {
      await process.apply();
      await process.rerun({ from: time("03-08"), to: time("03-10") });
      await process.run();
    },
    isChange: true,
    blankBefore: 0,
  },
  "a new filter": {
    options: { source: { where: sql`v > 1` } },
    given: (engine) => caughtUp(engine),
    command: applyAndRun,
    isChange: true,
    counted: ROWS.slice(1),
  },
  "a new dimension after a purge": {
    options: { source: { retention: at("03-09 12:00") } },
    given: (engine) => caughtUp(engine, { dimensions: [] }).then(() => purge(engine, "03-09 12:00")),
    command: applyAndRun,
    isChange: true,
    counted: since("03-09 12:00"),
    /** Some table must still hold these. */
    kept: Object.values(WIDTHS).map((width) => groupBy(ROWS, width, false)),
  },
};
