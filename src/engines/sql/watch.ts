import type { TableName } from "../../define/job.js";
import { badJob, hasCode } from "../../errors.js";
import type { ColumnInfo, TableInfo, Watch } from "./dialect.js";

export function sourceChanged(): Error {
  return badJob("a table that it reads was altered during the pass", "Run it again.");
}

function typesIn(columns: readonly ColumnInfo[]): string {
  return JSON.stringify(columns.map(({ name, type }) => [name, type]));
}

/** A `Watch` that reads each table's columns again. */
export async function watchColumns(
  source: TableInfo,
  lookups: readonly TableName[],
  read: (table: TableName) => Promise<ColumnInfo[]>,
): Promise<Watch> {
  const columnsOf = (table: TableName): Promise<ColumnInfo[]> =>
    read(table).catch((error: unknown) => {
      if (!hasCode(error, "BAD_JOB", "FAILED")) throw error;
      return [];
    });
  const tables = [source];
  for (const name of lookups) {
    const columns = await columnsOf(name);
    if (columns.length > 0) tables.push({ name, columns });
  }
  return {
    policies: {},
    tables,
    async check() {
      for (const { name, columns } of tables)
        if (typesIn(await columnsOf(name)) !== typesIn(columns)) throw sourceChanged();
    },
  };
}

/** Rethrows a turn's error, or says that a table was altered, which can fail a statement in any way. */
export async function blameAlteredTable(watch: Watch, error: unknown): Promise<never> {
  if (hasCode(error, "BAD_JOB", "FAILED")) {
    await watch.check().catch((found: unknown) => {
      if (hasCode(found, "BAD_JOB")) throw found;
    });
  }
  throw error;
}
