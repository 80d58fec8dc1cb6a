import { APPROX_COUNT_DISTINCT } from "./approx-count-distinct.js";
import { AVG } from "./avg.js";
import { COUNT } from "./count.js";
import { COUNT_DISTINCT } from "./count-distinct.js";
import { LAST } from "./last.js";
import { MAX } from "./max.js";
import type { MeasureTraits, MeasureType, Merge } from "./measure.js";
import { MIN } from "./min.js";
import { QUANTILE } from "./quantile.js";
import { SUM } from "./sum.js";
import { TOP_K } from "./top-k.js";

const TRAITS: Record<MeasureType, MeasureTraits> = {
  count: COUNT,
  sum: SUM,
  min: MIN,
  max: MAX,
  avg: AVG,
  last: LAST,
  countDistinct: COUNT_DISTINCT,
  approxCountDistinct: APPROX_COUNT_DISTINCT,
  quantile: QUANTILE,
  topK: TOP_K,
};

/** An aggregate that the user wrote with the `sql` tag. */
const SQL: MeasureTraits = {
  state: {},
  final: "unknown",
  queueAlternative: "Build it from count, sum, min, max, avg or last, whose column may be a sql expression.",
};

export const MEASURE_TYPES = Object.keys(TRAITS) as MeasureType[];

interface MergeTraits {
  /** The state is ordinary numbers, times or text, so an engine can merge what another engine computed. */
  readonly isPortable: boolean;
  /** The state is computed without sorting the rows. */
  readonly needsNoSort: boolean;
  /** Merging in steps gives the same state as computing it from all the rows at once. */
  readonly isExact: boolean;
}

const MERGES: Record<Merge, MergeTraits> = {
  count: { isPortable: true, needsNoSort: true, isExact: true },
  sum: { isPortable: true, needsNoSort: true, isExact: true },
  min: { isPortable: true, needsNoSort: true, isExact: true },
  max: { isPortable: true, needsNoSort: true, isExact: true },
  latest: { isPortable: true, needsNoSort: false, isExact: true },
  union: { isPortable: false, needsNoSort: false, isExact: true },
  digest: { isPortable: false, needsNoSort: false, isExact: false },
};

interface Typed {
  readonly type: MeasureType | "sql";
}

export function traitsOf({ type }: Typed): MeasureTraits {
  return type === "sql" ? SQL : TRAITS[type];
}

/** False for a measure that merges on no engine. */
export function hasState(measure: Typed): boolean {
  return Object.keys(traitsOf(measure).state).length > 0;
}

/** Whether the measure has state, and all of that state has this trait. */
export function stateHas(measure: Typed, trait: keyof MergeTraits): boolean {
  return hasState(measure) && Object.values(traitsOf(measure).state).every((merge) => MERGES[merge][trait]);
}
