import type { Tokens } from "./tokens.js";
import { BOOLEAN, DATE, DOUBLE, decimal, INTEGERS, NULL, parseType, type Type, type, VARCHAR } from "./types.js";
import { convert, type Value } from "./values.js";

export type Expression =
  | { kind: "literal"; value: Value; type: Type }
  | { kind: "column"; path: string[] }
  | { kind: "variable"; name: string }
  | { kind: "operator"; name: string; args: Expression[] }
  | { kind: "call"; name: string; args: Expression[]; distinct?: boolean; over?: Window }
  | { kind: "cast"; arg: Expression; type: Type }
  | { kind: "subquery"; query: Query; exists?: boolean };

export interface Window {
  partitionBy: Expression[];
  orderBy: Ordering[];
  frame: string;
}

export interface Ordering {
  by: Expression;
  descending: boolean;
  nulls?: string;
}

export type Item = { expression: Expression; name: string } | { allOf: string | undefined };

export interface Source {
  /** LATERAL VIEW explode_numbers(count) is a cross join with 0 … count - 1, in the named column. */
  numbers?: { count: number; column: string };
  /** A table's name, or the branches of a sub-select. */
  of: { path: string[]; partitions?: string[] } | { branches: Query[]; distinct: boolean };
  alias?: string;
  join?: string;
  on?: Expression;
}

export interface Query {
  ctes?: { name: string; columns?: string[]; query: Query }[];
  /** What a SET_VAR hint sets. */
  variables?: [name: string, value: string][];
  distinct?: boolean;
  items: Item[];
  from: Source[];
  where?: Expression;
  groupBy?: Expression[];
  having?: Expression;
  orderBy?: Ordering[];
  limit?: number;
  offset?: number;
}

export const literal = (value: Value, of: Type): Expression => ({ kind: "literal", value, type: of });
const operator = (name: string, ...args: Expression[]): Expression => ({ kind: "operator", name, args });
const everythingIn = (of: Source["of"]): Query => ({ items: [{ allOf: undefined }], from: [{ of, alias: "" }] });
const atQuery = (t: Tokens) => t.at("(", "select") || t.at("(", "with");

export function parseQuery(t: Tokens): Query {
  const ctes = t.accept("with") ? t.list(() => parseCte(t)) : undefined;
  let query = parseBranch(t);
  let union: { branches: Query[]; distinct: boolean } | undefined;
  while (t.accept("union")) {
    const distinct = t.acceptOneOf("all", "distinct") !== "all";
    if (union?.distinct !== distinct) {
      union = { branches: [query], distinct };
      query = everythingIn(union);
    }
    union.branches.push(parseBranch(t));
  }
  const orderBy = parseOrderBy(t);
  const limit = t.accept("limit") ? t.integer() : undefined;
  const offset = limit !== undefined && t.accept("offset") ? t.integer() : undefined;
  return { ...query, ctes, orderBy, limit, offset };
}

function parseCte(t: Tokens) {
  const name = t.name();
  const columns = t.at("(") ? t.names() : undefined;
  t.expect("as");
  return { name, columns, query: t.parenthesized(() => parseQuery(t)) };
}

const parseSubselect = (t: Tokens) => ({ branches: [t.parenthesized(() => parseQuery(t))], distinct: false });
const parseAlias = (t: Tokens) => (t.accept("as") || t.atName() ? t.name() : undefined);
const parseExpressions = (t: Tokens) => t.list(() => parseExpression(t));

function parseHint(t: Tokens): Query["variables"] {
  if (t.peek().kind !== "hint") return undefined;
  const [, list] = /^\/\*\+\s*SET_VAR\((.*)\)\s*\*\/$/is.exec(t.take("hint")) ?? t.mismatch("SET_VAR");
  return [...list.matchAll(/(\w+)\s*=\s*(\w+)/g)].map(([, name, value]) => [name, value]);
}

function parseBranch(t: Tokens): Query {
  if (t.at("(")) return everythingIn(parseSubselect(t));
  t.expect("select");
  return {
    variables: parseHint(t),
    distinct: t.accept("distinct"),
    items: t.list(() => parseItem(t)),
    from: t.accept("from") ? parseSources(t) : [],
    where: t.accept("where") ? parseExpression(t) : undefined,
    groupBy: t.accept("group", "by") ? parseExpressions(t) : undefined,
    having: t.accept("having") ? parseExpression(t) : undefined,
  };
}

function parseItem(t: Tokens): Item {
  if (t.accept("*")) return { allOf: undefined };
  if (t.atName() && t.peek(1).text === "." && t.peek(2).text === "*") {
    const allOf = t.name();
    t.expect(".", "*");
    return { allOf };
  }
  const { start } = t.peek();
  const expression = parseExpression(t);
  const implied = expression.kind === "column" ? expression.path[expression.path.length - 1] : t.since(start);
  return { expression, name: parseAlias(t) ?? implied };
}

function parseJobs(t: Tokens): Source {
  const [name, , value] = [t.take("string"), t.expect("="), t.take("string"), t.expect(")")];
  return name === "type" && value === "insert" ? { of: { path: ["jobs()"] } } : t.mismatch('"type" = "insert"');
}

export const parsePartitions = (t: Tokens) => (t.accept("partition") ? t.names() : undefined);

function parseRelation(t: Tokens): Source["of"] {
  if (t.at("(")) return parseSubselect(t);
  if (!t.accept("numbers", "(")) return { path: t.path(), partitions: parsePartitions(t) };
  const [name, , value] = [t.take("string"), t.expect("="), t.take("string"), t.expect(")")];
  return name === "number" && value === "1" ? { path: ["numbers()"] } : t.mismatch('"number" = "1"');
}

function parseSources(t: Tokens): Source[] {
  if (t.accept("jobs", "(")) return [parseJobs(t)];
  const source = (): Source => ({ of: parseRelation(t), alias: parseAlias(t) });
  const sources = [source()];
  for (;;) {
    if (t.accept("lateral", "view", "explode_numbers")) {
      const [count, alias, , column] = [t.parenthesized(() => t.integer()), t.name(), t.expect("as"), t.name()];
      sources.push({ of: { path: [alias] }, alias, join: "cross", numbers: { count, column } });
      continue;
    }
    if (t.accept(",") || t.accept("cross", "join")) {
      sources.push({ ...source(), join: "cross" });
      continue;
    }
    const join = t.at("join") ? "inner" : t.acceptOneOf("inner", "left", "right");
    if (!join) return sources;
    if (join !== "inner") t.accept("outer");
    t.expect("join");
    t.accept("[", "shuffle", "]");
    const joined = source();
    t.expect("on");
    sources.push({ ...joined, join, on: parseExpression(t) });
  }
}

function parseOrderBy(t: Tokens): Ordering[] {
  if (!t.accept("order", "by")) return [];
  return t.list(() => ({
    by: parseExpression(t),
    descending: t.acceptOneOf("asc", "desc") === "desc",
    nulls: t.accept("nulls") ? (t.acceptOneOf("first", "last") ?? t.mismatch("FIRST or LAST")) : undefined,
  }));
}

function parseChain(t: Tokens, names: string[], operand: (t: Tokens) => Expression): Expression {
  let left = operand(t);
  for (let name = t.acceptOneOf(...names); name; name = t.acceptOneOf(...names))
    left = operator(name, left, operand(t));
  return left;
}

/** Flat, since a generated condition can have thousands of terms. */
function parseConnective(t: Tokens, name: string, operand: () => Expression): Expression {
  const args = t.list(operand, name);
  return args.length > 1 ? operator(name, ...args) : args[0];
}

export function parseExpression(t: Tokens): Expression {
  return parseConnective(t, "or", () => parseConnective(t, "and", () => parseNot(t)));
}

function parseNot(t: Tokens): Expression {
  return t.accept("not") ? operator("not", parseNot(t)) : parseChain(t, COMPARISONS, parsePredicate);
}

export const COMPARISONS = ["=", "<=>", "<>", "!=", "<", "<=", ">", ">="];

function parsePredicate(t: Tokens): Expression {
  const left = parseSum(t);
  if (t.accept("is", "null")) return operator("is null", left);
  if (t.accept("is", "not", "null")) return operator("is not null", left);
  const negated = ["in", "like", "between"].some((word) => t.at("not", word)) && t.accept("not");
  const test = (found: Expression) => (negated ? operator("not", found) : found);
  if (t.accept("like")) return test(operator("like", left, parseSum(t)));
  if (t.accept("in")) {
    if (atQuery(t)) return test(operator("in query", left, parsePrimary(t)));
    return test(operator("in", left, ...t.parenthesized(() => parseExpressions(t))));
  }
  if (!t.accept("between")) return left;
  const low = parseSum(t);
  t.expect("and");
  return test(operator("and", operator(">=", left, low), operator("<=", left, parseSum(t))));
}

function parseSum(t: Tokens): Expression {
  const product = () => parseChain(t, ["*", "/", "%", "div"], parsePrimary);
  let left = product();
  for (let sign = t.acceptOneOf("+", "-"); sign; sign = t.acceptOneOf("+", "-")) {
    left = t.at("interval") ? parseInterval(t, left, sign === "+" ? "add" : "sub") : operator(sign, left, product());
  }
  return left;
}

function parseInterval(t: Tokens, time: Expression, direction: string): Expression {
  t.expect("interval");
  const amount = parseSum(t);
  return { kind: "call", name: `${t.take("word").toLowerCase()}s_${direction}`, args: [time, amount] };
}

function numberLiteral(text: string): Expression {
  if (/e/i.test(text)) return literal(text, DOUBLE);
  const [whole, fraction] = text.replace("-", "").split(".");
  if (fraction !== undefined) return literal(text, decimal(whole.length, fraction.length));
  const narrowest = Object.keys(INTEGERS).find((name) => name !== "boolean" && convert(text, type(name)));
  return literal(text, narrowest ? type(narrowest) : DOUBLE);
}

function parsePrimary(t: Tokens): Expression {
  const { kind } = t.peek();
  if (kind === "number") return numberLiteral(t.take(kind));
  if (kind === "string") return literal(t.take(kind), VARCHAR);
  if (kind === "variable") return { kind, name: t.take(kind).replace(/^@@(session\.)?/i, "") };
  if (t.accept("-")) {
    if (t.peek().kind === "number") return numberLiteral(`-${t.take("number")}`);
    return operator("-", numberLiteral("0"), parsePrimary(t));
  }
  if (t.accept("null")) return literal(null, NULL);
  if (t.accept("true")) return literal("1", BOOLEAN);
  if (t.accept("false")) return literal("0", BOOLEAN);
  if (t.accept("case")) return parseCase(t);
  const exists = t.accept("exists");
  if (exists || atQuery(t)) return { kind: "subquery", query: t.parenthesized(() => parseQuery(t)), exists };
  if (t.at("(")) return t.parenthesized(() => parseExpression(t));
  if (t.accept("cast", "(")) {
    const arg = parseExpression(t);
    t.expect("as");
    const to = parseType(t);
    t.expect(")");
    return { kind: "cast", arg, type: to };
  }
  if (t.peek(1).kind === "string" && t.accept("date")) return { kind: "cast", arg: parsePrimary(t), type: DATE };
  if (kind === "word" && t.at(t.peek().text.toLowerCase(), "(")) return parseCall(t);
  return { kind: "column", path: t.path() };
}

/** The arguments are conditions and results in turn, then the ELSE. */
function parseCase(t: Tokens): Expression {
  const subject = t.at("when") ? undefined : parseExpression(t);
  const args: Expression[] = [];
  do {
    t.expect("when");
    const condition = parseExpression(t);
    t.expect("then");
    args.push(subject ? operator("=", subject, condition) : condition, parseExpression(t));
  } while (t.at("when"));
  args.push(t.accept("else") ? parseExpression(t) : literal(null, NULL));
  t.expect("end");
  return operator("case", ...args);
}

function parseCall(t: Tokens): Expression {
  const name = t.take("word").toLowerCase();
  if (name === "date_add" || name === "date_sub") {
    return t.parenthesized(() => {
      const time = parseExpression(t);
      t.expect(",");
      return parseInterval(t, time, name.slice(5));
    });
  }
  t.expect("(");
  const distinct = t.accept("distinct");
  const args = t.at(")") || (name === "count" && t.accept("*")) ? [] : parseExpressions(t);
  t.expect(")");
  const over = t.accept("over") ? t.parenthesized(() => parseWindow(t)) : undefined;
  return { kind: "call", name, args, distinct, over };
}

function parseWindow(t: Tokens): Window {
  const partitionBy = t.accept("partition", "by") ? parseExpressions(t) : [];
  const orderBy = parseOrderBy(t);
  const unit = t.acceptOneOf("rows", "range");
  if (!unit) return { partitionBy, orderBy, frame: "" };
  const bound = () => {
    if (t.accept("current", "row")) return "CURRENT ROW";
    // Doris takes no offset in a RANGE frame.
    const distance = t.acceptOneOf("unbounded") ?? (unit === "rows" ? t.integer() : t.mismatch("UNBOUNDED"));
    return `${distance} ${t.acceptOneOf("preceding", "following") ?? t.mismatch("PRECEDING or FOLLOWING")}`;
  };
  const frame = t.accept("between") ? `${unit} BETWEEN ${t.list(bound, "and").join(" AND ")}` : `${unit} ${bound()}`;
  return { partitionBy, orderBy, frame };
}
