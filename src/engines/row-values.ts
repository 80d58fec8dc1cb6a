/** A server's error, cut to what cannot be a value of a row, with a note that says so. */
export function withheld(harmless: string, code: string): string {
  return `${harmless} [${[code, "row values withheld"].filter(Boolean).join("; ")}]`.trim();
}

/** A server's own messages start with fixed words, and put a value after a quote, a colon or a bracket, or as digits. */
export function leadingWords(message: string): string {
  return (/^[\p{L} ,/_-]*/u.exec(message)?.[0] ?? "").replace(/[ ,-]+$/, "");
}
