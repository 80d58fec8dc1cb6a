import { badJob } from "../../../errors.js";
import { dorisDialect } from "../dialect.js";
import { isReserved } from "./variables.js";

/** A follower forwards an INSERT to the master without this session variable, but with its hints. */
const EXACT_BITMAPS = "/*+ SET_VAR(disable_streaming_preaggregations = true) */";

/** A view's readers have sessions of their own. Without statistics, Doris would drop the filter of `windowJoin`. */
export const VIEW_HINT =
  "/*+ SET_VAR(disable_streaming_preaggregations = true, enable_runtime_filter_prune = false) */";

/** No name holds a line break, so a load's first line is its table, label and columns. */
const OUTER_SELECT = /^(?:INSERT (?:INTO|OVERWRITE) [^\n]*\n)?SELECT /;
const TEXT_OR_HINT = new RegExp(String.raw`${dorisDialect.opaque.source}|(\/\*\+[^*]*\*\/)`, "g");

/** A job's own hint is applied after the session's variables and after `EXACT_BITMAPS`, so it would win. */
function checkHints(sql: string): void {
  for (const [, hint = EXACT_BITMAPS] of sql.matchAll(TEXT_OR_HINT)) {
    const name = [EXACT_BITMAPS, VIEW_HINT].includes(hint) ? undefined : hint.match(/\w+(?=\s*=)/g)?.find(isReserved);
    if (name === undefined) continue;
    throw badJob(`a SET_VAR hint sets ${name}, which could make results wrong`, "Remove that variable from the hint.");
  }
}

/** Adds `EXACT_BITMAPS` to each load from a query, which may read a view, and to each query that merges bitmaps. */
export function withHint(sql: string): string {
  if (sql.includes("/*+")) checkHints(sql);
  const isExposed = sql.startsWith("INSERT") || sql.includes("bitmap_union");
  return isExposed ? sql.replace(OUTER_SELECT, (start) => `${start}${EXACT_BITMAPS} `) : sql;
}
