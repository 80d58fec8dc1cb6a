import type { Job } from "../../define/job.js";
import { columnInput, type Widening } from "../../plan/inputs.js";
import type { FedColumn } from "../../plan/level.js";
import type { Inputs, InputType } from "../../plan/progress.js";
import type { ColumnType, Dialect } from "./dialect.js";
import { type Field, type Fields, measuresOf, type Read, SINGLETON } from "./fields.js";
import { keyOf, type Layout, type Slot, type Slots, slotsOf } from "./layout.js";
import type { BoundSource } from "./source.js";
import { givenBy, holdsAll, isNumber, isRoundedByChoice, mayAlter } from "./types.js";

/** These merge plain values. Any other state is a set or a sketch. */
const PLAIN_MERGES: readonly (string | undefined)[] = [undefined, "count", "sum", "min", "max", "pick"];

function isEncoded({ merge, builtIn }: Field, { values }: Fields): boolean {
  // A variance that has a `__carry` stores its sums in units of its input's last decimal place.
  if (merge === "sum")
    return values.some((each) => each.builtIn === builtIn && each.isState && each.name.endsWith("__carry"));
  // The bins of an `approxQuantile` go by a number's size, whatever its type.
  return !PLAIN_MERGES.includes(merge) && builtIn?.type !== "approxQuantile";
}

/** What a field is computed from. SQL that the user wrote goes by the type that it gives. */
function readsOf({ shape }: Job, field: Field): readonly Read[] {
  const { input, measure, builtIn, name, reads = [] } = field;
  if (builtIn || field === SINGLETON) return reads;
  const noun = measure ? "measure" : shape.type === "measures" ? "dimension" : "computed column";
  const key = input?.name === undefined ? `the ${noun} ${name}` : columnInput(input.name);
  return [...reads, { key, type: input ?? field, isOrder: false }];
}

function inputType({ type, family, collation }: ColumnType): InputType {
  return { type: collation ? `${type} COLLATE ${collation.sql}` : type, family };
}

/** `fields` are in the types of the source's database. */
export function inputsOf(job: Job, { time, watch }: BoundSource, { keys, values }: Fields): Inputs {
  const types = new Map<string, InputType>(time && [[columnInput(time.name), inputType(time)]]);
  for (const { key, type } of [...keys, ...values].flatMap((field) => readsOf(job, field))) {
    if (!types.has(key)) types.set(key, inputType(type));
  }
  return {
    types: Object.fromEntries(types),
    ...(time && { time: columnInput(time.name) }),
    ...(time?.axis.type === "wall" && { zone: time.axis.zone.name }),
    ...(Object.keys(watch.policies).length > 0 && { policies: watch.policies }),
  };
}

/** `fields` are in the types of the target's database. */
export function fedColumns(job: Job, dialect: Dialect, layout: Layout, fields: Fields): FedColumn[] {
  const { time } = layout.signature.reads ?? {};
  return slotsOf(layout).map((slot) => {
    // A slot's field may have taken the type of its column.
    const field = [...fields.keys, ...fields.values].find(({ name }) => name === slot.field.name) ?? slot.field;
    const isTime = slot === layout.time;
    const reads = isTime ? [] : readsOf(job, field);
    const isBucket = isTime && job.shape.type !== "sync";
    return {
      name: slot.name,
      measures: measuresOf(field).map(({ name }) => name),
      inputs: isTime && time ? [time] : reads.map(({ key }) => key),
      orders: reads.filter(({ isOrder }) => isOrder).map(({ key }) => key),
      isNarrow: slot.exists && (isBucket ? slot.family !== slot.field.family : !holdsAll(slot, givenBy(field))),
      needsRebuild: isTime || keyOf(layout).includes(slot) || !dialect.altersTypes,
      isEncoded: isEncoded(field, fields),
    };
  });
}

/** Gives the columns of `widening` their new types, and marks a rollup's columns that may still change a value. */
export function fitSlots(job: Job, { time, keys, values }: Slots, widening: Widening | undefined): Slots {
  const fit = <Own extends Slot>(slot: Own): Own => {
    const { field, exists, name, type, family } = slot;
    if (!exists) return slot;
    if (widening?.columns.includes(name)) {
      // What is stored may have digits that the new type has no room for.
      const needsBoth = isNumber(slot) && isNumber(field) && field.family !== "float" && !holdsAll(field, slot);
      const to = needsBoth && !keys.includes(slot) ? { type: "numeric", family: "decimal" } : field;
      return { ...slot, type: to.type, family: to.family, former: { type, family, zone: widening.zone } };
    }
    // A sync checks each value before it copies it.
    if (job.shape.type === "sync" || slot === (time as Slot | undefined) || type === field.type) return slot;
    return mayAlter(slot, givenBy(field)) && !isRoundedByChoice(slot, field) ? { ...slot, isLossy: true } : slot;
  };
  const fitted = time && fit(time);
  return { time: fitted, keys: keys.map(fit), values: values.map((slot) => (slot === time && fitted) || fit(slot)) };
}
