import { type Floor, readFloor, withoutDatetimeCast } from "./bucket.js";
import { Diagnostics, Untranslatable } from "./diagnostics.js";
import {
  contains,
  type Expression,
  excerptOf,
  findAll,
  isCall,
  isClock,
  isColumn,
  isOperator,
  isToday,
  sameName,
  wholeNumber,
} from "./expression.js";
import { parseSelect } from "./parse-select.js";
import { fullName, mayBeSameTable, type TableName } from "./tables.js";
import { TokenReader } from "./tokens.js";
import { DAY_SECONDS, unitSeconds } from "./units.js";

/** A bound that moves from run to run: the clock or the anchor, shifted and rounded down. */
export interface MovingTime {
  readonly base: "clock" | "anchor";
  /** Seconds before the base. */
  readonly back: number;
  /** In the order applied, each with the value that `back` had then. */
  readonly floors: readonly (Pick<Floor, "grain" | "seconds"> & { back: number })[];
  /** What stands in for the anchor of an empty target. */
  readonly fallback?: Expression;
  /** Set when the value is an epoch number. */
  readonly unit?: "s" | "ms";
}

/** The column whose `max` is the anchor. */
export interface Anchor {
  readonly table: TableName;
  readonly column: string;
}

export const BOUND_REMEDY =
  "Write the bound as now(), or as max() of the target's time column, less a whole number of seconds, minutes, " +
  "hours, days or weeks.";

export function readMovingTime(expression: Expression, anchor: Anchor, inSubquery = false): MovingTime {
  const read = (part: Expression) => readMovingTime(part, anchor, inSubquery);
  const plain = withoutDatetimeCast(expression);
  if (plain !== expression) return read(plain);
  const [first, second] = expression.args;

  if (isToday(expression)) return { base: "clock", back: 0, floors: [{ grain: "1d", seconds: DAY_SECONDS, back: 0 }] };
  if (isClock(expression)) {
    return { base: "clock", back: 0, floors: [], unit: isCall(expression, "unix_timestamp") ? "s" : undefined };
  }
  if (expression.kind === "subquery" && !inSubquery) return readSubquery(expression, anchor);
  if (inSubquery && isCall(expression, "max") && first && isColumn(first) && sameName(first.name, anchor.column)) {
    return { base: "anchor", back: 0, floors: [] };
  }
  if (first && second && isCall(expression, "coalesce", "ifnull", "nvl")) {
    const readsRows = contains(second, (part) => isColumn(part) || part.kind === "subquery");
    if (!readsRows) return { ...read(first), fallback: second };
  }
  if (first && !second && isCall(expression, "unix_timestamp")) return { ...read(first), unit: "s" };

  const floor = isCall(expression, "from_unixtime") ? undefined : readFloor(expression);
  if (floor) {
    const time = read(floor.of);
    return { ...time, floors: [...time.floors, { ...floor, back: time.back }] };
  }
  const shift = readShift(expression);
  if (shift) {
    const time = read(shift.of);
    return { ...time, back: time.back - shift.seconds };
  }
  const amount = constant(second);
  if (first && amount !== undefined && isOperator(expression, "*", "-", "+")) {
    const time = read(first);
    const seconds = (time.unit === "ms" ? amount / 1000 : amount) * (expression.name === "-" ? 1 : -1);
    if (expression.name === "*" && time.unit === "s" && amount === 1000) return { ...time, unit: "ms" };
    if (expression.name !== "*" && time.unit && Number.isInteger(seconds)) {
      return { ...time, back: time.back + seconds };
    }
  }
  throw new Untranslatable(expression.line, `${excerptOf(expression)} in the bound on time`, BOUND_REMEDY);
}

function readSubquery(subquery: Expression, anchor: Anchor): MovingTime {
  const diagnostics = new Diagnostics();
  const { items, from, joins, where, groupBy } = parseSelect(new TokenReader(subquery.body ?? []), diagnostics);
  // A bound on time only helps the anchor prune. Any other filter means that the job owns part of the target.
  const filtered = where && findAll(where, isColumn).some(({ name }) => !sameName(name, anchor.column));
  const more = diagnostics.refusals.length + joins.length + groupBy.length + items.length - 1;
  if (items[0] && !filtered && more === 0 && mayBeSameTable(from.table, anchor.table)) {
    return readMovingTime(items[0].expression, anchor, true);
  }
  const construct = `the subquery ${excerptOf(subquery)}, which is not the newest time in all of ${fullName(anchor.table)}`;
  throw new Untranslatable(subquery.line, construct, BOUND_REMEDY);
}

function readShift(expression: Expression): { of: Expression; seconds: number } | undefined {
  const { kind, name } = expression;
  const [first, second, third] = expression.args;
  if (first === undefined || second === undefined) return undefined;
  const by = (of: Expression, count: Expression | undefined, unit: string | undefined) => {
    const sign = /^-$|sub/.test(name) ? -1 : 1;
    const seconds = sign * (constant(count) ?? Number.NaN) * (unitSeconds(unit ?? "") ?? Number.NaN);
    return Number.isSafeInteger(seconds) ? { of, seconds } : undefined;
  };
  if (isCall(expression, "timestampadd")) return third && by(third, second, first.name);
  if (isOperator(expression, "+") && isOperator(first, "interval"))
    return by(second, first.args[0], first.args[1]?.name);
  const byDays = isCall(expression, "date_add", "date_sub", "adddate", "subdate");
  if (isOperator(second, "interval") && (byDays || isOperator(expression, "+", "-"))) {
    return by(first, second.args[0], second.args[1]?.name);
  }
  if (byDays) return by(first, second, "day");
  return kind === "call" ? by(first, second, /^(\w+)_(?:add|sub)$/.exec(name)?.[1]) : undefined;
}

/** A whole number, or a product of them such as `5 * 60`. */
function constant(expression: Expression | undefined): number | undefined {
  if (expression === undefined || !isOperator(expression, "*")) return wholeNumber(expression);
  const product = expression.args.reduce((all, factor) => all * (constant(factor) ?? Number.NaN), 1);
  return Number.isSafeInteger(product) ? product : undefined;
}
