import { type Axis, toInteger, UNITS_PER_MS } from "../../time/axis.js";
import { UTC } from "../../time/zone.js";
import type { SourceDialect } from "./dialect.js";

/** How a database spells the steps that decode an integer time. */
interface Decoding {
  /** Divides whole numbers, rounding towards zero. */
  readonly quotient: (dividend: string, divisor: bigint) => string;
  /** The date for a number such as 20250310. It is given only real dates. */
  readonly date: (number: string) => string;
}

/** The same dialect, also for axes that have an `encoding`. Bounds stay constants on the bare column. */
export function withEncodedTimes<Base extends SourceDialect>(dialect: Base, { quotient, date }: Decoding): Base {
  const plain = (axis: Axis): Axis => ({ ...axis, encoding: undefined });
  const decode = ({ encoding }: Axis, value: string): string => {
    if (!encoding) return value;
    if (encoding === "yyyymmdd") return date(value);
    const units = UNITS_PER_MS[encoding];
    return `(${quotient(value, units)} - CASE WHEN ${value} % ${units} < 0 THEN 1 ELSE 0 END)`;
  };
  const overrides: Pick<SourceDialect, "constant" | "position" | "bucket" | "timeColumn"> = {
    constant: (axis, position) =>
      axis.encoding ? dialect.literal(toInteger(axis, position), UTC) : dialect.constant(axis, position),
    position: (axis, value) => dialect.position(plain(axis), decode(axis, value)),
    bucket: (column, stride, input, output) => dialect.bucket(decode(input, column), stride, plain(input), output),
    timeColumn: (axis) => dialect.timeColumn(axis.encoding ? plain(axis) : axis),
  };
  return { ...dialect, ...overrides };
}

/**
 * A number such as 20250230 lies between real dates but is in no bucket, so like NULL it is no usable time. This is
 * the condition that leaves it out, for the one axis that needs it. It is a CASE, which planners do not take for rare.
 */
export function isRealDate({ encoding }: Axis, number: string): string[] {
  if (encoding !== "yyyymmdd") return [];
  const rest = (divisor: number): string => `${number} % ${divisor}`;
  const isLeapDay = `(${rest(40_000)} = 229 AND ${rest(1_000_000)} <> 229) OR ${rest(4_000_000)} = 229`;
  const conditions = [
    `${number} BETWEEN 10000101 AND 99991231`,
    `${rest(10_000)} BETWEEN 101 AND 1231`,
    `${rest(100)} BETWEEN 1 AND 31`,
    `(${rest(10_000)} NOT IN (229, 230, 231, 431, 631, 931, 1131) OR ${isLeapDay})`,
  ];
  return [`CASE WHEN ${conditions.join(" AND ")} THEN TRUE ELSE FALSE END`];
}

/** The value, or NULL where it cannot be decoded. */
export function decodable(axis: Axis, value: string): string {
  const [condition] = isRealDate(axis, value);
  return condition ? `CASE WHEN ${condition} THEN ${value} END` : value;
}
