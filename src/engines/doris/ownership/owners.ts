import { findNamed } from "../../../define/fields.js";
import { formatTableName, type TableName } from "../../../define/job.js";
import { tablesNamedIn } from "../../../define/named-tables.js";
import { badJob, hasCode } from "../../../errors.js";
import { parseProgress } from "../../../plan/progress.js";
import { isTimeless } from "../../../time/grain.js";
import type { Row } from "../../engine.js";
import { type Owners, searchTerms } from "../../ownership.js";
import type { Cluster } from "../access.js";
import { DorisCatalog, type DorisTable } from "../catalog.js";
import { columnDefinition, createUnsortedTable } from "../ddl.js";
import { dorisDialect, id, quote, tableId } from "../dialect.js";
import { fallbackOn, NO_TABLE, says } from "../errors.js";
import { checkCopyable } from "../policies.js";
import { METADATA } from "../session/client.js";
import { checkExpiry } from "./expiry.js";
import { rename } from "./handover.js";
import { identify } from "./identity.js";

export function dorisOwners(cluster: Cluster): Owners {
  const { client, state, placement } = cluster;
  const catalog = new DorisCatalog(client);
  const schemaOf = async ({ schema }: TableName): Promise<string> => schema ?? catalog.defaultSchema();
  /** Unset for no table. Empty if this user may not read its definition, and for a materialized view. */
  const showCreate = (table: TableName): Promise<Row | undefined> =>
    client.rows(`SHOW CREATE TABLE ${tableId(table)}`).then(
      ([row]) => row,
      (error: unknown) => {
        if (says(error, NO_TABLE)) return undefined;
        if (hasCode(error, "FAILED", "BAD_JOB")) return {};
        throw error;
      },
    );
  /** Reading a view's text needs a grant. Its plan needs none, but leaves out the tables that are empty. */
  const scannedBy = async (table: TableName): Promise<TableName[]> => {
    const plan = await client.rows(`EXPLAIN SELECT * FROM ${tableId(table)}`).catch((error: unknown) => {
      if (hasCode(error, "FAILED", "BAD_JOB")) return [];
      throw error;
    });
    const text = plan.flatMap((row) => Object.values(row)).join("\n");
    return [...text.matchAll(/TABLE: ([^.\s]+)\.([^(\n]+)\(/g)].map(([, schema, name = ""]) => ({ schema, name }));
  };
  const walk = async (tables: readonly TableName[]): Promise<Map<string, { table: TableName; ddl: string }>> => {
    const found = new Map<string, { table: TableName; ddl: string }>();
    const waiting = [...tables];
    for (const next of waiting) {
      const table = { schema: next.schema ?? client.database, name: next.name };
      if (next.catalog !== undefined || table.schema === undefined || found.has(formatTableName(table))) continue;
      const row = await showCreate(table);
      if (!row) continue;
      found.set(formatTableName(table), { table, ddl: row["Create Table"] ?? "" });
      const named = Object.keys(row).length > 0 ? tablesNamedIn(row["Create View"] ?? "") : await scannedBy(table);
      waiting.push(...named.map((each) => ({ ...each, schema: each.schema ?? table.schema })));
    }
    return found;
  };
  const listed = (condition: string): Promise<Row[]> =>
    client.rows(
      `SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, CREATE_TIME FROM information_schema.tables WHERE ${condition}`,
    );
  const locate: Owners["locate"] = async (wanted) => {
    const schema = await schemaOf(wanted);
    const tables = (await listed(`TABLE_SCHEMA = ${quote(schema)}`)).map((row) => ({
      name: row.TABLE_NAME ?? "",
      kind: row.TABLE_TYPE === "VIEW" ? ("view" as const) : ("table" as const),
    }));
    const found = findNamed(tables, wanted.name);
    return { table: { schema, name: found?.name ?? wanted.name }, kind: found?.kind };
  };
  const columnsOf = async (table: TableName): Promise<DorisTable["columns"]> =>
    (await catalog.exactly(table))?.columns ?? [];
  return {
    maxNameBytes: dorisDialect.maxNameBytes,
    locate,
    schemaOf,
    schemasWith: async (name) => (await listed(`TABLE_NAME = ${quote(name)}`)).map((row) => row.TABLE_SCHEMA ?? ""),
    hasRows: async (table) => (await client.rows(`SELECT 1 AS found FROM ${tableId(table)} LIMIT 1`)).length > 0,
    identify: (tables, stored) => identify(client, tables, stored),
    relativesOf: async () => [],
    withBaseTables: async (tables) => [...(await walk(tables)).values()].map(({ table }) => table),
    viewQuery: async (view) => (await showCreate(view))?.["Create View"] ?? "",
    // A cluster shows its id only to administrators, and has many addresses. So the table itself is compared.
    async placeOf(table) {
      if (table.catalog !== undefined) return undefined;
      const [row] = await listed(`TABLE_SCHEMA = ${quote(table.schema ?? "")} AND TABLE_NAME = ${quote(table.name)}`);
      if (!row) return undefined;
      const hasPartitions = row.TABLE_TYPE === "BASE TABLE";
      const partitions = hasPartitions ? await client.rows(`SHOW PARTITIONS FROM ${tableId(table)}`) : [];
      return { id: `doris/${row.CREATE_TIME}/${Math.min(...partitions.map((each) => Number(each.PartitionId)))}` };
    },
    async progressNaming(tables) {
      const conditions = searchTerms(tables)?.map((term) => `instr(progress, ${quote(term)}) > 0`) ?? ["TRUE"];
      const from = tableId({ schema: state.database, name: "jobs" });
      const rows = await client
        .rows(`SELECT job_name, progress FROM ${from} WHERE progress IS NOT NULL AND (${conditions.join(" OR ")})`)
        .catch(fallbackOn(NO_TABLE, []));
      return new Map(rows.map((row) => [row.job_name as string, parseProgress(row.progress as string)]));
    },
    rename: (from, to, waitMs) => rename(cluster, from, to, waitMs),
    countRows: async (table, timeout) =>
      Number((await client.rows(`SELECT count(*) AS n FROM ${tableId(table)}`, { ...METADATA, timeout }))[0]?.n),
    checkCopyable: (table) => checkCopyable(client, table),
    // CREATE TABLE LIKE would also copy a rule that drops old partitions.
    async createCopy(table, copy) {
      const columns = (await columnsOf(table)).map(columnDefinition);
      await client.send(createUnsortedTable(tableId(copy), columns, { replicas: placement.replicas, buckets: 1 }));
    },
    async copyRows(table, copy, timeout) {
      const columns = (await columnsOf(table)).map(({ name }) => id(name)).join(", ");
      const sql = `INSERT INTO ${tableId(copy)} (${columns}) SELECT ${columns} FROM ${tableId(table)}`;
      await client.send(sql, { ...METADATA, timeout });
    },
    async checkSource({ source, targets }, sourceTable) {
      if (isTimeless(targets[0].grain)) return;
      for (const { table, ddl } of (await walk([sourceTable])).values()) {
        // Beneath a view, only a table that has the time column is taken to hold the events.
        if (!ddl.toLowerCase().includes(id(source.timeColumn ?? "").toLowerCase())) continue;
        const [verdict] = checkExpiry(ddl, { ...source, table });
        if (verdict?.severity === "error") throw badJob(verdict.message, verdict.remedy);
      }
    },
  };
}
