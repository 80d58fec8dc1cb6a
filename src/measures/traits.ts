import { type Column, measuresIn } from "../define/sql.js";
import { APPROX_COUNT_DISTINCT } from "./approx-count-distinct.js";
import { APPROX_QUANTILE } from "./approx-quantile.js";
import { AVG } from "./avg.js";
import { BLOOM } from "./bloom.js";
import { COUNT } from "./count.js";
import { COUNT_BY } from "./count-by.js";
import { COUNT_DISTINCT } from "./count-distinct.js";
import { COUNT_MIN } from "./count-min.js";
import { FIRST } from "./first.js";
import { HISTOGRAM } from "./histogram.js";
import { LAST } from "./last.js";
import { MAX } from "./max.js";
import type { BuiltIn, MeasureTraits, MeasureType, Merge } from "./measure.js";
import { MIN } from "./min.js";
import { QUANTILE } from "./quantile.js";
import { SUM } from "./sum.js";
import { TOP_K } from "./top-k.js";
import { VARIANCE } from "./variance.js";

const TRAITS: Record<MeasureType, MeasureTraits> = {
  count: COUNT,
  sum: SUM,
  min: MIN,
  max: MAX,
  avg: AVG,
  variance: VARIANCE,
  stddev: VARIANCE,
  first: FIRST,
  last: LAST,
  countDistinct: COUNT_DISTINCT,
  approxCountDistinct: APPROX_COUNT_DISTINCT,
  quantile: QUANTILE,
  approxQuantile: APPROX_QUANTILE,
  histogram: HISTOGRAM,
  topK: TOP_K,
  countBy: COUNT_BY,
  bloom: BLOOM,
  countMin: COUNT_MIN,
};

/** These have no state of their own. They merge if the measures that are nested in them do. */
const COMPOSITES: Record<"sql" | "ratio", MeasureTraits> = {
  sql: { state: {}, final: "unknown" },
  ratio: { state: {}, final: "fraction" },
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
  pick: { isPortable: true, needsNoSort: false, isExact: true },
  union: { isPortable: false, needsNoSort: false, isExact: true },
  digest: { isPortable: false, needsNoSort: false, isExact: false },
  sparse: { isPortable: false, needsNoSort: true, isExact: true },
};

interface AnyMeasure {
  readonly type: MeasureType | keyof typeof COMPOSITES;
  readonly column?: Column | undefined;
}

export function isBuiltIn<Given extends AnyMeasure>(measure: Given): measure is Given & BuiltIn {
  return !(measure.type in COMPOSITES);
}

export function traitsOf({ type }: AnyMeasure): MeasureTraits {
  return type === "sql" || type === "ratio" ? COMPOSITES[type] : TRAITS[type];
}

/** The measure itself or, for `sql` and `ratio`, the measures that are nested in it. */
export function builtInsOf(measure: AnyMeasure): BuiltIn[] {
  if (isBuiltIn(measure)) return [measure];
  return typeof measure.column === "object" ? (measuresIn(measure.column) as BuiltIn[]) : [];
}

/** False for a measure that merges on no engine. */
export function hasState(measure: AnyMeasure): boolean {
  return builtInsOf(measure).length > 0;
}

/** Whether the measure has state, and all of that state has this trait. */
export function stateHas(measure: AnyMeasure, trait: keyof MergeTraits): boolean {
  const merges = builtInsOf(measure).flatMap((builtIn) => Object.values(traitsOf(builtIn).state));
  return merges.length > 0 && merges.every((merge) => MERGES[merge][trait]);
}
