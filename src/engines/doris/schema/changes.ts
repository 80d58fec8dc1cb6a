import { viewsOf } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import { isOwnBitmap } from "../../sql/fields.js";
import { checkColumns, hasSameColumns, mayRound, misfit } from "../../sql/fit.js";
import { type BoundTables, keyOf, type Layout, type Slot, slotsOf } from "../../sql/layout.js";
import { isKeyless } from "../../sql/sync-compare.js";
import type { DorisColumn, DorisTable } from "../catalog.js";
import { addColumn, createTarget, EPOCH_COLUMN, type Placement, sourceWidth } from "../ddl.js";
import { id, tableId } from "../dialect.js";
import { createNumberedTable, isNumbered, ROW_COLUMN } from "../keyless/numbered.js";
import { BITMAP, scaleOf, widthOf } from "../types.js";
import { checkColumnNames, checkTableName } from "./names.js";

/** The columns that Tidemark keeps for itself in this target. */
export function ownColumns(layout: Layout<DorisTable>): string[] {
  return isNumbered(layout) ? [EPOCH_COLUMN, ROW_COLUMN] : [EPOCH_COLUMN];
}

/** A target's columns that the job does not fill, such as those of a dropped measure. */
export function otherColumns(layout: Layout<DorisTable>): DorisColumn[] {
  const filled = new Set([...ownColumns(layout), ...slotsOf(layout).map(({ name }) => name)]);
  return (layout.existing?.columns ?? []).filter(({ name }) => !filled.has(name));
}

/** A target that Tidemark creates has it. An adopted one may not. */
export function hasEpochColumn({ existing }: Layout<DorisTable>): boolean {
  return !existing || existing.columns.some(({ name }) => name === EPOCH_COLUMN);
}

export function modifyColumn(layout: Layout, slot: Slot, type: string, nullable: boolean = slot.nullable): string {
  const role = keyOf(layout).includes(slot) ? " KEY" : "";
  const column = `${id(slot.name)} ${type}${role} ${nullable ? "NULL" : "NOT NULL"}`;
  return `ALTER TABLE ${tableId(layout.table)} MODIFY COLUMN ${column};`;
}

/** The DDL that makes one target fit. Throws, with the DDL that would repair it, for one that cannot be made to. */
export function changesTo(bound: BoundTables, layout: Layout<DorisTable>, placement: Placement): string[] {
  for (const { name, field } of layout.values) {
    if (field.family === "other" && field.type !== BITMAP.type) {
      throw badJob(`"${name}" is ${field.type}, which Doris cannot compare`, "Give it as CAST(… AS STRING).");
    }
    if (ownColumns(layout).includes(name.toLowerCase()))
      throw badJob(`the column name "${name.toLowerCase()}" is taken`, "Rename that one.");
  }
  if (bound.job.shape.type !== "sync") checkBitmaps(bound, layout);
  const create = isKeyless(layout) ? createNumberedTable(layout, placement) : createTarget(bound, layout, placement);
  const { existing, table } = layout;
  for (const view of viewsOf(bound.job)) checkTableName(view);
  if (!existing) {
    checkTableName(table);
    checkColumnNames(table, slotsOf(layout));
    return [create];
  }
  const recreate =
    "Name a new target, or set this one aside and create it anew: " +
    `ALTER TABLE ${tableId(table)} RENAME ${id(`${table.name}_old`)}; ${create.replace(/\n */g, " ")};`;
  if (!isKeyless(layout)) checkKey(bound, layout, existing, recreate);
  else if (!isNumbered(layout)) checkDuplicateModel(layout, existing, recreate);
  const absent = checkColumns(bound, layout, recreate);
  checkTypes(layout, recreate, bound.job.shape.type === "sync");
  checkOtherColumns(layout);
  for (const slot of absent) checkColumnNames(table, [slot]);
  return absent.map((slot) => addColumn(layout, slot));
}

/** Where history is not known a measure is NULL, but a bitmap would be empty, and so look like a bucket with nobody. */
function checkBitmaps({ levels }: BoundTables, { values, existing, origin }: Layout): void {
  for (const { name, field, exists } of values.filter((slot) => isOwnBitmap(slot.field))) {
    const isAdded = (existing && !exists) || (origin && !origin.values.some((slot) => slot.field.name === field.name));
    if (!isAdded && levels.length === 1) continue;
    throw badJob(
      `"${name}" is a BITMAP, which ${isAdded ? "cannot be added to an existing table" : "needs a job with one level"}`,
      "Give it a job of its own, or use countDistinct, which keeps its bitmap at every level.",
    );
  }
}

function checkDuplicateModel(layout: Layout, { model, key }: DorisTable, recreate: string): void {
  if (model === undefined || model === "DUPLICATE") return;
  const remedy =
    model === "UNIQUE" && !key.includes(ROW_COLUMN)
      ? `Set keyColumns to ${JSON.stringify(key)}. ${recreate}`
      : recreate;
  throw misfit(layout, `has the ${model} KEY (${key.join(", ")}), which would merge rows`, remedy);
}

function checkKey(bound: BoundTables, layout: Layout, { model, key, sequence }: DorisTable, recreate: string): void {
  const refuse = (problem: string): Error => misfit(layout, problem, recreate);
  if (model !== "UNIQUE") {
    throw refuse(`is ${model ? `${model} KEY, ` : ""}not a UNIQUE KEY table, so its rows cannot be replaced`);
  }
  if (!hasSameColumns(key, layout)) {
    const wanted = keyOf(layout).map(({ name }) => name);
    throw refuse(`has the key (${key.join(", ")}), but the job's is (${wanted.join(", ")})`);
  }
  if (sequence !== undefined && sequence !== EPOCH_COLUMN) {
    throw refuse(`has the sequence column "${sequence}", by which Doris would drop writes in silence`);
  }
  for (const slot of layout.keys) {
    const [width = Infinity, needed = 0] = [widthOf(slot), sourceWidth(bound, slot)];
    if (width >= needed) continue;
    throw misfit(
      layout,
      `holds its key "${slot.name}" as ${slot.type}, narrower than the source's ${needed} bytes, so keys could merge`,
      `Run: ${modifyColumn(layout, slot, `VARCHAR(${needed})`)} Doris refuses that for a hashed column. ${recreate}`,
    );
  }
}

function checkTypes(layout: Layout, recreate: string, isCopy: boolean): void {
  for (const slot of slotsOf(layout)) {
    const { name, type, family, field } = slot;
    const isKey = keyOf(layout).includes(slot);
    const isNumber = (of: string): boolean => ["integer", "decimal", "float"].includes(of);
    const converts =
      family === "other"
        ? type === field.type
        : family === field.family || (isNumber(family) && isNumber(field.family));
    if (!converts) throw misfit(layout, `holds "${name}" as ${type}, but the job gives ${field.type}`, recreate);
    const narrows = isCopy && field.family === "float" && type !== field.type && type !== "DOUBLE";
    const rounds = narrows || (family === "float" ? field.family !== "float" : scaleOf(slot) < scaleOf(field));
    if (rounds && (isCopy || isKey || !mayRound(field))) {
      throw misfit(layout, `holds "${name}" as ${type}, which would round the job's ${field.type}`, recreate);
    }
  }
}

/** A write replaces the whole row, so every other column must be one whose value can be carried over. */
function checkOtherColumns(layout: Layout<DorisTable>): void {
  for (const column of otherColumns(layout)) {
    if (column.type === BITMAP.type) continue;
    const hint = `Add a measure of that name, or run: ALTER TABLE ${tableId(layout.table)} DROP COLUMN ${id(column.name)};`;
    if (column.family === "other") {
      throw misfit(layout, `has the ${column.type} column "${column.name}", which a write would erase`, hint);
    }
    if (!column.nullable && column.default === null) {
      throw misfit(layout, `has the NOT NULL column "${column.name}", which the job does not fill`, hint);
    }
  }
}
