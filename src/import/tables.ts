import { Diagnostics, Untranslatable } from "./diagnostics.js";
import { sameName } from "./expression.js";
import { type Statement, type Token, TokenReader } from "./tokens.js";

export interface TableName {
  readonly database: string | undefined;
  readonly name: string;
}

export interface Table {
  readonly columns: readonly { name: string; type: string }[];
  readonly key: { model: string; columns: readonly string[] } | undefined;
}

export function parseTableName(reader: TokenReader): TableName {
  const { line } = reader;
  const path = reader.path();
  const [name = "", database, ...catalog] = path.toReversed();
  if (catalog.length > 0 && !sameName(catalog.join("."), "internal")) {
    throw new Untranslatable(line, `the external table ${path.join(".")}`, "Name it as table or database.table.");
  }
  if (path.some((part) => part.includes("."))) {
    throw new Untranslatable(line, `a dot inside the name ${path.join(".")}`, "Quote each part of it on its own.");
  }
  return { database, name };
}

export function fullName({ database, name }: TableName): string {
  return database === undefined ? name : `${database}.${name}`;
}

/** A name with no database may stand for the table of that name in any. */
export function mayBeSameTable(one: TableName, other: TableName): boolean {
  if (!sameName(one.name, other.name)) return false;
  return one.database === undefined || other.database === undefined || sameName(one.database, other.database);
}

/** What the file's CREATE TABLE statements say. */
export class DeclaredTables {
  /** `table` is missing where a statement leaves the columns unknown. */
  private readonly statements: { name: TableName; table: Table | undefined }[] = [];

  /** Returns whether the statement was a CREATE TABLE that could be read. */
  record(statement: Statement): boolean {
    const reader = new TokenReader(statement.tokens);
    const creates = reader.take("create", "table");
    if (!creates && !reader.take("alter", "table")) return false;
    reader.take("if", "not", "exists");
    const name = new Diagnostics().attempt(() => parseTableName(reader));
    const movesColumns = statement.tokens.some(({ text }) => /^(?:column|order|rename|replace)$/i.test(text));
    if (name === undefined || (!creates && !movesColumns)) return false;
    const table = creates ? new Diagnostics().attempt(() => this.parseTable(reader)) : undefined;
    this.statements.push({ name, table });
    return table !== undefined;
  }

  mentions(name: TableName): boolean {
    return this.statements.some((statement) => mayBeSameTable(statement.name, name));
  }

  /** The table, unless the file is silent on it, alters it or describes it twice. */
  find(name: TableName): Table | undefined {
    const matches = this.statements.filter((statement) => mayBeSameTable(statement.name, name));
    return matches.length === 1 ? matches[0]?.table : undefined;
  }

  private parseTable(reader: TokenReader): Table | undefined {
    if (reader.take("like")) return this.find(parseTableName(reader));
    const columns = splitAtCommas(reader.parenthesized())
      .map((tokens) => new TokenReader(tokens))
      .filter((entry) => !entry.done && !entry.isAt("index"))
      .map((entry) => ({ name: entry.name(), type: entry.next("a type", "word").value.toUpperCase() }));
    while (!reader.done && !(reader.word(1) === "key" && reader.word(2) === "(")) reader.at++;
    if (reader.done) return { columns, key: undefined };
    const model = reader.name().toUpperCase();
    reader.expect("key", "(");
    return { columns, key: { model, columns: reader.list(() => reader.name()) } };
  }
}

/** Commas inside DECIMAL(12, 4) or MAP<STRING, INT> do not end a column. */
function splitAtCommas(tokens: readonly Token[]): Token[][] {
  const entries: Token[][] = [[]];
  let parentheses = 0;
  let angles = 0;
  for (const token of tokens) {
    if (token.text === "(") parentheses++;
    if (token.text === ")") parentheses--;
    if (parentheses === 0 && token.text === "<") angles++;
    if (parentheses === 0 && /^>+$/.test(token.text)) angles -= token.text.length;
    if (token.text === "," && parentheses === 0 && angles === 0) entries.push([]);
    else entries.at(-1)?.push(token);
  }
  return entries;
}
