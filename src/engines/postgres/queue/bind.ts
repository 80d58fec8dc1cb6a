import { findNamed } from "../../../define/fields.js";
import { formatTableName, type Job, type TableName } from "../../../define/job.js";
import type { QueueJob } from "../../../define/queue-job.js";
import { badJob } from "../../../errors.js";
import { bindTables } from "../../sql/bind.js";
import type { Dialect } from "../../sql/dialect.js";
import type { BoundTables, Layout } from "../../sql/layout.js";
import { render } from "../../sql/render.js";
import type { BoundSource, TimeColumn } from "../../sql/source.js";
import type { PostgresCatalog, PostgresTable } from "../catalog.js";
import { id } from "../dialect.js";
import { checkTableLimits } from "../schema/limits.js";
import { bindDeadLetters, type DeadLetters } from "./dead-letters.js";

export type BoundRollup = BoundTables<PostgresTable>;

export interface BoundNotification {
  readonly channel: string;
  readonly where: string;
  /** Unset for one notification per batch, which holds no value of any row. */
  readonly payload: string | undefined;
  readonly isJson: boolean;
}

export interface BoundQueue {
  readonly job: QueueJob;
  readonly source: BoundSource<PostgresTable>;
  /** What the job's SQL calls the queue, quoted. */
  readonly alias: string;
  /** Unset when no rollup has buckets, so that a row needs no time. */
  readonly time: TimeColumn | undefined;
  readonly rollups: readonly BoundRollup[];
  readonly notify: readonly BoundNotification[];
  readonly deadLetters: DeadLetters;
}

/** One name for a table, however a job spells it. */
export function nameOf({ schema, name }: TableName): string {
  return formatTableName({ schema: schema === "public" ? undefined : schema, name });
}

export function holds({ existing }: Layout, column: string): boolean {
  return findNamed(existing?.columns ?? [], column) !== undefined;
}

export async function bindQueue(job: QueueJob, dialect: Dialect, catalog: PostgresCatalog): Promise<BoundQueue> {
  const rollups: BoundRollup[] = [];
  for (const rollup of job.queue.rollups) rollups.push(await bindRollup(rollup, dialect, catalog));
  const { source } = rollups[0] as BoundRollup;
  if (!["r", "p"].includes(source.table.kind)) {
    throw badJob(
      `the queue "${nameOf(source.table.name)}" is not a plain table`,
      "Name the table that holds its rows.",
    );
  }
  const deadLetters = await bindDeadLetters(job, source.table.name, catalog);
  const names = [source.table.name, deadLetters.table, ...rollups.map(({ levels }) => levels[0].table)].map(nameOf);
  const repeated = names.find((name, index) => names.indexOf(name) < index);
  if (repeated)
    throw badJob(`the table "${repeated}" is used twice`, "Give each rollup, and the dead letters, its own.");
  const alias = id(source.table.name.name);
  const notify: BoundNotification[] = [];
  for (const { channel, ...rule } of job.queue.notify) {
    const where = `(${render(dialect, source.zone, rule.where)})`;
    const payload = rule.payload && source.resolve(rule.payload).sql;
    // The bare column makes the database refuse a payload that is an aggregate.
    const sample = `SELECT ${payload ?? "1"} AS payload, tableoid FROM ${source.from} WHERE ${where}`;
    const [described] = await catalog.describe(sample, source.zone);
    notify.push({ channel, where, payload, isJson: /^jsonb?$/.test(described?.type ?? "") });
  }
  const time = rollups.some(({ levels }) => levels[0].time) ? source.time : undefined;
  return { job, source, alias, time, rollups, notify, deadLetters };
}

async function bindRollup(rollup: Job, dialect: Dialect, catalog: PostgresCatalog): Promise<BoundRollup> {
  // Every column gets its slot. Which of them may really be added is judged with the DDL.
  const adding = rollup.shape.type === "measures" ? rollup.shape.measures.map(({ name }) => name) : [];
  const bound = await bindTables(rollup, dialect, catalog, { adding });
  checkTableLimits(bound);
  const measure = bound.fields.find(({ fromBuckets }) => !fromBuckets)?.measure;
  if (!measure) return bound;
  throw badJob(
    `the measure ${measure.name} (${measure.type}) cannot be merged here, and a queue's rows are gone`,
    `It needs the PostgreSQL extension ${measure.type === "quantile" ? "tdigest" : "hll"}: install that, or drop the measure.`,
  );
}
