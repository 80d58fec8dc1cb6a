import type { Refusal } from "../mysql-wire/connection.js";
import { leadingWords, withheld } from "../row-values.js";

/** What SIGNAL raises by default, and the numbers above the server's own, which a function may choose. */
function isFromFunction(errno: number): boolean {
  return errno === 1643 || errno === 1644 || errno >= 5000;
}

/** The text that may be logged and stored, of an error that may be about a row. */
export function withoutRowValues({ message, errno }: Refusal): string {
  const harmless = isFromFunction(errno) ? "a function raised an error" : leadingWords(message);
  return harmless === message ? message : withheld(harmless, `error ${errno}`);
}
