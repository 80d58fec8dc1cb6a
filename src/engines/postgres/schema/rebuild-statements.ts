import type { TableName } from "../../../define/job.js";
import { hasSameColumns } from "../../sql/fit.js";
import { slotsOf } from "../../sql/layout.js";
import { id, MAX_NAME_BYTES, tableId } from "../dialect.js";
import { commentOn, copyAccess, revokeAll, revokeFromOthers } from "../ownership/privileges.js";
import type { Relation, RelationColumn, RelationIndex } from "./relation.js";
import { carriedIdentity, type Rebuild } from "./rebuild.js";

const TRIGGER_STATES = { O: "ENABLE", D: "DISABLE", R: "ENABLE REPLICA", A: "ENABLE ALWAYS" };

/** Shortens `name` as far as it must for `suffix` to fit. */
export function withSuffix(name: string, suffix: string): string {
  const letters = Array.from(name);
  while (Buffer.byteLength(letters.join("") + suffix) > MAX_NAME_BYTES) letters.pop();
  return letters.join("") + suffix;
}

/**
 * The foreign keys that the new table has from the start. To add one to a full table would block writes to the table that
 * it refers to, for as long as the check takes.
 */
export function initialForeignKeys({ layout, old }: Rebuild): string[] {
  const isFilled = (column: string): boolean => slotsOf(layout).some(({ name }) => name === column);
  return old.constraints
    .filter(({ isForeign, isValid, columns }) => isForeign && isValid && columns.every(isFilled))
    .map(({ name, definition }) => `CONSTRAINT ${id(name)} ${definition}`);
}

/** Only the owner may read the table while it is built. Row security also keeps out members of `pg_read_all_data`. */
export function hideWhileBuilt({ layout: { table }, old }: Rebuild): string[] {
  return [
    revokeFromOthers(table),
    ...(old.hasRowSecurity ? [`ALTER TABLE ${tableId(table)} ENABLE ROW LEVEL SECURITY`] : []),
  ];
}

/** The old table's index keeps the real name until the swap. */
function interimName({ oid }: RelationIndex): string {
  return id(`tidemark_index_${oid}`);
}

function columnDefinition({ name, type, expression, generated }: RelationColumn): string {
  const value = generated ? ` GENERATED ALWAYS AS (${expression}) ${generated}` : ` DEFAULT ${expression}`;
  return `${id(name)} ${type}${expression === null ? "" : value}`;
}

function createIndex(table: TableName, index: RelationIndex): string[] {
  const { constraint, isUnique, definition, tablespace } = index;
  const [name, add] = [interimName(index), `ALTER TABLE ${tableId(table)} ADD CONSTRAINT ${interimName(index)}`];
  const move = tablespace ? [`ALTER INDEX ${id(table.schema ?? "")}.${name} SET TABLESPACE ${tablespace}`] : [];
  if (constraint?.type === "x") return [`${add} ${constraint.definition}`, ...move];
  return [
    `CREATE ${isUnique ? "UNIQUE " : ""}INDEX ${name} ON ${tableId(table)} ${definition}`,
    ...(constraint
      ? [`${add} ${constraint.type === "p" ? "PRIMARY KEY" : "UNIQUE"} USING INDEX ${name}${constraint.deferral}`]
      : []),
    ...move,
  ];
}

/** The new table's own indexes that one of the target's makes needless. */
function duplicateIndexes({ layout, indexes }: Rebuild, built: Relation): RelationIndex[] {
  return built.indexes.filter((own) =>
    indexes.some((index) =>
      own.isKey
        ? index.isKey && hasSameColumns(index.columns, layout) && own.isHashed === index.isHashed
        : index.definition === own.definition && !index.isUnique,
    ),
  );
}

/** The DDL that has to read or rewrite the new table's rows. It runs while the target can still be read. */
export function slowStatements(rebuild: Rebuild, built: Relation): string[] {
  const { layout, old, otherColumns, columns, indexes } = rebuild;
  const alter = `ALTER TABLE ${tableId(layout.table)}`;
  const isIn = ({ constraints }: Relation, { name, definition }: Relation["constraints"][number]): boolean =>
    constraints.some((other) => other.name === name && other.definition === definition);
  const ofColumn = (column: RelationColumn): string[] => {
    const isOwn = !otherColumns.includes(column);
    return [
      ...(isOwn && column.expression !== null && !column.generated ? [`SET DEFAULT ${column.expression}`] : []),
      ...(column.isNotNull ? ["SET NOT NULL"] : []),
      ...column.settings,
    ].map((clause) => `${alter} ALTER ${id(column.name)} ${clause}`);
  };
  return [
    ...(old.tablespace === built.tablespace ? [] : [`${alter} SET TABLESPACE ${old.tablespace ?? "pg_default"}`]),
    ...(old.accessMethod === built.accessMethod ? [] : [`${alter} SET ACCESS METHOD ${old.accessMethod}`]),
    ...(old.isUnlogged ? [`${alter} SET UNLOGGED`] : []),
    ...(old.options.length > 0 ? [`${alter} SET (${old.options.join(", ")})`] : []),
    ...otherColumns.map((column) => `${alter} ADD COLUMN IF NOT EXISTS ${columnDefinition(column)}`),
    ...old.columns.filter(({ name }) => columns.includes(name)).flatMap(ofColumn),
    ...duplicateIndexes(rebuild, built).map(({ name, constraint }) =>
      constraint ? `${alter} DROP CONSTRAINT ${id(name)}` : `DROP INDEX ${tableId({ ...layout.table, name })}`,
    ),
    ...indexes.flatMap((index) => createIndex(layout.table, index)),
    ...built.constraints.filter((each) => !isIn(old, each)).map(({ name }) => `${alter} DROP CONSTRAINT ${id(name)}`),
    ...old.constraints
      .filter((each) => !isIn(built, each))
      .map(({ name, definition }) => `${alter} ADD CONSTRAINT ${id(name)} ${definition}`),
  ];
}

/** Renames the old table, revokes its grants, and drops its links to other objects. Its policies stay. */
function setAside({ layout: { target }, old, indexes }: Rebuild, kept: TableName): string[] {
  return [
    ...old.publications.map(({ name }) => `ALTER PUBLICATION ${id(name)} DROP TABLE ${tableId(target)}`),
    ...old.statistics.map(({ name }) => `DROP STATISTICS ${name}`),
    ...old.constraints
      .filter(({ isForeign }) => isForeign)
      .map(({ name }) => `ALTER TABLE ${tableId(target)} DROP CONSTRAINT ${id(name)}`),
    ...indexes.map(
      ({ name, oid }) =>
        `ALTER INDEX ${tableId({ ...target, name })} RENAME TO ${id(withSuffix(name, `__old_${oid}`))}`,
    ),
    ...revokeAll(old, target),
    `ALTER TABLE ${tableId(target)} RENAME TO ${id(kept.name)}`,
  ];
}

function replicaIdentity(rebuild: Rebuild, built: Relation): string | undefined {
  const identity = carriedIdentity(rebuild);
  if (typeof identity === "object") return `USING INDEX ${id(identity.name)}`;
  const hasOwn = built.indexes.some((own) => own.isReplicaIdentity && !duplicateIndexes(rebuild, built).includes(own));
  return identity ?? (hasOwn ? undefined : "FULL");
}

/** Swaps the names, then runs the fast DDL. The old definitions name the target, so they now apply to the new table. */
export function quickStatements(rebuild: Rebuild, built: Relation, kept: TableName): string[] {
  const { layout, old, replacedKey, indexes, columns } = rebuild;
  const table = tableId(layout.target);
  const alter = `ALTER TABLE ${table}`;
  const inSchema = (name: string): string => tableId({ ...layout.target, name });
  const newKey = built.indexes.find(({ isKey }) => isKey);
  const keptKey = newKey && !duplicateIndexes(rebuild, built).includes(newKey) ? newKey : undefined;
  const heirs =
    replacedKey && keptKey
      ? [{ ...replacedKey, name: keptKey.name, constraint: keptKey.constraint && replacedKey.constraint }]
      : [];
  const identity = replicaIdentity(rebuild, built);
  return [
    ...setAside(rebuild, kept),
    `ALTER TABLE ${tableId(layout.table)} RENAME TO ${id(layout.target.name)}`,
    ...indexes.map(
      (index) => `ALTER INDEX ${id(layout.target.schema ?? "")}.${interimName(index)} RENAME TO ${id(index.name)}`,
    ),
    ...[...indexes, ...heirs].flatMap(({ name, comment, constraint, isClustered }) => [
      ...commentOn(`INDEX ${inSchema(name)}`, comment),
      ...commentOn(`CONSTRAINT ${id(name)} ON ${table}`, constraint?.comment),
      ...(isClustered ? [`${alter} CLUSTER ON ${id(name)}`] : []),
    ]),
    ...(identity ? [`${alter} REPLICA IDENTITY ${identity}`] : []),
    ...old.constraints.flatMap(({ name, comment }) => commentOn(`CONSTRAINT ${id(name)} ON ${table}`, comment)),
    ...old.triggers.flatMap(({ name, definition, state, comment }) => [
      definition,
      `${alter} ${TRIGGER_STATES[state]} TRIGGER ${id(name)}`,
      ...commentOn(`TRIGGER ${id(name)} ON ${table}`, comment),
    ]),
    ...old.policies.flatMap(({ name, definition, comment }) => [
      `CREATE POLICY ${id(name)} ON ${table} ${definition}`,
      ...commentOn(`POLICY ${id(name)} ON ${table}`, comment),
    ]),
    `${alter} ${old.hasRowSecurity ? "ENABLE" : "DISABLE"} ROW LEVEL SECURITY`,
    `${alter} ${old.forcesRowSecurity ? "FORCE" : "NO FORCE"} ROW LEVEL SECURITY`,
    ...old.statistics.flatMap(({ name, definition, owner, target, comment }) => [
      definition,
      ...(target === null ? [] : [`ALTER STATISTICS ${name} SET STATISTICS ${target}`]),
      ...commentOn(`STATISTICS ${name}`, comment),
      `ALTER STATISTICS ${name} OWNER TO ${owner}`,
    ]),
    ...old.publications.map(({ name, clauses }) => `ALTER PUBLICATION ${id(name)} ADD TABLE ${table}${clauses}`),
    ...copyAccess(old, layout.target, columns),
    ...old.columns
      .filter(({ name, sequence }) => sequence && columns.includes(name))
      .map(({ name, sequence }) => `ALTER SEQUENCE ${sequence} OWNED BY ${table}.${id(name)}`),
  ];
}

/** A view follows its table through a rename, so each is given its definition again, which names the target. */
export function repointViews({ views }: Rebuild): string[] {
  return views.map(({ name, options, definition }) => {
    const clause = options.length > 0 ? ` WITH (${options.join(", ")})` : "";
    return `CREATE OR REPLACE VIEW ${tableId(name)}${clause} AS ${definition.replace(/;$/, "")}`;
  });
}
