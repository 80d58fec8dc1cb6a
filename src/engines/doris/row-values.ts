import { withheld } from "../row-values.js";

/** A verdict on data. Its text may quote a value, with or without quotes. */
const ABOUT_DATA = /INVALID_ARGUMENT|DATA_QUALITY_ERROR|RUNTIME_ERROR|first_error_msg|src line|\bcast\b.*['"]/is;

/**
 * The text of an error that may be logged and stored. Undefined when all of it may. `known` is the pattern that sorted
 * the error, if any did. It must match before the first quote, since a value may hold the same words.
 */
export function withoutRowValues(text: string, known: RegExp | undefined, isAboutRows: boolean): string | undefined {
  const [unquoted = ""] = text.split(/'(?!s )|"/, 1);
  const phrase = known?.exec(unquoted)?.[0];
  if (phrase && !isAboutRows && !ABOUT_DATA.test(text)) return undefined;
  const status = /^(?:\([\w.:-]*\))?\[([A-Z_]+|E-?\d+)\]/.exec(text)?.[1] ?? "";
  return withheld((isAboutRows && phrase) || "the statement failed", status);
}
