import { formatTableName, type TableName } from "../../../define/job.js";
import { badJob } from "../../../errors.js";

// The rules of Doris 2.1 and 3.0. `enable_unicode_name_support` allows more letters, but fewer signs.
const TABLE_NAME = /^\p{L}[\p{L}\d_-]*$/u;
const ASCII_COLUMN = /^[\w@ /][\w .+,/?@#$%^&*":-]*$/;
const UNICODE_COLUMN = /^[\p{L}\w@][\p{L}\w.+,/?@#$%^&*-]*$/u;
const TAKEN_PREFIX = /^(mva?_|__doris_)/;

function isAscii(text: string): boolean {
  return /^\p{ASCII}*$/u.test(text);
}

/** The value of `enable_unicode_name_support` that a statement needs. Unset unless it is DDL. */
export function unicodeSupportFor(sql: string): string | undefined {
  if (!/^(CREATE|ALTER|DROP) /.test(sql)) return undefined;
  return String(!(sql.match(/`[^`]*`/g) ?? []).every(isAscii));
}

/** Refuses the name of a table or view that Doris would not create. */
export function checkTableName(table: TableName): void {
  if (TABLE_NAME.test(table.name)) return;
  throw badJob(
    `Doris does not allow the table name "${table.name}"`,
    'Start it with a letter, and use only letters, digits, "_" and "-".',
  );
}

/** Refuses the name of a column that Doris would not create. `columns` are those that one statement adds. */
export function checkColumnNames(table: TableName, columns: readonly { readonly name: string }[]): void {
  const names = columns.map(({ name }) => name);
  const isPlain = [formatTableName(table), ...names].every(isAscii);
  for (const name of names) {
    const fault = `Doris does not allow the column name "${name}" in "${table.name}"`;
    const [prefix] = TAKEN_PREFIX.exec(name) ?? [];
    if (prefix) throw badJob(fault, `Give it a name that does not start with "${prefix}".`);
    if ((isPlain ? ASCII_COLUMN : UNICODE_COLUMN).test(name)) continue;
    const beside = ASCII_COLUMN.test(name) ? " beside a name that is not ASCII" : "";
    throw badJob(fault + beside, 'Give it a name of letters, digits and "_".');
  }
}
