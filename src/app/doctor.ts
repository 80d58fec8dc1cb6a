import type { Database } from "../engines/engine.js";
import { failure } from "../engines/findings.js";
import { createRunner } from "../run/create-runner.js";
import { examineServer, type Finding } from "../run/doctor.js";
import { type Connections, engineFor } from "./connections.js";
import type { Entry } from "./entries.js";

export interface Round {
  readonly entries: readonly Entry[];
  readonly connections: Connections;
  /** Connections to examine even if no job uses them. */
  readonly others: readonly string[];
  readonly deep: boolean;
  readonly shouldStop: () => boolean;
}

/** The checks of a server that matter when nothing is written to it. */
const SOURCE_CHECKS = new Set(["connection", "clock", "version", "front-ends"]);

/** Each connection, then its jobs, one at a time, so that the doctor adds little load. */
export async function doctor({ entries, connections, others, deep, shouldStop }: Round): Promise<Finding[]> {
  const findings = entries.flatMap((entry): Finding[] =>
    "error" in entry ? [{ job: entry.name, connection: null, check: "definition", ...failure(entry.error) }] : [],
  );
  const jobs = entries.flatMap((entry) => ("job" in entry ? [entry.job] : []));
  const names = new Set([...jobs.map(({ connection }) => connection), ...others]);
  if (entries.length === 0 && names.size === 0) names.add("default");
  for (const connection of names) {
    let engine: Database;
    try {
      engine = await connections.database(connection);
    } catch (error) {
      findings.push({ connection, check: "definition", ...failure(error) });
      continue;
    }
    const isOnlySource =
      jobs.some(({ source }) => source.connection === connection) && !jobs.some((job) => job.connection === connection);
    const server = (await examineServer(engine, deep && !isOnlySource, shouldStop)).filter(
      ({ check }) => !isOnlySource || SOURCE_CHECKS.has(check),
    );
    findings.push(...server.map((finding) => ({ connection, ...finding })));
    if (server.some(({ check }) => check === "connection")) continue;
    for (const job of jobs.filter((each) => each.connection === connection)) {
      const checked = await engineFor(connections, entries, job).then(
        (own) => createRunner(job, own).checks(),
        (error: unknown) => [{ check: "definition", ...failure(error) }],
      );
      findings.push(...checked.map((finding) => ({ job: job.name, connection, ...finding })));
    }
  }
  return findings;
}
