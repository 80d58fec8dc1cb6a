import type {} from "vitest";
import type { TestProject } from "vitest/node";
import { query } from "../../bench/workload.js";
import { alertmanagerInstalled } from "./alertmanager.js";
import { notInstalled } from "./conda.js";
import { mariadbInstalled, startMariadb } from "./mariadb.js";
import { MYSQL_VERSIONS, mysqlInstalled } from "./mysql.js";
import { pgbouncerInstalled } from "./pgbouncer.js";
import { newestPostgresInstalled, postgresInstalled, startPostgres } from "./postgres.js";
import { findProgram } from "./process.js";
import { pushgatewayInstalled } from "./pushgateway.js";
import { keepTemplates } from "./templates.js";

declare module "vitest" {
  interface ProvidedContext {
    postgresUrl: string | undefined;
    mariadbUrl: string | undefined;
    hasSketchExtensions: boolean;
  }
}

const DEBIAN_PACKAGES = [
  [postgresInstalled, "the PostgreSQL suites", "postgresql"],
  [mariadbInstalled, "the Doris double's suites", "mariadb-server"],
  [pgbouncerInstalled, "PgBouncer's tests", "pgbouncer"],
  [findProgram("prometheus"), "the tests of alert rules", "prometheus"],
  [alertmanagerInstalled, "the tests of notifications", "prometheus-alertmanager"],
  [pushgatewayInstalled, "the Pushgateway's tests", "prometheus-pushgateway"],
  [findProgram("chromium"), "the status page's tests in a browser", "chromium"],
] as const;

const SHARED_POSTGRES = {
  // Autovacuum would visit each of the hundreds of databases that finished tests leave.
  autovacuum: "off",
  // Each new database forces a checkpoint, after which each changed page would be logged whole.
  full_page_writes: "off",
};

/** Starts the servers that all suites share. A suite that restarts or reconfigures one starts its own. */
export default async function setup(project: TestProject): Promise<() => Promise<unknown>> {
  for (const [isInstalled, tests, name] of DEBIAN_PACKAGES) {
    if (!isInstalled) console.warn(`Skipping ${tests}. To run them: apt-get install ${name}`);
  }
  if (!newestPostgresInstalled) console.warn(`Skipping the newest PostgreSQL's tests: ${notInstalled("postgresql")}`);
  for (const version of MYSQL_VERSIONS) {
    if (!mysqlInstalled(version)) console.warn(`Skipping MySQL's tests: ${notInstalled(`mysql-${version}`)}`);
  }
  const [postgres, mariadb] = await Promise.all([
    postgresInstalled ? startPostgres({ settings: SHARED_POSTGRES }) : undefined,
    mariadbInstalled ? startMariadb() : undefined,
  ]);
  const sketches = "SELECT FROM pg_available_extensions WHERE name IN ('hll', 'tdigest')";
  const hasSketchExtensions = postgres !== undefined && (await query(postgres.url, sketches)).length === 2;
  if (postgres && !hasSketchExtensions)
    console.warn("Skipping the tests of hll and tdigest. To run them, install those extensions of PostgreSQL.");
  project.provide("hasSketchExtensions", hasSketchExtensions);
  project.provide("postgresUrl", postgres?.url);
  project.provide("mariadbUrl", mariadb?.url);
  const removeTemplates = keepTemplates();
  return () => Promise.all([postgres?.stop(), mariadb?.stop(), removeTemplates()]);
}
