import { existsSync } from "node:fs";
import { join } from "node:path";

/** `.ci/install-servers` has the same default. Root runs servers as nobody, so a home folder would not do. */
const ROOT = process.env.TIDEMARK_TEST_SERVERS || "/opt/tidemark-servers";

/** The folders that `.ci/install-servers` fills from conda-forge, for what Debian does not have. */
export type CondaServer = "postgresql" | "mysql-8.4" | "mysql-9";

export function findCondaProgram(server: CondaServer, name: string): string | undefined {
  const path = join(ROOT, server, "bin", name);
  return existsSync(path) ? path : undefined;
}

export function notInstalled(server: CondaServer): string {
  return `${server} is not installed in ${ROOT}. Run .ci/install-servers, or set TIDEMARK_TEST_SERVERS to its folder.`;
}
