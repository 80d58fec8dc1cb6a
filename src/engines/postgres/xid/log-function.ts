import { MINUTE } from "../../../time/duration.js";
import { ALL_TIME } from "../../../time/span.js";
import type { Query } from "../../sql/reader.js";
import { literal, tableId } from "../dialect.js";
import { canLog, LOG_FUNCTION, type Tracked } from "./tracked.js";

/**
 * It must never fail a writer. Where the times cannot be had, it logs NULL, which means "anywhere". Where the log cannot
 * be written, as in a restored schema, it does nothing, and `hasTriggers` then tells that no cursor is sound.
 * The INSERT is outside the exception block, where it would cost each statement a subtransaction id.
 */
const BODY = `
DECLARE
  has_rows boolean;
  time_ms text;
  minutes int8multirange;
BEGIN
  IF has_schema_privilege(to_regnamespace('tidemark'), 'USAGE') IS NOT TRUE THEN RETURN NULL; END IF;
  IF has_table_privilege(to_regclass('tidemark.touched'), 'INSERT') IS NOT TRUE THEN RETURN NULL; END IF;
  SELECT tgoldtable IS NOT NULL INTO has_rows FROM pg_trigger WHERE tgrelid = TG_RELID AND tgname = TG_NAME;
  IF has_rows THEN
    BEGIN
      IF NOT EXISTS (SELECT FROM old_rows) THEN RETURN NULL; END IF;
      SELECT CASE
        WHEN base IN ('int2', 'int4', 'int8') THEN format('%s::numeric * %s', term, TG_ARGV[2]::int)
        WHEN base IN ('timestamptz', 'timestamp', 'date') THEN format('extract(epoch FROM %s) * 1000', term)
      END INTO time_ms
      FROM (
        SELECT (SELECT coalesce(nullif(typbasetype, 0), oid)::regtype FROM pg_type WHERE oid = atttypid) AS base,
          CASE attgenerated WHEN 'v' THEN (
            SELECT format('(%s)::%s', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod))
            FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum
          ) ELSE quote_ident(attname) END AS term
        FROM pg_attribute WHERE attrelid = TG_RELID AND attname = TG_ARGV[1]::name
      ) time_column;
      IF time_ms IS NOT NULL THEN
        EXECUTE format(
          'SELECT range_agg(int8range(m, m + 1)) FROM (SELECT DISTINCT floor(ms / ${MINUTE})::int8 AS m FROM (%s) times
            WHERE ms >= ${ALL_TIME.from} AND ms < ${ALL_TIME.to}) cells',
          format('SELECT %s AS ms FROM old_rows', time_ms)
            || CASE TG_OP WHEN 'UPDATE' THEN format(' UNION ALL SELECT %s FROM new_rows', time_ms) ELSE '' END
        ) INTO minutes;
        IF minutes IS NULL THEN RETURN NULL; END IF;
      END IF;
    EXCEPTION WHEN OTHERS THEN
      minutes := NULL;
    END;
  END IF;
  INSERT INTO tidemark.touched VALUES (TG_ARGV[0], pg_current_xact_id(), minutes);
  RETURN NULL;
END `;

/** In the source's schema, so that a dump of that schema alone restores. */
export function logFunction({ table }: Tracked): string {
  return tableId({ ...table, name: LOG_FUNCTION });
}

/** What decides how changes are logged. */
export interface Logging {
  /** The function is this release's, can write the log, and belongs to someone who could alter the source anyway. */
  readonly hasFunction: boolean;
  /** A role that can change the source may run under a `temp_file_limit`, which transition tables count against. */
  readonly isTempLimited: boolean;
}

export async function readLogging(query: Query, tracked: Tracked): Promise<Logging> {
  const source = `${literal(tracked.sql)}::regclass`;
  // A value that is set for our own session hides the server's, so it is taken to mean that there is a limit.
  const [row] = await query(`SELECT
    EXISTS (SELECT FROM pg_proc WHERE oid = to_regprocedure(${literal(`${logFunction(tracked)}()`)})
      AND prosrc = ${literal(BODY)} AND ${canLog("proowner")} AND has_function_privilege(oid, 'EXECUTE')
      AND pg_has_role(proowner, (SELECT relowner FROM pg_class WHERE oid = ${source}), 'USAGE')) AS has_function,
    EXISTS (SELECT FROM pg_settings WHERE name = 'temp_file_limit'
      AND (setting <> '-1' OR source IN ('user', 'database user', 'client')))
    OR EXISTS (SELECT FROM pg_db_role_setting, unnest(setconfig) setting
      WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
        AND setting ~ '^temp_file_limit=[^-]' AND (setrole = 0 OR EXISTS (
          SELECT FROM pg_roles r WHERE pg_has_role(setrole, r.oid, 'MEMBER')
            AND (has_any_column_privilege(r.oid, ${source}, 'UPDATE') OR has_table_privilege(r.oid, ${source}, 'DELETE'))
        ))) AS is_temp_limited`);
  return { hasFunction: row?.has_function === "t", isTempLimited: row?.is_temp_limited === "t" };
}

export function createLogFunction(tracked: Tracked): string[] {
  const name = `${logFunction(tracked)}()`;
  return [
    // These missed changes, and would look sound once the function has an owner who can write the log.
    `DELETE FROM tidemark.cursors WHERE source IN (SELECT tgrelid FROM pg_trigger JOIN pg_proc f ON f.oid = tgfoid
      WHERE f.oid = to_regprocedure(${literal(name)}) AND NOT (${canLog("proowner")}))`,
    `CREATE OR REPLACE FUNCTION ${name} RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
      SET search_path = pg_catalog, pg_temp SET jit = off AS $function$${BODY}$function$`,
    `ALTER FUNCTION ${name} OWNER TO CURRENT_USER`,
    `REVOKE ALL ON FUNCTION ${name} FROM PUBLIC`,
  ];
}

/** Format 1 kept the function in the state schema. It goes with the last trigger that calls it. */
export const DROP_FORMAT_1_FUNCTION = `DO $block$ BEGIN
  IF EXISTS (SELECT FROM pg_proc f WHERE oid = to_regprocedure('tidemark.log_touched()') AND pg_has_role(proowner, 'USAGE')
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgfoid = f.oid)) THEN DROP FUNCTION tidemark.log_touched(); END IF;
END $block$`;
