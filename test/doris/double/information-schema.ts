import mysql from "mysql2";
import type { Catalog, Column, Table, View } from "./catalog.js";
import { unknown } from "./errors.js";
import type { Relation } from "./queries.js";
import { BIGINT, INTEGERS, isText, type Type, typeText, VARCHAR } from "./types.js";

/** DATA_TYPE and COLUMN_TYPE, where they are not simply the type's name. */
function spellings(t: Type): [string, string] {
  if (t.name === "boolean") return ["tinyint", "tinyint(1)"];
  if (t.name === "largeint") return ["bigint unsigned", "largeint"];
  if (t.name === "string") return ["varchar", "string"];
  if (t.name === "decimal") return [t.name, `decimalv3(${t.size}, ${t.scale})`];
  return [t.name, t.name in INTEGERS ? `${t.name}(${INTEGERS[t.name].width})` : typeText(t)];
}

type Getters<Row> = Record<string, [Type, (row: Row) => string | number | null | undefined]>;

const TABLES: Getters<{ of: Table | View }> = {
  TABLE_CATALOG: [VARCHAR, () => "internal"],
  TABLE_SCHEMA: [VARCHAR, ({ of }) => of.database],
  TABLE_NAME: [VARCHAR, ({ of }) => of.name],
};

const COLUMNS: Getters<Column & { of: Table | View; index: number }> = {
  ...TABLES,
  COLUMN_NAME: [VARCHAR, (c) => c.name],
  ORDINAL_POSITION: [BIGINT, (c) => c.index + 1],
  COLUMN_DEFAULT: [VARCHAR, (c) => c.default && (c.default.kind === "literal" ? c.default.value : "CURRENT_TIMESTAMP")],
  IS_NULLABLE: [VARCHAR, (c) => (c.nullable ? "YES" : "NO")],
  DATA_TYPE: [VARCHAR, (c) => spellings(c.type)[0]],
  CHARACTER_MAXIMUM_LENGTH: [BIGINT, (c) => (isText(c.type) ? c.type.size || 2_147_483_643 : null)],
  NUMERIC_PRECISION: [BIGINT, (c) => (c.type.name === "decimal" ? c.type.size : INTEGERS[c.type.name]?.digits)],
  NUMERIC_SCALE: [BIGINT, (c) => (c.type.name === "decimal" || c.type.name in INTEGERS ? c.type.scale : null)],
  COLUMN_TYPE: [VARCHAR, (c) => spellings(c.type)[1]],
  COLUMN_KEY: [
    VARCHAR,
    ({ of, index }) => (of.kind === "view" || index >= of.keyLength ? "" : of.unique ? "UNI" : "DUP"),
  ],
  COLUMN_COMMENT: [VARCHAR, (c) => c.comment ?? ""],
};

const ids = new WeakMap<Table | View, number>();
const createTimes = new WeakMap<Table | View, string>();

/** Tests create tables faster than a real server could, so this is finer than its whole seconds. */
function createTime(of: Table | View): string {
  if (!createTimes.has(of)) createTimes.set(of, String(process.hrtime.bigint()));
  return createTimes.get(of);
}

export function relation<Row>(getters: Getters<Row>, rows: Row[]): Relation {
  const entries = Object.entries(getters);
  const json = JSON.stringify(rows.map((row) => entries.map(([, [, get]]) => get(row))));
  const text = "VARCHAR(512) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin";
  const paths = entries.map(([, [type]], i) => `c${i} ${type === BIGINT ? "BIGINT" : text} PATH '$[${i}]'`);
  return {
    sql: `SELECT * FROM JSON_TABLE(${mysql.escape(json)}, '$[*]' COLUMNS (${paths.join(", ")})) j`,
    columns: entries.map(([name, [type]]) => ({ name, type })),
  };
}

export function informationSchema(name: string, catalog: Catalog): Relation {
  switch (name.toLowerCase()) {
    case "schemata":
      return relation<string>({ SCHEMA_NAME: [VARCHAR, (database) => database] }, [...catalog.databases.keys()]);
    case "tables":
      return relation(
        {
          ...TABLES,
          TABLE_TYPE: [VARCHAR, ({ of }) => (of.kind === "view" ? "VIEW" : "BASE TABLE")],
          CREATE_TIME: [VARCHAR, ({ of }) => createTime(of)],
          TABLE_COMMENT: [VARCHAR, ({ of }) => (of.kind === "table" && of.comment) || ""],
        },
        catalog.all().map((of) => ({ of })),
      );
    case "metadata_name_ids":
      return relation(
        {
          DATABASE_NAME: TABLES.TABLE_SCHEMA,
          TABLE_NAME: TABLES.TABLE_NAME,
          TABLE_ID: [BIGINT, ({ of }) => ids.get(of) ?? ids.set(of, catalog.nextId()).get(of)],
        },
        catalog.all().map((of) => ({ of })),
      );
    case "columns":
      return relation(
        COLUMNS,
        catalog.all().flatMap((of) => of.columns.map((column, index) => ({ ...column, of, index }))),
      );
    default:
      return unknown(`information_schema.${name}`);
  }
}
