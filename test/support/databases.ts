import { randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createTidemark } from "tidemark";
import { afterAll, inject, onTestFinished } from "vitest";
import { DATA } from "../../src/engines/embedded/folder.js";
import { startDoris } from "../doris/double/index.js";
import { createDatabase } from "../servers/postgres.js";
import { createOrCopy } from "../servers/templates.js";
import { World } from "./world.js";

/** A way to get an empty database. `open` must be called inside a test, and cleans up after it. */
export interface Database {
  readonly name: string;
  readonly dialect: "postgres" | "doris";
  readonly available: boolean;
  /** How long a test of thousands of statements may take. */
  readonly slowTestMs?: number;
  open(): Promise<World>;
}

export const postgres: Database = {
  name: "PostgreSQL",
  dialect: "postgres",
  available: inject("postgresUrl") !== undefined,
  open: async () => World.open("postgres", { url: await createDatabase(inject("postgresUrl"), "file_copy") }),
};

/** Whether that PostgreSQL can install hll and tdigest, which come in packages of their own. */
export const hasSketchExtensions: boolean = inject("hasSketchExtensions");

export const dorisDouble: Database = {
  name: "the Doris double",
  dialect: "doris",
  available: inject("mariadbUrl") !== undefined,
  async open() {
    const doris = await startDoris({ mariadbUrl: inject("mariadbUrl") });
    onTestFinished(() => doris.stop());
    return World.open("doris", { url: doris.url });
  },
};

const dorisUrl = process.env.TIDEMARK_TEST_DORIS_URL?.trim();

/**
 * The server may be someone's own, so a test touches only two databases that it names itself. `serverUrl` is asked
 * late, because a container has no port until it has started.
 */
export function realDoris(options = {}, serverUrl = () => dorisUrl): Database {
  return {
    name: "a real Doris",
    dialect: "doris",
    available: Boolean(dorisUrl),
    async open() {
      const name = `tidemark_test_${randomBytes(6).toString("hex")}`;
      const stateDatabase = `${name}_state`;
      const inDatabase = (database) => Object.assign(new URL(serverUrl()), { pathname: `/${database}` }).href;
      const server = await World.open("doris", { url: inDatabase("") });
      onTestFinished(async () => {
        for (const each of [name, stateDatabase]) await server.sql(`DROP DATABASE IF EXISTS ${each} FORCE`);
      });
      await server.sql(`CREATE DATABASE ${name}`);
      return World.open("doris", { url: inDatabase(name), stateDatabase, buckets: 1, ...options });
    },
  };
}

/** For a list of databases outside `*.docker.test.ts`, where CI allows no skipped test. */
export const realDorisIfSet: Database[] = dorisUrl ? [realDoris()] : [];

let compiledPglite: WebAssembly.Module | undefined;

/** V8 shares a module's compiled code between threads while one of them holds it, so later files need not compile it. */
function keepPgliteCompiled(): void {
  const entry = createRequire(import.meta.url).resolve("@electric-sql/pglite");
  compiledPglite ??= new WebAssembly.Module(readFileSync(join(dirname(entry), "pglite.wasm")));
}

async function ownEmbedded(folder: string) {
  const open = () => createTidemark({ connections: { default: `embedded:${folder}` }, jobs: [] });
  keepPgliteCompiled();
  await createOrCopy("embedded", join(folder, DATA), async () => {
    const creator = await open();
    await creator.sql("SELECT 1").finally(() => creator.close());
  });
  return open();
}

/** Opening one takes a second, so a file's tests share it and empty it. Call this at the top of the file. */
export function embedded(): Database {
  const folder = mkdtempSync(join(tmpdir(), "tidemark-test-"));
  let owner: ReturnType<typeof ownEmbedded> | undefined;
  afterAll(async () => {
    await (await owner)?.close();
    rmSync(folder, { recursive: true, force: true });
  });
  return {
    name: "the embedded database",
    dialect: "postgres",
    available: true,
    async open() {
      const tidemark = await (owner ??= ownEmbedded(folder));
      await tidemark.sql("DROP SCHEMA IF EXISTS public, tidemark CASCADE");
      await tidemark.sql("CREATE SCHEMA public");
      return World.open("postgres", { url: `embedded:${folder}` });
    },
  };
}
