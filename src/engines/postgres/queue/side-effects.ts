import type { TableName } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import { literal, tableId } from "../dialect.js";
import { nameOf } from "./bind.js";

/** An expression for the first way in which deleting a row of the queue would change other rows. NULL for none. */
export function selectSideEffect(queue: TableName): string {
  const root = `to_regclass(${literal(tableId(queue))})`;
  return `(WITH own AS (SELECT ${root}::oid AS oid UNION SELECT relid FROM pg_partition_tree(${root}))
    SELECT format('the foreign key %I of %s acts ON DELETE', conname, conrelid::regclass) FROM pg_constraint
      WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd') AND confrelid IN (TABLE own)
    UNION ALL SELECT format('the trigger %I runs on DELETE', tgname) FROM pg_trigger
      WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgtype & 8 <> 0 AND tgrelid IN (TABLE own)
    UNION ALL SELECT format('the rule %I rewrites a DELETE', rulename) FROM pg_rewrite
      WHERE ev_type = '4' AND ev_enabled IN ('O', 'A') AND ev_class IN (TABLE own)
    UNION ALL SELECT format('its rows are also those of %s', inhparent::regclass) FROM pg_inherits WHERE inhrelid = ${root}
    UNION ALL SELECT format('%s inherits from it', inhrelid::regclass) FROM pg_inherits JOIN pg_class c ON c.oid = inhparent
      WHERE inhparent = ${root} AND c.relkind = 'r'
    LIMIT 1)`;
}

/** Takes the value of `selectSideEffect`. */
export function refuseSideEffect(queue: TableName, effect: string | null | undefined): void {
  if (!effect) return;
  throw badJob(
    `deleting from the queue "${nameOf(queue)}" could change another table: ${effect}`,
    "Give the queue a table that nothing else depends on, or use defineRollup, which leaves its source as it is.",
  );
}
