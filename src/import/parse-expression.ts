import { LIMITS } from "../define/limits.js";
import { Untranslatable, USE_QUERY } from "./diagnostics.js";
import type { Expression } from "./expression.js";
import { excerpt, isName, type TokenReader } from "./tokens.js";

/** Loosest first. `||` is OR in Doris, and `not` stands here for its place among the others. */
const OPERATORS = [
  "or ||",
  "xor",
  "and &&",
  "not",
  "-> = == <=> <> != < <= > >= is in between like regexp rlike match match_any match_all match_phrase escape",
  "| & << >>",
  "+ -",
  "* / % div mod",
  "^",
].map((level) => level.split(" "));
const PRECEDENCE = new Map(OPERATORS.flatMap((names, level) => names.map((name) => [name, level] as const)));
const NOT = OPERATORS.findIndex((names) => names.includes("not"));
const COMPARISON = NOT + 1;
const SYNONYMS = new Map([
  ["||", "or"],
  ["&&", "and"],
]);

const CONSTANTS = new Set(["null", "true", "false"]);
const BARE_CALLS = /^(?:current_(?:timestamp|date|time)|localtime|localtimestamp)$/;
const TYPED_LITERALS = /^(?:date|datetime|timestamp|x)$/;
const NEVER_A_COLUMN = /^(?:select|from|where|group|having|order|limit|union|join|on|as|and|or|when|then|else)$/;
const WORDS_AMONG_ARGUMENTS = /^(?:distinct|from|for|using|order|by|asc|desc|separator|both|leading|trailing)$/;
const STARTS_WITH_UNIT = /^(?:extract|timestampadd|timestampdiff)$/;

export function parseExpression(reader: TokenReader): Expression {
  let depth = 0;
  return expression();

  /** Reads on through operators of precedence `loosest` and tighter. */
  function expression(loosest = 0): Expression {
    if (++depth > LIMITS.importDepth) throw tooDeep();
    const from = reader.at;
    let left = prefixed();
    for (;;) {
      const negated = reader.isAt("not");
      const word = reader.word(negated ? 1 : 0);
      const level = PRECEDENCE.get(word);
      if (level === undefined || level < loosest || level === NOT) break;
      reader.at += negated ? 2 : 1;
      const name = SYNONYMS.get(word) ?? word;
      left = node("operator", negated ? `not ${name}` : name, from, [left, ...parseOperands(name, level)]);
    }
    depth--;
    return left;
  }

  function parseOperands(operator: string, level: number): Expression[] {
    if (operator === "is") return reader.isAt("not") ? [keyword(), keyword()] : [keyword()];
    const operands = [expression(level + 1)];
    if (operator === "between") {
      reader.expect("and");
      operands.push(expression(level + 1));
    }
    while (level < NOT && PRECEDENCE.get(reader.word()) === level) {
      reader.at++;
      operands.push(expression(level + 1));
    }
    return operands;
  }

  function prefixed(): Expression {
    const from = reader.at;
    if (reader.take("not") || reader.take("!")) {
      return node("operator", "not", from, [expression(COMPARISON)]);
    }
    const sign = reader.word();
    if (reader.take("-") || reader.take("+") || reader.take("~")) {
      return node("operator", sign, from, [expression(OPERATORS.length)]);
    }
    let value = primary();
    for (;;) {
      if (reader.take("[")) value = node("operator", "[]", from, [value, ...parseArgs("]")]);
      else if (reader.take(".")) value = node("operator", ".", from, [value, keyword()]);
      else return value;
    }
  }

  function primary(): Expression {
    const from = reader.at;
    const token = reader.peek();
    const word = reader.word();
    if (token?.kind === "number" || token?.kind === "string") {
      reader.at++;
      return node(token.kind, token.value, from);
    }
    if (word === "(") return parenthesized();
    if (word === "*" || CONSTANTS.has(word)) return keyword();
    if (reader.take("[")) return node("operator", "array", from, parseArgs("]"));
    if (reader.take("case")) return caseWhen(from);
    if (reader.take("exists")) return node("operator", "exists", from, [parenthesized()]);
    if (reader.take("interval")) {
      return node("operator", "interval", from, [expression(COMPARISON + 1), keyword()]);
    }
    if (!isName(token) || NEVER_A_COLUMN.test(word)) throw reader.unexpected("an expression");
    if (TYPED_LITERALS.test(word) && reader.peek(1)?.kind === "string") {
      return node("operator", "literal", from, [keyword(), primary()]);
    }
    const path = reader.path();
    if (reader.take("(")) return parseCall(path.join(".").toLowerCase(), from);
    if (BARE_CALLS.test(word)) return node("call", word, from);
    return { ...node("column", path.at(-1) ?? "", from), qualifier: path.slice(0, -1) };
  }

  function parenthesized(): Expression {
    const from = reader.at;
    if (reader.isAt("(", "select") || reader.isAt("(", "with")) {
      const body = reader.parenthesized();
      return { ...node("subquery", "", from), body };
    }
    reader.expect("(");
    const items = parseArgs(")");
    const row = node("operator", "row", from, items);
    return items[0] && items.length === 1 ? { ...items[0], tokens: () => row.tokens() } : row;
  }

  function caseWhen(from: number): Expression {
    const args = reader.isAt("when") ? [] : [expression()];
    while (reader.isAt("when") || reader.isAt("then") || reader.isAt("else")) {
      args.push(keyword(), expression());
    }
    reader.expect("end");
    return node("operator", "case", from, args);
  }

  function parseCall(name: string, from: number): Expression {
    const unit = STARTS_WITH_UNIT.test(name) ? [keyword()] : [];
    if (unit.length > 0) reader.take(",");
    const call = node("call", name, from, [...unit, ...parseArgs(")")]);
    if (!reader.take("over")) return call;
    if (reader.isAt("(")) reader.parenthesized();
    else reader.name();
    return node("operator", "over", from, [call]);
  }

  function parseArgs(closing: string): Expression[] {
    const args: Expression[] = [];
    while (!reader.take(closing)) {
      if (WORDS_AMONG_ARGUMENTS.test(reader.word())) {
        args.push(keyword());
      } else if (reader.take("as")) {
        while (!reader.isAt(closing)) args.push(typeWord());
      } else {
        args.push(expression());
        const goesOn = reader.take(",") || reader.isAt("as") || WORDS_AMONG_ARGUMENTS.test(reader.word());
        if (!goesOn && !reader.isAt(closing)) throw reader.unexpected(closing);
      }
    }
    return args;
  }

  function typeWord(): Expression {
    const from = reader.at;
    const { name } = keyword();
    const size = reader.isAt("(") ? `(${reader.parenthesized().reduce((all, { text }) => all + text, "")})` : "";
    return node("keyword", name + size, from);
  }

  function keyword(): Expression {
    const from = reader.at;
    return node("keyword", reader.next("a keyword").value.toLowerCase(), from);
  }

  function node(kind: Expression["kind"], name: string, from: number, args: Expression[] = []): Expression {
    const { tokens, at } = reader;
    const height = args.reduce((tallest, arg) => Math.max(tallest, arg.height), 0) + 1;
    if (height > LIMITS.importDepth) throw tooDeep();
    return { kind, name, args, height, line: tokens[from]?.line ?? 1, tokens: () => tokens.slice(from, at) };
  }

  function tooDeep(): Untranslatable {
    const { tokens, at, line } = reader;
    const near = excerpt(tokens.slice(at, at + 6));
    return new Untranslatable(
      line,
      `an expression nested more than ${LIMITS.importDepth} deep, near "${near}"`,
      USE_QUERY,
    );
  }
}
