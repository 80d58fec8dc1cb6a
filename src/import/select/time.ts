// Chooses the selected item that is the job's time.
import { BY_HAND, type Diagnostics, NotARollup, Untranslatable } from "../diagnostics.js";
import {
  conditions,
  contains,
  type Expression,
  excerptOf,
  isAggregate,
  isColumn,
  isToday,
  moves,
  sameName,
} from "../sql/expression.js";
import { DAY_SECONDS } from "../sql/interval.js";
import type { Select } from "../sql/parse-select.js";
import type { TableName } from "../sql/tables.js";
import { type TimeType, timeTypeOf } from "../sql/types.js";
import type { DeclaredTables } from "../statements/declared-tables.js";
import type { Definition } from "../statements/origin.js";
import type { Bucket } from "./bucket.js";
import { withBucketForLabel } from "./label.js";
import { type Layer, LayerFinder } from "./layers.js";

export interface Time {
  /** From the outermost SELECT to the one that reads `table`. */
  readonly layers: readonly [Layer, ...Layer[]];
  /** The outermost layer that aggregates. */
  readonly grouping: Layer;
  readonly table: TableName;
  readonly column: string;
  readonly type: TimeType | undefined;
  readonly bucket: Bucket;
  readonly grain: string;
  /** The expression that `bucket` was read from. */
  readonly written: Expression;
  /** A bare column that only seems to be a date. It is selected as it is, which is right for any type of time. */
  readonly isUnproven: boolean;
}

type Candidate = Omit<Time, "grain" | "grouping">;

const DATE_NAMES = /(?:^|_)(?:dates?|day|dt|ds)$|^date_/i;

export function findTime(definition: Definition, tables: DeclaredTables, diagnostics: Diagnostics): Time {
  const finder = new LayerFinder(tables, diagnostics);
  const written = finder.parse(definition.select);
  const candidatesIn = (select: Select) =>
    select.items.flatMap((item) => asCandidate(finder.trace(select, item), definition, tables) ?? []);
  const labelled = withBucketForLabel(written, definition.target, diagnostics);
  const all = candidatesIn(labelled ?? written);
  const found = choose(all, definition);
  const grouping = found?.layers.find(({ scope }) => aggregates(scope.select));
  if (!grouping && !aggregates(written) && (found || (written.from.table && written.named.length === 0))) {
    const what =
      written.groupBy.length > 0 || written.isDistinct ? "a GROUP BY with no aggregate" : "an unaggregated copy";
    throw new NotARollup(definition.line, what, "Write this job by hand with `defineSync` or `query`.");
  }
  if (!found || !grouping) throw noBucket(written);
  const { bucket, layers, written: expression } = found;
  if (layers.slice(0, layers.indexOf(grouping)).some((layer) => layer.bucket)) {
    throw new Untranslatable(expression.line, `${excerptOf(expression)}, which rounds times after GROUP BY`, BY_HAND);
  }
  if (bucket.grain === undefined) {
    const remedy = "Use a constant length that divides a day, or one day, week, month, quarter or year.";
    throw new Untranslatable(expression.line, `${excerptOf(expression)}, which matches no grain`, remedy);
  }
  return { ...found, grouping, grain: bucket.grain };
}

function aggregates({ items }: Select): boolean {
  return items.some(({ expression }) => contains(expression, isAggregate));
}

function asCandidate(
  found: Layer[] | undefined,
  definition: Definition,
  tables: DeclaredTables,
): Candidate | undefined {
  const [top, ...rest] = found ?? [];
  const base = found?.at(-1);
  const table = base?.scope.source.table;
  if (!top || !base || !table) return undefined;
  const declared = tables.column(table, base.column.name);
  const rounding = found?.find((layer) => layer.bucket);
  const type = rounding?.bucket?.unit ? "zoned" : timeTypeOf(declared?.type);
  const common = { layers: [top, ...rest] as const, table, column: declared?.name ?? base.column.name, type };
  if (rounding?.bucket)
    return { ...common, bucket: rounding.bucket, written: rounding.item.expression, isUnproven: false };

  const isComparedWithDate = (condition: Expression) =>
    condition.name === "=" && contains(condition, (part) => isToday(part) || /^date(?:\[\])?$/.test(part.name));
  const seemsDate =
    DATE_NAMES.test(base.column.name) ||
    sameName(definition.partitionColumn, top.item.alias ?? top.column.name) ||
    movingConditions(base).some(isComparedWithDate);
  if (declared ? type !== "date" : !seemsDate) return undefined;
  const bucket: Bucket = { column: base.column, unit: undefined, grain: "1d", seconds: DAY_SECONDS, yields: "time" };
  return { ...common, bucket, written: base.column, isUnproven: !declared };
}

/** The conditions that compare a layer's time with something that changes. */
function movingConditions({ scope, column }: Layer): Expression[] {
  const { where, joins } = scope.select;
  return [where, ...joins.map(({ on }) => on)]
    .flatMap(conditions)
    .filter((each) => contains(each, scope.sameAs(column)) && contains(each, moves));
}

/** Any choice gives the same rows. The best is the column that the old job itself advanced by. */
function choose(all: readonly Candidate[], { partitionColumn }: Definition): Candidate | undefined {
  const preferences: ((candidate: Candidate) => boolean)[] = [
    ({ layers }) => layers.some((layer) => movingConditions(layer).length > 0),
    ({ bucket }) => bucket.grid !== undefined,
    ({ column }) => sameName(column, partitionColumn),
    ({ written }) => !isColumn(written),
    ({ layers }) => layers.every(({ scope }) => scope.source === scope.select.from),
    ({ bucket }) => bucket.grain !== undefined,
  ];
  const best = preferences.reduce((left, isBetter) => (left.some(isBetter) ? left.filter(isBetter) : left), all);
  const [found] = best.toSorted((one, other) => (one.bucket.seconds ?? 1e9) - (other.bucket.seconds ?? 1e9));
  const another = best.find(({ column }) => !sameName(column, found?.column));
  if (found === undefined || another === undefined) return found;
  const construct = `two time buckets, ${excerptOf(found.written)} and ${excerptOf(another.written)}`;
  throw new Untranslatable(
    found.written.line,
    construct,
    "Keep one, and add the other to the job file as a dimension.",
  );
}

function noBucket({ items, from }: Select): NotARollup {
  const tried = items
    .map(({ expression }) => expression)
    .filter((expression) => !isColumn(expression) && !contains(expression, isAggregate))
    .map(excerptOf);
  return new NotARollup(
    items[0]?.expression.line ?? from.line,
    `a select list with no time bucket${tried.length > 0 ? ` (not read as one: ${tried.slice(0, 5).join("; ")})` : ""}`,
    "Group by date_trunc() or time_bucket() of a table's column. For a DATE column, add its CREATE TABLE to the file.",
  );
}
