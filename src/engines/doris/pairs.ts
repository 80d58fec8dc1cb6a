import type { PairedColumn } from "../sql/dialect.js";
import { indent } from "../sql/select.js";
import { BITMAP } from "./types.js";

export function differs(
  { alias, type, family, inexact, isNoisy }: PairedColumn,
  stored: string = `s_${alias}`,
): string {
  const expected = `e_${alias}`;
  if (type === BITMAP.type) return `bitmap_count(bitmap_xor(${expected}, ${stored})) > 0`;
  if (!inexact || family !== "float") return `NOT (${expected} <=> ${stored})`;
  const allowed = `least(abs(${expected}), abs(${stored})) * ${type === "FLOAT" || isNoisy ? "1e-6" : "1e-12"}`;
  return `NOT (${expected} <=> ${stored} OR coalesce(abs(${expected} - ${stored}) <= ${allowed}, FALSE))`;
}

/**
 * As `Dialect.pairs`, by UNION ALL and GROUP BY, because null-safe joins have missed NULL keys on Doris. It also gives
 * `n_expected` and `n_stored`, the rows on each side, and `s_<alias>` for each `carried` column of `stored`.
 */
export function pairs(
  expected: string,
  stored: string,
  keys: readonly PairedColumn[],
  values: readonly PairedColumn[],
  carried: readonly PairedColumn[] = [],
): string {
  const key = keys.map(({ alias }) => alias).join(", ");
  const sides = [
    ...values.flatMap((column) => ["e", "s"].map((side) => ({ ...column, side }))),
    ...carried.map((column) => ({ ...column, side: "s" })),
  ];
  const branch = (own: string, rows: string, name: string): string => {
    const columns = sides.map(({ side, alias, type }) => {
      const nothing = type === BITMAP.type ? "bitmap_empty()" : "NULL";
      return `${side === own ? alias : nothing} AS ${side}_${alias}`;
    });
    const counts = `${Number(own === "e")} AS is_expected, ${Number(own === "s")} AS is_stored`;
    return `SELECT ${[key, ...columns, counts].join(", ")}\nFROM (\n${indent(rows)}\n) ${name}`;
  };
  const merged = sides.map(
    ({ side, alias, type }) => `${type === BITMAP.type ? "bitmap_union" : "max"}(${side}_${alias}) AS ${side}_${alias}`,
  );
  const grouped = [
    `SELECT ${[key, ...merged, "sum(is_expected) AS n_expected, sum(is_stored) AS n_stored"].join(", ")}`,
    "FROM (",
    indent(`${branch("e", expected, "expected_rows")}\nUNION ALL\n${branch("s", stored, "stored_rows")}`),
    ") both_sides",
    `GROUP BY ${key}`,
  ].join("\n");
  const conditions = ["n_expected <> 1", "n_stored <> 1", ...values.map((column) => differs(column))];
  return [
    "SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,",
    `  CASE WHEN ${conditions.join("\n    OR ")} THEN 1 ELSE 0 END AS differs`,
    `FROM (\n${indent(grouped)}\n) by_key`,
  ].join("\n");
}
