import type { MeasureType } from "../measures/measure.js";
import { MEASURE_TYPES, traitsOf } from "../measures/traits.js";
import { type Expression, excerptOf, isCall, isKeyword, isOperator } from "./expression.js";
import type { Scope, Value } from "./scope.js";

export type Measure =
  { readonly call: MeasureType; readonly of?: Value; readonly where?: string } | { readonly sql: string };

/** `if(condition, value, otherwise)` or a CASE with one WHEN. `otherwise` is missing where it is NULL. */
interface Choice {
  readonly condition: Expression;
  readonly value: Expression;
  readonly otherwise: Expression | undefined;
}

export function readMeasure(expression: Expression, scope: Scope): Measure {
  const distinct = isCall(expression, "count") && isKeyword(expression.args[0], "distinct");
  const [argument, extra] = expression.args.slice(distinct ? 1 : 0);
  const named = MEASURE_TYPES.find((type) => traitsOf({ type }).isSqlAggregate && isCall(expression, type));
  const call = distinct ? "countDistinct" : named;
  if (!call || extra) return { sql: scope.sql(expression) };
  if (argument === undefined || (call === "count" && isNeverNull(argument))) return { call };

  const choice = readChoice(argument);
  if (choice) {
    const { value, otherwise } = choice;
    const where = scope.sql(choice.condition);
    // Aggregates skip NULL, so only a NULL `otherwise` is a filter: sum(if(c, x, 0)) is 0 where the filter gives NULL.
    if (otherwise === undefined) {
      return call === "count" && isNeverNull(value) ? { call, where } : { call, of: scope.value(value), where };
    }
    if (call === "sum" && isNumber(value, "1") && isNumber(otherwise, "0")) return { call: "count", where };
    if (call === "count" && isNeverNull(value) && isNeverNull(otherwise)) {
      scope.diagnostics.note(
        `${excerptOf(expression)} counts every row, since neither branch is NULL. It is kept as written.`,
      );
    }
  }
  return { call, of: scope.value(argument) };
}

function readChoice(expression: Expression): Choice | undefined {
  const { args } = expression;
  const oneWhen = isKeyword(args[0], "when") && (args.length === 4 || isKeyword(args[4], "else"));
  let parts: readonly (Expression | undefined)[] = [];
  if (isCall(expression, "if") && args.length === 3) parts = args;
  if (isOperator(expression, "case") && oneWhen) parts = [args[1], args[3], args[5]];
  const [condition, value, otherwise] = parts;
  return condition && value && { condition, value, otherwise: isKeyword(otherwise, "null") ? undefined : otherwise };
}

function isNeverNull({ kind, name }: Expression): boolean {
  return kind === "number" || kind === "string" || (kind === "keyword" && name !== "null");
}

function isNumber({ kind, name }: Expression, digits: string): boolean {
  return kind === "number" && name === digits;
}
