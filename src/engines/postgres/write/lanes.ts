import { randomUUID } from "node:crypto";
import type { Calendar } from "../../../time/calendar.js";
import { clip, hull, type Span } from "../../../time/span.js";
import { enforce } from "../enforce.js";
import { BEGIN, type Connection, type Driver, keptAlive, QUICK_MS, rowsOf } from "../session/driver.js";

const PIECES_PER_LANE = 8;

interface LaneWork<T> {
  readonly job: string;
  readonly settings: string;
  /** As `LockOptions.check`. */
  readonly check?: string;
  readonly calendar: Calendar;
  readonly spans: readonly Span[];
  take(connection: Connection, piece: readonly Span[]): Promise<T>;
}

/**
 * Works on history over several connections, since Postgres runs no write or full join in parallel. The turn's own
 * connection takes pieces too, so lanes that cannot start cost nothing. Each other lane commits before the turn does.
 */
export async function runInLanes<T>(driver: Driver, turn: Connection, work: LaneWork<T>): Promise<T[]> {
  const pieces = split(work.calendar, work.spans, driver.lanes * PIECES_PER_LANE);
  if (driver.lanes === 1 || pieces.length === 1) return [await work.take(turn, work.spans)];
  const results: T[] = [];
  const drain = async (connection: Connection): Promise<void> => {
    try {
      for (let piece = pieces.pop(); piece; piece = pieces.pop()) {
        results.push(await work.take(connection, piece));
      }
    } finally {
      pieces.length = 0;
    }
  };
  const token = driver.state.lockKey("turn", randomUUID());
  await turn.query(`SELECT pg_advisory_xact_lock(${token})`, QUICK_MS);
  const started = new Set<number>();
  const lanes = Array.from({ length: driver.lanes - 1 }, (_, index) =>
    driver.connect(async (connection) => {
      // The shared lock makes later turns wait for this lane. If `token` is still locked, no other turn came first.
      const reply = await connection.query(
        `${BEGIN} ${work.settings}
        SELECT pg_advisory_xact_lock_shared(${driver.state.lockKey("lanes", work.job)});
        SELECT pg_try_advisory_xact_lock_shared(${token}) AS orphaned`,
        QUICK_MS,
      );
      if (rowsOf(reply)[0]?.orphaned === "f" && pieces.length > 0) {
        started.add(index);
        await drain(connection);
      }
      await connection.query(`${enforce(work.check)}COMMIT`, QUICK_MS);
    }),
  );
  for (const lane of lanes) lane.catch(() => {});
  const [own] = await Promise.allSettled([drain(turn)]);
  const working = Promise.allSettled(lanes.filter((_, index) => started.has(index)));
  const outcomes = await keptAlive(turn, () => working);
  for (const outcome of [own, ...outcomes]) if (outcome.status === "rejected") throw outcome.reason;
  return results;
}

/** Oldest first, each of whole buckets. The oldest are taken last, and are short so that the lanes end together. */
function split(calendar: Calendar, spans: readonly Span[], count: number): Span[][] {
  const { from, to } = hull(spans) as Span;
  const edge = (index: number): number =>
    index === count ? to : calendar.floor(from + Math.floor((to - from) * (index / count) ** 2));
  return Array.from({ length: count }, (_, index) => clip(spans, { from: edge(index), to: edge(index + 1) })).filter(
    (piece) => piece.length > 0,
  );
}
