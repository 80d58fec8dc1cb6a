import { type Bucket, readBucket } from "./bucket.js";
import { Untranslatable, USE_QUERY } from "./diagnostics.js";
import {
  changesBetweenRuns,
  contains,
  type Expression,
  excerptOf,
  findAll,
  isAggregate,
  isColumn,
  isKeyword,
  sameName,
  wholeNumber,
} from "./expression.js";
import { conditions } from "./filter.js";
import type { Select } from "./parse-select.js";
import type { Scope } from "./scope.js";

/** An item of the select list, under the name of the target column that it fills. */
export interface Output {
  readonly name: string;
  readonly expression: Expression;
}

const MATCH_GROUP_BY = "Make GROUP BY list exactly the items of the select list that are not aggregates.";

export function checkAggregates(select: Select, line: number): void {
  const { items, groupBy } = select;
  if (groupBy.length === 0 && !items.some(({ expression }) => contains(expression, isAggregate))) {
    throw new Untranslatable(line, "an unaggregated copy", "Write this job by hand with `defineSync`.");
  }
  const star = items.find(({ expression }) => isKeyword(expression, "*") || isKeyword(expression.args[1], "*"));
  if (star) throw new Untranslatable(star.expression.line, excerptOf(star.expression), "List the columns.");
}

/** Splits the select list into the target's key and its measures, and checks the key against GROUP BY. */
export function splitOutputs(outputs: readonly Output[], scope: Scope): { keys: Output[]; measures: Output[] } {
  const { select, diagnostics } = scope;
  const identity = (expression: Expression) => {
    const bucket = readBucket(expression);
    return bucket?.grain
      ? `${bucket.grain} ${bucket.unit} ${scope.identity(bucket.column)}`
      : scope.identity(expression);
  };
  const usable = outputs.filter(({ expression }) => scope.checkRepeatable(expression, "the select list"));
  const measures = usable.filter(({ expression }) => contains(expression, isAggregate));
  const keys = usable.filter(({ expression }) => !contains(expression, isAggregate));

  const selected = new Set(outputs.map(({ expression }) => identity(expression)));
  const grouped = new Set<string>();
  for (const written of select.groupBy) {
    const expression = selected.has(identity(written)) ? written : resolveGroup(written, scope);
    if (expression && !contains(expression, isAggregate)) grouped.add(identity(expression));
    else
      diagnostics.refuse(written.line, `GROUP BY ${excerptOf(written)}, which matches no selected key`, MATCH_GROUP_BY);
  }
  for (const { expression } of keys) {
    if (!contains(expression, isColumn)) {
      const remedy = "Remove it. A job owns its whole target, so it would delete rows that hold any other value.";
      diagnostics.refuse(expression.line, `the constant ${excerptOf(expression)} in the select list`, remedy);
    } else if (!grouped.has(identity(expression))) {
      const construct = `${excerptOf(expression)}, which is neither in GROUP BY nor a known aggregate`;
      diagnostics.refuse(expression.line, construct, MATCH_GROUP_BY);
    }
  }
  for (const { expression } of measures) {
    const isDimension = (part: Expression) => grouped.has(scope.identity(part));
    const parts = findAll(expression, (part) => isAggregate(part) || isColumn(part) || isDimension(part));
    const loose = parts.find((part) => isColumn(part) && !isDimension(part));
    if (loose)
      diagnostics.refuse(loose.line, `${excerptOf(loose)} outside an aggregate in ${excerptOf(expression)}`, USE_QUERY);
  }
  return { keys, measures };
}

/** The selected expression that an ordinal or an alias stands for. */
function resolveGroup(written: Expression, { select: { items }, diagnostics }: Scope): Expression | undefined {
  if (written.kind === "number") return items[(wholeNumber(written) ?? 0) - 1]?.expression;
  if (!isColumn(written) || written.qualifier?.length) return undefined;
  const isNamesake = (part: Expression) => isColumn(part) && sameName(part.name, written.name);
  const item =
    items.find(({ alias }) => sameName(alias, written.name)) ?? items.find(({ expression }) => isNamesake(expression));
  if (item && !isColumn(item.expression) && contains(item.expression, isNamesake)) {
    diagnostics.note(
      `GROUP BY ${excerptOf(written)} names both an alias and a source column. The job groups by ` +
        `${excerptOf(item.expression)}; if Doris chose the column, the old values are partial, and the first run repairs them.`,
    );
  }
  return item?.expression;
}

/** The key that is the bucket. Among several, it is the one whose column the moving window is on. */
export function findBucket(keys: readonly Output[], scope: Scope): { output: Output; bucket: Bucket; grain: string } {
  const { select } = scope;
  const all = keys.flatMap((output) => {
    const bucket = readBucket(output.expression);
    return bucket && scope.mayBeSourceColumn(bucket.column) ? [{ output, bucket }] : [];
  });
  const moving = conditions(select.where).filter((part) => contains(part, changesBetweenRuns));
  const bounded = new Set(moving.flatMap((part) => findAll(part, isColumn)).map((column) => scope.identity(column)));
  const likely = all.filter(({ bucket }) => bounded.has(scope.identity(bucket.column)));
  const [found, another] = likely.length > 0 ? likely : all;
  if (found === undefined) {
    const tried = keys.filter(({ expression }) => !isColumn(expression)).map(({ expression }) => excerptOf(expression));
    throw new Untranslatable(
      select.items[0]?.expression.line ?? select.from.line,
      `a select list with no time bucket${tried.length > 0 ? ` (not read as one: ${tried.join("; ")})` : ""}`,
      "Group by date_trunc(column, 'unit') or minute_floor(column, n), on a column of the first table.",
    );
  }
  const { expression } = found.output;
  if (another) {
    const construct = `two time buckets, ${excerptOf(expression)} and ${excerptOf(another.output.expression)}`;
    throw new Untranslatable(expression.line, construct, "Keep one, and add the other to the job file as a dimension.");
  }
  if (found.bucket.grain === undefined) {
    const remedy = "Use a period that divides a day, counted from midnight, or one day, week, month or year.";
    throw new Untranslatable(expression.line, `${excerptOf(expression)}, which matches no grain`, remedy);
  }
  return { ...found, grain: found.bucket.grain };
}
