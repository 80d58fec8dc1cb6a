import { type Diagnostics, Untranslatable, USE_QUERY } from "./diagnostics.js";
import type { Expression } from "./expression.js";
import { parseExpression } from "./parse-expression.js";
import { parseTableName, type TableName } from "./tables.js";
import { isName, type Token, type TokenReader } from "./tokens.js";

interface TableUse {
  readonly table: TableName;
  /** The bare table name as written, with its backticks if it had them. */
  readonly spelling: string;
  readonly alias: string | undefined;
  readonly line: number;
}

export interface Join extends TableUse {
  readonly on: Expression | undefined;
  readonly tokens: readonly Token[];
}

export interface Select {
  readonly items: readonly { expression: Expression; alias: string | undefined }[];
  readonly from: TableUse;
  readonly joins: readonly Join[];
  readonly where: Expression | undefined;
  readonly groupBy: readonly Expression[];
}

const JOIN_WORDS = /^(?:inner|left|right|full|cross|outer|semi|anti|natural|asof)$/;
const UNSAFE_JOINS = /^(?:right|full|natural|asof)$/;
const SET_OPERATORS = /^(?:union|intersect|except|minus)$/;
const TABLE_OPTIONS = /^(?:lateral|partitions?|temporary|tablet|tablesample|index|for)$/;
const CLAUSES = /^(?:from|join|on|using|where|group|having|qualify|order|limit|create)$/;

/** Reads all the tokens that are left, refusing each clause that a rollup has no field for. */
export function parseSelect(reader: TokenReader, diagnostics: Diagnostics): Select {
  if (reader.isAt("with")) throw new Untranslatable(reader.line, "WITH", "Write this job by hand with `stages`.");
  if (reader.isAt("values")) throw new Untranslatable(reader.line, "VALUES", "Leave this job in Doris.");
  reader.expect("select");
  if (reader.isAt("distinct")) diagnostics.refuse(reader.line, "SELECT DISTINCT", USE_QUERY);
  if (!reader.take("distinct")) reader.take("all");
  const items = reader.list(() => ({ expression: parseExpression(reader), alias: parseAlias(reader) }));
  reader.expect("from");
  const from = parseTableUse(reader);
  const joins = parseJoins(reader, diagnostics);
  const where = reader.take("where") ? parseExpression(reader) : undefined;
  const groupBy = reader.take("group", "by") ? parseGroupBy(reader) : [];
  parseLastClauses(reader, diagnostics);
  return { items, from, joins, where, groupBy };
}

function parseAlias(reader: TokenReader): string | undefined {
  if (reader.take("as")) return reader.next("a name", "word", "quoted", "string").value;
  const word = reader.word();
  const reserved = [CLAUSES, JOIN_WORDS, SET_OPERATORS, TABLE_OPTIONS].some((words) => words.test(word));
  return isName(reader.peek()) && !reserved ? reader.name() : undefined;
}

function parseTableUse(reader: TokenReader): TableUse {
  const { line } = reader;
  if (reader.isAt("(")) throw new Untranslatable(line, "a subquery in FROM or JOIN", USE_QUERY);
  const table = parseTableName(reader);
  const spelling = reader.peek(-1)?.text ?? table.name;
  if (reader.isAt("(")) throw new Untranslatable(line, `the table function ${table.name}()`, USE_QUERY);
  const alias = parseAlias(reader);
  if (TABLE_OPTIONS.test(reader.word())) {
    const option = reader.isAt("lateral") ? "LATERAL VIEW" : reader.word().toUpperCase();
    throw new Untranslatable(reader.line, `${option} after ${table.name}`, USE_QUERY);
  }
  return { table, spelling, alias, line };
}

function parseJoins(reader: TokenReader, diagnostics: Diagnostics): Join[] {
  const joins: Join[] = [];
  while (reader.isAt(",") || reader.isAt("join") || JOIN_WORDS.test(reader.word())) {
    const from = reader.at;
    if (reader.take(",")) {
      diagnostics.refuse(reader.line, "a join written with a comma", "Write it as JOIN … ON.");
    } else {
      if (UNSAFE_JOINS.test(reader.word())) {
        const remedy = "Put the source first, and join lookup tables to it with JOIN or LEFT JOIN.";
        diagnostics.refuse(reader.line, `${reader.word().toUpperCase()} JOIN`, remedy);
      }
      while (JOIN_WORDS.test(reader.word())) reader.at++;
      reader.expect("join");
      if (reader.isAt("[") && reader.word(2) === "]") reader.at += 3; // [broadcast] or [shuffle]
    }
    const use = parseTableUse(reader);
    const on = reader.take("on") ? parseExpression(reader) : undefined;
    if (reader.take("using")) reader.parenthesized();
    joins.push({ ...use, on, tokens: reader.tokens.slice(from, reader.at) });
  }
  return joins;
}

function parseGroupBy(reader: TokenReader): Expression[] {
  const subtotals = (name: string) =>
    new Untranslatable(reader.line, name, "Give each grouping a job and a target of its own.");
  if (reader.isAt("grouping", "sets")) throw subtotals("GROUPING SETS");
  if (reader.isAt("rollup", "(") || reader.isAt("cube", "(")) throw subtotals(reader.word().toUpperCase());
  const groupBy = reader.list(() => parseExpression(reader));
  if (reader.isAt("with", "rollup")) throw subtotals("WITH ROLLUP");
  return groupBy;
}

function parseLastClauses(reader: TokenReader, diagnostics: Diagnostics): void {
  while (!reader.done) {
    const { line } = reader;
    const word = reader.word();
    if (SET_OPERATORS.test(word)) {
      diagnostics.refuse(line, word.toUpperCase(), "Give each SELECT a job and a target of its own.");
      return;
    }
    if (reader.take("having") || reader.take("qualify") || reader.take("limit") || reader.take("offset")) {
      diagnostics.refuse(line, word.toUpperCase(), USE_QUERY);
      reader.list(() => parseExpression(reader));
    } else if (reader.take("order", "by")) {
      // Without LIMIT, the order of inserted rows decides nothing.
      reader.list(() => {
        parseExpression(reader);
        while (/^(?:asc|desc|nulls|first|last)$/.test(reader.word())) reader.at++;
      });
    } else {
      throw reader.unexpected("a ; or another clause");
    }
  }
}
