import { z } from "zod";
import { badJob, describeError } from "../errors.js";
import { longestLength, parsePeriod } from "../time/duration.js";
import type { TableName } from "./job.js";
import { type Column, isSql, type Sql, sqlFault } from "./sql.js";

/** A text field that a parser turns into a value; the parser's error becomes the field's. */
export function parsed<T>(parse: (text: string) => T): z.ZodType<T, string> {
  return z.string().transform((text, context) => {
    try {
      return parse(text);
    } catch (error) {
      context.addIssue({ code: "custom", message: describeError(error) });
      return z.NEVER;
    }
  });
}

/** Picks a schema by looking at the value. Unlike `z.union`, it reports only the faults of the chosen schema. */
export function byForm<T>(choose: (value: unknown) => z.ZodType<T>): z.ZodType<T> {
  return z.unknown().transform((value, context) => {
    const result = choose(value).safeParse(value, { reportInput: true });
    if (result.success) return result.data;
    for (const issue of result.error.issues) {
      context.addIssue({ code: "custom", path: issue.path, message: describeIssue(issue) });
    }
    return z.NEVER;
  });
}

/** An object that refuses unknown fields and suggests what was meant. */
export function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const known = Object.keys(shape);
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? issue.keys.map((key) => `unknown field "${key}". ${suggest(key, known)}`).join(" ")
        : undefined,
  });
}

export function oneOf<const Word extends string>(...words: [Word, ...Word[]]): z.ZodType<Word> {
  return z.string().trim().toLowerCase().pipe(z.enum(words));
}

/** For a length that may be a little too long, such as a lookback. */
export const duration: z.ZodType<number, string> = parsed((text) => longestLength(parsePeriod(text)));

export const sqlField: z.ZodType<Sql> = z
  .custom<Sql>(isSql, { message: "must be a fragment. Write it as sql`…`.", abort: true })
  .superRefine((piece, context) => {
    const message = sqlFault(piece);
    if (message) context.addIssue({ code: "custom", message });
  });

function unquote(text: string): string {
  const name = text.trim().replace(/^(["`])(.*)\1$/, "$2");
  if (/^\P{Cc}+$/u.test(name)) return name;
  throw badJob(`${JSON.stringify(text)} is not a name`, "Give a name with no control characters.");
}

export const columnName: z.ZodType<string, string> = parsed(unquote);

export const column: z.ZodType<Column> = byForm<Column>((value) => (isSql(value) ? sqlField : columnName));

/** The parts of a dotted name, last first. */
function partsOfName(text: string): string[] {
  return (text.match(/(?:"[^"]*"|`[^`]*`|[^.])+/g) ?? [""]).map(unquote).reverse();
}

export const sourceTableName: z.ZodType<TableName, string> = parsed((text) => {
  const [name = "", schema, catalog, extra] = partsOfName(text);
  if (extra === undefined) return { ...(catalog !== undefined && { catalog }), schema, name };
  throw badJob(`"${text}" has too many dots`, 'Write "table", "schema.table" or, on Doris, "catalog.database.table".');
});

export const tableName: z.ZodType<TableName, string> = parsed((text) => {
  const [name = "", schema, extra] = partsOfName(text);
  if (extra !== undefined) throw badJob(`"${text}" has too many dots`, 'Write "table" or "schema.table".');
  return { schema, name };
});

/** Checks a value, or throws one error that lists every fault. */
export function check<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  const faults = result.error.issues.map((issue) =>
    [issue.path.join("."), describeIssue(issue)].filter(Boolean).join(": "),
  );
  throw badJob(faults.map((fault) => fault.replace(/([^.?])$/, "$1.")).join(" "), "");
}

/** The same for the value of one field, whose name then starts the message. */
export function checkField<T>(field: string, schema: z.ZodType<T>, value: unknown): T {
  return check(z.record(z.string(), schema), { [field]: value })[field] as T;
}

function describeIssue(issue: z.core.$ZodIssue): string {
  if (issue.code === "invalid_key") return issue.issues.map(describeIssue).join(" ");
  if (issue.code !== "invalid_type" || issue.expected === "never") return issue.message;
  const wanted = { string: "text in quotes", record: "an object", object: "an object", array: "a list" }[
    issue.expected as string
  ];
  return issue.input === undefined ? "is missing. Add it." : `must be ${wanted ?? `a ${issue.expected}`}.`;
}

/** A remedy for a name that was not found. */
export function suggest(name: string, known: readonly string[]): string {
  const [nearest] = known
    .map((candidate) => ({ candidate, distance: editDistance(name.toLowerCase(), candidate.toLowerCase()) }))
    .filter(({ distance }) => distance <= Math.min(3, Math.ceil(name.length / 3)))
    .sort((a, b) => a.distance - b.distance);
  if (nearest) return `Did you mean "${nearest.candidate}"?`;
  return known.length === 0 ? "There are none." : `Choose from: ${known.slice(0, 30).join(", ")}.`;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min((next[j] ?? 0) + 1, (row[j + 1] ?? 0) + 1, (row[j] ?? 0) + (a[i] === b[j] ? 0 : 1)));
    }
    row = next;
  }
  return row.at(-1) ?? 0;
}

/** The item with exactly this name or, failing that, the only one that differs by letter case alone. */
export function findNamed<T extends { readonly name: string }>(items: readonly T[], name: string): T | undefined {
  const alike = items.filter((item) => item.name.toLowerCase() === name.toLowerCase());
  return alike.length === 1 ? alike[0] : alike.find((item) => item.name === name);
}
