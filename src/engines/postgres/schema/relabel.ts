import { type Mislabelled, relabelling } from "../../sql/mislabelled.js";
import { tableId } from "../dialect.js";

/** Moves each row to its right label, or deletes it where that bucket is there already. */
export function relabel({ layout, column, labels }: Mislabelled): string[] {
  const table = tableId(layout.table);
  const moved = relabelling(
    column,
    labels.filter(({ right }) => right),
  );
  return [
    `UPDATE ${table} SET ${column} = ${moved.right} WHERE ${moved.where}`,
    `DELETE FROM ${table} WHERE ${relabelling(column, labels).where}`,
  ];
}
