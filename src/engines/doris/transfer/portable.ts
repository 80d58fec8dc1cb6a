import type { Importer } from "../../transfer/fields.js";
import type { ColumnType } from "../../sql/dialect.js";
import { typeParameters, type Portable } from "../../portable.js";
import { columnType, INTEGER_BITS, MAX_VARCHAR, scaleOf, widthOf } from "../types.js";

const MAX_DIGITS = 38;
/** Doris's own choice for a decimal with no scale. */
const DEFAULT_SCALE = 9;

export function portable(column: ColumnType): Portable {
  const { type, family } = column;
  switch (family) {
    case "integer":
      return type === "BOOLEAN" ? { kind: "boolean" } : { kind: family, bits: INTEGER_BITS[type] ?? 128 };
    case "decimal":
      return { kind: family, precision: typeParameters(type)[0] ?? MAX_DIGITS, scale: scaleOf(column) };
    case "float":
      return { kind: family, bits: type === "FLOAT" ? 32 : 64 };
    case "text":
      return { kind: family, bytes: widthOf(column) };
    case "wall":
      return { kind: family, digits: scaleOf(column) };
    default:
      return { kind: family === "date" ? family : /^JSONB?$/.test(type) ? "json" : "other" };
  }
}

function nameFor(type: Portable): string | undefined {
  switch (type.kind) {
    case "integer":
      return Object.entries(INTEGER_BITS).find(([, bits]) => bits >= type.bits)?.[0];
    case "decimal": {
      const { precision = MAX_DIGITS, scale = DEFAULT_SCALE } = type;
      return precision <= MAX_DIGITS && scale >= 0 && scale <= precision
        ? `DECIMAL(${precision}, ${scale})`
        : undefined;
    }
    case "float":
      return type.bits === 32 ? "FLOAT" : "DOUBLE";
    case "text":
      return (type.bytes ?? Infinity) <= MAX_VARCHAR ? `VARCHAR(${type.bytes})` : "STRING";
    // Doris's own JSON cannot be compared.
    case "json":
      return "STRING";
    case "wall":
    case "instant":
      return `DATETIME(${type.digits})`;
    case "boolean":
    case "date":
      return type.kind;
    default:
      return undefined;
  }
}

export const dorisImporter: Importer = {
  isNative: false,
  typeFor(type) {
    const name = nameFor(type);
    const isGuess = type.kind === "decimal" && type.precision === undefined;
    return name === undefined ? undefined : { ...columnType(name), isGuess };
  },
};
