import type { Tables, Turn } from "../../engines/engine.js";
import { probe } from "../../engines/probe.js";
import type { Reader } from "../../engines/reader.js";
import { type Bounds, coverage, type Coverage } from "../../plan/coverage.js";
import { type Level, timeUpTo } from "../../plan/level.js";
import type { Progress } from "../../plan/progress.js";
import type { PassRequest, PassState } from "../pass.js";

/** A job's tables and its progress at one moment. The functions that take a context update its progress. */
export interface JobContext {
  readonly tables: Tables;
  readonly reader: Reader;
  readonly progress: Progress;
  /** The moment that is planned for. */
  readonly now: number;
  /** The database's real clock. */
  readonly clock: number;
}

/** The same under the job's lock. `progress` is a copy, which is thrown away if the turn fails. */
export interface TurnContext extends JobContext {
  readonly turn: Turn;
}

/** A turn of a pass. `pass` is such a copy too. */
export interface PassContext extends TurnContext {
  readonly request: PassRequest;
  readonly pass: PassState;
}

export function coverageOf({ tables, progress, now, clock }: JobContext, bounds?: Omit<Bounds, "now">): Coverage {
  return coverage(tables, progress, { ...bounds, now }, clock);
}

/** The first time in a table, if that is not in the future. */
export function firstIn(context: JobContext, table: Level | "source"): Promise<number | undefined> {
  return probe(
    context.reader,
    table,
    "first",
    timeUpTo(table === "source" ? context.tables.levels[0] : table, context.now),
  );
}
