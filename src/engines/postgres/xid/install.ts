import pLimit from "p-limit";
import pRetry from "p-retry";
import { badJob, hasCode, TidemarkError } from "../../../errors.js";
import { hash } from "../../../hash.js";
import { MINUTE, SECOND } from "../../../time/duration.js";
import { ALL_TIME } from "../../../time/span.js";
import type { Query } from "../../sql/reader.js";
import { id, literal, tableId } from "../dialect.js";
import { ask, type Driver, queryOn } from "../driver.js";
import { lockKey, migrate } from "../state.js";
import { EVENTS, nextId, type Part, readParts, type Tracked, triggerName } from "./tracked.js";

/** Writers queue behind DDL that waits for its lock, so it waits only this long, and tries again later. */
const LOCK_MS = 300;
const PATIENCE = {
  retries: Infinity,
  maxRetryTime: 2 * MINUTE,
  minTimeout: SECOND / 2,
  maxTimeout: 2 * SECOND,
  randomize: true,
};

/** Two concurrent index builds on one table would deadlock. */
const oneAtATime = pLimit(1);

/** It must never fail a writer, so a time column that has gone or changed type is logged as "anywhere". */
const LOG_FUNCTION = `CREATE OR REPLACE FUNCTION tidemark.log_touched() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $function$
DECLARE
  time_ms text;
  minutes int8multirange;
BEGIN
  IF TG_OP <> 'TRUNCATE' THEN
    IF NOT EXISTS (SELECT FROM old_rows) THEN RETURN NULL; END IF;
    SELECT CASE
      WHEN base IN ('int2', 'int4', 'int8') THEN format('%I::numeric * %s', TG_ARGV[1], TG_ARGV[2]::int)
      WHEN base IN ('timestamptz', 'timestamp', 'date') THEN format('extract(epoch FROM %I) * 1000', TG_ARGV[1])
    END INTO time_ms
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid, coalesce(nullif(t.typbasetype, 0), t.oid)
      AS resolved (oid), LATERAL (SELECT resolved.oid::regtype AS base) typed
    WHERE a.attrelid = TG_RELID AND a.attname = TG_ARGV[1];
  END IF;
  IF time_ms IS NOT NULL THEN
    EXECUTE format(
      'SELECT range_agg(int8range(m, m + 1)) FROM (SELECT DISTINCT floor(ms / ${MINUTE})::int8 AS m FROM (%s) times
        WHERE ms >= ${ALL_TIME.from} AND ms < ${ALL_TIME.to}) cells',
      format('SELECT %s AS ms FROM old_rows', time_ms)
        || CASE TG_OP WHEN 'UPDATE' THEN format(' UNION ALL SELECT %s FROM new_rows', time_ms) ELSE '' END
    ) INTO minutes;
    IF minutes IS NULL THEN RETURN NULL; END IF;
  END IF;
  INSERT INTO tidemark.touched VALUES (TG_ARGV[0], pg_current_xact_id(), minutes);
  RETURN NULL;
END $function$`;

const TRANSITIONS = {
  update: " REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows",
  delete: " REFERENCING OLD TABLE AS old_rows",
  truncate: "",
};

/** The column and the triggers. None of these rewrites or scans the table. */
export function quickChanges(tracked: Tracked, parts: readonly Part[]): string[] {
  const column = id(tracked.column);
  const untriggered = parts.filter(({ hasTriggers }) => !hasTriggers);
  const needsDefault = tracked.isOwnColumn && parts.some(({ hasDefault }) => !hasDefault);
  return [
    // A default given with the column would be filled into every row.
    ...(parts[0]?.hasColumn ? [] : [`ALTER TABLE ${tracked.sql} ADD COLUMN ${column} xid8`]),
    ...(needsDefault ? [`ALTER TABLE ${tracked.sql} ALTER COLUMN ${column} SET DEFAULT pg_current_xact_id()`] : []),
    ...untriggered.flatMap(({ name }) =>
      EVENTS.map(
        (event) =>
          `CREATE OR REPLACE TRIGGER ${triggerName(tracked, event)} AFTER ${event.toUpperCase()} ON ${tableId(name)}${TRANSITIONS[event]}\n` +
          `FOR EACH STATEMENT EXECUTE FUNCTION tidemark.log_touched(${tracked.triggerArguments.map(literal).join(", ")})`,
      ),
    ),
  ];
}

/** Each runs outside a transaction. A partitioned table gets its partitions' indexes first, and then adopts them. */
export function indexChanges({ column }: Tracked, parts: readonly Part[]): string[] {
  return parts
    .toReversed()
    .filter(({ index }) => !index?.isValid)
    .flatMap(({ oid, name, kind, index }) => {
      // By oid too, since a renamed table keeps its index, and another may take its name.
      const own = `tidemark_xid_${hash([oid, name.name, column]).slice(0, 8)}`;
      const how = kind === "p" ? "" : " CONCURRENTLY";
      return [
        ...(index?.name === own ? [`DROP INDEX${how} IF EXISTS ${tableId({ ...name, name: own })}`] : []),
        `CREATE INDEX${how} IF NOT EXISTS ${own} ON ${tableId(name)} (${id(column)}) WHERE ${id(column)} IS NOT NULL`,
      ];
    });
}

/** Brings a source up to what tracking needs. It looks afresh, since another job may just have done so. */
export function install(driver: Driver, tracked: Tracked, hasCursor: boolean): Promise<void> {
  const briefly = (work: (query: Query) => Promise<unknown>): Promise<void> =>
    pRetry(
      () =>
        driver.connect(async (connection) => {
          const query = queryOn(connection, Infinity);
          await query(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;
            SELECT pg_advisory_xact_lock(${lockKey("install")}); SET LOCAL lock_timeout = ${LOCK_MS}`);
          await work(query);
          await query("COMMIT");
        }),
      { ...PATIENCE, shouldRetry: ({ error }) => hasCode(error, "TRANSIENT", "LOCKED") },
    ).catch((error: unknown) => {
      if (!hasCode(error, "TRANSIENT", "LOCKED")) throw error;
      throw new TidemarkError("FAILED", `could not lock ${tracked.sql} for a moment: ${error.message}`, {
        hint: 'End the long transaction that uses it, and run "tidemark apply" again.',
      });
    });
  return oneAtATime(async () => {
    await migrate(driver);
    await briefly(async (query) => {
      if (!hasCursor) await clearForeignIds(query, tracked);
      const parts = await readParts(query, tracked);
      const statements = quickChanges(tracked, parts);
      if (statements.length === 0) return;
      // Changes went unlogged, so every job on this log must be rebuilt.
      if (!parts[0]?.hasTriggers) await query(`DELETE FROM tidemark.cursors WHERE stream = ${literal(tracked.stream)}`);
      // Rows came in without ids, so every job on the source must be.
      if (tracked.isOwnColumn && parts[0]?.hasColumn && !parts[0].hasDefault) {
        await query(`DELETE FROM tidemark.cursors WHERE source = ${literal(tracked.sql)}::regclass`);
      }
      await query(`${LOG_FUNCTION}; REVOKE ALL ON FUNCTION tidemark.log_touched FROM PUBLIC; ${statements.join("; ")}`);
    });
    for (const statement of indexChanges(tracked, await readParts((sql) => ask(driver, sql), tracked))) {
      if (statement.includes("INDEX CONCURRENTLY"))
        await driver.connect((connection) => connection.query(statement, Infinity));
      else await briefly((query) => query(statement));
    }
  });
}

/** Rows restored from another server may carry ids that this one has not reached, which no cursor would see. */
export async function hasForeignIds(query: Query, tracked: Tracked): Promise<boolean> {
  const [row] = await query(`SELECT max(${id(tracked.column)}) >= ${nextId(tracked)} AS found FROM ${tracked.sql}`);
  return row?.found === "t";
}

async function clearForeignIds(query: Query, tracked: Tracked): Promise<void> {
  const { sql, isOwnColumn } = tracked;
  const column = id(tracked.column);
  if (!(await readParts(query, tracked))[0]?.hasColumn || !(await hasForeignIds(query, tracked))) return;
  if (!isOwnColumn) {
    throw badJob(
      `the column ${column} holds transaction ids from another server`,
      `Run UPDATE ${sql} SET ${column} = '1', or leave track.column out. Then apply again.`,
    );
  }
  await query(`ALTER TABLE ${sql} DROP COLUMN ${column}`);
}
