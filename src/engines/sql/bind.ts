import { checkRetention, whyUnmerged } from "../../define/compile.js";
import { findNamed } from "../../define/fields.js";
import { formatTableName, type Job, type Target } from "../../define/job.js";
import { badJob } from "../../errors.js";
import { traitsOf } from "../../measures/traits.js";
import type { Axis } from "../../time/axis.js";
import { Calendar, ZonelessCalendar } from "../../time/calendar.js";
import { DAY } from "../../time/duration.js";
import { nests } from "../../time/grain.js";
import { resolveMoment } from "../../time/moment.js";
import type { BindOptions } from "../engine.js";
import { checkQueryKeys, importFields } from "../transfer/fields.js";
import type { Importer, Source } from "../source.js";
import { type Catalog, type ColumnInfo, type Dialect, scaleOf, type TableInfo } from "./dialect.js";
import { type Field, type Fields, measuredFields, queriedFields, SINGLETON } from "./fields.js";
import { type BoundTables, type Layout, merges, type Slot, slotsOf } from "./layout.js";
import { rollingNotes } from "./rolling.js";
import { renderQuery } from "./select.js";
import { signatureOf } from "./signature.js";
import { type BoundSource, bindSource } from "./source.js";
import { type BoundStage, describeQueries } from "./stages.js";
import { placeSynced, syncedFields } from "./sync.js";

interface Binding<Table extends TableInfo> extends BindOptions {
  readonly job: Job;
  readonly source: BoundSource<Table>;
  readonly catalog: Catalog<Table>;
  readonly fields: Fields;
  readonly dialect: Dialect;
  readonly queryTime: ColumnInfo | undefined;
}

/** Matches a job to the tables that its database has. Whether an existing target fits is judged later. */
export async function bindTables<Table extends TableInfo>(
  job: Job,
  dialect: Dialect,
  catalog: Catalog<Table>,
  options: BindOptions & { readonly importer?: Importer | undefined } = {},
): Promise<BoundTables<Table>> {
  const { remote, importer } = options;
  const home = remote ?? { dialect, catalog };
  const source = (await bindSource(job, home.dialect, home.catalog)) as BoundSource<Table>;
  const { time: queryTime, stages, ...given } = await fieldsOf(job, source, home.catalog, remote);
  const fields = remote && importer ? importFields({ job, source, remote, dialect, importer }, given) : given;
  const levels: Layout<Table>[] = [];
  const notes: string[] = [];
  for (const target of job.targets) {
    const layout = await layOut({ ...options, job, dialect, source, catalog, fields, queryTime }, target);
    const finer = levels.filter(({ calendar }) => nests(calendar.grain, target.grain));
    const unmerged = (level: Layout): Field[] =>
      fields.values.filter(({ measure }) => !merges(level, fields.values, measure));
    const input = job.shape.type === "query" ? undefined : finer.findLast((level) => unmerged(level).length === 0);
    if (finer[0] && !input) {
      const why = whyUnmerged(unmerged(finer[0])[0]?.measure?.name);
      checkRetention(target.grain, job.source.retention, why);
      notes.push(`${layout.name} reads the source, because ${why}.`);
    }
    if (levels.some(({ table }) => formatTableName(table) === formatTableName(layout.table))) {
      throw badJob(`two levels write to "${layout.name}"`, "Give each its own table.");
    }
    levels.push({ ...layout, input });
  }
  const [base, ...coarser] = levels as [Layout<Table>, ...Layout<Table>[]];
  const start = job.since && resolveMoment(job.since, source.zone, 0);
  const since = start === undefined || !base.time ? start : base.calendar.floor(start);
  const adding = options.adding ?? [];
  const bound: BoundTables<Table> = {
    ...{ job, dialect, source, remote, zone: source.zone, since, queryTime, stages, adding, notes },
    levels: [base, ...coarser],
    fields: fields.values,
  };
  return { ...bound, notes: [...notes, ...rollingNotes(bound)] };
}

async function fieldsOf(
  job: Job,
  source: BoundSource,
  catalog: Catalog<TableInfo>,
  remote: Source | undefined,
): Promise<Fields & { time?: ColumnInfo | undefined; stages?: BoundStage[] }> {
  if (job.shape.type === "measures") return measuredFields(job, job.shape, source, catalog);
  if (job.shape.type === "sync") return syncedFields(job, job.shape, source, catalog);
  const [base] = job.targets;
  const calendar = calendarOf(source, base);
  const output = source.time && source.dialect.timeColumn(axisOf(source, base, source.time.axis)).axis;
  const sample = [calendar.widen({ from: DAY, to: 3 * DAY })];
  const { stages, columns } = await describeQueries(job.shape, source, catalog, (query, tables) =>
    renderQuery(query, source, calendar, output, sample, undefined, tables),
  );
  const timeName = base.grain.unit === "all" ? undefined : (base.timeColumn ?? source.time?.name);
  const fields = queriedFields(source, columns, timeName, job.shape.keyColumns);
  if (remote)
    await checkQueryKeys(
      { job, source, remote },
      renderQuery(job.shape.query, source, calendar, output, sample),
      fields,
    );
  return { ...fields, stages };
}

function calendarOf({ time, zone }: BoundSource, { grain }: Target): Calendar {
  return time?.axis.type === "wall" ? new ZonelessCalendar(grain, zone, time.axis.zone) : new Calendar(grain, zone);
}

function axisOf({ zone }: BoundSource, target: Pick<Target, "timeAs">, sourceAxis: Axis): Axis {
  return target.timeAs === "date" ? { type: "date", zone } : sourceAxis;
}

async function layOut<Table extends TableInfo>(
  { job, dialect, source, remote, catalog, fields, queryTime, suffix = "", levels, adding = [] }: Binding<Table>,
  target: Target,
): Promise<Layout<Table>> {
  const known = await catalog.table(target.table);
  const name = known?.name ?? {
    schema: target.table.schema ?? (await catalog.defaultSchema()),
    name: target.table.name,
  };
  const levelName = formatTableName({ schema: target.table.schema, name: name.name });
  const table = suffix && (levels?.includes(levelName) ?? true) ? { ...name, name: name.name + suffix } : name;
  const existing = table === name ? known : await catalog.table(table);
  const isAtSource = !remote || (catalog.place !== undefined && catalog.place === remote.catalog.place);
  if (isAtSource && formatTableName(name) === formatTableName(source.table.name)) {
    throw badJob(`the target "${formatTableName(target.table)}" is the source itself`, "Name another table.");
  }
  const place = (field: Field, alias: string): Slot => {
    const column = findNamed(existing?.columns ?? [], field.name);
    const { name, type, family, nullable } = column ?? field;
    const isExact = field.measure && traitsOf(field.measure).final === "input";
    const inexact = alias.startsWith("v") && field.family === "float" && !isExact;
    // A new key takes NULL even if its source does not yet, so that relaxing the source breaks nothing.
    const isTaken = field.isGuess && (family === "decimal" || family === "integer");
    return {
      field: isTaken ? { ...field, type, family } : field,
      alias,
      name,
      type,
      family,
      nullable: column ? nullable : true,
      inexact,
      exists: column !== undefined,
    };
  };
  const isSync = job.shape.type === "sync";
  const time = target.grain.unit === "all" || isSync ? undefined : placeTime(dialect, source, target, existing, place);
  const keys = time || fields.keys.length > 0 ? fields.keys : [SINGLETON];
  const layout: Layout<Table> = {
    name: levelName,
    calendar: calendarOf(source, target),
    input: undefined,
    signature: signatureOf(job, target, source),
    table,
    target: name,
    existing,
    time,
    keys: keys.map((field, index) => place(field, `k${index}`)),
    values: fields.values
      .map((field, index) => place(field, `v${index}`))
      // An adopted target is not altered, so it does without the state that it lacks.
      .filter(
        ({ field, exists }) => !existing || exists || !field.isState || adding.includes(field.measure?.name ?? ""),
      ),
    ...(isSync && placeSynced(dialect, source, fields, queryTime?.name, place)),
  };
  checkNames(dialect, layout);
  return withColumns(layout);
}

/** Notes what a later change of a measure is judged by. */
function withColumns<Table extends TableInfo>(layout: Layout<Table>): Layout<Table> {
  const columns = new Map<string, string>();
  const narrow: NonNullable<Layout["narrow"]>[number][] = [];
  for (const slot of layout.values) {
    const { measure, type } = slot.field;
    if (!measure) continue;
    columns.set(measure.name, `${columns.get(measure.name) ?? ""}${type};`);
    if (isNarrow(slot)) narrow.push({ measure: measure.name, column: slot.name, type: slot.type, needed: type });
  }
  return { ...layout, narrow, signature: { ...layout.signature, columns: Object.fromEntries(columns) } };
}

/** Whether a value may be changed on its way into the column. One that is too big fails the pass instead. */
function isNarrow({ type, family, field }: Slot): boolean {
  if (family !== field.family) return !(field.family === "integer" && family === "decimal");
  if (family === "float") return /^(real|float)$/i.test(type) && type.toLowerCase() !== field.type.toLowerCase();
  return family === "decimal" && scaleOf({ type, family }) < scaleOf(field);
}

function placeTime(
  dialect: Dialect,
  source: BoundSource,
  target: Target,
  existing: TableInfo | undefined,
  place: (field: Field, alias: string) => Slot,
): Layout["time"] {
  if (!source.time) return undefined;
  const name = target.timeColumn ?? source.time.name;
  const holdsDates = target.grain.ms >= DAY && findNamed(existing?.columns ?? [], name)?.family === "date";
  const timeAs = holdsDates ? "date" : target.timeAs;
  const { axis, ...type } = dialect.timeColumn(axisOf(source, { timeAs }, source.time.axis));
  return { ...place({ ...type, name, nullable: false, fromRows: source.time.sql }, "t"), nullable: false, axis };
}

function checkNames({ longestName }: Dialect, layout: Layout): void {
  const names = slotsOf(layout).map(({ name }) => name);
  const repeated = names.find((name, index) =>
    names.slice(0, index).some((other) => other.toLowerCase() === name.toLowerCase()),
  );
  if (repeated) throw badJob(`"${layout.name}" would have two columns named "${repeated}"`, "Rename one.");
  const long = [layout.table.name, ...names].find((name) => Buffer.byteLength(name) > longestName);
  if (long) throw badJob(`the name "${long}" is longer than this database's ${longestName} bytes`, "Shorten it.");
}
