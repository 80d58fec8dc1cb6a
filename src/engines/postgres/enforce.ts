import { block, literal } from "./dialect.js";
import type { Connection } from "./session/driver.js";

/**
 * A statement that fails if `check` gives a row, with that row's text. It is sent with COMMIT: by then the transaction
 * has locked each table that it used, so none can change after the check. The error is a `BAD_JOB`, so the job is set
 * up again. With a `connection`, the check may be prepared there.
 */
export function enforce(check: string | undefined, connection?: Connection): string {
  if (check === undefined) return "";
  return `${block(`DECLARE fault text; BEGIN EXECUTE ${literal(connection?.prepared?.reuse(check) ?? check)} INTO fault;
  IF fault IS NOT NULL THEN RAISE wrong_object_type USING MESSAGE = fault; END IF;`)};`;
}
