import type { ColumnType, Family } from "../../sql/dialect.js";
import { CHARACTER_BYTES, typeParameters, type Portable } from "../../portable.js";
import type { Importer } from "../../transfer/fields.js";
import { ask, type Driver } from "../session/driver.js";

const MICROSECONDS = 6;

const FIXED: Readonly<Record<string, Portable>> = {
  boolean: { kind: "boolean" },
  smallint: { kind: "integer", bits: 16 },
  integer: { kind: "integer", bits: 32 },
  bigint: { kind: "integer", bits: 64 },
  real: { kind: "float", bits: 32 },
  "double precision": { kind: "float", bits: 64 },
  date: { kind: "date" },
  json: { kind: "json" },
  jsonb: { kind: "json" },
  uuid: { kind: "text", bytes: 36 },
};

/** Without its length or precision. */
function bare(type: string): string {
  return type
    .replace(/\([^)]*\)/, "")
    .replace(/^interval[ a-z]+/, "interval")
    .replace(/^character(?=\[|$)/, "bpchar")
    .replace(/^bit(?=\[|$)/, '"bit"');
}

function portableOf(type: string): Portable {
  const name = bare(type);
  const [first, second] = typeParameters(type);
  if (name === "numeric") return { kind: "decimal", precision: first, scale: first && (second ?? 0) };
  if (["text", "name", "character varying", "bpchar"].includes(name)) {
    return { kind: "text", bytes: first && first * CHARACTER_BYTES };
  }
  if (name === "timestamp with time zone") return { kind: "instant", digits: first ?? MICROSECONDS };
  if (name === "timestamp without time zone") return { kind: "wall", digits: first ?? MICROSECONDS };
  return Object.hasOwn(FIXED, name) ? (FIXED[name] as Portable) : { kind: "other" };
}

/** How a database's types travel. Its domains go as their base types, and its enums and citext as text. */
export async function portableTypes(driver: Driver): Promise<(type: ColumnType) => Portable> {
  const rows = await ask(
    driver,
    `SELECT format_type(oid, -1) AS name, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE 'text' END AS base
    FROM pg_type WHERE typtype IN ('d', 'e') OR typname = 'citext'`,
  );
  const bases = new Map(rows.map(({ name, base }) => [name, base]));
  const plain = (type: string): string => (bases.has(type) ? plain(bases.get(type) ?? "") : type);
  return ({ type }) => {
    const postgres = plain(type);
    // What these mean depends on the server's locale or catalog.
    return /^(money|reg[a-z]+)(\[\])?$/.test(postgres) ? { kind: "other" } : { ...portableOf(postgres), postgres };
  };
}

const FAMILIES: Partial<Record<Portable["kind"], Family>> = Object.fromEntries(
  (["integer", "decimal", "float", "text", "instant", "wall", "date"] as const).map((kind) => [kind, kind]),
);

/** Spelt as the catalog would, so that a table made from these is seen to have them. */
function nameFor(type: Portable): string | undefined {
  switch (type.kind) {
    case "integer":
      return type.bits <= 16 ? "smallint" : type.bits <= 32 ? "integer" : type.bits <= 64 ? "bigint" : "numeric";
    case "decimal":
      return type.precision === undefined ? "numeric" : `numeric(${type.precision},${type.scale ?? 0})`;
    case "float":
      return type.bits === 32 ? "real" : "double precision";
    case "instant":
      return "timestamp with time zone";
    case "wall":
      return "timestamp without time zone";
    case "bytes":
      return "bytea";
    case "duration":
      return "interval";
    case "other":
      return undefined;
    default:
      return type.kind;
  }
}

export async function postgresImporter(driver: Driver, isNative: boolean): Promise<Importer> {
  const rows = isNative
    ? await ask(driver, "SELECT format_type(oid, -1) AS name FROM pg_type WHERE typtype <> 'p' AND typrelid = 0")
    : [];
  const known = new Set(rows.map(({ name }) => name));
  return {
    isNative,
    typeFor(portable) {
      const { postgres, kind } = portable;
      const type = postgres === undefined ? nameFor(portable) : known.has(bare(postgres)) ? postgres : undefined;
      if (type === undefined) return undefined;
      return { type, family: type === "numeric" ? "decimal" : type === "uuid" ? "other" : (FAMILIES[kind] ?? "other") };
    },
  };
}
