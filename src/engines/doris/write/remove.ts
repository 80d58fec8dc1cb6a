import { type Axis, formatPosition, holdsIntegers, toInteger, toPosition } from "../../../time/axis.js";
import type { Span } from "../../../time/span.js";
import type { Layout } from "../../sql/layout.js";
import { id, quote, tableId } from "../dialect.js";

/** A DUPLICATE KEY table's DELETE takes only plain literals. */
function plainLiteral(axis: Axis, time: number): string {
  const position = toPosition(axis, time);
  if (holdsIntegers(axis)) return String(toInteger(axis, position));
  return quote(formatPosition(position).slice(0, axis.type === "date" ? 10 : undefined));
}

export function deleteSpan({ table, time }: Layout, { from, to }: Span): string {
  if (!time) return `TRUNCATE TABLE ${tableId(table)}`;
  const [column, start, end] = [id(time.name), plainLiteral(time.axis, from), plainLiteral(time.axis, to)];
  return `DELETE FROM ${tableId(table)} WHERE ${column} >= ${start} AND ${column} < ${end}`;
}
