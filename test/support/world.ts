import { count, createTidemark, defineRollup, sum } from "tidemark";
import { expect, onTestFinished } from "vitest";

/** Portable column types. `time` is the engine's usual one, and `local` has no zone. */
const TYPES = {
  postgres: { time: "timestamptz", local: "timestamp", text: "text", double: "float8" },
  doris: { time: "DATETIME(6)", local: "DATETIME(6)", text: "VARCHAR(64)", double: "DOUBLE" },
};

/** Fills in the parts that tests leave out: `10:00` is on 2025-03-10, `03-09 23:59` is in 2025, and all is UTC. */
export function wall(text) {
  const [, date = "03-10", time = "00:00"] = /^([\d-]{5,10}(?![\d:]))? ?(\d\d:[\d:.]+)?$/.exec(text);
  return `${date.length === 5 ? `2025-${date}` : date} ${time.length === 5 ? `${time}:00` : time}`;
}

export function at(text) {
  return new Date(`${wall(text).replace(" ", "T")}Z`).toISOString();
}

/** The reverse of `wall`, for values that are times. */
function brief(value) {
  if (value === null) return "NULL";
  const [, date, time = "00:00:00"] = /^(\d{4}-\d\d-\d\d)(?: ([\d:.]+)(?:\+00)?)?$/.exec(value) ?? [];
  if (!date) return /^-?\d+\.\d+$/.test(value) ? value.replace(/\.?0+$/, "") : value;
  const clock = time.replace(/\.0+$/, "").replace(/:00$/, "");
  return date === "2025-03-10" ? clock : `${date.replace(/^2025-/, "")} ${clock}`;
}

/** A rollup of `e(ts, v)` into `e_1m(ts, n, s)`. */
export function rollup({ source, ...options }: any = {}) {
  return defineRollup({
    name: "e",
    source: { table: "e", timeColumn: "ts", timeZone: "UTC", ...source },
    target: "e_1m",
    ...(!options.query && { measures: { n: count(), s: sum("v") } }),
    ...options,
  });
}

/** One empty database, and short ways to fill and read it on any engine. */
export class World {
  dialect;
  connection;
  admin;
  #columns = new Map();

  static async open(dialect, connection) {
    const world = Object.assign(new World(), { dialect, connection });
    world.admin = await world.tidemark();
    return world;
  }

  get url() {
    return this.connection.url;
  }

  /** A runner of its own, as another process would be. */
  async tidemark(...jobs) {
    const tidemark = await createTidemark({
      connections: { default: this.connection },
      jobs,
      metrics: { listen: false },
    });
    onTestFinished(() => tidemark.close());
    return tidemark;
  }

  async sql(statement) {
    return (await this.admin.sql(statement)).rows;
  }

  /** The first column is the time. With `key`, it is a table with that unique key, fit to be adopted. */
  async table(name, columns = { ts: "time", v: "bigint" }, key?: string) {
    this.#columns.set(name, columns);
    const [first] = Object.keys(columns);
    const list = Object.entries(columns).map(([column, type]) => `${column} ${TYPES[this.dialect][type] ?? type}`);
    if (this.dialect === "postgres") {
      await this.sql(`CREATE TABLE ${name} (${list.join(", ")}${key ? `, PRIMARY KEY (${key})` : ""})`);
      if (!key) await this.sql(`CREATE INDEX ON ${name} (${first})`);
      return;
    }
    // A row id as the key lets tests update and delete by any condition.
    const definition = key ? list.join(", ") : `row_id BIGINT NOT NULL, ${list.join(", ")}`;
    await this.sql(
      `CREATE TABLE ${name} (${definition}) UNIQUE KEY (${key ?? "row_id"}) ` +
        `DISTRIBUTED BY HASH (${key ? first : "row_id"}) BUCKETS 1 PROPERTIES ("replication_num" = "1")`,
    );
    if (!key) this.#columns.set(name, { row_id: "bigint", ...columns });
  }

  /** Gives a column of a table from `table` a new type. Doris does that in the background, so there the table is replaced. */
  async retype(name, column, type) {
    const columns = { ...this.#columns.get(name), [column]: type };
    if (this.dialect === "postgres") {
      const spelling = TYPES.postgres[type] ?? type;
      await this.sql(`ALTER TABLE ${name} ALTER ${column} TYPE ${spelling} USING ${column}::${spelling}`);
    } else {
      const { row_id: _, ...own } = columns;
      await this.table("retyped", own);
      await this.sql(`INSERT INTO retyped SELECT * FROM ${name}`);
      await this.sql(`ALTER TABLE ${name} REPLACE WITH TABLE retyped PROPERTIES ("swap" = "false")`);
    }
    this.#columns.set(name, columns);
  }

  #nextId = 1;

  /** Rows are arrays, or `10:00:10=4` for a time and a value. */
  async insert(name, ...rows) {
    const columns = this.#columns.get(name);
    const types = Object.values(columns);
    const literal = (value, index) => {
      if (value === null) return "NULL";
      if (typeof value !== "string") return String(value);
      if (["time", "local"].includes(types[index])) return `'${wall(value)}'`;
      return `'${(this.dialect === "doris" ? value.replaceAll("\\", "\\\\") : value).replaceAll("'", "''")}'`;
    };
    const tuples = rows
      .map((row) => (typeof row === "string" ? [row.split("=")[0], BigInt(row.split("=")[1])] : row))
      .map((row) => `(${("row_id" in columns ? [this.#nextId++, ...row] : row).map(literal).join(", ")})`);
    await this.sql(`INSERT INTO ${name} (${Object.keys(columns).join(", ")}) VALUES ${tuples.join(", ")}`);
  }

  /** Each row of a query as short text, such as `10:00 eu 2 7`, sorted. */
  async query(select) {
    return (await this.sql(select)).map((row) => Object.values(row).map(brief).join(" ")).sort();
  }

  rows(table, columns = "ts, n, s") {
    return this.query(`SELECT ${columns} FROM ${table}`);
  }

  /** `date_trunc` as this engine spells it, for a plain GROUP BY to check against. */
  trunc(unit, column = "ts") {
    return this.dialect === "postgres" ? `date_trunc('${unit}', ${column})` : `date_trunc(${column}, '${unit}')`;
  }

  async tables() {
    const schemas =
      this.dialect === "postgres"
        ? "'public', 'tidemark'"
        : `'${new URL(this.url).pathname.slice(1)}', '${this.connection.stateDatabase ?? "tidemark"}'`;
    return this.query(`SELECT table_name FROM information_schema.tables WHERE table_schema IN (${schemas})`);
  }
}

/** Returns a result's passes, having checked that they all succeeded. */
export async function succeeds(running) {
  const { passes, errors } = await running;
  expect(errors).toBeUndefined();
  expect(passes.filter(({ outcome }) => outcome !== "success")).toEqual([]);
  return passes;
}

export function run(tidemark, now, kind?: string) {
  return succeeds(tidemark.run({ now: at(now), kind }));
}

/** The error of a run that must be refused. */
export async function refusal(tidemark, now = "10:00") {
  const { passes } = await tidemark.run({ now: at(now) });
  expect(passes).toMatchObject([{ outcome: "failure", errorCode: "BAD_JOB" }]);
  return passes[0].error;
}

/** Runs `apply --adopt`, and returns the report of the first job. */
export async function adopt(tidemark, now = "10:00", options = {}) {
  const { jobs, errors } = await tidemark.apply({ now: at(now), adopt: true, ...options });
  expect(errors).toBeUndefined();
  return jobs[0];
}

export async function expectClean(tidemark, options = {}) {
  const { levels, errors } = await tidemark.verify(options);
  expect(errors).toBeUndefined();
  expect(levels.filter(({ spans }) => spans.length > 0)).toEqual([]);
  expect(levels[0].compared).toBeGreaterThan(0);
}

/** The retention that, by the real clock, ends at this time. */
export function retentionSince(time) {
  return `${Math.floor((Date.now() - Date.parse(at(time))) / 1000)}s`;
}

/** Returns the first pass that failed, having checked that a hold is the only fault. */
export async function held(running) {
  const failed = (await running).passes.filter(({ outcome }) => outcome !== "success");
  expect([...new Set(failed.map(({ errorCode, error }) => (errorCode === "HELD" ? errorCode : error)))]).toEqual([
    "HELD",
  ]);
  return failed[0];
}

/** Runs the command that a hold's message gives, as it is printed. */
export function forceAsPrinted(tidemark, { error }, options = {}) {
  const [, job, from, to] = /"tidemark rerun (\S+) --from (\S+) --to (\S+) --force"/.exec(error);
  return succeeds(tidemark.rerun(job, { from, to, force: true, ...options }));
}

export async function statusOf(tidemark) {
  return (await tidemark.status()).jobs[0];
}

/** Rows for `insert`, `hours` apart, whose value is 1. */
export function series(from, length, hours = 1) {
  const start = Date.parse(at(from));
  return Array.from({ length }, (_, index) => [
    new Date(start + index * hours * 3_600_000).toISOString().slice(0, 19).replace("T", " "),
    1,
  ]);
}

/** Runs `apply`, and then all that is due. Returns the report of the first job. */
export async function applyAndRun(tidemark, now = "10:05") {
  const { jobs, errors } = await tidemark.apply({ now: at(now) });
  await succeeds({ passes: jobs.flatMap(({ passes }) => passes), errors });
  await run(tidemark, now);
  return jobs[0];
}
