import { badJob } from "../errors.js";
import { DAY } from "../time/duration.js";
import { isTimeless, nests, withWeekStart } from "../time/grain.js";
import { findNamed, suggest } from "./fields.js";
import { type Dimension, formatTableName, type Job, type Target } from "./job.js";
import type { CheckedRollup } from "./schema.js";

/** The job's own target and then its levels, in an order that puts each after every level that it could read. */
export function compileTargets(options: CheckedRollup): Job["targets"] {
  const base = { ...options.target, grain: withWeekStart(options.grain, options.weekStart) };
  const width = ({ dimensions = options.dimensions }: Target): number => dimensions?.length ?? 0;
  const levels = options.levels
    .map((level) => ({
      timeColumn: base.timeColumn,
      ...level,
      grain: withWeekStart(level.grain, options.weekStart),
      dimensions: dimensionsOf(options, level),
    }))
    .sort((a, b) => (a.grain.name === b.grain.name ? width(b) - width(a) : a.grain.ms - b.grain.ms));
  const targets = [base, ...levels] as const;
  const home = base.connection ?? options.source.connection;
  for (const [index, target] of targets.entries()) {
    const { connection = home, grain, timeAs } = target;
    if (targets.slice(0, index).some((other) => holdsSameRows(other, target))) {
      throw badJob(
        `levels: the grain ${grain.name} appears twice with the same dimensions`,
        'Keep one, or give one fewer "dimensions".',
      );
    }
    if (grain.name !== base.grain.name && !nests(base.grain, grain)) {
      throw badJob(
        `levels: ${grain.name} buckets are not made of whole ${base.grain.name} buckets`,
        'Each level must be a multiple of "grain", and months, quarters and years cannot be built from weeks.',
      );
    }
    if (connection !== home) {
      throw badJob(`levels: the connection "${connection}" is not the target's`, "Keep all levels on one connection.");
    }
    if (timeAs === "date" && (grain.ms < DAY || isTimeless(grain))) {
      throw badJob(
        `timeAs "date" does not fit the grain ${grain.name}`,
        'Use it with "1d", "1w", "1mo", "3mo" or "1y".',
      );
    }
  }
  return targets;
}

/** Whether every row of `coarse` is made of whole rows of `fine`. */
export function rollsUpTo(fine: Target, coarse: Target): boolean {
  const { dimensions } = fine;
  const hasDimensions = !dimensions || (coarse.dimensions?.every((each) => dimensions.includes(each)) ?? false);
  return hasDimensions && (fine.grain.name === coarse.grain.name || nests(fine.grain, coarse.grain));
}

function holdsSameRows(a: Target, b: Target): boolean {
  return rollsUpTo(a, b) && rollsUpTo(b, a);
}

/** Those of the job's dimensions that a level names, in the job's order. Unset if it has them all. */
function dimensionsOf(
  { dimensions: all = [], query }: CheckedRollup,
  { table, dimensions: names }: CheckedRollup["levels"][number],
): Dimension[] | undefined {
  if (!names) return undefined;
  const subject = `levels: "${formatTableName(table)}"`;
  if (query) {
    throw badJob(
      `${subject} cannot have its own "dimensions", because a "query" does its own grouping`,
      "Use dimensions and measures, or write a job for each breakdown.",
    );
  }
  // A lookup table's column, such as "apps.team", is stored as "team". Either name will do.
  const known = all.flatMap((dimension) => {
    const written = dimension.name ?? (dimension.column as string);
    const stored = dimension.name ?? written.replace(/^.*\./, "");
    return [...new Set([stored, written])].map((name) => ({ name, dimension }));
  });
  const chosen = names.map((name) => {
    const found = findNamed(known, name);
    if (found) return found.dimension;
    const choices = known.map((each) => each.name);
    throw badJob(
      `${subject} names "${name}", which is not one of the job's dimensions`,
      `${suggest(name, choices)} Or add it to the job's own "dimensions".`,
    );
  });
  const own = all.filter((dimension) => chosen.includes(dimension));
  return own.length < all.length ? own : undefined;
}
