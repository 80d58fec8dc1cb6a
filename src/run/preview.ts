import type { Reader, Tables } from "../engines/engine.js";
import type { Job } from "../define/job.js";
import type { Moment } from "../time/moment.js";
import { readAnchors } from "./history.js";
import { inferHorizon } from "./infer.js";
import { type Adopted, adopt, type Candidate } from "./ownership/adopt.js";
import { atRiskIn } from "./ownership/changing.js";
import type { JobEngine } from "./ownership/job-engine.js";
import { withPredecessor } from "./ownership/predecessor.js";
import { surveyTables } from "./ownership/survey.js";
import { type Inspection, inspect, planningTime, refuseTrust, settle } from "./prepare.js";
import type { Scene } from "./survey.js";

/** A job as it would stand after `apply --adopt`. Nothing has been written. */
export interface Preview {
  readonly inspection: Inspection;
  readonly scene: Scene;
  readonly notes: readonly string[];
  readonly candidate: Candidate | undefined;
}

export async function preview(
  own: JobEngine,
  job: Job,
  moment: Moment | undefined,
  trustHistory: boolean,
): Promise<Preview> {
  const { engine, predecessor } = await withPredecessor(own, job);
  const inspection = await inspect(engine, job, true);
  const { writer, stored, change } = inspection;
  const survey =
    engine.ownership &&
    (await surveyTables(engine.ownership, { job, writer, stored, isChanged: change !== undefined }));
  const clock = await engine.now();
  const start = { bound: writer, reader: beforeCreation(writer), clock, now: planningTime(moment, writer.zone, clock) };
  const { progress, notes } = await settle(inspection, start, stored, trustHistory);
  const scene = { ...start, progress };
  notes.push(...(await readAnchors(scene)));
  await inferHorizon(scene);
  const atRisk = atRiskIn(writer, scene, trustHistory && !stored);
  const candidate = survey && { job, writer, survey, predecessor, rewrites: change?.newRows ?? false, atRisk };
  return { inspection, scene, notes: [...notes, ...(survey?.notes ?? [])], candidate };
}

/** The first half of `apply --adopt`. It changes nothing unless the job can then be set up. */
export async function adoptTables(
  engine: JobEngine,
  job: Job,
  now: Moment | undefined,
  trustHistory: boolean,
  waitMs: number,
): Promise<Adopted | undefined> {
  const { inspection, candidate } = await preview(engine, job, now, trustHistory);
  if (trustHistory) refuseTrust(inspection.writer);
  if (candidate?.survey.hazard) throw candidate.survey.hazard;
  return candidate && engine.ownership && adopt(engine, engine.ownership, candidate, waitMs);
}

/** A target that does not exist yet reads as empty. */
function beforeCreation({ read, schema }: Tables): Reader {
  return {
    ...read,
    async bounds(probes) {
      const asked = probes.filter(([table]) => table === "source" || !schema.missing.includes(table));
      const found = await read.bounds(asked);
      return probes.map((each) => found[asked.indexOf(each)]);
    },
  };
}
