import { findNamed } from "../../define/fields.js";
import type { NamedMeasure } from "../../define/job.js";
import { traitsOf } from "../../measures/traits.js";
import { editedMeasures, hasSameType } from "../../plan/definition.js";
import { retypingOf } from "../../plan/inputs.js";
import type { FormerLevel, TableParts } from "../../plan/progress.js";
import type { Axis } from "../../time/axis.js";
import { Calendar, ZonelessCalendar } from "../../time/calendar.js";
import { nests, parseGrain } from "../../time/grain.js";
import { UTC, Zone } from "../../time/zone.js";
import { type ColumnInfo, type ColumnType, scaleOf, type TableInfo } from "./dialect.js";
import { belongsTo, type Field, measuresOf, SINGLETON } from "./fields.js";
import { type Layout, type OriginLayout, type Slot, slotsOf } from "./layout.js";

/** A table that holds a level's history, and how it is laid out. `parts` is unset if that could not be found out. */
export interface Candidate extends FormerLevel {
  readonly table: TableInfo;
  readonly parts: TableParts | undefined;
  readonly isFiner: boolean;
  /** It is a rollup of a queue, whose rows are gone once they are counted. */
  readonly isDrained?: boolean;
}

/** A level of the job as it will be once its table exists. */
export function asCandidate(finer: Layout): Candidate {
  const { name, signature, table } = finer;
  return { name, signature, table: { name: table, columns: slotsOf(finer) }, parts: signature.parts, isFiner: true };
}

/** Works out how a candidate's rows would become a level's. */
export function matchOrigin(layout: Layout, candidate: Candidate): OriginLayout {
  const { name, signature, table, isFiner } = candidate;
  const own = layout.signature.parts as TableParts;
  const parts = candidate.parts ?? { ...own, keys: {} };
  const isCopy = own.shape === "sync";
  const { time, calendar } = timeOf(layout, table, parts);
  const keys = matchKeys(layout, table, parts);
  const droppedKey = Object.keys(parts.keys).find((key) => !findNamed(keys, key) && key !== time?.name.toLowerCase());
  const isSameBucket = calendar.grain.name === layout.calendar.grain.name;
  // The hour that repeats has two buckets in a column of instants, and one in a zoneless column.
  const losesOffset = time?.family === "instant" && layout.time?.family === "wall";
  const isMerged = !isCopy && (droppedKey !== undefined || !isSameBucket || losesOffset);

  const isAsBefore = (measure: NamedMeasure): boolean =>
    hasSameType(signature.measures[measure.name], layout.signature.measures[measure.name] as string);
  // What such a measure stored cannot be merged with what it now gives, so only its values are carried.
  const { restarted } = retypingOf(layout, signature);
  const isRestarted = (measure: Field["measure"]): boolean => measure !== undefined && restarted.includes(measure.name);
  const found = layout.values.flatMap((slot) => {
    if (slot === layout.time) return time ? [time] : [];
    // Shared state has been kept up if any of its measures has.
    const measures = measuresOf(slot.field);
    if (slot.field.isState && measures.length > 0 && measures.every(isRestarted)) return [];
    // A cast would read the times that order a `first` or `last` in the wrong zone.
    const isOrder = slot.field.builtIn && traitsOf(slot.field.builtIn).isOrdered && slot.field.merge !== "pick";
    const held = withColumn(slot, table, slot.name);
    if (isOrder && held && held.family !== slot.family && ["instant", "wall", "date"].includes(held.family)) return [];
    return ((measures.length === 0 || measures.some(isAsBefore)) && held) || [];
  });
  const slotsFor = (measure: Field["measure"]): Slot[] =>
    layout.values.filter(({ field }) => belongsTo(field, measure));
  const hasAllOf = (measure: Field["measure"]): boolean =>
    !isRestarted(measure) && slotsFor(measure).every((slot) => found.some(isFor(slot)));
  const merges = ({ field }: Slot): boolean =>
    (field.sharedBy ?? [field.measure]).some(
      (measure) => hasAllOf(measure) && slotsFor(measure).every((slot) => slot.field.fromBuckets),
    );
  const unmerged = isMerged ? found.filter((slot) => !merges(slot)) : [];
  const values = found.filter((slot) => !unmerged.includes(slot));
  const newKeys = layout.keys.filter((slot) => slot.field !== SINGLETON && !keys.some(isFor(slot)));
  const newValues = layout.values.filter((slot) => !slot.field.isState && !values.some(isFor(slot)));

  const obstacle = (): string | undefined => {
    if (!candidate.parts) return "no pass of this release has recorded its earlier buckets and dimensions";
    if (isCopy !== (parts.shape === "sync")) return "a copy and a rollup have different rows";
    if (parts.grain && !time) return `it has no time column "${isCopy ? own.timeColumn : parts.timeColumn}"`;
    if (isCopy && newKeys[0]) return `it has no column for the new key "${newKeys[0].name}"`;
    if (isCopy && time && time.family !== (layout.time ?? time).family) return "its times are of another type";
    if (!isCopy && !isSameBucket && !nests(calendar.grain, layout.calendar.grain))
      return `buckets of ${calendar.grain.name} cannot be made into buckets of ${layout.calendar.grain.name}`;
    if (!isCopy && isSameBucket && calendar.grain.weekStart !== layout.calendar.grain.weekStart)
      return "its weeks start on another day";
    if (!layout.time && !layout.input && time && !candidate.isDrained)
      return 'a job with the grain "all" mirrors its source';
    if (unmerged[0] && !isFiner) {
      const how = droppedKey === undefined ? "into the new buckets" : `without "${droppedKey}"`;
      return `"${unmerged[0].name}" cannot be merged ${how}`;
    }
    if (values.length === 0 && newValues.length > 0) return "it has none of the new columns";
    for (const slot of [...layout.keys, ...layout.values].filter((each) => each !== layout.time)) {
      const from = [...keys, ...values].find(isFor(slot));
      const isCount = slot.field.builtIn && !slot.field.isState && traitsOf(slot.field.builtIn).final === "count";
      if (from && !isCount && !holdsAll(slot, from))
        return `it holds "${from.name}" as ${from.type}, and ${slot.type} cannot hold all such values`;
    }
    return undefined;
  };

  const keepsKey = Object.keys(parts.keys).length > 0 && Object.keys(parts.keys).every((key) => key in own.keys);
  const isEdited = ({ name: key }: Slot): boolean => {
    const [before, now] = [parts.keys[key.toLowerCase()], own.keys[key.toLowerCase()]];
    return Boolean(before && now && !Object.values(parts.keys).includes(now));
  };
  const measureOf = ({ name: column, field }: Slot): string => field.measure?.name ?? column;
  return {
    ...{ name, signature, calendar, time, keys, values, isMerged },
    ...{ table: table.name, target: table.name, existing: table, input: undefined, dropped: [] },
    former: isFiner ? undefined : { name, signature: { ...signature, parts: candidate.parts } },
    obstacle: obstacle(),
    newKeys: newKeys.map((slot) => slot.name),
    newValues: newValues.map(measureOf),
    editedKeys: layout.keys.filter((slot) => !newKeys.includes(slot) && isEdited(slot)).map((slot) => slot.name),
    editedValues: editedMeasures(signature.measures, layout.signature.measures),
    renamedKeys: layout.keys.flatMap((slot) => {
      const from = keys.find(isFor(slot))?.name ?? slot.name;
      return from === slot.name ? [] : [{ from, to: slot.name }];
    }),
    stateless: values.filter(({ field }) => field.measure && !field.isState && !hasAllOf(field.measure)).map(measureOf),
    mayRepeatKeys: isCopy && Object.keys(own.keys).length > 0 && !keepsKey,
  };
}

function isFor({ alias }: Slot): (other: Slot) => boolean {
  return (other) => other.alias === alias;
}

/** The same slot in another table, if that has the column. */
function withColumn<Own extends Slot>(slot: Own, table: TableInfo, name: string | undefined): Own | undefined {
  const column = name === undefined ? undefined : findNamed(table.columns, name);
  return column && { ...slot, name: column.name, type: column.type, family: column.family, exists: true };
}

/**
 * A dimension keeps its values if it is computed as before, whatever its name, or else if it has the same name. After a
 * swap that was cut short, the table already has the new names.
 */
function matchKeys(layout: Layout, table: TableInfo, parts: TableParts): Slot[] {
  const own = (layout.signature.parts as TableParts).keys;
  const formerName = (key: string): string | undefined => {
    const alike = Object.keys(parts.keys).filter((name) => own[key] && parts.keys[name] === own[key]);
    return alike.includes(key) ? key : alike[0];
  };
  const renamed = Object.keys(own).map(formerName);
  return layout.keys.flatMap((slot) => {
    if (slot.field === SINGLETON) return [];
    const key = slot.name.toLowerCase();
    const isNamesake = parts.shape !== "measures" || (Object.hasOwn(parts.keys, key) && !renamed.includes(key));
    const former = formerName(key) ?? (isNamesake ? key : undefined);
    return (former !== undefined && (withColumn(slot, table, former) ?? withColumn(slot, table, key))) || [];
  });
}

function timeOf(layout: Layout, table: TableInfo, parts: TableParts): Pick<Layout, "time" | "calendar"> {
  const own = layout.signature.parts as TableParts;
  const isTime = ({ family }: ColumnInfo): boolean => ["instant", "wall", "date"].includes(family);
  const names = parts.shape === "sync" ? [layout.time?.name, parts.timeColumn] : [parts.timeColumn, layout.time?.name];
  const column = parts.grain && names.flatMap((name) => (name && findNamed(table.columns, name)) || [])[0];
  if (!parts.grain || !column) return { time: undefined, calendar: new Calendar(parseGrain("all"), UTC) };
  // A zoneless source holds the same times as before, so a new zone for it says what the stored ones meant too.
  const columnZone = Zone.named(own.columnZone ?? parts.columnZone ?? "UTC");
  const isLocal = parts.zone === parts.columnZone && own.columnZone !== undefined;
  const zone = isLocal ? columnZone : Zone.named(parts.zone);
  const { name, type, family } = column;
  const axis: Axis =
    layout.time && (parts.shape === "sync" || !isTime(column))
      ? layout.time.axis
      : family === "instant"
        ? { type: family }
        : family === "date"
          ? { type: family, zone }
          : { type: "wall", zone: columnZone };
  const field = { name, type, family, nullable: false, fromRows: name };
  return {
    time: { ...field, field, alias: "t", exists: true, axis },
    calendar:
      axis.type === "wall" ? new ZonelessCalendar(parts.grain, zone, axis.zone) : new Calendar(parts.grain, zone),
  };
}

/** Whether no value is rounded on its way from one type to the other. One that is too big fails the pass. */
function holdsAll(to: ColumnType, from: ColumnType): boolean {
  const isExact = ({ family }: ColumnType): boolean => family === "integer" || family === "decimal";
  if (isExact(from)) return isExact(to) ? scaleOf(to) >= scaleOf(from) : ["float", "text"].includes(to.family);
  if (from.family === "float" && to.family === "decimal") return scaleOf(to) === Infinity;
  if (to.family === "other") return to.type === from.type || from.family === "text";
  return to.family === from.family || to.family === "text";
}
