import type { ColumnInfo } from "../sql/dialect.js";
import { id } from "./dialect.js";
import { canonicalJson } from "./digest.js";
import { isPresent } from "./measures/input.js";

type Canonical = NonNullable<ColumnInfo["canonical"]>;

/** A described type, with what `pg_type` says of it. */
export interface DescribedType extends ColumnInfo {
  /** `pg_type.typtype`, or "a" for an array. */
  readonly kind: string;
  /** It has no order, or its B-tree class says that values are equal only if their bytes are. */
  readonly hasEqualImage: boolean;
}

/** For the row `t` of `pg_type`: the columns of `DescribedType`. */
export const TYPE_TRAITS = `CASE WHEN t.typcategory = 'A' THEN 'a' WHEN t.typname = 'record' THEN 'c' ELSE t.typtype END AS kind,
  t.typtype IN ('b', 'e') AND t.typcategory <> 'A' AND NOT EXISTS (SELECT FROM pg_opclass o JOIN pg_am m ON m.oid = o.opcmethod
    WHERE o.opcintype = t.oid AND o.opcdefault AND m.amname = 'btree' AND NOT EXISTS (SELECT FROM pg_amproc
      WHERE amprocfamily = o.opcfamily AND amproclefttype = t.oid AND amproc = 'btequalimage'::regproc)) AS has_equal_image`;

/** Their classes do not say so, but their equal values have one text too. */
const PLAIN = /^(tsvector|tsquery|ltree|hstore|(int[48]|date|ts|tstz)(multi)?range)$/;

/**
 * How to give all equal values of a column one spelling. Unset if they have one already, and null if no way is known.
 * `describe` gives the types of a SELECT list, in which the value is `v`.
 */
export async function canonicalOf(
  column: DescribedType,
  describe: (list: string) => Promise<ColumnInfo[]>,
): Promise<Canonical | null | undefined> {
  const { type, family, kind, collation } = column;
  if (collation?.folds) return null;
  if (type === "citext") return (value) => `lower(${value}::text)`;
  if (type === "bpchar") return (value) => `${value}::text`;
  if (type === "interval") return (value) => `justify_interval(${value})`;
  if (type === "jsonb") return (value) => `${canonicalJson(value)}::jsonb`;
  if (family === "decimal") return (value) => `trim_scale(${value})`;
  if (family === "float") return (value) => `(${value} + 0::real)`;
  if (family !== "other" || column.hasEqualImage || PLAIN.test(type)) return undefined;
  if (kind === "a") {
    const [{ canonical }] = (await describe("v[1]")) as [ColumnInfo];
    if (!canonical) return canonical;
    return (value) => {
      const items = `SELECT unnest(${value}) AS v, generate_series(1, cardinality(${value})) AS n`;
      const json = `coalesce((SELECT jsonb_agg(${canonical("item.v")} ORDER BY item.n) FROM (${items}) item), '[]')`;
      const isList = `array_ndims(${value}) = 1 AND array_lower(${value}, 1) = 1`;
      return `CASE WHEN ${value} IS NULL THEN NULL WHEN NOT (${isList}) THEN jsonb_build_object(array_dims(${value}), ${json}) ELSE ${json} END`;
    };
  }
  if (kind === "c") {
    const fields = await describe("(v).*");
    if (fields.some(({ canonical }) => canonical === null)) return null;
    if (fields.every(({ canonical }) => !canonical)) return undefined;
    return (value) => {
      const parts = fields.map(({ name, canonical = (part) => part }) => canonical?.(`(${value}).${id(name)}`));
      // JSON has one null for a field that is NULL and for a jsonb field that holds 'null'.
      const nulls = fields
        .filter((field) => field.type === "jsonb")
        .map(({ name }) => `(${value}).${id(name)} IS NULL`);
      return `CASE WHEN ${isPresent(value)} THEN to_jsonb(ROW(${[...parts, ...nulls].join(", ")})) END`;
    };
  }
  if (kind !== "r") return null;
  const [{ canonical = (bound: string): string => bound }] = (await describe("lower(v)")) as [ColumnInfo];
  return (
    canonical &&
    ((value) =>
      `CASE WHEN ${value} IS NOT NULL THEN jsonb_build_array(isempty(${value}), lower_inc(${value}), upper_inc(${value}), ` +
      `${canonical(`lower(${value})`)}, ${canonical(`upper(${value})`)}) END`)
  );
}
