import { findNamed } from "../../define/fields.js";
import { badJob } from "../../errors.js";
import type { Catalog, TableInfo } from "../sql/dialect.js";
import type { Client } from "./client.js";
import { id } from "./dialect.js";
import { columnType, wireType } from "./types.js";

export function mysqlCatalog(client: Client): Catalog<TableInfo> {
  const names = async (sql: string): Promise<{ name: string }[]> =>
    (await client.read(sql)).rows.map((row) => ({ name: Object.values(row)[0] ?? "" }));
  return {
    async zone() {
      const { rows } = await client.read("SELECT @@global.time_zone AS own, @@system_time_zone AS host");
      const { own, host } = rows[0] ?? {};
      if (own !== "SYSTEM") return own ?? "";
      // The host's zone is known only by today's abbreviation, which says nothing of the rest of the year.
      return host === "UTC" ? host : `SYSTEM (${host})`;
    },
    async defaultSchema() {
      if (client.database !== undefined) return client.database;
      throw badJob("the URL names no database", 'End it with "/database", or write the table as "database.table".');
    },
    async table({ schema, name }) {
      const wanted = schema ?? (await this.defaultSchema());
      const databases = await names("SHOW DATABASES");
      const database = findNamed(databases, wanted)?.name;
      if (database === undefined) return undefined;
      const table = findNamed(await names(`SHOW TABLES FROM ${id(database)}`), name)?.name;
      if (table === undefined) return undefined;
      const { rows } = await client.read(`SHOW COLUMNS FROM ${id(database)}.${id(table)}`);
      return {
        name: { schema: database, name: table },
        columns: rows.map((row) => ({
          ...columnType(row.Type ?? ""),
          name: row.Field ?? "",
          nullable: row.Null === "YES",
        })),
      };
    },
    async describe(select) {
      const { fields } = await client.read(`SELECT * FROM (${select}) described LIMIT 0`);
      return fields.map((field) => ({ ...wireType(field), name: field.name, nullable: true }));
    },
  };
}
