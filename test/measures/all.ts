import {
  approxCountDistinct,
  approxQuantile,
  avg,
  bloom,
  count,
  countBy,
  countMin,
  createTidemark,
  first,
  histogram,
  last,
  max,
  min,
  ratio,
  sql,
  stddev,
  sum,
  topK,
  variance,
} from "tidemark";
import { onTestFinished } from "vitest";
import { rollup, World } from "../support/world.js";
import { postgres } from "../support/databases.js";

export const COLUMNS = { ts: "time", k: "text", v: "bigint", f: "double" };

const where = sql`k <> 'a'`;
/** In PostgreSQL, each of these gives exactly the value of the plain aggregate beside it, at every level. */
export const EXACT = {
  n: [count("v"), "count(v)"],
  total: [sum("v"), "sum(v)"],
  least: [min("f"), "min(f)"],
  most: [max("k"), "max(k)"],
  mean: [avg("v"), "avg(v)"],
  oldest: [first("v"), "(array_agg(v ORDER BY ts, v) FILTER (WHERE v IS NOT NULL))[1]"],
  newest: [last("f"), "(array_agg(f ORDER BY ts DESC, f DESC) FILTER (WHERE f IS NOT NULL))[1]"],
  cheapest: [first("k", { by: "f" }), "(array_agg(k ORDER BY f, k) FILTER (WHERE k IS NOT NULL AND f IS NOT NULL))[1]"],
  dearest: [
    last("v", { by: "k", where }),
    "(array_agg(v ORDER BY k DESC, v DESC) FILTER (WHERE v IS NOT NULL AND k <> 'a'))[1]",
  ],
  // `stddev_samp` itself can keep as few as 13 digits.
  spread: [stddev("v"), "sqrt(var_samp(v))"],
  squared: [variance("v"), "var_samp(v)"],
  wobble: [stddev("f", { where }), "sqrt(var_samp(f::text::numeric) FILTER (WHERE k <> 'a'))"],
  share: [ratio(count({ where }), count("v")), "count(*) FILTER (WHERE k <> 'a')::float8 / nullif(count(v), 0)"],
  rounded: [sql`round(${avg("v")}, 2) + ${max("v")} - ${min("v")}`, "round(avg(v), 2) + max(v) - min(v)"],
  halved: [sql`${sum(sql`length(k)`)} / 2`, "sum(length(k)) / 2"],
  sizes: [
    histogram("v", [-1, 0, 5]),
    "jsonb_build_array(count(*) FILTER (WHERE v < -1), count(*) FILTER (WHERE v = -1), " +
      "count(*) FILTER (WHERE v BETWEEN 0 AND 4), count(*) FILTER (WHERE v >= 5))",
  ],
  kinds: [approxCountDistinct("v"), "count(DISTINCT v)"],
  counts: [
    countBy("k"),
    "(SELECT coalesce(jsonb_object_agg(x, n), '{}') FROM (SELECT x, count(*) n FROM unnest(array_agg(k)) x WHERE x IS NOT NULL GROUP BY 1) c)",
  ],
  top: [
    topK("v", 2),
    "(SELECT jsonb_agg(jsonb_build_object('value', x, 'count', n) ORDER BY n DESC, x) FROM " +
      "(SELECT x, count(*) n FROM unnest(array_agg(v)) x WHERE x IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 2) c)",
  ],
} as const;

export const QUANTILES = { p0: 0, p50: 0.5, p95: 0.95, p100: 1 };

/** Every measure that merges on PostgreSQL with no extension. */
export const ALL = {
  ...Object.fromEntries(Object.entries(EXACT).map(([name, [measure]]) => [name, measure])),
  ...Object.fromEntries(Object.entries(QUANTILES).map(([name, q]) => [name, approxQuantile("f", q)])),
  range: sql`${approxQuantile("v", 0.75)} - ${approxQuantile("v", 0.25)} + ${approxCountDistinct("k")}`,
  seen: bloom("v", { capacity: 1000 }),
  hits: countMin("k"),
};

/** The names of the measures that differ from plain SQL in any row of `table`. `rows` picks the source's rows of its row `t`. */
export async function wrongMeasures(db, table, rows, source = "e") {
  const isClose = (name, plain, allowed) =>
    `(t.${name} IS NULL AND ${plain} IS NULL) OR abs(t.${name} - ${plain}) <= abs(${plain}) * ${allowed}`;
  const checks = [
    ...Object.entries(EXACT).map(([name, [{ type }, plain]]: any) => [
      name,
      // The last of a quotient's twenty digits depends on the size of its divisor.
      ["stddev", "variance"].includes(type) ? isClose(name, plain, 1e-14) : `t.${name} IS NOT DISTINCT FROM ${plain}`,
    ]),
    ...Object.entries(QUANTILES).map(([name, q]) => [
      name,
      isClose(name, `percentile_disc(${q}) WITHIN GROUP (ORDER BY f)`, 0.01),
    ]),
  ];
  const list = checks.map(([name, check]) => `CASE WHEN (${check}) IS NOT TRUE THEN '${name}' END`).join(", ");
  const found = await db.sql(
    `SELECT (SELECT concat_ws(' ', ${list}) FROM ${source} e WHERE ${rows}) AS names FROM ${table} t`,
  );
  if (found.length === 0) return ["no rows"];
  return [...new Set(found.flatMap(({ names }) => names.split(" ").filter(Boolean)))];
}

/** A database whose owner may not create extensions, and a superuser's view of it. */
export async function withoutExtensions() {
  const admin = await postgres.open();
  const url = new URL(admin.url);
  const name = url.pathname.slice(1);
  await admin.sql(`CREATE ROLE ${name} LOGIN PASSWORD 'plain'`);
  await admin.sql(`ALTER DATABASE ${name} OWNER TO ${name}`);
  const db = await World.open("postgres", { url: Object.assign(url, { username: name, password: "plain" }).href });
  return { admin, db };
}

/** A runner of a rollup of `e` in one database into `e_1m` in another. */
export async function across(source, target, options) {
  const tidemark = await createTidemark({
    connections: { default: target.connection, source: source.connection },
    jobs: [rollup({ source: { connection: "source" }, target: { table: "e_1m", connection: "default" }, ...options })],
    metrics: { listen: false },
  });
  onTestFinished(() => tidemark.close());
  return tidemark;
}
