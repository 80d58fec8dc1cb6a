import { Untranslatable } from "./diagnostics.js";

export interface Token {
  readonly kind: "word" | "quoted" | "string" | "number" | "symbol";
  /** As written. */
  readonly text: string;
  /** Without its quotes. */
  readonly value: string;
  readonly line: number;
  /** Whether white space or a comment comes before it. */
  readonly spaced: boolean;
}

export interface Statement {
  readonly tokens: Token[];
  readonly line: number;
  /** Optimizer hints, which look like comments but can change a result. */
  readonly hints: { text: string; line: number }[];
}

const LEXEMES = [
  ["space", /\s+|(?:--|#)[^\n]*|\/\*[^]*?\*\//y],
  ["string", /'(?:[^'\\]|\\[^]|'')*'|"(?:[^"\\]|\\[^]|"")*"/y],
  ["quoted", /`(?:[^`]|``)*`/y],
  ["number", /(?:\d+(?:\.\d*)?|(?<![\w`)\]])\.\d+)(?:e[+-]?\d+)?(?![\p{L}\p{N}_$])/iuy],
  ["word", /[\p{L}\p{M}\p{N}_$]+/uy],
  ["symbol", /<=>|<=|>=|<>|!=|==|<<|>>|->|&&|\|\||(?!\/\*)[^'"`]/uy],
] as const;

/** Cuts Doris SQL into statements at each `;` that is outside quotes and comments. */
export function splitStatements(sql: string): Statement[] {
  const statements: Statement[] = [];
  let current: Statement | undefined;
  let line = 1;
  let spaced = false;
  for (let at = 0; at < sql.length; ) {
    const { kind, text } = lexemeAt(sql, at, line);
    if (kind === "space") {
      if (text.startsWith("/*+")) current?.hints.push({ text, line });
    } else if (text === ";") {
      current = undefined;
    } else {
      if (current === undefined) statements.push((current = { tokens: [], line, hints: [] }));
      const value = kind === "string" || kind === "quoted" ? unquote(text) : text;
      current.tokens.push({ kind, text, value, line, spaced });
    }
    spaced = kind === "space";
    line += text.split("\n").length - 1;
    at += text.length;
  }
  return statements;
}

function lexemeAt(sql: string, at: number, line: number): { kind: Token["kind"] | "space"; text: string } {
  for (const [kind, pattern] of LEXEMES) {
    pattern.lastIndex = at;
    const match = pattern.exec(sql);
    if (match) return { kind, text: match[0] };
  }
  const opening = sql.startsWith("/*", at) ? "/*" : sql.charAt(at);
  throw new Untranslatable(line, `a ${opening} that is never closed`, "Close it.");
}

function unquote(text: string): string {
  const quote = text.charAt(0);
  return text.slice(1, -1).replaceAll(quote + quote, quote);
}

export function isName(token: Token | undefined): token is Token {
  return token?.kind === "word" || token?.kind === "quoted";
}

/** Puts tokens back together on one line, without their comments. */
export function joinTokens(tokens: readonly Pick<Token, "text" | "spaced">[]): string {
  return tokens
    .map(({ text, spaced }, index) => {
      const tight = index === 0 || !spaced || text === ")" || tokens[index - 1]?.text === "(";
      return tight ? text : ` ${text}`;
    })
    .join("");
}

/** Enough of some SQL to recognise it in a message. */
export function excerpt(tokens: readonly Token[]): string {
  const text = joinTokens(tokens.slice(0, 100));
  return text.length > 90 ? `${text.slice(0, 89)}…` : text;
}

/** A position in a list of tokens. Keywords are given in lower case and match in any. */
export class TokenReader {
  readonly tokens: readonly Token[];
  at = 0;

  constructor(tokens: readonly Token[]) {
    this.tokens = tokens;
  }

  get done(): boolean {
    return this.at >= this.tokens.length;
  }

  get line(): number {
    return (this.peek() ?? this.tokens.at(-1))?.line ?? 1;
  }

  peek(ahead = 0): Token | undefined {
    return this.tokens[this.at + ahead];
  }

  /** A token in lower case. Quotes stay on, so a string or a quoted name is never taken for a keyword. */
  word(ahead = 0): string {
    return this.peek(ahead)?.text.toLowerCase() ?? "";
  }

  isAt(...words: string[]): boolean {
    return words.every((word, ahead) => this.word(ahead) === word);
  }

  take(...words: string[]): boolean {
    if (!this.isAt(...words)) return false;
    this.at += words.length;
    return true;
  }

  expect(...words: string[]): void {
    if (!this.take(...words)) throw this.unexpected(words.join(" ").toUpperCase());
  }

  next(expected: string, ...kinds: Token["kind"][]): Token {
    const token = this.peek();
    if (token === undefined || (kinds.length > 0 && !kinds.includes(token.kind))) throw this.unexpected(expected);
    this.at++;
    return token;
  }

  name(): string {
    return this.next("a name", "word", "quoted").value;
  }

  /** A dotted name. */
  path(): string[] {
    const parts = [this.name()];
    while (this.isAt(".") && isName(this.peek(1))) {
      this.at++;
      parts.push(this.name());
    }
    return parts;
  }

  list<T>(read: () => T): T[] {
    const items = [read()];
    while (this.take(",")) items.push(read());
    return items;
  }

  /** Steps over a pair of parentheses and returns what they hold. */
  parenthesized(): Token[] {
    this.expect("(");
    const from = this.at;
    for (let depth = 1; depth > 0; ) {
      const { text } = this.next(")");
      if (text === "(") depth++;
      if (text === ")") depth--;
    }
    return this.tokens.slice(from, this.at - 1);
  }

  unexpected(expected: string): Untranslatable {
    const found = this.done ? "nothing" : `"${excerpt(this.tokens.slice(this.at, this.at + 6))}"`;
    return new Untranslatable(
      this.line,
      `${found} where ${expected} was expected`,
      "Check the SQL there, or write this job by hand.",
    );
  }
}
