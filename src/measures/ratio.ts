import { fragment, type Sql, sql } from "../define/sql.js";
import type { Measure } from "./measure.js";

/** One measure divided by another, as a fraction. It is NULL when the divisor is 0, and it merges if both do. */
export function ratio(dividend: Measure | Sql, divisor: Measure | Sql): Measure<number | null> {
  return { type: "ratio", column: fragment({ type: "ratio", operands: [sql`${dividend}`, sql`${divisor}`] }) };
}
