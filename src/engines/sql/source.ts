import { findNamed, suggest } from "../../define/fields.js";
import { formatTableName, type Job, type TableName, type Target } from "../../define/job.js";
import { lookupsOf } from "../../define/named-tables.js";
import type { Column } from "../../define/sql.js";
import { badJob, describeError } from "../../errors.js";
import { type Axis, holdsIntegers, integerAxis } from "../../time/axis.js";
import { Calendar, ZonelessCalendar } from "../../time/calendar.js";
import { DAY } from "../../time/duration.js";
import { UTC, Zone } from "../../time/zone.js";
import {
  type Catalog,
  type ColumnInfo,
  quoteTable,
  type SourceDialect,
  type TableInfo,
  type Watch,
} from "./dialect.js";
import { render } from "./render.js";

export interface TimeColumn extends ColumnInfo {
  readonly sql: string;
  readonly axis: Axis;
}

/** A job's source as its database has it. */
export interface BoundSource<Table extends TableInfo = TableInfo> {
  readonly dialect: SourceDialect;
  readonly catalog: Catalog<Table>;
  readonly table: Table;
  readonly watch: Watch;
  /** The job's zone. */
  readonly zone: Zone;
  /** The table and its joins. */
  readonly from: string;
  readonly where: string | undefined;
  readonly time: TimeColumn | undefined;
  readonly arrival: TimeColumn | undefined;
  /** A column's name or an expression as SQL, with the column itself when it is one of the source's. */
  resolve(column: Column): { readonly sql: string; readonly info: ColumnInfo | undefined };
}

export async function bindSource<Table extends TableInfo>(
  job: Job,
  dialect: SourceDialect,
  catalog: Catalog<Table>,
): Promise<BoundSource<Table>> {
  const { source } = job;
  const table = await findSource(source.table, catalog);
  const own = (name: string): ColumnInfo & { sql: string } => {
    const info = findNamed(table.columns, name);
    if (info) return { ...info, sql: `${dialect.id(table.name.name)}.${dialect.id(info.name)}` };
    const names = table.columns.map((column) => column.name);
    throw badJob(`the source "${formatTableName(source.table)}" has no column "${name}"`, suggest(name, names));
  };
  const arrivalColumn = job.track?.by === "arrival" ? job.track.column : undefined;
  const [event, arrived] = [source.timeColumn, arrivalColumn].map((name) => (name ? own(name) : undefined));
  const needsZone = !job.timeZone || [event, arrived].some((column) => column?.family === "wall");
  const columnZone = source.timeZone ?? (needsZone ? await databaseZone(catalog) : UTC);
  const zone = job.timeZone ?? columnZone;
  // A date, also one that an integer holds, is a day in the job's zone.
  const withAxis = (column: typeof event): TimeColumn | undefined =>
    column && { ...column, axis: axisOf(job, column, column.family === "wall" ? columnZone : zone) };
  const time = withAxis(event);
  checkTime(job, time);
  return {
    dialect,
    catalog,
    table,
    // A set-up alters the job's own targets, which a `query` may read.
    watch: await catalog.watch(
      table,
      lookupsOf(job).filter(
        ({ name }) =>
          !findNamed(
            job.targets.map((target) => target.table),
            name,
          ),
      ),
    ),
    zone,
    from: [quoteTable(dialect, table.name), ...(source.join ? [render(dialect, zone, source.join)] : [])].join("\n  "),
    where: source.where && `(${render(dialect, zone, source.where)})`,
    time,
    arrival: withAxis(arrived),
    resolve(column) {
      if (typeof column !== "string") return { sql: `(${render(dialect, zone, column)})`, info: undefined };
      if (source.join && !findNamed(table.columns, column)) {
        // It may be a lookup table's, which only the database can tell.
        return { sql: quotePath(dialect, column), info: undefined };
      }
      const info = own(column);
      return { sql: info.sql, info };
    },
  };
}

async function findSource<Table extends TableInfo>(name: TableName, catalog: Catalog<Table>): Promise<Table> {
  const subject = `the source table "${formatTableName(name)}"`;
  if (name.catalog !== undefined && !catalog.hasCatalogs) {
    throw badJob(`${subject} names a catalog, which only Doris has`, 'Write "table" or "schema.table".');
  }
  const table = await catalog.table(name);
  if (table) return table;
  const grant = await catalog.missingGrant?.(name);
  if (grant) throw badJob(`${subject} does not exist, or this user may not read it`, `If it exists, run: ${grant}`);
  throw badJob(`${subject} does not exist`, "Check source.table, and that the URL names the right database.");
}

export function calendarOf({ time, zone }: BoundSource, { grain }: Pick<Target, "grain">): Calendar {
  return time?.axis.type === "wall" ? new ZonelessCalendar(grain, zone, time.axis.zone) : new Calendar(grain, zone);
}

/** Quotes `column` or `table.column`. */
export function quotePath(dialect: SourceDialect, path: string): string {
  return path.replace(/[^.]+/g, (name) => dialect.id(name));
}

export async function databaseZone(catalog: Catalog<TableInfo>): Promise<Zone> {
  const name = await catalog.zone();
  try {
    return Zone.named(name);
  } catch (error) {
    throw badJob(`the database's time zone is unclear: ${describeError(error)}`, "Put that in source.timeZone.");
  }
}

function axisOf({ source }: Job, { name, type, family }: ColumnInfo, zone: Zone): Axis {
  if (family === "instant") return { type: family };
  if (family === "wall" || family === "date") return { type: family, zone };
  if (family !== "integer") {
    throw badJob(
      `the column "${name}" is ${type}, which is not a time`,
      "Name a timestamp, date or epoch integer column.",
    );
  }
  if (!source.timeUnit) {
    throw badJob(
      `the time column "${name}" is an integer`,
      'Say what it holds with source.timeUnit: "s", "ms", "us", "ns" or "yyyymmdd".',
    );
  }
  return integerAxis(source.timeUnit, zone);
}

function checkTime(job: Job, time: TimeColumn | undefined): void {
  const [{ grain }] = job.targets;
  if (time?.axis.type === "date" && grain.ms < DAY) {
    throw badJob(
      `the time column "${time.name}" is a date, too coarse for the grain ${grain.name}`,
      'Use "1d" or more.',
    );
  }
  if (time && job.source.timeUnit && !holdsIntegers(time.axis) && job.track?.by !== "arrival") {
    throw badJob(`source.timeUnit is set, but "${time.name}" is ${time.type} and not an integer`, "Remove timeUnit.");
  }
}
