// No trigger tells of the rows of a partition that is attached, or of changes to a table while it has no triggers.
// The catalog does: each of its rows has the id of the transaction that wrote it.
import { fromInteger, fromPosition, holdsIntegers } from "../../../time/axis.js";
import { ALL_TIME, type Span } from "../../../time/span.js";
import type { BoundTables } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { literal } from "../dialect.js";
import type { Snapshot } from "./cursor.js";
import { EVENTS, type Tracked, triggerName } from "./tracked.js";

/** `age` counts back from a moment just before the statement, and wraps around for very old ids. */
function isSince(xmin: string, xid8: string): string {
  return `age(${xmin}) BETWEEN -100000 AND age((${xid8})::xid)`;
}

/** An expression for the oids of the source's tables that were attached, or had their triggers switched on, after `last`. */
export function selectUnlogged(tracked: Tracked, { xmax, open }: Snapshot): string {
  const next = `'${xmax}'::xid8`;
  const closed = `FROM unnest('{${open.join(",")}}'::xid8[]) id WHERE pg_visible_in_snapshot(id, pg_current_snapshot())`;
  const names = EVENTS.map((event) => literal(triggerName(tracked, event))).join(", ");
  // A subtransaction has an id of its own, above its parent's.
  return `(WITH RECURSIVE tree (oid, attached_by) AS (SELECT ${literal(tracked.sql)}::regclass::oid, NULL::xid
      UNION ALL SELECT inhrelid, i.xmin FROM pg_inherits i JOIN tree ON inhparent = tree.oid)
    SELECT string_agg(oid::text, ', ') FROM tree WHERE ${isSince("attached_by", `SELECT least(min(id), ${next}) ${closed}`)}
      OR EXISTS (SELECT FROM pg_trigger g WHERE tgrelid = tree.oid AND tgname IN (${names})
        AND (${isSince("g.xmin", next)} OR g.xmin IN (SELECT id::xid ${closed}))))`;
}

/** The times that these tables can hold: a range partition's bounds, and otherwise all time. */
export async function spansOfTables(
  { dialect, source: { time } }: BoundTables,
  query: Query,
  oids: string,
): Promise<Span[]> {
  if (!time) return [ALL_TIME];
  const isInteger = holdsIntegers(time.axis);
  const edge = (word: string, unbounded: string): string => {
    const text = `nullif(substring(bounds FROM '${word} [(]''?([^'')]+)'), '${unbounded}')`;
    return isInteger ? text : dialect.position(time.axis, `${text}::${time.type}`);
  };
  const rows = await query(
    `SELECT ${edge("FROM", "MINVALUE")} AS low, ${edge("TO", "MAXVALUE")} AS high FROM pg_class c LEFT JOIN LATERAL (
      SELECT pg_get_expr(p.relpartbound, p.oid) AS bounds
      FROM pg_partition_ancestors(c.oid) WITH ORDINALITY a JOIN pg_class p ON p.oid = a.relid JOIN pg_inherits ON inhrelid = p.oid
      WHERE pg_get_partkeydef(inhparent) = format('RANGE (%I)', ${literal(time.name)}) ORDER BY ordinality LIMIT 1) nearest ON true
    WHERE c.oid IN (${oids}) AND (bounds <> 'DEFAULT' OR NOT c.relispartition OR c.relkind = 'p' OR pg_relation_size(c.oid) > 0)`,
  );
  const timeAt = (found: string | null | undefined, unbounded: number): number => {
    const position = isInteger ? fromInteger(time.axis, found ?? "") : Number(found ?? NaN);
    return position > ALL_TIME.from && position < ALL_TIME.to ? fromPosition(time.axis, position) : unbounded;
  };
  return rows.map(({ low, high }) => ({ from: timeAt(low, ALL_TIME.from), to: timeAt(high, ALL_TIME.to) }));
}
