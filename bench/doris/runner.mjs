// One of the racing runners of faults.ts. It runs its job when told to, and says when it sends a load.
import { count, createTidemark, defineRollup, defineSync, sum } from "../../dist/index.js";
import { Connection } from "../../dist/engines/mysql-wire/connection.js";

const { connection, isCopy, name, source, target, hours } = JSON.parse(process.argv[2]);

// With no sweeps and a short lookback, nothing would mend a write that a fault had lost.
const common = {
  name,
  source: { table: source, timeColumn: "ge_time", timeZone: "UTC", retention: "forever" },
  target,
  lookback: "1m",
  sweeps: false,
  timeout: "1m",
};
const job = isCopy
  ? defineSync(common)
  : defineRollup({ ...common, dimensions: ["k"], measures: { n: count(), s: sum("v") }, levels: { "1h": hours } });
const tidemark = await createTidemark({ connections: { default: connection }, jobs: [job] });

const { value: query } = Object.getOwnPropertyDescriptor(Connection.prototype, "query");
Connection.prototype.query = function (sql, patienceMs) {
  if (/^(INSERT|DELETE)/.test(sql)) process.send({ isLoading: true });
  return query.call(this, sql, patienceMs);
};

process.on("disconnect", () => process.exit());
process.on("message", ({ now }) => {
  void tidemark.run({ now: new Date(now) }).then(({ passes }) => process.send({ passes }));
});
process.send({ isReady: true });
