import type { Bucket } from "./bucket.js";
import { type Diagnostics, Untranslatable } from "./diagnostics.js";
import { excerptOf, isColumn, sameName } from "./expression.js";
import type { Output } from "./outputs.js";
import type { Scope } from "./scope.js";
import { type DeclaredTables, fullName, parseTableName, type Table, type TableName } from "./tables.js";
import type { TokenReader } from "./tokens.js";
import { DAY_SECONDS } from "./units.js";

/** The head of an INSERT. */
export interface Insert {
  readonly table: TableName;
  readonly columns: readonly string[] | undefined;
  readonly line: number;
}

const LIST_COLUMNS = "List the target's columns in the INSERT, one for each selected item.";

export function parseInsert(reader: TokenReader, diagnostics: Diagnostics): Insert {
  const { line } = reader;
  if (reader.take("insert", "overwrite")) {
    diagnostics.refuse(
      line,
      "INSERT OVERWRITE",
      "Write INSERT INTO: Tidemark replaces buckets, never whole partitions.",
    );
    reader.take("table");
  } else {
    reader.expect("insert", "into");
  }
  const table = parseTableName(reader);
  if (reader.take("partition")) {
    diagnostics.refuse(reader.line, "PARTITION on the target", "Remove it: a job owns its whole target.");
    if (reader.isAt("(")) reader.parenthesized();
    else reader.name();
  }
  if (reader.take("with", "label")) reader.name();
  if (reader.isAt("(", "select") || !reader.take("(")) return { table, columns: undefined, line };
  const columns = reader.list(() => reader.name());
  reader.expect(")");
  return { table, columns, line };
}

/** INSERT is positional: the target's columns name the select list, whatever its aliases say. */
export function nameOutputs(insert: Insert, { select, diagnostics }: Scope, tables: DeclaredTables): Output[] {
  const target = fullName(insert.table);
  const declared = tables.find(insert.table)?.columns.map(({ name }) => name);
  const known = insert.columns?.map((name) => declared?.find((other) => sameName(other, name)) ?? name) ?? declared;
  if (known === undefined && tables.mentions(insert.table)) {
    const construct = `an INSERT with no column list, where the file leaves the columns of ${target} in doubt`;
    throw new Untranslatable(insert.line, construct, LIST_COLUMNS);
  }
  if (known !== undefined && known.length !== select.items.length) {
    const construct = `a select list of ${select.items.length} for a column list of ${known.length} in ${target}`;
    throw new Untranslatable(insert.line, construct, LIST_COLUMNS);
  }
  const seen = new Set<string>();
  const outputs = select.items.map(({ expression, alias }, index) => {
    const name = known?.[index] ?? alias ?? (isColumn(expression) ? expression.name : undefined);
    if (name === undefined)
      diagnostics.refuse(expression.line, `${excerptOf(expression)}, which has no name`, LIST_COLUMNS);
    else if (seen.has(name.toLowerCase())) diagnostics.refuse(expression.line, `a second column ${name}`, LIST_COLUMNS);
    else if (/^__doris_/i.test(name)) diagnostics.refuse(insert.line, `the hidden column ${name}`, "Remove it.");
    else seen.add(name.toLowerCase());
    return { name: name ?? "", expression };
  });
  if (known === undefined) {
    diagnostics.note(
      `The file does not give the columns of ${target}, so the select list's aliases are used. They must be the ` +
        `target's column names, in order: ${outputs.map(({ name }) => name).join(", ")}.`,
    );
  }
  return outputs;
}

/** Whether the target's time column holds a date. */
export function storesDate(time: Output, bucket: Bucket, table: Table | undefined, diagnostics: Diagnostics): boolean {
  const type = table?.columns.find(({ name }) => sameName(name, time.name))?.type;
  if (type === undefined) {
    if (bucket.yields === "text") {
      diagnostics.note(
        `${time.name} must be a DATETIME column, not text. If it is a DATE, set target.timeAs to "date".`,
      );
    } else if (bucket.yields === "date") {
      diagnostics.note(`${time.name} is taken to be a DATE column. If it is a DATETIME, remove target.timeAs.`);
    }
    return bucket.yields === "date";
  }
  if (/^(?:DATETIME|TIMESTAMP)/.test(type)) return false;
  if (type.startsWith("DATE") && (bucket.seconds ?? DAY_SECONDS) >= DAY_SECONDS) return true;
  const construct = `${bucket.grain} buckets in the ${type} column ${time.name}`;
  throw new Untranslatable(time.expression.line, construct, "Insert into a table whose time column is a DATETIME.");
}

export function noteKey(
  insert: Insert,
  table: Table | undefined,
  keys: readonly Output[],
  diagnostics: Diagnostics,
): void {
  if (table === undefined) return;
  const names = keys.map(({ name }) => name);
  const spell = (columns: readonly string[]) => JSON.stringify(columns.map((name) => name.toLowerCase()).sort());
  const { key } = table;
  if (key?.model === "UNIQUE" && spell(key.columns) === spell(names)) return;
  diagnostics.note(
    `${fullName(insert.table)} has ${key ? `${key.model} KEY (${key.columns.join(", ")})` : "no key"}, and Tidemark ` +
      `adopts only a table with UNIQUE KEY (${names.join(", ")}). Set \`target\` to a new table, which it will create.`,
  );
}
