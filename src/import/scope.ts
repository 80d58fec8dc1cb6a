import { type Diagnostics, USE_QUERY } from "./diagnostics.js";
import {
  changesBetweenRuns,
  type Expression,
  excerptOf,
  findAll,
  isColumn,
  isOperator,
  sameName,
} from "./expression.js";
import type { Select } from "./parse-select.js";
import { fullName, mayBeSameTable, type TableName } from "./tables.js";
import { isName, joinTokens, type Token } from "./tokens.js";

/** A column's name, or SQL. */
export type Value = { readonly column: string } | { readonly sql: string };

/** A SELECT and the tables that it reads. A job knows its source by its bare table name, so its alias is removed. */
export class Scope {
  readonly select: Select;
  readonly diagnostics: Diagnostics;

  constructor(select: Select, diagnostics: Diagnostics) {
    this.select = select;
    this.diagnostics = diagnostics;
  }

  /** The joins as one fragment. */
  join(target: TableName): string | undefined {
    const { from, joins } = this.select;
    const { diagnostics } = this;
    for (const { table, alias, on, line } of joins) {
      if (mayBeSameTable(table, target)) {
        diagnostics.refuse(line, `a join to the target ${fullName(table)}`, "Remove it: Tidemark finds what is new.");
      } else if (mayBeSameTable(table, from.table)) {
        diagnostics.refuse(line, `a join of ${fullName(table)} to itself`, USE_QUERY);
      } else if (sameName(alias ?? table.name, from.table.name)) {
        diagnostics.refuse(line, `a lookup table known as ${from.table.name}, like the source`, "Give it an alias.");
      }
      if (on) this.checkRepeatable(on, "a join");
    }
    return joins.length === 0 ? undefined : joins.map(({ tokens }) => this.rewrite(tokens)).join(" ");
  }

  /** A bucket must come out the same whenever it is computed, and from its own rows alone. */
  checkRepeatable(expression: Expression, place: string): boolean {
    const { diagnostics } = this;
    const parts = findAll(expression, (part) => changesBetweenRuns(part) || isOperator(part, "over"));
    for (const part of parts) {
      if (part.kind === "subquery") {
        diagnostics.refuse(part.line, `the subquery ${excerptOf(part)} in ${place}`, "Join the lookup table instead.");
      } else if (part.kind === "operator") {
        diagnostics.refuse(part.line, `the window function ${excerptOf(part)}`, USE_QUERY);
      } else {
        const remedy = "Remove it: a bucket must come out the same whenever it is computed.";
        diagnostics.refuse(part.line, `${excerptOf(part)} in ${place}`, remedy);
      }
    }
    return parts.length === 0;
  }

  mayBeSourceColumn({ qualifier = [] }: Expression): boolean {
    return qualifier.length === 0 || this.namesSource(qualifier);
  }

  sql(expression: Expression): string {
    return this.rewrite(expression.tokens());
  }

  /** Beside a join a bare name may be either table's, so it stays SQL, for the database to resolve as before. */
  value(expression: Expression): Value {
    const plain = isColumn(expression) && this.select.joins.length === 0 && this.mayBeSourceColumn(expression);
    return plain ? { column: expression.name } : { sql: this.sql(expression) };
  }

  /** Equal for two spellings of one expression. */
  identity(expression: Expression): string {
    const { kind, name, args, qualifier = [] } = expression;
    if (kind === "column") {
      return JSON.stringify([...(this.mayBeSourceColumn(expression) ? [] : qualifier), name]).toLowerCase();
    }
    return `${kind}${JSON.stringify(name)}(${args.map((arg) => this.identity(arg)).join()})`;
  }

  private namesSource(qualifier: readonly string[]): boolean {
    const { table, alias } = this.select.from;
    const [name = "", database] = qualifier.toReversed();
    if (alias !== undefined) return database === undefined && sameName(name, alias);
    return mayBeSameTable({ database, name }, table);
  }

  private rewrite(tokens: readonly Token[]): string {
    const { spelling } = this.select.from;
    const written: Pick<Token, "text" | "spaced">[] = [];
    for (let at = 0, token = tokens[0]; token !== undefined; token = tokens[at]) {
      const length = this.sourcePrefix(tokens, at);
      written.push(length === 0 ? token : { text: spelling, spaced: token.spaced });
      at += Math.max(length, 1);
    }
    return joinTokens(written);
  }

  /** How many tokens at `at` name the source in front of a column. */
  private sourcePrefix(tokens: readonly Token[], at: number): number {
    if (/^(?:\.|join|\])$/i.test(tokens[at - 1]?.text ?? "")) return 0;
    const qualifier: string[] = [];
    for (let end = at; qualifier.length < 3; end += 2) {
      const token = tokens[end];
      if (!isName(token) || tokens[end + 1]?.text !== "." || tokens[end + 3]?.text === "(") break;
      qualifier.push(token.value);
      if (this.namesSource(qualifier)) return end - at + 1;
    }
    return 0;
  }
}
