import { TidemarkError } from "../../../errors.js";
import { tooManyValues } from "../../../measures/count-by.js";
import type { Slice } from "../../engine.js";
import { asCompared, type BoundTables, type Layout, layoutOf, type Slot } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { asGiven, expectedRows, indent } from "../../sql/select.js";
import { keyType } from "../ddl.js";
import { TOO_MANY } from "../measures/from-rows.js";
import { differs } from "../pairs.js";
import { modifyColumn } from "../schema/changes.js";
import { BITMAP, MAX_VARCHAR, rangeOf, widest, widthOf } from "../types.js";

/** A problem that Doris would not report: it would cut a text, wrap a number, or keep one of two rows. */
interface RowCheck {
  readonly when: string;
  readonly message: string;
  readonly hint: string;
}

function columnChecks(bound: BoundTables, layout: Layout, slot: Slot): RowCheck[] {
  const isKey = layout.keys.includes(slot);
  const value = isKey ? slot.alias : `e_${slot.alias}`;
  const column = `the column "${slot.name}" of "${layout.name}"`;
  const type = isKey && !slot.exists ? keyType(bound, slot) : slot.type;
  const widen = (when: string, wider: string): RowCheck => ({
    when,
    message: `a value does not fit ${column}, which is ${type}`,
    hint: wider === type ? "Make the values smaller in the job." : `Run: ${modifyColumn(layout, slot, wider)}`,
  });
  const checks: RowCheck[] = [];
  // These are checked even where the source's type fits, since it may be widened at any time.
  const width = widthOf({ family: slot.family, type });
  if (width !== undefined)
    checks.push(widen(`length(${value}) > ${width}`, isKey ? `VARCHAR(${MAX_VARCHAR})` : "STRING"));
  // A copy does no arithmetic, so the widest decimal's last value is not the mark of an overflow.
  const holdsAll = bound.job.shape.type === "sync" && type === slot.field.type && type === widest(slot).type;
  if ((slot.family === "integer" || slot.family === "decimal") && !holdsAll) {
    checks.push(widen(`${value} NOT BETWEEN ${rangeOf(slot).join(" AND ")}`, widest(slot).type));
  }
  if (slot.field.builtIn?.type === "countBy")
    checks.push({ when: `${value} = ${TOO_MANY}`, ...tooManyValues(slot.name) });
  if (slot.isLossy && !isKey) {
    const stored = asGiven(bound.dialect, bound.dialect.cast(value, slot), slot);
    const { when, message } = widen(differs(asCompared(slot), stored), type);
    checks.push({ when, message, hint: `Round it in the job, or give that column the type ${slot.field.type}.` });
  }
  if (!slot.nullable && slot.type !== BITMAP.type) {
    const hint = `Run: ${modifyColumn(layout, slot, slot.type, true)}`;
    checks.push({ when: `(n_expected > 0 AND ${value} IS NULL)`, message: `${column} cannot hold NULL`, hint });
  }
  return checks;
}

/** Each `when` is a condition on the columns that `pairs` gives. */
export function rowChecks(bound: BoundTables, layout: Layout): RowCheck[] {
  return [
    {
      when: "n_expected > 1",
      message: `the query gives more than one row for a key of "${layout.name}"`,
      hint:
        bound.job.shape.type === "sync"
          ? `Check that "keyColumns" (${layout.keys.map(({ name }) => name).join(", ")}) identify one row of the source.`
          : 'Group by the bucket and "keyColumns", and by nothing else.',
    },
    {
      when: "n_stored > 1",
      message: `"${layout.name}" holds more than one row for a key, though it is a UNIQUE KEY table`,
      hint: "If that key has a NULL, give the dimension a stand-in with coalesce(). Then create the table anew.",
    },
    ...[...layout.keys, ...layout.values].flatMap((slot) => columnChecks(bound, layout, slot)),
  ];
}

export async function firstFailure(
  checks: readonly RowCheck[],
  from: string,
  query: Query,
): Promise<TidemarkError | undefined> {
  const arms = checks.map(({ when }, index) => `WHEN ${when} THEN ${index}`).join("\n  ");
  const [row] = await query(`SELECT min(CASE ${arms} END) AS fault\nFROM ${from}`);
  const fault = checks[Number(row?.fault ?? -1)];
  return fault && new TidemarkError("FAILED", `${fault.message}, so nothing was written`, { hint: fault.hint });
}

/** For a keyless target, whose loads carry no checks. Only columns that are not as the job would make them are read. */
export async function checkFit(bound: BoundTables, slice: Slice, query: Query): Promise<void> {
  const layout = layoutOf(bound, slice.level);
  const slots = layout.values.filter(
    ({ type, nullable, field }) => type !== field.type || (field.nullable && !nullable),
  );
  const checks = slots.flatMap((slot) => columnChecks(bound, layout, slot));
  if (checks.length === 0) return;
  const columns = slots.map(({ alias }) => `${alias} AS e_${alias}`).join(", ");
  const rows = `(SELECT ${columns}, 1 AS n_expected FROM (\n${indent(expectedRows(bound, slice))}\n) new_rows) checked`;
  const error = await firstFailure(checks, rows, query);
  if (error) throw error;
}
