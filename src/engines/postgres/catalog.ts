import { findNamed } from "../../define/fields.js";
import { formatTableName, type TableName } from "../../define/job.js";
import { badJob, hasCode } from "../../errors.js";
import type { Zone } from "../../time/zone.js";
import type { Catalog, ColumnInfo, Family, TableInfo } from "../sql/dialect.js";
import type { BoundTables } from "../sql/layout.js";
import { literal } from "./dialect.js";
import { canonicalOf, type DescribedType, TYPE_TRAITS } from "./equality.js";
import { sqlState } from "./errors.js";
import { checkForeignReads } from "./foreign-rules.js";
import { INDEX_COLUMNS, IS_HASHED } from "./schema/relation.js";
import { ask, type Driver, QUICK_MS, settings } from "./session/driver.js";
import { DEFAULT_STATE_SCHEMA, STATE_TABLES, type StateSchema } from "./state-schema.js";
import { STAMP, watchTables } from "./watch.js";

export const MIN_VERSION = 150_000;

interface PostgresColumn extends ColumnInfo {
  /** An INSERT may leave it out. */
  readonly isOptional: boolean;
  /** How it is GENERATED ALWAYS, if it is. */
  readonly generated: "expression" | "identity" | null;
  /** Texts that differ can be equal in it. */
  readonly folds: boolean;
  /** Its collation, as SQL, if it has one. */
  readonly collatedBy: string | null;
}

export interface PostgresTable extends TableInfo {
  readonly columns: readonly PostgresColumn[];
  /** `pg_class.relkind`. */
  readonly kind: string;
  /** As `STAMP`. */
  readonly stamp: string;
  /** The handlers of the foreign tables that its rows come from. */
  readonly wrappers: readonly string[];
  /** It is an ordinary table, with no children that a read could skip. */
  readonly isPlain: boolean;
  readonly uniqueKeys: readonly {
    readonly columns: readonly string[];
    readonly nullsDistinct: boolean;
    readonly isHashed: boolean;
  }[];
}

export type Bound = BoundTables<PostgresTable> & { readonly state: StateSchema };

/** How the rows of a span can be found in the source, where it is in this database. */
export function timeAccess({ remote, source: { table, time } }: Bound): "ordered" | "scan" | "unknown" {
  if (remote || !time) return "unknown";
  const indexes = (table.indexed ?? []).filter(({ column }) => column === time.name);
  if (indexes.some(({ isOrdered }) => isOrdered)) return "ordered";
  return table.isPlain && indexes.length === 0 ? "scan" : "unknown";
}

export interface Server {
  readonly version: number;
  readonly zone: string;
  /** The server's start time and the database's name. An address varies by route, and clones share a system id. */
  readonly place: string;
  /** The first on the search path, other than a state schema that is there by the name of the role. */
  readonly schema: string | null;
  readonly installed: readonly string[];
  /** Extensions that are not installed, but that this user could install. */
  readonly creatable: readonly string[];
  readonly hasForeignTables: boolean;
}

/** Like `pg_table_is_visible(c.oid)`, but a bare name in a job never means one of `STATE_TABLES`, the `jobs` view, or a temporary table. */
function isVisible(state: StateSchema): string {
  return `n.nspname = (SELECT s.nspname FROM pg_class o JOIN pg_namespace s ON s.oid = o.relnamespace
  WHERE o.relname = c.relname AND o.relpersistence <> 't' AND s.nspname = ANY (current_schemas(true))
    AND NOT (s.nspname IN ('${DEFAULT_STATE_SCHEMA}', ${literal(state.name)})
      AND (o.relname IN (${STATE_TABLES.map(literal).join(", ")}) OR (o.relname = 'jobs' AND o.relkind = 'v')))
  ORDER BY array_position(current_schemas(true), s.nspname) LIMIT 1)`;
}

/**
 * For the catalog row `c`: the handlers of the wrappers of the foreign tables that it is, or that lie beneath it
 * through views, partitions or inheritance.
 */
const WRAPPERS = `CASE WHEN EXISTS (SELECT FROM pg_foreign_table) THEN to_json(ARRAY(
  WITH RECURSIVE beneath (oid) AS (
    SELECT c.oid UNION
    SELECT next.oid FROM beneath, LATERAL (
      SELECT inhrelid AS oid FROM pg_inherits WHERE inhparent = beneath.oid UNION ALL
      SELECT d.refobjid FROM pg_class v JOIN pg_rewrite r ON r.ev_class = v.oid JOIN pg_depend d ON d.objid = r.oid
      WHERE v.oid = beneath.oid AND v.relkind = 'v'
        AND d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass) next)
  SELECT DISTINCT p.proname FROM beneath JOIN pg_foreign_table f ON f.ftrelid = beneath.oid
  JOIN pg_foreign_server s ON s.oid = f.ftserver JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
  JOIN pg_proc p ON p.oid = w.fdwhandler)) ELSE '[]' END`;

const FAMILIES: Readonly<Record<string, Family>> = {
  int2: "integer",
  int4: "integer",
  int8: "integer",
  numeric: "decimal",
  float4: "float",
  float8: "float",
  text: "text",
  varchar: "text",
  bpchar: "text",
  citext: "text",
  name: "text",
  timestamptz: "instant",
  timestamp: "wall",
  date: "date",
};

export async function readServer(driver: Driver): Promise<Server> {
  const sketches = "pg_available_extensions WHERE name IN ('hll', 'tdigest')";
  const [row] = await ask(
    driver,
    `SELECT json_build_object(
      'version', current_setting('server_version_num')::int, 'zone', current_setting('TimeZone'),
      'schema', (array_remove(array_remove(current_schemas(false), '${DEFAULT_STATE_SCHEMA}'),
        CASE current_user WHEN ${literal(driver.state.name)} THEN current_user END))[1],
      'place', extract(epoch FROM pg_postmaster_start_time()) || '/' || current_database(),
      'installed', ARRAY(SELECT extname FROM pg_extension WHERE extnamespace::regnamespace::name = ANY (current_schemas(true))),
      'hasForeignTables', EXISTS (SELECT FROM pg_foreign_table),
      'creatable', ARRAY(SELECT name FROM ${sketches} AND installed_version IS NULL AND current_setting('is_superuser')::boolean)
    ) AS server`,
  );
  return JSON.parse(row?.server ?? "") as Server;
}

export function postgresCatalog(driver: Driver, server: Server): Catalog<PostgresTable> {
  const catalog: Catalog<PostgresTable> = {
    // Embedded databases may start together, and are told apart by their folders.
    place: driver.isEmbedded ? undefined : server.place,
    async zone() {
      // An offset is shown in POSIX form, where the sign is reversed: "<+08>-08" is east, and "UTC+8" and "+8" are west.
      const [, sign, offset] = /^(?:UTC|GMT)?([+-])(?!0$)([\d:]+)$/i.exec(server.zone) ?? [];
      return offset ? `${sign === "+" ? "-" : "+"}${offset}` : server.zone.replace(/^<([+-][\d:]+)>.*/, "$1");
    },
    async defaultSchema() {
      if (server.schema !== null) return server.schema;
      throw badJob("the search path has no schema to create the target in", 'Write the target as "schema.table".');
    },
    table: (name) => readTable(driver, name),
    describe: (select, zone) => describe(driver, select, zone),
    watch: (source, lookups) => watchTables((sql) => ask(driver, sql), source, lookups),
    checkForeignReads: server.hasForeignTables
      ? (reads) => checkForeignReads(catalog, (sql) => ask(driver, sql), reads)
      : undefined,
  };
  return catalog;
}

async function readTable(driver: Driver, { schema, name }: TableName): Promise<PostgresTable | undefined> {
  const spellings = (column: string, text: string): string =>
    `lower(${column}::text COLLATE "default") = lower(${literal(text)})`;
  const rows = await ask(
    driver,
    `SELECT n.nspname AS schema, c.relname AS name, c.relkind AS kind, ${WRAPPERS} AS wrappers, ${STAMP} AS stamp,
        (SELECT coalesce(json_agg(json_build_object(
            'name', a.attname, 'family', b.typname,
            'type', format_type(b.oid, CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE a.atttypmod END),
            'nullable', NOT a.attnotnull, 'isOptional', NOT a.attnotnull OR a.atthasdef OR a.attidentity <> '',
            'generated', CASE WHEN a.attgenerated <> '' THEN 'expression' WHEN a.attidentity = 'a' THEN 'identity' END,
            'collatedBy', l.oid::regcollation, 'folds', b.typname IN ('bpchar', 'citext') OR NOT coalesce(l.collisdeterministic, true)
          ) ORDER BY a.attnum), '[]')
          FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
          JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
          LEFT JOIN pg_collation l ON l.oid = a.attcollation
          WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) AS columns,
        (SELECT coalesce(json_agg(json_build_object('nullsDistinct', NOT i.indnullsnotdistinct, 
            'isHashed', ${IS_HASHED}, 'columns', ${INDEX_COLUMNS})), '[]')
          FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indimmediate
            AND i.indpred IS NULL AND (i.indexprs IS NULL OR ${IS_HASHED})) AS keys,
        (SELECT coalesce(json_agg(json_build_object('column', a.attname, 'isOrdered', m.amname = 'btree' AND i.indpred IS NULL)), '[]')
          FROM pg_index i JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
          JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am m ON m.oid = x.relam
          WHERE i.indrelid = c.oid AND i.indisvalid) AS indexed,
        c.relkind = 'r' AND NOT c.relhassubclass AS is_plain
      FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
      WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND ${spellings("c.relname", name)}
        AND ${schema === undefined ? isVisible(driver.state) : spellings("n.nspname", schema)}
      ORDER BY n.nspname = ${literal(schema ?? "")} DESC`,
  );
  const row = findNamed(
    rows as Record<
      "schema" | "name" | "kind" | "stamp" | "wrappers" | "columns" | "keys" | "indexed" | "is_plain",
      string
    >[],
    name,
  );
  if (!row) return undefined;
  const wrappers = JSON.parse(row.wrappers) as string[];
  // Another kind of server would sort and group by its own rules, such as ignoring letter case, and round averages.
  const hasOwnRules = wrappers.some((handler) => handler !== "postgres_fdw_handler");
  const columns = JSON.parse(row.columns) as PostgresColumn[];
  const uniqueKeys = JSON.parse(row.keys) as PostgresTable["uniqueKeys"];
  const isNullable = (name: string): boolean => columns.some((column) => column.name === name && column.nullable);
  return {
    name: { schema: row.schema, name: row.name },
    kind: row.kind,
    stamp: row.stamp,
    wrappers,
    indexed: JSON.parse(row.indexed) as NonNullable<TableInfo["indexed"]>,
    isPlain: row.is_plain === "t",
    hasOwnRules,
    fence: hasOwnRules ? "OFFSET 0" : undefined,
    columns: columns.map((column) => ({
      ...column,
      family: FAMILIES[column.family] ?? "other",
      ...(column.collatedBy &&
        column.collatedBy !== '"default"' && { collation: { sql: column.collatedBy, folds: column.folds } }),
    })),
    uniqueKeys,
    enforcedKeys: uniqueKeys
      .filter((key) => !key.nullsDistinct || !key.columns.some(isNullable))
      .map((key) => key.columns),
  };
}

async function describe(driver: Driver, select: string, zone: Zone): Promise<ColumnInfo[]> {
  const { columns } = await driver
    .connect((connection) =>
      // LIMIT 0 alone would still send a foreign server a query, with no bounds.
      connection.query(`${settings(zone, QUICK_MS)} SELECT * FROM (${select}) described WHERE FALSE`, QUICK_MS),
    )
    .catch((error: unknown) => {
      // No row is read, so even a bad value can only be one written in the job.
      const isBadValue = hasCode(error, "FAILED") && sqlState(error).startsWith("22");
      throw isBadValue ? badJob(error.privateMessage, "Check the values in the job's SQL.") : error;
    });
  // Without its modifier a type holds any length or precision, so a source that is widened later still fits.
  const types = await ask(
    driver,
    `SELECT oid, format_type(oid, -1) AS type, typname, typcollation <> 0 AS is_collated, ${TYPE_TRAITS}
    FROM pg_type t WHERE oid IN (${columns.map(({ typeId }) => typeId).join(", ")})`,
  );
  const described = columns.map(({ name, typeId }) => {
    const row = types.find(({ oid }) => Number(oid) === typeId);
    return {
      ...{ name, type: row?.type ?? "text", family: FAMILIES[row?.typname ?? ""] ?? "other", nullable: true },
      ...{ kind: row?.kind ?? "", hasEqualImage: row?.has_equal_image === "t", isCollated: row?.is_collated === "t" },
    };
  });
  const aliases = columns.map((_, index) => `c${index}`).join(", ");
  const found: ColumnInfo[] = [];
  for (const [index, column] of (await withCollations(driver, select, described)).entries()) {
    const value = `(SELECT c${index} AS v FROM (${select}) selected (${aliases})) part`;
    // The fields of a row value are unknown where they come from a function, or through a UNION.
    const canonical = await canonicalOf(column, (list) => describe(driver, `SELECT ${list} FROM ${value}`, zone)).catch(
      (error: unknown) => (hasCode(error, "BAD_JOB") ? null : Promise.reject(error)),
    );
    const { name, type, family, nullable, collation } = column;
    found.push({
      name,
      type,
      family,
      nullable,
      ...(collation && { collation }),
      ...(canonical !== undefined && { canonical }),
    });
  }
  return found;
}

/** A target must group and order text as its source does, or its levels and its key would disagree with a GROUP BY. */
async function withCollations(
  driver: Driver,
  select: string,
  columns: (DescribedType & { isCollated: boolean })[],
): Promise<DescribedType[]> {
  const aliases = columns.map((_, index) => `c${index}`);
  const texts = aliases.filter((_, index) => columns[index]?.isCollated);
  if (texts.length === 0) return columns;
  const found = texts.map((alias) => `('${alias}', pg_collation_for((SELECT ${alias} FROM described)))`);
  const rows = await ask(
    driver,
    `WITH described (${aliases.join(", ")}) AS (SELECT * FROM (${select}) selected WHERE FALSE)
      SELECT alias, name, collisdeterministic AS is_exact FROM (VALUES ${found.join(", ")}) found (alias, name)
      JOIN pg_collation ON oid = name::regcollation AND collname <> 'default'`,
  );
  return columns.map((column, index) => {
    const row = rows.find(({ alias }) => alias === aliases[index]);
    return row?.name ? { ...column, collation: { sql: row.name, folds: row.is_exact === "f" } } : column;
  });
}

export function inStateSchema(table: TableName): Error {
  return badJob(`"${formatTableName(table)}" would be created among Tidemark's own tables`, "Name another schema.");
}
