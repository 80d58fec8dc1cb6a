import type { TableName } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import type { Query } from "../../sql/reader.js";
import { literal, tableId } from "../dialect.js";
import { nameOf } from "./bind.js";

/** A table that holds rows of the queue: itself, or a partition. A row's address means something only within one. */
export interface Part {
  /** For FROM. */
  readonly from: string;
  /** For WHERE, when `from` holds other parts too, or may have left the queue. */
  readonly only: readonly string[];
}

/** The queue with the tables that inherit from it, or with those that it inherits from. */
function family(queue: TableName, way: "down" | "up"): string {
  const [known, found] = way === "down" ? ["inhparent", "inhrelid"] : ["inhrelid", "inhparent"];
  return `(WITH RECURSIVE kin (oid) AS (
      SELECT ${literal(tableId(queue))}::regclass::oid UNION SELECT ${found} FROM pg_inherits JOIN kin ON ${known} = kin.oid
    ) SELECT oid FROM kin)`;
}

/** The parts that may hold rows, oldest first. */
export async function readParts(query: Query, queue: TableName): Promise<Part[]> {
  const root = tableId(queue);
  const rootOid = `${literal(root)}::regclass`;
  // `pg_relation_size` locks its table. Without the fence, the planner may call it for every table in the database.
  const rows = await query(
    `SELECT c.oid, nspname, relname, relkind, (c.oid = ${rootOid}
      OR has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'DELETE') AND has_schema_privilege(n.oid, 'USAGE')
        AND NOT row_security_active(${rootOid}) AND NOT row_security_active(c.oid))::int AS is_open
    FROM (SELECT * FROM pg_class WHERE oid IN ${family(queue, "down")} OFFSET 0) c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE relkind = 'f' OR pg_relation_size(c.oid) > 0 ORDER BY c.oid`,
  );
  return rows.map(({ oid, nspname, relname, relkind, is_open: isOpen }) => {
    const table = { schema: nspname as string, name: relname as string };
    if (relkind === "f") throw badJob(`the queue's partition "${nameOf(table)}" is a foreign table`, "Detach it.");
    // Rights on a parent do not reach its partitions. Going through it is slower, since it scans them all.
    if (isOpen !== "1") return { from: root, only: [`tableoid = ${oid}`] };
    const own = tableId(table);
    // A round spans many transactions, and a partition may be detached between them.
    const isAttached = `(SELECT ${literal(own)}::regclass::oid IN ${family(queue, "down")})`;
    return { from: `ONLY ${own}`, only: own === root ? [] : [isAttached] };
  });
}

/** On a Citus coordinator such a table looks empty, so it would never be drained. */
export async function refuseDistributed(query: Query, queue: TableName): Promise<void> {
  const table = `${literal(tableId(queue))}::regclass`;
  if ((await query(`SELECT 1 AS found FROM pg_dist_partition WHERE logicalrelid = ${table}`)).length === 0) return;
  throw badJob(`the queue "${nameOf(queue)}" is managed by Citus, so its rows lie in shards`, "Use a local table.");
}
