import { formatTableName } from "../../define/job.js";
import { badJob, type TidemarkError } from "../../errors.js";
import { traitsOf } from "../../measures/traits.js";
import { quoteTable } from "./dialect.js";
import { type Field, isAdded } from "./fields.js";
import { type BoundTables, keyOf, type Layout, type Slot } from "./layout.js";

export function misfit(layout: Layout, fault: string, hint: string): TidemarkError {
  return badJob(`the target "${formatTableName(layout.table)}" ${fault}`, hint);
}

/** A rounded average is a choice. A rounded sum is a wrong number. */
export function mayRound({ isState, measure }: Field): boolean {
  const final = measure ? traitsOf(measure).final : "unknown";
  return !isState && (final === "fraction" || final === "unknown");
}

/**
 * The checks of an existing target that hold on every engine. Returns the columns that may be added.
 * `recreate` is the remedy for a table that cannot be mended in place.
 */
export function checkColumns({ job, dialect, adding }: BoundTables, layout: Layout, recreate: string): Slot[] {
  for (const slot of layout.time ? [layout.time, ...layout.keys] : layout.keys) {
    const { name, type, family, field } = slot;
    if (!slot.exists)
      throw misfit(layout, `has no ${keyOf(layout).includes(slot) ? "key" : "time"} column "${name}"`, recreate);
    if (family !== field.family && !(field.family === "integer" && family === "decimal")) {
      throw misfit(layout, `holds its key "${name}" as ${type}, but the job gives ${field.type}`, recreate);
    }
  }
  const absent = layout.values.filter(({ exists }) => !exists);
  for (const { name, type, field } of absent) {
    if (isAdded(field, adding)) continue;
    const ddl = `ALTER TABLE ${quoteTable(dialect, layout.table)} ADD COLUMN ${dialect.id(name)} ${type}`;
    throw misfit(
      layout,
      `has no column "${name}"`,
      `Name the ${job.shape.type === "sync" ? "copy" : "measure"} like its column, or run: ${ddl};`,
    );
  }
  for (const { name, type, family, field } of layout.values) {
    if (family === "integer" && field.family === "float" && !mayRound(field)) {
      throw misfit(layout, `holds "${name}" as ${type}, which would round it`, `Change that column to ${field.type}.`);
    }
  }
  return absent;
}

export function hasSameColumns(key: readonly string[], layout: Layout): boolean {
  const wanted = keyOf(layout).map(({ name }) => name);
  return key.length === wanted.length && wanted.every((name) => key.includes(name));
}
