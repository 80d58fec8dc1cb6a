import type { TableName } from "../../../define/job.js";
import type { BoundTables } from "../../sql/layout.js";
import { block, id, literal, tableId } from "../dialect.js";
import type { Grant, Relation } from "../schema/relation.js";

/** Revokes all that any role but the owner holds on a table, except from a `grantee` that meets the condition `keep`. */
export function revokeFromOthers(table: TableName, keep?: string): string {
  const name = literal(tableId(table));
  return block(`DECLARE role_ text; BEGIN
  FOR role_ IN SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid, aclexplode(relacl || attacl)
    WHERE c.oid = ${name}::regclass AND grantee <> relowner${keep ? ` AND NOT ${keep}` : ""}
  LOOP EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', ${name}, role_); END LOOP;`);
}

/**
 * A new copy of raw rows keeps its default privileges only for roles that can read every row and column of the source.
 * No role keeps them if the source is in another database or is not a plain table, or if the job joins or computes.
 */
export function restrictCopy({ job, source, remote }: BoundTables, copy: TableName): string[] {
  const { shape } = job;
  if (shape.type !== "sync") return [];
  const isComputed = shape.columns?.some(({ column }) => typeof column !== "string");
  if (remote || job.source.join || isComputed) return [revokeFromOthers(copy)];
  const role = "CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END";
  const readsSource = `(SELECT s.relkind IN ('r', 'p', 'm') AND NOT s.relrowsecurity
      AND has_table_privilege(${role}, s.oid, 'SELECT')
      AND has_schema_privilege(${role}, s.relnamespace, 'USAGE')
      FROM pg_class s WHERE s.oid = ${literal(tableId(source.table.name))}::regclass)`;
  return [revokeFromOthers(copy, readsSource)];
}

function privilegeOf({ privilege, column }: Grant): string {
  return column === null ? privilege : `${privilege} (${id(column)})`;
}

/** A grant belongs to the role that made it: only that role can revoke it, and it ends with that role's own right. */
function asGrantor({ owner, currentUser }: Relation, { grantor }: Grant, statement: string): string {
  return grantor === owner ? statement : `SET LOCAL ROLE ${grantor}; ${statement}; SET LOCAL ROLE ${currentUser}`;
}

/** Leaves a table to its owner alone. CASCADE would miss a column that another role has granted from its table-wide right. */
export function revokeAll(old: Relation, table: TableName): string[] {
  const passedOn = old.grants.filter(({ grantor, column }) => grantor !== old.owner && column !== null).toReversed();
  return [
    ...passedOn.map((grant) =>
      asGrantor(old, grant, `REVOKE ${privilegeOf(grant)} ON ${tableId(table)} FROM ${grant.grantee} CASCADE`),
    ),
    revokeFromOthers(table),
  ];
}

/** Gives a new table or view exactly the owner, grants and comments of `old`, for those of `columns` that `old` has. */
export function copyAccess(old: Relation, to: TableName, columns: readonly string[]): string[] {
  const name = tableId(to);
  const noun = old.kind === "v" ? "VIEW" : "TABLE";
  const grants = old.grants
    .filter(({ column }) => column === null || columns.includes(column))
    .map((grant) => {
      const option = grant.isGrantable ? " WITH GRANT OPTION" : "";
      return asGrantor(old, grant, `GRANT ${privilegeOf(grant)} ON ${name} TO ${grant.grantee}${option}`);
    });
  return [
    revokeFromOthers(to),
    `ALTER ${noun} ${name} OWNER TO ${old.owner}`,
    `REVOKE ALL ON ${name} FROM ${old.owner}`,
    ...grants,
    ...commentOn(`${noun} ${name}`, old.comment),
    ...old.columns
      .filter((column) => columns.includes(column.name))
      .flatMap((column) => commentOn(`COLUMN ${name}.${id(column.name)}`, column.comment)),
  ];
}

export function commentOn(object: string, comment: string | null | undefined): string[] {
  return comment ? [`COMMENT ON ${object} IS ${literal(comment)}`] : [];
}
