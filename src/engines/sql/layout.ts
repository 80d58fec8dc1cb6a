import type { TableName } from "../../define/job.js";
import type { BoundJob, Level } from "../../plan/level.js";
import type { Axis } from "../../time/axis.js";
import type { Source } from "../source.js";
import type { ColumnInfo, Dialect, PairedColumn, TableInfo } from "./dialect.js";
import type { Field } from "./fields.js";
import type { BoundSource } from "./source.js";
import type { BoundStage } from "./stages.js";

/** A field at its place in one target. Its name, type and nullability are those of the column, if that exists. */
export interface Slot extends PairedColumn {
  readonly name: string;
  readonly field: Field;
  readonly exists: boolean;
}

/** A level with its table. */
export interface Layout<Table extends TableInfo = TableInfo> extends Level {
  readonly input: Layout<Table> | undefined;
  /** The table that is written. */
  readonly table: TableName;
  /** The table that readers know. It differs while a new one is built beside it. */
  readonly target: TableName;
  readonly existing: Table | undefined;
  /** Unset for the grain "all". */
  readonly time: (Slot & { readonly axis: Axis }) | undefined;
  readonly keys: readonly Slot[];
  readonly values: readonly Slot[];
}

export interface BoundTables<Table extends TableInfo = TableInfo> extends BoundJob {
  readonly dialect: Dialect;
  /** Its table is of this engine's kind unless `remote` is set. */
  readonly source: BoundSource<Table>;
  readonly remote?: Source | undefined;
  readonly levels: readonly [Layout<Table>, ...Layout<Table>[]];
  /** Every value column, including state that an adopted target may lack. */
  readonly fields: readonly Field[];
  /** The time column among a `query`'s results. */
  readonly queryTime: ColumnInfo | undefined;
  readonly stages?: readonly BoundStage[] | undefined;
  /** The measures whose columns may be added to existing targets; `*` stands for those of a `query`. */
  readonly adding: readonly string[];
  readonly notes: readonly string[];
}

export function layoutOf<Table extends TableInfo>({ levels }: BoundTables<Table>, level: Level): Layout<Table> {
  return levels.find(({ name }) => name === level.name) as Layout<Table>;
}

/** Time, if there is any, and the dimensions. A sync's time may be one of its values instead. */
export function keyOf({ time, keys, values }: Layout): Slot[] {
  return time && !values.includes(time) ? [time, ...keys] : [...keys];
}

export function isBeside({ table, target }: Layout): boolean {
  return table.name !== target.name;
}

export function slotsOf(layout: Layout): Slot[] {
  return [...keyOf(layout), ...layout.values];
}

/** Whether a coarser bucket's value of this measure can be made from the rows of a level. */
export function merges({ values }: Layout, fields: readonly Field[], measure: Field["measure"]): boolean {
  return fields
    .filter((field) => field.measure === measure)
    .every((field) => field.fromBuckets && values.some((slot) => slot.field.name === field.name));
}
