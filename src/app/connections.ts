import { resolve } from "node:path";
import { type ConnectionOptions, DORIS_SESSION_FIELDS } from "../define/config.js";
import { suggest } from "../define/fields.js";
import type { Job } from "../define/job.js";
import type { Database, Target } from "../engines/engine.js";
import { across } from "../engines/transfer/across.js";
import { badJob, badUsage } from "../errors.js";

const FORMS =
  'Write "postgres://user:password@host:5432/db", "doris://user:password@host:9030/db", "embedded:./folder" or, for a source, "mysql://…".';

/** Opens each connection's engine when it is first needed, and loads only that engine's driver. */
export class Connections {
  readonly #options: Readonly<Record<string, ConnectionOptions>>;
  readonly #folder: string;
  readonly #engines = new Map<string, Promise<Database>>();

  /** An embedded database's path is relative to `folder`. */
  constructor(options: Readonly<Record<string, ConnectionOptions>>, folder: string) {
    this.#options = options;
    this.#folder = folder;
  }

  engine(name: string): Promise<Database> {
    const engine = this.#engines.get(name) ?? this.#open(name);
    this.#engines.set(name, engine);
    return engine;
  }

  /** Where a job's targets are. It reads the source from its own connection if that is another. */
  async targetOf({ connection, source }: Job): Promise<Target> {
    const [home, origin] = await Promise.all([this.engine(connection), this.engine(source.connection)]);
    if (!home.target) {
      throw badJob(
        "MySQL can only be a source",
        'Put the target on a Postgres or Doris connection: target: { table: "…", connection: "…" }.',
      );
    }
    return this.#place(connection) === this.#place(source.connection) ? home.target : across(origin, home, home.target);
  }

  /** Two names may lead to one database, and a job that held its only connection could not read from it. */
  #place(name: string): string | undefined {
    return this.#options[name]?.url?.replace(/^embedded:(.*)$/is, (_, path: string) =>
      resolve(this.#folder, path.trim()),
    );
  }

  /** The connections that have a URL. */
  get names(): string[] {
    return Object.keys(this.#options).filter((name) => this.#options[name]?.url);
  }

  async close(): Promise<void> {
    const engines = await Promise.allSettled(this.#engines.values());
    this.#engines.clear();
    await Promise.all(engines.map(async (engine) => engine.status === "fulfilled" && engine.value.close()));
  }

  async #open(name: string): Promise<Database> {
    const options = Object.hasOwn(this.#options, name) ? this.#options[name] : undefined;
    if (!options && name !== "default") {
      throw badJob(`there is no connection "${name}" in the config`, suggest(name, Object.keys(this.#options)));
    }
    const url = options?.url;
    if (!url) {
      const ways = name === "default" ? "Pass --url, set TIDEMARK_URL, or set it" : "Set it";
      throw badUsage(
        `the connection "${name}" has no URL`,
        `${ways} in tidemark.config.ts. If it comes from a variable, check its name.`,
      );
    }
    // The URL itself is never shown, since it may hold a password.
    const [, scheme = "", rest = ""] = /^([a-z]+):(.*)$/is.exec(url) ?? [];
    const kind = scheme.toLowerCase();
    const foreign = kind === "doris" ? undefined : DORIS_SESSION_FIELDS.find((field) => options[field] !== undefined);
    if (foreign) throw badUsage(`the connection "${name}" sets "${foreign}", which only Doris takes`, "Remove it.");
    if (kind === "embedded" && rest.trim() !== "") {
      const [{ EmbeddedDriver }, { createPostgresEngine }] = await Promise.all([
        import("../engines/embedded/driver.js"),
        import("../engines/postgres/engine.js"),
      ]);
      return createPostgresEngine(new EmbeddedDriver(resolve(this.#folder, rest.trim())));
    }
    if (!["postgres", "postgresql", "doris", "mysql"].includes(kind) || !rest.startsWith("//")) {
      throw badUsage(`the URL of the connection "${name}" is of no known kind`, FORMS);
    }
    checkEscaping(name, url, kind.startsWith("postgres"));
    if (kind === "mysql") {
      const { createMysqlEngine } = await import("../engines/mysql/engine.js");
      return createMysqlEngine({ ...options, url: kind + url.slice(scheme.length) });
    }
    if (kind === "doris") {
      const { createDorisEngine } = await import("../engines/doris/database.js");
      return createDorisEngine({ ...options, url: kind + url.slice(scheme.length) });
    }
    const [{ PoolDriver }, { createPostgresEngine }] = await Promise.all([
      import("../engines/postgres/pool.js"),
      import("../engines/postgres/engine.js"),
    ]);
    return createPostgresEngine(new PoolDriver(kind + url.slice(scheme.length)));
  }
}

/** A password with a bare / ? or # would be read as a host or a database, and be shown in the error about it. */
function checkEscaping(name: string, url: string, mayListHosts: boolean): void {
  const [, authority = "", tail = ""] = /^[^/]*\/\/([^/?#]*)(.*)$/s.exec(url) ?? [];
  const hasStrayUser = tail.includes("@") && !authority.includes("@") && authority.includes(":");
  const hosts = authority.slice(authority.lastIndexOf("@") + 1);
  const areHosts = (mayListHosts ? hosts.split(",") : [hosts]).every((host) =>
    URL.canParse(`db://${host.replace(/^:/, "localhost:")}`),
  );
  if (!hasStrayUser && !/^[^?]*@/.test(tail) && areHosts) return;
  throw badUsage(
    `the URL of the connection "${name}" cannot be read`,
    `Percent-encode any / ? # or @ in the password. ${FORMS}`,
  );
}
