import { LIMITS, overLimit } from "./limits.js";

/** What may be interpolated into a `sql` fragment. An array becomes a comma-separated list. */
type SqlValue = Literal | Sql | Nested | readonly (Literal | Sql | Nested)[];

declare const RESULT: unique symbol;

/** Carries the JavaScript type of a measure's value. No object has this property. */
export interface Typed<Result> {
  readonly [RESULT]?: Result;
}

/** As much of a `Measure` as a fragment needs to know. */
interface Nested extends Typed<unknown> {
  readonly type: string;
  readonly column?: Column | undefined;
}

/** A column's name, or an expression. */
export type Column = string | Sql;

export type Literal = string | number | bigint | boolean | Date | null;

export type Part =
  | { readonly type: "text"; readonly text: string; readonly raw: string }
  | { readonly type: "value"; readonly value: unknown }
  | { readonly type: "name"; readonly path: readonly string[] }
  | { readonly type: "stage"; readonly name: string }
  | { readonly type: "measure"; readonly measure: Nested }
  | { readonly type: "ratio"; readonly operands: readonly Sql[] }
  | { readonly type: "bucket" | "inSpan"; readonly column: Column };

const PARTS: unique symbol = Symbol.for("tidemark.sql");

/** A piece of SQL. Build one with the `sql` tag. */
export interface Sql<Result = unknown> extends Typed<Result> {
  readonly [PARTS]: readonly Part[];
}

export function fragment(...parts: Part[]): Sql<never> {
  return { [PARTS]: parts };
}

export function partsOf(piece: Sql): readonly Part[] {
  return piece[PARTS];
}

export function isSql(value: unknown): value is Sql {
  return typeof value === "object" && value !== null && PARTS in value;
}

export function isMeasure(value: unknown): value is Nested {
  return typeof value === "object" && value !== null && "type" in value;
}

/** A fragment's parts, with the operands of each `ratio` in its place. */
export function leavesOf(piece: Sql): Part[] {
  return partsOf(piece).flatMap((part) => (part.type === "ratio" ? part.operands.flatMap(leavesOf) : [part]));
}

export function measuresIn(piece: Sql): Nested[] {
  return leavesOf(piece).flatMap((part) => (part.type === "measure" ? [part.measure] : []));
}

/** The fragment with each nested measure replaced. */
export function mapMeasures(piece: Sql, change: (measure: Nested) => Nested): Sql {
  const changed = partsOf(piece).map((part): Part => {
    if (part.type === "ratio") return { ...part, operands: part.operands.map((each) => mapMeasures(each, change)) };
    return part.type === "measure" ? { ...part, measure: change(part.measure) } : part;
  });
  return { [PARTS]: changed };
}

function interpolate(value: unknown): readonly Part[] {
  if (isSql(value)) return partsOf(value);
  if (isMeasure(value)) {
    return value.type === "ratio" && isSql(value.column)
      ? partsOf(value.column)
      : [{ type: "measure", measure: value }];
  }
  // An empty or over-long list is not expanded, so that `sqlFault` can refuse it cheaply.
  if (!Array.isArray(value) || value.length === 0 || value.length > LIMITS.fragmentValues)
    return [{ type: "value", value }];
  return value.flatMap((item, index) => [...(index > 0 ? [text(", ")] : []), ...interpolate(item)]);
}

function text(cooked: string, raw: string = cooked): Part {
  return { type: "text", text: cooked, raw };
}

/** SQL in which every interpolated value is a literal, never code. Fragments nest, and so do measures in a measure. */
export function sql<Result = unknown>(strings: TemplateStringsArray, ...values: SqlValue[]): Sql<NoInfer<Result>> {
  // Never throws: `sqlFault` reports misuse later, when the message can name the job and other jobs can still load.
  if (!Array.isArray(strings)) return fragment({ type: "value", value: undefined });
  const parts = strings.flatMap((cooked: string, index) => [
    text(cooked, strings.raw[index]),
    ...(index < values.length ? interpolate(values[index]) : []),
  ]);
  return { [PARTS]: parts };
}

/** A quoted name. Pass the parts of a qualified one separately: `sql.id("schema", "table")`. */
sql.id = (...path: [string, ...string[]]): Sql => fragment({ type: "name", path });

/** Why a fragment cannot be used, if it cannot. */
export function sqlFault(piece: Sql, isAggregate: boolean = false): string | undefined {
  const parts = leavesOf(piece);
  if (!isAggregate && partsOf(piece).some(({ type }) => type === "measure" || type === "ratio")) {
    return "holds a measure, which can be nested only in a sql measure or a ratio(). Write plain SQL here";
  }
  const values = parts.reduce((sum, part) => sum + (part.type === "value" ? sizeOf(part.value) : 0), 0);
  if (values > LIMITS.fragmentValues) {
    return `has ${overLimit(values, "values", LIMITS.fragmentValues)}. Put them in a table, and read that`;
  }
  for (const part of parts) {
    if (part.type === "text") {
      const lost = [...part.raw.matchAll(/\\([^])/g)].find(([, letter = ""]) => !/[\\`$nrt'"\n]|[ux]/.test(letter));
      if (lost || typeof part.text !== "string") {
        return `JavaScript would eat the backslash in ${lost?.[0] ?? part.raw}: write two, or pass the text as \${value}`;
      }
    } else if (part.type === "value" && !isLiteral(part.value)) {
      const what = Array.isArray(part.value) ? "an empty list" : describeValue(part.value);
      return `${what} cannot be a SQL value: write sql\`…\` and interpolate text, numbers, booleans, dates or null`;
    } else if (part.type === "name" && !part.path.every((name) => typeof name === "string" && /^[^\0]+$/.test(name))) {
      return "sql.id() needs a name";
    }
  }
  return undefined;
}

function sizeOf(value: unknown): number {
  return Array.isArray(value) ? value.length : 1;
}

function describeValue(value: unknown): string {
  if (typeof value === "string") return "text with a NUL character";
  return typeof value === "number" || value === undefined ? String(value) : `this ${typeof value}`;
}

function isLiteral(value: unknown): value is Literal {
  if (typeof value === "string") return !value.includes("\0");
  if (typeof value === "number" || value instanceof Date) return Number.isFinite(Number(value));
  return value === null || typeof value === "bigint" || typeof value === "boolean";
}
