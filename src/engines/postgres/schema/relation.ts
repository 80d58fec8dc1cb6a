import type { TableName } from "../../../define/job.js";
import type { Query } from "../../sql/reader.js";
import { literal, tableId } from "../dialect.js";

interface Commented {
  readonly name: string;
  readonly comment: string | null;
}

export interface Grant {
  /** As SQL spells it, like `grantor`. */
  readonly grantee: string;
  readonly grantor: string;
  readonly privilege: string;
  readonly isGrantable: boolean;
  readonly column: string | null;
}

export interface RelationColumn extends Commented {
  /** With its collation. */
  readonly type: string;
  readonly isNotNull: boolean;
  /** Its default, or what it is generated from. */
  readonly expression: string | null;
  readonly generated: "STORED" | "VIRTUAL" | null;
  readonly isIdentity: boolean;
  /** The sequence that it owns. */
  readonly sequence: string | null;
  /** Clauses of ALTER COLUMN, for the settings that are not at their defaults. */
  readonly settings: readonly string[];
}

export interface RelationIndex extends Commented {
  readonly oid: string;
  /** What follows the table's name in CREATE INDEX. */
  readonly definition: string;
  readonly isUnique: boolean;
  readonly isNullsNotDistinct: boolean;
  /** It could be a job's key: unique, immediate, over all rows, and over plain columns or their hashes. */
  readonly isKey: boolean;
  readonly isHashed: boolean;
  readonly columns: readonly string[];
  readonly isClustered: boolean;
  readonly isReplicaIdentity: boolean;
  readonly tablespace: string | null;
  readonly constraint: {
    readonly type: "p" | "u" | "x";
    readonly definition: string;
    readonly deferral: string;
    readonly comment: string | null;
  } | null;
}

/** Something that would stay with the relation if that were renamed, or stop it from being dropped. */
interface Dependant {
  readonly description: string;
  /** `other` belongs to another relation, or is of a kind that a rebuild cannot move. */
  readonly kind: "index" | "default" | "own" | "view" | "other";
  /** For an index, the constraint behind one, or a view. */
  readonly oid: string | null;
  /** The columns that it uses. */
  readonly columns: readonly string[];
}

/** All that the catalog holds about a table or a view. Names of roles, and definitions, are SQL. */
export interface Relation {
  readonly oid: string;
  readonly kind: string;
  readonly owner: string;
  readonly currentUser: string;
  readonly isOwned: boolean;
  readonly comment: string | null;
  readonly options: readonly string[];
  readonly tablespace: string | null;
  readonly accessMethod: string | null;
  readonly isUnlogged: boolean;
  readonly hasRowSecurity: boolean;
  readonly forcesRowSecurity: boolean;
  readonly replicaIdentity: "d" | "n" | "f" | "i";
  /** What it is a part of, or is labelled by. */
  readonly ties: readonly string[];
  readonly grants: readonly Grant[];
  readonly columns: readonly RelationColumn[];
  readonly indexes: readonly RelationIndex[];
  /** Checks and foreign keys. */
  readonly constraints: readonly (Commented & {
    readonly definition: string;
    readonly isForeign: boolean;
    readonly isValid: boolean;
    readonly columns: readonly string[];
  })[];
  readonly triggers: readonly (Commented & { readonly definition: string; readonly state: "O" | "D" | "R" | "A" })[];
  readonly policies: readonly (Commented & { readonly definition: string })[];
  readonly statistics: readonly (Commented & {
    readonly definition: string;
    readonly owner: string;
    readonly target: number | null;
  })[];
  /** Those that name it. `clauses` is the column list and the row filter. */
  readonly publications: readonly { readonly name: string; readonly clauses: string; readonly hasColumns: boolean }[];
  /** Those that cover its whole schema or database. */
  readonly widePublications: readonly string[];
  readonly views: readonly {
    readonly oid: string;
    readonly name: TableName;
    readonly definition: string;
    readonly options: readonly string[];
  }[];
  readonly dependants: readonly Dependant[];
}

function list(fields: string, from: string): string {
  return `ARRAY(SELECT json_build_object(${fields}) FROM ${from})`;
}

function role(oid: string): string {
  return `CASE ${oid} WHEN 0 THEN 'PUBLIC' ELSE ${oid}::regrole::text END`;
}

function columnNames(condition: string): string {
  return `ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND ${condition} ORDER BY attnum)`;
}

function options(array: string, prefix: string = ""): string {
  return `ARRAY(SELECT format('${prefix}%I = %L', option_name, option_value) FROM pg_options_to_table(${array}))`;
}

function tablespace(oid: string): string {
  return `(SELECT quote_ident(spcname) FROM pg_tablespace WHERE oid = ${oid})`;
}

/** For the `pg_index` row `i`: whether it is a key in the form that `hashKeys` gives. */
export const IS_HASHED = `CASE WHEN i.indnullsnotdistinct AND i.indexprs IS NOT NULL
  THEN pg_get_expr(i.indexprs, i.indrelid) LIKE 'sha256(%' ELSE false END`;

/** For the `pg_index` row `i` of the table `c`: the columns that it is keyed by, those in expressions too. */
export const INDEX_COLUMNS = columnNames(`(attnum = ANY (i.indkey[0:i.indnkeyatts - 1]) OR i.indexprs IS NOT NULL AND
  attnum IN (SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = i.indexrelid))`);

const GRANTS = list(
  `'grantee', ${role("g.grantee")}, 'grantor', ${role("g.grantor")}, 'privilege', g.privilege_type,
  'isGrantable', g.is_grantable, 'column', acl.name`,
  `(SELECT NULL::name, coalesce(c.relacl, acldefault('r', c.relowner))
    UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped) acl (name, items),
  aclexplode(items) WITH ORDINALITY g ORDER BY acl.name NULLS FIRST, g.grantor <> c.relowner, g.ordinality`,
);

const COLUMNS = list(
  `'name', attname, 'comment', col_description(c.oid, attnum), 'isNotNull', attnotnull, 'isIdentity', attidentity <> '',
  'type', format_type(atttypid, atttypmod) || coalesce(' COLLATE ' || nullif(attcollation, typcollation)::regcollation, ''),
  'expression', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = attnum),
  'generated', CASE attgenerated WHEN 's' THEN 'STORED' WHEN 'v' THEN 'VIRTUAL' END,
  'sequence', pg_get_serial_sequence(c.oid::regclass::text, attname),
  'settings', array_remove(ARRAY[
    'SET STORAGE ' || CASE nullif(attstorage, typstorage)
      WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
    'SET COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
    'SET STATISTICS ' || nullif(attstattarget, -1),
    'SET (' || array_to_string(attoptions, ', ') || ')'], NULL)`,
  "pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
);

const INDEXES = list(
  `'oid', x.oid::text, 'name', x.relname, 'comment', obj_description(x.oid, 'pg_class'),
  'definition', substr(pg_get_indexdef(x.oid), length(format('CREATE %sINDEX %I ON %I.%I ',
    CASE WHEN i.indisunique THEN 'UNIQUE ' END, x.relname, n.nspname, c.relname)) + 1),
  'isUnique', i.indisunique, 'isNullsNotDistinct', i.indnullsnotdistinct, 'isHashed', ${IS_HASHED},
  'isKey', i.indisunique AND i.indimmediate AND i.indpred IS NULL AND (i.indexprs IS NULL OR ${IS_HASHED}),
  'columns', ${INDEX_COLUMNS}, 'isClustered', i.indisclustered, 'isReplicaIdentity', i.indisreplident,
  'tablespace', ${tablespace("x.reltablespace")},
  'constraint', (SELECT json_build_object('type', contype, 'definition', pg_get_constraintdef(oid),
      'comment', obj_description(oid, 'pg_constraint'),
      'deferral', CASE WHEN condeferred THEN ' INITIALLY DEFERRED' WHEN condeferrable THEN ' DEFERRABLE' ELSE '' END)
    FROM pg_constraint WHERE conrelid = c.oid AND conindid = x.oid AND contype IN ('p', 'u', 'x'))`,
  "pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid AND i.indisvalid ORDER BY x.oid",
);

const CONSTRAINTS = list(
  `'name', conname, 'comment', obj_description(k.oid, 'pg_constraint'), 'definition', pg_get_constraintdef(k.oid),
  'isForeign', contype = 'f', 'isValid', convalidated, 'columns', ${columnNames("attnum = ANY (conkey)")}`,
  "pg_constraint k WHERE conrelid = c.oid AND contype IN ('c', 'f') AND conparentid = 0 ORDER BY k.oid",
);

const TRIGGERS = list(
  "'name', tgname, 'comment', obj_description(oid, 'pg_trigger'), 'definition', pg_get_triggerdef(oid), 'state', tgenabled",
  "pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal ORDER BY oid",
);

const POLICIES = list(
  `'name', polname, 'comment', obj_description(oid, 'pg_policy'), 'definition', concat(
    'AS ', CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
    ' FOR ', CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
    ' TO ', (SELECT string_agg(${role("member")}, ', ') FROM unnest(polroles) member),
    ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')`,
  "pg_policy WHERE polrelid = c.oid ORDER BY oid",
);

const STATISTICS = list(
  `'name', format('%s.%I', stxnamespace::regnamespace, stxname), 'comment', obj_description(oid, 'pg_statistic_ext'),
  'definition', pg_get_statisticsobjdef(oid), 'owner', stxowner::regrole, 'target', nullif(stxstattarget, -1)`,
  "pg_statistic_ext WHERE stxrelid = c.oid ORDER BY oid",
);

const PUBLICATIONS = list(
  `'name', pubname, 'hasColumns', prattrs IS NOT NULL, 'clauses', concat(
    (SELECT ' (' || string_agg(quote_ident(attname), ', ') || ')' FROM pg_attribute
      WHERE attrelid = c.oid AND attnum = ANY (prattrs::int2[])),
    ' WHERE (' || pg_get_expr(prqual, prrelid) || ')')`,
  "pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = c.oid ORDER BY p.oid",
);

const VIEWS = list(
  `'oid', v.oid::text, 'name', json_build_object('schema', s.nspname, 'name', v.relname),
  'definition', pg_get_viewdef(v.oid), 'options', ${options("v.reloptions")}`,
  `pg_class v JOIN pg_namespace s ON s.oid = v.relnamespace WHERE v.relkind = 'v' AND v.oid <> c.oid AND v.oid IN (
    SELECT ev_class FROM pg_rewrite r JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
    WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND rulename = '_RETURN') ORDER BY v.oid`,
);

/** Each arm finds the dependant `d` in one catalog, and gives its kind and oid. */
const KINDS = Object.entries({
  pg_class:
    "'index', oid FROM pg_class WHERE relkind = 'i' AND oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = c.oid)",
  pg_constraint: `CASE WHEN contype IN ('p', 'u', 'x') THEN 'index' WHEN contype = 'n' THEN 'default' ELSE 'own' END, conindid
    FROM pg_constraint WHERE conrelid = c.oid AND confrelid <> c.oid`,
  pg_attrdef: "'default', NULL FROM pg_attrdef WHERE adrelid = c.oid",
  pg_trigger: "'own', NULL FROM pg_trigger WHERE tgrelid = c.oid",
  pg_policy: "'own', NULL FROM pg_policy WHERE polrelid = c.oid",
  pg_statistic_ext: "'own', NULL FROM pg_statistic_ext WHERE true",
  pg_publication_rel: "'own', NULL FROM pg_publication_rel WHERE true",
  pg_rewrite: `'view', ev_class FROM pg_rewrite
    WHERE rulename = '_RETURN' AND (SELECT relkind FROM pg_class WHERE oid = ev_class) = 'v'`,
}).map(([catalog, select]) => `SELECT ${select} AND d.classid = '${catalog}'::regclass AND oid = d.objid`);

const DEPENDANTS = list(
  `'description', regexp_replace(pg_describe_object(d.classid, d.objid, 0), '^rule _RETURN on ', ''),
  'kind', coalesce(found.kind, 'other'), 'oid', found.oid::text, 'columns', ${columnNames("attnum = ANY (d.numbers)")}`,
  `(SELECT classid, objid, array_agg(refobjsubid) AS numbers FROM pg_depend
    WHERE (refclassid = 'pg_class'::regclass AND refobjid = c.oid
      OR refclassid = 'pg_type'::regclass AND refobjid IN (c.reltype, (SELECT typarray FROM pg_type WHERE oid = c.reltype)))
    GROUP BY 1, 2 HAVING bool_and(deptype <> 'i')) d
  LEFT JOIN LATERAL (${KINDS.join(" UNION ALL ")}
    UNION ALL SELECT 'default', NULL FROM pg_class WHERE d.classid = 'pg_class'::regclass AND oid = d.objid AND relkind = 'S'
  ) found (kind, oid) ON true ORDER BY d.objid`,
);

const TIES = `ARRAY(
  SELECT pg_describe_object(refclassid, refobjid, 0) FROM pg_depend
  WHERE classid = 'pg_class'::regclass AND objid = c.oid AND objsubid = 0
    AND refclassid IN ('pg_class'::regclass, 'pg_extension'::regclass, 'pg_type'::regclass)
  UNION SELECT 'a security label of ' || provider FROM pg_seclabel WHERE classoid = 'pg_class'::regclass AND objoid = c.oid)`;

/** For the `pg_publication` row `p` and the table `c`. */
export const COVERS_SCHEMA = `(p.puballtables
  OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = c.relnamespace))`;

export async function readRelation(query: Query, name: TableName): Promise<Relation | undefined> {
  const [row] = await query(
    `SELECT json_build_object(
      'oid', c.oid::text, 'kind', c.relkind, 'owner', c.relowner::regrole, 'currentUser', quote_ident(current_user),
      'isOwned', pg_has_role(c.relowner, 'USAGE'), 'comment', obj_description(c.oid, 'pg_class'),
      'options', ${options("c.reloptions")} || ${options("(SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid)", "toast.")},
      'tablespace', ${tablespace("c.reltablespace")},
      'accessMethod', (SELECT quote_ident(amname) FROM pg_am WHERE oid = c.relam), 'isUnlogged', c.relpersistence = 'u',
      'hasRowSecurity', c.relrowsecurity, 'forcesRowSecurity', c.relforcerowsecurity, 'replicaIdentity', c.relreplident,
      'ties', ${TIES}, 'grants', ${GRANTS}, 'columns', ${COLUMNS}, 'indexes', ${INDEXES}, 'constraints', ${CONSTRAINTS},
      'triggers', ${TRIGGERS}, 'policies', ${POLICIES}, 'statistics', ${STATISTICS}, 'publications', ${PUBLICATIONS},
      'widePublications', ARRAY(SELECT pubname FROM pg_publication p WHERE ${COVERS_SCHEMA} ORDER BY 1),
      'views', ${VIEWS}, 'dependants', ${DEPENDANTS}
    ) AS relation
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass(${literal(tableId(name))})`,
  );
  return row?.relation ? (JSON.parse(row.relation) as Relation) : undefined;
}
