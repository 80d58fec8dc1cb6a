import pg from "pg";
import { describeError, TidemarkError } from "../../../errors.js";
import { diagnoseTls } from "../../tls.js";
import { translate } from "../errors.js";
import { type TlsPlan, tlsRemedy } from "./tls.js";
import { formatHost, type Host } from "./url.js";

/** One try at a host, and how it failed. */
export interface Failure {
  readonly host: Host;
  readonly tls: TlsPlan | undefined;
  readonly error: Error;
}

interface Explanation {
  readonly code: "FAILED" | "UNREACHABLE";
  readonly reason: string;
  readonly hint: string | undefined;
}

const FEWER = 'or lower "concurrency" in the config. Each runner opens its own connections.';

/** Refusals whose SQLSTATE has several causes. The first match wins. */
const REMEDIES: readonly [RegExp, string][] = [
  [/^53300 .*for role/, `Raise the role's limit with ALTER ROLE … CONNECTION LIMIT, ${FEWER}`],
  [/^53300 .*for database/, `Raise the database's limit with ALTER DATABASE … CONNECTION LIMIT, ${FEWER}`],
  [/^53300/, `Raise max_connections on the server, ${FEWER}`],
  [/^28000 .*certificate/, "Set sslcert and sslkey in the URL to this user's client certificate and its key."],
  [/^28000 .*pg_hba/, "Allow this host, user and database in pg_hba.conf. If it has only hostssl, do not disable TLS."],
];

export function offersNoTls(error: Error): boolean {
  return error.message === "The server does not support SSL connections";
}

function explain({ error, tls }: Failure): Explanation {
  if (error instanceof pg.DatabaseError) {
    const { code, hint } = translate(error);
    const remedy = REMEDIES.find(([pattern]) => pattern.test(`${error.code} ${error.message}`))?.[1];
    return { code: code === "FAILED" ? code : "UNREACHABLE", reason: error.message, hint: remedy ?? hint };
  }
  if (error instanceof TidemarkError) {
    return { code: error.code === "FAILED" ? "FAILED" : "UNREACHABLE", reason: error.message, hint: error.hint };
  }
  if (offersNoTls(error)) {
    const hint = "Turn ssl on at the server. To connect unencrypted, set sslmode=disable in the URL.";
    return { code: "FAILED", reason: "it does not offer TLS, which the URL or a PGSSL variable asks for", hint };
  }
  const diagnosis = tls && diagnoseTls(error);
  if (diagnosis) {
    // A server that is going down also breaks off a handshake.
    const code = diagnosis.problem === "handshake" ? "UNREACHABLE" : "FAILED";
    return { code, reason: diagnosis.reason, hint: tlsRemedy(diagnosis.problem, tls) };
  }
  const reason = describeError(error) || ((error as NodeJS.ErrnoException).code ?? "");
  return { code: "UNREACHABLE", reason, hint: undefined };
}

export function cannotConnect(failures: readonly Failure[]): TidemarkError {
  const explained = failures.map((failure) => ({ ...explain(failure), place: formatHost(failure.host) }));
  const reasons = new Set(explained.map(({ place, reason }) => `at ${place}: ${reason}`));
  const hints = new Set(explained.flatMap(({ hint }) => hint ?? []));
  return new TidemarkError(
    explained.every(({ code }) => code === "FAILED") ? "FAILED" : "UNREACHABLE",
    `cannot connect to PostgreSQL ${[...reasons].join("; ")}`,
    { hint: [...hints].join(" ") || "Check that it is running, and the URL's host and port." },
  );
}
