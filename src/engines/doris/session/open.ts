import { type ConnectionOptions, DORIS_SESSION_FIELDS } from "../../../define/config.js";
import { badUsage } from "../../../errors.js";
import { SECOND } from "../../../time/duration.js";
import { formatHost } from "../../mysql-wire/address.js";
import { type Connection, Refusal } from "../../mysql-wire/connection.js";
import { id, quote } from "../dialect.js";
import { dorisError, NO_MASTER } from "../errors.js";
import { checkGlobals, checkVersionCache, isCloud, isReserved, type Variables } from "./variables.js";

const SET_UP_MS = 10 * SECOND;

export type SessionOptions = Pick<ConnectionOptions, (typeof DORIS_SESSION_FIELDS)[number]>;

export interface Session {
  /** The server's values, with the user's `sessionVariables` applied. */
  readonly defaults: Variables;
  current: Variables;
}

export function setStatement(assignments: readonly (readonly [string, string])[]): string {
  const list = assignments.map(
    ([name, value]) => `${name} = ${/^(\d+|true|false)$/.test(value) ? value : quote(value)}`,
  );
  return `SET ${list.join(", ")}`;
}

export function checkSessionOptions({ sessionVariables = {} }: SessionOptions): void {
  const name = Object.keys(sessionVariables).find(isReserved);
  if (name === undefined) return;
  throw badUsage(
    `"sessionVariables" sets ${name}, which could make results wrong`,
    /timeout|_time$|^time_zone$/i.test(name) ? 'Remove it, and use the job\'s "timeout" or "timeZone".' : "Remove it.",
  );
}

/** Each statement that the options ask for, after the field that it comes from. */
function statementsFor({ sessionVariables = {}, workloadGroup, computeGroup }: SessionOptions): [string, string][] {
  const statements = Object.entries(sessionVariables).map(([name, value]): [string, string] => [
    `sessionVariables.${name}`,
    setStatement([[name, String(value)]]),
  ]);
  if (workloadGroup) statements.push(["workloadGroup", `SET workload_group = ${quote(workloadGroup)}`]);
  if (computeGroup) statements.push(["computeGroup", `USE @${id(computeGroup)}`]);
  return statements;
}

async function readVariables(connection: Connection): Promise<Variables> {
  const { rows } = await connection.query("SHOW VARIABLES", SET_UP_MS);
  const variables: Variables = Object.fromEntries(rows.map((row) => [row.Variable_name, row.Value ?? ""]));
  const server = `the server at ${formatHost(connection.host)}`;
  // StarRocks does not name itself in its version, and shares many variables with Doris, but not this one.
  if ("pipeline_dop" in variables) {
    throw badUsage(
      `${server} is StarRocks, which Tidemark does not support`,
      "Its tables and loads differ from those of Apache Doris. Give the URL of a Doris front end.",
    );
  }
  if (!("insert_timeout" in variables)) {
    throw badUsage(`${server} is not Apache Doris`, "Give the query port of a front end, usually 9030.");
  }
  checkGlobals(variables);
  checkVersionCache(variables, rows);
  return variables;
}

/** Checks a new connection's server, and applies the user's options. */
export async function openSession(connection: Connection, options: SessionOptions): Promise<Session> {
  const globals = await readVariables(connection);
  if (options.computeGroup && !isCloud(globals)) {
    throw badUsage(
      '"computeGroup" is set, but this Doris does not separate storage from compute',
      'Remove it. To limit what the jobs use, set "workloadGroup".',
    );
  }
  const statements = statementsFor(options);
  for (const [field, sql] of statements) {
    await connection.query(sql, SET_UP_MS).catch((error: unknown) => {
      if (!(error instanceof Refusal) || NO_MASTER.test(error.message)) throw error;
      const reason = dorisError(error.message).privateMessage;
      throw badUsage(`"${field}" was refused. ${reason}`, "Correct it in the connection.");
    });
  }
  // Setting one variable can change another, and `REQUIRED` must be set on top of what they really are.
  const defaults = options.sessionVariables ? await readVariables(connection) : globals;
  return { defaults, current: defaults };
}
