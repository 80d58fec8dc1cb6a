import assert from "node:assert/strict";
import { count, createTidemark, defineRollup, sql, sum, type Tidemark } from "../../dist/index.js";
import { passesOf } from "../timing.js";
import type { Contender, Sql } from "./contender.js";

export function callsJob(table: string, target: string, by: "window" | "xid", sweeps?: { daily: string }) {
  return defineRollup({
    sweeps,
    name: target,
    source: { table, timeColumn: "ge_time" },
    target,
    dimensions: ["app_id", "interface_code"],
    measures: { calls: count(), failures: count({ where: sql`result_status = 0` }), latency: sum("latency_ms") },
    ...(by === "xid" && { track: { by } }),
  });
}

export interface TidemarkContender extends Contender {
  /** Returns the rows written. */
  sweep(now: number): Promise<number>;
  /** The same with no window of its own, so that the audit reads all the history. */
  audit(now: number): Promise<number>;
}

/** Ticks are timed through the library in this process, with the lock and the saving of progress. */
export function tidemark(url: string, run: Sql, name: string, source: string, by: "window" | "xid"): TidemarkContender {
  const target = `${name}_1m`;
  let runner: Tidemark;
  let auditor: Tidemark;
  return {
    name,
    label: `Tidemark, by ${by}`,
    source,
    findsLateRows: by === "xid",
    async reset() {
      const isFirst = runner === undefined;
      await runner?.close();
      runner = await createTidemark({ connections: { default: url }, jobs: [callsJob(source, target, by)] });
      // The source is set up once, like a peer's hypertable or sequence.
      if (isFirst) await runner.apply();
      const forget = ["progress", "cursors"].map((table) => `DELETE FROM tidemark.${table} WHERE job = '${target}'`);
      await run(`DROP TABLE ${target}; ${forget.join("; ")}`);
      await runner.close();
      runner = await createTidemark({ connections: { default: url }, jobs: [callsJob(source, target, by)] });
    },
    backfill: (now) => passesOf(runner.run({ now: new Date(now) })),
    tick: (now) => passesOf(runner.run({ kind: "tick", now: new Date(now) })),
    sweep: async (now) => (await passesOf(runner.run({ kind: "daily", now: new Date(now) })))[0].rowsWritten,
    async audit(now) {
      const jobs = [callsJob(source, target, by, { daily: "0s" })];
      auditor ??= await createTidemark({ connections: { default: url }, jobs });
      const [{ rowsWritten }] = await passesOf(auditor.run({ kind: "daily", now: new Date(now) }));
      assert.equal((await auditor.status()).jobs[0].auditedAt, new Date(now).toISOString(), "the round is unfinished");
      return rowsWritten;
    },
    async close() {
      await Promise.all([runner?.close(), auditor?.close()]);
    },
  };
}
