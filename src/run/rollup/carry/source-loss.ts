// Finds the time for which a table has buckets and the source no longer has the rows.
import { probe } from "../../../engines/probe.js";
import { cutChunk } from "../../../plan/chunk.js";
import type { Level } from "../../../plan/level.js";
import { Calendar } from "../../../time/calendar.js";
import { DAY } from "../../../time/duration.js";
import { parseGrain } from "../../../time/grain.js";
import { ALL_TIME, clip, hull, type Span, subtract, union } from "../../../time/span.js";
import { newPace, tryChunk } from "../chunks.js";
import type { JobContext } from "../context.js";

export function before(to: number): Span {
  return { from: ALL_TIME.from, to };
}

/** From a table's first bucket in these spans to the end of its last. */
export async function extentOf(
  { reader }: JobContext,
  table: Level,
  spans: readonly Span[] = [ALL_TIME],
): Promise<Span | undefined> {
  const whole = hull(spans);
  if (!whole) return undefined;
  const [first, last] = await reader.bounds([
    [table, "first", whole],
    [table, "last", whole],
  ]);
  return first === undefined || last === undefined ? undefined : { from: first, to: table.calendar.next(last) };
}

/**
 * The time that the source's oldest rows have left, given a bucket that had rows before `seenBy`. The bucket of the
 * first row that remains may have lost some too. `table` is the finest that has history.
 */
export async function lostFromStart(context: JobContext, table: Level, seenBy: number): Promise<Span[]> {
  const { reader, progress } = context;
  const firstRow = await probe(reader, "source", "first", ALL_TIME);
  if (firstRow !== undefined && firstRow < Math.min(seenBy, (progress.firstRow ?? Infinity) + 1)) return [];
  const cut = firstRow === undefined ? ALL_TIME.to : table.calendar.next(firstRow);
  const last = await probe(reader, table, "last", before(cut));
  if (last !== undefined) return [before(table.calendar.next(last))];
  return seenBy === Infinity ? [] : [before(table.calendar.floor(firstRow ?? context.now))];
}

/**
 * The days in which the source has rows for under half of the table's buckets, or under half as many rows as the table.
 * A purge may also have cut into the day on either side, so the buckets there that have no rows left count too.
 */
export async function lostDays(context: JobContext, table: Level, spans: readonly Span[]): Promise<Span[]> {
  const { tables, reader } = context;
  const { calendar } = table;
  const days = calendar.grain.ms < DAY ? new Calendar(parseGrain("1d"), calendar.zone) : calendar;
  // A join or a query may make more rows than it reads.
  const comparesRows = tables.job.shape.type !== "query" && !tables.job.source.join;
  const totals = new Map<number, { buckets: number; kept: number; rows: number; keptRows: number; gone?: Span }>();
  const pace = newPace(tables, table);
  for (let left = union(spans); left.length > 0; ) {
    const last = await probe(reader, table, "last", hull(left) as Span);
    left = last === undefined ? [] : clip(left, { to: calendar.next(last) });
    const chunk = cutChunk(calendar, left, pace.size);
    if (chunk.length === 0) break;
    const counts = await tryChunk(pace, chunk, async () => ({
      stored: await reader.rowCounts(table, calendar, chunk),
      source: await reader.rowCounts("source", calendar, chunk),
    }));
    if (!counts) continue;
    for (const [bucket, rows] of counts.stored) {
      const day = totals.get(days.floor(bucket)) ?? { buckets: 0, kept: 0, rows: 0, keptRows: 0 };
      const keptRows = counts.source.get(bucket) ?? 0;
      const emptied = keptRows > 0 ? [] : [{ from: bucket, to: calendar.next(bucket) }];
      const gone = hull([...emptied, ...(day.gone ? [day.gone] : [])]);
      totals.set(days.floor(bucket), {
        buckets: day.buckets + 1,
        kept: day.kept + Math.sign(keptRows),
        rows: day.rows + rows,
        keptRows: day.keptRows + Math.min(keptRows, rows),
        ...(gone && { gone }),
      });
    }
    left = subtract(left, chunk);
  }
  const lost = [...totals]
    .filter(([, day]) => 2 * day.kept < day.buckets || (comparesRows && 2 * day.keptRows < day.rows))
    .map(([from]) => ({ from, to: days.next(from) }));
  const beside = lost.flatMap(({ from, to }) => [days.floor(from - 1), to].flatMap((day) => totals.get(day)?.gone ?? []));
  return union([...lost, ...beside]);
}
