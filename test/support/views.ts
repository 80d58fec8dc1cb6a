import { avg, count, max, sum } from "tidemark";
import { expect } from "vitest";
import { rollup } from "./world.js";

export const BY_COUNTRY = { grain: "1d", table: "by_country", dimensions: ["country"] };
export const BY_BROWSER = { grain: "1d", table: "by_browser", dimensions: ["browser"] };
export const MONTHS = { grain: "1mo", table: "months", dimensions: [] };

/** A job with three breakdowns, over the table of `withViews`. */
export function views(options = {}) {
  return rollup({
    dimensions: ["country", "browser"],
    measures: { n: count(), s: sum("v"), top: max("v"), mean: avg("v") },
    levels: [BY_COUNTRY, BY_BROWSER, MONTHS],
    ...options,
  });
}

export async function withViews(database) {
  const db = await database.open();
  await db.table("e", { ts: "time", country: "text", browser: "text", v: "bigint" });
  await db.insert(
    "e",
    ["03-01 08:00", "de", "firefox", 1],
    ["03-01 09:00", "fr", "firefox", 2],
    ["03-05 08:00", "de", "chrome", 4],
    ["09:00", "de", "chrome", 8],
    ["09:00", "de", null, 16],
    ["09:30", null, "chrome", 32],
  );
  return db;
}

/** Compares each level with a plain GROUP BY. */
export async function expectGrouped(db, levels = [BY_COUNTRY, BY_BROWSER, MONTHS], source = db) {
  for (const { grain, table, dimensions } of levels) {
    const unit = { "1m": "minute", "1h": "hour", "1d": "day", "1mo": "month" }[grain];
    const key = [...(unit ? [source.trunc(unit)] : []), ...dimensions];
    const groupBy = key.length > 0 ? `GROUP BY ${key.join(", ")}` : "";
    const stored = [...(unit ? ["ts"] : []), ...dimensions, "n", "s", "top", "round(mean)"];
    const plain = [...key, "count(*)", "sum(v)", "max(v)", "round(avg(v))"];
    expect([table, await db.rows(table, stored.join(", "))]).toEqual([
      table,
      await source.query(`SELECT ${plain.map((each, index) => `${each} AS c${index}`).join(", ")} FROM e ${groupBy}`),
    ]);
  }
}
