import type { ColumnType, Family } from "../sql/dialect.js";
import { typeParameters } from "../portable.js";

export const MAX_VARCHAR = 65_533;

export const INTEGER_BITS: Readonly<Record<string, number>> = {
  TINYINT: 8,
  SMALLINT: 16,
  INT: 32,
  BIGINT: 64,
  LARGEINT: 128,
};

const FAMILIES: Readonly<Record<string, Family>> = {
  BOOLEAN: "integer",
  DECIMAL: "decimal",
  FLOAT: "float",
  DOUBLE: "float",
  CHAR: "text",
  VARCHAR: "text",
  STRING: "text",
  DATETIME: "wall",
  DATE: "date",
};

/** From any of Doris's spellings to the one that DDL uses. */
export function columnType(spelling: string): ColumnType {
  const type = spelling
    .toUpperCase()
    .replaceAll(" ", "")
    .replace(/^TINYINT\(1\)$/, "BOOLEAN")
    .replace(/^TEXT$/, "STRING")
    .replace(/^BIGINT(\(\d+\))?UNSIGNED$/, "LARGEINT")
    .replace(/INT\(\d+\)$/, "INT")
    .replace(/^(DECIMAL|DATETIME|DATE)V\d/, "$1")
    .replace(/^DATETIME\(0\)$/, "DATETIME")
    .replace(",", ", ");
  return { type, family: type in INTEGER_BITS ? "integer" : (FAMILIES[type.replace(/\(.*/, "")] ?? "other") };
}

export const BIGINT: ColumnType = columnType("BIGINT");
export const LARGEINT: ColumnType = columnType("LARGEINT");
export const DOUBLE: ColumnType = columnType("DOUBLE");
export const STRING: ColumnType = columnType("STRING");
export const BITMAP: ColumnType = columnType("BITMAP");

/** The most bytes in a CHAR or VARCHAR. */
export function widthOf(text: ColumnType): number | undefined {
  return text.family === "text" ? typeParameters(text.type)[0] : undefined;
}

/** The digits after the point in a decimal or a time. */
export function scaleOf(column: ColumnType): number {
  if (column.family === "decimal") return typeParameters(column.type)[1] ?? 0;
  return column.family === "wall" ? (typeParameters(column.type)[0] ?? 0) : 0;
}

/** The digits before the point in a decimal or an integer. */
export function wholeDigits(column: ColumnType): number {
  if (column.family === "decimal") return (typeParameters(column.type)[0] ?? 38) - scaleOf(column);
  return String(2n ** BigInt((INTEGER_BITS[column.type] ?? 1) - 1)).length;
}

/** The type with the same scale and the most room. */
export function widest(column: ColumnType): ColumnType {
  if (column.family === "integer") return LARGEINT;
  if (column.family === "decimal") return columnType(`DECIMAL(38, ${scaleOf(column)})`);
  return column.family === "text" ? STRING : column;
}

function nines(whole: number, scale: number): string {
  return `${"9".repeat(whole) || "0"}${scale > 0 ? "." : ""}${"9".repeat(scale)}`;
}

/**
 * Stands for a number that overflowed, where Doris would give NULL or wrap. It lies outside `rangeOf` every type of
 * its scale, so it is never stored.
 */
export function overflowMark(column: ColumnType): string {
  const scale = scaleOf(column);
  return nines(38 - scale, scale);
}

/** The least and greatest values that may be stored in an integer or decimal column. */
export function rangeOf(column: ColumnType): [string, string] {
  if (column.type === "BOOLEAN") return ["0", "1"];
  const bits = INTEGER_BITS[column.type];
  if (bits !== undefined && bits <= 64) return [`${-(2n ** BigInt(bits - 1))}`, `${2n ** BigInt(bits - 1) - 1n}`];
  const greatest = nines(Math.min(wholeDigits(column), 38), scaleOf(column));
  return [`-${greatest}`, greatest === overflowMark(column) ? greatest.replace(/9$/, "8") : greatest];
}

/** Reads a DATETIME's text as UTC. */
export function parseDateTime(text: string | null | undefined): number {
  return Date.parse(`${text?.replace(" ", "T")}Z`);
}
