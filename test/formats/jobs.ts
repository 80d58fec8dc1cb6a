import {
  approxCountDistinct,
  avg,
  count,
  defineQueueRollup,
  defineRollup,
  last,
  max,
  sql,
  sum,
} from "../../dist/index.js";

const source = { table: "e", timeColumn: "ts" };

/** The jobs that wrote format-1.sql and format-2.sql. Changing one would hide a changed hash, so they stay as they are. */
export default [
  defineRollup({
    name: "measured",
    source: { ...source, where: sql`k <> ${"skip"}` },
    target: "measured_1m",
    timeZone: "Asia/Kolkata",
    since: "2025-01-01",
    dimensions: ["k", { odd: sql`v % 2` }],
    measures: {
      n: count(),
      mean: avg("v"),
      newest: last("v"),
      big: sum("v", { where: sql`v > 2` }),
      rough: approxCountDistinct("v"),
    },
    levels: { "1h": "measured_1h", "1mo": { table: "measured_1mo", timeAs: "date" } },
    rollingViews: { "3h": "measured_3h" },
  }),
  defineRollup({
    name: "queried",
    source,
    target: "queried_1h",
    grain: "1h",
    keyColumns: ["k"],
    query: ({ bucket, inSpan }) =>
      sql`SELECT ${bucket("ts")} AS ts, k, count(*) AS n FROM e WHERE ${inSpan("ts")} GROUP BY 1, 2`,
  }),
  defineRollup({
    name: "tracked",
    source,
    target: "tracked_1m",
    measures: { n: count(), top: max("v") },
    track: { by: "xid" },
  }),
  defineQueueRollup({
    name: "queued",
    source: { ...source, table: "q" },
    rollups: [{ target: "queued_1m", measures: { n: count() } }],
  }),
];

/** The job that wrote format-1-doris.sql. */
export const dorisJob = defineRollup({
  name: "e",
  source: { ...source, timeZone: "UTC" },
  target: "e_1m",
  measures: { n: count(), s: sum("v") },
  levels: { "1mo": "e_1mo" },
  rollingViews: { "3m": "e_3m" },
});
