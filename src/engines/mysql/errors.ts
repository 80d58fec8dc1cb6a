import { type ErrorCode, TidemarkError } from "../../errors.js";
import { LostReply, Refusal } from "../mysql-wire/connection.js";
import { leadingWords, withheld } from "../row-values.js";

/** By error number. */
const MEANINGS: readonly [readonly number[], ErrorCode, string?][] = [
  [[1969, 3024], "TOO_BIG", 'Index the time column, or raise the job\'s "timeout".'],
  [[1037, 1038, 1041, 1114], "TOO_BIG", "Give the server more memory, or use a finer grain."],
  [[1040], "TRANSIENT", 'Raise max_connections on the server, or lower "concurrency" in the config.'],
  [[1203, 1226], "TRANSIENT", 'Raise that limit for this user, or lower "concurrency" in the config.'],
  [[3159], "FAILED", "The server takes only TLS. Remove ssl-mode=DISABLED or ssl=false from the URL."],
  [[1205], "LOCKED", "End the statement that has the source locked: SHOW PROCESSLIST shows it."],
  [[1053, 1213, 1317, 1412, 1927], "TRANSIENT"],
  [[1345], "FAILED", "Grant SHOW VIEW on the view, and SELECT on its tables."],
  [[1045], "FAILED", "Check the user and the password, and whether the account requires TLS or a client certificate."],
  [[1044, 1049, 1130, 1142, 1143, 1698], "FAILED", "Check the user, the password, the database and the grants."],
  [
    [1046, 1052, 1054, 1055, 1056, 1060, 1064, 1111, 1140, 1146, 1253, 1267, 1305, 1582, 1630],
    "BAD_JOB",
    "Check the job's tables, columns and SQL.",
  ],
];

export function meaningOf({ errno }: Refusal): [ErrorCode, string | undefined] {
  const [, code = "FAILED", hint] = MEANINGS.find(([numbers]) => numbers.includes(errno)) ?? [];
  return [code, hint];
}

/** The text that may be logged and stored, of an error that may be about a row. */
function withoutRowValues({ message, errno }: Refusal): string {
  // What SIGNAL raises by default, and the numbers above the server's own, which a function may choose.
  const isFromFunction = errno === 1643 || errno === 1644 || errno >= 5000;
  const harmless = isFromFunction ? "a function raised an error" : leadingWords(message);
  return harmless === message ? message : withheld(harmless, `error ${errno}`);
}

export function translate(error: unknown): never {
  if (error instanceof LostReply) throw new TidemarkError("TRANSIENT", `lost the connection to ${error.message}`);
  if (!(error instanceof Refusal)) throw error;
  const [code, hint] = meaningOf(error);
  // None of the errors in MEANINGS quotes a row.
  const isKnown = code !== "FAILED" || hint !== undefined;
  const harmless = isKnown ? error.message : withoutRowValues(error);
  throw new TidemarkError(code, `MySQL says: ${harmless}`, { hint, privateMessage: `MySQL says: ${error.message}` });
}
