import { LIMITS } from "../define/limits.js";
import type { Expression } from "./expression.js";
import { Untranslatable, USE_QUERY } from "./remarks.js";
import { type TokenReader, excerpt, isName } from "./tokens.js";

const MAX_DEPTH = LIMITS.importDepth;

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
  return new Parser(reader).expression();
}

class Parser {
  private readonly reader: TokenReader;
  private depth = 0;

  constructor(reader: TokenReader) {
    this.reader = reader;
  }

  /** Reads on through operators of precedence `loosest` and tighter. */
  expression(loosest = 0): Expression {
    const { reader } = this;
    if (++this.depth > MAX_DEPTH) throw this.tooDeep();
    const from = reader.at;
    let left = this.prefixed();
    for (;;) {
      const negated = reader.sees("not");
      const word = reader.word(negated ? 1 : 0);
      const level = PRECEDENCE.get(word);
      if (level === undefined || level < loosest || level === NOT) break;
      reader.at += negated ? 2 : 1;
      const name = SYNONYMS.get(word) ?? word;
      left = this.node("operator", negated ? `not ${name}` : name, from, [left, ...this.operands(name, level)]);
    }
    this.depth--;
    return left;
  }

  private operands(operator: string, level: number): Expression[] {
    const { reader } = this;
    if (operator === "is") return reader.sees("not") ? [this.keyword(), this.keyword()] : [this.keyword()];
    const operands = [this.expression(level + 1)];
    if (operator === "between") {
      reader.expect("and");
      operands.push(this.expression(level + 1));
    }
    while (level < NOT && PRECEDENCE.get(reader.word()) === level) {
      reader.at++;
      operands.push(this.expression(level + 1));
    }
    return operands;
  }

  private prefixed(): Expression {
    const { reader } = this;
    const from = reader.at;
    if (reader.take("not") || reader.take("!")) {
      return this.node("operator", "not", from, [this.expression(COMPARISON)]);
    }
    const sign = reader.word();
    if (reader.take("-") || reader.take("+") || reader.take("~")) {
      return this.node("operator", sign, from, [this.expression(OPERATORS.length)]);
    }
    let value = this.primary();
    for (;;) {
      if (reader.take("[")) value = this.node("operator", "[]", from, [value, ...this.args("]")]);
      else if (reader.take(".")) value = this.node("operator", ".", from, [value, this.keyword()]);
      else return value;
    }
  }

  private primary(): Expression {
    const { reader } = this;
    const from = reader.at;
    const token = reader.peek();
    const word = reader.word();
    if (token?.kind === "number" || token?.kind === "string") {
      reader.at++;
      return this.node(token.kind, token.value, from);
    }
    if (word === "(") return this.parenthesized();
    if (word === "*" || CONSTANTS.has(word)) return this.keyword();
    if (reader.take("[")) return this.node("operator", "array", from, this.args("]"));
    if (reader.take("case")) return this.caseWhen(from);
    if (reader.take("exists")) return this.node("operator", "exists", from, [this.parenthesized()]);
    if (reader.take("interval")) {
      return this.node("operator", "interval", from, [this.expression(COMPARISON + 1), this.keyword()]);
    }
    if (!isName(token) || NEVER_A_COLUMN.test(word)) throw reader.unexpected("an expression");
    if (TYPED_LITERALS.test(word) && reader.peek(1)?.kind === "string") {
      return this.node("operator", "literal", from, [this.keyword(), this.primary()]);
    }
    const path = reader.path();
    if (reader.take("(")) return this.call(path.join(".").toLowerCase(), from);
    if (BARE_CALLS.test(word)) return this.node("call", word, from);
    return { ...this.node("column", path.at(-1) ?? "", from), qualifier: path.slice(0, -1) };
  }

  private parenthesized(): Expression {
    const { reader } = this;
    const from = reader.at;
    if (reader.sees("(", "select") || reader.sees("(", "with")) {
      const body = reader.parenthesized();
      return { ...this.node("subquery", "", from), body };
    }
    reader.expect("(");
    const items = this.args(")");
    const row = this.node("operator", "row", from, items);
    return items[0] && items.length === 1 ? { ...items[0], tokens: () => row.tokens() } : row;
  }

  private caseWhen(from: number): Expression {
    const { reader } = this;
    const args = reader.sees("when") ? [] : [this.expression()];
    while (reader.sees("when") || reader.sees("then") || reader.sees("else")) {
      args.push(this.keyword(), this.expression());
    }
    reader.expect("end");
    return this.node("operator", "case", from, args);
  }

  private call(name: string, from: number): Expression {
    const { reader } = this;
    const unit = STARTS_WITH_UNIT.test(name) ? [this.keyword()] : [];
    if (unit.length > 0) reader.take(",");
    const call = this.node("call", name, from, [...unit, ...this.args(")")]);
    if (!reader.take("over")) return call;
    if (reader.sees("(")) reader.parenthesized();
    else reader.name();
    return this.node("operator", "over", from, [call]);
  }

  private args(closing: string): Expression[] {
    const { reader } = this;
    const args: Expression[] = [];
    while (!reader.take(closing)) {
      if (WORDS_AMONG_ARGUMENTS.test(reader.word())) {
        args.push(this.keyword());
      } else if (reader.take("as")) {
        while (!reader.sees(closing)) args.push(this.typeWord());
      } else {
        args.push(this.expression());
        const goesOn = reader.take(",") || reader.sees("as") || WORDS_AMONG_ARGUMENTS.test(reader.word());
        if (!goesOn && !reader.sees(closing)) throw reader.unexpected(closing);
      }
    }
    return args;
  }

  private typeWord(): Expression {
    const { reader } = this;
    const from = reader.at;
    const { name } = this.keyword();
    const size = reader.sees("(") ? `(${reader.parenthesized().reduce((all, { text }) => all + text, "")})` : "";
    return this.node("keyword", name + size, from);
  }

  private keyword(): Expression {
    const from = this.reader.at;
    return this.node("keyword", this.reader.next("a keyword").value.toLowerCase(), from);
  }

  private node(kind: Expression["kind"], name: string, from: number, args: Expression[] = []): Expression {
    const { tokens, at } = this.reader;
    const height = args.reduce((tallest, arg) => Math.max(tallest, arg.height), 0) + 1;
    if (height > MAX_DEPTH) throw this.tooDeep();
    return { kind, name, args, height, line: tokens[from]?.line ?? 1, tokens: () => tokens.slice(from, at) };
  }

  private tooDeep(): Untranslatable {
    const { tokens, at, line } = this.reader;
    const near = excerpt(tokens.slice(at, at + 6));
    return new Untranslatable(line, `an expression nested more than ${MAX_DEPTH} deep, near "${near}"`, USE_QUERY);
  }
}
