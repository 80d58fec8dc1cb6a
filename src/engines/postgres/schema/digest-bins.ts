import type { TableName } from "../../../define/job.js";
import type { Bound } from "../catalog.js";
import { id, tableId } from "../dialect.js";
import { BIGINTS } from "../measures/sparse.js";
import type { Rebuild } from "./rebuild.js";

interface Stored {
  readonly name: TableName;
  readonly columns: readonly { readonly name: string }[];
}

/**
 * Adds `__bins` beside each `__digest` of a `quantile` that format 1 stored alone, also in the tables that a rebuild reads.
 * It is NULL in a row until that row is computed again.
 */
export function addMissingBins({ fields, levels }: Bound, rebuilds: readonly Rebuild[] = []): string[] {
  const measures = fields.flatMap(({ merge, measure }) => (merge === "digest" && measure ? [measure.name] : []));
  const tables: Stored[] = [
    ...levels.flatMap(({ existing }) => existing ?? []),
    ...rebuilds.map(({ layout, old }) => ({ name: layout.target, columns: old.columns })),
  ];
  return tables.flatMap(({ name, columns }) => {
    const has = (column: string): boolean => columns.some((each) => each.name.toLowerCase() === column.toLowerCase());
    return measures
      .filter((measure) => has(`${measure}__digest`) && !has(`${measure}__bins`))
      .map(
        (measure) => `ALTER TABLE ${tableId(name)} ADD COLUMN IF NOT EXISTS ${id(`${measure}__bins`)} ${BIGINTS.type}`,
      );
  });
}
