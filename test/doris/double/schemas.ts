import type { DateTimeUnit } from "luxon";
import { type Column, columnIndex, type Schema } from "./catalog.js";
import { refuse, unknown } from "./errors.js";
import { sameName } from "./expressions.js";
import { type Expression, literal, parseExpression } from "./parser.js";
import type { Tokens } from "./tokens.js";
import { INT, isFloat, isInteger, isTime, parseType } from "./types.js";
import { convert } from "./values.js";

/** The table properties that the double knows, and the values of each. */
const PROPERTIES = new Map([
  ["enable_unique_key_merge_on_write", /^(true|false)$/],
  ["function_column.sequence_col", /./],
  ["replication_allocation", /^tag\.location\.default: ?\d+$/],
  ["replication_num", /^\d+$/],
  ["enable_duplicate_without_keys_by_default", /^true$/],
  ["light_schema_change", /^true$/],
  // These are shown, but no partition is ever dropped.
  ["dynamic_partition.enable", /^(true|false)$/],
  ["dynamic_partition.time_unit", /^(hour|day|week|month|year)$/i],
  ["dynamic_partition.start", /^-\d+$/],
  ["partition.retention_count", /^\d+$/],
]);

const UNITS = ["hour", "day", "week", "month", "quarter", "year"];

export function parseProperties(t: Tokens): Record<string, string> {
  if (!t.accept("properties")) return {};
  const property = () => {
    const name = t.take("string");
    t.expect("=");
    return [name, t.take("string")];
  };
  return Object.fromEntries(t.parenthesized(() => t.list(property)));
}

export const parseComment = (t: Tokens) => (t.accept("comment") ? t.take("string") : undefined);

function parseDefault(t: Tokens): Expression {
  if (t.accept("current_timestamp")) {
    const scale = t.at("(") ? t.parenthesized(() => t.integer()) : 0;
    return { kind: "call", name: "now", args: [literal(String(scale), INT)] };
  }
  const value = parseExpression(t);
  return value.kind === "literal" ? value : t.mismatch("a literal");
}

export function parseColumn(t: Tokens): Column {
  const name = t.name();
  const type = parseType(t);
  const nullable = t.accept("null") || !(t.accept("not", "null") || type.name === "bitmap");
  const fallback = t.accept("default") ? parseDefault(t) : undefined;
  if (
    fallback?.kind === "literal" &&
    (fallback.value === null ? !nullable : convert(fallback.value, type) === undefined)
  ) {
    refuse(`Invalid default value for '${name}'`);
  }
  if (nullable && type.name === "bitmap") refuse(`the bitmap column ${name} must be NOT NULL`);
  return { name, type, nullable, default: fallback, comment: parseComment(t) };
}

export function checkDistinct(columns: { name: string }[]): void {
  const twice = columns.find(({ name }, i) => columns.findIndex((other) => sameName(other.name, name)) < i);
  if (twice) refuse(`Duplicate column name '${twice.name}'`);
}

function checkKeys(columns: Column[], keys: string[]): void {
  keys.forEach((key, i) => {
    if (columnIndex(columns, key) !== i) refuse("Key columns should be a ordered prefix of the schema.");
    const { type } = columns[i];
    if (isFloat(type)) refuse("Float or double can not used as a key, use decimal instead.");
    if (type.name === "string") refuse(`String Type should not be used in key column[${key}].`);
    if (type.name === "bitmap") refuse(`Key column can not set complex type:${key}`);
  });
}

function parsePartitionBy(t: Tokens, columns: Column[]): Schema["partitionBy"] {
  if (!t.accept("auto")) return undefined;
  if (t.accept("partition", "by", "list")) {
    const [name] = t.names();
    t.expect("(", ")");
    return { column: columnIndex(columns, name) };
  }
  t.expect("partition", "by", "range", "(", "date_trunc", "(");
  const column = columnIndex(columns, t.name());
  t.expect(",");
  const unit = t.take("string").toLowerCase();
  t.expect(")", ")", "(", ")");
  if (!UNITS.includes(unit)) unknown(`partitions of a ${unit}`);
  if (!isTime(columns[column].type)) refuse("Auto range partition needs a Date or DateTime partition column");
  if (columns[column].nullable) refuse("AUTO RANGE PARTITION doesn't support NULL column");
  return { column, unit: unit as DateTimeUnit };
}

/** Everything in a CREATE TABLE after the name. */
export function parseSchema(t: Tokens): Schema {
  const columns = t.parenthesized(() => t.list(() => parseColumn(t)));
  checkDistinct(columns);
  if (t.accept("engine")) t.expect("=", "olap");
  const model = t.acceptOneOf("unique", "duplicate");
  const unique = model === "unique";
  if (model) t.expect("key");
  const keys = model ? t.names() : [];
  checkKeys(columns, keys);
  const comment = parseComment(t);
  const partitionBy = parsePartitionBy(t, columns);
  if (unique && partitionBy && partitionBy.column >= keys.length) refuse("The partition column must be a key column");

  t.expect("distributed", "by");
  const hashed = t.accept("hash") ? t.names() : undefined;
  if (!hashed) t.expect("random");
  if (unique && !hashed) refuse("Create unique keys table should not contain random distribution desc");
  for (const name of hashed ?? []) {
    if (columnIndex(columns, name) >= keys.length && unique) refuse(`Distribution column[${name}] is not key column`);
  }
  const buckets = t.accept("buckets") ? (t.accept("auto") ? "AUTO" : t.integer()) : 10;
  if (buckets === 0) refuse("Number of hash distribution should be greater than zero");
  const distribution = `${hashed ? `HASH(\`${hashed.join("`, `")}\`)` : "RANDOM"} BUCKETS ${buckets}`;

  const properties = parseProperties(t);
  for (const [name, value] of Object.entries(properties)) {
    if (!PROPERTIES.get(name)?.test(value)) refuse(`Unknown properties: {${name}=${value}}`);
    if (!unique && /unique|sequence/.test(name)) refuse(`${name} only supports the unique key model`);
  }
  if (!model && !properties.enable_duplicate_without_keys_by_default) unknown("a key that Doris would pick");
  const sequence = properties["function_column.sequence_col"];
  const sequenceColumn = sequence === undefined ? undefined : columnIndex(columns, sequence);
  if (sequenceColumn !== undefined && ![isInteger, isTime].some((test) => test(columns[sequenceColumn].type))) {
    refuse("sequence type only support integer types and date types");
  }
  return { columns, unique, keyLength: keys.length, sequenceColumn, partitionBy, distribution, comment, properties };
}

export function checkReplicas(schema: Schema, backends: number): void {
  if (replicas(schema) <= backends) return;
  refuse(
    "replication num should be less than the number of available backends. " +
      `replication num is ${replicas(schema)}, available backend num is ${backends}`,
  );
}

/** Names beyond ASCII need `enable_unicode_name_support`, which takes away some signs. */
export function checkColumnNames(columns: Column[], isUnicode: boolean): void {
  const allowed = isUnicode ? /^[\w@\p{L}][-\w+,./?@#$%^&*\p{L}]*$/u : /^[\w@\s/][-\w+,./?@#$%^&*"\s:]*$/;
  for (const { name } of columns)
    if (!allowed.test(name) || /^mva?_/.test(name)) refuse(`Incorrect column name '${name}'`);
}

export function replicas({ properties }: Schema): number {
  return Number(properties.replication_num ?? properties.replication_allocation?.split(":")[1] ?? 3);
}
