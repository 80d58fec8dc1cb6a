import { type Expression, isCall, isColumn, isOperator, wholeNumber } from "./expression.js";
import { DAY_SECONDS, spellDuration, unitSeconds, WEEK_SECONDS } from "./units.js";

/** A function that rounds a time down. */
export interface Floor {
  readonly of: Expression;
  /** Missing where the rounding matches no grain. */
  readonly grain: string | undefined;
  /** Missing for months and longer. */
  readonly seconds: number | undefined;
  readonly yields: "time" | "date" | "text";
}

/** A column read as a time. */
interface EventTime {
  readonly column: Expression;
  readonly unit: "s" | "ms" | undefined;
}

export type Bucket = EventTime & Omit<Floor, "of">;

const FORMATS = new Map([
  ["%Y-%m-%d %H:%i:%s", "second"],
  ["%Y-%m-%d %H:%i:%S", "second"],
  ["%Y-%m-%d %T", "second"],
  ["yyyy-MM-dd HH:mm:ss", "second"],
  ["%Y-%m-%d %H:%i:00", "minute"],
  ["%Y-%m-%d %H:%i", "minute"],
  ["%Y-%m-%d %H:00:00", "hour"],
  ["%Y-%m-%d %H:00", "hour"],
  ["%Y-%m-%d 00:00:00", "day"],
  ["%Y-%m-%d", "day"],
  ["yyyy-MM-dd", "day"],
  ["%Y-%m-01 00:00:00", "month"],
  ["%Y-%m-01", "month"],
  ["%Y-01-01 00:00:00", "year"],
  ["%Y-01-01", "year"],
]);
const CALENDAR_GRAINS = new Map([
  ["month", "1mo"],
  ["quarter", "3mo"],
  ["year", "1y"],
]);
/** Origins that lie on an edge of every grain up to a day. */
const MIDNIGHT = /^\d{4}-\d\d-\d\d(?: 00:00:00)?$/;

export function readBucket(expression: Expression): Bucket | undefined {
  const plain = withoutDatetimeCast(expression);
  const floor = readFloor(plain);
  if (floor === undefined) return undefined;
  // to_date(date_trunc(t, 'month')) only changes the type of a bucket.
  const inner = floor.yields === "date" ? readBucket(floor.of) : undefined;
  if (inner) return (inner.seconds ?? DAY_SECONDS) >= DAY_SECONDS ? { ...inner, yields: "date" } : undefined;
  const time = isCall(plain, "from_unixtime") ? readEpoch(floor.of) : readEventTime(floor.of);
  return time && { ...time, ...floor, yields: plain === expression ? floor.yields : "time" };
}

export function readFloor(expression: Expression): Floor | undefined {
  const { kind, name, args } = expression;
  const [first, second, third] = args;
  if (kind !== "call" || first === undefined) return undefined;
  if (isCall(expression, "date", "to_date", "datev2", "to_datev2") && !second) return floorTo(first, 1, "day", "date");
  if (castsTo(expression, /^date(?:v2)?$/)) return floorTo(first, 1, "day", "date");
  if (name === "date_trunc" && second) {
    if (second.kind === "string") return floorTo(first, 1, second.name);
    return first.kind === "string" ? floorTo(second, 1, first.name) : undefined;
  }
  if (isCall(expression, "date_format", "from_unixtime") && second?.kind === "string") {
    const unit = FORMATS.get(second.name);
    return unit === undefined ? undefined : floorTo(first, 1, unit, "text");
  }
  if (name === "date_floor" && second && isOperator(second, "interval") && !third) {
    return floorTo(first, wholeNumber(second.args[0]), second.args[1]?.name ?? "");
  }
  const unit = /^(second|minute|hour|day|week|month|quarter|year)_floor$/.exec(name)?.[1];
  if (unit === undefined) return undefined;
  const [period, origin] = second?.kind === "string" && !third ? [undefined, second] : [second, third];
  const floor = floorTo(first, period ? wholeNumber(period) : 1, unit);
  const aligned =
    !origin ||
    (origin.kind === "string" && MIDNIGHT.test(origin.name) && (floor.seconds ?? WEEK_SECONDS) <= DAY_SECONDS);
  return aligned ? floor : { ...floor, grain: undefined };
}

function floorTo(of: Expression, count: number | undefined, unit: string, yields: Floor["yields"] = "time"): Floor {
  const each = unitSeconds(unit);
  if (each === undefined || count === undefined || count < 1) {
    return { of, yields, seconds: undefined, grain: count === 1 ? CALENDAR_GRAINS.get(unit.toLowerCase()) : undefined };
  }
  // Doris counts periods from 0001-01-01, a Monday, so its weeks are ours.
  const seconds = count * each;
  return {
    of,
    yields,
    seconds,
    grain: DAY_SECONDS % seconds === 0 || seconds === WEEK_SECONDS ? spellDuration(seconds) : undefined,
  };
}

export function readEventTime(expression: Expression): EventTime | undefined {
  if (isColumn(expression)) return { column: expression, unit: undefined };
  const plain = withoutDatetimeCast(expression);
  const [value, format] = plain.args;
  if (value === undefined || format !== undefined) return undefined;
  if (isCall(plain, "from_unixtime", "from_second")) return readEpoch(value);
  return isCall(plain, "from_millisecond") && isColumn(value) ? { column: value, unit: "ms" } : undefined;
}

/** An expression that gives epoch seconds. */
function readEpoch(expression: Expression): EventTime | undefined {
  const [value, divisor] = expression.args;
  if (value === undefined) return isColumn(expression) ? { column: expression, unit: "s" } : undefined;
  if ((isCall(expression, "floor") && !divisor) || castsTo(expression, /^(?:big)?int$/)) return readEpoch(value);
  const millis = isOperator(expression, "/", "div") && isColumn(value) && wholeNumber(divisor) === 1000;
  return millis ? { column: value, unit: "ms" } : undefined;
}

export function withoutDatetimeCast(expression: Expression): Expression {
  return castsTo(expression, /^datetime(?:v2)?(?:\(\d\))?$/) ? (expression.args[0] ?? expression) : expression;
}

function castsTo(expression: Expression, type: RegExp): boolean {
  return isCall(expression, "cast") && expression.args.length === 2 && type.test(expression.args[1]?.name ?? "");
}
