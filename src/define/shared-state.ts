import { canonical, canonicalState } from "./canonical.js";
import { hash } from "../hash.js";
import type { BuiltIn } from "../measures/measure.js";
import { traitsOf } from "../measures/traits.js";

/** Equal for measures that can share their state. It is a stored format, as part of column names and of signatures. */
export function stateKey(measure: BuiltIn): string {
  return hash([traitsOf(measure).sharedAs ?? measure.type, ...canonicalState(measure)]).slice(0, 8);
}

/**
 * The name of a column of shared state, such as `price_1a2b3c4d__sum`. No measure's name is in it, so the column stays
 * when any of the measures that share it is dropped or renamed.
 */
export function sharedColumn(measure: BuiltIn, suffix: string): string {
  const input = canonical(measure.column) ?? "rows";
  const label = /^[a-z]\w{0,29}$/.test(input) ? input : "input";
  return `${label}_${stateKey(measure)}${suffix || `__${measure.type.toLowerCase()}`}`;
}
