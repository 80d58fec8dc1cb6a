import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { OPTIMIZE_LESS_WASM } from "./v8.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const CLI = join(ROOT, "dist/cli/main.js");

/** A temporary folder that holds these files, far from any node_modules. */
export function project(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), "tidemark-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, text] of Object.entries<string>(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

export function execute(program, args, cwd, env = {}): Promise<{ code: number; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    execFile(program, args, { cwd, env: { ...process.env, TIDEMARK_URL: "", ...env } }, (error, stdout, stderr) =>
      resolve({ code: Number(error?.code ?? 0), stdout, stderr }),
    );
  });
}

export function cli(cwd, args, env = {}) {
  return execute(process.execPath, [OPTIMIZE_LESS_WASM, CLI, ...args], cwd, env);
}

/** The text of a job file that rolls `e(ts, v)` up into a table. */
export function jobFile(name = "e", more = "") {
  return `import { count, defineRollup } from "tidemark";
const table: string = "e";
export default defineRollup({ name: "${name}", source: { table, timeColumn: "ts" }, target: "${name}_1m", measures: { n: count() }, ${more} });
`;
}
