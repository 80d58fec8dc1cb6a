import type { Tables } from "../../engines/engine.js";
import type { Reader } from "../../engines/reader.js";
import type { Moment } from "../../time/moment.js";
import { adopt, type Adopted, type Candidate } from "../ownership/adopt.js";
import type { JobWithEngine } from "../ownership/job-engine.js";
import { withPredecessor } from "../ownership/predecessor.js";
import { planningTime } from "../pass.js";
import { rowsAtRisk } from "./at-risk.js";
import type { JobContext } from "./context.js";
import { detectEmptiedTargets } from "./history.js";
import { inspect, type Inspection, ownershipCheckOf } from "./inspect.js";
import { refuseTrust, startingProgress } from "./prepare.js";
import { lookForVanishedRows } from "./vanished.js";

/** A job as it would stand after `apply --adopt`. Nothing has been written. */
interface Preview {
  readonly inspection: Inspection;
  readonly context: JobContext;
  readonly notes: readonly string[];
  readonly candidate: Candidate | undefined;
}

export async function preview(own: JobWithEngine, moment: Moment | undefined, trustHistory: boolean): Promise<Preview> {
  const { engine, job, key: predecessor } = await withPredecessor(own);
  const inspection = await inspect({ engine, job }, true);
  const { tables, stored, change } = inspection;
  const check = await ownershipCheckOf(engine, inspection);
  const clock = await engine.now();
  const start = { tables, reader: beforeCreation(tables), clock, now: planningTime(moment, tables.zone, clock) };
  const { progress, notes } = await startingProgress(inspection, start, stored, trustHistory);
  const context = { ...start, progress };
  notes.push(...(await detectEmptiedTargets(context)));
  await lookForVanishedRows(context, "tick");
  const atRisk: Candidate["atRisk"] = (target) => rowsAtRisk(context, target, trustHistory && !stored);
  const candidate = check && { ...check, predecessor, rewrites: change?.newRows ?? false, atRisk };
  return { inspection, context, notes: [...notes, ...(check?.notes ?? [])], candidate };
}

/** The first half of `apply --adopt`. It changes nothing unless the job can then be set up. */
export async function adoptTables(
  own: JobWithEngine,
  now: Moment | undefined,
  trustHistory: boolean,
): Promise<Adopted | undefined> {
  const { inspection, candidate } = await preview(own, now, trustHistory);
  if (trustHistory) refuseTrust(inspection.tables);
  if (candidate?.blocker) throw candidate.blocker;
  return candidate && adopt(own.engine, candidate);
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
