import { type Builders, filtered, type Formula, NUMBERS } from "../../sql/aggregates.js";
import type { ColumnType, MeasureInput } from "../../sql/dialect.js";
import { LARGEINT } from "../types.js";
import { inputType, SCALARS, text } from "./input.js";

/** Text that sorts as the value does. It has a fixed length, unless the value is text itself. */
function sortable(value: string, of: ColumnType): string {
  if (!NUMBERS.includes(of.family)) return text(value);
  if (of.family === "float") {
    const size = `abs(CAST(${value} AS DOUBLE))`;
    const exponent = `floor(log2(${size}))`;
    const digits = `CAST(${size} / pow(2, ${exponent}) * pow(2, 54) AS BIGINT)`;
    // Zero and infinity have no exponent, and the sign tells them apart.
    const rank = `coalesce(CAST(${exponent} + 1100 AS LARGEINT) * ${2n ** 56n} + ${digits}, ${10n ** 21n})`;
    return text(`CAST(sign(${value}) AS LARGEINT) * ${rank} + ${2n * 10n ** 21n}`);
  }
  if (of.family === "integer" && of.type !== LARGEINT.type) {
    return text(`CAST(${value} AS LARGEINT) + ${2n * 10n ** 19n}`);
  }
  // Some 4.x releases cast strictly in every INSERT, and then fail on a NULL text.
  const digits = `replace(coalesce(${text(value)}, '0'), '.', '')`;
  const whole = of.family === "decimal" ? `CAST(${digits} AS LARGEINT)` : value;
  const padded = (number: string): string => `lpad(${text(number)}, 39, '0')`;
  return `CASE WHEN ${value} < 0 THEN concat('0', ${padded(`${whole} + ${2n ** 127n - 1n} + 1`)}) WHEN ${value} >= 0 THEN concat('1', ${padded(whole)}) END`;
}

export const pick: Builders["first" | "last"] = (measure: MeasureInput) => {
  const stored = inputType(measure, SCALARS);
  const { sql: key, suffix, ...order } = measure.order as NonNullable<MeasureInput["order"]>;
  const keyType = inputType({ ...measure, valueType: order }, SCALARS);
  const [value, end] = [filtered(measure), measure.type === "last" ? "max" : "min"];
  // A text has no fixed length, so its end is marked with a character that sorts before every digit.
  const rank = (at: string): string => (keyType.family === "text" ? `hex(${at}), ' '` : sortable(at, keyType));
  // max_by picks any of several rows that tie, so the value is part of what it ranks by.
  const top = (picked: string, at: string): string =>
    `${end}_by(${picked}, concat(${rank(at)}, ${sortable(picked, stored)}))`;
  const edge: Formula = {
    fromRows: `${end}(CASE WHEN ${value} IS NOT NULL THEN ${key} END)`,
    fromBuckets: (of) => `${end}(${of(suffix)})`,
    stored: keyType,
  };
  return {
    value: { fromRows: top(value, key), fromBuckets: (of) => top(of(""), of(suffix)), stored },
    state: { [suffix]: edge },
  };
};
