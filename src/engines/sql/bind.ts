import { checkRetention } from "../../define/compile.js";
import { formatTableName, type Job, type Target } from "../../define/job.js";
import { neededWhole } from "../../define/keep.js";
import { rollsUpTo } from "../../define/levels.js";
import { badJob } from "../../errors.js";
import { tableOfLevel } from "../../plan/ownership.js";
import { isTimeless } from "../../time/grain.js";
import { resolveMoment } from "../../time/moment.js";
import type { BindOptions, Source } from "../engine.js";
import { bindDedupe } from "./dedupe.js";
import { type Catalog, type Dialect, scaleOf, type TableInfo } from "./dialect.js";
import { type Field, type Fields, isAdded, measuresOf, SINGLETON } from "./fields.js";
import { checkForeignReads } from "./foreign-reads.js";
import { chooseInput } from "./input.js";
import { fedColumns, fitSlots, inputsOf } from "./inputs.js";
import {
  type BoundShape,
  type BoundTables,
  type Layout,
  merges,
  type OriginLayout,
  type Slot,
  slotsOf,
} from "./layout.js";
import { checkLiveView } from "./live-view.js";
import { wasMislabelled } from "./mislabelled.js";
import { asCandidate, matchOrigin } from "./origin.js";
import { rollingNotes } from "./rolling.js";
import { bindMeasures } from "./shapes/measures.js";
import { bindQuery } from "./shapes/query.js";
import { bindSync } from "./shapes/sync.js";
import { recoverParts, signatureOf } from "./signature.js";
import { type BoundSource, bindSource, calendarOf } from "./source.js";
import { explainUnmerged } from "./unmerged.js";

/** A job whose source is in another database. `dialect` is the target's. */
export type Transfer = Readonly<{ job: Job; source: BoundSource; remote: Source; dialect: Dialect }>;

export type ImportFields = (transfer: Transfer, fields: Fields) => Fields;

interface Binding<Table extends TableInfo> extends BindOptions, Omit<Transfer, "remote"> {
  readonly fields: Fields;
  readonly source: BoundSource<Table>;
  readonly shape: BoundShape;
  /** The target's. */
  readonly catalog: Catalog<Table>;
}

/** Matches a job to the tables that its database has. Whether an existing target fits is judged later. */
export async function bindTables<Table extends TableInfo>(
  job: Job,
  dialect: Dialect,
  catalog: Catalog<Table>,
  options: BindOptions & { readonly importFields?: ImportFields | undefined } = {},
): Promise<BoundTables<Table>> {
  const { remote, importFields, adding = [] } = options;
  const source = (await bindSource(job, remote?.dialect ?? dialect, remote?.catalog ?? catalog)) as BoundSource<Table>;
  const shape = await bindShape(job, source, catalog, options);
  const fields = remote && importFields ? importFields({ job, source, remote, dialect }, shape.fields) : shape.fields;
  const levels: Layout<Table>[] = [];
  const notes: string[] = [];
  for (const target of job.targets) {
    const layout = await layOut({ ...options, job, source, shape, dialect, catalog, fields }, target);
    const finer = levels.filter((_, index) => rollsUpTo(job.targets[index] as Target, target));
    const unmerged = (level: Layout): Field[] =>
      fields.values.filter(({ measure, isState }) => !isState && !merges(level, fields.values, measure));
    const mergeable = job.shape.type === "query" ? [] : finer.filter((level) => unmerged(level).length === 0);
    const input = chooseInput(mergeable, options.inputs?.get(layout.name));
    if (finer[0] && !input) {
      const why = explainUnmerged({ job, remote, fields: fields.values }, finer[0], unmerged(finer[0])[0]);
      checkRetention(target.grain, job.source.retention, why);
      notes.push(`${layout.name} reads the source, because ${why}.`);
    }
    const whole = isTimeless(target.grain) ? (input ?? levels[0]) : undefined;
    if (whole?.signature.keep !== undefined) throw neededWhole(whole.name, layout.name);
    if (levels.some(({ table }) => formatTableName(table) === formatTableName(layout.table))) {
      throw badJob(`two levels write to "${layout.name}"`, "Give each its own table.");
    }
    const signature = { ...layout.signature, ...(target.dimensions && input && { input: input.name }) };
    const origin = await findOrigin({ ...options, job, source, catalog }, target, { ...layout, input }, finer);
    levels.push({ ...layout, input, origin, signature, wasMislabelled: wasMislabelled({ ...layout, input }) });
  }
  const [base, ...coarser] = levels as [Layout<Table>, ...Layout<Table>[]];
  const start = job.since && resolveMoment(job.since, source.zone, 0);
  const since = start === undefined || !base.time ? start : base.calendar.floor(start);
  const bound: BoundTables<Table> = {
    ...{ job, dialect, source, remote, zone: source.zone, since, shape, stages: shape.stages, adding, notes },
    levels: [base, ...coarser],
    fields: fields.values,
    dedupe: await bindDedupe(job, source),
  };
  checkLiveView(bound);
  await checkForeignReads(bound);
  return { ...bound, notes: [...notes, ...rollingNotes(bound)] };
}

/** The level's own former table, if it is rebuilt. Otherwise any table whose rows can become the level's. */
async function findOrigin(
  { job, source, catalog, formers }: Pick<Binding<TableInfo>, "job" | "source" | "catalog" | "formers">,
  target: Target,
  layout: Layout,
  finer: readonly Layout[],
): Promise<OriginLayout | undefined> {
  const origins: OriginLayout[] = [];
  for (const former of formers?.get(layout.name) ?? []) {
    const isOwn = former.name === layout.name;
    const table = await catalog.table(isOwn ? layout.target : tableOfLevel(former.name));
    if (!table) continue;
    const columns = table.columns.map(({ name }) => name);
    const parts = former.signature.parts ?? recoverParts(job, target, source, former.signature, columns);
    const origin = matchOrigin(layout, { ...former, table, parts, isFiner: false });
    if (isOwn) return origin;
    origins.push(origin);
  }
  if (!layout.input) origins.push(...finer.map((level) => matchOrigin(layout, asCandidate(level))));
  return origins.find(({ obstacle }) => !obstacle);
}

/** The columns of the first table that the job has, in lower case. A table that is being rebuilt comes before its target. */
async function heldColumns({ targets }: Job, catalog: Catalog<TableInfo>, { suffix }: BindOptions): Promise<string[]> {
  for (const { table } of targets) {
    const found =
      (suffix && (await catalog.table({ ...table, name: table.name + suffix }))) || (await catalog.table(table));
    if (found) return found.columns.map(({ name }) => name.toLowerCase());
  }
  return [];
}

function bindShape(
  job: Job,
  source: BoundSource,
  catalog: Catalog<TableInfo>,
  options: BindOptions,
): Promise<BoundShape> {
  const { shape } = job;
  const { remote, adding = [] } = options;
  if (shape.type === "measures")
    return bindMeasures(job, shape, source, { columns: () => heldColumns(job, catalog, options), adding });
  return shape.type === "query" ? bindQuery(job, shape, source, remote) : bindSync(job, shape, source);
}

async function layOut<Table extends TableInfo>(
  {
    job,
    source,
    shape,
    dialect,
    catalog,
    fields,
    remote,
    suffix = "",
    levels,
    adding = [],
    dropped = [],
    widened,
  }: Binding<Table>,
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
  const slots = shape.slots({ target, dialect, fields: fieldsOf(job, target, fields), existing });
  const { time, keys, values } = fitSlots(job, slots, widened?.get(levelName));
  const signature = signatureOf(job, target, source);
  const outputs = job.shape.type === "query" && { outputs: values.map((slot) => slot.name.toLowerCase()) };
  const filled = [time, ...keys, ...values].map((slot) => slot?.name);
  const layout: Layout<Table> = {
    ...{ name: levelName, table, target: name, existing, input: undefined, time, keys },
    calendar: calendarOf(source, target),
    dimensions: target.dimensions && keys.filter(({ field }) => field !== SINGLETON).map((slot) => slot.name),
    signature: {
      ...signature,
      parts: signature.parts && { ...signature.parts, ...outputs },
      reads: inputsOf(job, source, shape.fields),
    },
    dropped: (existing?.columns ?? []).filter(
      ({ name, nullable }) => nullable && !filled.includes(name) && dropped.includes(name.toLowerCase()),
    ),
    // An adopted target is not altered, so it does without the state that it lacks.
    values: values.filter(({ field, exists }) => !existing || exists || !field.isState || isAdded(field, adding)),
  };
  checkNames(dialect, layout);
  return withColumnTypes({ ...layout, fed: fedColumns(job, dialect, layout, fields) });
}

/** A breakdown has only some of the keys, which are in the order of the job's dimensions. */
function fieldsOf({ shape }: Job, { dimensions }: Target, fields: Fields): Fields {
  if (!dimensions || shape.type !== "measures") return fields;
  return { ...fields, keys: dimensions.map((each) => fields.keys[shape.dimensions.indexOf(each)] as Field) };
}

/** Adds each measure's column types to the signature, and lists the existing columns that are too narrow for them. */
function withColumnTypes<Table extends TableInfo>(layout: Layout<Table>): Layout<Table> {
  const columns = new Map<string, string>();
  const narrow: NonNullable<Layout["narrow"]>[number][] = [];
  for (const slot of layout.values) {
    const { type } = slot.field;
    for (const { name } of measuresOf(slot.field)) {
      columns.set(name, `${columns.get(name) ?? ""}${type};`);
      if (isNarrow(slot)) narrow.push({ measure: name, column: slot.name, type: slot.type, needed: type });
    }
  }
  return { ...layout, narrow, signature: { ...layout.signature, columns: Object.fromEntries(columns) } };
}

/** Whether a value may be changed on its way into the column. One that is too big fails the pass instead. */
function isNarrow({ type, family, field }: Slot): boolean {
  if (family !== field.family) return !(field.family === "integer" && family === "decimal");
  if (family === "float") return /^(real|float)$/i.test(type) && type.toLowerCase() !== field.type.toLowerCase();
  return family === "decimal" && scaleOf({ type, family }) < scaleOf(field);
}

function checkNames({ maxNameBytes }: Dialect, layout: Layout): void {
  const names = slotsOf(layout).map(({ name }) => name);
  const repeated = names.find((name, index) =>
    names.slice(0, index).some((other) => other.toLowerCase() === name.toLowerCase()),
  );
  if (repeated) throw badJob(`"${layout.name}" would have two columns named "${repeated}"`, "Rename one.");
  const long = [layout.table.name, ...names].find((name) => Buffer.byteLength(name) > maxNameBytes);
  if (long) throw badJob(`the name "${long}" is longer than this database's ${maxNameBytes} bytes`, "Shorten it.");
}
