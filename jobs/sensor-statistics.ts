import { avg, count, defineQueueRollup, last, max, min, sql, sum } from "tidemark";

const value = sql`(content ->> 'value')::numeric`;
const measures = {
  readings: count(),
  total: sum(value),
  lowest: min(value),
  highest: max(value),
  mean: avg(value),
  latest: last(value),
};

// Readings wait in sensor_queue(measured_at timestamptz, sensor_id, content jsonb), and are deleted once counted.
export default defineQueueRollup({
  name: "sensor_statistics",
  source: { table: "sensor_queue", timeColumn: "measured_at" },
  rollups: [
    { target: "sensor_statistics_1m", dimensions: ["sensor_id"], measures },
    { target: "sensor_statistics_1d", grain: "1d", dimensions: ["sensor_id"], measures },
  ],
  // Any role in the database may LISTEN, and so read this payload. Without one, only a count is sent.
  notify: [{ channel: "sensor_alerts", where: sql`${value} > 100`, payload: sql`to_json(sensor_queue.*)` }],
});
