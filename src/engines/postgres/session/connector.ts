import pg from "pg";
import pgpass from "pgpass";
import { TidemarkError } from "../../../errors.js";
import { SECOND } from "../../../time/duration.js";
import { diagnoseTls } from "../../tls.js";
import { cannotConnect, type Failure, offersNoTls } from "./errors.js";
import { planTls, type TlsPlan } from "./tls.js";
import { type Host, parseUrl, type PostgresUrl, type SessionKind } from "./url.js";

export const CONNECT_MS = 10 * SECOND;
const KEEP_ALIVE_MS = 10 * SECOND;
/** The server is starting, stopping, or a standby that takes no connections. */
const CANNOT_CONNECT_NOW = "57P03";

/** What each `target_session_attrs` asks of a server. */
const CONDITIONS = {
  "read-write": "current_setting('transaction_read_only') = 'off'",
  "read-only": "current_setting('transaction_read_only') = 'on'",
  primary: "NOT pg_is_in_recovery()",
  standby: "pg_is_in_recovery()",
};

/** An open connection, and the way that led to it. */
export interface Link {
  readonly client: pg.Client;
  readonly host: Host;
  readonly tls: TlsPlan | undefined;
}

/** Opens connections as libpq does: host by host, with TLS first. */
export class Connector {
  readonly #url: PostgresUrl;
  #hosts: readonly Host[];

  constructor(url: string) {
    this.#url = parseUrl(url);
    this.#hosts = this.#url.hosts;
  }

  /** The host that answers is tried first from then on. */
  async open(): Promise<Link> {
    const { sessionKind } = this.#url;
    let failures: Failure[] = [];
    for (const kind of sessionKind === "prefer-standby" ? (["standby", "any"] as const) : [sessionKind]) {
      failures = [];
      for (const host of this.#hosts) {
        const link = await this.#tryHost(host, kind, failures);
        if (link) {
          this.#hosts = [host, ...this.#hosts.filter((other) => other !== host)];
          return link;
        }
        // A wrong password or a full server is no reason to move to a standby.
        const error = failures.at(-1)?.error;
        if (error instanceof pg.DatabaseError && error.code !== CANNOT_CONNECT_NOW) throw cannotConnect(failures);
      }
    }
    throw cannotConnect(failures);
  }

  /** Tries the other hosts first from now on. */
  tryLast(host: Host): void {
    this.#hosts = [...this.#hosts.filter((other) => other !== host), host];
  }

  /** A client that is not connected yet. */
  createClient(host: Host, tls: TlsPlan | undefined, more: pg.ClientConfig = {}): pg.Client {
    const client: pg.Client = new pg.Client({
      fallback_application_name: "tidemark",
      ...this.#url.config,
      ...host,
      password: this.#url.config.password || process.env.PGPASSWORD || (() => passwordFromFile(client)),
      // The driver hides `key` in the object that it is given, so each client gets a copy.
      ssl: tls ? { ...tls.options } : false,
      sslnegotiation: tls?.isDirect ? "direct" : "postgres",
      connectionTimeoutMillis: CONNECT_MS,
      keepAlive: true,
      keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
      types: { getTypeParser: () => (text: string) => text },
      ...more,
    });
    // A broken connection fails its next query, which is where it is handled.
    return client.on("error", () => {});
  }

  async #tryHost(
    host: Host,
    kind: Exclude<SessionKind, "prefer-standby">,
    failures: Failure[],
  ): Promise<Link | undefined> {
    // PostgreSQL has no TLS on a Unix socket.
    const plan = host.host.startsWith("/") ? undefined : planTls(this.#url.options);
    for (const tls of plan?.isOptional ? [plan, undefined] : [plan]) {
      const client = this.createClient(host, tls);
      try {
        await client.connect();
        if (kind !== "any") await checkKind(client, kind);
        return { client, host, tls };
      } catch (caught) {
        const error = caught as Error;
        client.connection.stream.destroy();
        if (tls?.isOptional && offersNoTls(error)) continue;
        failures.push({ host, tls, error });
        if (!tls || !mayWorkWithoutTls(error, tls)) break;
      }
    }
    return undefined;
  }
}

/** A certificate that fails its check never leads to an unencrypted connection. */
function mayWorkWithoutTls(error: Error, { options }: TlsPlan): boolean {
  // pg_hba.conf may have only a hostnossl line for this user.
  if (error instanceof pg.DatabaseError) return error.code === "28000";
  return !options.rejectUnauthorized && diagnoseTls(error) !== undefined;
}

async function checkKind(client: pg.Client, kind: keyof typeof CONDITIONS): Promise<void> {
  const query = { text: `SELECT WHERE ${CONDITIONS[kind]}`, query_timeout: CONNECT_MS };
  if ((await client.query(query)).rowCount === 1) return;
  throw new TidemarkError("UNREACHABLE", `it does not fit target_session_attrs=${kind}`, {
    hint: "List a host of that kind in the URL, or wait for the failover to end.",
  });
}

/** The driver reads ~/.pgpass too, but prints a deprecation warning into the log when it does. */
async function passwordFromFile({ host, port, database, user }: pg.Client): Promise<string> {
  const password = await new Promise<string | undefined>((resolve) => pgpass({ host, port, database, user }, resolve));
  if (password !== undefined) return password;
  throw new TidemarkError("FAILED", "it asks for a password, and none was given", {
    hint: "Put it in the URL, in PGPASSWORD or in ~/.pgpass.",
  });
}
