// Which types hold which values. The names are those of Postgres and of Doris.
import { traitsOf } from "../../measures/traits.js";
import { VARIANCE } from "../../measures/variance.js";
import { typeParameters } from "../portable.js";
import { type ColumnType, scaleOf } from "./dialect.js";
import type { Field } from "./fields.js";

const INTEGER_DIGITS = new Map(
  Object.entries({ boolean: 1, tinyint: 3, smallint: 5, int: 10, integer: 10, bigint: 19, largeint: 39 }),
);

export function isNumber({ family }: ColumnType): boolean {
  return family === "integer" || family === "decimal" || family === "float";
}

export function isTime({ family }: ColumnType): boolean {
  return family === "instant" || family === "wall" || family === "date";
}

/** The digits before the point, of an integer or a decimal. */
function wholeDigits(of: ColumnType): number {
  if (of.family === "integer") return INTEGER_DIGITS.get(of.type.toLowerCase()) ?? Infinity;
  const [precision] = typeParameters(of.type);
  return precision === undefined ? Infinity : precision - scaleOf(of);
}

/** The decimal digits that a float keeps. */
function floatDigits({ type }: ColumnType): number {
  return /^(real|float)$/i.test(type) ? 6 : 15;
}

function secondDigits({ type }: ColumnType): number {
  return typeParameters(type)[0] ?? (type === "DATETIME" ? 0 : 6);
}

/** Whether storing a value in the column may change it with no error. One that is too big or too long raises an error. */
export function mayAlter(column: ColumnType, given: ColumnType): boolean {
  if (column.type === given.type || column.family === "text") return false;
  if (isNumber(column) && isNumber(given)) {
    if (given.family === "float") return column.family !== "float" || floatDigits(column) < floatDigits(given);
    if (column.family !== "float") return scaleOf(column) < scaleOf(given);
    return given.family === "decimal" || wholeDigits(given) > floatDigits(column);
  }
  if (isTime(column) && column.family === given.family) return secondDigits(column) < secondDigits(given);
  return !/^jsonb?$/.test(column.type);
}

/** Whether the column is of the same kind, and has room for every such value as it is. */
export function holdsAll(column: ColumnType, given: ColumnType): boolean {
  if (column.type === given.type) return true;
  if (column.family !== given.family && !(column.family === "decimal" && given.family === "integer")) return false;
  if (column.family === "other" || mayAlter(column, given)) return false;
  const room = (of: ColumnType): number =>
    of.family === "text" ? (typeParameters(of.type)[0] ?? Infinity) : wholeDigits(of);
  return isTime(column) || column.family === "float" || room(column) >= room(given);
}

/** The narrowest type that a field's values are known to have. A database describes a computed column loosely. */
export function givenBy(field: Field): ColumnType {
  const { input, builtIn, merge, origin, isState } = field;
  if (!input) return field;
  if (merge === "sum") {
    // A variance also sums squares, which have more places.
    const isLoose = field.type === "numeric" && builtIn && traitsOf(builtIn) !== VARIANCE && scaleOf(input) < Infinity;
    return isLoose ? { family: "decimal", type: `numeric(1000,${scaleOf(input)})` } : field;
  }
  const isInput = !builtIn || (!isState && traitsOf(builtIn).final === "input");
  // The type of another database's column may not exist at the target.
  return isInput && !origin && input.family === field.family ? input : field;
}

/** No column holds every mean exactly, so one with decimal places says how many are wanted. */
export function isRoundedByChoice(column: ColumnType, { measure, isState }: Field): boolean {
  const isFraction = measure !== undefined && !isState && traitsOf(measure).final === "fraction";
  return isFraction && isNumber(column) && (column.family === "float" || scaleOf(column) > 0);
}
