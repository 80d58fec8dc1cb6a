import { formatTableName, type TableName } from "../../../define/job.js";
import type { QueueJob } from "../../../define/queue-job.js";
import { badJob } from "../../../errors.js";
import { type PostgresCatalog, STATE_SCHEMA } from "../catalog.js";
import { literal, LONGEST_NAME, tableId } from "../dialect.js";
import { revokeFromOthers } from "../ownership/privileges.js";
import { inStateSchema } from "../schema/views.js";

const LONGEST_ERROR = 1000;
/** The row is json, not jsonb, which refuses some text that a json column can hold. */
const COLUMNS = {
  id: "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
  job: "text NOT NULL",
  failed_at: "timestamptz NOT NULL",
  error: "text NOT NULL",
  data: "json NOT NULL",
};

export interface DeadLetters {
  readonly job: string;
  readonly table: TableName;
  readonly exists: boolean;
}

export async function bindDeadLetters(job: QueueJob, queue: TableName, catalog: PostgresCatalog): Promise<DeadLetters> {
  const wanted = job.queue.deadLetters ?? { ...queue, name: `${queue.name}_dead_letters` };
  const remedy = 'Name another table in "deadLetters".';
  if (Buffer.byteLength(wanted.name) > LONGEST_NAME) {
    throw badJob(`the name "${wanted.name}" is longer than this database's ${LONGEST_NAME} bytes`, remedy);
  }
  const existing = await catalog.table(wanted);
  const absent = Object.keys(COLUMNS).find((column) => !existing?.columns.some(({ name }) => name === column));
  if (existing && absent) {
    throw badJob(`the dead-letter table "${formatTableName(wanted)}" has no column "${absent}"`, remedy);
  }
  const table = existing?.name ?? { ...wanted, schema: wanted.schema ?? (await catalog.defaultSchema()) };
  if (!existing && table.schema === STATE_SCHEMA) throw inStateSchema(table);
  return { job: job.name, table, exists: existing !== undefined };
}

/** They are raw rows, so default privileges do not apply to them. */
export function createDeadLetters({ table }: DeadLetters): string {
  const columns = Object.entries(COLUMNS).map(([name, type]) => `${name} ${type}`);
  return `CREATE TABLE IF NOT EXISTS ${tableId(table)} (\n  ${columns.join(",\n  ")}\n);\n${revokeFromOthers(table)}`;
}

/** Keeps every row of the relation `rows`, and returns one for each. */
export function insertDeadLetters({ job, table }: DeadLetters, rows: string, error: string): string {
  return [
    `INSERT INTO ${tableId(table)} (job, failed_at, error, data)`,
    `SELECT ${literal(job)}, now(), ${literal(error.slice(0, LONGEST_ERROR))}, to_json(${rows}.*) FROM ${rows}`,
    "RETURNING 1",
  ].join("\n");
}

export function countDeadLetters({ job, table }: DeadLetters): string {
  return `SELECT count(*) AS n FROM ${tableId(table)} WHERE job = ${literal(job)}`;
}
