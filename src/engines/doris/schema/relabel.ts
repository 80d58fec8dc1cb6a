import { type Mislabelled, relabelling } from "../../sql/mislabelled.js";
import { id, tableId } from "../dialect.js";

/** One load that writes each row under its right label, unless that bucket is there already, and deletes the old row. */
export function relabel({ layout, column, labels }: Mislabelled): string {
  const table = tableId(layout.table);
  const others = (layout.existing?.columns ?? [])
    .map(({ name }) => id(name))
    .filter((name) => name !== column)
    .join(", ");
  const moved = relabelling(
    column,
    labels.filter(({ right }) => right),
  );
  return [
    `INSERT INTO ${table} (${column}, ${others}, __DORIS_DELETE_SIGN__)`,
    `SELECT ${moved.right} AS ${column}, ${others}, 0 AS is_deleted FROM ${table} WHERE ${moved.where}`,
    `UNION ALL SELECT ${column}, ${others}, 1 AS is_deleted FROM ${table} WHERE ${relabelling(column, labels).where}`,
  ].join("\n");
}
