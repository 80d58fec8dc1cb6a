import { type Diagnostics, Untranslatable } from "../diagnostics.js";
import {
  conditions,
  contains,
  type Expression,
  excerptOf,
  isColumn,
  isOperator,
  isSubquery,
  moves,
} from "../sql/expression.js";
import { readBucket, readEventTime } from "./bucket.js";
import type { Layer } from "./layers.js";
import { type Anchor, BOUND_REMEDY, isTimeParameter, type MovingTime, readMovingTime } from "./moving-time.js";
import type { Time } from "./time.js";

export interface Bound {
  readonly operator: string;
  readonly movingTime: MovingTime;
  /** Whether it is whole buckets that are compared, and not the row's own time. */
  readonly onBucket: boolean;
  readonly condition: Expression;
}

interface Comparison {
  readonly side: Expression;
  readonly operator: string;
  readonly limit: Expression;
}

const TIME_BUILDERS =
  /^(?:cast|timezone|extract|timestamp|(?:str_)?to_\w+|make_\w+|date(?:_\w+)?|\w+_(?:add|sub)|unix_timestamp|from_unixtime)$/;
const MIRRORED = new Map([
  ["<", ">"],
  ["<=", ">="],
  [">", "<"],
  [">=", "<="],
  ["=", "="],
]);

/** The conditions that make the old job's moving window on time. A job has `lookback` in their place. */
export function readBounds(time: Time, anchor: Anchor, diagnostics: Diagnostics): Bound[] {
  return time.layers.flatMap((layer) =>
    filtersOf(layer).flatMap((condition) => diagnostics.attempt(() => boundsIn(condition, layer, time, anchor)) ?? []),
  );
}

/** The conditions that each row of a layer meets. */
export function filtersOf({ scope }: Layer): Expression[] {
  const { where, joins } = scope.select;
  return [where, ...joins.filter(({ join }) => join === "inner").map(({ on }) => on)].flatMap(conditions);
}

/** The ways in which a condition compares the layer's time with something that no row decides. */
export function timeComparisons(condition: Expression, { scope, column }: Layer): Comparison[] {
  const [left, right, end] = condition.args;
  const mirrored = MIRRORED.get(condition.name);
  if (condition.kind !== "operator" || !left || !right) return [];
  let all: Comparison[] = [];
  if (mirrored)
    all = [
      { side: left, operator: condition.name, limit: right },
      { side: right, operator: mirrored, limit: left },
    ];
  else if (condition.name === "in") all = [{ side: left, operator: "=", limit: right }];
  else if (condition.name === "between" && end) {
    all = [
      { side: left, operator: ">=", limit: right },
      { side: left, operator: "<=", limit: end },
    ];
  }
  return all.filter(({ side, limit }) => {
    const time = readBucket(side) ?? readEventTime(side);
    return time && scope.sameAs(column)(time.column) && !contains(limit, isColumn);
  });
}

/** A function of the user's own, or a word such as 'today', may give another time on each run. */
function isOpaque({ kind, name }: Expression): boolean {
  return kind === "string"
    ? /^(?:now|today|yesterday|tomorrow)$/i.test(name)
    : kind === "call" && !TIME_BUILDERS.test(name);
}

function boundsIn(condition: Expression, layer: Layer, time: Time, anchor: Anchor): Bound[] {
  const mayMove = (part: Expression) => moves(part) || isTimeParameter(part) || isOpaque(part);
  const comparisons = timeComparisons(condition, layer);
  if (comparisons.some(({ limit }) => contains(limit, mayMove))) {
    return comparisons.flatMap((comparison) => toBounds(comparison, condition, layer, time, anchor));
  }
  const isTime = layer.scope.sameAs(layer.column);
  if (isOperator(condition, "or", "xor", "not") && contains(condition, isTime) && contains(condition, moves)) {
    const construct = `a moving bound on time under ${condition.name.toUpperCase()}, in ${excerptOf(condition)}`;
    throw new Untranslatable(condition.line, construct, "Join it to the rest with AND, and put ORs in parentheses.");
  }
  // Such a subquery is most often a watermark, which would move on and leave the job no rows.
  const isNewest = ({ body = [] }: Expression) => body.some(({ text }) => /^(?:max|limit)$/i.test(text));
  const isRange = isOperator(condition, "<", "<=", ">", ">=", "between");
  if (isRange ? contains(condition, isSubquery) : isOperator(condition, "=", "in") && contains(condition, isNewest)) {
    const remedy = `Bound ${time.column} instead. To follow an arrival time, add \`track\` to the job file.`;
    throw new Untranslatable(condition.line, `${excerptOf(condition)}, a bound that is not on the time column`, remedy);
  }
  return [];
}

function toBounds(
  { side, operator, limit }: Comparison,
  condition: Expression,
  layer: Layer,
  time: Time,
  anchor: Anchor,
): Bound[] {
  const { bucket, layers } = time;
  const movingTime = readMovingTime(limit, anchor);
  const isRaw = layers.slice(0, layers.indexOf(layer) + 1).some((each) => each.bucket);
  // Above the layer that rounds, and for a date column, a bare time is a bucket already.
  const rounded = readBucket(side) ?? (isRaw ? undefined : bucket);
  const unit = isColumn(side) && isRaw ? bucket.unit : undefined;
  const refuse = (fault: string) =>
    new Untranslatable(condition.line, `${excerptOf(condition)}, ${fault}`, BOUND_REMEDY);
  if (movingTime.base !== "parameter" && movingTime.unit !== unit) throw refuse("whose units are not the bucket's");
  const onBucket = rounded !== undefined && (rounded.seconds ?? Infinity) >= (bucket.seconds ?? Infinity);
  if (operator !== "=") return [{ operator, movingTime, onBucket, condition }];
  if (!rounded && time.type !== "date" && movingTime.base !== "parameter" && movingTime.floors.length === 0) {
    throw refuse("which picks one moment");
  }
  const end = { ...movingTime, back: movingTime.back - (rounded?.seconds ?? 0) };
  return [
    { operator: ">=", movingTime, onBucket, condition },
    ...(movingTime.base === "clock" ? [{ operator: "<", movingTime: end, onBucket, condition }] : []),
  ];
}
