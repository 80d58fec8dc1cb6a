import { refuse, unknown } from "./errors.js";
import type { Tokens } from "./tokens.js";

/** `size` is a decimal's precision or a text's length in bytes; `scale` counts the digits after the point. */
export interface Type {
  name: string;
  size: number;
  scale: number;
}

export const type = (name: string, size = 0, scale = 0): Type => ({ name, size, scale });

export const NULL = type("null");
export const BOOLEAN = type("boolean");
export const TINYINT = type("tinyint");
export const INT = type("int");
export const BIGINT = type("bigint");
export const DOUBLE = type("double");
export const DATE = type("date");
export const DATETIME = type("datetime");
export const VARCHAR = type("varchar", 65533);
export const STRING = type("string");
export const BITMAP = type("bitmap");

/** Narrowest first. `width` is the display width. */
export const INTEGERS: Record<string, { bits: number; digits: number; width: number }> = {
  boolean: { bits: 2, digits: 1, width: 1 },
  tinyint: { bits: 8, digits: 3, width: 4 },
  smallint: { bits: 16, digits: 5, width: 6 },
  int: { bits: 32, digits: 10, width: 11 },
  bigint: { bits: 64, digits: 19, width: 20 },
  largeint: { bits: 128, digits: 39, width: 40 },
};

export const isInteger = (t: Type) => t.name in INTEGERS;
export const isFloat = (t: Type) => t.name === "float" || t.name === "double";
export const isNumber = (t: Type) => isInteger(t) || isFloat(t) || t.name === "decimal";
export const isTime = (t: Type) => t.name === "date" || t.name === "datetime";
export const isText = (t: Type) => t.name === "char" || t.name === "varchar" || t.name === "string";

/** Digits before the point. */
export const wholeDigits = (t: Type) => INTEGERS[t.name]?.digits ?? t.size - t.scale;
export const decimal = (whole: number, scale: number) =>
  type("decimal", Math.min(38, whole + scale), Math.min(38, scale));

const SYNONYMS: Record<string, string> = {
  integer: "int",
  text: "string",
  decimalv3: "decimal",
  datev2: "date",
  datetimev2: "datetime",
};

export function parseType(tokens: Tokens): Type {
  const word = tokens.take("word").toLowerCase();
  const name = SYNONYMS[word] ?? word;
  const [first, second] = tokens.at("(") ? tokens.parenthesized(() => tokens.list(() => tokens.integer())) : [];
  const within = (value: number, low: number, high: number) =>
    value >= low && value <= high ? value : refuse(`${name} size must be between ${low} and ${high}: ${value}`);

  if (name === "decimal") return type(name, within(first ?? 38, 1, 38), first ? within(second ?? 0, 0, first) : 9);
  if (name === "datetime") return type(name, 0, within(first ?? 0, 0, 6));
  if (name === "varchar") return type(name, within(first ?? 65533, 1, 65533));
  if (name === "char") return type(name, within(first ?? 1, 1, 255));
  if (name in INTEGERS || ["float", "double", "date", "string", "bitmap", "ipv4"].includes(name)) return type(name);
  return unknown(`the type ${word.toUpperCase()}`);
}

/** As SHOW CREATE TABLE spells it. */
export function typeText(t: Type): string {
  if (t.name === "decimal") return `decimal(${t.size},${t.scale})`;
  if (t.name === "string") return "text";
  return t.size || t.scale ? `${t.name}(${t.size || t.scale})` : t.name;
}

/** The MariaDB column type. A bitmap is kept as its members, separated by commas. */
export function storageType(t: Type): string {
  if (t.name === "largeint") return "DECIMAL(39, 0)";
  if (isFloat(t)) return "DOUBLE";
  if (t.name === "ipv4") return "VARCHAR(15)";
  if (isText(t) && t.size > 0 && t.size <= 512) return `VARCHAR(${t.size})`;
  return isText(t) || t.name === "bitmap" ? "LONGTEXT" : typeText(t);
}

/** The type that branches of a CASE or a UNION share. */
export function commonType(types: Type[]): Type {
  return types.reduce((a, b) => {
    const both = (test: (t: Type) => boolean) => test(a) && test(b);
    if (a.name === "null" || typeText(a) === typeText(b)) return b;
    if (b.name === "null") return a;
    if (a.name === "bitmap" || b.name === "bitmap") refuse(`can not cast ${typeText(a)} to ${typeText(b)}`);
    if (both(isInteger)) return wholeDigits(a) > wholeDigits(b) ? a : b;
    if (both(isTime)) return type("datetime", 0, Math.max(a.scale, b.scale));
    if (both(isNumber)) {
      if (isFloat(a) || isFloat(b)) return DOUBLE;
      return decimal(Math.max(wholeDigits(a), wholeDigits(b)), Math.max(a.scale, b.scale));
    }
    if (both((t) => isText(t) && t.size > 0)) return type("varchar", Math.max(a.size, b.size));
    return isText(a) || isText(b) ? STRING : unknown(`how ${typeText(a)} mixes with ${typeText(b)}`);
  }, NULL);
}
