import { existsSync } from "node:fs";
import { chmod, mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";

export const DATA = "pgdata";
export const LOCK = "lock";
export const SOCKET_PATH = "socket-path";
/** Added to `DATA` while the database is being created. */
export const UNFINISHED = ".new";

const OWNER_ONLY = 0o700;
const OWN_ENTRIES = new Set([DATA, DATA + UNFINISHED, LOCK, SOCKET_PATH, ".gitignore", ".DS_Store", "lost+found"]);

/** Closes a folder to other users, and keeps it out of git. PGlite makes its files writable by all. */
export async function makePrivate(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  await chmod(folder, OWNER_ONLY);
  const ignoreFile = join(folder, ".gitignore");
  if (!existsSync(ignoreFile)) await writeFile(ignoreFile, "*\n");
}

/**
 * Creates the folder that a URL names, and makes it private. One that also holds the user's files, or that belongs to
 * another user, as a mounted volume may, stays as it is. `DATA` inside it is private in any case.
 */
export async function prepareFolder(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  if ((await readdir(folder)).some((name) => !OWN_ENTRIES.has(name))) return;
  await makePrivate(folder).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EPERM") throw error;
  });
}
