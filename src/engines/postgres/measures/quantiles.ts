import { badJob } from "../../../errors.js";
import { type Builders, type Formula, type MergingFormula, NUMBERS } from "../../sql/aggregates.js";
import type { MeasureInput } from "../../sql/dialect.js";
import { filter, type Sketches } from "./input.js";
import { asSketch, countOf, elementsOf, keyOf, readFrom, sparseCounts } from "./sparse.js";

const TDIGEST_COMPRESSION = 200;

/** Each bin ends 2% above its start, so its middle is within 0.99% of every value in it. This is a stored format. */
const GROWTH = 1.02;
/** Added to a bin's number, it makes the key of every positive float positive. Zero's key is 0. */
const OFFSET = 40_000;
/** The logarithms of the least and the greatest float. `exp` fails beyond them. */
const [MIN_LOG, MAX_LOG] = [-744.4, 709.78];
/** Nearer to zero than this logarithm, a bin's edge times its weight could underflow. */
const TINY_LOG = -600;
const WIDTH = `ln(${GROWTH}::float8)`;

/** The input as a float, and the FILTER clause of the rows that count. */
function finiteInput({ name, value, valueType, where }: MeasureInput): { number: string; finite: string } {
  if (!NUMBERS.includes(valueType?.family ?? "other")) {
    throw badJob(`the measure ${name} takes a quantile of ${valueType?.type}`, "Give it a number.");
  }
  const number = `${value}::float8`;
  // tdigest never returns from a NaN, and nothing can be interpolated from an infinity.
  return { number, finite: filter(`abs(${number}) < 'Infinity'`, where) };
}

/** Counts the values by their logarithm. */
function binsOf(measure: MeasureInput): MergingFormula {
  const { number, finite } = finiteInput(measure);
  const key = `CASE WHEN entry = 0 THEN 0 ELSE (sign(entry) * (ceil(ln(abs(entry)) / ${WIDTH}) + ${OFFSET}))::int END`;
  return sparseCounts(`(SELECT ${key} AS entry FROM ${elementsOf(`array_agg(${number})${finite}`)}) keys`, "__bins");
}

const TOTAL = `(SELECT sum(${countOf("entry")}) FROM ${elementsOf("tidemark_sketch")})`;
/** Each bin with its `size`, and the `rank` of its last value. */
const RANKED =
  `SELECT ${keyOf("entry")} AS key, place, ${countOf("entry")} AS size,` +
  ` sum(${countOf("entry")}) OVER (ORDER BY place ROWS UNBOUNDED PRECEDING) AS rank` +
  " FROM unnest(tidemark_sketch) WITH ORDINALITY bins (entry, place)";

/**
 * A digest is close in rank, but beside a jump in the values its estimate may fall far into that jump. The bins tell
 * between which bounds the quantile must lie, by interpolating their edges as `percentile_cont` does the values.
 */
function withinBins(estimate: string, bins: string, q: number): string {
  const place = `${q}::float8 * (${TOTAL} - 1)`;
  const weight = `least(rank, ${place} + 1) - greatest(rank - size, ${place})`;
  const edge = (log: string): string => `sign(key::float8) * exp(least(greatest(${log}, ${TINY_LOG}), ${MAX_LOG}))`;
  // The margins keep a value that lies on an edge inside, however the logarithm rounds.
  const [outer, inner] = [edge("log + 1e-9"), `(log > ${TINY_LOG + 1})::int * ${edge(`log - ${WIDTH} - 1e-9`)}`];
  const weighted = `SELECT key, (abs(key) - ${OFFSET}) * ${WIDTH} AS log, ${weight} AS weight FROM (${RANKED}) ranked`;
  const bounds =
    `SELECT sum(weight * least(${inner}, ${outer})) AS low, sum(weight * greatest(${inner}, ${outer})) AS high` +
    ` FROM (${weighted}) weighted WHERE weight > 0`;
  return `(SELECT least(greatest(guess, low), high) FROM (VALUES (${estimate})) guessed (guess), ${asSketch(bins)}, LATERAL (${bounds}) bounds)`;
}

/** A bucket that format 1 wrote has none, and bins of only a part of the values would give false bounds. */
function binsBesideDigest(measure: MeasureInput): MergingFormula {
  const bins = binsOf(measure);
  return {
    ...bins,
    fromBuckets: (of) => `CASE WHEN count(${of("__bins")}) = count(${of("__digest")}) THEN ${bins.fromBuckets(of)} END`,
  };
}

export const quantile: Builders<Sketches>["quantile"] = (measure, sketches) => {
  const { number, finite } = finiteInput(measure);
  const exact = `percentile_cont(${measure.parameter}) WITHIN GROUP (ORDER BY ${number})${finite}`;
  if (!sketches.tdigest) return { value: { fromRows: exact } };
  const present = (digest: string): string => filter(`${digest} IS NOT NULL`);
  // A digest depends on the order of its input, so that order is fixed, or every sweep would see drift.
  const joined = (digest: string): string =>
    `tdigest(${digest} ORDER BY ${digest}::text COLLATE "C")${present(digest)}`;
  const digest: Formula = {
    fromRows: `tdigest(${number}, ${TDIGEST_COMPRESSION} ORDER BY ${number})${finite}`,
    fromBuckets: (of) => joined(of("__digest")),
    stored: { type: "tdigest", family: "other" },
  };
  // tdigest puts the value of rank i at (i - 0.5) / n, and percentile_cont at (i - 1) / (n - 1).
  const place = `(${measure.parameter}::float8 * (tdigest_count(digest) - 1) + 0.5) / tdigest_count(digest)`;
  // Format 1 stored the digest alone. Its tables can be read before a set-up has run `addMissingBins`.
  const { held, parameter: q = 0 } = measure;
  const bins = held.includes("__digest") && !held.includes("__bins") ? undefined : binsBesideDigest(measure);
  const fromBuckets: Formula["fromBuckets"] = (of) => {
    const guess = `(SELECT tdigest_percentile(digest, ${place}) FROM (VALUES (${joined(of("__digest"))})) whole (digest) WHERE digest IS NOT NULL)`;
    const estimate = bins ? withinBins(guess, bins.fromBuckets(of), q) : guess;
    // A nested quantile stores no value of its own.
    return measure.isNested
      ? estimate
      : `CASE count(${of("__digest")}) WHEN 1 THEN max(${of("")}) ELSE ${estimate} END`;
  };
  return { value: { fromRows: exact, fromBuckets }, state: { __digest: digest, ...(bins && { __bins: bins }) } };
};

export const approxQuantile: Builders["approxQuantile"] = (measure) => {
  const bins = binsOf(measure);
  const middle = `(abs(key) - ${OFFSET}) * ${WIDTH} - ln(${(GROWTH + 1) / 2}::float8)`;
  const found =
    `SELECT sign(key::float8) * exp(least(greatest(${middle}, ${MIN_LOG}), ${MAX_LOG})) FROM (${RANKED}) ranked` +
    ` WHERE rank >= ${measure.parameter}::float8 * ${TOTAL} ORDER BY place LIMIT 1`;
  const read = (state: string): string => `(SELECT (${found}) FROM ${asSketch(state)})`;
  return { value: readFrom("__bins", bins, read), state: { __bins: bins } };
};
