import { formatTableName, type Job } from "../../define/job.js";
import { isQueueJob } from "../../define/queue-job.js";
import { activeProgress, owns } from "../../plan/ownership.js";
import type { Progress } from "../../plan/progress.js";
import { claimsOf, type JobTables } from "./claims.js";
import type { JobOwnership, JobWithEngine } from "./job-engine.js";

/** For a job with no progress: the key of one that had another name, the same source, and the same finest table. */
async function findPredecessor(ownership: JobOwnership, job: Job, tables: JobTables): Promise<string | undefined> {
  const key = await ownership.key();
  const claims = await claimsOf(ownership.owners, job, tables);
  const targets = claims.filter(({ role, exists }) => role === "target" && exists);
  if (targets.length === 0) return undefined;
  const isPredecessor = (progress: Progress): boolean => {
    const [finest] = Object.entries(progress.levels);
    if (!finest || (!activeProgress(progress) && progress.successor !== key)) return false;
    if (isQueueJob(job) !== (progress.queue !== undefined)) return false;
    const shared = targets.filter(({ table }) => owns(progress, table)).map(({ name }) => name);
    if ("deadLetters" in tables) return shared.length > 0 && progress.queue?.table === tables.table;
    const [{ name, signature }] = tables.levels;
    const hasSameSource = progress.source
      ? progress.source === formatTableName(tables.sourceTable)
      : finest[1].signature.rows === signature.rows;
    return hasSameSource && (shared.includes(name) || shared.includes(finest[0]));
  };
  const others = await ownership.owners.progressNaming(targets.map(({ table }) => table));
  // Under format 1, each earlier name left its progress behind.
  const lastTick = ([, { watermarks }]: [string, Progress]): number => watermarks.tick;
  return [...others]
    .filter(([other, progress]) => other !== key && isPredecessor(progress))
    .sort((a, b) => lastTick(b) - lastTick(a))[0]?.[0];
}

/** The job on the progress that `apply --adopt` would continue from. `key` is set if that is a predecessor's. */
export async function withPredecessor<J extends Job>({
  engine,
  job,
}: JobWithEngine<J>): Promise<JobWithEngine<J> & { key?: string }> {
  const { ownership } = engine;
  if (!ownership || (await engine.state.read(job.name))) return { engine, job };
  const tables = isQueueJob(job) ? await engine.queues?.bind(job) : await engine.bind(job);
  const key = tables && (await findPredecessor(ownership, job, tables));
  return key === undefined ? { engine, job } : { engine: ownership.under(key), job, key };
}
