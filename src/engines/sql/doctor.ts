import { holdsIntegers, toPosition } from "../../time/axis.js";
import { HOUR, MINUTE, roughDuration, SECOND } from "../../time/duration.js";
import { ALL_TIME, type Span } from "../../time/span.js";
import { ok, type Verdict, warning } from "../findings.js";
import type { ProbeReader } from "../probe.js";
import { quoteTable, type TableInfo } from "./dialect.js";
import { isRealDate } from "./encoded-time.js";
import type { BoundTables } from "./layout.js";
import { type Query, sqlReader } from "./reader.js";
import { expectedRows, within } from "./select.js";
import type { TimeColumn } from "./source.js";

/** No check may hold a busy server for longer. */
export const CHECK_MS: number = 10 * SECOND;

/** How much of a table a check reads where it has no index. */
const SAMPLE_ROWS = 100_000;

const MAX_COUNTED = 1000;
/** The smallest and the largest difference between two zones. */
const [MIN_SHIFT, MAX_SHIFT] = [15 * MINUTE, 26 * HOUR];

/** What a check of a job is given. */
export interface CheckContext<Table extends TableInfo = TableInfo> {
  readonly bound: BoundTables<Table>;
  /** In the job's zone, and cancelled after `CHECK_MS`. */
  readonly query: Query;
  /** The database's clock. */
  readonly now: number;
}

/** Undefined for the grain "all", which reads its whole source. */
export function eventTime({ source, levels }: BoundTables): TimeColumn | undefined {
  return levels[0].time && source.time;
}

/** A read of one column's recent past, with the bounds that a tick would send. */
export function recentRead({ bound, now }: CheckContext, column: TimeColumn): string {
  const { source, job, levels } = bound;
  const span = { from: now - job.rhythms.tick.lookback, to: now + 1 };
  const spans = [column === source.time ? levels[0].calendar.widen(span) : { ...span, to: ALL_TIME.to }];
  const where = within(source.dialect, column.sql, column.axis, spans);
  return `SELECT ${column.sql} FROM ${quoteTable(source.dialect, source.table.name)} WHERE ${where}`;
}

/** Planning finds a bad name in a filter, or a lookup table that may not be read. */
export async function checkQuery({ bound, query, now }: CheckContext): Promise<Verdict | Verdict[]> {
  // A `query` was planned to learn its columns, and its stages exist only during a pass.
  if (bound.job.shape.type === "query") return [];
  const [level] = bound.levels;
  const spans = [level.calendar.widen({ from: now, to: now + 1 })];
  await query(`EXPLAIN ${expectedRows(bound, { level, spans })}`);
  return ok("the server can plan the job's query");
}

/** Without an index it reads only `SAMPLE_ROWS` rows, since looking further would mean a scan. */
export async function checkTimes({ bound, query }: CheckContext, isIndexed: boolean = true): Promise<Verdict | []> {
  const { dialect, table: source } = bound.source;
  const time = eventTime(bound);
  if (!time) return [];
  const [table, column] = [quoteTable(dialect, source.name), dialect.id(time.name)];
  const from = isIndexed ? table : `(SELECT ${column} FROM ${table} LIMIT ${SAMPLE_ROWS}) sampled`;
  const edge = (at: number): string => dialect.constant(time.axis, toPosition(time.axis, at));
  const kinds = {
    ...(time.nullable && { NULL: `${column} IS NULL` }),
    "before the year 1000": `${column} < ${edge(ALL_TIME.from)}`,
    "infinite or after the year 9997": `${column} >= ${edge(ALL_TIME.to)}`,
    ...Object.fromEntries(isRealDate(time.axis, column).map((isReal) => ["not a real date", `NOT (${isReal})`])),
  };
  const found: string[] = [];
  for (const [kind, condition] of Object.entries(kinds)) {
    const [row] = await query(
      `SELECT count(*) AS n FROM (SELECT 1 AS one FROM ${from} WHERE ${condition} LIMIT ${MAX_COUNTED}) unusable`,
    );
    const count = Number(row?.n);
    if (count > 0) found.push(`${count}${count === MAX_COUNTED ? " or more" : ""} ${kind}`);
  }
  const scope = isIndexed ? "" : ` (of the first ${SAMPLE_ROWS} at most, as there is no index)`;
  if (found.length === 0) return ok(`every row${scope} has a usable "${time.name}"`);
  const unit = holdsIntegers(time.axis) ? "Check source.timeUnit. " : "";
  return warning(
    `rows${scope} with no usable "${time.name}" are left out: ${found.join(", ")}`,
    `${unit}If they should count, give them a time, and then run "tidemark verify --repair". To see them: ` +
      `SELECT * FROM ${table} WHERE ${Object.values(kinds).join(" OR ")} LIMIT 10;`,
  );
}

/** A wrong zone or unit shows in where the newest rows lie. `mayRead` is false where finding them would mean a scan. */
export async function checkZone(
  { bound, query, now }: CheckContext,
  mayRead: boolean = true,
  reader: Pick<ProbeReader, "probe"> = sqlReader(bound, query),
): Promise<Verdict | []> {
  const time = eventTime(bound);
  if (!time) return [];
  const { axis, name } = time;
  const last = async (span: Span): Promise<number | undefined> =>
    mayRead ? reader.probe("source", "last", span) : undefined;
  const newest = await last({ from: now - MAX_SHIFT, to: now + MAX_SHIFT });
  const declare = `Set source.timeZone to the zone that "${name}" is written in.`;

  if (axis.type !== "date" && newest !== undefined && newest - now >= MIN_SHIFT) {
    return warning(
      `"${name}" runs ${roughDuration(newest - now)} ahead of the database's clock, and such rows wait for their time`,
      axis.type === "wall" ? declare : "Check the clock and the zone of what writes the source.",
    );
  }
  if (axis.type === "wall") {
    const offset = axis.zone.offset(now);
    if (offset > 0 && newest !== undefined && Math.abs(now - offset - newest) < MIN_SHIFT / 3) {
      const message = `"${name}" is read as ${axis.zone.name}, but its newest row would be current in UTC`;
      return warning(message, `${declare} If that is ${axis.zone.name}, ingestion has stalled.`);
    }
    if (!bound.job.source.timeZone && offset !== -new Date(now).getTimezoneOffset() * MINUTE) {
      const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
      return warning(
        `"${name}" is read in the database's zone, ${axis.zone.name}, but this host is in ${own}`,
        declare,
      );
    }
  }
  const read = axis.type === "wall" ? `"${name}" is read as ${axis.zone.name}, and ` : "";
  return ok(`${read}buckets are cut in ${bound.zone.name}`);
}
