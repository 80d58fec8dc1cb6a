import { traitsOf } from "../../../measures/traits.js";
import { sortsAlike } from "../../../plan/inputs.js";
import { Zone } from "../../../time/zone.js";
import { type Layout, type Slot, slotsOf } from "../../sql/layout.js";
import { isTime } from "../../sql/types.js";
import type { Bound } from "../catalog.js";
import { id, literal, tableId } from "../dialect.js";

/** Starts the statement of `widenColumns`. */
export function widenHeader({ table }: Layout): string {
  return `ALTER TABLE ${tableId(table)}\n  ALTER `;
}

export function typeOf({ type, field: { collation } }: Slot): string {
  return collation ? `${type} COLLATE ${collation.sql}` : type;
}

function atZone(time: string, { name }: Zone): string {
  // As text, Postgres would read +08:00 the POSIX way round.
  return `(${time} AT TIME ZONE ${/^[+-]/.test(name) ? "INTERVAL " : ""}${literal(name)})`;
}

/** A stored value in its column's new type. A time stays the same moment. */
function converted({ job, source, zone }: Bound, slot: Slot): string {
  const [column, from] = [id(slot.name), slot.former as NonNullable<Slot["former"]>];
  const { builtIn, merge } = slot.field;
  const holdsOrder = builtIn && traitsOf(builtIn).isOrdered && merge !== "pick";
  // Such a measure starts anew, as `Retyping.restarted` says.
  if (holdsOrder && from.family !== slot.family && !sortsAlike(from, slot)) return "NULL";
  if (!isTime(from) || !isTime(slot) || from.family === slot.family) return `CAST(${column} AS ${slot.type})`;
  const ownZone = source.time?.axis.type === "wall" ? source.time.axis.zone : (job.source.timeZone ?? zone);
  const zones = {
    from: from.family === "date" ? zone : from.zone ? Zone.named(from.zone) : ownZone,
    to: slot.family === "date" ? zone : ownZone,
  };
  const instant = from.family === "instant" ? column : atZone(`${column}::timestamp`, zones.from);
  return slot.family === "instant" ? instant : `CAST(${atZone(instant, zones.to)} AS ${slot.type})`;
}

/** One statement for a table, so that it is rewritten once. */
export function widenColumns(bound: Bound, layout: Layout): string[] {
  const clauses = slotsOf(layout)
    .filter(({ former }) => former)
    .map((slot) => `${id(slot.name)} TYPE ${typeOf(slot)} USING ${converted(bound, slot)}`);
  return clauses.length > 0 ? [widenHeader(layout) + clauses.join(",\n  ALTER ")] : [];
}
