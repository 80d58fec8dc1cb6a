import { stateHas } from "../../../measures/traits.js";
import type { BoundJob } from "../../../plan/level.js";
import type { Zone } from "../../../time/zone.js";
import { literal } from "../dialect.js";
import { timeLimits } from "./driver.js";

/** Settings for one transaction, or for the statements sent in one message with them. */
export function settings(zone: Zone, timeoutMs: number): string {
  // As text, Postgres would read +08:00 the POSIX way round.
  const zoneValue = /^[+-]/.test(zone.name) ? `INTERVAL ${literal(zone.name)} HOUR TO MINUTE` : literal(zone.name);
  // Compiling a statement that runs once costs more than it saves. Copies are compared as text, so floats need every digit.
  return `${timeLimits(timeoutMs)} SET LOCAL jit = off; SET LOCAL extra_float_digits = 3; SET LOCAL TIME ZONE ${zoneValue};`;
}

/** The planner expects a bucket for each row, so with little `work_mem` it would sort them, at twice a hash's cost. */
export function jobSettings({ zone, job: { shape, timeout } }: BoundJob): string {
  const hashes = shape.type === "measures" && shape.measures.every((measure) => stateHas(measure, "needsNoSort"));
  return `${settings(zone, timeout)}${hashes ? " SET LOCAL enable_sort = off;" : ""}`;
}

export const CLOCK = "floor(extract(epoch FROM clock_timestamp()) * 1000)";
