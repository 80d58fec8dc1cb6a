import type { RollingView } from "../../define/job.js";
import { shorterThanWindow } from "../../define/keep.js";
import { badJob } from "../../errors.js";
import type { Level } from "../../plan/level.js";
import { levelOfView } from "../../plan/windows.js";
import { DAY, formatDuration, MINUTE, SECOND } from "../../time/duration.js";
import { ALL_TIME, clip, coarsen, type Span, subtract } from "../../time/span.js";
import { UTC } from "../../time/zone.js";
import type { Lacks } from "../engine.js";
import { quoteTable } from "./dialect.js";
import { cutoffOf } from "./fields.js";
import { type BoundTables, type Layout, merges, type Slot } from "./layout.js";
import { indent, merged, select, within } from "./select.js";
import { explainUnmerged } from "./unmerged.js";

/** Beyond this, the nearest spans of partial windows are joined, so that a view's condition stays short. */
const MAX_HIDDEN_SPANS = 100;

function mergeable(bound: BoundTables, layout: Layout): Slot[] {
  return layout.values.filter(({ field }) => !field.isState && merges(layout, bound.fields, field.measure));
}

/** Says which measures the rolling views leave out, and refuses a view that would have none. */
export function rollingNotes(bound: BoundTables): string[] {
  return bound.job.rollingViews.flatMap((view) => {
    const layout = levelOfView(bound.levels, view);
    if ((layout.signature.keep ?? Infinity) < view.window) throw shorterThanWindow(layout.name, view.window);
    const shown = mergeable(bound, layout);
    const left = layout.values.filter((slot) => !slot.field.isState && !shown.includes(slot));
    const causes = left.map(({ field }) => explainUnmerged(bound, layout, field));
    const fault = `rolling view of ${formatDuration(view.window)} leaves out ${left.map(({ name }) => name).join(", ")}, because ${causes.join("; ")}`;
    if (shown.length === 0) throw badJob(`the ${fault}`, "Add a measure that merges, or drop the view.");
    return left.length > 0 ? [`The ${fault}.`] : [];
  });
}

function greatestCommonDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestCommonDivisor(b, a % b);
}

/** Any two of a level's stored times are a multiple of this apart. Clocks change by a multiple of 15 minutes. */
function spacing({ time, calendar: { grain, zone } }: Layout): number {
  const axis = time?.axis;
  const isEven =
    axis?.type === "date" || (axis?.type === "wall" && [zone, axis.zone].every(({ name }) => name === UTC.name));
  return isEven ? grain.ms : greatestCommonDivisor(grain.ms, 15 * MINUTE);
}

/** The buckets whose windows reach neither into missing time nor across a seam. */
function wholeWindows({ calendar }: Layout, { window }: RollingView, { missing, seams }: Lacks): Span[] {
  // How far a window starts before its last bucket. Half a day less gives the same bucket, whatever the clocks did.
  const back = window - calendar.grain.ms - (calendar.grain.ms >= DAY ? DAY / 2 : 0);
  const partial = [...missing, ...seams.map((time) => ({ from: time, to: time }))].map(({ from, to }) => ({
    from: calendar.floor(from),
    to: calendar.ceil(Math.min(calendar.ceil(to) + back, ALL_TIME.to)),
  }));
  return subtract([ALL_TIME], coarsen(clip(partial, ALL_TIME), MAX_HIDDEN_SPANS));
}

export function rollingSelect(bound: BoundTables, view: RollingView, lacksOf: (level: Level) => Lacks): string {
  const { dialect } = bound;
  const layout = levelOfView(bound.levels, view);
  const time = layout.time as NonNullable<Layout["time"]>;
  const lacks = lacksOf(layout);
  const [table, column] = [quoteTable(dialect, layout.target), dialect.id(time.name)];
  // Stopping half a day short of a whole number of days takes that many days, whatever the clocks did.
  const slack = layout.calendar.grain.ms >= DAY && time.axis.type !== "date" ? DAY / 2 : 0;
  const reach = view.window - slack;
  const [start, step] = [dialect.earlier(time.axis, "ends.t", reach / SECOND), spacing(layout)];
  const inWindow = `finer.${column} <= ends.t AND finer.${column} > ${start}`;
  const keys = layout.keys.map((slot) => merged(dialect, layout, slot));
  const values = mergeable(bound, layout).map((slot) => {
    const value = merged(dialect, layout, slot);
    const cutoff = cutoffOf(slot.field, lacks.blankBefore);
    if (cutoff === undefined) return `${value} AS ${dialect.id(slot.name)}`;
    const whole = { from: layout.calendar.ceil(cutoff), to: ALL_TIME.to };
    return `CASE WHEN ${within(dialect, `min(finer.${column})`, time.axis, [whole])} THEN ${value} END AS ${dialect.id(slot.name)}`;
  });
  const shown = wholeWindows(layout, view, lacks);
  const isAll = subtract([ALL_TIME], shown).length === 0;
  const where = isAll ? [] : [shown.length > 0 ? within(dialect, "ends.t", time.axis, shown) : "1 = 0"];
  if (dialect.lateralTimes) {
    // Each window is merged by itself, so a reader pays only for those that it takes.
    const groups = keys.length > 0 ? `\nGROUP BY ${keys.join(", ")}` : "";
    const window = select([...keys, ...values], `${table} finer`, [inWindow]) + groups;
    const from = `(${dialect.lateralTimes(table, column)}) ends\nCROSS JOIN LATERAL (\n${indent(window)}\n) merged`;
    return select([`ends.t AS ${column}`, "merged.*"], from, where);
  }
  const joined =
    dialect.windowJoin?.(table, column, step / SECOND, Math.ceil(reach / step)) ??
    `(SELECT DISTINCT ${column} AS t FROM ${table}) ends\nJOIN ${table} finer ON ${inWindow}`;
  const rows = select([`ends.t AS ${column}`, ...keys, ...values], joined, where);
  return `${rows}\nGROUP BY ${["ends.t", ...keys].join(", ")}`;
}
