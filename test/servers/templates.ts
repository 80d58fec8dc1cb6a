import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { rename } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { serverFolder } from "./process.js";

/** Keeps templates until the function returned is called. Workers inherit the variable. */
export function keepTemplates(): () => Promise<void> {
  const folder = serverFolder("templates");
  process.env.TIDEMARK_TEST_TEMPLATES = folder.path;
  return folder.remove;
}

/** Unlike `fs.cp`, it keeps the owner. */
async function copy(from: string, to: string): Promise<void> {
  await promisify(execFile)("cp", ["-pR", from, to]);
}

/** Has `create` make the data folder `path`, which takes seconds, or copies the one that it made earlier in this run. */
export async function createOrCopy(name: string, path: string, create: () => Promise<void>): Promise<void> {
  const templates = process.env.TIDEMARK_TEST_TEMPLATES;
  if (!templates) return create();
  const [template, draft] = [join(templates, name), join(templates, randomUUID())];
  if (existsSync(template)) return copy(template, path);
  await create();
  await copy(path, draft);
  await rename(draft, template).catch((error: unknown) => {
    // Another worker may have been quicker.
    if (!existsSync(template)) throw error;
  });
}
