import { lookupsOf } from "../../define/named-tables.js";
import { DAY } from "../../time/duration.js";
import { isTimeless, parseGrain } from "../../time/grain.js";
import { quoteTable } from "./dialect.js";
import type { BoundTables, Layout } from "./layout.js";
import { renderQuery, select } from "./select.js";
import { calendarOf, databaseZone } from "./source.js";
import { inlineStages } from "./stages.js";

/** Has the source's database refuse a job whose results a foreign server or its wrapper would distort. */
export async function checkForeignReads(bound: BoundTables): Promise<void> {
  const { job, source } = bound;
  const check = source.catalog.checkForeignReads;
  if (!check) return;
  const sourceZone = job.source.timeZone ?? (await databaseZone(source.catalog).catch(() => undefined));
  await check({
    tables: [source.table.name, ...lookupsOf(job)],
    zone: source.zone,
    isInSourceZone: sourceZone?.name === source.zone.name,
    selects() {
      const { arrival, dialect, table } = source;
      return [
        ...bound.levels.filter(({ input }) => !input).flatMap((level) => samplesOf(bound, level)),
        ...(arrival ? [select([arrival.sql], quoteTable(dialect, table.name), [])] : []),
      ];
    },
  });
}

/** A level's SELECT in each form that is planned differently: with a computed bucket, a constant one, and for some keys. */
function samplesOf(bound: BoundTables, level: Layout): string[] {
  const { calendar, keys } = level;
  const month = calendarOf(bound.source, { grain: parseGrain("1mo") });
  // A month, or a day on which the clocks change, is labelled by a constant, which any server can group by.
  const constant = sampleOf(bound, isTimeless(calendar.grain) ? level : { ...level, calendar: month }, 1);
  const picked = keys.filter(({ field }) => field.family === "text").map(({ alias }) => `CAST(${alias} AS text) = ''`);
  return [
    sampleOf(bound, level, 2 * DAY),
    constant,
    ...(picked.length > 0 ? [select(["*"], `(${constant}) picked`, picked)] : []),
  ];
}

function sampleOf(bound: BoundTables, level: Layout, length: number): string {
  const { job, source, shape, stages = [] } = bound;
  const from = Math.max(bound.since ?? DAY, DAY);
  const spans = [level.calendar.widen({ from, to: from + length })];
  if (job.shape.type !== "query") return shape.rows(bound, level, spans);
  const { query } = job.shape;
  return inlineStages(source.dialect, stages, query, (piece, tables) =>
    piece === query
      ? shape.rows(bound, level, spans, tables)
      : renderQuery(piece, source, level.calendar, level.time?.axis, spans, undefined, tables),
  );
}
