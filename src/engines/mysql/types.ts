import mysql, { type FieldPacket } from "mysql2";
import type { ColumnType, Family } from "../sql/dialect.js";
import { CHARACTER_BYTES, typeParameters, type Portable } from "../portable.js";

const INTEGER_BITS = new Map(
  Object.entries({ tinyint: 8, smallint: 16, mediumint: 24, int: 32, bigint: 64, year: 16 }),
);

export function portable({ type }: Pick<ColumnType, "type">): Portable {
  const [name = ""] = type.split(/[( ]/);
  const [first, second] = typeParameters(type);
  const bits = INTEGER_BITS.get(name);
  // A sign takes a bit.
  if (bits) return { kind: "integer", bits: bits + Number(/ unsigned\b/.test(type)) };
  if (name === "bit") return { kind: "integer", bits: (first ?? 1) + 1 };
  if (name === "decimal") return { kind: "decimal", precision: first, scale: second ?? 0 };
  if (name === "float" || name === "double") return { kind: "float", bits: name === "float" ? 32 : 64 };
  if (name === "char" || name === "varchar") return { kind: "text", bytes: (first || 1) * CHARACTER_BYTES };
  if (/^((tiny|medium|long)?text|enum|set|uuid|inet[46])$/.test(name)) return { kind: "text" };
  if (/^((tiny|medium|long)?blob|(var)?binary)$/.test(name)) return { kind: "bytes" };
  if (name === "datetime") return { kind: "wall", digits: first ?? 0 };
  if (name === "timestamp") return { kind: "instant", digits: first ?? 0 };
  return { kind: name === "date" || name === "json" ? name : name === "time" ? "duration" : "other" };
}

const FAMILIES: readonly string[] = ["integer", "decimal", "float", "text", "instant", "wall", "date"];

/** From the spelling of `information_schema`. */
export function columnType(type: string): ColumnType {
  const { kind } = portable({ type });
  return { type, family: FAMILIES.includes(kind) ? (kind as Family) : "other" };
}

const { Types } = mysql;
const BINARY_CHARSET = 63;
const UNSIGNED_FLAG = 32;

const WIRE_NAMES = new Map([
  [Types.TINY, "tinyint"],
  [Types.SHORT, "smallint"],
  [Types.INT24, "mediumint"],
  // MariaDB gives an expression this type by its digits, and ten of them may not fit.
  [Types.LONG, "bigint"],
  [Types.LONGLONG, "bigint"],
  [Types.YEAR, "year"],
  [Types.FLOAT, "float"],
  [Types.DOUBLE, "double"],
  [Types.DATE, "date"],
  [Types.TIME, "time"],
  [Types.JSON, "json"],
  [Types.NULL, "text"],
  [Types.GEOMETRY, "geometry"],
]);

/** The type of a result's column. */
export function wireType(field: FieldPacket): ColumnType {
  const { columnType: code = 0, columnLength, decimals, flags, characterSet } = field;
  if (code === Types.NEWDECIMAL) return columnType(`decimal(65,${Math.min(decimals, 38)})`);
  if (code === Types.BIT) return columnType(`bit(${columnLength})`);
  if (code === Types.DATETIME || code === Types.TIMESTAMP) {
    return columnType(`${code === Types.DATETIME ? "datetime" : "timestamp"}(${Math.min(decimals, 6)})`);
  }
  const name = WIRE_NAMES.get(code) ?? (characterSet === BINARY_CHARSET ? "blob" : "text");
  const isUnsigned = name.endsWith("int") && code !== Types.LONG && (Number(flags) & UNSIGNED_FLAG) !== 0;
  return columnType(isUnsigned ? `${name} unsigned` : name);
}

/** An expression whose text is the value's portable form. */
export function spell(expression: string, column: ColumnType): string {
  const { kind } = portable(column);
  if (kind === "bytes") return `CONCAT('\\\\x', HEX(${expression}))`;
  // A FLOAT is printed with too few digits to tell it from its neighbours.
  if (kind === "float") return `${expression} + 0e0`;
  if (column.type.startsWith("bit")) return `CAST(${expression} AS UNSIGNED)`;
  return expression;
}
