import type { Reader, Replaced, Slice, Turn } from "../../engine.js";
import { isRebuilding } from "../../sql/layout.js";
import { stagedReader, type StagedSlice } from "../../sql/scratch.js";
import { movesRows } from "../../sql/sync-compare.js";
import { checkMoves, repeatedKey } from "../../transfer/repeated-keys.js";
import { type Bound, timeAccess } from "../catalog.js";
import { hasState } from "../errors.js";
import { checkIdentities, recordIdentities } from "../ownership/identity.js";
import { lockTables } from "../ownership/owners.js";
import { postgresReader } from "../reader.js";
import type { Schema } from "../schema/plan.js";
import { type Connection, type Driver, jobSettings, queryOn } from "../session/driver.js";
import { loadVacant } from "../transfer/load.js";
import { rowsByBucket, suitsBuckets } from "./by-bucket.js";
import { withFittedMemory } from "./hash-size.js";
import { runInLanes } from "./lanes.js";
import type { JobLock } from "./lock.js";
import { checkFit, removeStatement, replaced, replaceStatement } from "./replace.js";
import type { Scratch } from "./scratch.js";

export function createTurn(driver: Driver, bound: Bound, schema: Schema, scratch: Scratch, lock: JobLock): Turn {
  const { job } = bound;
  const query = queryOn(lock.connection, job.timeout);
  const write = async (connection: Connection, slice: Slice): Promise<Replaced> => {
    const rows = await loadVacant(bound, slice, connection);
    if (rows !== undefined) return { rows };
    const send = queryOn(connection, job.timeout);
    return scratch.on(connection)(slice, async (staged) => {
      await checkFit(bound, staged, send);
      const [row] = await send(replaceStatement(bound, staged)).catch((error: unknown) => {
        throw job.shape.type === "sync" && hasState(error, "21000") ? repeatedKey(bound) : error;
      });
      if (row?.moved) await checkMoves(bound, slice, JSON.parse(row.moved) as number[], send);
      return replaced(bound, staged, row);
    });
  };
  const readerOn = (connection: Connection): Reader =>
    stagedReader(postgresReader(bound, queryOn(connection, job.timeout)), scratch.on(connection));
  // Lanes would wait for each other on a row that moves, and would each take a connection of a remote source.
  // With no index, each piece would read the whole source.
  const suitsLanes = !bound.remote && !movesRows(bound.levels[0]) && timeAccess(bound) !== "scan";
  const inLanes = <T>(
    slice: Slice,
    take: (connection: Connection, piece: StagedSlice) => Promise<T>,
    groupsIn: ((result: T) => number) | undefined,
  ): Promise<T[]> => {
    if (!slice.isHistory || !suitsLanes) return Promise.all([take(lock.connection, slice)]);
    let isByBucket: Promise<boolean> | undefined;
    return runInLanes(driver, lock.connection, {
      job: job.name,
      settings: jobSettings(bound),
      check: checkTables(bound),
      calendar: slice.level.calendar,
      spans: slice.spans,
      async take(connection, spans) {
        const piece = { ...slice, spans };
        if (!groupsIn) return take(connection, piece);
        // The first piece is the longest, and its plan stands for the others.
        isByBucket ??= suitsBuckets(bound, queryOn(connection, job.timeout), piece);
        const rows = (await isByBucket) ? rowsByBucket(bound, piece) : undefined;
        if (rows !== undefined) return take(connection, { ...piece, staged: () => rows });
        return withFittedMemory(bound, connection, piece, () => take(connection, piece), groupsIn);
      },
    });
  };
  return {
    ...readerOn(lock.connection),
    async compare(slice) {
      const parts = await inLanes(
        slice,
        (connection, piece) => readerOn(connection).compare(piece),
        ({ compared }) => compared,
      );
      return {
        compared: parts.reduce((sum, { compared }) => sum + compared, 0),
        buckets: parts.flatMap(({ buckets }) => buckets).sort((a, b) => a.bucket - b.bucket),
      };
    },
    clock: lock.clock,
    progress: lock.progress,
    save: async (progress) => lock.save(progress),
    recordIdentities: (tables) => recordIdentities(query, bound.state, tables),
    exclusion: { lockTables: (written, read) => lockTables(query, bound.state, written, read) },
    async replace(slice) {
      const parts = await inLanes(slice, write, slice.isVacant ? ({ rows }) => rows : undefined);
      // Lanes come after the newest part of a history has been written, so they seldom move an anchor.
      return parts.length === 1 ? (parts[0] as Replaced) : { rows: parts.reduce((sum, { rows }) => sum + rows, 0) };
    },
    remove: async (slice) => Number((await query(removeStatement(bound, slice)))[0]?.n),
    ...schema.on(lock.connection),
  };
}

/** For `enforce`: gives a row if a target has been replaced, or a table that the job reads has been altered. */
export function checkTables({ levels, source, remote, state }: Bound): string {
  const written = [...levels.map(({ target }) => target), ...levels.filter(isRebuilding).map(({ table }) => table)];
  return checkIdentities(state, written) + (remote ? "" : ` UNION ALL ${source.watch.select}`);
}
