import type { Fragment, Piece, Value } from "../rollup.js";
import { type Expression, isColumn, sameName } from "../sql/expression.js";
import type { Select, TableUse } from "../sql/parse-select.js";
import { mayBeSameTable } from "../sql/tables.js";
import { isName, joinTokens, type Token } from "../sql/tokens.js";
import { readBucket } from "./bucket.js";

/** Whether what comes before a column's name stands for this table. */
export function namesTable({ table, alias }: TableUse, qualifier: readonly string[]): boolean {
  const [name = "", database] = qualifier.toReversed();
  if (alias !== undefined) return database === undefined && sameName(name, alias);
  return table !== undefined && mayBeSameTable({ catalog: table.catalog, database, name }, table);
}

/** A SELECT, and the table in it that has the time. */
export class Scope {
  readonly select: Select;
  readonly source: TableUse;
  /** What to call the source in front of its columns. Unset, they stay as written. */
  private readonly prefix: string | undefined;

  constructor(select: Select, source: TableUse, prefix?: string) {
    this.select = select;
    this.source = source;
    this.prefix = prefix;
  }

  /** Equal for two spellings of one expression. */
  identity(expression: Expression): string {
    const { kind, name, args, qualifier = [], body = [] } = expression;
    if (kind === "column")
      return JSON.stringify([...(this.mayBeSourceColumn(expression) ? [] : qualifier), name]).toLowerCase();
    const bucket = readBucket(expression);
    const isPlain = bucket?.grain && !bucket.zone && !bucket.conversion && !bucket.grid;
    if (isPlain) return `${bucket.grain} ${bucket.unit} ${this.identity(bucket.column)}`;
    return `${kind}${JSON.stringify(name + joinTokens(body))}(${args.map((arg) => this.identity(arg)).join()})`;
  }

  /** A test for any spelling of this expression, such as a layer's time. */
  sameAs(expression: Expression): (part: Expression) => boolean {
    const identity = this.identity(expression);
    return (part) => this.identity(part) === identity;
  }

  /** The expression's SQL, with the outermost parts for which `replace` has something else. */
  sql(expression: Expression, replace: (part: Expression) => Fragment | undefined = () => undefined): Fragment {
    const tokens = expression.tokens();
    const pieces: Piece[] = [];
    let at = 0;
    const copyUpTo = (end: number) => {
      const text = this.text(tokens.slice(at, end));
      const before = at > 0 && text !== "" && tokens[at]?.spaced && !text.startsWith(")") ? " " : "";
      const after = end > 0 && tokens[end]?.spaced && !text.endsWith("(") ? " " : "";
      if (text !== "") pieces.push(before + text + after);
    };
    const visit = (part: Expression): void => {
      const replacement = replace(part);
      if (replacement === undefined) {
        // AT TIME ZONE has its arguments in another order than its text.
        const place = (arg: Expression) => tokens.indexOf(arg.tokens()[0] as Token, at);
        for (const arg of part.name === "timezone" ? part.args.toSorted((a, b) => place(a) - place(b)) : part.args)
          visit(arg);
        return;
      }
      const own = part.tokens();
      const start = tokens.indexOf(own[0] as Token, at);
      copyUpTo(start);
      pieces.push(...replacement);
      at = start + own.length;
    };
    visit(expression);
    copyUpTo(tokens.length);
    return pieces;
  }

  /** Beside a join a bare name may be either table's, so it stays SQL, for the database to resolve as before. */
  value(expression: Expression): Value {
    const plain = isColumn(expression) && this.select.joins.length === 0 && this.mayBeSourceColumn(expression);
    return plain && !expression.name.includes(".") ? expression.name : this.sql(expression);
  }

  text(tokens: readonly Token[]): string {
    const written: Pick<Token, "text" | "spaced">[] = [];
    for (let at = 0, token = tokens[0]; token !== undefined; token = tokens[at]) {
      const length = this.prefix === undefined ? 0 : this.prefixLength(tokens, at);
      written.push(length === 0 ? token : { text: this.prefix ?? "", spaced: token.spaced });
      at += Math.max(length, 1);
    }
    return joinTokens(written);
  }

  private mayBeSourceColumn({ qualifier = [] }: Expression): boolean {
    return qualifier.length === 0 || namesTable(this.source, qualifier);
  }

  /** How many tokens at `at` name the source in front of a column. */
  private prefixLength(tokens: readonly Token[], at: number): number {
    if (/^(?:\.|join|\])$/i.test(tokens[at - 1]?.text ?? "")) return 0;
    const qualifier: string[] = [];
    for (let end = at; qualifier.length < 3; end += 2) {
      const token = tokens[end];
      if (!isName(token) || tokens[end + 1]?.text !== "." || tokens[end + 3]?.text === "(") break;
      qualifier.push(token.value);
      if (namesTable(this.source, qualifier)) return end - at + 1;
    }
    return 0;
  }
}
