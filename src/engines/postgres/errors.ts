import { type ErrorCode, TidemarkError } from "../../errors.js";
import { withoutRowValues } from "./row-values.js";

/** The fields of a server's error that both drivers give. */
export interface ServerError {
  readonly message: string;
  readonly code?: string | undefined;
  readonly detail?: string | undefined;
  readonly hint?: string | undefined;
  /** Where in the statement the fault is. */
  readonly position?: string | undefined;
  /** The function of the server that raised it. */
  readonly routine?: string | undefined;
}

/** By SQLSTATE. The first match wins. */
const MEANINGS: readonly [RegExp, ErrorCode, string?][] = [
  [/^57014/, "TOO_BIG", 'Index the time column, or raise the job\'s "timeout".'],
  [/^(53100|53400)/, "TOO_BIG", "Free some disk space, raise temp_file_limit or work_mem, or use a finer grain."],
  [/^(53200|54000)/, "TOO_BIG", "Give the server more memory, or use a finer grain."],
  [/^54011/, "BAD_JOB", "Split the job into several, with fewer columns each."],
  [/^55P03/, "LOCKED", "End the transaction that has one of the job's tables locked: pg_locks shows it."],
  [/^(08|40|57P0|53300|25P03|25006)/, "TRANSIENT"],
  [/^28/, "FAILED", "Check the user and password in the URL."],
  [/^3D000/, "FAILED", "Create the database, or correct the URL."],
  [/^42501/, "FAILED", "Grant that right to this user."],
  [/^(21000|23505)/, "FAILED", "Two rows had one key. Check keyColumns, and that nothing else writes to the target."],
  [/^(22001|22003)/, "FAILED", "If a value does not fit the target, widen that column. Nothing was written."],
  [/^23502/, "FAILED", "Let that column of the target hold NULL."],
  [/^(42|3F|0A)/, "BAD_JOB", "Check the job's tables, columns and SQL."],
];

/** For causes that share a SQLSTATE with others. These match the state, the message and the server's hint. */
const SPECIAL_MEANINGS: typeof MEANINGS = [
  // Two sessions created or altered one object at once, which IF NOT EXISTS does not prevent. The retry finds it there.
  [/^(23505 .*\bpg_\w+_index\b|XX000 tuple concurrently)/, "TRANSIENT"],
  // The tables are then looked at afresh, which gives a target that has just been published its replica identity.
  [/^55000 .*REPLICA IDENTITY/, "BAD_JOB"],
  [/^54000 index row/, "FAILED", "Shorten the value, or drop that index."],
  // The server would advise CASCADE, which drops the user's own objects.
  [/^2BP01/, "FAILED", "Drop or change what depends on it, and try again."],
];

export function translate(error: ServerError): TidemarkError {
  const [, code = "FAILED", hint] =
    SPECIAL_MEANINGS.find(([text]) => text.test(`${error.code} ${error.message} ${error.hint}`)) ??
    MEANINGS.find(([states]) => states.test(error.code ?? "")) ??
    [];
  const cause = code === "LOCKED" ? "another session holds a lock that it needs" : error.message;
  const message = error.detail ? `${cause} (${error.detail.slice(0, 300)})` : cause;
  const prefersServerHint = error.hint !== undefined && (code === "BAD_JOB" || hint === undefined);
  const details = { hint: prefersServerHint ? error.hint : hint, cause: { code: error.code } };
  const harmless = withoutRowValues(error);
  if (harmless === undefined) return new TidemarkError(code, message, details);
  // The server's hint may quote the row too.
  const privateMessage = prefersServerHint ? `${message}. ${error.hint}` : message;
  return new TidemarkError(code, harmless, { ...details, hint, privateMessage });
}

/** The SQLSTATE of a server's refusal. Empty for any other failure. */
export function sqlState(error: unknown): string {
  return (error instanceof TidemarkError && (error.cause as ServerError | undefined)?.code) || "";
}

export function hasState(error: unknown, ...states: string[]): boolean {
  return states.includes(sqlState(error));
}
