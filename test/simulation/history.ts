// Lives through one seeded history, and checks the tables after each step.
import assert from "node:assert/strict";
import pg from "pg";
import { Connections } from "../../src/app/connections.js";
import { DAY } from "../../src/time/duration.js";
import { check, type Seen, type StoredRow } from "./checks.js";
import { checkErasure, type Key } from "./erasure.js";
import { add, chooseStep, Dice, firstJob, type Outcome, passTime, rowsBetween, START } from "./generator.js";
import { definitionOf, dimensionsOf, type Job, type Level } from "./job.js";
import { Model } from "./model.js";
import { startProcess } from "./process.js";
import { type Dialect, Source, type Sql } from "./source.js";

/** The lengths of histories. Most faults need few steps, and a step costs several passes. */
const STEPS = [2, 2, 3, 5];

/** A database of its own, in which any number of histories run, one after another. */
export class Simulation {
  /** How often each kind of step was taken, and each kind of outcome seen. */
  readonly tally: Record<string, number> = {};
  readonly connections: Connections;
  readonly dialect: Dialect;

  /** `Database.sql` ends its session after each statement, and a new session costs PostgreSQL more than a pass does. */
  readonly #pool: pg.Pool | undefined;

  constructor(dialect: Dialect, connection: string | { url: string }) {
    [this.dialect, this.connections] = [dialect, new Connections({ default: connection }, ".")];
    if (dialect !== "postgres") return;
    const connectionString = typeof connection === "string" ? connection : connection.url;
    this.#pool = new pg.Pool({ connectionString, options: "-c TimeZone=UTC", types: { getTypeParser: () => String } });
  }

  readonly sql: Sql = async (statement) =>
    (await (this.#pool?.query(statement) ?? (await this.connections.database("default")).sql(statement))).rows;

  /** Throws, with the whole story, if a check fails. */
  async live(seed: number): Promise<void> {
    await this.#clear();
    const history = new History(this, seed);
    await history.live().catch((error) => {
      throw new Error(`history ${seed}: ${error.message}\n${history.story.join("\n")}`, { cause: error });
    });
  }

  async close(): Promise<void> {
    await Promise.all([this.connections.close(), this.#pool?.end()]);
  }

  async #clear(): Promise<void> {
    if (this.dialect === "postgres") {
      await this.sql("DROP SCHEMA IF EXISTS public, tidemark CASCADE");
      await this.sql("CREATE SCHEMA public");
      return;
    }
    for (const row of await this.sql("SHOW TABLES")) await this.sql(`DROP TABLE ${Object.values(row)[0]} FORCE`);
  }
}

class History {
  readonly story: string[] = [];
  readonly dice: Dice;
  readonly model: Model;
  readonly source: Source;
  readonly #simulation: Simulation;
  /** By key: what its erasures could not reach. */
  readonly #unreached = new Map();
  #process;
  #seen: Seen;

  constructor(simulation: Simulation, seed: number) {
    const { sql, dialect } = simulation;
    this.#simulation = simulation;
    this.dice = new Dice(seed);
    this.model = new Model(firstJob(this.dice, `s${seed}`, dialect === "postgres"), START);
    this.source = new Source(sql, dialect, `s${seed}`, this.dice.oneIn(5) ? START - 3 * DAY : undefined);
  }

  async live(): Promise<void> {
    const { dice, model } = this;
    await this.source.create();
    await add(this, rowsBetween(this, START - dice.pick(1, 6, 12) * DAY, START));
    await this.#apply(model.job);
    await this.#sweep();
    for (let steps = dice.pick(...STEPS); steps > 0; steps--) {
      if (this.#seen.held.length > 0 && dice.oneIn(3)) await this.#force();
      this.#note(await passTime(this));
      let outcome: Outcome = {};
      // A change of the job comes last, so that it meets what was just done to the source.
      for (let left = dice.pick(1, 1, 2, 3); left > 0 && Object.keys(outcome).length === 0; left--) {
        const [name, kind] = chooseStep(this);
        this.#note(name);
        outcome = (await kind.take(this)) ?? {};
      }
      if (outcome.erased) await this.#erase(outcome.erased);
      model.guardPurgedRows(outcome.job !== undefined || outcome.isRetyped === true);
      // The running process meets the new type first. It may fail, but not write a wrong number.
      if (outcome.isRetyped) await this.#process.run("tick");
      if (outcome.job || outcome.isRetyped) await this.#apply(outcome.job ?? model.job);
      await this.#sweep();
    }
    await this.#verify();
  }

  #note(event: string, detail?: unknown): void {
    const { tally } = this.#simulation;
    tally[event] = (tally[event] ?? 0) + 1;
    this.story.push(`${new Date(this.model.now).toISOString()} ${event} ${JSON.stringify(detail) ?? ""}`);
  }

  #start(job: Job, crashPoint?: number) {
    return startProcess(this.#simulation.connections, definitionOf(job), () => this.model.now, crashPoint);
  }

  /** Now and then, another process tries the command first, and dies part of the way through. */
  async #maybeCrash(job: Job, command: "apply" | "run" | "erase", keys?: object): Promise<void> {
    if (!this.dice.oneIn(command === "run" ? 6 : 3)) return;
    const point = this.dice.below(80);
    const doomed = await this.#start(job, point);
    await doomed[command](keys).catch(() => {});
    if (doomed.hasCrashed()) this.#note(`crash in ${command}`, { point });
  }

  /** A change that would lose history may be refused, and is then taken back. */
  async #apply(job: Job): Promise<void> {
    const { model } = this;
    this.#note("apply", job);
    await this.#maybeCrash(job, "apply");
    const process = await this.#start(job);
    try {
      const { passes } = await process.apply();
      const failed = passes.find(({ outcome, errorCode }) => outcome !== "success" && errorCode !== "HELD");
      assert.ok(!failed, `apply failed: ${failed?.error}`);
    } catch (error) {
      if (!error.hint?.includes("--drop-history")) throw error;
      // A hold stands until a pass has seen its rows return, and the sweep that follows must then end it.
      const awaitsSweep = model.wasHeld && error.hint.includes("end the hold first");
      assert.ok(awaitsSweep || model.mayLoseHistory(), `refused, though the source has all its rows: ${error.message}`);
      this.#note("refused", error.message);
      return;
    }
    this.#process = process;
    model.redefine(job);
  }

  async #sweep(forced?: Seen["forced"]): Promise<void> {
    const { model } = this;
    await this.#maybeCrash(model.job, "run");
    const passes = await this.#process.run();
    if (!passes.some(({ kind }) => kind === "daily")) passes.push(...(await this.#process.run("daily")));
    let status = await this.#process.status();
    if (status.levels.some(({ owed }) => owed.some(({ kind }) => kind !== "daily"))) {
      passes.push(...(await this.#process.run()));
      status = await this.#process.status();
    }
    const sweepAgain = async () => {
      passes.push(...(await this.#process.run("daily")));
      status = await this.#process.status();
    };
    // Time is neither closed nor removed while it is owed to a backfill, which comes after the sweeps.
    const [backfill, daily] = ["backfill", "daily"].map((name) => passes.findLastIndex(({ kind }) => kind === name));
    const hasKeep = model.job.levels.some(({ keep }) => keep);
    if (status.unclosed?.reason === "owed" || (backfill > daily && hasKeep)) await sweepAgain();
    // A sweep closes before it removes, and removal ends a gap that no level is left to have.
    if (status.unclosed?.reason === "gap" && status.gaps.length === 0) await sweepAgain();
    const spans = (named) =>
      named.map(({ target, from, to }) => ({ target, from: Date.parse(from), to: Date.parse(to) }));
    const tables = await this.#readAll();
    const [held, gaps] = [spans(status.held), spans(status.gaps)];
    // A tick fails while a hold stands, and a later pass of the same run may end that hold.
    const failures = passes.filter(
      ({ outcome, errorCode }) => outcome !== "success" && (errorCode !== "HELD" || held[0]),
    );
    const timeOf = (text) => (text ? Date.parse(text) : -Infinity);
    const removedBefore = new Map(status.levels.map((level) => [level.target, timeOf(level.removedBefore)]));
    const closedThrough = timeOf(status.closedThrough);
    this.#seen = { tables, state: status.state, held, gaps, failures, forced, removedBefore, closedThrough };
    if (passes.some(({ rowsRemoved }) => rowsRemoved))
      this.#note(
        "removed",
        status.levels.map((each) => each.removedBefore),
      );
    if (closedThrough > model.closedThrough) this.#note("closed", status.closedThrough);
    if (held.length > 0) this.#note("held", status.held);
    if (gaps.length > 0) this.#note("gaps", status.gaps);
    check(model, this.#seen);
  }

  async #erase(key: Key): Promise<void> {
    const keys = { [key.dimension]: key.value };
    // Once the rows are deleted, a repeat cannot tell where they were counted.
    const planned = await this.#process.erase(keys, true);
    await this.#maybeCrash(this.model.job, "erase", keys);
    const { report } = await this.#process.erase(keys);
    const unreached = [...planned.report.unreached, ...report.unreached];
    this.#note("erased", { keys, unreached: unreached.filter(({ spans }) => spans) });
    if (planned.report.recomputed.length > 0) this.#note("recomputed", planned.report.recomputed);
    const earlier = this.#unreached.get(JSON.stringify(keys)) ?? [];
    checkErasure(this.model, key, await this.#readAll(), unreached, earlier);
    this.#unreached.set(JSON.stringify(keys), [...earlier, ...unreached]);
  }

  /** Runs the command that the last failure printed. */
  async #force(): Promise<void> {
    const { error } = this.#seen.failures.at(-1);
    const [, from, to] = /"tidemark rerun \w+ --from (\S+) --to (\S+) --force"/.exec(error) ?? assert.fail(error);
    const span = { from: Date.parse(from), to: Date.parse(to) };
    this.#note("force", { from, to });
    const pass = await this.#process.force(span);
    assert.equal(pass.outcome, "success", pass.error);
    await this.#sweep(span);
  }

  async #readAll(): Promise<Map<string, StoredRow[]>> {
    const tables = new Map<string, StoredRow[]>();
    for (const level of this.model.job.levels) tables.set(level.table, await this.#read(level));
    return tables;
  }

  async #read(level: Level): Promise<StoredRow[]> {
    const { job } = this.model;
    const [{ table }, { measures }, dimensions] = [level, job, dimensionsOf(job, level)];
    const columns = ["ts", ...Object.keys(dimensions), ...measures];
    return (await this.#simulation.sql(`SELECT ${columns.join(", ")} FROM ${table}`)).map((row) => {
      const t = Date.parse(`${row.ts.slice(0, 19)}Z`);
      return {
        t,
        key: [new Date(t).toISOString(), ...Object.keys(dimensions).map((name) => String(row[name]))].join(" "),
        values: Object.fromEntries(measures.map((name) => [name, row[name] === null ? null : Number(row[name])])),
      };
    });
  }

  /** The checks have passed, so `verify` may find only what is held. */
  async #verify(): Promise<void> {
    if (this.#seen.held.length > 0) return;
    const { levels } = await this.#process.verify();
    assert.deepEqual(
      levels.filter(({ spans }) => spans.length > 0),
      [],
      "verify finds a difference in right tables",
    );
  }
}
