import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { DateTime } from "luxon";
import { count, countDistinct, createTidemark, max, sql, sum } from "tidemark";
import { describe, expect, inject, test, vi } from "vitest";
import { LEASE_MS } from "../../src/engines/doris/state.js";
import { DAY, HOUR, MINUTE } from "../../src/time/duration.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { mysqlSources } from "../support/extra-servers.js";
import { rollup } from "../support/world.js";
import { openDoris, sync } from "./scene.js";

// The pauses between tries would take most of the time.
vi.mock("p-retry", async (original) => {
  const { default: retry } = await original();
  return { default: (work, options) => retry(work, { ...options, minTimeout: 0 }) };
});

const ROUTES = [
  ["Postgres", "Doris by INSERT"],
  ["Doris", "Postgres"],
  ["MariaDB", "Doris by Stream Load"],
  ["Postgres", "Postgres"],
  ["MariaDB", "Doris by INSERT"],
  ["Doris", "itself"],
  ["Postgres", "itself"],
  ["Doris", "Doris by Stream Load"],
  ["MariaDB", "Postgres"],
  ["Postgres", "Doris by Stream Load"],
  ["Doris", "Doris by INSERT"],
];
/** The two lengths share no factor, so 66 seeds in a row meet every pair. */
const JOBS = ["keyless", "keyed by id", "closed only", "keyed by time", "rollup", "query"];
/** Unset, a few are run. */
const SEEDS = Number(process.env.TIDEMARK_TEST_SEEDS ?? 0) || 7;
const ROUNDS = 4;

const mysqls = mysqlSources().filter(({ available }) => available);
const OPENERS = {
  Postgres: async () => ({ world: await postgres.open() }),
  ...Object.fromEntries(mysqls.map(({ name, open }) => [name, async () => ({ world: await open() })])),
  Doris: () => openDoris(),
  "Doris by INSERT": () => openDoris(),
  "Doris by Stream Load": () => openDoris({ http: true }),
};
const TIME_TYPES = {
  postgres: { instant: "timestamptz", local: "timestamp", epoch: "bigint", date: "date" },
  doris: { instant: "DATETIME(6)", local: "DATETIME(6)", epoch: "BIGINT", date: "DATE" },
  mysql: { instant: "TIMESTAMP(6)", local: "DATETIME(6)", epoch: "BIGINT", date: "DATE" },
};
const KEYS = ["a", "A", "", null];
const UNITS = { "1m": "minute", "1h": "hour", "1d": "day" };
/** How late a change may be, for a round of each kind to find it. Nothing else mends what that round gets wrong. */
const REACH = {
  tick: 5 * MINUTE,
  hourly: 3 * HOUR,
  daily: 2 * DAY,
  rerun: 2 * DAY,
  "rerun by key": 2 * DAY,
  repair: 2 * DAY,
  "lost progress": 2 * DAY,
  "emptied target": 5 * MINUTE,
};
/** The day after New York's clocks went forward. */
const START = Date.parse("2025-03-10T09:57:00Z");

function dice(seed) {
  const rolls = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 5000 });
  let next = 0;
  const below = (limit) => rolls[next++ % rolls.length] % limit;
  return { below, pick: (list) => list[below(list.length)] };
}

/** The table `e`. It remembers its rows only to choose which to change. */
class Source {
  rows = [];
  #nextId = 1;

  constructor(world, column, zone, rolls) {
    Object.assign(this, { world, column, zone, ...rolls });
  }

  async create() {
    const { dialect } = this.world;
    const time = `ts ${TIME_TYPES[dialect][this.column]} NOT NULL`;
    // Sweeps skip the partitions that have not changed.
    const parts = this.column === "epoch" ? "" : "AUTO PARTITION BY RANGE (date_trunc(ts, 'day')) ()";
    const tail = dialect === "doris" ? `UNIQUE KEY (ts, id) ${parts} DISTRIBUTED BY HASH (id) BUCKETS 1` : "";
    await this.world.sql(`CREATE TABLE e (${time}, id bigint NOT NULL, k varchar(8), v bigint) ${tail}`);
    // This row never changes, so no delete takes the source's oldest row.
    await this.#write([], [{ t: START - 4 * DAY, id: 0, k: "a", v: 1, isFixed: true }]);
  }

  literal(t) {
    if (this.column === "epoch") return t;
    const format = this.column === "date" ? "yyyy-MM-dd" : "yyyy-MM-dd HH:mm:ss.SSS";
    return `'${DateTime.fromMillis(t, { zone: this.zone }).toFormat(format)}'`;
  }

  /** Inserts, copies, updates, moves and deletes rows in a span. A row that `mayArrive` can come from any time. */
  async change(from, to, mayArrive = () => false) {
    const { below, pick } = this;
    const when = () => {
      const t = from + below(to - from);
      return Math.max(from, t - (t % pick([1, 1, MINUTE, HOUR])));
    };
    const values = () => ({ k: pick(KEYS), v: pick([1, 2, 4, -8, null]) });
    const [gone, added] = [[], []];
    const take = (isFit = ({ t }) => t >= from && t < to) => {
      const fit = this.rows.filter((row) => !row.isFixed && !gone.includes(row) && isFit(row));
      return fit.length > 0 ? [gone[gone.push(pick(fit)) - 1]] : [];
    };
    const changes = [
      () => [{ t: when(), id: this.#nextId++, ...values() }],
      () => [{ t: when(), ...values() }].flatMap((row) => [1, 2].map(() => ({ ...row, id: this.#nextId++ }))),
      () => take().flatMap((row) => [row, { ...row, id: this.#nextId++ }]),
      () => take().map((row) => ({ ...row, ...values() })),
      () => take().map((row) => ({ ...row, t: when() })),
      // If it went again before a pass had met it, no pass would reach its old place.
      () => [when()].filter(mayArrive).flatMap((t) => take(() => true).map((row) => ({ ...row, t, isFixed: true }))),
      () => take() && [],
    ];
    for (let left = 4 + below(8); left > 0; left--) added.push(...pick(changes)());
    await this.#write(gone, added);
  }

  async #write(gone, added) {
    this.rows = [...this.rows.filter((row) => !gone.includes(row)), ...added];
    const tuples = added.map(({ t, id, k, v }) => `(${this.literal(t)}, ${id}, ${k === null ? k : `'${k}'`}, ${v})`);
    if (gone.length > 0) await this.world.sql(`DELETE FROM e WHERE id IN (${gone.map(({ id }) => id).join(", ")})`);
    if (added.length > 0) await this.world.sql(`INSERT INTO e (ts, id, k, v) VALUES ${tuples.join(", ")}`);
  }

  /** The start of a row's bucket, in the database's own words. */
  bucket(grain) {
    if (this.world.dialect !== "mysql") return this.world.trunc(UNITS[grain]);
    return `DATE_FORMAT(ts, '%Y-%m-%d ${{ "1m": "%H:%i", "1h": "%H:00", "1d": "00:00" }[grain]}:00')`;
  }
}

/** A job, and for each of its tables the columns to read and the plain query that they must equal. */
function jobOf(kind, source, isAcross, { pick }) {
  const retention = pick([undefined, "forever", "36500d"]);
  const isFiltered = kind !== "query" && pick([false, false, true]);
  const since = pick([undefined, undefined, undefined, "2025-03-09"]);
  const common = {
    since,
    source: {
      timeZone: source.zone,
      retention,
      ...(source.column === "epoch" && { timeUnit: "ms" }),
      ...(isFiltered && { where: sql`v > 0` }),
    },
    sweeps: { daily: "3d" },
    target: { table: "c", connection: isAcross ? "to" : "default" },
  };
  const start = since ? DateTime.fromISO(since, { zone: source.zone }).toMillis() : START - 9 * DAY;
  const from = (end) =>
    `FROM e WHERE ts >= ${source.literal(start)} AND ts < ${source.literal(end)}${isFiltered ? " AND v > 0" : ""}`;
  const isMariadb = source.world.url.startsWith(`${String(inject("mariadbUrl"))}/`);
  const k = source.world.dialect === "mysql" ? `k COLLATE utf8mb4_${isMariadb ? "nopad" : "0900"}_bin` : "k";
  const grouped = (table, grain, columns, measures) => ({
    table,
    columns: `ts, k, ${columns}`,
    select: (end) => `SELECT ${source.bucket(grain)} AS b, ${k} AS k, ${measures} ${from(end)} GROUP BY 1, 2`,
  });
  if (kind === "rollup") {
    // A distinct count can have every level read the source, which a daily level would leave to the sweeps.
    const merges = pick([true, true, false]);
    const levels = { "1h": "c_1h", ...(merges && { "1d": "c_1d" }) };
    const measures = { n: count(), s: sum("v"), x: merges ? max("v") : countDistinct("v") };
    return {
      definition: rollup({ ...common, name: "c", dimensions: ["k"], measures, levels }),
      grain: "1m",
      tables: Object.entries({ "1m": "c", ...levels }).map(([grain, table]) =>
        grouped(table, grain, "n, s, x", `count(*) AS n, sum(v) AS s, ${merges ? "max(v)" : "count(DISTINCT v)"} AS x`),
      ),
    };
  }
  if (kind === "query") {
    const exact = isMariadb ? sql`k COLLATE utf8mb4_nopad_bin` : sql`k COLLATE utf8mb4_0900_bin`;
    const key = source.world.dialect === "mysql" ? exact : sql`k`;
    const parts = ({ bucket, inSpan }) =>
      sql`SELECT ${bucket("ts")} AS ts, ${key} AS k, v, count(*) AS n FROM e WHERE ${inSpan("ts")} GROUP BY 1, 2, 3`;
    const totals = (rows) => sql`SELECT ts, k, sum(n) AS n, count(v) AS kinds FROM ${rows} GROUP BY 1, 2`;
    // Stages need one connection.
    const shape = isAcross
      ? { query: (tools) => totals(sql`(${parts(tools)}) parts`) }
      : { stages: { parts: { query: parts } }, query: ({ stages }) => totals(stages.parts) };
    const grain = pick(["1m", "1h"]);
    return {
      definition: rollup({ ...common, ...shape, name: "c", grain, keyColumns: ["k"] }),
      grain,
      tables: [grouped("c", grain, "n, kinds", "count(*) AS n, count(DISTINCT v) AS kinds")],
    };
  }
  const closedOnly = kind === "closed only";
  const keyColumns = {
    "keyed by id": ["id"],
    "keyed by time": pick([
      ["ts", "id"],
      ["id", "k", "ts"],
    ]),
    "closed only": pick([undefined, undefined, ["id"], ["ts", "id"]]),
  }[kind];
  const grain = source.column === "date" ? "1d" : pick(["1m", "1m", "1m", "1h", "1d", closedOnly ? "1h" : "all"]);
  const columns = ["ts", ...(keyColumns ? ["id"] : []), "k", "v"];
  const list = columns.join(", ");
  return {
    definition: sync({ ...common, columns, keyColumns, grain, closedOnly }),
    ...{ grain, closedOnly, movesRows: keyColumns?.length === 1 && !isFiltered && !since },
    tables: [{ table: "c", columns: list, select: (end) => `SELECT ${list} ${from(end)}` }],
  };
}

/** Runs `work` while the doubles lose replies and refuse loads, and perhaps hear no more after some write. */
async function inStorm(doubles, { below, pick }, work) {
  let writesLeft = pick([Infinity, below(8), below(20)]);
  const isWrite = ({ kind }) => /^(insert|delete|truncate|create|drop)/.test(kind);
  const fault = (statement) => {
    if (writesLeft < 0 || (isWrite(statement) && --writesLeft < 0)) return { fail: "the runner has crashed" };
    if (statement.kind === "insert" && below(5) === 0) {
      const soon = { wait: () => sleep(40) };
      return pick([
        { cut: pick(["start", "running", "reply"]) },
        { cut: "running", hold: { running: soon } },
        // A claim that began after the clock's jump would hold a whole lease in real time.
        ...(statement.table === "tidemark.jobs" ? [] : [{ cut: "start", hold: { start: soon } }]),
        { visibleAfter: soon },
        { fail: "disk exceed limit usage", failAt: pick(["start", "running"]) },
      ]);
    }
    return statement.sql.endsWith(") computed") && below(8) === 0 ? { cut: "reply" } : undefined;
  };
  const calms = doubles.map((doris) => doris.onStatement(fault));
  return work().finally(() => {
    for (const calm of calms) calm();
  });
}

const copiesOf = (rows, row) => rows.filter((each) => each === row).length;

/** The rows that have more copies than in any of these states, or fewer. */
function astray(rows, states) {
  return [...new Set([...rows, ...states.flat()])].filter((row) => {
    const [copies, allowed] = [copiesOf(rows, row), states.map((state) => copiesOf(state, row))];
    return copies > Math.max(...allowed) || copies < Math.min(...allowed);
  });
}

/** Engines differ in the zeros that end a time's fraction. */
async function read(world, select) {
  return (await world.query(select)).map((row) => row.replace(/(\.\d*?)0+ /, "$1 "));
}

const iso = (ms) => new Date(ms).toISOString();

/** What a round asks for, in order. Each must succeed before the next. */
function commandsOf(round, since, now, { below }) {
  const run = (kind?: string) => (tidemark) => tidemark.run({ now: iso(now), kind });
  const span = { from: iso(since), to: iso(now + 1), now: iso(now) };
  if (round === "tick") return [run("tick")];
  if (round === "lost progress" || round === "emptied target") return [run("tick"), run("backfill")];
  if (round === "rerun by key") {
    return [run("tick"), ...KEYS.map((k) => (tidemark) => tidemark.rerun("c", { ...span, keys: { k } }))];
  }
  const deeper = {
    rerun: (tidemark) => tidemark.rerun("c", span),
    repair: (tidemark) => tidemark.verify({ ...span, repair: true }),
  };
  return [run("tick")].toSpliced(below(2), 0, deeper[round] ?? run(round));
}

async function live(seed, [from, to], kind) {
  const rolls = dice(seed);
  const { below, pick } = rolls;
  const origin = await OPENERS[from]();
  const target = to === "itself" ? origin : await OPENERS[to]();
  const doubles = [...new Set([origin.doris, target.doris])].filter(Boolean);
  const column = pick(["instant", "local", ...(["rollup", "query"].includes(kind) ? [] : ["local", "epoch", "date"])]);
  const zone = column === "local" ? pick(["America/New_York", "Asia/Kolkata"]) : "UTC";
  const source = new Source(origin.world, column, zone, rolls);
  const job = jobOf(kind, source, target !== origin, rolls);
  const connections = { default: origin.world.connection, to: target.world.connection };
  let now = START + below(MINUTE);

  /** Where the rows that the job should have by now end. */
  const end = () => {
    if (job.grain === "all") return now + DAY;
    const bucket = DateTime.fromMillis(now, { zone }).startOf(UNITS[job.grain]);
    return bucket.plus({ [UNITS[job.grain]]: job.closedOnly ? 0 : 1 }).toMillis();
  };
  const stored = ({ table, columns }) => read(target.world, `SELECT ${columns} FROM ${table}`);
  const expected = ({ select }) => read(origin.world, select(end()));
  /** Each command is a process of its own. */
  const inProcess = async (command) => {
    const tidemark = await createTidemark({ connections, jobs: [job.definition] });
    return command(tidemark).finally(() => tidemark.close());
  };
  const failuresOf = ({ passes = [], errors = [] }) => [
    ...errors,
    ...passes.filter(({ outcome }) => outcome !== "success"),
  ];
  let isPurged = false;
  /** Tries a command in up to two storms and then in calm, until it succeeds. */
  const insist = async (command, afterTry = async () => {}) => {
    const attempt = () =>
      inProcess(async (tidemark) => {
        const failures = failuresOf(await command(tidemark));
        if (failures.some(({ errorCode }) => errorCode !== "HELD")) return failures;
        // A few deletes can halve a day that has few rows. They were meant, so they are forced.
        for (const { from, to } of isPurged ? [] : (await tidemark.status()).jobs[0].held) {
          const forced = failuresOf(await tidemark.rerun("c", { from, to, force: true, now: iso(now) }));
          if (forced.length > 0) return forced;
        }
        return [];
      }).catch((error) => [error]);
    for (let storms = doubles.length > 0 ? below(3) : 0; ; storms--) {
      const failures = await (storms > 0 ? inStorm(doubles, rolls, attempt) : attempt());
      if (storms === 0) expect(failures).toEqual([]);
      // A release that failed fails no pass, and still leaves a lease to wait for.
      if (storms > 0) for (const doris of doubles) doris.clock.advance(LEASE_MS + 1000);
      await afterTry(failures.length > 0);
      if (failures.length === 0) return;
    }
  };
  const expectEqual = async (when) => {
    for (const table of job.tables)
      expect(await stored(table), `${table.table} ${when}`).toEqual(await expected(table));
  };

  await source.create();
  await source.change(now - REACH.daily, now);
  await source.change(now - REACH.tick, now);
  if (target.doris && target !== origin && job.definition.type === "sync")
    expect(failuresOf(await inProcess((tidemark) => tidemark.apply({ now: iso(now) })))).toEqual([]);
  await insist((tidemark) => tidemark.run({ now: iso(now) }));
  await expectEqual("at first");

  const [base] = job.tables;
  const isKeyedByK = job.definition.type !== "sync" || job.definition.options.keyColumns?.includes("k");
  for (let number = 1; number <= ROUNDS; number++) {
    const round = pick(["tick", "tick", ...Object.keys(REACH).filter((each) => each !== "rerun by key" || isKeyedByK)]);
    const when = `in round ${number} (${round})`;
    if (round === "emptied target") await target.world.sql("TRUNCATE TABLE c");
    if (round === "lost progress") {
      await target.world.sql(`TRUNCATE TABLE tidemark.${target.doris ? "jobs" : "progress"}`);
      await insist((tidemark) => tidemark.apply({ now: iso(now), adopt: true }));
    }
    // A sweep counts its lookback from its own last run, which is no later than the last tick.
    const since = now - REACH[round];
    now += pick([MINUTE, 2 * MINUTE, 4 * MINUTE, 70 * MINUTE]) + below(MINUTE);
    await source.change(since, now + MINUTE, (t) => job.movesRows && t < end());
    const states = [await stored(base), await expected(base)];
    for (const [index, command] of commandsOf(round, since, now, rolls).entries()) {
      await insist(command, async (hasFailed) => {
        expect(astray(await stored(base), states), when).toEqual([]);
        if (!hasFailed || index > 0 || below(2) === 0) return;
        // The source moves on while the job is down.
        await source.change(Math.max(since, now - REACH.tick), now);
        states.push(await expected(base));
      });
    }
    await expectEqual(when);
  }
  const { levels, errors } = await inProcess((tidemark) => tidemark.verify({ to: iso(now + 1), now: iso(now) }));
  expect(errors).toBeUndefined();
  expect(levels.flatMap(({ spans }) => spans)).toEqual([]);
  expect(levels[0].compared).toBe((await expected(base)).length);

  // History outlives a purge.
  const { options } = job.definition;
  if (job.grain === "all" || options.source.retention === "forever" || options.since) return;
  const history = await Promise.all(job.tables.map(stored));
  isPurged = true;
  await origin.world.sql(`DELETE FROM e WHERE ts < ${source.literal(now - below(2 * DAY))}`);
  for (const command of commandsOf(pick(["daily", "rerun"]), now - 5 * DAY, now, rolls)) await insist(command);
  expect(await Promise.all(job.tables.map(stored)), "after a purge").toEqual(history);
}

describe.skipIf(!postgres.available || !dorisDouble.available)("a target equals a plain query of its source", () => {
  const histories = Array.from({ length: SEEDS }, (_, seed) => {
    const [route, kind] = [ROUTES[seed % ROUTES.length], JOBS[seed % JOBS.length]];
    return [seed, kind, ...route];
  }).flatMap(([seed, kind, from, to]) =>
    (from === "MariaDB" ? mysqls.map(({ name }) => name) : [from]).map((name) => [seed, kind, name, to]),
  );
  test.for(histories)("history %i: %s, from %s to %s", ([seed, kind, ...route]) => live(seed, route, kind));
});
