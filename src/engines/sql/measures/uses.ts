import type { Job, NamedMeasure } from "../../../define/job.js";
import type { Column } from "../../../define/sql.js";
import type { BuiltIn } from "../../../measures/measure.js";
import { sharedColumn } from "../../../define/shared-state.js";
import { builtInsOf, traitsOf } from "../../../measures/traits.js";
import { columnInput } from "../../../plan/inputs.js";
import type { ColumnType, MeasureInput } from "../dialect.js";
import { type Read, typesOf, type Use } from "../fields.js";
import { render } from "../render.js";
import type { BoundSource } from "../source.js";

/** What a job's targets already hold. */
export interface Holdings {
  /** The names of a target's columns, in lower case. Empty if there is no target yet. */
  columns(): Promise<readonly string[]>;
  /** The measures whose columns may be added. */
  readonly adding: readonly string[];
}

export function resolveGroupable(source: BoundSource, column: Column): ReturnType<BoundSource["resolve"]> {
  const { sql, info } = source.resolve(column);
  return { sql: (info && source.dialect.groupable?.(sql, info)) ?? sql, info };
}

function valueOf(source: BoundSource, builtIn: BuiltIn): string {
  const { column } = builtIn;
  if (!column) return "*";
  return (traitsOf(builtIn).needsRawInput ? source.resolve(column) : resolveGroupable(source, column)).sql;
}

function namesOf(measure: NamedMeasure, builtIn: BuiltIn): Use["nameOf"] {
  if (builtIn !== measure) return (suffix) => sharedColumn(builtIn, suffix);
  return (suffix) => (suffix && traitsOf(builtIn).sharedAs ? sharedColumn(builtIn, suffix) : measure.name + suffix);
}

/** The SQL of each built-in measure that each of a job's measures uses. */
export async function bindUses(
  job: Job,
  measures: readonly NamedMeasure[],
  source: BoundSource,
  holdings: Holdings,
): Promise<Map<NamedMeasure, Use[]>> {
  const { dialect, zone, time } = source;
  const all = measures.flatMap(builtInsOf);
  const expressions = all.flatMap((builtIn) => [
    ...(builtIn.column ? [valueOf(source, builtIn)] : []),
    ...(builtIn.by ? [source.resolve(builtIn.by).sql] : []),
  ]);
  const types = new Map((await typesOf(source, expressions)).map((type, index) => [expressions[index], type]));
  const hasForms = dialect.hasStateForms && all.some((builtIn) => traitsOf(builtIn).hasForms);
  const columns = hasForms ? await holdings.columns() : [];

  const orderOf = ({ by }: BuiltIn): MeasureInput["order"] => {
    if (!by) return time && { ...time, suffix: "__at" };
    const { sql } = source.resolve(by);
    return { ...(types.get(sql) as ColumnType), sql, suffix: "__by" };
  };
  const readOf = (column: Column, sql: string, label: string, isOrder: boolean): Read => {
    const { type, family, collation } = types.get(sql) as ColumnType;
    const { info } = source.resolve(column);
    return { key: info ? columnInput(info.name) : label, type: info ?? { type, family, collation }, isOrder };
  };
  const readsOf = (measure: NamedMeasure, builtIn: BuiltIn): Read[] => {
    const { column, by } = builtIn;
    const part = builtIn === measure ? "" : `part ${builtInsOf(measure).indexOf(builtIn) + 1} of `;
    const owner = `${part}the measure ${measure.name}`;
    const reads = column ? [readOf(column, valueOf(source, builtIn), `the input of ${owner}`, false)] : [];
    if (by) return [...reads, readOf(by, source.resolve(by).sql, `the order of ${owner}`, true)];
    if (!time || !traitsOf(builtIn).isOrdered) return reads;
    return [...reads, { key: columnInput(time.name), type: time, isOrder: true }];
  };
  const useOf = (measure: NamedMeasure, builtIn: BuiltIn): Use => {
    const [value, nameOf] = [valueOf(source, builtIn), namesOf(measure, builtIn)];
    const suffixes = [...(holdings.adding.includes(measure.name) ? [] : [""]), ...Object.keys(traitsOf(builtIn).state)];
    const input: MeasureInput = {
      ...builtIn,
      name: measure.name,
      isNested: builtIn !== measure,
      value,
      valueType: types.get(value),
      where: builtIn.where && `(${render(dialect, zone, builtIn.where)})`,
      order: orderOf(builtIn),
      held: hasForms ? suffixes.filter((suffix) => columns.includes(nameOf(suffix).toLowerCase())) : [],
      mustMerge: job.rollingViews.length > 0,
    };
    return { builtIn, input, reads: readsOf(measure, builtIn), aggregates: dialect.aggregates(input), nameOf };
  };
  return new Map(measures.map((measure) => [measure, builtInsOf(measure).map((builtIn) => useOf(measure, builtIn))]));
}
