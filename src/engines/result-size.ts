import { LIMITS } from "../define/limits.js";
import { badUsage, type TidemarkError } from "../errors.js";

/** What a value costs in memory beside its text. */
const BYTES_PER_VALUE = 20;

/** Adds up the result of a user's statement as its rows arrive, so that one too large to hold is given up early. */
export class ResultSize {
  #rows = 0;
  #bytes = 0;

  /** False once the result is over a limit. */
  add(row: readonly (string | null)[]): boolean {
    this.#rows += 1;
    for (const value of row) this.#bytes += BYTES_PER_VALUE + (value?.length ?? 0);
    return this.#rows <= LIMITS.resultRows && this.#bytes <= LIMITS.resultBytes;
  }
}

export function resultTooLarge(): TidemarkError {
  return badUsage(
    `the result is over the limit of ${LIMITS.resultRows.toLocaleString("en-US")} rows or ${LIMITS.resultBytes / 1e6} MB`,
    "Add a LIMIT, or export with the database's own client. If the statement also writes, check whether it did.",
  );
}
