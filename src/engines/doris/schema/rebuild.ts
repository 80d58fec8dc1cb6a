import { formatTableName, type TableName } from "../../../define/job.js";
import { badJob } from "../../../errors.js";
import { isRebuilding, type Layout, slotsOf } from "../../sql/layout.js";
import type { DorisCatalog, DorisTable } from "../catalog.js";
import { id, quote, tableId } from "../dialect.js";
import { listPolicies } from "../policies.js";
import type { Client } from "../session/client.js";
import { ownColumns } from "./changes.js";

/** A column or an index, as CREATE TABLE has it. */
interface Part {
  readonly name: string;
  readonly definition: string;
  /** The COMMENT clause with a space before it, or an empty string. */
  readonly comment: string;
}

interface Definition {
  readonly columns: readonly Part[];
  readonly indexes: readonly Part[];
  readonly key: readonly string[];
  readonly comment: string;
  readonly buckets: string | undefined;
  readonly properties: ReadonlyMap<string, string>;
}

/**
 * What a rebuilt table takes over from its target. REPLACE WITH TABLE exchanges two tables' names: grants and row policies
 * stay with the name, and all else leaves with the old table.
 */
export interface Rebuild {
  readonly layout: Layout;
  readonly old: Definition;
  /** Columns that the job does not fill. */
  readonly otherColumns: readonly Part[];
  readonly obstacles: readonly string[];
}

/** Properties that are not carried over: they follow from the table's key, or describe its state. */
const OWN_PROPERTIES =
  /^(function_column\.|enable_unique_key_|enable_mow_|enable_duplicate_without_keys|dynamic_partition\.|estimate_partition_size|is_being_synced|in_atomic_restore)/;

/** Doris prints a comment without escaping all of its quotes. */
function commentClause(printed: string | undefined): string {
  return printed === undefined ? "" : ` COMMENT ${quote(printed.replace(/\\(["'\\])/g, "$1"))}`;
}

function quotedNames(text: string): string[] {
  return [...text.matchAll(/`([^`]+)`/g)].map(([, name]) => name as string);
}

function parseDefinition(ddl: string): Definition {
  const [, body = "", tail = ""] = /\(\n {2}([^]*)\n\) ENGINE=([^]*)/.exec(ddl) ?? [];
  const parts = body.split(/,\n {2}(?=`|INDEX )/).map((text) => {
    const [, definition = text, comment] = /^([^]*?) COMMENT ['"]([^]*)['"]$/.exec(text) ?? [];
    const [, column, index] = /^(?:`([^`]+)`|INDEX `?(.+?)`? \()/.exec(text) ?? [];
    return { name: column ?? index ?? "", isIndex: index !== undefined, definition, comment: commentClause(comment) };
  });
  const properties = tail.slice(tail.lastIndexOf("\nPROPERTIES (")).matchAll(/^"(.+?)" = "(.*)",?$/gm);
  return {
    columns: parts.filter(({ isIndex }) => !isIndex),
    indexes: parts.filter(({ isIndex }) => isIndex),
    key: quotedNames(/^UNIQUE KEY\(.*/m.exec(tail)?.[0] ?? ""),
    comment: commentClause(/\nCOMMENT '([^]*?)'\n(?:AUTO PARTITION|PARTITION BY|DISTRIBUTED BY)/.exec(tail)?.[1]),
    buckets: /^DISTRIBUTED BY .* BUCKETS (\w+)$/m.exec(tail)?.[1],
    properties: new Map([...properties].map(([, name, value]) => [name as string, value as string])),
  };
}

async function readDefinition(client: Client, table: TableName): Promise<Definition> {
  const [row] = await client.rows(`SHOW CREATE TABLE ${tableId(table)}`);
  return parseDefinition(row?.["Create Table"] ?? "");
}

/** A row policy stays with its table's name, so readers of the database would see all rows of the new and the old table. */
async function policyObstacles(client: Client, { target }: Layout, isBegun: boolean): Promise<string[]> {
  const policies = await listPolicies(client, target);
  if (policies)
    return policies.map((name) => `its row policy ${name} would not guard the table being built, or the old one`);
  return isBegun
    ? []
    : ["only a user with ADMIN_PRIV can see whether it has a row policy, so plan and apply this change as one"];
}

export async function readRebuilds(
  client: Client,
  catalog: DorisCatalog,
  levels: readonly Layout<DorisTable>[],
): Promise<Rebuild[]> {
  const rebuilds: Rebuild[] = [];
  for (const layout of levels.filter(isRebuilding)) {
    if (!(await catalog.exactly(layout.target))) continue;
    const old = await readDefinition(client, layout.target);
    const built = (await catalog.exactly(layout.table)) && (await readDefinition(client, layout.table));
    const filled = [...ownColumns(layout), ...slotsOf(layout).map(({ name }) => name)].map((name) =>
      name.toLowerCase(),
    );
    const otherColumns = old.columns.filter(
      ({ name, definition }) =>
        !filled.includes(name.toLowerCase()) && !old.key.includes(name) && !definition.endsWith(" NOT NULL"),
    );
    const isLost = (column: string): boolean =>
      !filled.includes(column.toLowerCase()) && !otherColumns.some(({ name }) => name === column);
    const filtered = old.properties.get("bloom_filter_columns")?.split(/, ?/) ?? [];
    const [, ...rollups] = (await client.rows(`DESC ${tableId(layout.target)} ALL`)).filter((row) => row.IndexName);
    const obstacles = [
      ...(await policyObstacles(client, layout, built !== undefined)),
      ...rollups.map((row) => `it has the rollup or materialized view ${row.IndexName}`),
      ...(old.properties.get("dynamic_partition.enable") === "true" ? ["it has dynamic partitions"] : []),
      ...filtered.filter(isLost).map((column) => `its bloom filter uses the column "${column}", which goes`),
      ...old.indexes.flatMap(({ name, definition }) => {
        const lost = quotedNames(definition.slice(definition.indexOf("("))).find(isLost);
        if (lost) return [`its index ${name} uses the column "${lost}", which goes`];
        const isLate = built && !built.indexes.some((index) => index.name === name);
        return isLate ? [`its index ${name} is newer than ${formatTableName(layout.table)}, which needs it too`] : [];
      }),
    ];
    rebuilds.push({ layout, old, otherColumns, obstacles });
  }
  return rebuilds;
}

export function checkRebuild({ layout, obstacles }: Rebuild): void {
  if (obstacles.length === 0) return;
  throw badJob(
    `the target "${layout.name}" must be rebuilt, and the new table cannot take over all that is on it: ${obstacles.join("; ")}`,
    "Change that, and apply again. Or name a new target, which leaves this one as it is.",
  );
}

/** Adds what is carried over to the statement that creates the rebuilt table. Any other statement is left as it is. */
export function carryOver(statement: string, { layout, old, otherColumns }: Rebuild): string {
  const head = `CREATE TABLE IF NOT EXISTS ${tableId(layout.table)} (\n  `;
  if (!statement.startsWith(head)) return statement;
  const end = statement.indexOf("\n)");
  const columns = statement
    .slice(head.length, end)
    .split(",\n  ")
    .map((line) => line + (old.columns.find(({ name }) => line.startsWith(`${id(name)} `))?.comment ?? ""));
  const parts = [...otherColumns, ...old.indexes].map(({ definition, comment }) => definition + comment);
  const [clauses = "", given = ""] = statement.slice(end).split("\nPROPERTIES ");
  const properties = new Map([
    ...[...given.matchAll(/"(.+?)" = "(.*?)"/g)].map(([, name, value]) => [name, value] as const),
    ...[...old.properties].filter(([name]) => !OWN_PROPERTIES.test(name)),
  ]);
  const tail = clauses
    .replace(/ BUCKETS \w+/, (own) => (old.buckets ? ` BUCKETS ${old.buckets}` : own))
    .replace(/\n(?=AUTO PARTITION|DISTRIBUTED BY)/, () => `${old.comment}\n`);
  const list = [...properties].map(([name, value]) => `"${name}" = "${value}"`);
  return `${head}${[...columns, ...parts].join(",\n  ")}${tail}\nPROPERTIES (${list.join(", ")})`;
}

export function rebuildNote({ layout, old, otherColumns }: Rebuild): string {
  const carried = [
    "its grants",
    ...old.indexes.map(({ name }) => `index ${name}`),
    ...otherColumns.map(({ name }) => `column ${name} (without its values)`),
  ];
  return `The new ${layout.name} takes over ${carried.join(", ")}, and its comments, properties and number of buckets.`;
}
