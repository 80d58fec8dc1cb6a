import { fromPosition } from "../../time/axis.js";
import type { ProbeReader } from "../probe.js";
import { quoteTable } from "../sql/dialect.js";
import type { BoundTables } from "../sql/layout.js";
import { type Query, sqlReader } from "../sql/reader.js";
import { within } from "../sql/select.js";

/** A date such as 2025-02-00 sorts among real ones, but is in no bucket. Like NULL, it is left out. */
export function withRealTimes(bound: BoundTables): BoundTables {
  const { source, levels } = bound;
  const { dialect, time, where } = source;
  if (!time || !levels[0].time || !("zone" in time.axis)) return bound;
  const isReal = `${dialect.position(time.axis, time.sql)} IS NOT NULL`;
  return { ...bound, source: { ...source, where: where ? `${isReal} AND ${where}` : isReal } };
}

/** Its probes step over such dates. As a span's min() or max(), one would make the whole span look empty. */
export function mysqlReader(bound: BoundTables, query: Query): ProbeReader {
  const { dialect, table: source, time } = bound.source;
  const reader = sqlReader(bound, query);
  return {
    ...reader,
    async probe(table, end, span) {
      if (table !== "source" || !time || span.from >= span.to) return reader.probe(table, end, span);
      const position = dialect.position(time.axis, time.sql);
      const [row] = await query(
        `SELECT ${position} AS found FROM ${quoteTable(dialect, source.name)}\n` +
          `WHERE ${within(dialect, time.sql, time.axis, [span])} AND ${position} IS NOT NULL\n` +
          `ORDER BY ${time.sql}${end === "last" ? " DESC" : ""} LIMIT 1`,
      );
      return row && fromPosition(time.axis, Number(row.found));
    },
  };
}
