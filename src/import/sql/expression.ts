import { excerpt, type Token } from "./tokens.js";

/** Just enough of a tree to recognise a shape. What is carried over is always the user's own tokens. */
export interface Expression {
  readonly kind: "column" | "number" | "string" | "keyword" | "parameter" | "call" | "operator" | "subquery";
  /** A literal's value, a column's own name, or a keyword, function or operator in lower case. */
  readonly name: string;
  /** Keywords among a call's arguments, such as DISTINCT or a CAST's type, are listed here too. */
  readonly args: readonly Expression[];
  /** What comes before a column's name. */
  readonly qualifier?: readonly string[];
  /** A subquery's tokens. */
  readonly body?: readonly Token[];
  /** What a window function is partitioned by. These are among its `args` too. */
  readonly partition?: readonly Expression[];
  readonly line: number;
  readonly height: number;
  tokens(): Token[];
}

const AGGREGATES = new RegExp(
  `^(?:${[
    "count|count_if|sum0?|min|max|avg|avg_weighted|any|any_value|min_by|max_by|median|ndv|approx_\\w+",
    "multi_distinct_\\w+|percentile\\w*|std|stddev\\w*|variance\\w*|var_pop|var_samp|corr|covar\\w*|regr_\\w+",
    "skew\\w*|kurt\\w*|group_\\w+|collect_\\w+|array_agg|map_agg|topn\\w*|histogram|bool_and|bool_or",
    "bitmap_(?:agg|union|union_count|union_int|intersect)|intersect_count|hll_(?:union|union_agg|raw_agg)",
    "quantile_union|retention|window_funnel|sequence_(?:match|count)",
    "every|mode|bit_(?:and|or|xor)|\\w+_agg|first|last|hyperloglog|uddsketch|tdigest|time_weight",
  ].join("|")})$`,
);
const CLOCK = /^(?:now|(?:current|clock|statement|transaction|utc)_timestamp|localtime|localtimestamp)$/;
const TODAY = /^(?:curdate|current_date)$/;
const OTHER_CHANGING =
  /^(?:curtime|current_time|utc_(?:date|time)|sysdate|rand|random|uuid\w*|gen_random_uuid|nextval)$/;

export function isCall(expression: Expression, ...names: string[]): boolean {
  return expression.kind === "call" && names.includes(expression.name);
}

export function isOperator(expression: Expression, ...names: string[]): boolean {
  return expression.kind === "operator" && names.includes(expression.name);
}

export function isKeyword(expression: Expression | undefined, name: string): boolean {
  return expression?.kind === "keyword" && expression.name === name;
}

export function isAggregate(expression: Expression): boolean {
  return isOperator(expression, "filter", "within") || (expression.kind === "call" && AGGREGATES.test(expression.name));
}

export function isClock({ kind, name, args }: Expression): boolean {
  return kind === "call" && (CLOCK.test(name) || (name === "unix_timestamp" && args.length === 0));
}

export function isToday({ kind, name }: Expression): boolean {
  return kind === "call" && TODAY.test(name);
}

/** A value that a program fills in: a placeholder, or a string that a template engine would change. */
export function isParameter({ kind, name }: Expression): boolean {
  return kind === "parameter" || (kind === "string" && /\{\{.*\}\}|^\$\{\w+\}$/.test(name.slice(0, 200)));
}

export function isSubquery({ kind }: Expression): boolean {
  return kind === "subquery";
}

export function isWindow(expression: Expression): boolean {
  return isOperator(expression, "over");
}

export function isStar(expression: Expression): boolean {
  return isKeyword(isOperator(expression, ".") ? expression.args[1] : expression, "*");
}

export function isPostgres(expression: Expression): boolean {
  return expression.tokens()[0]?.dialect === "postgres";
}

/** What is cast, if this is a cast to such a type. */
export function castOperand(expression: Expression, type: RegExp): Expression | undefined {
  const [value, to, more] = expression.args;
  return isCall(expression, "cast") && !more && type.test(to?.name ?? "") ? value : undefined;
}

/** The text of a string, which may be typed or cast, as in `DATE '2024-01-01'` or `'UTC'::text`. */
export function stringValue(expression: Expression | undefined): string | undefined {
  if (expression === undefined || expression.kind === "string") return expression?.name;
  if (isOperator(expression, "literal")) return expression.args[1]?.name;
  return stringValue(castOperand(expression, /./));
}

/** A call's arguments by name. `names` gives the names of those that are passed by position. */
export function namedArguments({ args }: Expression, ...names: string[]): Map<string, Expression> {
  return new Map(
    args.map((arg, index) => {
      const [name, value] = isOperator(arg, "=>") ? arg.args : [];
      return name && value ? [name.name, value] : [names[index] ?? `${index}`, arg];
    }),
  );
}

/** The conditions that every row must meet. */
export function conditions(where: Expression | undefined): Expression[] {
  if (!where) return [];
  return isOperator(where, "and") ? where.args.flatMap(conditions) : [where];
}

/** Whether it can give another value on the next run, for the same rows. */
export function changesBetweenRuns(expression: Expression): boolean {
  const { kind, name } = expression;
  if (isParameter(expression) || isClock(expression) || isToday(expression)) return true;
  return kind === "call" && OTHER_CHANGING.test(name);
}

/** Whether it may have another value on the next run, as a subquery does when its table changes. */
export function moves(expression: Expression): boolean {
  return changesBetweenRuns(expression) || isSubquery(expression);
}

/** The outermost parts that pass the test. */
export function findAll(expression: Expression, test: (part: Expression) => boolean): Expression[] {
  return test(expression) ? [expression] : expression.args.flatMap((arg) => findAll(arg, test));
}

export function contains(expression: Expression, test: (part: Expression) => boolean): boolean {
  return test(expression) || expression.args.some((arg) => contains(arg, test));
}

export function isColumn(expression: Expression): boolean {
  return expression.kind === "column";
}

/** The value of a literal whole number, which may be signed or in quotes. */
export function wholeNumber(expression: Expression | undefined): number | undefined {
  if (expression === undefined) return undefined;
  if (isOperator(expression, "-", "+") && expression.args.length === 1) {
    const value = wholeNumber(expression.args[0]);
    return value !== undefined && expression.name === "-" ? -value : value;
  }
  const literal = expression.kind === "number" || expression.kind === "string";
  return literal && /^-?\d{1,12}$/.test(expression.name) ? Number(expression.name) : undefined;
}

export function sameName(one: string | undefined, other: string | undefined): boolean {
  return one?.toLowerCase() === other?.toLowerCase();
}

export function excerptOf(expression: Expression): string {
  return excerpt(expression.tokens());
}
