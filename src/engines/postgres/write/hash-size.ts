// The planner expects a group for each source row, so with a large `work_mem` it makes a hash table far too big for
// the processor's cache. Earlier pieces of a history show how many groups there really are.
import { stateHas } from "../../../measures/traits.js";
import type { Level } from "../../../plan/level.js";
import { totalLength } from "../../../time/span.js";
import type { Slice } from "../../engine.js";
import { type BoundTables, layoutOf, slotsOf } from "../../sql/layout.js";
import { type Connection, QUICK_MS } from "../session/driver.js";

/** A hash table may take twice `work_mem` by default, so this leaves room for denser history. */
const BYTES_PER_COLUMN = 56;
const MIN_KB = 1024;

/** The most groups in a millisecond of event time that a piece of each level has had. */
const densities = new WeakMap<Level, number>();

/** Whether the groups are all that a statement keeps in memory, and each has a fixed size. */
export function hasOnlySmallGroups({ job: { shape, source }, dedupe }: BoundTables): boolean {
  if (shape.type !== "measures" || source.join || dedupe) return false;
  return shape.measures.every((measure) => stateHas(measure, "isPortable") && stateHas(measure, "needsNoSort"));
}

/** Runs `work` on a piece of history with no more `work_mem` than its groups need. It never raises that setting. */
export async function withFittedMemory<T>(
  bound: BoundTables,
  connection: Connection,
  { level, spans }: Slice,
  work: () => Promise<T>,
  groupsIn: (result: T) => number,
): Promise<T> {
  if (!hasOnlySmallGroups(bound)) return work();
  const length = totalLength(spans);
  const density = densities.get(level) ?? 0;
  const kb = MIN_KB + Math.ceil((density * length * slotsOf(layoutOf(bound, level)).length * BYTES_PER_COLUMN) / 1024);
  const fitted = `least(pg_size_bytes(current_setting('work_mem')) / 1024, ${kb})`;
  if (density > 0) await connection.query(`SELECT set_config('work_mem', ${fitted}::text, true)`, QUICK_MS);
  const result = await work();
  if (density > 0) await connection.query("SET LOCAL work_mem = DEFAULT", QUICK_MS);
  densities.set(level, Math.max(density, groupsIn(result) / length));
  return result;
}
