import { LIMITS } from "../define/limits.js";
import { printable } from "../observe/text.js";
import { type Diagnostics, Untranslatable, USE_QUERY } from "./diagnostics.js";
import { contains, isAggregate, sameName } from "./expression.js";
import { readFilter } from "./filter.js";
import { type Measure, readMeasure } from "./measures.js";
import { checkAggregates, findBucket, splitOutputs } from "./outputs.js";
import { parseSelect } from "./parse-select.js";
import { readSchedule } from "./schedule.js";
import { Scope, type Value } from "./scope.js";
import { type DeclaredTables, fullName, mayBeSameTable, type TableName } from "./tables.js";
import { nameOutputs, noteKey, parseInsert, storesDate } from "./target.js";
import { type Statement, TokenReader } from "./tokens.js";

/** The fields of a job file. `where` and `join` are SQL. */
export interface Rollup {
  readonly name: string;
  /** The job's name in Doris. */
  readonly oldName: string;
  readonly comment: string | undefined;
  readonly source: { table: string; timeColumn: string; timeUnit?: string; join?: string; where?: string };
  readonly target: { table: TableName; timeColumn?: string; timeAs?: "date" };
  readonly grain: string;
  readonly dimensions: readonly (readonly [string, Value])[];
  readonly measures: readonly (readonly [string, Measure])[];
  readonly schedule: string | undefined;
  readonly lookback: string | undefined;
}

/** The name that a CREATE JOB gives; nothing for any other statement. */
export function oldJobName(statement: Statement): string | undefined {
  const reader = new TokenReader(statement.tokens);
  if (!reader.take("create", "job")) return undefined;
  let name = "";
  while (!reader.done && !reader.isAt("on") && !(name !== "" && reader.peek()?.spaced)) name += reader.next("").value;
  return name;
}

/** The result is valid only if `diagnostics` holds no refusal. */
export function translate(statement: Statement, tables: DeclaredTables, diagnostics: Diagnostics): Rollup {
  const reader = new TokenReader(statement.tokens);
  reader.expect("create", "job");
  const oldName = reader.path().join(".");
  const name = toJobName(oldName, statement.line, diagnostics);
  reader.expect("on", "schedule");
  const schedule = readSchedule(reader, diagnostics);
  const comment = reader.take("comment") ? reader.next("a string", "string").value : undefined;
  reader.expect("do");
  for (const { text, line } of statement.hints) {
    if (!/time_zone|sql_mode/i.test(text)) diagnostics.note(`The hint ${text} is dropped.`);
    else diagnostics.refuse(line, `the hint ${text}`, "Remove it, and set `timeZone` in the job file if it needs one.");
  }
  return { name, oldName, comment, schedule, ...translateInsert(reader, tables, diagnostics) };
}

function toJobName(oldName: string, line: number, diagnostics: Diagnostics): string {
  // A leading dot would hide the file, and a leading hyphen would read as a flag.
  const name = oldName.replace(/[^\w.-]+/g, "_").replace(/^[._-]+/, "");
  if (name === "" || name.length > LIMITS.jobNameLength || printable(oldName) !== oldName) {
    const remedy = `Rename it in the file, with up to ${LIMITS.jobNameLength} ASCII letters, digits, _, - and dots.`;
    diagnostics.refuse(line, "its name", remedy);
  } else if (name !== oldName) {
    diagnostics.note(`The job is named ${name}, since ${oldName} does not suit a file or a command.`);
  }
  return name;
}

function translateInsert(
  reader: TokenReader,
  tables: DeclaredTables,
  diagnostics: Diagnostics,
): Omit<Rollup, "name" | "oldName" | "comment" | "schedule"> {
  const insert = parseInsert(reader, diagnostics);
  const wrapped = reader.isAt("(") ? reader.parenthesized() : undefined;
  if (wrapped && !reader.done) throw reader.unexpected("a ;");
  const select = parseSelect(wrapped?.length ? new TokenReader(wrapped) : reader, diagnostics);
  const source = select.from.table;
  if (mayBeSameTable(source, insert.table)) {
    const construct = `a job that reads its own target, ${fullName(source)}`;
    throw new Untranslatable(select.from.line, construct, "If they are two tables, give each its database.");
  }
  const scope = new Scope(select, diagnostics);
  const join = scope.join(insert.table);
  checkAggregates(select, insert.line);

  const { keys, measures } = splitOutputs(nameOutputs(insert, scope, tables), scope);
  if (!select.items.some(({ expression }) => contains(expression, isAggregate))) {
    diagnostics.refuse(insert.line, "a GROUP BY with no aggregate", USE_QUERY);
  }
  const { output: time, bucket, grain } = findBucket(keys, scope);
  const anchor = { table: insert.table, column: time.name };
  const { where, lookback } = readFilter({ bucket, anchor, scope });
  const targetTable = tables.find(insert.table);
  noteKey(insert, targetTable, keys, diagnostics);

  const sourceColumns = tables.find(source)?.columns;
  const declared = (column: string) => sourceColumns?.find(({ name }) => sameName(name, column))?.name ?? column;
  const timeColumn = declared(bucket.column.name);
  return {
    source: { table: fullName(source), timeColumn, timeUnit: bucket.unit, join, where },
    target: {
      table: insert.table,
      timeColumn: time.name === timeColumn ? undefined : time.name,
      timeAs: storesDate(time, bucket, targetTable, diagnostics) ? "date" : undefined,
    },
    grain,
    dimensions: keys
      .filter((key) => key !== time)
      .map(({ name, expression }) => {
        const value = scope.value(expression);
        return [name, "column" in value ? { column: declared(value.column) } : value];
      }),
    measures: measures.map(({ name, expression }) => [name, readMeasure(expression, scope)]),
    lookback,
  };
}
