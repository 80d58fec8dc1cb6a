import { MAX_TICK_SPANS } from "../../plan/owed.js";
import { type Axis, fromPosition, toPosition } from "../../time/axis.js";
import { ZonelessCalendar } from "../../time/calendar.js";
import { DAY } from "../../time/duration.js";
import { parseGrain } from "../../time/grain.js";
import { ALL_TIME, type Span } from "../../time/span.js";
import type { ProbeReader } from "../probe.js";
import type { BucketComparison, Probe, Reader, Row, Slice } from "../reader.js";
import { repeatsKey, rowCounts } from "./counts.js";
import { quoteTable } from "./dialect.js";
import { type BoundTables, countSlot, layoutOf } from "./layout.js";
import { expectedRows, indent, select, storedRows, within } from "./select.js";

export type Query = (sql: string) => Promise<Row[]>;

/** A reader in plain SQL. An engine replaces the parts that it can do better. */
export function sqlReader(bound: BoundTables, query: Query): ProbeReader {
  return {
    async probe(table, end, span) {
      if (span.from >= span.to) return undefined;
      const { sql, read } = probeSelect(bound, [table, end, span]);
      return read((await query(sql))[0]?.found);
    },
    compare: (slice) => compare(bound, query, slice),
    async differences(slice, limit) {
      const { sql, parse } = bound.shape.differences(bound, slice);
      return (await query(`${sql} LIMIT ${limit}`)).map(parse);
    },
    async totals(slice, side) {
      const count = countSlot(layoutOf(bound, slice.level))?.alias;
      const rows = indent((side === "stored" ? storedRows : expectedRows)(bound, slice));
      const [row] = await query(`SELECT count(*) AS n_rows, sum(${count ?? 0}) AS total FROM (\n${rows}\n) totalled`);
      return { rows: Number(row?.n_rows), count: count === undefined ? undefined : Number(row?.total) };
    },
    uncounted: (future) => uncounted(bound, query, future),
    rowCounts: (...asked) => rowCounts(bound, query, ...asked),
    repeatsKey: (slice) => repeatsKey(bound, query, slice),
    arrivals: (since) => arrivals(bound, query, since),
    partitions: async () => [],
  };
}

function timeOf(axis: Axis | undefined, position: string | null | undefined): number {
  return axis ? fromPosition(axis, Number(position)) : ALL_TIME.from;
}

type ReadTime = (found: string | null | undefined) => number | undefined;

/** A SELECT whose one value is NULL or missing where there is no row, and how to read it. */
function probeSelect(bound: BoundTables, [table, end, span]: Probe): { sql: string; read: ReadTime } {
  const { source } = bound;
  const layout = table === "source" ? undefined : layoutOf(bound, table);
  const { dialect } = layout ? bound : source;
  const time = layout ? layout.time : source.time;
  const from = quoteTable(dialect, layout?.table ?? source.table.name);
  const read: ReadTime = (found) => (typeof found === "string" ? timeOf(time?.axis, found) : undefined);
  if (!time) return { sql: `SELECT 1 AS found FROM ${from} LIMIT 1`, read };
  const column = dialect.id(time.name);
  const found = dialect.position(time.axis, `${end === "first" ? "min" : "max"}(${column})`);
  return { sql: `SELECT ${found} AS found FROM ${from} WHERE ${within(dialect, column, time.axis, [span])}`, read };
}

/** Several probes as the columns `found_0`, `found_1`… of one row, and how to read that row. */
export function probeColumns(
  bound: BoundTables,
  probes: readonly Probe[],
): { columns: string[]; read: (row: Row | undefined) => (number | undefined)[] } {
  const each = probes.map((asked) => probeSelect(bound, asked));
  return {
    columns: each.map(({ sql }, index) => `(${sql}) AS found_${index}`),
    read: (row) => each.map(({ read }, index) => read(row?.[`found_${index}`])),
  };
}

export async function probeAll(
  bound: BoundTables,
  query: Query,
  probes: readonly Probe[],
): ReturnType<Reader["bounds"]> {
  const { columns, read } = probeColumns(bound, probes);
  return read((await query(`SELECT ${columns.join(",\n  ")}`))[0]);
}

async function compare(bound: BoundTables, query: Query, slice: Slice): ReturnType<ProbeReader["compare"]> {
  const layout = layoutOf(bound, slice.level);
  const [{ time }, hasCount] = [layout, countSlot(layout) !== undefined];
  const rows = await query(
    [
      // Buckets that agree come back as one row, so that a clean span's reply is small.
      `SELECT ${slice.listsAll ? "bucket_at" : "CASE WHEN n_differing > 0 THEN bucket_at END"} AS found, sum(n_keys) AS n_keys,`,
      ...(hasCount ? ["  sum(stored_count) AS stored_count, sum(expected_count) AS expected_count,"] : []),
      "  sum(n_missing) AS n_missing, sum(n_extra) AS n_extra, sum(n_differing) AS n_differing",
      "FROM (",
      indent(bound.shape.counts(bound, slice)),
      ") by_bucket",
      "GROUP BY 1",
    ].join("\n"),
  );
  const buckets = rows
    .filter(({ found }) => found !== null)
    .map((row): BucketComparison => {
      const [compared, missing, extra] = [Number(row.n_keys), Number(row.n_missing), Number(row.n_extra)];
      const different = Number(row.n_differing) - missing - extra;
      const bucket = timeOf(time && bound.dialect.timeColumn(time.axis).axis, row.found);
      const counts = { stored: Number(row.stored_count), expected: Number(row.expected_count) };
      return { bucket, compared, missing, extra, different, ...(hasCount && { counts }) };
    });
  const compared = rows.reduce((sum, row) => sum + Number(row.n_keys), 0);
  return { compared, buckets: buckets.sort((a, b) => a.bucket - b.bucket) };
}

async function uncounted({ source }: BoundTables, query: Query, future: number): Promise<number> {
  const { dialect, time, from, where } = source;
  if (!time) return 0;
  const [first, end] = [ALL_TIME.from, future].map((edge) => dialect.constant(time.axis, toPosition(time.axis, edge)));
  const isUncounted = `(${time.sql} IS NULL OR ${time.sql} < ${first} OR ${time.sql} >= ${end})`;
  const [row] = await query(select(["count(*) AS n_rows"], from, [isUncounted, ...(where ? [where] : [])]));
  return Number(row?.n_rows);
}

export async function arrivals(bound: BoundTables, query: Query, since: number): Promise<Span[]> {
  const { dialect, arrival } = bound.source;
  if (!arrival) return [];
  const { axis } = arrival;
  const from = "zone" in axis ? new ZonelessCalendar(parseGrain("1s"), axis.zone, axis.zone).floor(since) : since;
  return spansOfRows(bound, query, within(dialect, arrival.sql, axis, [{ from, to: ALL_TIME.to }]));
}

/** Spans that hold every row of the source that meets a condition. */
export async function spansOfRows({ source, levels }: BoundTables, query: Query, condition: string): Promise<Span[]> {
  const { dialect, time } = source;
  if (!time) return [];
  const where = [condition, within(dialect, time.sql, time.axis, [ALL_TIME])];
  const position = dialect.position(time.axis, time.sql);
  // When there are too many spans, group them into wider cells and ask again, so that the reply stays small.
  for (let cell = Math.min(levels[0].calendar.grain.ms, DAY); ; cell *= 32) {
    const rows = await query(
      `SELECT min(${position}) AS earliest, max(${position}) AS latest FROM ${quoteTable(dialect, source.table.name)}\n` +
        `WHERE ${where.join(" AND ")}\nGROUP BY floor(${position} / ${cell}) LIMIT ${MAX_TICK_SPANS + 1}`,
    );
    if (rows.length > MAX_TICK_SPANS) continue;
    return rows.map((row) => ({ from: timeOf(time.axis, row.earliest), to: timeOf(time.axis, row.latest) + 1 }));
  }
}
