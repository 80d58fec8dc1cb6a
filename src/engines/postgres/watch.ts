import type { TableName } from "../../define/job.js";
import { SourceChanged } from "../../errors.js";
import { hash } from "../../hash.js";
import type { Replay } from "../../plan/standby.js";
import type { TableInfo, Watch } from "../sql/dialect.js";
import type { Query } from "../sql/reader.js";
import { literal, tableId } from "./dialect.js";

/** For the catalog row `c`: changes with its columns' types, its row-level security and a failover. `apply` adds `tidemark_xid`. */
export const STAMP = `md5(concat_ws(' ', pg_is_in_recovery(), c.oid, c.relowner, c.relforcerowsecurity, c.relrowsecurity, row_security_active(c.oid),
  ARRAY(SELECT (attname, atttypid, atttypmod, attcollation) FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attname <> 'tidemark_xid' ORDER BY attnum),
  ARRAY(SELECT xmin FROM pg_policy WHERE polrelid = c.oid ORDER BY oid)))`;

/** The policies that decide which rows of `c` the role `reader` sees. NULL if it is exempt from them. */
const POLICIES = `CASE WHEN c.relrowsecurity AND NOT (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE oid = reader)
    AND (c.relforcerowsecurity OR NOT pg_has_role(reader, c.relowner, 'USAGE'))
  THEN to_json(ARRAY(SELECT json_build_array(polpermissive, pg_get_expr(polqual, polrelid)) FROM pg_policy
    WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND polqual IS NOT NULL AND EXISTS (SELECT FROM unnest(polroles) role
      WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(reader, role, 'USAGE') END))) END`;

/** As an entry of `Inputs.policies`. Unset if they hide nothing. */
function policiesHash(json: string | null | undefined): string | undefined {
  if (!json) return undefined;
  const policies = JSON.parse(json) as [isPermissive: boolean, condition: string][];
  const [allowing, restricting] = [true, false].map((kind) =>
    policies
      .filter(([isPermissive]) => isPermissive === kind)
      .map(([, condition]) => condition)
      .sort(),
  ) as [string[], string[]];
  if (allowing.length === 0) return "";
  if (allowing.includes("true") && restricting.every((condition) => condition === "true")) return undefined;
  return hash([allowing, restricting]);
}

/** Watches the source, the lookup tables, and all that the views among them read. */
export async function watchTables(
  query: Query,
  source: TableInfo & { readonly stamp: string },
  lookups: readonly TableName[],
): Promise<Watch> {
  const spellings = lookups
    .map((table) => tableId({ ...table, catalog: undefined }))
    .flatMap((name) => [name, name.toLowerCase()]);
  const names = [...new Set([tableId(source.name), ...spellings])].map((name) => `(${literal(name)})`);
  // A view reads as its owner, unless it is a security_invoker.
  const rows = await query(
    `WITH RECURSIVE me AS (SELECT oid FROM pg_roles WHERE rolname = current_user), reads (oid, reader, named) AS (
      SELECT to_regclass(name)::oid, (TABLE me), name FROM (VALUES ${names.join(", ")}) given (name)
      UNION SELECT d.refobjid, CASE WHEN EXISTS (SELECT FROM pg_options_to_table(v.reloptions)
          WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END) THEN (TABLE me) ELSE v.relowner END, NULL
      FROM reads JOIN pg_class v USING (oid) JOIN pg_rewrite r ON r.ev_class = v.oid JOIN pg_depend d ON d.objid = r.oid
      WHERE v.relkind = 'v' AND d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> v.oid)
    SELECT c.oid, named, c.relname, ${STAMP} AS stamp, ${POLICIES} AS policies, pg_is_in_recovery() AS is_standby
    FROM reads JOIN pg_class c USING (oid) ORDER BY c.oid`,
  );
  const expected = rows.map(({ oid, named, stamp }) => {
    const table = named ? `to_regclass(${literal(named)})::oid` : `${oid}::oid`;
    // The source's stamp was read along with the columns that the job was bound to.
    return `(${table}, '${named === tableId(source.name) ? source.stamp : stamp}')`;
  });
  const changed = `SELECT 'a table that it reads has changed' FROM (VALUES ${expected.join(", ") || "(0::oid, '')"}) expected (relation, stamp)
    WHERE stamp IS DISTINCT FROM (SELECT ${STAMP} FROM pg_class c WHERE c.oid = relation)`;
  return {
    policies: Object.fromEntries(
      rows.flatMap(({ relname, policies }) => {
        const found = policiesHash(policies);
        return found === undefined ? [] : [[`"${relname}"`, found]];
      }),
    ),
    select: changed,
    replay: rows[0]?.is_standby === "t" ? () => readReplay(query) : undefined,
    async check() {
      if ((await query(changed)).length > 0) throw new SourceChanged();
    },
  };
}

async function readReplay(query: Query): Promise<Replay> {
  const [row] = await query(
    `SELECT floor(extract(epoch FROM pg_last_xact_replay_timestamp()) * 1000) AS at,
      pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn() AND EXISTS (SELECT FROM pg_stat_wal_receiver) AS is_caught_up`,
  );
  return { at: row?.at ? Number(row.at) : undefined, isCaughtUp: row?.is_caught_up === "t" };
}
