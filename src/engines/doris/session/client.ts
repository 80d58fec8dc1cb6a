import { throwInFull, TidemarkError } from "../../../errors.js";
import { DAY, SECOND } from "../../../time/duration.js";
import type { Row } from "../../engine.js";
import { type Address, formatHost, type Host } from "../../mysql-wire/address.js";
import { type Connection, LostReply, Refusal, type Reply } from "../../mysql-wire/connection.js";
import { withParams } from "../../mysql-wire/params.js";
import { Pool, type Pooled } from "../../mysql-wire/pool.js";
import type { Value } from "../../portable.js";
import type { Sink } from "../../source.js";
import type { Param, QueryResult } from "../../statement.js";
import { dorisDialect } from "../dialect.js";
import { DENIED, dorisError, NO_DATABASE, NO_MASTER } from "../errors.js";
import { unicodeSupportFor } from "../schema/names.js";
import { withHint } from "./hints.js";
import { checkSessionOptions, openSession, type Session, type SessionOptions, setStatement } from "./open.js";
import { lacksReplicas, Replicas } from "./replicas.js";
import { requiredFor } from "./variables.js";

export const QUERY_PORT = 9030;

/** What differs between the statements of different jobs. */
export interface Settings {
  /** Unset for the server's own. */
  readonly zone?: string;
  /** After this, the server cancels the statement. */
  readonly timeout: number;
}

/** For statements about state and metadata. */
export const METADATA: Settings = { zone: "UTC", timeout: 30 * SECOND };

/** How long to wait for a reply: the server's own timeout, and time for it to say so. */
export function replyTimeout({ timeout }: Settings): number {
  const seconds = Math.ceil(timeout / SECOND);
  return (seconds + Math.min(seconds, 15)) * SECOND;
}

export function isReplyLost(error: unknown): error is TidemarkError & { cause: LostReply } {
  return error instanceof TidemarkError && error.cause instanceof LostReply;
}

function isOverwrite(sql: string): boolean {
  return sql.startsWith("INSERT OVERWRITE");
}

/** Literals are written with backslash escapes. */
function sqlModeFor({ sql_mode: mode = "" }: Session["defaults"]): string {
  return mode.replace(/NO_BACKSLASH_ESCAPES,|,?NO_BACKSLASH_ESCAPES/i, "");
}

function changesFor({ defaults, current }: Session, { zone, timeout }: Settings, sql: string): [string, string][] {
  const seconds = String(Math.ceil(timeout / SECOND));
  const unicode = unicodeSupportFor(sql);
  const wanted = {
    ...requiredFor(defaults),
    sql_mode: sqlModeFor(defaults),
    time_zone: zone ?? defaults.time_zone ?? "",
    query_timeout: seconds,
    insert_timeout: seconds,
    // When this wait ends, an overwrite swaps its partitions in, though they look empty until its load is visible.
    ...(isOverwrite(sql) && { insert_visible_timeout_ms: String(7 * DAY) }),
    ...(unicode && { enable_unicode_name_support: unicode }),
  };
  return Object.entries(wanted).filter(([name, value]) => name in current && current[name] !== value);
}

/** Sends statements to one cluster. Every failure is a `TidemarkError`. */
export class Client {
  /** The database in the URL. */
  readonly database: string | undefined;
  /** The URL's host and port. */
  readonly place: string;
  readonly replicas: Replicas = new Replicas((sql) => this.rows(sql));
  readonly #pool: Pool<Session>;

  constructor(address: Address, options: SessionOptions = {}) {
    checkSessionOptions(options);
    this.database = address.database;
    this.place = formatHost(address.hosts[0] as Host);
    const isFinal = ({ message }: Refusal): boolean => DENIED.test(message) || NO_DATABASE.test(message);
    this.#pool = new Pool(address, { prepare: (connection) => openSession(connection, options), isFinal });
  }

  /** Sends a statement once. */
  send(sql: string, settings: Settings = METADATA): Promise<Reply> {
    const send = (text: string): Promise<Reply> =>
      this.#configured(text, settings, (connection) => connection.query(withHint(text), replyTimeout(settings)));
    return lacksReplicas(sql)
      ? this.replicas.create(sql, send)
      : send(sql).catch((error: unknown) => this.replicas.blameSetting(sql, error));
  }

  /** Hands over a SELECT's rows in batches, and throws unless the last has arrived. */
  stream(sql: string, settings: Settings, sink: Sink<Value[][]>): Promise<void> {
    return this.#configured(sql, settings, (connection) =>
      connection.stream(withHint(sql), replyTimeout(settings), sink),
    );
  }

  #configured<T>(sql: string, settings: Settings, work: (connection: Connection) => Promise<T>): Promise<T> {
    const send = async ({ connection, session }: Pooled<Session>): Promise<T> => {
      const changes = changesFor(session, settings, sql);
      if (changes.length > 0) {
        // A SET that fails may have changed some variables, so the connection cannot be used again.
        await connection.query(setStatement(changes), replyTimeout(settings)).catch((error: unknown) => {
          connection.close();
          throw error;
        });
        session.current = { ...session.current, ...Object.fromEntries(changes) };
      }
      return work(connection);
    };
    return this.#use(send, (session) => changesFor(session, settings, sql).length === 0);
  }

  /** For a statement that changes nothing, and so can be asked again of another front end. */
  async read(sql: string, settings: Settings = METADATA): Promise<Reply> {
    try {
      return await this.send(sql, settings);
    } catch (error) {
      if (isReplyLost(error) ? error.cause.wasSilent : !NO_MASTER.test(String(error))) throw error;
      return this.send(sql, settings);
    }
  }

  async rows(sql: string, settings: Settings = METADATA): Promise<Row[]> {
    return (await this.read(sql, settings)).rows;
  }

  /** The first column of a SHOW, whose heading differs from one database to the next. */
  async names(sql: string): Promise<string[]> {
    return (await this.rows(sql)).map((row) => Object.values(row)[0] ?? "");
  }

  /** For a user's statement, which gets the server's own settings and may change them. */
  sendAlone(sql: string, params: readonly Param[]): Promise<QueryResult> {
    const send = async ({ connection, session: { defaults } }: Pooled<Session>): Promise<QueryResult> => {
      const mode = sqlModeFor(defaults);
      if (params.length > 0 && mode !== (defaults.sql_mode ?? "")) {
        await connection.query(setStatement([["sql_mode", mode]]), replyTimeout(METADATA));
      }
      return connection.limitedQuery(withParams(dorisDialect, sql, params, defaults.time_zone ?? "UTC"));
    };
    return this.#use((pooled) => send(pooled).finally(() => pooled.connection.close())).catch(throwInFull);
  }

  close(): void {
    this.#pool.close();
  }

  async #use<T>(work: (pooled: Pooled<Session>) => Promise<T>, suits?: (session: Session) => boolean): Promise<T> {
    const send = (pooled: Pooled<Session>): Promise<T> =>
      work(pooled).catch((error: unknown) => {
        if (!NO_MASTER.test(String(error))) throw error;
        pooled.connection.close();
        this.#pool.demote(pooled.connection.host);
        throw error;
      });
    try {
      return await this.#pool.use(send, suits);
    } catch (error) {
      if (error instanceof Refusal) throw dorisError(error.message, error);
      if (!(error instanceof LostReply)) throw error;
      throw new TidemarkError("TRANSIENT", `the reply from Doris was lost (${error.message})`, { cause: error });
    }
  }
}
