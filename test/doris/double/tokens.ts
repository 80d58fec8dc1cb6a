import { refuse } from "./errors.js";

export interface Token {
  kind: "word" | "quoted" | "string" | "number" | "variable" | "hint" | "symbol" | "end";
  /** Without quotes and escapes. */
  text: string;
  start: number;
  end: number;
}

const LEXEMES: [Token["kind"] | "space", RegExp][] = [
  ["space", /\s+|--[^\n]*|\/\*(?!\+)[\s\S]*?\*\//y],
  ["hint", /\/\*\+[\s\S]*?\*\//y],
  ["number", /(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?!\w)/iy],
  ["word", /[\p{L}_][\p{L}\w$]*/uy],
  ["quoted", /`[^`]*(?:``[^`]*)*`/y],
  ["string", /'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'|"[^"\\]*(?:(?:\\.|"")[^"\\]*)*"/sy],
  ["variable", /@@[\w.]+/y],
  ["symbol", /<=>|<=|>=|<>|!=|[-+*/%=<>(),.;@[\]]/y],
];

const ESCAPES: Record<string, string> = {
  n: "\n",
  t: "\t",
  r: "\r",
  b: "\b",
  0: "\0",
  Z: "\x1a",
  _: "\\_",
  "%": "\\%",
};

/** Words that cannot be a name without backticks. */
const RESERVED = new Set(
  `add all alter and anti as asc between bigint by case cast column create cross current database decimal default delete
  desc distinct div double drop else end except exists explain false float for from full function group having in index
  inner insert int intersect interval into is join key keys kill lateral left like limit load natural not null on or
  order outer over partition range read regexp right row rows schemas select semi set show system table then to true
  union unique update use using values when where with write xor`.split(/\s+/),
);

function unquote(kind: Token["kind"], raw: string): string {
  if (kind === "quoted") return raw.slice(1, -1).replaceAll("``", "`");
  if (kind !== "string") return raw;
  const escapes = raw[0] === "'" ? /\\(.)|''/gs : /\\(.)|""/gs;
  return raw.slice(1, -1).replace(escapes, (_, char) => (char === undefined ? raw[0] : (ESCAPES[char] ?? char)));
}

function tokenAt(sql: string, start: number): Token | number {
  for (const [kind, pattern] of LEXEMES) {
    pattern.lastIndex = start;
    if (!pattern.test(sql)) continue;
    const end = pattern.lastIndex;
    return kind === "space" ? end : { kind, text: unquote(kind, sql.slice(start, end)), start, end };
  }
  return refuse(`no viable alternative at input '${sql.slice(start, start + 30)}'`);
}

/** A cursor over the tokens of one query. Keywords are matched in any letter case. */
export class Tokens {
  readonly sql: string;
  private readonly tokens: Token[] = [];
  private position = 0;

  constructor(sql: string) {
    this.sql = sql;
    for (let at = 0; at < sql.length; ) {
      const found = tokenAt(sql, at);
      if (typeof found !== "number") this.tokens.push(found);
      at = typeof found === "number" ? found : found.end;
    }
  }

  peek(ahead = 0): Token {
    const { length } = this.sql;
    return this.tokens[this.position + ahead] ?? { kind: "end", text: "<EOF>", start: length, end: length };
  }

  /** Whether these keywords or symbols come next. */
  at(...words: string[]): boolean {
    return words.every((word, ahead) => {
      const { kind, text } = this.peek(ahead);
      return (kind === "word" || kind === "symbol") && text.toLowerCase() === word;
    });
  }

  accept(...words: string[]): boolean {
    const found = this.at(...words);
    if (found) this.position += words.length;
    return found;
  }

  acceptOneOf(...words: string[]): string | undefined {
    return words.find((word) => this.accept(word));
  }

  expect(...words: string[]): void {
    for (const word of words) if (!this.accept(word)) this.mismatch(`'${word.toUpperCase()}'`);
  }

  take(...kinds: Token["kind"][]): string {
    if (!kinds.includes(this.peek().kind)) this.mismatch(`a ${kinds.join(" or ")}`);
    return this.tokens[this.position++].text;
  }

  atName(): boolean {
    const { kind, text } = this.peek();
    return kind === "quoted" || (kind === "word" && !RESERVED.has(text.toLowerCase()));
  }

  name(): string {
    return this.atName() ? this.take("word", "quoted") : this.mismatch("an identifier");
  }

  /** A dotted name. */
  path(): string[] {
    return this.list(() => this.name(), ".");
  }

  integer(): number {
    return /^\d+$/.test(this.peek().text) ? Number(this.take("number")) : this.mismatch("an integer");
  }

  list<T>(item: () => T, separator = ","): T[] {
    const items = [item()];
    while (this.accept(separator)) items.push(item());
    return items;
  }

  parenthesized<T>(inside: () => T): T {
    this.expect("(");
    const result = inside();
    this.expect(")");
    return result;
  }

  /** A parenthesized list of names. */
  names(): string[] {
    return this.parenthesized(() => this.list(() => this.name()));
  }

  /** The text from an offset to the last token taken. */
  since(start: number): string {
    return this.sql.slice(start, this.tokens[this.position - 1].end);
  }

  mismatch(expected: string): never {
    const { text, start } = this.peek();
    const lines = this.sql.slice(0, start).split("\n");
    return refuse(
      `mismatched input '${text}' expecting ${expected}(line ${lines.length}, pos ${lines.at(-1)?.length})`,
    );
  }
}
