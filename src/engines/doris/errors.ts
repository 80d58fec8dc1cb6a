import { type ErrorCode, TidemarkError } from "../../errors.js";
import { withheld } from "../row-values.js";

export const LABEL_USED: RegExp = /has already been used/i;
export const NO_MASTER: RegExp = /Node catalog is not ready|Failed to get master client|forward to master/i;
export const NO_DATABASE: RegExp = /Unknown database|Database \[.*\] does not exist/i;
export const NO_TABLE: RegExp = new RegExp(`does not exist in database|Unknown table|${NO_DATABASE.source}`, "i");
export const DENIED: RegExp = /Access denied|command denied|Permission denied/i;
export const UNFIT_ROWS: RegExp =
  /filtered data|unqualified data|out of range for type|Arithmetic overflow when converting|too long than schema|null value for not null column|no partition for this tuple/i;
export const COLUMN_EXISTS: RegExp = /column which already exists|Duplicate column/i;
export const TIMED_OUT: RegExp = /time ?out|timed out/i;
export const TOO_FEW_BACK_ENDS: RegExp = /Failed to find enough (backend|host)|replication num should be less/i;

/** Doris may list no back end in its details. But if it cannot place even one replica, none is usable. */
export const BACK_END_DOWN: RegExp =
  /not exists or dead|not exist or not alive|process epoch changed|No available backends|isAlive=false|available backend num is 0\b|backend \d+ is down|replication num: 1, storage medium|StatusRuntimeException: UNAVAILABLE/i;

const CONFIGURATION =
  /Unknown column|is not found in table|mismatched input|no viable alternative|extraneous input|Syntax error|need to specify the sequence column|Can not found function|Can not find the compatibility function|is ambiguous|not in aggregate's output|No database selected|Incorrect \w+ name|incorrect time zone|can ?not cast/i;

/** Nearly every error has the number 1105, so only its text tells them apart. The first match counts. */
const KINDS: readonly (readonly [RegExp, ErrorCode, string?])[] = [
  [DENIED, "FAILED", "Check the user, the password and the grants."],
  // These quote the user's own text, which may hold any of the words below.
  [CONFIGURATION, "BAD_JOB", "Check the job's names and SQL."],
  [NO_TABLE, "BAD_JOB", "Check the job's names, and the database in the URL."],
  [UNFIT_ROWS, "FAILED", "Make the target's columns and partitions hold these rows."],
  [/max_auto_partition_num/i, "FAILED", "Drop old partitions, or raise that setting."],
  [/exceed limit usage/i, "FAILED", "Free some disk space on the back ends."],
  // These messages also match TOO_FEW_BACK_ENDS, so they come first.
  [BACK_END_DOWN, "TRANSIENT", "Check that every back end is alive."],
  // Doris does not tell a dead back end from one that never was. `Replicas` can, for a new table.
  [TOO_FEW_BACK_ENDS, "TRANSIENT", "Check that as many back ends are alive as the table has replicas."],
  [NO_MASTER, "TRANSIENT"],
  [/(?<![\w-])E?-235\b|version count.*exceed limit|TOO_MANY_VERSION/i, "TRANSIENT", "Compaction is behind."],
  [/sys memory check failed|process memory not enough/i, "TRANSIENT", "A back end is short of memory."],
  [/(?<![\w-])E?-238\b|TOO_MANY_SEGMENTS|MEM_LIMIT_EXCEEDED|memory tracker limit exceeded/i, "TOO_BIG"],
  [
    /No backend (load )?available|no scanNode Backend|unhealthy backend|has few replicas|no queryable replicas|Not connected to|(?<![\w-])E?-(214|230)\b|RpcException|rpc time/i,
    "TRANSIENT",
  ],
  [
    /current running txns on db|is not NORMAL|Not allowed running Insert Overwrite|Reach limit of connections|Too many connections/i,
    "TRANSIENT",
  ],
  [TIMED_OUT, "TOO_BIG", 'If one bucket takes this long, raise the job\'s "timeout".'],
  [LABEL_USED, "TRANSIENT"],
];

/** A message about data. It may hold a row's value, with or without quotes. */
const ABOUT_DATA = /INVALID_ARGUMENT|DATA_QUALITY_ERROR|RUNTIME_ERROR|first_error_msg|src line|\bcast\b.*['"]/is;

/** The text that may be logged and stored. `known` must match before the first quote: a value may hold the same words. */
function withoutRowValues(text: string, known: RegExp | undefined): string {
  const [unquoted = ""] = text.split(/'(?!s )|"/, 1);
  const phrase = known?.exec(unquoted)?.[0];
  if (phrase && known !== UNFIT_ROWS && !ABOUT_DATA.test(text)) return text;
  const status = /^(?:\([\w.:-]*\))?\[([A-Z_]+|E-?\d+)\]/.exec(text)?.[1] ?? "";
  return withheld((known === UNFIT_ROWS && phrase) || "the statement failed", status);
}

/** Gives a message from Doris the code that says whether to retry, split or stop. */
export function dorisError(text: string, cause?: unknown): TidemarkError {
  const detail = text.replaceAll(/errCode = \d+, detailMessage = /g, "").trim();
  const [known, code = "FAILED", hint] = KINDS.find(([pattern]) => pattern.test(detail)) ?? [];
  const harmless = withoutRowValues(detail, known);
  return new TidemarkError(code, `Doris says: ${harmless}`, { hint, cause, privateMessage: `Doris says: ${detail}` });
}

export function says(error: unknown, pattern: RegExp): boolean {
  return error instanceof Error && pattern.test(error instanceof TidemarkError ? error.privateMessage : error.message);
}

/** For `catch`: gives `fallback` if the error matches `pattern`, and throws any other. */
export function fallbackOn<T>(pattern: RegExp, fallback: T): (error: unknown) => T {
  return (error) => {
    if (says(error, pattern)) return fallback;
    throw error;
  };
}
