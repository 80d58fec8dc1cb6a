/** A value as it travels. */
export type Value = string | null;

/**
 * A type in terms that every engine shares. Between different engines a boolean travels as 0 or 1, an instant as its
 * wall time in UTC, bytes as `\x` and hex digits, and the rest as SQL writes them.
 */
export type Portable = (
  | { readonly kind: "integer"; readonly bits: number }
  // Either figure is unset where the type puts no limit on it.
  | { readonly kind: "decimal"; readonly precision?: number | undefined; readonly scale?: number | undefined }
  | { readonly kind: "float"; readonly bits: 32 | 64 }
  | { readonly kind: "text"; readonly bytes?: number | undefined }
  | { readonly kind: "wall" | "instant"; readonly digits: number }
  | { readonly kind: "boolean" | "date" | "json" | "bytes" | "duration" | "other" }
) & {
  /** The type's own name, when it is one of Postgres's. Another Postgres can take its values as they are. */
  readonly postgres?: string;
};

/** The most bytes that a character takes in UTF-8. */
export const CHARACTER_BYTES = 4;

/** The numbers in a type's name, such as a length, or a precision and a scale. */
export function typeParameters(type: string): number[] {
  return (/\(([^)]*)\)/.exec(type)?.[1]?.match(/-?\d+/g) ?? []).map(Number);
}

/** False for the zero dates of MySQL, and for the infinite and BC ones of Postgres. */
export function isCalendarTime(text: string): boolean {
  const [, day] = /^(\d{4}-\d\d-\d\d)(?: \d\d:\d\d:\d\d(?:\.\d{1,6})?)?$/.exec(text) ?? [];
  if (day === undefined || day.startsWith("0000")) return false;
  return new Date(day).getUTCDate() === Number(day.slice(8));
}

/** Whether a column of this type holds the value whole, in an engine that has no NaN or infinity. */
export function holds(type: Portable, text: string): boolean {
  switch (type.kind) {
    case "integer": {
      const [, whole] = /^(-?\d+)(?:\.0*)?$/.exec(text) ?? [];
      return whole !== undefined && BigInt.asIntN(type.bits, BigInt(whole)) === BigInt(whole);
    }
    case "decimal": {
      const { precision = Infinity, scale = 0 } = type;
      const [, whole, fraction = ""] = /^-?(\d+)(?:\.(\d*))?$/.exec(text) ?? [];
      if (whole === undefined || /[1-9]/.test(fraction.slice(scale))) return false;
      return whole.replace(/^0+/, "").length <= precision - scale;
    }
    case "float":
      return Number.isFinite(Number(text));
    case "text":
      return Buffer.byteLength(text) <= (type.bytes ?? Infinity);
    case "date":
    case "wall":
    case "instant":
      return isCalendarTime(text);
    default:
      return true;
  }
}
