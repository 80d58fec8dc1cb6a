import fs from "node:fs";
import { dirname, join } from "node:path";
import { PGlite } from "@electric-sql/pglite";
import { NodeFS } from "@electric-sql/pglite/nodefs";
import { TidemarkError } from "../../errors.js";
import { makePrivate, UNFINISHED } from "./folder.js";

/** The major version of PostgreSQL inside PGlite. It opens no other's files. */
export const POSTGRES_VERSION = "19";

/** `-F` turns fsync off. PGlite's fdatasync does nothing, so the WAL must use fsync too. */
const DURABLE_START = [...PGlite.defaultStartParams.filter((flag) => flag !== "-F"), "-c", "wal_sync_method=fsync"];

/** Emscripten's file system for Node, which has no types. */
interface HostFiles {
  stream_ops: { fsync?: (stream: { nfd: number }) => number };
  tryFSOperation(operation: () => void): void;
}

/** PGlite's own file system ignores fsync. A queue's rollups are the only copy of its rows, so this one passes it on. */
class DurableFiles extends NodeFS {
  override async init(...parameters: Parameters<NodeFS["init"]>): ReturnType<NodeFS["init"]> {
    const { emscriptenOpts } = await super.init(...parameters);
    const addFsync = (module: unknown): void => {
      const files = (module as { NODEFS: HostFiles }).NODEFS;
      files.stream_ops.fsync = ({ nfd }) => {
        files.tryFSOperation(() => flush(nfd));
        return 0;
      };
    };
    return { emscriptenOpts: { ...emscriptenOpts, preRun: [...(emscriptenOpts.preRun ?? []), addFsync] } };
  }
}

function flush(descriptor: number): void {
  // Windows cannot flush a folder.
  if (process.platform !== "win32" || fs.fstatSync(descriptor).isFile()) fs.fsyncSync(descriptor);
}

function flushPath(path: string): void {
  const descriptor = fs.openSync(path, fs.statSync(path).isFile() ? "r+" : "r");
  flush(descriptor);
  fs.closeSync(descriptor);
}

/** Opens the database in `dataDir`, or creates it. The caller holds the folder's lock. */
export async function openDatabase(dataDir: string): Promise<PGlite> {
  if (!fs.existsSync(dataDir) || fs.readdirSync(dataDir).length === 0) await create(dataDir);
  checkVersion(dataDir);
  await makePrivate(dataDir);
  return PGlite.create({ fs: new DurableFiles(dataDir), startParams: DURABLE_START });
}

/** The files get their final name only when all are on disk, so a crash leaves a whole database or none. */
async function create(dataDir: string): Promise<void> {
  const draft = dataDir + UNFINISHED;
  fs.rmSync(draft, { recursive: true, force: true });
  await makePrivate(draft);
  await (await PGlite.create(draft)).close();
  for (const name of ["", ...fs.readdirSync(draft, { recursive: true, encoding: "utf8" })])
    flushPath(join(draft, name));
  if (fs.existsSync(dataDir)) fs.rmdirSync(dataDir);
  fs.renameSync(draft, dataDir);
  flushPath(dirname(dataDir));
}

function checkVersion(dataDir: string): void {
  const file = join(dataDir, "PG_VERSION");
  const version = fs.existsSync(file) ? fs.readFileSync(file, "utf8").trim() : "";
  if (version === "") {
    throw new TidemarkError("FAILED", "it has no PG_VERSION, so it is damaged, or was never fully created", {
      hint: "Restore it from a copy. To start with an empty database, move it away.",
    });
  }
  if (version === POSTGRES_VERSION) return;
  throw new TidemarkError(
    "FAILED",
    `it was written by PostgreSQL ${version}, and this release of Tidemark embeds PostgreSQL ${POSTGRES_VERSION}`,
    { hint: "Open it with the release that wrote it, or name another folder." },
  );
}
