import { formatTableName, type TableName } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import { hasSameColumns } from "../../sql/fit.js";
import { type BoundTables, keyOf, type Layout, slotsOf } from "../../sql/layout.js";
import type { Relation, RelationColumn, RelationIndex } from "./relation.js";

/** What a rebuilt table takes over from its target. */
export interface Rebuild {
  readonly layout: Layout;
  readonly old: Relation;
  /** The target's key, which the new table's own replaces. Unset if it still fits, and so is among `indexes`. */
  readonly replacedKey: RelationIndex | undefined;
  readonly indexes: readonly RelationIndex[];
  /** Columns that the job does not fill. */
  readonly otherColumns: readonly RelationColumn[];
  /** The names of all the new table's columns. */
  readonly columns: readonly string[];
  /** The user's views of the target. */
  readonly views: Relation["views"];
}

export function planRebuild(layout: Layout, old: Relation, rollingViews: readonly TableName[]): Rebuild {
  const filled = slotsOf(layout).map(({ name }) => name);
  const fillsItself = (name: string): boolean =>
    !filled.includes(name) &&
    old.columns.some((column) => column.name === name && (column.expression || column.isIdentity));
  const keys = old.indexes.filter(({ isKey, columns }) => isKey && !columns.some(fillsItself));
  // Among several keys that Tidemark did not make, none is known to be the job's, so each is treated as the user's.
  const key = keys.find(({ isNullsNotDistinct }) => isNullsNotDistinct) ?? (keys.length === 1 ? keys[0] : undefined);
  const replacedKey = key && !hasSameColumns(key.columns, layout) ? key : undefined;
  const otherColumns = old.columns.filter(
    ({ name, isNotNull }) =>
      !filled.includes(name) && !key?.columns.includes(name) && (!isNotNull || fillsItself(name)),
  );
  return {
    layout,
    old,
    replacedKey,
    indexes: old.indexes.filter((index) => index !== replacedKey),
    otherColumns,
    columns: [...filled, ...otherColumns.map(({ name }) => name)],
    views: old.views.filter(
      ({ name }) => !rollingViews.some((view) => formatTableName(view) === formatTableName(name)),
    ),
  };
}

/** The old table's replica identity, as ALTER TABLE spells it. Unset when that was the replaced key, or nothing usable. */
export function carriedIdentity({ old, indexes }: Rebuild): RelationIndex | "DEFAULT" | "FULL" | "NOTHING" | undefined {
  if (old.replicaIdentity === "i") return indexes.find(({ isReplicaIdentity }) => isReplicaIdentity);
  if (old.replicaIdentity === "d")
    return indexes.some(({ constraint }) => constraint?.type === "p") ? "DEFAULT" : undefined;
  return old.replicaIdentity === "f" ? "FULL" : "NOTHING";
}

function obstacles({ job }: BoundTables, rebuild: Rebuild): string[] {
  const { layout, old, replacedKey, indexes, otherColumns, columns, views } = rebuild;
  if (old.kind !== "r") return ["it is not a plain table"];
  const key = keyOf(layout).map(({ name }) => name);
  const isCarried = ({ kind, oid }: Relation["dependants"][number]): boolean =>
    kind === "own" || (kind === "index" ? indexes : kind === "view" ? views : []).some((each) => each.oid === oid);
  const allowsNewRows = (index: RelationIndex): boolean =>
    key.every((name) => index.columns.includes(name)) ||
    index.columns.some((name) => otherColumns.some((column) => column.name === name)) ||
    (job.shape.type === "sync" && index.columns.some((name) => !key.includes(name)));
  return [
    ...(old.isOwned ? [] : [`it belongs to ${old.owner}, and this user is not a member of that role`]),
    ...old.ties.map((tie) => `it is tied to ${tie}`),
    ...old.dependants.flatMap((dependant) => {
      if (dependant.kind === "other") return [`${dependant.description} depends on it`];
      const lost = dependant.columns.find((name) => !columns.includes(name));
      return lost && isCarried(dependant) ? [`${dependant.description} uses the column "${lost}", which goes`] : [];
    }),
    ...indexes
      .filter((index) => index.isUnique && !allowsNewRows(index))
      .map(({ name }) => `its unique index ${name} does not cover the new key (${key.join(", ")})`),
    ...old.columns
      .filter(({ name, isIdentity }) => isIdentity && columns.includes(name))
      .map(({ name }) => `"${name}" is an identity column`),
    ...old.publications
      .filter(({ hasColumns }) => hasColumns && replacedKey && carriedIdentity(rebuild) === undefined)
      .map(({ name }) => `the publication ${name} lists its columns, which would not cover the new key`),
  ];
}

/** Refuses a rebuild that would lose something of the target's. */
export function checkRebuild(bound: BoundTables, rebuild: Rebuild): void {
  const found = obstacles(bound, rebuild);
  if (found.length > 0) throw cannotRebuild(rebuild.layout, found.join("; "));
}

export function cannotRebuild({ name }: Layout, why: string): Error {
  return badJob(
    `the target "${name}" must be rebuilt, and the new table cannot take over all that is on it: ${why}`,
    "Remove or change that, and apply again. Or name a new target, which leaves this one as it is.",
  );
}

/** What `plan` tells of a rebuild. */
export function rebuildNotes({ layout, old, replacedKey, indexes, otherColumns, views }: Rebuild): string[] {
  const named = (noun: string, objects: readonly { name: string }[]): string[] =>
    objects.map(({ name }) => `${noun} ${name}`);
  const grantees = new Set(old.grants.map(({ grantee }) => grantee).filter((grantee) => grantee !== old.owner));
  const carried = [
    `its owner ${old.owner}`,
    ...(grantees.size > 0 ? [`the grants to ${[...grantees].join(" and ")}`] : []),
    ...(old.hasRowSecurity ? ["row-level security"] : []),
    ...named("policy", old.policies),
    ...named("index", indexes),
    ...named("constraint", old.constraints),
    ...named("trigger", old.triggers),
    ...named("statistics", old.statistics),
    ...named("publication", old.publications),
    ...views.map(({ name }) => `view ${formatTableName(name)}`),
    ...otherColumns.map(({ name }) => `column ${name} (without its values)`),
  ];
  const key = keyOf(layout).map(({ name }) => name);
  const wide = old.widePublications.join(", ");
  const all = [...old.publications.map(({ name }) => name), ...old.widePublications].join(", ");
  const built = formatTableName(layout.table);
  const notes = [`The new ${layout.name} takes over ${carried.join(", ")}, and its comments and settings.`];
  if (replacedKey) notes.push(`The key ${replacedKey.name} gives way to one on (${key.join(", ")}).`);
  if (wide) notes.push(`Subscribers of ${wide} stop until they have a table ${built}: create it there first.`);
  if (all)
    notes.push(`After the swap, subscribers of ${all} must create ${layout.name} anew and refresh the publication.`);
  return notes;
}
