// The measure functions. `src/index.ts` makes all of this public.
export { approxCountDistinct } from "./approx-count-distinct.js";
export { avg } from "./avg.js";
export { count } from "./count.js";
export { countDistinct } from "./count-distinct.js";
export { last } from "./last.js";
export { max } from "./max.js";
export type { Measure } from "./measure.js";
export { min } from "./min.js";
export { quantile } from "./quantile.js";
export { sum } from "./sum.js";
export { topK } from "./top-k.js";
