import { EventEmitter } from "node:events";
import type { Job } from "../define/job.js";
import { isQueueJob } from "../define/queue-job.js";
import type { RunEvents } from "./events.js";
import { ConcurrencyLimiter } from "./limiter.js";
import type { JobEngine } from "./ownership/job-engine.js";
import { QueueRunner } from "./queue/runner.js";
import { RollupRunner } from "./rollup/runner.js";
import type { JobRunner } from "./runner.js";
import { Session } from "./session.js";

export function createRunner(
  job: Job,
  engine: JobEngine,
  events: RunEvents = new EventEmitter(),
  limiter: ConcurrencyLimiter = new ConcurrencyLimiter(1),
): JobRunner {
  return isQueueJob(job)
    ? new QueueRunner(new Session(job, engine, events, limiter))
    : new RollupRunner(new Session(job, engine, events, limiter));
}
