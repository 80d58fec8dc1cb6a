import type { TableName } from "../../../define/job.js";
import { hash } from "../../../hash.js";
import { id, literal, tableId } from "../dialect.js";
import { type Logging, logFunction } from "./log-function.js";
import { EVENTS, type Part, type Tracked, type Trigger, triggerName } from "./tracked.js";

const TRANSITIONS = {
  update: " REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows",
  delete: " REFERENCING OLD TABLE AS old_rows",
  truncate: "",
};

/** The one change that must lock every partition at once. A default given with it would be filled into every row. */
export function columnChanges({ sql, column }: Tracked, [root]: readonly Part[]): string[] {
  return root?.hasColumn ? [] : [`ALTER TABLE ${sql} ADD COLUMN IF NOT EXISTS ${id(column)} xid8`];
}

/** Triggers, of any job, that work but could fail a writer or a restore, or that log less exactly than they might. */
export function outdatedTriggers(tracked: Tracked, { triggers }: Part, { isTempLimited }: Logging): Trigger[] {
  return triggers.filter(
    ({ event, functionSchema, hasTransitions }) =>
      functionSchema !== tracked.table.schema || (event !== "truncate" && hasTransitions === isTempLimited),
  );
}

/** One table's default and triggers. They lock that table alone, and neither rewrite nor scan it. */
export function partChanges(tracked: Tracked, part: Part, logging: Logging): string[] {
  const table = tableId(part.name);
  const missing = (part.hasTriggers ? [] : EVENTS).map((event) => ({
    name: triggerName(tracked, event),
    event,
    arguments: tracked.triggerArguments,
    firesAlways: false,
  }));
  const outdated = outdatedTriggers(tracked, part, logging).filter(
    ({ name }) => !missing.some((trigger) => trigger.name === name),
  );
  return [
    ...(tracked.isOwnColumn && !part.hasDefault
      ? [`ALTER TABLE ONLY ${table} ALTER COLUMN ${id(tracked.column)} SET DEFAULT pg_current_xact_id()`]
      : []),
    ...[...missing, ...outdated].flatMap(({ name, event, arguments: values, firesAlways }) => [
      `CREATE OR REPLACE TRIGGER ${id(name)} AFTER ${event.toUpperCase()} ON ${table}${logging.isTempLimited ? "" : TRANSITIONS[event]}\n` +
        `FOR EACH STATEMENT EXECUTE FUNCTION ${logFunction(tracked)}(${values.map(literal).join(", ")})`,
      ...(firesAlways ? [`ALTER TABLE ONLY ${table} ENABLE ALWAYS TRIGGER ${id(name)}`] : []),
    ]),
  ];
}

export interface IndexChange {
  readonly statement: string;
  /** Set for a concurrent build, which runs outside a transaction, and leaves an invalid index if it fails. */
  readonly build?: { readonly drop: string; readonly isLeftOver: boolean };
}

/**
 * A plain CREATE INDEX on a partitioned table would block writes to all of it. So its index starts empty, and each
 * partition's is built concurrently and attached.
 */
export function indexChanges({ column }: Tracked, parts: readonly Part[]): IndexChange[] {
  const partitions = new Map<string | null, Part[]>();
  for (const part of parts) {
    if (!partitions.has(part.partitionOf)) partitions.set(part.partitionOf, []);
    partitions.get(part.partitionOf)?.push(part);
  }
  const changesOf = ({ oid, name, kind, indexes }: Part, parentIndex?: TableName): IndexChange[] => {
    // By oid too, since a renamed table keeps its index, and another may take its name.
    const own = `tidemark_xid_${hash([oid, name.name, column]).slice(0, 8)}`;
    const fitting = indexes.find(({ parent, isValid }) => (parentIndex ? parent === parentIndex.name : isValid));
    const found = fitting ?? indexes.find((each) => each.name === own);
    const index = { ...name, name: found?.name ?? own };
    const definition = `${tableId(name)} (${id(column)}) WHERE ${id(column)} IS NOT NULL`;
    const changes: IndexChange[] = [];
    if (kind === "p" && !found?.isValid) {
      if (!found) changes.push({ statement: `CREATE INDEX IF NOT EXISTS ${own} ON ONLY ${definition}` });
      changes.push(...(partitions.get(oid) ?? []).flatMap((partition) => changesOf(partition, index)));
    } else if (!fitting && !found?.isValid) {
      changes.push({
        statement: `CREATE INDEX CONCURRENTLY IF NOT EXISTS ${own} ON ${definition}`,
        build: { drop: `DROP INDEX CONCURRENTLY IF EXISTS ${tableId(index)}`, isLeftOver: found !== undefined },
      });
    }
    if (parentIndex && !fitting) {
      changes.push({ statement: `ALTER INDEX ${tableId(parentIndex)} ATTACH PARTITION ${tableId(index)}` });
    }
    return changes;
  };
  return (partitions.get(null) ?? []).flatMap((part) => changesOf(part));
}

/** All that `install` would run on the source, in its order. */
export function sourceChanges(tracked: Tracked, parts: readonly Part[], logging: Logging): string[] {
  return [
    ...columnChanges(tracked, parts),
    ...parts.toReversed().flatMap((part) => partChanges(tracked, part, logging)),
    ...indexChanges(tracked, parts).flatMap(({ statement, build }) =>
      build?.isLeftOver ? [build.drop, statement] : [statement],
    ),
  ];
}
