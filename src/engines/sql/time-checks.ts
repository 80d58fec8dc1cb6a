import { badJob } from "../../errors.js";
import { fromPosition } from "../../time/axis.js";
import { DAY, HOUR, MINUTE, SECOND } from "../../time/duration.js";
import type { Span } from "../../time/span.js";
import { EARLIEST_USUAL_TIME, type TimeChecks } from "../reader.js";
import { quoteTable } from "./dialect.js";
import type { BoundTables } from "./layout.js";
import type { Query } from "./reader.js";
import { within } from "./select.js";
import type { TimeColumn } from "./source.js";

/** Less than the smallest difference between two zones. */
const CURRENT_MS = 10 * MINUTE;
const MAX_SHIFT_MS = 26 * HOUR;
const MS_PER_UNIT = { s: SECOND, ms: 1, us: 1e-3, ns: 1e-6 };
const DIGITS_OF_A_TIME = /^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])((?:[01]\d|2[0-3])(?:[0-5]\d){0,2})?$/;

/** What to do about a column whose greatest value is `digits`, if some unit makes that a usual time. */
function remedyFor(digits: string, usual: Span): string | undefined {
  const [date, timeOfDay] = DIGITS_OF_A_TIME.exec(digits) ?? [];
  if (timeOfDay) {
    const form = `yyyymmdd${"hhmmss".slice(0, timeOfDay.length)}`;
    return `It looks like ${form}. Make a timestamp of it in a generated column, and name that.`;
  }
  const isUsual = ([, ms]: [string, number]): boolean =>
    Number(digits) * ms >= usual.from && Number(digits) * ms < usual.to;
  const unit = date ? "yyyymmdd" : Object.entries(MS_PER_UNIT).find(isUsual)?.[0];
  return unit && `Set source.timeUnit to "${unit}".`;
}

/** `query` reads the source's database, and `now` the targets' clock. */
export function timeChecks(
  { job, source, levels, since }: BoundTables,
  query: Query,
  now: () => Promise<number>,
): TimeChecks {
  const { dialect, arrival } = source;
  const time = levels[0].time && source.time;
  const table = quoteTable(dialect, source.table.name);
  const rowsIn = ({ sql, axis }: TimeColumn, span: Span): string =>
    `FROM ${table} WHERE ${within(dialect, sql, axis, [span])}`;
  const isMeantToBeEarly = since !== undefined && since < EARLIEST_USUAL_TIME;
  let unchecked = isMeantToBeEarly ? [] : [time, arrival].filter((column) => column?.family === "integer");

  return {
    async unit() {
      for (const column of unchecked as TimeColumn[]) {
        const usual = { from: EARLIEST_USUAL_TIME, to: (await now()) + 366 * DAY };
        if ((await query(`SELECT 1 AS found ${rowsIn(column, usual)} LIMIT 1`)).length === 0) {
          const [row] = await query(`SELECT max(${column.sql}) AS found FROM ${table}`);
          if (!row?.found) continue;
          const remedy = remedyFor(row.found, usual);
          const fault = `with source.timeUnit "${job.source.timeUnit}", no value of "${column.name}" is a time from 1980 to next year`;
          if (remedy) throw badJob(fault, remedy);
        }
        unchecked = unchecked.filter((each) => each !== column);
      }
    },

    async zone() {
      // A row's arrival shows the zone better than its event time does.
      const column = [arrival, time].find((each) => each?.axis.type === "wall");
      if (job.source.timeZone || column?.axis.type !== "wall" || column.axis.zone.name === "UTC") return;
      const { name, sql, axis } = column;
      const clock = await now();
      const recent = rowsIn(column, { from: clock - CURRENT_MS, to: clock + MAX_SHIFT_MS });
      const [row] = await query(`SELECT ${dialect.position(axis, `max(${sql})`)} AS found ${recent}`);
      const isCurrent = row?.found && fromPosition(axis, Number(row.found)) < clock + CURRENT_MS;
      // While the zone is at UTC, as London is in winter, the rows fit both.
      if (isCurrent && axis.zone.offset(clock) !== 0) return;
      throw badJob(
        `"${name}" has no time zone, and its newest row does not show that it is written in the database's, ${axis.zone.name}`,
        `Set source.timeZone to the zone that it is written in, such as "UTC" or "${axis.zone.name}".`,
      );
    },
  };
}
