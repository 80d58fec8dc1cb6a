import { checkLimit, LIMITS } from "../../../define/limits.js";
import { type BoundTables, keyOf, slotsOf } from "../../sql/layout.js";
import { isKeyless } from "../../sql/sync-compare.js";

const SPLIT = "Split it into several jobs. A measure may take more than one column: avg takes three.";

/** Refuses targets that PostgreSQL could not create. */
export function checkTableLimits({ job, levels }: BoundTables): void {
  const parts = job.shape.type === "measures" ? "dimensions" : "keyColumns";
  for (const layout of levels) {
    checkLimit(
      isKeyless(layout) ? 0 : keyOf(layout).length,
      `key columns (time and ${parts}) in "${layout.name}"`,
      LIMITS.postgresKeyColumns,
      `A PostgreSQL index holds no more. Use fewer ${parts}, or join some into one sql expression.`,
    );
    checkLimit(slotsOf(layout).length, `columns in "${layout.name}"`, LIMITS.postgresTableColumns, SPLIT);
  }
}

/** Also refuses targets that are too wide to be compared with their query, which a queue's never are. */
export function checkComparisonLimits(bound: BoundTables): void {
  checkTableLimits(bound);
  for (const layout of bound.levels.filter((each) => !isKeyless(each))) {
    // The keys share the select list with the values, as does a count of repeated keys for a query or a sync.
    const others = keyOf(layout).length + (bound.job.shape.type === "measures" ? 0 : 1);
    const limit = LIMITS.postgresValueColumns - Math.floor(others / 2);
    checkLimit(layout.values.length, `columns beside the key of "${layout.name}"`, limit, SPLIT);
  }
}
