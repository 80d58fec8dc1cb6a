import type {} from "vitest";
import type { TestProject } from "vitest/node";
import { alertmanagerInstalled } from "./alertmanager.js";
import { notInstalled } from "./conda.js";
import { mariadbInstalled, startMariadb } from "./mariadb.js";
import { MYSQL_VERSIONS, mysqlInstalled } from "./mysql.js";
import { newestPostgresInstalled, postgresInstalled, startPostgres } from "./postgres.js";
import { keepTemplates } from "./templates.js";

declare module "vitest" {
  interface ProvidedContext {
    postgresUrl: string | undefined;
    mariadbUrl: string | undefined;
  }
}

const SHARED_POSTGRES = {
  // Autovacuum would visit each of the hundreds of databases that finished tests leave.
  autovacuum: "off",
  // `createDatabase` makes checkpoints, after which each changed page would be logged whole.
  full_page_writes: "off",
};

/** Starts the servers that all suites share. A suite that restarts or reconfigures one starts its own. */
export default async function setup(project: TestProject): Promise<() => Promise<unknown>> {
  if (!postgresInstalled) console.warn("Skipping the PostgreSQL suites. To run them: apt-get install postgresql");
  if (!mariadbInstalled)
    console.warn("Skipping the Doris double's suites. To run them: apt-get install mariadb-server");
  if (!alertmanagerInstalled)
    console.warn("Skipping the test of notifications. To run it: apt-get install prometheus prometheus-alertmanager");
  if (!newestPostgresInstalled) console.warn(`Skipping the newest PostgreSQL's tests: ${notInstalled("postgresql")}`);
  for (const version of MYSQL_VERSIONS) {
    if (!mysqlInstalled(version)) console.warn(`Skipping MySQL's tests: ${notInstalled(`mysql-${version}`)}`);
  }
  const [postgres, mariadb] = await Promise.all([
    postgresInstalled ? startPostgres({ settings: SHARED_POSTGRES }) : undefined,
    mariadbInstalled ? startMariadb() : undefined,
  ]);
  project.provide("postgresUrl", postgres?.url);
  project.provide("mariadbUrl", mariadb?.url);
  const removeTemplates = keepTemplates();
  return () => Promise.all([postgres?.stop(), mariadb?.stop(), removeTemplates()]);
}
