// A job that records how far it has come reads only the rows past that mark. Kept as a filter, the mark would leave
// the new job with part of each bucket.
import type { Diagnostics } from "../diagnostics.js";
import { contains, type Expression, excerptOf, findAll, isColumn, isOperator } from "../sql/expression.js";
import { filtersOf } from "./filter.js";
import type { Layer } from "./layers.js";
import type { Time } from "./time.js";

/** Refuses a bound that comes from a joined table, unless the join has a key and both ends of a period. */
export function refuseJoinedWatermark({ layers, column }: Time, diagnostics: Diagnostics): void {
  for (const layer of layers.filter(({ scope }) => scope.select.joins.length > 0)) {
    const filters = filtersOf(layer);
    const isRange = (part: Expression) => isOperator(part, "<", "<=", ">", ">=", "between") && spansTables(part, layer);
    const ranges = filters.flatMap((each) => findAll(each, isRange));
    const hasKey = filters.some((each) => isOperator(each, "=") && each.args.every((side) => contains(side, isColumn)));
    const [range] = ranges;
    if (range === undefined || (hasKey && (ranges.length > 1 || range.name === "between"))) continue;
    const remedy = `If it marks how far the job has come, remove it: Tidemark follows ${column}. Otherwise write this job by hand.`;
    diagnostics.refuse(range.line, `${excerptOf(range)}, a bound that comes from another table`, remedy);
  }
}

/** A bare name may be any table's, so it counts as another's beside the time. */
function spansTables({ args }: Expression, { scope, column }: Layer): boolean {
  const sides = args.map((side) => findAll(side, isColumn)).filter((columns) => columns.length > 0);
  const columns = sides.flat();
  const tables = new Set(columns.map(({ qualifier = [] }) => qualifier.join(".").toLowerCase()));
  const hasTime = columns.some(scope.sameAs(column));
  return sides.length > 1 && (tables.size > 1 || (tables.has("") && hasTime));
}
