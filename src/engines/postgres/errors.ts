import { type ErrorCode, TidemarkError } from "../../errors.js";
import { leadingWords, withheld } from "../row-values.js";
import { tooManyValuesError } from "./measures/frequencies.js";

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
  // The user's own statement, such as DISCARD ALL, has dropped one of `PreparedStatements`. The retry has another session.
  [/^26000 .*\btidemark_\d/, "TRANSIENT"],
  // BAD_JOB makes the runner set the job up again, which gives a newly published target its replica identity.
  [/^55000 .*REPLICA IDENTITY/, "BAD_JOB"],
  [/^54000 index row/, "FAILED", "Shorten the value, or drop that index."],
  // The server would advise CASCADE, which drops the user's own objects.
  [/^2BP01/, "FAILED", "Drop or change what depends on it, and try again."],
];

export function translate(error: ServerError): TidemarkError {
  const overLimit = error.code === "22P02" && tooManyValuesError(error.message);
  if (overLimit) return overLimit;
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

/** By SQLSTATE: connections, transactions, rights, resources, locks and faults in a statement. None quotes a row. */
const HARMLESS = /^(08|0A|0L|0P|25|28|2B|3D|3F|40|42|53|54|55|57|58)/;
/** Except these, when they have no position in the statement. A cast to tsquery or regclass raises them for a row. */
const SYNTAX_OR_NAME = /^(42601|42602|42P01|42704|42883|3F000)/;
/** The message of a broken constraint names only tables and columns. The row is in its detail. */
const CONSTRAINT = /^23/;
/** A function may raise any text. */
const FROM_A_FUNCTION = /^(2F|38|39|P0)/;

/** The text of an error that may be logged and stored. Undefined when all of it may. */
function withoutRowValues(error: ServerError): string | undefined {
  const { message, code = "", detail, hint, position, routine } = error;
  const state = `SQLSTATE ${code}`;
  if (routine === "exec_stmt_raise" || FROM_A_FUNCTION.test(code)) return withheld("a function raised an error", state);
  if (HARMLESS.test(code) && (position || !SYNTAX_OR_NAME.test(code))) return undefined;
  const harmless = CONSTRAINT.test(code) ? message : leadingWords(message);
  return harmless === message && !detail && !hint ? undefined : withheld(harmless, state);
}

/** For `catch`: gives `fallback` after an error with one of these SQLSTATEs, and throws any other. */
export function fallbackOn<T>(states: readonly string[], fallback: T): (error: unknown) => T {
  return (error) => {
    if (hasState(error, ...states)) return fallback;
    throw error;
  };
}
