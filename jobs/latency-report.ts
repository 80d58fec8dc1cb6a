import { approxQuantile, avg, count, defineRollup, histogram, ratio, sql } from "tidemark";

// Latency and errors for each route, by minute, hour and day, from http_requests(requested_at, route, status, latency_ms).
export default defineRollup({
  name: "latency_report",
  source: { table: "http_requests", timeColumn: "requested_at" },
  target: "latency_1m",
  dimensions: ["route"],
  measures: {
    requests: count(),
    error_rate: ratio(count({ where: sql`status >= 500` }), count()),
    mean_ms: sql<number | null>`round(${avg("latency_ms")}, 1)`,
    // These three share one sketch.
    p50_ms: approxQuantile("latency_ms", 0.5),
    p95_ms: approxQuantile("latency_ms", 0.95),
    p99_ms: approxQuantile("latency_ms", 0.99),
    // Under 100 ms, under a second, and slower.
    speeds: histogram("latency_ms", [100, 1000]),
  },
  levels: { "1h": "latency_1h", "1d": "latency_1d" },
});
