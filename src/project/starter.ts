import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";
import { badUsage } from "../errors.js";

/** The first of these that exists is the config. */
export const CONFIG_FILES: readonly string[] = ["ts", "mts", "js", "mjs"].map((type) => `tidemark.config.${type}`);
const DATA_FOLDER = ".tidemark";
export const STARTER_URL: string = `embedded:./${DATA_FOLDER}`;

const JOB = `import { avg, count, defineRollup, sql } from "tidemark";

export default defineRollup({
  name: "requests",
  source: { table: "requests", timeColumn: "requested_at" },
  target: "requests_1m",
  dimensions: ["route"],
  measures: {
    requests: count(),
    errors: count({ where: sql\`status >= 500\` }),
    latency_ms: avg("latency_ms"),
  },
  levels: { "1h": "requests_1h" },
});
`;

function configText(isEmbedded: boolean, jobs: string): string {
  const connection = isEmbedded
    ? `// For a server, write "postgres://…" or "doris://…", or read it from process.env.\n    default: "${STARTER_URL}",`
    : "default: process.env.TIDEMARK_URL,";
  return `import { defineConfig } from "tidemark";

export default defineConfig({
  connections: {
    ${connection}
  },
  jobs: ${JSON.stringify(jobs)},
});
`;
}

/** Writes a config and one job, and returns their paths. It overwrites nothing. */
export async function writeStarter(configFile: string, jobsFolder: string, isEmbedded: boolean): Promise<string[]> {
  const files = new Map([
    [configFile, configText(isEmbedded, relative(dirname(configFile), jobsFolder).replaceAll(sep, "/") || ".")],
    [join(jobsFolder, "requests.ts"), JOB],
  ]);
  // A new config would shadow one with another extension, and sample rows must not go into an existing database.
  const signsOfProject = [...CONFIG_FILES, ...(isEmbedded ? [DATA_FOLDER] : [])];
  const taken = [...files.keys(), ...signsOfProject.map((name) => join(dirname(configFile), name))].find(existsSync);
  if (taken) throw badUsage(`${taken} already exists`, "Run init in another folder, or move that away.");
  for (const [file, text] of files) {
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, text, { flag: "wx" });
  }
  return [...files.keys()];
}
