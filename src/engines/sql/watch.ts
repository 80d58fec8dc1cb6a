import type { TableName } from "../../define/job.js";
import { type ErrorCode, hasCode, SourceChanged } from "../../errors.js";
import type { ColumnInfo, TableInfo, Watch } from "./dialect.js";

function typesIn(columns: readonly ColumnInfo[]): string {
  return JSON.stringify(columns.map(({ name, type }) => [name, type]));
}

/** A `Watch` that reads each table's columns again. */
export async function watchColumns(
  source: TableInfo,
  lookups: readonly TableName[],
  read: (table: TableName) => Promise<ColumnInfo[]>,
): Promise<Watch> {
  const columnsOf = (table: TableName, ...ifAbsent: ErrorCode[]): Promise<ColumnInfo[]> =>
    read(table).catch((error: unknown) => {
      if (!hasCode(error, ...ifAbsent)) throw error;
      return [];
    });
  const tables = [source];
  for (const name of lookups) {
    const columns = await columnsOf(name, "BAD_JOB", "FAILED");
    if (columns.length > 0) tables.push({ name, columns });
  }
  return {
    policies: {},
    tables,
    async check() {
      // A table that cannot be read, as when a grant is revoked, has not been altered.
      for (const { name, columns } of tables)
        if (typesIn(await columnsOf(name, "BAD_JOB")) !== typesIn(columns)) throw new SourceChanged();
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
