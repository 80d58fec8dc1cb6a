// Nothing here runs: tsconfig.json lists this file, so the type checker fails if a result's type changes.
import * as tidemark from "tidemark";

const { approxQuantile, avg, bloom, count, countBy, countMin, first, histogram, max, ratio, sql, topK } = tidemark;

type Equal<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

const job = tidemark.defineRollup({
  name: "e",
  source: { table: "e", timeColumn: "ts" },
  target: "e_1m",
  measures: {
    n: count(),
    p95: approxQuantile("v", 0.95),
    share: ratio(count(), count()),
    any: max("v"),
    open: first<number>("v"),
    sizes: histogram("v", [1]),
    counts: countBy("k"),
    top: topK<string>("k", 3),
    seen: bloom("k"),
    hits: countMin("k"),
    told: sql<number>`round(${avg("v")})`,
    untold: sql`max(v)`,
  },
});

export const isInferred: Equal<
  tidemark.MeasureResults<typeof job>,
  {
    n: number;
    p95: number | null;
    share: number | null;
    any: number | string | boolean | null;
    open: number | null;
    sizes: number[];
    counts: Record<string, number>;
    top: { value: string; count: number }[] | null;
    seen: Record<string, boolean>;
    hits: Record<string, number>;
    told: number;
    untold: unknown;
  }
> = true;

export const jobs: tidemark.JobDefinition[] = [job];
