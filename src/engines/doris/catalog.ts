import mysql, { type FieldPacket } from "mysql2";
import { findNamed, suggest } from "../../define/fields.js";
import type { TableName } from "../../define/job.js";
import { badJob, hasCode } from "../../errors.js";
import type { Zone } from "../../time/zone.js";
import type { Row } from "../reader.js";
import type { Catalog, ColumnInfo, ColumnType, TableInfo, Watch } from "../sql/dialect.js";
import type { BoundTables } from "../sql/layout.js";
import { indent } from "../sql/select.js";
import { watchColumns } from "../sql/watch.js";
import { id, tableId } from "./dialect.js";
import { DENIED, NO_TABLE, says } from "./errors.js";
import { withPolicies } from "./policies.js";
import { type Client, METADATA } from "./session/client.js";
import { BITMAP, columnType, LARGEINT, STRING } from "./types.js";

export interface DorisColumn extends ColumnInfo {
  readonly default: string | null;
}

export interface DorisTable extends TableInfo {
  readonly columns: readonly DorisColumn[];
  /** Its CREATE statement, if it has a `model`. */
  readonly ddl: string;
  /** Unset for a view, for a table with no key, and for one in an external catalog. */
  readonly model: "UNIQUE" | "DUPLICATE" | "AGGREGATE" | undefined;
  readonly key: readonly string[];
  /** The column that decides which of two writes to a key wins. */
  readonly sequence: string | undefined;
}

export type Bound = BoundTables<DorisTable>;

const { Types } = mysql;
const WIRE_TYPES = new Map([
  [Types.SHORT, "SMALLINT"],
  [Types.LONG, "INT"],
  [Types.LONGLONG, "BIGINT"],
  [Types.FLOAT, "FLOAT"],
  [Types.DOUBLE, "DOUBLE"],
  [Types.DATE, "DATE"],
  [Types.BLOB, "STRING"],
  [Types.JSON, "JSON"],
  [Types.TIME, "TIME"],
]);

/** Unset where the protocol says only "string", as it does for text, LARGEINT, sketches and arrays alike. */
export function wireType({ columnType: code = 0, columnLength = 0, decimals }: FieldPacket): ColumnType | undefined {
  if (code === Types.TINY || code === Types.NULL) return columnType(columnLength === 1 ? "BOOLEAN" : "TINYINT");
  if (code === Types.DATETIME) return columnType(`DATETIME(${Math.min(decimals, 6)})`);
  if (code === Types.NEWDECIMAL) {
    const precision = columnLength - (decimals > 0 ? 2 : 1);
    return columnType(`DECIMAL(${Math.min(Math.max(precision, decimals, 1), 38)}, ${decimals})`);
  }
  const name = WIRE_TYPES.get(code);
  return name === undefined ? undefined : columnType(name);
}

export class DorisCatalog implements Catalog<DorisTable> {
  /** Databases that were looked in and do not exist. */
  readonly absentDatabases: Set<string> = new Set();
  readonly place: string;
  readonly hasCatalogs = true;
  readonly #client: Client;
  /** Tables that this user may not see. */
  readonly #hidden = new Map<string, TableName>();

  constructor(client: Client) {
    this.#client = client;
    this.place = client.place;
  }

  async zone(): Promise<string> {
    const [row] = await this.#client.rows("SELECT @@time_zone AS zone_name", { timeout: METADATA.timeout });
    // Doris always reads CST as China Standard Time.
    return row?.zone_name === "CST" ? "Asia/Shanghai" : (row?.zone_name ?? "");
  }

  async defaultSchema(): Promise<string> {
    if (this.#client.database !== undefined) return this.#client.database;
    throw badJob("the URL names no database", 'End it with "/database", or write tables as "database.table".');
  }

  async table({ catalog, schema, name }: TableName): Promise<DorisTable | undefined> {
    const wanted = schema ?? (await this.defaultSchema());
    // A table of Doris's own has one name, whether or not the job spells out its catalog.
    const isOwn = catalog === undefined || catalog.toLowerCase() === "internal";
    const outside = isOwn ? undefined : { catalog: await this.#catalogNamed(catalog) };
    const exact = await this.#read({ ...outside, schema: wanted, name });
    if (exact) return exact;
    const databases = await this.#list(outside ? `SHOW DATABASES FROM ${id(outside.catalog)}` : "SHOW DATABASES");
    const database = findNamed(databases, wanted)?.name;
    if (database === undefined) {
      if (!outside) this.absentDatabases.add(wanted);
      return undefined;
    }
    const alike = findNamed(await this.tablesIn(database, outside?.catalog), name);
    return alike && this.#read({ ...outside, schema: database, name: alike.name });
  }

  async missingGrant(table: TableName): Promise<string | undefined> {
    const name = this.#hidden.get(table.name);
    if (!name) return undefined;
    const [row] = await this.#client.rows("SHOW GRANTS");
    return `GRANT SELECT_PRIV ON ${tableId(name)} TO ${row?.UserIdentity};`;
  }

  async #catalogNamed(name: string): Promise<string> {
    const catalogs = (await this.#client.rows("SHOW CATALOGS")).map((row) => ({ name: row.CatalogName ?? "" }));
    const found = findNamed(catalogs, name);
    if (found) return found.name;
    const known = catalogs.map((each) => each.name);
    throw badJob(`there is no catalog "${name}" that this user may see`, suggest(name, known));
  }

  /** Like `table`, but does not try other letter cases. */
  exactly({ schema = "", name }: TableName): Promise<DorisTable | undefined> {
    return this.#read({ schema, name });
  }

  tablesIn(database: string, catalog?: string): Promise<{ name: string }[]> {
    return this.#list(`SHOW TABLES FROM ${catalog === undefined ? "" : `${id(catalog)}.`}${id(database)}`);
  }

  async describe(select: string, zone: Zone, isStoredOnly?: (column: string) => boolean): Promise<ColumnInfo[]> {
    const fieldsOf = async (list: string): Promise<readonly FieldPacket[]> => {
      const sql = `SELECT ${list} FROM (\n${indent(select)}\n) described LIMIT 0`;
      return (await this.#client.read(sql, { ...METADATA, zone: zone.name })).fields;
    };
    const fields = await fieldsOf("*").catch(throwAsBadJob);
    const takes = (expression: string): Promise<boolean> =>
      fieldsOf(`${expression} AS c0`).then(() => true, falseIfRefused);
    // Adding zero leaves a LARGEINT as it is, turns text into a number, and is refused for the rest.
    const addZero = async (some: readonly FieldPacket[]): Promise<readonly FieldPacket[]> =>
      some.length > 0 ? fieldsOf(some.map(({ name }, index) => `${id(name)} + 0 AS c${index}`).join(", ")) : [];
    const bitmaps: FieldPacket[] = [];
    const unclear = (): FieldPacket[] => fields.filter((field) => !wireType(field) && !bitmaps.includes(field));
    // One bitmap has the whole probe refused, so only then is each column asked.
    const added = await addZero(unclear()).catch(async (error: unknown) => {
      if (!hasCode(error, "BAD_JOB", "FAILED")) throw error;
      for (const field of unclear().filter(({ name }) => isStoredOnly?.(name))) {
        if (!(await takes(`${id(field.name)} + 0`)) && (await takes(`bitmap_count(${id(field.name)})`)))
          bitmaps.push(field);
      }
      return bitmaps.length > 0 ? addZero(unclear()).catch(refuseUncomparable) : refuseUncomparable(error);
    });
    return fields.map((field) => {
      if (bitmaps.includes(field)) return { name: field.name, nullable: true, ...BITMAP };
      const sum = added[unclear().indexOf(field)];
      return { name: field.name, nullable: true, ...(wireType(field) ?? (sum && wireType(sum) ? STRING : LARGEINT)) };
    });
  }

  async watch(source: DorisTable, lookups: readonly TableName[]): Promise<Watch> {
    const query = (sql: string): Promise<Row[]> => this.#client.rows(sql);
    const watch = await watchColumns(source, lookups, async (name) =>
      (await query(`DESC ${tableId(name)}`)).map(columnOf),
    );
    return withPolicies(watch, query);
  }

  async #list(sql: string): Promise<{ name: string }[]> {
    return (await this.#client.names(sql)).map((name) => ({ name }));
  }

  /** By DESC, since reading information_schema.columns makes older releases describe every table of the cluster. */
  async #read(name: TableName & { schema: string }): Promise<DorisTable | undefined> {
    const rows = await this.#client.rows(`DESC ${tableId(name)}`).catch((error: unknown) => {
      // Doris does not tell a user whether a table that they may not see exists.
      if (says(error, DENIED)) this.#hidden.set(name.name, name);
      else if (!says(error, NO_TABLE)) throw error;
      return [];
    });
    if (rows.length === 0) return undefined;
    const keys = name.catalog === undefined ? rows.filter((row) => row.Key === "true") : [];
    const [spelling = name.name, ddl = ""] = keys.length > 0 ? await this.#definition(name) : [];
    const model = /^(UNIQUE|DUPLICATE|AGGREGATE) KEY\(/m.exec(ddl)?.[1] as DorisTable["model"];
    this.#client.replicas.note(ddl);
    return {
      name: { ...name, name: spelling },
      ddl,
      model,
      key: model ? keys.map((row) => row.Field ?? "") : [],
      enforcedKeys: model && model !== "DUPLICATE" ? [keys.map((row) => row.Field ?? "")] : [],
      sequence: sequenceIn(ddl),
      columns: rows.map(columnOf),
    };
  }

  /** The name as it is stored, which can differ on a cluster that ignores letter case, and the CREATE statement. */
  async #definition(name: TableName): Promise<(string | undefined)[]> {
    const [row = {}] = await this.#client.rows(`SHOW CREATE TABLE ${tableId(name)}`).catch((error: unknown) => {
      // A view's text needs a grant of its own, and has no model.
      if (says(error, DENIED)) return [];
      if (!says(error, /async materialized view/i)) throw error;
      return this.#client.rows(`SHOW CREATE MATERIALIZED VIEW ${tableId(name)}`);
    });
    return Object.values(row).map((cell) => cell ?? undefined);
  }
}

function columnOf(row: Row): DorisColumn {
  const nullable = row.Null?.toLowerCase() === "yes";
  return { ...columnType(row.Type ?? ""), name: row.Field ?? "", nullable, default: row.Default ?? null };
}

function sequenceIn(ddl: string): string | undefined {
  const [, form, value] = /^"function_column\.sequence_(col|type)" = "(.*)"/m.exec(ddl) ?? [];
  return form === "type" ? "__DORIS_SEQUENCE_COL__" : value;
}

/** The statement reads no rows, so a failure other than a missing grant is a mistake in the job's SQL. */
function throwAsBadJob(error: unknown): never {
  if (!hasCode(error, "FAILED") || says(error, DENIED)) throw error;
  throw badJob(error.privateMessage, "Check the job's names and SQL.");
}

function falseIfRefused(error: unknown): false {
  if (hasCode(error, "BAD_JOB", "FAILED")) return false;
  throw error;
}

function refuseUncomparable(error: unknown): never {
  if (!hasCode(error, "BAD_JOB", "FAILED")) throw error;
  throw badJob(
    `it reads or gives a sketch, array, map, struct or IP address, which cannot be compared (${error.privateMessage})`,
    "Use numbers, text and times. For a bitmap, use countDistinct. Give an address as CAST(… AS STRING).",
  );
}
