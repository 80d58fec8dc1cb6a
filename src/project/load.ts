import { existsSync } from "node:fs";
import { readdir, readFile, stat } from "node:fs/promises";
import { dirname, extname, join, relative, resolve } from "node:path";
import { createJiti } from "jiti";
import type { Offered } from "../app/entries.js";
import { type CheckedConfig, checkConfig } from "../define/config.js";
import { resolveUrl } from "../engines/registry.js";
import { badJob, badUsage, describeError, type TidemarkError } from "../errors.js";
import * as api from "../index.js";
import { loadEnv } from "./env.js";
import { type MetricsFlags, overrideMetrics } from "./metrics.js";
import { CONFIG_FILES } from "./starter.js";

export interface ProjectOptions extends MetricsFlags {
  readonly config?: string | undefined;
  readonly jobs?: string | undefined;
  readonly url?: string | undefined;
}

export interface Project {
  readonly config: CheckedConfig;
  /** What relative paths in the config start from. */
  readonly folder: string;
  /** A job file, or a folder of them. */
  readonly jobsPath: string;
}

async function importDefault(file: string): Promise<unknown> {
  // `tidemark` resolves to the running copy of the library, so job files load without a node_modules folder.
  // It is made anew each time, since its cache is in a temporary folder that may have been cleared meanwhile.
  const jiti = createJiti(import.meta.url, { virtualModules: { tidemark: api } });
  const ext = extname(file).toLowerCase();
  // Node and `jiti.import` know an extension only in small letters.
  const module = (await (ext === extname(file)
    ? jiti.import(file)
    : jiti.evalModule(await readFile(file, "utf8"), { filename: file, ext, async: true, forceTranspile: true }))) as {
    default?: unknown;
  };
  return Object.hasOwn(module, "default") ? module.default : undefined;
}

/** A path for people: relative, if it is under the working folder. */
export function shortPath(path: string): string {
  const near = relative(process.cwd(), path);
  return near.startsWith("..") || near === "" ? path : near;
}

/** One line, with the place in the file. Source text is left out, since a config's may hold a password. */
function loadFault(file: string, error: unknown): TidemarkError {
  const { message = String(error), stack = "" } = error as Partial<Error>;
  const place = /^:(\d+):\d+/.exec(
    `${message}\n${stack}`.split(file).find((text) => /^:\d+:\d+/.test(text)) ?? "",
  )?.[1];
  const reason = message
    .split("\n")[0]
    ?.trim()
    .replace(/^.*ParseError: /, "")
    .replaceAll("_tidemark.", "");
  return badJob(`cannot be loaded${place ? ` (line ${place})` : ""}: ${reason}`, "Mend the file.");
}

export async function loadProject(options: ProjectOptions): Promise<Project> {
  const file =
    options.config === undefined ? CONFIG_FILES.map((name) => resolve(name)).find(existsSync) : resolve(options.config);
  const folder = file === undefined ? process.cwd() : dirname(file);
  await loadEnv(folder);
  const config = file === undefined ? checkConfig({}) : await loadConfig(file);
  // An empty --url is most likely an unset variable, and must not fall through to some other database.
  const given = (options.url ?? (process.env.TIDEMARK_URL || undefined))?.trim();
  if (given !== undefined) {
    const url = resolveUrl(given, process.cwd());
    const { pool: _, password, ...options } = config.connections.default ?? {};
    // The config's password is for the config's server, and must not be sent to another.
    const isSameServer = !options.url || options.url === given;
    config.connections.default = { ...options, url, ...(isSameServer && { password }) };
  }
  config.metrics = overrideMetrics(config.metrics, options);
  return {
    config,
    folder,
    jobsPath: options.jobs === undefined ? resolve(folder, config.jobs) : resolve(options.jobs),
  };
}

async function loadConfig(file: string): Promise<CheckedConfig> {
  if (!existsSync(file)) throw badUsage(`the config file ${shortPath(file)} does not exist`, "Check --config.");
  try {
    const config = await importDefault(file).catch((error: unknown) => {
      throw loadFault(file, error);
    });
    if (config === undefined) throw badUsage("it has no default export", "Write export default defineConfig({ … }).");
    return checkConfig(config);
  } catch (error) {
    throw badUsage(`${shortPath(file)}: ${describeError(error)}`, "");
  }
}

/** Files and folders that start with _ or a dot are left for shared code. */
async function jobFiles(folder: string): Promise<string[]> {
  const names = (await readdir(folder)).filter((name) => !/^[._]|^node_modules$|^tidemark\.config\./.test(name)).sort();
  const found = await Promise.all(
    names.map(async (name) => {
      const path = join(folder, name);
      if (/\.[cm]?[jt]s$/i.test(name)) return /\.(d|test|spec)\.\w+$/i.test(name) ? [] : [path];
      return (await stat(path)).isDirectory() ? jobFiles(path) : [];
    }),
  );
  return found.flat();
}

export async function hasJobFilesIn(path: string): Promise<boolean> {
  return existsSync(path) && (!(await stat(path)).isDirectory() || (await jobFiles(path)).length > 0);
}

export async function loadJobs(path: string): Promise<Offered[]> {
  const hint = 'Run "tidemark init" for a starter project, or pass --jobs.';
  if (!existsSync(path)) throw badUsage(`there is no job file or folder "${shortPath(path)}"`, hint);
  const files = (await stat(path)).isDirectory() ? await jobFiles(path) : [path];
  if (files.length === 0) throw badUsage(`there are no job files in ${shortPath(path)}`, hint);
  const offers: Offered[] = [];
  for (const file of files) {
    const origin = shortPath(file);
    try {
      offers.push(...[await importDefault(file)].flat().map((definition) => ({ origin, definition })));
    } catch (error) {
      offers.push({ origin, error: loadFault(file, error) });
    }
  }
  return offers;
}
