import { type Bucket, readBucket, readEventTime } from "./bucket.js";
import { type Diagnostics, Untranslatable } from "./diagnostics.js";
import { changesBetweenRuns, contains, type Expression, excerptOf, isColumn, isOperator } from "./expression.js";
import { type Anchor, BOUND_REMEDY, type MovingTime, readMovingTime } from "./moving-time.js";
import type { Scope } from "./scope.js";
import { spellDuration } from "./units.js";

interface Context {
  readonly bucket: Bucket;
  readonly anchor: Anchor;
  readonly scope: Scope;
}

interface Bound {
  readonly operator: string;
  readonly movingTime: MovingTime;
  /** Whether it is the bucket that is compared, and not the row's own time. */
  readonly onBucket: boolean;
  readonly condition: Expression;
}

const MIRRORED = new Map([
  ["<", ">"],
  ["<=", ">="],
  [">", "<"],
  [">=", "<="],
]);

/** Splits a WHERE clause into the moving window on time, which becomes `lookback`, and the filter that remains. */
export function readFilter(context: Context): { where?: string; lookback?: string } {
  const { scope } = context;
  const { select, diagnostics } = scope;
  const kept: Expression[] = [];
  const bounds: Bound[] = [];
  for (const condition of conditions(select.where)) {
    diagnostics.attempt(() => {
      const found = contains(condition, changesBetweenRuns) ? readBounds(condition, context) : [];
      bounds.push(...found);
      if (found.length === 0 && scope.checkRepeatable(condition, "the filter")) kept.push(condition);
    });
  }
  return {
    where: kept.length === 0 ? undefined : kept.map((condition) => scope.sql(condition)).join(" AND "),
    lookback: diagnostics.attempt(() => readWindow(bounds, context)),
  };
}

/** The conditions that every row must meet. */
export function conditions(where: Expression | undefined): Expression[] {
  if (!where) return [];
  return isOperator(where, "and") ? where.args.flatMap(conditions) : [where];
}

function readBounds(condition: Expression, { bucket, anchor, scope }: Context): Bound[] {
  const [left, right, end] = condition.args;
  const mirrored = condition.kind === "operator" ? MIRRORED.get(condition.name) : undefined;
  const isTime = (part: Expression) => isColumn(part) && scope.identity(part) === scope.identity(bucket.column);
  const bound = (side: Expression, operator: string, limit: Expression): Bound[] => {
    const rounded = readBucket(side);
    const time = rounded ?? readEventTime(side);
    if (time === undefined || !isTime(time.column)) return [];
    const movingTime = readMovingTime(limit, anchor);
    if (movingTime.unit !== (isColumn(side) ? bucket.unit : undefined) || (rounded && rounded.grain !== bucket.grain)) {
      throw new Untranslatable(
        condition.line,
        `${excerptOf(condition)}, whose units are not the bucket's`,
        BOUND_REMEDY,
      );
    }
    return [{ operator, movingTime, onBucket: rounded !== undefined, condition }];
  };

  let bounds: Bound[] = [];
  if (left && right && end && isOperator(condition, "between")) {
    bounds = [...bound(left, ">=", right), ...bound(left, "<=", end)];
  } else if (left && right && mirrored) {
    bounds = [...bound(left, condition.name, right), ...bound(right, mirrored, left)];
  }
  if (bounds.length > 0) return bounds;
  if (isOperator(condition, "or", "xor", "not") && contains(condition, isTime)) {
    const construct = `a moving bound on time under ${condition.name.toUpperCase()}, in ${excerptOf(condition)}`;
    throw new Untranslatable(condition.line, construct, "Join it to the rest with AND, and put ORs in parentheses.");
  }
  if (mirrored && contains(condition, ({ kind }) => kind === "subquery") && !contains(condition, isTime)) {
    const remedy = `Bound ${bucket.column.name} instead. To follow an arrival time, add \`track\` to the job file.`;
    throw new Untranslatable(condition.line, `${excerptOf(condition)}, a bound that is not on the time column`, remedy);
  }
  return [];
}

function readWindow(bounds: readonly Bound[], { bucket, scope: { diagnostics } }: Context): string | undefined {
  const [start, another] = bounds.filter(({ operator }) => operator.startsWith(">"));
  if (another) {
    const { condition } = another;
    throw new Untranslatable(
      condition.line,
      `a second moving lower bound, ${excerptOf(condition)}`,
      "Keep one of them.",
    );
  }
  for (const { movingTime, condition } of bounds.filter(({ operator }) => operator.startsWith("<"))) {
    if (start === undefined || movingTime.base === "anchor") {
      throw new Untranslatable(condition.line, `the moving upper bound ${excerptOf(condition)}`, "Remove it.");
    }
    diagnostics.note(
      `The upper bound in ${excerptOf(condition)} is dropped: Tidemark writes up to the current bucket, ` +
        "whose values grow until it ends.",
    );
  }
  if (start === undefined) {
    diagnostics.note(
      "The old job read the whole source on every run. Tidemark reads what is recent: rows that arrive later than " +
        "`lookback` wait for a sweep, and rows later than `sweeps` for the audit.",
    );
    return undefined;
  }

  // Rounding to something coarser than a bucket reaches further back, by up to its own length.
  const coarser = start.movingTime.floors.filter(
    ({ grain, seconds }) => grain !== bucket.grain && (seconds ?? Infinity) > (bucket.seconds ?? Number.MAX_VALUE),
  );
  const seconds = coarser.reduce((all, floor) => all + (floor.seconds ?? Infinity), start.movingTime.back);
  if (seconds === Infinity) {
    const construct = `${excerptOf(start.condition)}, which reaches back no fixed time`;
    throw new Untranslatable(start.condition.line, construct, BOUND_REMEDY);
  }
  noteFaults(start, bucket, diagnostics);
  if (seconds <= 0) {
    diagnostics.note(
      "The old job never looked behind its newest bucket for late rows, so `lookback` keeps its default.",
    );
    return undefined;
  }
  const lookback = spellDuration(seconds);
  if (coarser.length > 0)
    diagnostics.note(`The old bound is rounded down; a lookback of ${lookback} covers all it read.`);
  return lookback;
}

function noteFaults({ operator, movingTime, onBucket }: Bound, bucket: Bucket, diagnostics: Diagnostics): void {
  const repaired = "The first run repairs them, as far back as the source goes.";
  const fits = (seconds: number | undefined) => seconds !== undefined && seconds % (bucket.seconds ?? Infinity) === 0;
  const rounded = movingTime.floors.findLast(({ grain, seconds }) => grain === bucket.grain || fits(seconds));
  // The anchor and a rounded time lie on a bucket's edge, and stay on one when shifted by whole buckets.
  const onEdge =
    (rounded !== undefined || movingTime.base === "anchor") && fits(movingTime.back - (rounded?.back ?? 0));
  if (!onBucket && !onEdge) {
    diagnostics.note(`The old job's bound cuts through a bucket, so it overwrote counts with low ones. ${repaired}`);
  } else if (!onBucket && operator === ">") {
    diagnostics.note(
      `The old job's \`>\` drops rows exactly on a bucket's edge, which leaves counts too low. ${repaired}`,
    );
  }
  if (movingTime.base === "clock") {
    diagnostics.note(
      "The old job never caught up after an outage longer than its window. The first run fills such gaps.",
    );
  } else if (movingTime.fallback === undefined) {
    diagnostics.note(
      "The old job loads nothing into an empty target, where its anchor is NULL. Tidemark backfills one.",
    );
  } else {
    diagnostics.note(
      `The old job began an empty target at ${excerptOf(movingTime.fallback)}. Tidemark begins at the source's first row, ` +
        "unless you set `since`.",
    );
  }
}
