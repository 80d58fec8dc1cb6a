import { hasCode, TidemarkError } from "../../../errors.js";
import type { Batch } from "../../queue.js";
import { slotsOf } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { hasState, sqlState } from "../errors.js";
import type { BoundQueue } from "./bind.js";
import { type Part, readParts } from "./parts.js";
import { buryStatement, buryTimelessStatement, computeStatement, drainStatement, timelessError } from "./statements.js";
import { type Stretch, survey } from "./survey.js";

/** The address before a table's first row. */
const START = "(0,0)";
/** How fast batches grow again after a bad row, which is often not alone. */
const GROWTH = 16;
/** Each is a subtransaction, and past 64 of those in one transaction every other session slows down. */
const MOST_BURIED = 50;

/**
 * How far one round through the queue has come. It only saves rereading: a row is counted by the statement that
 * deletes it, so a place that is lost or out of date costs nothing else.
 */
export interface Place {
  /** The first is being read. */
  parts: readonly Part[];
  after: string;
  /** Rows that the round has taken. */
  taken: number;
  /** Rows for the next try. */
  size: number;
  /** A row among this many from here is at fault. */
  suspects: number;
}

type Counts = Omit<Batch, "next" | "lastError">;

/** Commits no more than one merge, so that a turn is short and its notifications can be told apart. */
export async function drain(queue: BoundQueue, query: Query, from: Place | undefined): Promise<Batch> {
  const { batchSize } = queue.job.queue;
  const place: Place = from
    ? { ...from }
    : { parts: await readParts(query, queue.source.table.name), after: START, taken: 0, size: batchSize, suspects: 0 };
  let merged: Counts | undefined;
  let buried = 0;
  let lastError: string | undefined;
  while (place.parts[0] && !merged && buried < MOST_BURIED) {
    const stretch = await survey(queue, query, place.parts[0], place.after, place.size);
    if (!stretch) {
      leavePart(place);
      continue;
    }
    const outcome = await attempt(query, () => merge(queue, query, stretch));
    if (!(outcome instanceof TidemarkError)) {
      merged = outcome;
      const suspects = Math.max(place.suspects - stretch.rows, 0);
      const size = suspects > 0 ? Math.ceil(suspects / 2) : Math.min(place.size * GROWTH, batchSize);
      Object.assign(place, { after: stretch.last, suspects, size });
      if (stretch.isLast) leavePart(place);
    } else if (stretch.rows > 1) {
      Object.assign(place, { suspects: stretch.rows, size: Math.ceil(stretch.rows / 2) });
    } else {
      await blame(queue, query, stretch, outcome, buried === 0);
      buried += Number((await query(buryStatement(queue, stretch, outcome.privateMessage)))[0]?.n);
      lastError = outcome.message;
      Object.assign(place, { after: stretch.last, suspects: 0, size: 1 });
    }
  }
  const { counted = 0, rowsWritten = 0, deadLetters = 0 } = merged ?? {};
  if (deadLetters > 0) lastError = timelessError(queue);
  place.taken += counted + deadLetters + buried;
  // Rows may have come in behind a round. One that found less than a batch has caught up with the writers.
  const next = place.parts.length > 0 ? place : place.taken >= batchSize ? await again(queue, query, place) : undefined;
  return { counted, rowsWritten, deadLetters: deadLetters + buried, lastError, next };
}

function leavePart(place: Place): void {
  Object.assign(place, { parts: place.parts.slice(1), after: START, suspects: 0 });
}

async function again({ source }: BoundQueue, query: Query, place: Place): Promise<Place> {
  return { ...place, parts: await readParts(query, source.table.name), taken: 0 };
}

async function merge(queue: BoundQueue, query: Query, stretch: Stretch): Promise<Counts> {
  const [timeless] = stretch.hasUnusableTimes ? await query(buryTimelessStatement(queue, stretch)) : [];
  const [row] = await query(drainStatement(queue, stretch));
  return { counted: Number(row?.counted), rowsWritten: Number(row?.written), deadLetters: Number(timeless?.n ?? 0) };
}

/** By SQLSTATE: bad values, broken constraints, values past a limit, and what a function raises. */
const ROW_FAULTS = /^(21|22|23|2F|38|39|54|0A|P0)/;

/** Undoes `work` and returns its error, if that is of a kind that a row can cause. Any other is thrown. */
async function attempt<T>(query: Query, work: () => Promise<T>): Promise<T | TidemarkError> {
  await query("SAVEPOINT batch");
  try {
    return await work();
  } catch (error) {
    if (error instanceof TidemarkError && ROW_FAULTS.test(sqlState(error))) {
      await query("ROLLBACK TO batch; RELEASE batch");
      return error;
    }
    if (!hasCode(error, "TOO_BIG")) throw error;
    const hint = 'Lower "batchSize" or raise "timeout", and see that nothing keeps the queue or a target locked.';
    throw new TidemarkError(error.code, error.message, { hint, quotes: error });
  }
}

/** Throws unless the error that a single row met is that row's own. */
async function blame(
  queue: BoundQueue,
  query: Query,
  row: Stretch,
  error: TidemarkError,
  isFirst: boolean,
): Promise<void> {
  // What fails with no row at all is no row's fault.
  if (isFirst) await query(drainStatement(queue, { ...row, first: START, last: START }));
  if (isRefusedValue(queue, error)) return;
  // A function's error is the row's when the job's SQL raises it, and not when a trigger on a target does.
  if ((await attempt(query, () => query(computeStatement(queue, row)))) instanceof TidemarkError) return;
  throw new TidemarkError("FAILED", error.message, {
    hint: "Mend the target. The rows stay in the queue.",
    quotes: error,
  });
}

function isRefusedValue({ rollups }: BoundQueue, error: TidemarkError): boolean {
  if (hasState(error, "23502")) {
    const [, column] = /"(.+?)"/.exec(error.message) ?? [];
    return rollups.some(({ levels }) => slotsOf(levels[0]).some(({ name }) => name === column));
  }
  // A target's missing partition has the state of a broken CHECK, but is a missing target.
  if (hasState(error, "23514")) return !error.message.startsWith("no partition");
  return /^(22|54|23503)/.test(sqlState(error));
}
