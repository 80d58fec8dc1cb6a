import { type Axis, fromPosition, toPosition } from "../../../time/axis.js";
import { DAY } from "../../../time/duration.js";
import type { Span } from "../../../time/span.js";
import type { ProbeReader } from "../../probe.js";
import { quoteTable } from "../../sql/dialect.js";
import type { BoundTables } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import type { TimeColumn } from "../../sql/source.js";
import type { PostgresTable } from "../catalog.js";
import { boundedRead, type ForeignScan, foreignScans, isUnbounded } from "./plan.js";

type Bound = BoundTables<PostgresTable>;

/** The most times that one step of a search brings over. */
const SAMPLE = 500;

/** The same reader, whose probes of a foreign source bring over few rows even if min() and max() are not pushed down. */
export function foreignReader<Base extends Pick<ProbeReader, "probe">>(bound: Bound, query: Query, reader: Base): Base {
  const { time, table: source } = bound.source;
  if (!time || source.wrappers.length === 0) return reader;

  const mustSearch = async (aggregate: string, span: Span): Promise<boolean> => {
    const planned = await foreignScans(bound, query, boundedRead(bound, time, `${aggregate}(${time.sql})`, span));
    if (!planned.some(bringsAll)) return false;
    // Where the bounds stay here too, every step of a search would bring over all that one plain probe does.
    return !(await foreignScans(bound, query, boundedRead(bound, time))).some((scan) => isUnbounded(bound, scan));
  };

  return {
    ...reader,
    probe: async (...[table, end, span]: Parameters<ProbeReader["probe"]>) =>
      table === "source" && span.from < span.to && (await mustSearch(end === "first" ? "min" : "max", span))
        ? search(bound, time, query, end, span)
        : reader.probe(table, end, span),
  };
}

function bringsAll({ node, above }: ForeignScan): boolean {
  // Only postgres_fdw is known to stop the remote server's work when a LIMIT here stops reading.
  const local = node["Remote SQL"] === undefined ? /Aggregate|Sort|Limit/ : /Aggregate|Sort/;
  return above.some((each) => local.test(each["Node Type"]));
}

/** The least difference between two positions on an axis. */
function unitOf(axis: Axis): number {
  if (axis.type === "epoch") return axis.unitMs;
  return axis.type === "date" ? DAY : 1;
}

/** Halves the span towards `end` until a part of it holds so few rows that one sample sees them all. */
async function search(
  { dialect, source }: Bound,
  { axis, sql: column }: TimeColumn,
  query: Query,
  end: "first" | "last",
  span: Span,
): Promise<number | undefined> {
  const unit = unitOf(axis);
  const isFirst = end === "first";
  const sample = async (from: number, to: number): Promise<{ edge: number; size: number }> => {
    const [row] = await query(
      `SELECT ${dialect.position(axis, `${isFirst ? "min" : "max"}(t)`)} AS edge, count(*) AS size FROM (\n` +
        `  SELECT ${column} AS t FROM ${quoteTable(dialect, source.table.name)}\n` +
        `  WHERE ${column} >= ${dialect.constant(axis, from * unit)} AND ${column} < ${dialect.constant(axis, to * unit)}` +
        ` LIMIT ${SAMPLE}\n) sampled`,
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
    if (size > 0 && size < SAMPLE) break;
    if (size === 0) [from, to] = isFirst ? [from + reach, to] : [from, to - reach];
    // The span shrinks even if the remote server rounds the bounds.
    else if (isFirst) to = Math.min(edge, from + reach - 1);
    else from = Math.max(edge, to - reach) + 1;
  }
  return best === undefined ? undefined : fromPosition(axis, best * unit);
}
