// Sketches in plain SQL. Each is a sorted array of integers, with an entry for each key that its rows have touched, so a
// bucket with few rows stores little. Their layouts and hashes are a stored format.
import { badJob } from "../../../errors.js";
import { COUNT_MIN_SHAPE } from "../../../measures/count-min.js";
import type { Builders, Formula, MergingFormula } from "../../sql/aggregates.js";
import type { ColumnType, MeasureInput } from "../../sql/dialect.js";
import { folds, member, whereNotNull } from "./input.js";

export const BIGINTS: ColumnType = { type: "bigint[]", family: "other" };

/** An entry has its count in this many low bits, and its key above them. */
const COUNT_BITS = 44;

/**
 * A table of one column, `entry`, with the elements of an aggregate's array. The aggregate sits in VALUES, where no name
 * of the subqueries around it can hide a column of the source.
 */
export function elementsOf(aggregate: string): string {
  return `(SELECT unnest(list) AS entry FROM (VALUES (${aggregate})) given (list)) entries`;
}

/** The same with the entries of all of a group's sketches. `array_agg` takes arrays of unequal sizes only inside rows. */
export function entriesOf(column: string, { type }: ColumnType = BIGINTS): string {
  return `(SELECT unnest(list) AS entry FROM unnest(array_agg(ROW(${column}))) parts (list ${type})) entries`;
}

/** A table of one row, with a sketch as its column `tidemark_sketch`. The sketch is computed once, however often it is read. */
export function asSketch(state: string): string {
  return `(SELECT ${state} OFFSET 0) sketch (tidemark_sketch)`;
}

/** The sketch that has the one column of a SELECT as its entries. NULL if there are none. */
export function sorted(select: string): string {
  return `(SELECT array_agg(entry ORDER BY entry) FROM (${select}) unsorted (entry))`;
}

export function keyOf(entry: string): string {
  return `(${entry} >> ${COUNT_BITS})`;
}

/** As a float, which holds every count exactly. A sum of `bigint` would be a `numeric`, which is far slower. */
export function countOf(entry: string): string {
  return `(${entry} & ${2 ** COUNT_BITS - 1})::float8`;
}

/** Counts by key, which merge by adding. `keys` is a table with an `entry` for each key that is counted. */
export function sparseCounts(keys: string, suffix: string): MergingFormula {
  const packed = (key: string, count: string, from: string): string =>
    sorted(`SELECT (${key}::bigint << ${COUNT_BITS}) + ${count} FROM ${from} GROUP BY ${key}`);
  return {
    fromRows: packed("entry", "count(*)", keys),
    fromBuckets: (of) => packed(keyOf("entry"), `sum(${countOf("entry")})::bigint`, entriesOf(of(suffix))),
    stored: BIGINTS,
  };
}

/** A value that is read from one column of state. */
export function readFrom(suffix: string, state: MergingFormula, read: (state: string) => string): Formula {
  return {
    fromRows: read(state.fromRows),
    fromBuckets: (of) => read(state.fromBuckets(of)),
    fromState: (of) => read(of(suffix)),
  };
}

/** PostgreSQL keeps this hash the same in every release, since hash partitions rest on it. */
export function hashOfText(text: string): string {
  return `hashtextextended(${text} COLLATE "C", 0)`;
}

/** A table with the hash of each row's value. A probe hashes text, so the value must have one plain spelling. */
function probedHashes(measure: MeasureInput): string {
  const { name, type, value, valueType } = measure;
  const isPlain = ["integer", "decimal", "text"].includes(valueType?.family ?? "") || valueType?.type === "uuid";
  if (!isPlain || folds(measure)) {
    const input = isPlain ? "text whose collation makes different texts equal" : valueType?.type;
    throw badJob(
      `the measure ${name} applies ${type} to ${input}`,
      'Give it an integer, a decimal, a uuid or text, such as sql`CAST(… AS text) COLLATE "C"`.',
    );
  }
  const text = `${valueType?.family === "decimal" ? `trim_scale(${value})` : member(measure)}::text`;
  return elementsOf(`array_agg(${hashOfText(text)})${whereNotNull(measure)}`);
}

/** With two values in each word of 32 bits, and four bits for each value, about 1.1% of probes are false positives. */
const VALUES_PER_WORD = 2;
const MIN_WORDS = 1024;

/** An entry has a word's number above its 32 bits. The first entry is minus the number of words, which a probe needs. */
export const bloom: Builders["bloom"] = (measure) => {
  const words = Math.max(Math.ceil((measure.capacity as number) / VALUES_PER_WORD), MIN_WORDS);
  const bits = [0, 5, 10, 15].map((shift) => `(1::bigint << ((entry >> ${shift}) & 31)::int)`);
  const entry = [`((((entry >> 32) & 2147483647) % ${words}) << 32)`, ...bits].join(" | ");
  const joined = (entries: string): string => sorted(`SELECT bit_or(entry) FROM ${entries} GROUP BY entry >> 32`);
  return {
    value: {
      fromRows: `array_prepend(-${words}::bigint, ${joined(`(SELECT ${entry} AS entry FROM ${probedHashes(measure)}) words`)})`,
      fromBuckets: (of) => joined(entriesOf(of(""))),
      stored: BIGINTS,
    },
  };
};

/** A key is a row's number above a column's. */
export const countMin: Builders["countMin"] = (measure) => {
  const { rows, bits } = COUNT_MIN_SHAPE;
  const cells = Array.from(
    { length: rows },
    (_, row) => `${row * 2 ** bits} + ((entry >> ${row * bits}) & ${2 ** bits - 1})`,
  );
  const counts = sparseCounts(
    `(SELECT unnest(ARRAY[${cells.join(", ")}]) AS entry FROM ${probedHashes(measure)}) cells`,
    "",
  );
  return {
    value: {
      ...counts,
      fromRows: `coalesce(${counts.fromRows}, '{}')`,
      fromBuckets: (of) => `coalesce(${counts.fromBuckets(of)}, '{}')`,
    },
  };
};
