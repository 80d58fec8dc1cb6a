import type { Job } from "../define/job.js";
import { type JobEngine, jobEngine, type SourceSide } from "../run/ownership/job-engine.js";
import type { Connections } from "./connections.js";
import type { Entry } from "./entries.js";

/** The engine of a job's targets, with what it takes to tell who owns them. `entries` is the whole project. */
export async function engineFor(connections: Connections, entries: readonly Entry[], job: Job): Promise<JobEngine> {
  const sideOf = async (reader: Job): Promise<SourceSide> => ({
    job: reader,
    owners: (await connections.sourceOf({ ...job, source: reader.source })).target?.owners,
  });
  const peers = async (): Promise<SourceSide[]> => {
    const others = entries.flatMap((entry) => ("job" in entry && entry.job !== job ? [entry.job] : []));
    // A job whose connection is not set cannot run either.
    const sides = await Promise.allSettled(others.map(sideOf));
    return sides.flatMap((side) => (side.status === "fulfilled" ? [side.value] : []));
  };
  return jobEngine(await connections.targetOf(job), await sideOf(job), peers);
}
