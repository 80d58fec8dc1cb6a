import { bloom, count, createTidemark, first, histogram, max, quantile, ratio, sql, sum, topK } from "tidemark";
import { expect, test } from "vitest";
import { rollup } from "../support/world.js";

const load = (...jobs) => createTidemark({ jobs });
const query = ({ bucket, inSpan }) => sql`SELECT ${bucket("ts")} AS ts FROM e WHERE ${inSpan("ts")}`;

test.for([
  [{ lookbak: "5m" }, /unknown field "lookbak"\. Did you mean "lookback"\?/],
  [{ source: { timecolumn: "ts" } }, /source: unknown field "timecolumn"\. Did you mean "timeColumn"\?/],
  [{ source: { timeColumn: undefined } }, /source\.timeColumn is missing/],
  [{ target: undefined }, /target: is missing/],
  [{ target: { table: "a.b.c" } }, /target\.table: "a\.b\.c" has too many dots/],
  [{ name: "a/b" }, /name: is not a job name/],
  [{ timeZone: "Europe/Berln" }, /timeZone: "Europe\/Berln" is not a time zone\. Use/],
  [{ timeZone: "CST" }, /more than one time zone/],
  [{ schedule: "61 * * * *" }, /schedule: "61 \* \* \* \*" is not a cron expression.*five fields/],
  [{ lookback: "5" }, /lookback: "5" is not a duration/],
  [{ lookback: 5 }, /lookback: must be text in quotes/],
  [{ lookback: "abc 5m" }, /is not a duration/],
  [{ lookback: "1M" }, /minutes or months/],
  [{ source: { retention: "3mo" } }, /no fixed length/],
  [{ timeout: "0s" }, /timeout: must be from/],
  [{ grain: "7m" }, /grain: "7m" does not divide a day/],
  [{ grain: "2d" }, /grain: "2d" is not a grain/],
  [{ sweeps: { daily: { at: "25:00" } } }, /sweeps\.daily\.at: "25:00" is not a time of day/],
  [{ sweeps: { weekly: "7d" } }, /sweeps: unknown field "weekly"/],
  [{ since: "-2d" }, /since: cannot be relative/],
  [{ since: "01/02/2025" }, /day or the month first/],
  [{ measures: {} }, /no measures/],
  [{ measures: { n: count } }, /measures\.n: is not a measure/],
  [{ measures: { s: sum() } }, /measures\.s: needs a column/],
  [{ measures: { s: max("v", { were: sql`true` }) } }, /Did you mean "where"/],
  [{ measures: { p: quantile("v", 95) } }, /0\.95/],
  [{ measures: { p: topK("v", 5000) } }, /from 1 to 1000/],
  [{ measures: { h: histogram("v", [5, 5]) } }, /measures\.h: needs bounds that rise/],
  [{ measures: { h: histogram("v") } }, /from 1 to 200 bounds/],
  [{ measures: { b: bloom("v", { capacity: 1e9 }) } }, /capacity from 1 to 10,000,000/],
  [{ measures: { s: sum("v", { by: "k" }) } }, /unknown field "by"/],
  [{ measures: { m: sql`1 + ${quantile("v", 95)}` } }, /measures\.m\.quantile: needs a q/],
  [{ measures: { m: ratio("a", count()) } }, /divides measures, and not columns/],
  [{ measures: { m: ratio(count()) } }, /undefined cannot be a SQL value/],
  [{ measures: { m: sum(sql`${count()}`) } }, /measures\.m\.column: holds a measure/],
  [{ grain: "all", source: { timeColumn: undefined }, measures: { m: sql`${first("v")}` } }, /first\(\) needs source/],
  [{ dimensions: [sql`lower(k)`] }, /an expression needs a name/],
  [{ source: { where: "v > 1" } }, /source\.where: must be a fragment/],
  [{ source: { where: sql`k = ${undefined}` } }, /undefined cannot be a SQL value/],
  [{ source: { where: sql`k IN (${[]})` } }, /an empty list/],
  [{ source: { where: sql`k ~ '\d+'` } }, /would eat the backslash in \\d/],
  [{ query, measures: { n: count() } }, /"query" stands in for/],
  [{ query: () => sql`SELECT 1` }, /whole source each time.*inSpan/],
  [{ keyColumns: ["k"] }, /goes with "query"/],
  [{ grain: "10m", levels: { "15m": "a" } }, /15m buckets are not made of whole 10m buckets/],
  [{ grain: "1w", levels: { "1mo": "a" } }, /1mo buckets are not made of whole 1w buckets/],
  [{ levels: { "1h": "a", "60m": "b" } }, /1h appears twice/],
  [{ levels: [{ table: "a" }] }, /levels.0.grain: is missing/],
  [{ levels: [{ grain: "1m", table: "a" }] }, /1m appears twice with the same dimensions/],
  [
    { dimensions: ["country"], levels: [{ grain: "1d", table: "a", dimensions: ["contry"] }] },
    /"a" names "contry", which is not one of the job's dimensions. Did you mean "country"/,
  ],
  [
    { query: ({ inSpan }) => sql`${inSpan("ts")}`, levels: [{ grain: "1d", table: "a", dimensions: [] }] },
    /"a" cannot have its own "dimensions", because a "query"/,
  ],
  [{ weekStart: "weekend" }, /weekStart: "weekend" is not a day of the week/],
  [{ grain: "7m" }, /nearest grains that do are "6m" and "8m"/],
  [{ grain: "1d", rollingViews: { "1mo": "a" } }, /rollingViews: "1mo" has no fixed length/],
  [{ since: "today" }, /since: cannot be relative/],
  [{ source: { dedupe: { key: [] } } }, /source.dedupe.key: is empty/],
  [{ source: { dedupe: {} } }, /source.dedupe.key: is missing/],
  [
    { query: ({ inSpan }) => sql`${inSpan("ts")}`, source: { dedupe: { key: "id" } } },
    /source.dedupe cannot apply to a "query"/,
  ],
  [{ levels: { "1q": "a" } }, /levels: "1q" is not a grain/],
  [{ levels: { "1h": "E_1M" } }, /used more than once/],
  [{ target: { table: "a", timeAs: "date" } }, /does not fit the grain 1m/],
  [{ source: { retention: "9000-01-01" } }, /date in the future/],
  [{ source: { retention: "01/03/2025" } }, /day or the month first/],
  [{ sweeps: { daily: false, audit: "5m" } }, /part of the daily sweep/],
  [{ measures: { m: sql`max(v)` }, levels: { all: "a" }, source: { retention: "2025-03-01" } }, /expired rows too/],
  [{ grain: "1mo", source: { retention: "30d" } }, /needs more of the source than its retention/],
  [
    { measures: { m: sql`max(v)` }, levels: { "1y": "a" }, source: { retention: "30d" } },
    /1y bucket needs more.*measure m/,
  ],
  [{ grain: "1h", rollingViews: { "90m": "a" } }, /90m is not two or more whole 1h buckets/],
])("%j is refused at load", async ([options, message]) => {
  await expect(load(rollup(options))).rejects.toMatchObject({
    code: "BAD_JOB",
    message: expect.stringMatching(message),
  });
});

test("two jobs cannot share a name or a target", async () => {
  await expect(load(rollup(), rollup({ name: "E", target: "other" }))).rejects.toThrow(
    /the name "e" is used more than once/,
  );
  await expect(load(rollup(), rollup({ name: "f", target: "public.e_1m" }))).rejects.toThrow(
    /the target "e_1m" is used more than once, by "e" in jobs\[0\] and "f"/,
  );
});

test("a misspelt config field is refused", async () => {
  await expect(createTidemark({ jobs: [], connection: {} })).rejects.toThrow(/Did you mean "connections"/);
});
