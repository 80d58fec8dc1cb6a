import { fromPosition, toPosition } from "../../time/axis.js";
import { DAY } from "../../time/duration.js";
import { ALL_TIME, type Span } from "../../time/span.js";
import type { Probe, Reader } from "../engine.js";
import { type ProbeReader, withBounds } from "../probe.js";
import { isRealDate } from "../sql/encoded-time.js";
import { probeAll, type Query, sqlReader } from "../sql/reader.js";
import { select, selectSource, within } from "../sql/select.js";
import type { TimeColumn } from "../sql/source.js";
import { probingBuckets } from "../sql/sync-compare.js";
import { splitReader } from "../transfer/stream.js";
import { type Bound, timeAccess } from "./catalog.js";
import { tableId } from "./dialect.js";
import { boundedRead, type ForeignScan, foreignScans, isUnbounded } from "./foreign.js";
import { checkFit } from "./write/replace.js";

/** The most rows that one step of `search` fetches. */
const SAMPLE_SIZE = 500;

export function postgresReader(bound: Bound, query: Query): Reader {
  const { remote, source, job } = bound;
  const own = remote ? sqlReader(bound, query) : foreignReader(bound, query);
  const reader = splitReader(bound, {
    ...own,
    probe: probingBuckets(bound, own),
    ...(timeAccess(bound) === "ordered" && { rowFromEnd: (span, count) => rowFromEnd(bound, query, span, count) }),
    // The comparison's own casts would fail without naming the column.
    compare: (slice) => checkFit(bound, slice, query).then(() => own.compare(slice)),
  });
  // `probeAll` bypasses `reader.probe`, so it serves only the jobs for which that is the plain one.
  const mayBatch = !remote && source.table.wrappers.length === 0 && job.shape.type !== "sync";
  return withBounds(reader, mayBatch ? (probes) => probeAll(bound, query, probes) : undefined);
}

async function rowFromEnd(
  { dialect, source }: Bound,
  query: Query,
  span: Span,
  count: number,
): Promise<number | undefined> {
  const { axis, sql: column } = source.time as TimeColumn;
  const rows = select([`${column} AS t`], tableId(source.table.name), [within(dialect, column, axis, [span])]);
  const [row] = await query(
    `SELECT ${dialect.position(axis, "t")} AS found FROM (${rows}\nORDER BY 1 DESC OFFSET ${count} LIMIT 1) counted`,
  );
  return row ? fromPosition(axis, Number(row.found)) : undefined;
}

/** Its probes of a foreign source fetch few rows, even where min() and max() are not pushed down. */
export function foreignReader(bound: Bound, query: Query): ProbeReader {
  const reader = sqlReader(bound, query);
  const { time, table: source } = bound.source;
  if (!time || source.wrappers.length === 0) return reader;

  const mustSearch = async (aggregate: string, span: Span): Promise<boolean> => {
    const planned = await foreignScans(bound, query, boundedRead(bound, time, `${aggregate}(${time.sql})`, span));
    if (!planned.some(fetchesAllRows)) return false;
    // If the bounds are not pushed down either, each step of a search would fetch as much as one plain probe.
    return !(await foreignScans(bound, query, boundedRead(bound, time))).some((scan) => isUnbounded(bound, scan));
  };

  return {
    ...reader,
    probe: async (table, end, span) =>
      table === "source" && span.from < span.to && (await mustSearch(end === "first" ? "min" : "max", span))
        ? search(bound, query, [table, end, span])
        : reader.probe(table, end, span),
    // No bounds can pick the rows that have no usable time, so only those of the future are counted.
    async uncounted(future) {
      // `since` gives the grain "all" its bounds too.
      const everyRow = { ...bound, since: future, dedupe: undefined };
      const spans = [{ from: future, to: ALL_TIME.to }];
      const [row] = await query(selectSource(everyRow, bound.levels[0], ["count(*) AS n_rows"], spans));
      return Number(row?.n_rows);
    },
  };
}

function fetchesAllRows({ node, above }: ForeignScan): boolean {
  // Only postgres_fdw is known to stop the remote server's work when a LIMIT here stops reading.
  const local = node["Remote SQL"] === undefined ? /Aggregate|Sort|Limit/ : /Aggregate|Sort/;
  return above.some((each) => local.test(each["Node Type"]));
}

/** Halves the span towards `end` until a part of it holds so few rows that one sample sees them all. */
async function search({ dialect, source }: Bound, query: Query, [, end, span]: Probe): Promise<number | undefined> {
  const { axis, sql: column } = source.time as TimeColumn;
  // The least difference between two positions on the axis.
  const unit = axis.type === "epoch" ? axis.unitMs : axis.type === "date" ? DAY : 1;
  const isFirst = end === "first";
  const sample = async (from: number, to: number): Promise<{ edge: number; size: number }> => {
    const [row] = await query(
      `SELECT ${dialect.position(axis, `${isFirst ? "min" : "max"}(t)`)} AS edge, count(*) AS size FROM (\n` +
        `  SELECT ${column} AS t FROM ${tableId(source.table.name)}\n` +
        `  WHERE ${column} >= ${dialect.constant(axis, from * unit)} AND ${column} < ${dialect.constant(axis, to * unit)}` +
        `${["", ...isRealDate(axis, column)].join(" AND ")} LIMIT ${SAMPLE_SIZE}\n) sampled`,
    );
    return { edge: Number(row?.edge) / unit, size: Number(row?.size) };
  };
  // In units. Any row nearer to `end` than the best so far lies in [from, to).
  let [from, to] = [Math.ceil(toPosition(axis, span.from) / unit), Math.ceil(toPosition(axis, span.to) / unit)];
  let best: number | undefined;
  for (let step = 0; from < to; step++) {
    // Rows tend to come in order of time, so a second look at all that is left often settles it.
    const reach = step < 2 ? to - from : Math.ceil((to - from) / 2);
    const { edge, size } = isFirst ? await sample(from, from + reach) : await sample(to - reach, to);
    if (size > 0) best = edge;
    if (size > 0 && size < SAMPLE_SIZE) break;
    if (size === 0) [from, to] = isFirst ? [from + reach, to] : [from, to - reach];
    // The span shrinks even if the remote server rounds the bounds.
    else if (isFirst) to = Math.min(edge, from + reach - 1);
    else from = Math.max(edge, to - reach) + 1;
  }
  return best === undefined ? undefined : fromPosition(axis, best * unit);
}
