import { execFile, execFileSync, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { chownSync, closeSync, existsSync, mkdtempSync, openSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

/** Looks on PATH, then in the sbin folders and in `folders`. */
export function findProgram(name: string, folders: string[] = []): string | undefined {
  return [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin", "/usr/local/sbin", ...folders]
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

/** Lies below the ports that the system hands out, so no other test gets it while its server starts or is down. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(20_000, 32_768);
    const server = createServer().listen(port, "127.0.0.1");
    try {
      await once(server, "listening");
      await once(server.close(), "close");
      return port;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") throw error;
    }
  }
}

/** Polls until `check` neither throws nor returns false. Aborting `signal` gives up at once. */
export async function waitUntil(
  what: string,
  check: () => unknown,
  { timeoutMs = 60_000, signal }: { timeoutMs?: number; signal?: AbortSignal } = {},
): Promise<void> {
  const deadline = Date.now() + timeoutMs;
  let cause: unknown;
  while (Date.now() < deadline && !signal?.aborted) {
    try {
      if ((await check()) !== false) return;
    } catch (error) {
      cause = error;
    }
    await sleep(25);
  }
  throw new Error(`Gave up waiting for ${what}`, { cause });
}

/** Several servers refuse to run as root, so root runs them all as nobody. */
const nobody = (flag: string) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
const owner = process.getuid?.() === 0 ? { uid: nobody("-u"), gid: nobody("-g") } : undefined;

/** Runs a shell script if this process ends, even by SIGKILL, before calling the function returned. */
function ifAbandoned(script: string, ...args: string[]): () => void {
  const watcher = spawn("sh", ["-c", `read -r _ || { ${script}; }`, "sh", ...args], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  watcher.unref();
  watcher.stdin.on("error", () => {});
  return () => void watcher.stdin.end("\n");
}

/** A temporary folder that servers can write to. */
export function serverFolder(name: string): { path: string; remove: () => Promise<void> } {
  const path = mkdtempSync(join(tmpdir(), `tidemark-${name}-`));
  if (owner) chownSync(path, owner.uid, owner.gid);
  const dismiss = ifAbandoned('sleep 2; rm -rf "$1"', path);
  return { path, remove: () => rm(path, { recursive: true, force: true, maxRetries: 3 }).then(dismiss) };
}

/** Runs a set-up program to its end, as the user that servers run as, and gives its output. */
export async function runProgram(program: string, args: string[], cwd: string): Promise<string> {
  return (await promisify(execFile)(program, args, { ...owner, cwd, maxBuffer: 2 ** 26 })).stdout;
}

export interface ServerProcess {
  stop: (signal?: NodeJS.Signals) => Promise<void>;
}

/** Starts a server in the foreground and waits until `ready` passes. It never outlives this process. */
export async function startServer(options: {
  program: string;
  args: string[];
  cwd: string;
  logFile: string;
  ready: () => unknown;
  /** The quickest way to end the server and its children. */
  killSignal?: NodeJS.Signals;
}): Promise<ServerProcess> {
  const { program, args, cwd, logFile, ready, killSignal = "SIGKILL" } = options;
  const log = openSync(logFile, "a");
  const child = spawn(program, args, { ...owner, cwd, stdio: ["ignore", log, log] });
  closeSync(log);
  await once(child, "spawn");
  child.unref();

  const dismiss = ifAbandoned('kill -s "$1" "$2"', killSignal.slice(3), String(child.pid));
  const gone = new AbortController();
  const exited = once(child, "exit").then(() => {
    dismiss();
    gone.abort();
  });
  const stop = async (signal = killSignal) => {
    child.ref();
    child.kill(signal);
    await exited;
  };

  try {
    await waitUntil(program, ready, { signal: gone.signal });
  } catch (cause) {
    await stop();
    throw new Error(`${program} did not start:\n${readFileSync(logFile, "utf8").slice(-2000)}`, { cause });
  }
  return { stop };
}
