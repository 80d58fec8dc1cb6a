import type { Password } from "../../../define/config.js";
import { StateSchema } from "../state-schema.js";
import { Connector, type Session } from "./connector.js";
import type { Driver, Work } from "./driver.js";
import { PreparedStatements } from "./prepared.js";
import { SessionPool } from "./sessions.js";
import { connectionOn } from "./statements.js";

/** Connections to a PostgreSQL server. PgBouncer may sit between, so only `PreparedStatements` outlast a transaction. */
export class PoolDriver implements Driver {
  readonly lanes = 2;
  readonly isEmbedded = false;
  readonly state: StateSchema;
  readonly #connector: Connector;
  readonly #pool: SessionPool;
  readonly #prepared = new WeakMap<Session, PreparedStatements>();

  constructor(url: string, stateSchema?: string, password?: Password) {
    this.state = new StateSchema(stateSchema);
    this.#connector = new Connector(url, password);
    this.#pool = new SessionPool(this.#connector);
  }

  connect<T>(work: Work<T>): Promise<T> {
    return this.#pool.use((session) => {
      const connection = connectionOn(session, {
        createProbe: () => this.#connector.createProbe(session),
        onReadOnly: () => {
          // After a failover, another of the URL's hosts is the primary.
          this.#connector.tryLast(session.host);
          this.#pool.retireAll();
        },
        // After one connection is lost, the others may be half-open.
        onLost: () => this.#pool.retireAll(),
      });
      if (!this.#prepared.has(session)) this.#prepared.set(session, new PreparedStatements(connection.processId));
      return work({ ...connection, prepared: this.#prepared.get(session) });
    });
  }

  close(): Promise<void> {
    return this.#pool.close();
  }
}
