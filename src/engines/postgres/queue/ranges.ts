import type { TableName } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import { fromPosition } from "../../../time/axis.js";
import { DAY } from "../../../time/duration.js";
import { ALL_TIME, clip, type Span } from "../../../time/span.js";
import type { Row } from "../../engine.js";
import { decodable } from "../../sql/encoded-time.js";
import type { Query } from "../../sql/reader.js";
import { within } from "../../sql/select.js";
import type { TimeColumn } from "../../sql/source.js";
import { id, literal, tableId } from "../dialect.js";
import { type BoundQueue, nameOf } from "./bind.js";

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
  // `pg_relation_size` locks its table. Without OFFSET 0, the planner may call it for every table in the database.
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

/** Times further apart than this are grouped by `CELL`, so that the years between need no bucket edges. */
const MAX_HULL_MS = 400 * DAY;
const CELL = 32 * DAY;
const MAX_CELLS = 200;

/** A range of rows in one part, by physical address (ctid), so that the queue needs neither a key nor an index. */
export interface RowRange {
  readonly part: Part;
  readonly first: string;
  readonly last: string;
  /** They hold all usable times that were seen. A row that commits later with another time waits for the next round. */
  readonly spans: readonly Span[];
}

export interface Survey extends RowRange {
  readonly rows: number;
  /** The part ends with this range. */
  readonly isLast: boolean;
  readonly hasUnusableTimes: boolean;
}

type Address = { readonly part: Part; readonly after: string };

/** Looks at up to `limit` rows after an address. It runs none of the job's own SQL, so no row can make it fail. */
export async function survey(queue: BoundQueue, query: Query, at: Address, limit: number): Promise<Survey | undefined> {
  const { part, after } = at;
  const { time } = queue;
  const { dialect } = queue.source;
  const next = `(SELECT ctid AS address, ${time ? decodable(time.axis, id(time.name)) : "1"} AS t FROM ${part.from}
    WHERE ${[`ctid > '${after}'`, ...part.only].join(" AND ")} LIMIT ${limit}) next`;
  const ends = time
    ? `${dialect.position(time.axis, "min(t)")} AS earliest, ${dialect.position(time.axis, "max(t)")} AS latest`
    : "0 AS earliest";
  const [row = {}] = await query(
    `SELECT count(*) AS n, count(t) AS timed, min(address) AS first, max(address) AS last, ${ends} FROM ${next}`,
  );
  if (!row.first || !row.last) return undefined;
  const rows = Number(row.n);
  const range = { part, first: row.first, last: row.last, rows, isLast: rows < limit, hasUnusableTimes: false };
  if (!time) return { ...range, spans: [ALL_TIME] };
  const [earliest, latest] = [Number(row.earliest), Number(row.latest)];
  const isInside = earliest > ALL_TIME.from + DAY && latest < ALL_TIME.to - DAY;
  if (row.n === row.timed && isInside && latest - earliest <= MAX_HULL_MS) {
    return { ...range, spans: spansOf(time, [row]) };
  }
  const cells = await query(
    `SELECT count(*) AS n, ${ends} FROM ${next} WHERE ${within(dialect, "t", time.axis, [ALL_TIME])}
    GROUP BY floor(${dialect.position(time.axis, "t")} / ${CELL}) LIMIT ${MAX_CELLS + 1}`,
  );
  if (cells.length > MAX_CELLS) return survey(queue, query, at, MAX_CELLS);
  const usable = cells.reduce((sum, { n }) => sum + Number(n), 0);
  return { ...range, spans: spansOf(time, cells), hasUnusableTimes: usable < rows };
}

/** A day's margin takes in the whole of a date, and any reading of a local time near a clock change. */
function spansOf({ axis }: TimeColumn, cells: readonly Row[]): Span[] {
  const spans = cells.map(({ earliest, latest }) => ({
    from: fromPosition(axis, Number(earliest) - DAY),
    to: fromPosition(axis, Number(latest) + DAY),
  }));
  return clip(spans, ALL_TIME);
}
