import type { QueueRollupDefinition } from "./queue.js";
import type { RollupDefinition } from "./rollup.js";
import type { SyncDefinition } from "./sync.js";

/** What a job file exports. */
export type JobDefinition = RollupDefinition | SyncDefinition | QueueRollupDefinition;

export function isJobDefinition(value: unknown): value is JobDefinition {
  return typeof value === "object" && value !== null && "type" in value && "options" in value;
}
