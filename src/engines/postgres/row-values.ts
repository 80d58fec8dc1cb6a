import { leadingWords, withheld } from "../row-values.js";
import type { ServerError } from "./errors.js";

/** By SQLSTATE: connections, transactions, rights, resources, locks and faults in a statement. None quotes a row. */
const HARMLESS = /^(08|0A|0L|0P|25|28|2B|3D|3F|40|42|53|54|55|57|58)/;
/** Except these, when they have no position in the statement. A cast to tsquery or regclass raises them for a row. */
const SYNTAX_OR_NAME = /^(42601|42602|42P01|42704|42883|3F000)/;
/** The message of a broken constraint names only tables and columns. The row is in its detail. */
const CONSTRAINT = /^23/;
/** A function may raise any text. */
const FROM_A_FUNCTION = /^(2F|38|39|P0)/;

/** The text of an error that may be logged and stored. Undefined when all of it may. */
export function withoutRowValues({
  message,
  code = "",
  detail,
  hint,
  position,
  routine,
}: ServerError): string | undefined {
  const state = `SQLSTATE ${code}`;
  if (routine === "exec_stmt_raise" || FROM_A_FUNCTION.test(code)) return withheld("a function raised an error", state);
  if (HARMLESS.test(code) && (position || !SYNTAX_OR_NAME.test(code))) return undefined;
  const harmless = CONSTRAINT.test(code) ? message : leadingWords(message);
  return harmless === message && !detail && !hint ? undefined : withheld(harmless, state);
}
