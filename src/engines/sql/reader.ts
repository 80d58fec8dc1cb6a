import { type Axis, fromPosition } from "../../time/axis.js";
import { ZonelessCalendar } from "../../time/calendar.js";
import { DAY } from "../../time/duration.js";
import { parseGrain } from "../../time/grain.js";
import { formatTime } from "../../time/moment.js";
import { ALL_TIME, type Span } from "../../time/span.js";
import type { BucketComparison, Difference, Probe, Row, Slice } from "../engine.js";
import type { ProbeReader } from "../probe.js";
import { quoteTable } from "./dialect.js";
import { type BoundTables, layoutOf, type Slot } from "./layout.js";
import { indent, pairedRows, within } from "./select.js";
import { syncCounts, syncDifferences } from "./sync-compare.js";

export type Query = (sql: string) => Promise<Row[]>;

const MOST_ARRIVAL_SPANS = 500;

/** The part of `ProbeReader` that is the same in every SQL database. */
export function sqlReader(bound: BoundTables, query: Query): Omit<ProbeReader, "partitions"> {
  return {
    probe: (...asked) => probe(bound, query, asked),
    compare: (slice) => compare(bound, query, slice),
    differences: (slice, limit) =>
      (bound.job.shape.type === "sync" ? syncDifferences : differences)(bound, query, slice, limit),
    arrivals: (since) => arrivals(bound, query, since),
  };
}

function timeOf(axis: Axis | undefined, position: string | null | undefined): number {
  return axis ? fromPosition(axis, Number(position)) : ALL_TIME.from;
}

/** A SELECT whose one value is NULL or missing where there is no row, and how to read it. */
function probing(
  bound: BoundTables,
  [table, end, span]: Probe,
): { sql: string; read: (found: string | null | undefined) => number | undefined } {
  const { dialect, source } = bound;
  const layout = table === "source" ? undefined : layoutOf(bound, table);
  const time = layout ? layout.time : source.time;
  const from = quoteTable(dialect, layout?.table ?? source.table.name);
  const read = (found: string | null | undefined): number | undefined =>
    typeof found === "string" ? timeOf(time?.axis, found) : undefined;
  if (!time) return { sql: `SELECT 1 AS found FROM ${from} LIMIT 1`, read };
  const column = dialect.id(time.name);
  const found = dialect.position(time.axis, `${end === "first" ? "min" : "max"}(${column})`);
  return { sql: `SELECT ${found} AS found FROM ${from} WHERE ${within(dialect, column, time.axis, [span])}`, read };
}

async function probe(bound: BoundTables, query: Query, asked: Probe): Promise<number | undefined> {
  const [, , span] = asked;
  if (span.from >= span.to) return undefined;
  const { sql, read } = probing(bound, asked);
  return read((await query(sql))[0]?.found);
}

export async function probeAll(
  bound: BoundTables,
  query: Query,
  probes: readonly Probe[],
): Promise<(number | undefined)[]> {
  const each = probes.map((asked) => probing(bound, asked));
  const [row] = await query(`SELECT ${each.map(({ sql }, index) => `(${sql}) AS found_${index}`).join(",\n  ")}`);
  return each.map(({ read }, index) => read(row?.[`found_${index}`]));
}

function keyCounts(bound: BoundTables, slice: Slice): string {
  const { time } = layoutOf(bound, slice.level);
  return [
    `  SELECT ${time ? bound.dialect.position(time.axis, "t") : "0"} AS bucket_at, count(*) AS n_keys,`,
    "    sum(1 - in_stored) AS n_missing, sum(1 - in_expected) AS n_extra, sum(differs) AS n_differing",
    `  FROM (\n${indent(indent(pairedRows(bound, slice)))}\n  ) paired`,
    ...(time ? ["  GROUP BY t"] : []),
  ].join("\n");
}

async function compare(bound: BoundTables, query: Query, slice: Slice): ReturnType<ProbeReader["compare"]> {
  const { time } = layoutOf(bound, slice.level);
  const rows = await query(
    [
      // Buckets that agree come back as one row, so that a clean span's reply is small.
      "SELECT CASE WHEN n_differing > 0 THEN bucket_at END AS found, sum(n_keys) AS n_keys,",
      "  sum(n_missing) AS n_missing, sum(n_extra) AS n_extra, sum(n_differing) AS n_differing",
      "FROM (",
      bound.job.shape.type === "sync" ? indent(syncCounts(bound, slice)) : keyCounts(bound, slice),
      ") by_bucket",
      "GROUP BY 1",
    ].join("\n"),
  );
  const buckets = rows
    .filter(({ found }) => found !== null)
    .map((row): BucketComparison => {
      const [compared, missing, extra] = [Number(row.n_keys), Number(row.n_missing), Number(row.n_extra)];
      const different = Number(row.n_differing) - missing - extra;
      return {
        bucket: timeOf(time && bound.dialect.timeColumn(time.axis).axis, row.found),
        compared,
        missing,
        extra,
        different,
      };
    });
  const compared = rows.reduce((sum, row) => sum + Number(row.n_keys), 0);
  return { compared, buckets: buckets.sort((a, b) => a.bucket - b.bucket) };
}

async function differences(bound: BoundTables, query: Query, slice: Slice, limit: number): Promise<Difference[]> {
  const { time, keys, values } = layoutOf(bound, slice.level);
  const shown = values.filter(({ field }) => !field.isState);
  const order = [...(time ? [time] : []), ...keys].map(({ alias }) => alias);
  const columns = [
    ...(time ? [`${bound.dialect.position(time.axis, "t")} AS found`] : []),
    ...keys.map(({ alias }) => alias),
    ...shown.flatMap(({ alias }) => [`e_${alias}`, `s_${alias}`]),
  ];
  const rows = await query(
    `SELECT ${columns.join(", ")}, in_expected, in_stored\nFROM (\n${indent(pairedRows(bound, slice))}\n) paired\n` +
      `WHERE differs = 1 ORDER BY ${order.map((alias) => (alias === "t" ? "t DESC" : alias)).join(", ")} LIMIT ${limit}`,
  );
  return rows.map((row) => {
    const pick = (slots: readonly Slot[], prefix: string): Row =>
      Object.fromEntries(slots.map(({ name, alias }) => [name, row[prefix + alias] ?? null]));
    return {
      key: { ...(time && { [time.name]: formatTime(timeOf(time.axis, row.found)) }), ...pick(keys, "") },
      stored: row.in_stored === "1" ? pick(shown, "s_") : null,
      expected: row.in_expected === "1" ? pick(shown, "e_") : null,
    };
  });
}

async function arrivals({ dialect, source, levels }: BoundTables, query: Query, since: number): Promise<Span[]> {
  const { time, arrival } = source;
  if (!time || !arrival) return [];
  const { axis } = arrival;
  const from = "zone" in axis ? new ZonelessCalendar(parseGrain("1s"), axis.zone, axis.zone).floor(since) : since;
  const where = [
    within(dialect, arrival.sql, axis, [{ from, to: ALL_TIME.to }]),
    within(dialect, time.sql, time.axis, [ALL_TIME]),
  ];
  const position = dialect.position(time.axis, time.sql);
  // Too many scattered buckets are asked for again in wider cells, so that the reply stays small.
  for (let cell = Math.min(levels[0].calendar.grain.ms, DAY); ; cell *= 32) {
    const rows = await query(
      `SELECT min(${position}) AS earliest, max(${position}) AS latest FROM ${quoteTable(dialect, source.table.name)}\n` +
        `WHERE ${where.join(" AND ")}\nGROUP BY floor(${position} / ${cell}) LIMIT ${MOST_ARRIVAL_SPANS + 1}`,
    );
    if (rows.length > MOST_ARRIVAL_SPANS) continue;
    return rows.map((row) => ({ from: timeOf(time.axis, row.earliest), to: timeOf(time.axis, row.latest) + 1 }));
  }
}
